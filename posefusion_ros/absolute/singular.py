"""The patches that a site has only once.

A building repeats: one window, lamp or rack joint is like the next, and at the same height. A wrong place matches those
as well as the right one does. Only the patches with no such twin can tell the two apart.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from posefusion_ros.absolute.patch_matcher import PatchMatcher
from posefusion_ros.absolute.twins import TWIN_LIKENESS, Twins
from posefusion_ros.absolute.view import View
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.mapping.site import Site
from posefusion_ros.vision.alignment import Templates, align
from posefusion_ros.vision.patches import scale_of

SURE_TWIN_LIKENESS = 0.95
MIN_LIKENESS = 0.85
AMPLE_FINDS = 6
SPOT_PIXELS, CLUSTER_PIXELS = 6, 32
TWIN_REACH_PIXELS = 5


class Tally(NamedTuple):
    """Of the spots of an image where a singular patch should be. Patches that share a spot count as one."""

    found: float
    expected: float

    @property
    def share(self) -> float:
        """A few spots count for less, and a few finds for less again: those can all be chance."""
        return self.found * min(1, self.found / AMPLE_FINDS) / (self.expected + 20)


class SingularPatches:
    def __init__(self, site: Site, twins: Twins, matcher: PatchMatcher) -> None:
        self._site, self._twins, self._matcher = site, twins, matcher

    def tally(self, view: View, map_from_camera: Pose) -> Tally:
        visible = self._matcher.visible(view.camera, map_from_camera)
        if not len(visible.index):
            return Tally(0, 0)
        patches = self._site.patches[visible.index]
        (pixels, warps, _), templates = view.place(map_from_camera, patches.points, patches.axes), Templates.of(patches.pictures)
        aligned = align(view.camera, view.pyramid, templates, pixels, warps, iterations=3)
        residuals = np.linalg.norm(aligned.seen - view.camera.rays(pixels)[:, :2], axis=1) * view.camera.fx
        found = (aligned.likeness > MIN_LIKENESS) & (residuals < scale_of(warps).clip(min=1))
        twins = self._twins.best_likeness(visible.index)
        telling = (twins < TWIN_LIKENESS) & aligned.is_textured & templates.is_corner & ~view.movers.cover(pixels)
        # Structure that was pictured from an odd angle has no twin itself, but another patch of the same spot has.
        if (repeated := found & (twins > SURE_TWIN_LIKENESS)).any():
            telling &= cKDTree(pixels[repeated]).query(pixels)[0] > TWIN_REACH_PIXELS
        pixels, found, index = pixels[telling], found[telling], visible.index[telling]
        # A thin map may lack the twins. Structure then still shows by standing alone, or by repeating within the view.
        counted = _neighbours(pixels, CLUSTER_PIXELS) > _neighbours(pixels, SPOT_PIXELS)
        looks, apart = self._twins.looks(index[found]), cdist(pixels[found], pixels[found]) > CLUSTER_PIXELS / 2
        counted[found] &= ~((looks @ looks.T > TWIN_LIKENESS) & apart).any(1)
        return Tally(*(float((1 / _neighbours(pixels[chosen], SPOT_PIXELS)).sum()) for chosen in (counted & found, counted)))


def _neighbours(pixels: Array, reach: float) -> Array:
    """Each pixel counts itself."""
    return np.asarray(cKDTree(pixels).query_ball_point(pixels, reach, return_length=True))
