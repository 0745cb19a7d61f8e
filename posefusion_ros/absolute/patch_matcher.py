"""The pose at which the map's patches fit the image, starting from a guess."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.absolute.lens import FOCAL, Lens
from posefusion_ros.absolute.solving import Solution, solve
from posefusion_ros.absolute.view import View
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, from_step
from posefusion_ros.geometry.resection import Sightings
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.vision.alignment import Templates, align
from posefusion_ros.vision.corners import ranks_in_cells
from posefusion_ros.vision.patches import Patches, place, recognizable, scale_of, view_angles

KEYFRAMES = 24
FEW_VISIBLE = 500
BLACK, WHITE = 15, 245
"""Grey levels beyond which the image shows nothing, neither for a pose nor against it."""
MIN_LIKENESS = 0.8
MIN_INLIERS = 12
FAIR_SCALE = 0.85
CELL = 64
RESELECT_AFTER = 0.04
"""Change of view, in about radians."""
NEIGHBOURS, SPOT = 8, 24
REACH = 48
"""Pixels around a found patch that its place explains."""
LENS_ROUNDS = 5
OTHER_FOCAL_ERRORS, CLEARLY_MORE = (-0.09, -0.04, 0.04, 0.09), 1.15


@dataclass(frozen=True)
class Selection:
    """The patches to try near a pose."""

    pose: Pose
    count: int
    index: Array
    patches: Patches
    templates: Templates


@dataclass(frozen=True)
class FeatureMatches:
    """The search's own, which stand in where a view has few patches."""

    points: Array
    pixels: Array
    noise: Array
    """In pixels."""

    def sightings(self, view: View, pose: Pose) -> Sightings:
        seen = view.camera.rays(self.pixels)[:, :2] - view.displacements(pose, self.points)
        return Sightings(self.points, 0 * self.points, seen, (self.noise[:, None, None] / view.camera.fx) ** 2 * np.eye(2))


