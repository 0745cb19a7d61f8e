"""The default APR network. It says where in the site each cell of the image lies, and solves for the pose that fits.

A pose that is regressed outright stays near those of the training route, and takes a turn for a shift. A cell's point is
the same from wherever it is seen. It is a choice among anchors and then an offset, so look-alike spots are not averaged.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from posefusion_ros.absolute.apr.backbones import Backbone
from posefusion_ros.absolute.apr.regressor import Estimate, Regressor, Truth
from posefusion_ros.absolute.apr.solver import Cells, Solver
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.networks.rotations import length
from posefusion_ros.settings.apr_training import AprTrainSettings

CELL = 16
"""Pixels of the shrunk image."""
UNITS = 256
NEIGHBOURS = 8
"""A point is a weighted mean of this many anchors around the likeliest."""
FIRST_DEVIATIONS = (0.05, 0.2)
"""Across a ray and along it, as shares of its range."""
OUTPUT_GAIN, CLUSTERING_ROUNDS = 0.3, 5


def cell_rays(camera: Camera, grid: tuple[int, int]) -> Tensor:
    """To the middles of a grid's cells, on the plane z = 1: (rows, columns, 3)."""
    rows, columns = (
        (torch.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(grid, (camera.height, camera.width), strict=True)
    )
    x, y = torch.meshgrid((columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, indexing="xy")
    return torch.stack([x, y, torch.ones_like(x)], 2)


def _closest(anchors: Tensor, points: Tensor) -> Tensor:
    return torch.addmm(anchors.square().sum(1), points, -2 * anchors.T).min(1)[1]


class Anchored(Regressor):
    bearings: Tensor
    anchors: Tensor
    neighbours: Tensor
    spacing: Tensor
    """From each anchor to its neighbours, in metres."""
    typical_range: Tensor

    def __init__(self, settings: AprTrainSettings, camera: Camera) -> None:
        # Multiples of 32 suit every backbone's stride.
        sides = settings.image_width * camera.height / camera.width, settings.image_width
        super().__init__((max(64, 32 * round(sides[0] / 32)), 32 * round(sides[1] / 32)))
        self.grid = self.size[0] // CELL, self.size[1] // CELL
        try:
            self.backbone = Backbone(settings.backbone, settings.weights, self.size)
            with torch.no_grad():
                width = self.eval()._features(torch.rand(1, 1, *self.size)).shape[1]
        except (AssertionError, RuntimeError) as error:
            raise PosefusionError(
                f"{settings.backbone} gives no feature maps at this size ({error}); try --image-width 224, or another backbone"
            ) from error
        # A cell sees its neighbours only; with the whole image as well, it did worse on new routes.
        self.own = nn.Conv2d(width, UNITS, 1)
        self.around = nn.Sequential(nn.Conv2d(width, UNITS // 4, 1), nn.ReLU(), nn.Conv2d(UNITS // 4, UNITS, 3, padding=1))
        self.neck = nn.Sequential(nn.BatchNorm2d(UNITS), nn.ReLU(), nn.Conv2d(UNITS, UNITS, 1), nn.BatchNorm2d(UNITS), nn.ReLU())
        self.choice, self.rest = nn.Linear(UNITS, settings.anchors), nn.Linear(UNITS, 3 + 1 + 2)
        self.solver = Solver(self.grid[0] * self.grid[1])
        self.register_buffer("bearings", functional.normalize(cell_rays(camera, self.grid).flatten(0, 1)), persistent=False)
        self.register_buffer("anchors", torch.zeros(settings.anchors, 3))
        self.register_buffer("neighbours", torch.zeros(settings.anchors, min(NEIGHBOURS, settings.anchors), dtype=torch.long))
        self.register_buffer("spacing", torch.ones(settings.anchors))
        self.register_buffer("typical_range", torch.ones(()))

    def settle(self, samples: Truth) -> None:
        """The anchors are the k-means of the points."""
        self.typical_range.copy_(length(samples.points - samples.position[:, None]).median())
        points = samples.points.flatten(0, 1)
        anchors = points[torch.randperm(len(points))[torch.arange(len(self.anchors)) % len(points)]]
        for _ in range(CLUSTERING_ROUNDS):
            nearest = torch.cat([_closest(anchors, part) for part in points.split(4096)])
            anchors = anchors.scatter_reduce(0, nearest[:, None].expand(-1, 3), points, "mean")
        gaps, neighbours = torch.cdist(anchors, anchors).topk(self.neighbours.shape[1], largest=False)
        self.anchors.copy_(anchors)
        self.neighbours.copy_(neighbours)
        self.spacing.copy_(gaps[:, :5].mean(1).clamp(min=0.01 * self.typical_range))
        self.choice.reset_parameters()
        for parameter in self.rest.parameters():
            nn.init.zeros_(parameter)

    def _features(self, small: Tensor) -> Tensor:
        """The backbone's last levels, side by side on the grid. Each image is brought to one brightness and contrast."""
        deviation, mean = torch.std_mean(small, (2, 3), keepdim=True)
        levels = self.backbone((small - mean) / (deviation + 2))
        # Finer levels keep their detail, as more channels.
        folds = [max(1, CELL // stride) for stride in self.backbone.strides]
        folded = [
            functional.pixel_unshuffle(functional.interpolate(level, [fold * side for side in self.grid], mode="bilinear"), fold)
            for level, fold in zip(levels, folds, strict=True)
        ]
        return torch.cat(folded, 1).contiguous(memory_format=torch.channels_last)

    def encode(self, small: Tensor) -> list[Tensor]:
        """For each cell: the anchors' scores; then its offset, and the logarithms of its range and two deviations."""
        features = self._features(small)
        cells = self.neck(self.own(features) + self.around(features)).flatten(2).mT
        return [self.choice(cells), self.rest(cells)]

    def decode(self, features: list[Tensor]) -> Estimate:
        chances = features[0].float().log_softmax(2)
        estimate: Estimate = self.solver(self.bearings, self._cells(chances, features[1].float(), chances.argmax(2)))
        return estimate

    def loss(self, features: list[Tensor], truth: Truth) -> Tensor:
        """Laplace likelihoods: the deviations that the network states are also the weights of its errors."""
        known, points = truth.points[..., 0].isfinite(), truth.points.nan_to_num()
        chances = features[0].float().log_softmax(2)
        closest = _closest(self.anchors, points.flatten(0, 1)).view_as(known)
        nearest = self.neighbours[closest]
        nearness = -2 * ((self.anchors[nearest] - points[:, :, None]) / self.spacing[closest][..., None, None]).square().sum(3)
        right = chances.gather(2, nearest)
        surprise = -(nearness.softmax(2) * right).sum(2)
        # The way is learnt from the anchor that the network prefers among the right ones.
        preferred = nearest.gather(2, (right + nearness / 4).argmax(2, keepdim=True))[..., 0]
        cells = self._cells(chances, features[1].float(), preferred)
        rays = points - truth.position[:, None]
        ranges = length(rays)
        misses = (cells.points - points) / ranges[..., None]
        along = (misses * rays).sum(2) / ranges
        across = length(misses - rays * (along / ranges)[..., None])
        errors = torch.stack([across, along.abs() + (cells.ranges / ranges).log().abs()], 2)
        # The error across the ray has two dimensions, and so twice the weight.
        likelihood = (errors / cells.deviations + cells.deviations.log()) @ errors.new_tensor([1, 0.5])
        return (surprise + likelihood)[known].mean()

    def _cells(self, chances: Tensor, rest: Tensor, anchor: Tensor) -> Cells:
        group, rest = self.neighbours[anchor], OUTPUT_GAIN * rest
        shares = chances.gather(2, group)
        points = (shares.softmax(2)[..., None] * self.anchors[group]).sum(2) + self.spacing[anchor][..., None] * rest[..., :3]
        deviations = torch.stack([first * rest[..., 4 + index].exp() for index, first in enumerate(FIRST_DEVIATIONS)], 2)
        return Cells(points, self.typical_range * rest[..., 3].exp(), deviations, shares.exp().sum(2))
