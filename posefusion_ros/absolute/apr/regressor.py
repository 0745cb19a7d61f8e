"""What all APR networks share: grey images of the training camera go in, and a pose with its uncertainty comes out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Estimate(NamedTuple):
    position: Tensor
    """From the network's `origin`."""
    rotation: Tensor
    deviations: Tensor
    """Metres and radians, up to the network's `calibration`."""


class Truth(NamedTuple):
    """Of a batch of images. Places are from the network's `origin`."""

    position: Tensor
    rotation: Tensor
    points: Tensor
    """For each cell of the network's grid, if it has one. NaN where the view is made up."""


class Regressor(nn.Module):
    """Training keeps the shrunk images and calls the stages itself. Only `encode` bears 16 bits."""

    window = 1
    """Consecutive frames that it looks at."""
    origin: Tensor
    calibration: Tensor

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        # Positions are learnt from an origin, as float32 cannot hold UTM coordinates.
        self.register_buffer("origin", torch.zeros(3, dtype=torch.float64))
        self.register_buffer("calibration", torch.ones(2))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From uint8 (batch, window, height, width) to positions, rotation matrices and deviations in the map."""
        estimate = self.decode(self.encode(self.shrink(images)))
        return estimate.position.double() + self.origin, estimate.rotation, estimate.deviations * self.calibration

    def shrink(self, images: Tensor) -> Tensor:
        return functional.interpolate(images.float(), self.size, mode="bilinear", antialias=True)

    def settle(self, samples: Truth) -> None:
        """Forget any other site, and take up the one of these samples."""
        raise NotImplementedError

    def encode(self, small: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def decode(self, features: list[Tensor]) -> Estimate:
        raise NotImplementedError

    def loss(self, features: list[Tensor], truth: Truth) -> Tensor:
        raise NotImplementedError