@dataclass(frozen=True)
class Match:
    map_from_camera: Pose
    view: View
    """Its lens includes what this frame adds, and the pose goes with that."""
    focal_jump: float
    """The share by which this frame is sure to differ from the focal length that was believed."""
    solution: Solution
    points: Array
    """The inliers, in the map."""
    pixels: Array
    in_view: Array
    """The pixels of the patches that should be in view."""
    tried: Array
    """Those of them that are not on a mover, nor where the image is black or white."""
    found: Array
    """Which of those are inliers."""
    pinned: Array
    """Which of those are corners, on a part of the image that is not flat."""
    fair: Array
    """Which are no smaller than they were pictured, or hardly. The others are often missed even where they are."""
    heights: Array
    patches: Array
    """Their indices in the Site."""
    selection: Selection

    @property
    def lens(self) -> Lens:
        return self.view.lens

    @cached_property
    def support(self) -> int:
        """The spots where a corner was found among others that were. What fits by chance is scattered, or on a few spots."""
        corners = self.tried[self.found & self.pinned]
        nearest = cKDTree(self.tried).query(corners, NEIGHBOURS + 1)[1]
        clustered = corners[np.append(self.found, True)[nearest].sum(1) > NEIGHBOURS / 2]
        return len(np.unique((clustered // SPOT) @ (1, 1000)))

    @cached_property
    def coherence(self) -> float:
        """The share found of the corners next to each found one. An obstacle leaves it high, and finds by chance do not."""
        corners, found = self.tried[self.pinned], self.found[self.pinned]
        nearest = cKDTree(corners).query(corners[found], NEIGHBOURS + 1)[1][:, 1:]
        return float((np.append(found, False)[nearest].sum() + 1) / (nearest.size + NEIGHBOURS))

    def covers(self, pixels: Array, corners_only: bool = True) -> Array:
        """Which pixels lie among the patches that were found. It takes two, as one can be chance."""
        found = self.found & self.pinned if corners_only else self.found
        return np.asarray(cKDTree(self.tried[found]).query(pixels, 2)[0][:, 1] <= REACH)

    def overlap(self, other: "Match") -> float:
        """The share of another match's finds that lie among this one's. A twin fits the same parts of the image."""
        return float(self.covers(other.pixels, corners_only=False).mean())

    def retention(self, earlier: "Match") -> float:
        """Of the corners that an earlier match found and this one tried, the share that it found again. Few count for less."""
        both = np.isin(self.patches, earlier.patches[earlier.found & earlier.pinned])
        return float(self.found[both].sum() / (both.sum() + 3))

    @property
    def expected(self) -> int:
        return len(self.tried)

    @property
    def corner_share(self) -> float:
        """The share of the corners that were found; few count for less. Edges fit a pose that has slid along them."""
        return float((self.found & self.pinned).sum() / (self.pinned.sum() + 10))

    @property
    def share(self) -> float:
        return float(self.found.sum() / max(self.expected, 1))


@dataclass(frozen=True)
class Visible:
    """The patches that could be recognized from a pose."""

    index: Array
    pixels: Array
    costs: Array
    """Lower for those that are likelier to be found, and to be found exactly."""


class PatchMatcher:
    """It keeps nothing from one call to the next."""

    def __init__(self, site: Site, places: Places) -> None:
        self._site, self._places = site, places

    def select(self, camera: Camera, pose: Pose, count: int, earlier: Selection | None = None) -> Selection:
        """The cheapest patches, spread over the image. The `earlier` selection serves while the view is much the same."""
        if earlier and earlier.count == count and self._places.difference(earlier.pose, pose) <= RESELECT_AFTER:
            return earlier
        visible = self.visible(camera, pose)
        ranks = ranks_in_cells((visible.pixels // CELL) @ (1, 1000), visible.costs)
        best = np.argsort(0.25 * ranks + visible.costs, kind="stable")[:count]
        patches = self._site.patches[visible.index[best]]
        return Selection(pose, count, visible.index[best], patches, Templates.of(patches.pictures))

    def match(
        self,
        view: View,
        guess: Pose,
        chosen: Selection,
        novelty: float,
        wide: bool = False,
        features: FeatureMatches | None = None,
    ) -> Match | None:
        """`wide` reaches seven pixels instead of three. `novelty` is the frame's weight for the lens."""
        camera, patches = view.camera, chosen.patches
        if not len(patches):
            return None
        pixels, warps, displacements = view.place(guess, patches.points, patches.axes)
        scales = scale_of(warps)
        inside = camera.contains(pixels, 5 * scales)
        in_view = inside & ~view.movers.cover(pixels)
        starts = np.where(in_view[:, None], pixels, 0)
        aligned = align(camera, view.pyramid, chosen.templates, starts, warps, tracking=True, wide=wide)
        lit = (aligned.brightness > BLACK) & (aligned.brightness < WHITE)
        alike = np.flatnonzero(in_view & (lit | aligned.is_textured) & (aligned.likeness > MIN_LIKENESS))
        seen = (aligned.seen - displacements)[alike]
        sightings = Sightings(patches.points[alike], patches.spreads[alike], seen, aligned.covariances[alike])
        if features is not None:
            sightings = sightings.joined(features.sightings(view, guess))
        if len(sightings.seen) < MIN_INLIERS:
            return None
        solution = solve(view, guess, sightings, sightings.points @ self._places.up, (12, 8, 5, 3) if wide else (8, 4))
        if solution.inliers.sum() < max(MIN_INLIERS, len(sightings.seen) / 3):
            return None
        found = np.zeros(len(patches), bool)
        found[alike] = solution.inliers[: len(alike)]
        tried = found | (in_view & lit)
        lens = view.lens.updated(solution.lens, novelty)
        return Match(
            solution.map_from_camera @ from_step(solution.by_lens @ (lens.mean - view.lens.mean)),
            replace(view, lens=lens),
            solution.lens.focal_excess(view.lens),
            solution,
            sightings.points[solution.inliers],
            sightings.seen[solution.inliers] * (camera.fx, camera.fy) + (camera.cx, camera.cy),
            pixels[inside],
            pixels[tried],
            found[tried],
            (chosen.templates.is_corner & aligned.is_textured)[tried],
            scales[tried] > FAIR_SCALE,
            patches.points[tried] @ self._places.up,
            chosen.index[tried],
            chosen,
        )

    def converge(self, view: View, guess: Pose, count: int, features: FeatureMatches | None = None) -> Match | None:
        """Match from a guess that may be seven pixels off, through a lens that may be another than the view's."""
        match = self.match(view, guess, self.select(view.camera, guess, count), 0, wide=True, features=features)
        return match and self._refined(match, view.lens, features)

    def through_other_lens(self, match: Match, believed: Lens) -> Match | None:
        """A better match with another focal length, if there is one.

        With a wrong one, a far wall fits from the wrong distance. The near patches that would show it are out of reach.
        """
        count, by_focal = match.selection.count, match.solution.by_lens[:, FOCAL]

        def tried(error: float) -> Match | None:
            view = replace(match.view, lens=Lens.with_focal_error(error))
            pose = match.map_from_camera @ from_step(by_focal * (error - match.lens.mean[FOCAL]))
            return self.match(view, pose, self.select(view.camera, pose, count), 0, wide=True)

        best = max(filter(None, map(tried, OTHER_FOCAL_ERRORS)), key=lambda one: one.corner_share, default=None)
        best = self._refined(best, believed) if best and best.corner_share > match.corner_share / CLEARLY_MORE else None
        return best if best and best.corner_share > CLEARLY_MORE * match.corner_share else None

    def _refined(self, first: Match, believed: Lens, features: FeatureMatches | None = None) -> Match | None:
        match: Match | None = first
        view, chosen, solution = first.view, first.selection, first.solution
        for _ in range(LENS_ROUNDS):
            # A lens that is far off is estimated anew, from this frame alone.
            lens = solution.lens if solution.lens.focal_excess(believed) > 0 else believed.updated(solution.lens, 1)
            change = lens.mean - view.lens.mean
            pose = solution.map_from_camera @ from_step(solution.by_lens @ change)
            view = replace(view, lens=replace(lens, wobble_variances=solution.lens.wobble_variances, wobble=0 * lens.wobble))
            match = self.match(view, pose, self.select(view.camera, pose, chosen.count, chosen), 0, features=features)
            if not match or np.abs(change).max() * view.camera.fx < 1:
                break
            solution = match.solution
        return match and replace(match, focal_jump=match.solution.lens.focal_excess(believed))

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
        return Visible(index[usable], pixels[usable], costs[usable])
