"""Exact descriptor matching on a torch device."""

import numpy as np
import torch

from posefusion_ros.geometry.pose import Array
from posefusion_ros.networks.devices import choose_device

MOST_PRODUCTS = 2**26
"""Similarities held at once: 256 MB."""


class TorchIndex:
    def __init__(self, descriptors: Array, device: str) -> None:
        self._descriptors = torch.from_numpy(descriptors).to(choose_device(device))
        # The first call is slow, so it is made before any frame waits for it.
        self.find(descriptors[:1000], 1)

    def find(self, queries: Array, count: int) -> tuple[Array, Array]:
        parts = torch.from_numpy(queries).to(self._descriptors).split(max(MOST_PRODUCTS // len(self._descriptors), 1))
        found = [(part @ self._descriptors.T).topk(count) for part in parts]
        return np.vstack([best.indices.cpu() for best in found]), np.vstack([best.values.cpu() for best in found])
