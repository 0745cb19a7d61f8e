"""The pose at which the map's patches fit the image, starting from a guess."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from posefusion_ros.absolute.shutter import skew_per_second
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.resection import Belief, Sightings, resect
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.vision.patches import (
    Alignment,
    Patches,
    Pyramid,
    Templates,
    align,
    place,
    recognizable,
    scale_of,
    square_grid,
    view_angles,
)

KEYFRAMES = 24
FEW_VISIBLE = 500
BLACK = 15
"""A grey level below which the image shows nothing, neither for a pose nor against it."""
THOROUGH = 3
"""A thorough match tries this many times the usual patches."""
MIN_LIKENESS = 0.8
MIN_INLIERS = 14
CELL = 64
RESELECT_AFTER = 0.04
"""Change of view, in about radians."""
_STARTS = 3.5 * square_grid(1).T
_align = partial(align, tracking=True)


@dataclass(frozen=True)
class View:
    camera: Camera
    image: Array
    pyramid: Pyramid
    velocity: Array
    readout: float
    """Seconds from the first row to the last."""


@dataclass(frozen=True)
class Match:
    belief: Belief
    points: Array
    """The inliers, in the map."""
    seen: Array
    expected: int
    """Patches that the map says are in view, other than where the image is black."""

    @property
    def share(self) -> float:
        return len(self.points) / self.expected


@dataclass(frozen=True)
class Visible:
    """The patches that could be recognized from a pose."""

    index: Array
    pixels: Array
    warps: Array
    costs: Array
    """Lower for those that are likelier to be found, and to be found exactly."""


@dataclass(frozen=True)
class _Selection:
    pose: Pose
    count: int
    patches: Patches
    templates: Templates


class PatchMatcher:
    def __init__(self, site: Site, places: Places, max_patches: int) -> None:
        self._site, self._places, self._max_patches = site, places, max_patches
        self._selection: _Selection | None = None

    def converge(self, view: View, guess: Pose) -> Match | None:
        """Match from a guess that may be seven pixels off instead of three, at ten times the cost."""
        rough = self.match(view, guess, wide=True)
        return rough and self.match(view, rough.belief.map_from_camera)

    def match(self, view: View, pose: Pose, wide: bool = False, thorough: bool = False) -> Match | None:
        camera, count, chosen = view.camera, self._max_patches * (THOROUGH if thorough else 1), self._selection
        if chosen is None or chosen.count != count or self._places.difference(chosen.pose, pose) > RESELECT_AFTER:
            patches = self._select(camera, pose, count)
            if len(patches) < MIN_INLIERS:
                return None
            self._selection = chosen = _Selection(pose, count, patches, Templates.of(patches.pictures))
        patches, templates = chosen.patches, chosen.templates
        pixels, warps = place(camera, pose, patches.points, patches.axes)
        in_view = camera.contains(pixels, 5 * scale_of(warps))
        skew = skew_per_second(camera, pose, patches.points, view.velocity)
        starts = np.where(in_view[:, None], pixels + view.readout * camera.fx * skew, 0)
        aligned = (_align_widely if wide else _align)(camera, view.pyramid, templates, starts, warps)
        found = np.flatnonzero(in_view & (aligned.likeness > MIN_LIKENESS))
        if len(found) < MIN_INLIERS:
            return None
        seen = (aligned.seen - view.readout * skew)[found]
        sightings = Sightings(patches.points[found], patches.spreads[found], seen, aligned.covariances[found])
        # The guess only steadies the solver. Trusted any more, flow that follows a moving object would drag the pose.
        prior = Belief.within(pose, 0.03 * self._site.depth, 0.03)
        belief, inliers = resect(prior, sightings, (12, 8, 5, 3, 2, 2) if wide else (8, 4, 2, 2))
        if inliers.sum() < max(MIN_INLIERS, 0.5 * len(found)):
            return None
        expected = (in_view & ((aligned.brightness > BLACK) | (aligned.likeness > MIN_LIKENESS))).sum()
        return Match(belief, sightings.points[inliers], seen[inliers], int(expected))

    def visible(self, camera: Camera, pose: Pose) -> Visible:
        """Far from the surveyed route the nearest keyframes show little of the same, so more are asked."""
        near = self._visible(camera, pose, KEYFRAMES)
        return near if len(near.index) > FEW_VISIBLE else self._visible(camera, pose, 5 * KEYFRAMES)

    def _visible(self, camera: Camera, pose: Pose, keyframes: int) -> Visible:
        known = self._site.patches
        index, sightings = self._places.seen_near(pose, self._site.patches_seen, keyframes)
        points, spreads = known.points[index], known.spreads[index]
        pixels, warps = place(camera, pose, points, known.axes[index])
        scales, angles = scale_of(warps), view_angles(pose, points, spreads)
        usable = recognizable(camera, pixels, scales, angles)
        # Depth error shows in proportion to how far round the patch the camera is.
        slide = np.linalg.norm(spreads, axis=1) * angles * camera.fx / np.linalg.norm(points - pose[:3, 3], axis=1)
        costs = 3 * angles + 0.5 * np.abs(np.log(scales / 1.1)) + slide - 0.3 * np.log(sightings)
        return Visible(index[usable], pixels[usable], warps[usable], costs[usable])

    def _select(self, camera: Camera, pose: Pose, count: int) -> Patches:
        """The cheapest patches, spread over the image."""
        visible = self.visible(camera, pose)
        cells = (visible.pixels // CELL) @ (1, 1000)
        by_cell = np.lexsort((visible.costs, cells))
        rank_in_cell = np.arange(len(by_cell)) - np.searchsorted(cells[by_cell], cells[by_cell])
        best = by_cell[np.argsort(0.25 * rank_in_cell + visible.costs[by_cell], kind="stable")[:count]]
        return self._site.patches[visible.index[best]]


def _align_widely(camera: Camera, pyramid: Pyramid, templates: Templates, pixels: Array, warps: Array) -> Alignment:
    each = np.arange(len(pixels)).repeat(len(_STARTS))
    starts = (pixels[:, None] + _STARTS @ warps.swapaxes(1, 2)).reshape(-1, 2)
    tried = _align(camera, pyramid, templates[each], starts, warps[each])
    return tried[tried.likeness.reshape(len(pixels), -1).argmax(1) + len(_STARTS) * np.arange(len(pixels))]
