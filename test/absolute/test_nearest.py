import numpy as np
import pytest
import torch

from posefusion_ros.absolute.nearest import CellIndex
from posefusion_ros.absolute.nearest_torch import TorchIndex
from posefusion_ros.geometry.projection import unit

INDEXES = {
    "one cell": CellIndex,
    "many cells": lambda descriptors: CellIndex(descriptors, most_scanned=1000),
    "torch": lambda descriptors: TorchIndex(descriptors, "cpu"),
    "cuda": lambda descriptors: TorchIndex(descriptors, "cuda"),
}


@pytest.mark.parametrize("name", INDEXES)
@pytest.mark.parametrize("size", [50, 6000])
def test_a_noisy_copy_finds_its_original(name, size):
    if name == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    random = np.random.default_rng(size)
    descriptors = unit(random.normal(size=(size, 48)).astype(np.float32))
    originals = random.integers(size, size=200)
    queries = unit(descriptors[originals] + random.normal(0, 0.04, (200, 48)).astype(np.float32))
    index = INDEXES[name](descriptors)
    found, similarities = index.find(queries, 9)
    assert np.mean(found[:, 0] == originals) > 0.98
    assert np.allclose(similarities, np.einsum("nkd,nd->nk", descriptors[found], queries), atol=1e-4)
    assert (np.diff(similarities) <= 0).all()
    assert index.find(queries[:0], 9)[0].shape == (0, 9)
