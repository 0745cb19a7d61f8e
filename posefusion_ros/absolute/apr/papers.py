"""PoseNet, with the time distribution of Ott et al. and the whole view and LSTMs of Li et al."""

from typing import Any

import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from posefusion_ros.absolute.apr.backbones import googlenet
from posefusion_ros.absolute.apr.regressor import Estimate, Regressor, Truth
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.networks.recurrence import start_from_buffers
from posefusion_ros.networks.rotations import length
from posefusion_ros.settings.apr_training import AprTrainSettings

SIDE, SIDE_BEFORE_CROP = 224, 256
FEATURES, UNITS, LSTM_UNITS = 1024, 2048, 256
GRID = (32, 64)
SIDE_BRANCH_WEIGHT, DROPOUT = 0.3, 0.2
FEATURE_MEAN = 0.4
"""Of a rectified unit normal. Left in, it dwarfs what tells one image from another, and no position is learnt for long."""


class FourWayLstm(nn.Module):
    """Reads a vector as a grid: down, up, rightwards and leftwards."""

    def __init__(self) -> None:
        super().__init__()
        self.by_row, self.by_column = (nn.LSTM(width, LSTM_UNITS, batch_first=True, bidirectional=True) for width in GRID[::-1])
        start_from_buffers(self)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        # Earlier files hold the LSTMs' first state, which is all zeros.
        state.pop(f"{prefix}rest", None)
        super()._load_from_state_dict(state, prefix, *rest)

    def forward(self, vectors: Tensor) -> Tensor:
        grid = vectors.unflatten(1, GRID)
        lasts = self.by_row(grid)[1][0], self.by_column(grid.mT)[1][0]
        return torch.cat(lasts).transpose(0, 1).flatten(1)


class PoseNet(Regressor):
    """The buffers change how fast it learns, and not what it can: each could be folded into a linear layer."""

    mean_quaternion: Tensor
    feature_mean: Tensor
    unit: Tensor
    """Of the regressed position, in metres."""

    def __init__(self, settings: AprTrainSettings, camera: Camera) -> None:
        whole_view, with_lstm = settings.model in ("vnlstm", "bv-posenet"), settings.model in ("vnlstm", "lstm-posenet")
        scale = SIDE_BEFORE_CROP / min(camera.height, camera.width)
        super().__init__((SIDE, SIDE) if whole_view else (round(camera.height * scale), round(camera.width * scale)))
        self.distributed, self.beta = settings.model == "td-posenet", settings.beta
        self.window = 3 if self.distributed else 1
        self.backbone = googlenet(settings.weights, auxiliary=not self.distributed)
        self.neck = nn.Sequential(
            nn.Linear(self.window * FEATURES, UNITS), nn.ReLU(), FourWayLstm() if with_lstm else nn.Identity()
        )
        widths = [4 * LSTM_UNITS if with_lstm else UNITS] + ([] if self.distributed else [FEATURES] * 2)
        self.regressors = nn.ModuleList(nn.Linear(width, 7) for width in widths)
        self.register_buffer("mean_quaternion", torch.zeros(4))
        self.register_buffer("feature_mean", torch.zeros(()))
        self.register_buffer("unit", torch.ones(()))

    def _load_from_state_dict(self, state: dict[str, Tensor], *rest: Any) -> None:
        # Model format 1 had neither.
        super()._load_from_state_dict({"feature_mean": torch.zeros(()), "unit": torch.ones(())} | state, *rest)

    def shrink(self, images: Tensor) -> Tensor:
        top, left = ((side - SIDE) // 2 for side in self.size)
        return super().shrink(images)[..., top : top + SIDE, left : left + SIDE]

    def settle(self, samples: Truth) -> None:
        self.feature_mean.fill_(FEATURE_MEAN)
        self.unit.copy_(length(samples.position).median().clamp(min=1))
        self.mean_quaternion.copy_(torch.from_numpy(Rotation.from_matrix(samples.rotation.cpu().numpy()).mean().as_quat()))
        for name, parameter in self.regressors.named_parameters():
            nn.init.normal_(parameter, std=0.001 * name.endswith("weight"))

    def encode(self, small: Tensor) -> list[Tensor]:
        colour = (small / 127.5 - 1).flatten(0, 1)[:, None].expand(-1, 3, -1, -1)
        outputs = self.backbone(colour.contiguous(memory_format=torch.channels_last))
        return [output.reshape(small.shape[0], -1) for output in ([outputs] if isinstance(outputs, Tensor) else outputs)]

    def _regress(self, features: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        centred = functional.dropout(features[0].float() - self.feature_mean, DROPOUT, self.training)
        vectors = [self.neck(centred), *(side.float() for side in features[1:])]
        outputs = [regressor(vector) for regressor, vector in zip(self.regressors, vectors, strict=False)]
        return [(self.unit * output[:, :3], output[:, 3:] + self.mean_quaternion) for output in outputs]

    def decode(self, features: list[Tensor]) -> Estimate:
        position, quaternion = self._regress(features[:1])[0]
        return Estimate(position, quaternion_matrix(functional.normalize(quaternion)), position[:, :2] * 0 + 1)

    def loss(self, features: list[Tensor], truth: Truth) -> Tensor:
        position, rotation, _ = truth
        quaternion = position.new_tensor(Rotation.from_matrix(rotation.cpu().numpy()).as_quat())
        quaternion = torch.where((quaternion @ self.mean_quaternion)[:, None] < 0, -quaternion, quaternion)
        power = 2 if self.distributed else 1
        main, *sides = (
            (length(shift - position) ** power + self.beta * length(turn - quaternion) ** power).mean()
            for shift, turn in self._regress(features)
        )
        return main + SIDE_BRANCH_WEIGHT * sum(sides)


def quaternion_matrix(xyzw: Tensor) -> Tensor:
    x, y, z, w = xyzw.unbind(1)
    rows = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    return 2 * torch.stack([torch.stack(row, 1) for row in rows], 1)
