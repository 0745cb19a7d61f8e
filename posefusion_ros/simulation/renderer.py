"""Pictures of a world that is made of textured boxes, and perhaps a point cloud."""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt
from typing import NamedTuple

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.simulation import quick_raster, raster
from posefusion_ros.simulation.splats import Splats

# Each face of the cube from -1 to 1 as seen from outside: the side to the right, the side down, the top left corner.
CUBE = np.array(
    [
        [[0, 2, 0], [0, 0, -2], [1, -1, 1]],
        [[0, -2, 0], [0, 0, -2], [-1, 1, 1]],
        [[-2, 0, 0], [0, 0, -2], [1, 1, 1]],
        [[2, 0, 0], [0, 0, -2], [-1, -1, 1]],
        [[2, 0, 0], [0, -2, 0], [-1, 1, 1]],
        [[2, 0, 0], [0, 2, 0], [-1, -1, -1]],
    ],
    float,
)
SHADING = np.array([0.11, 0.05, 0.15])
"""Brightness gained by facing along each axis, so that a box's faces differ."""


class Box(NamedTuple):
    centre: tuple[float, ...]
    size: tuple[float, ...]
    texture: int
    albedo: float = 1.0
    yaw: float = 0.0
    tile: float = 0.0
    """Metres after which the texture repeats; 0 stretches it over each face."""
    glows: bool = False


class Renderer:
    """`textures` (bytes) and `lightmap` are square, a power of two wide. The latter spans `extent` metres around the origin."""

    def __init__(
        self,
        boxes: Sequence[Box],
        textures: Sequence[Array],
        lightmap: Array,
        extent: float,
        splats: Splats | None = None,
        quick: bool = False,
    ) -> None:
        pyramids = [(_quick_pyramid(texture.tobytes()) if quick else _pyramid(texture)).ravel() for texture in textures]
        starts = np.cumsum([0, *map(len, pyramids)])[:-1]
        sides = np.array([len(texture) for texture in textures])
        self._textures = np.column_stack([starts, sides, np.log2(sides)]).astype(np.int32)
        self._texels = np.concatenate(pyramids)
        self._pairs = quick_raster.texel_pairs(self._texels) if quick else None
        self._lightmap, self._extent = lightmap.astype(np.float32), extent
        self._still, self._splats = self._faces(boxes), splats

    def render(
        self, camera: Camera, map_from_camera: Pose, moving: Sequence[Box] = (), samples: Array = raster.SPREAD_SAMPLES
    ) -> tuple[Array, Array]:
        """Grey levels, as floats, and inverse depths at each pixel's first sample. The camera must be enclosed."""
        pixel_from_map = camera.matrix @ invert(map_from_camera)[:3]
        in_view = []
        for frames, faces, textures in [self._still, self._faces(moving)] if moving else [self._still]:
            seen, matrices, rows = raster.project(frames, pixel_from_map, camera.width, camera.height)
            in_view.append((matrices, rows, faces[seen], textures[seen]))
        matrices, rows, faces, textures = map(np.concatenate, zip(*in_view, strict=True))
        out = np.zeros((2, camera.height, camera.width), np.float32)
        if len(matrices) and self._pairs is not None and samples is raster.SPREAD_SAMPLES:
            quick_raster.draw(matrices, rows, faces, textures, self._pairs, self._lightmap, out)
        elif len(matrices):  # A quick renderer comes here only for depths, to which the texels' layout is nothing.
            raster.draw(matrices, rows, faces, textures, self._texels, self._lightmap, samples, out)
        if self._splats:
            self._splats.draw(camera, map_from_camera, *out)
        return out[0], out[1]

    def depth(self, camera: Camera, map_from_camera: Pose, moving: Sequence[Box] = ()) -> Array:
        return np.asarray(1 / self.render(camera, map_from_camera, moving, raster.CENTRE_SAMPLES)[1])

    def _faces(self, boxes: Sequence[Box]) -> tuple[Array, Array, Array]:
        centre, size, texture, albedo, yaw, tile, glows = (np.repeat(column, 6, axis=0) for column in zip(*boxes, strict=True))
        x, y, z = np.moveaxis(np.tile(CUBE, (len(boxes), 1, 1)) * size[:, None] / 2, -1, 0)
        cos, sin = np.cos(yaw)[:, None], np.sin(yaw)[:, None]
        frames = np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=-1)
        frames[:, 2] += centre
        lengths = np.linalg.norm(frames[:, :2], axis=-1)
        normals = np.cross(frames[:, 1], frames[:, 0]) / lengths.prod(axis=1, keepdims=True)
        textures = self._textures[texture]
        repeats = np.divide(lengths, tile[:, None], out=np.ones_like(lengths), where=tile[:, None] > 0)
        cells = frames[:, [2, 0, 1], :2] / self._extent * len(self._lightmap)
        cells[:, 0] += len(self._lightmap) / 2
        gain = albedo * (0.9 + normals @ SHADING)
        faces = np.column_stack([gain * ~glows, albedo * glows, repeats * textures[:, 1:2], cells[..., 0], cells[..., 1]])
        return frames, faces.astype(np.float32), textures


@lru_cache(maxsize=256)  # A long run renders one site for many short drives.
def _quick_pyramid(texture: bytes) -> Array:
    return quick_raster.padded(_pyramid(np.frombuffer(texture, np.uint8).reshape(isqrt(len(texture)), -1)))


def _pyramid(texture: Array) -> Array:
    """The texture at every pair of halved width and halved height, so that a slanted face stays sharp along its other axis."""
    levels: Array = texture.astype(np.float32)
    for _ in range(2):
        halves = [levels]
        while len(halves[-1]) > 1:
            halves.append((halves[-1][::2] + halves[-1][1::2]) / 2)
        levels = cv2.transpose(np.vstack([*halves, halves[-1]]))
    return np.asarray(cv2.convertScaleAbs(levels))
