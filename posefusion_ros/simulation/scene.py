"""A simulated site: its boxes, its light, and where a camera may go."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from posefusion_ros.geometry.pose import Array
from posefusion_ros.simulation.renderer import Box
from posefusion_ros.simulation.splats import Splats

LIGHTMAP_CELLS = 512
PLAIN = 0
"""The texture that every scene starts with: white, so that a box's albedo sets its level."""


@dataclass
class Scene:
    """The origin is on the floor in the middle of the building, with x along its length and z up."""

    length: float
    width: float
    height: float
    scale: float = 1.0
    """Of speeds, clearances and loose objects."""
    textures: list[Array] = field(default_factory=lambda: [np.full((2, 2), 255, np.uint8)])
    fixtures: list[Box] = field(default_factory=list)
    signs: list[Box] = field(default_factory=list)
    stock: list[Box] = field(default_factory=list)
    racks: list[Box] = field(default_factory=list)
    """The space that each rack takes. These are not drawn."""
    floors: list[tuple[float, float, float, float]] = field(default_factory=list)
    """Clear floor as rectangles (least x, least y, most x, most y), which overlap where they join.

    It is one open floor, or the aisles in order and then the two corridors that cross their ends.
    """
    twin_pitch: float = 0.0
    """Metres along y from an aisle to its twin."""
    light: Array = field(default_factory=lambda: np.ones((LIGHTMAP_CELLS, LIGHTMAP_CELLS)))
    splats: Splats | None = None
    origin: Array = field(default_factory=lambda: np.zeros(3))
    """Where the scene's origin is in the map: a point cloud keeps its own coordinates."""

    def paint(self, texture: Array) -> int:
        self.textures.append(texture)
        return len(self.textures) - 1

    @property
    def extent(self) -> float:
        """Metres that `light` spans, along both axes."""
        return max(self.length, self.width) + 4

    def lit_splats(self) -> Splats | None:
        if not self.splats:
            return None
        x, y = ((self.splats.points[:, :2] / self.extent + 0.5) * LIGHTMAP_CELLS).clip(0, LIGHTMAP_CELLS - 1).astype(int).T
        return self.splats._replace(greys=(self.splats.greys * self.light[y, x]).astype(np.float32))

    def vary_light(self, rng: Generator, share: float) -> None:
        """Brighten and darken smooth patches, by at most `share`."""
        cells = np.linspace(0, 2 * np.pi, LIGHTMAP_CELLS)
        waves = sum(np.outer(*(np.sin(rng.uniform(0.5, 3) * cells + rng.uniform(0, 7)) for _ in "yx")) for _ in range(4))
        self.light = self.light * (1 + share * waves / np.abs(waves).max())
