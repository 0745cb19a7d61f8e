"""Matches joined into tracks, and the optional stages that thin the matches first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.matching import Matcher, Pair, agree_with_poses, nearby_views, pairs_of
from posefusion_ros.mapping.structure.bundle import Bundle
from posefusion_ros.mapping.survey import Survey, Workspace
from posefusion_ros.settings import MapSettings

PARTNERS = 4
_FLOOR_GRID = np.mgrid[-1:1:25j, -1:1:25j].reshape(2, -1).T


@dataclass(frozen=True)
class Tracks:
    bundle: Bundle
    """Its observations are in keyframe order."""
    feature: Array
    """Each observation's index among its keyframe's features."""

    def keep(self, observations: Array) -> "Tracks":
        return Tracks(self.bundle.keep(observations), self.feature[observations])


def find_tracks(survey: Survey, poses: Pose, settings: MapSettings, workspace: Workspace) -> Tracks:
    keyframes, pairs = survey.keyframes, pairs_of(nearby_views(poses, survey.depth, PARTNERS))
    if settings.floor_overlap:
        floors = Floors([keyframe.camera for keyframe in keyframes], poses, survey.depth)
        pairs = [pair for pair in pairs if floors.overlap(*pair) >= settings.floor_overlap]
    inverses, found = invert(poses), {}
    for pair, matches in zip(pairs, workspace.shown(survey.matcher.match(pairs), "Matching", len(pairs)), strict=True):
        ends = survey.matcher.ends(pair, matches)
        kept = agree_with_poses(ends, inverses[pair[0]] @ poses[pair[1]])
        if settings.spatial_consistency:
            kept &= spatially_consistent(ends, settings.spatial_consistency / keyframes[pair[0]].camera.fx)
        found[pair] = matches[kept]
    return join_matches(survey.matcher, found, settings.three_point)


def join_matches(matcher: Matcher, matches: Mapping[Pair, Array], three_point: bool = False) -> Tracks:
    starts = np.cumsum([0, *map(len, matcher.seen)])
    links = np.vstack([np.empty((0, 2), int), *(own + starts[list(pair)] for pair, own in matches.items())])
    matched, ends = np.unique(closed_by_a_third(links) if three_point else links, return_inverse=True)
    count, point = connected_components(_graph(ends.reshape(-1, 2), len(matched)), directed=False)
    view = np.searchsorted(starts, matched, "right") - 1
    seen, noise = np.vstack(matcher.seen)[matched], np.concatenate(matcher.noise)[matched]
    return Tracks(Bundle(np.zeros((count, 3)), point, view, seen, np.eye(2) / noise[:, None, None]), matched - starts[view])


def spatially_consistent(ends: Array, radius: float) -> Array:
    """Whether most of the other matches around each match, in either view, are around it in both."""
    distances = np.array([cdist(seen, seen) for seen in ends])
    around = distances.min(0) < radius
    # The slack allows for a change of scale and for parallax.
    together = (around & (distances.max(0) < 2 * radius)).sum(1) - 1
    return np.asarray(2 * together >= np.maximum(around.sum(1) - 1, 1))


def closed_by_a_third(links: Array) -> Array:
    """The links whose two features are both linked to one more."""
    graph = _graph(links, links.max(initial=0) + 1)
    graph = (graph + graph.T).tocsr()
    return np.asarray(links[graph[links[:, 0]].multiply(graph[links[:, 1]]).getnnz(1) > 0])


class Floors:
    """The grid points of the floor plan that each view faces, out to the scene's depth."""

    def __init__(self, cameras: Sequence[Camera], poses: Pose, depth: float) -> None:
        level = np.linalg.svd(poses[:, :3, 1].mean(0)[None])[2][1:]
        self._positions, self._headings = poses[:, :3, 3] @ level.T / depth, unit(poses[:, :3, 2] @ level.T)
        self._cosines = [np.cos(np.arctan(camera.width / 2 / camera.fx)) for camera in cameras]

    def overlap(self, view: int, other: int) -> float:
        """The larger share of one view's grid points that the other faces too."""
        return max(self._share(view, other), self._share(other, view))

    def _share(self, view: int, other: int) -> float:
        grid = self._positions[view] + _FLOOR_GRID
        own = grid[self._faces(view, grid)]
        return float(self._faces(other, own).sum() / max(len(own), 1))

    def _faces(self, view: int, points: Array) -> Array:
        offsets = points - self._positions[view]
        distances = np.linalg.norm(offsets, axis=1)
        return np.asarray((distances <= 1) & (offsets @ self._headings[view] > self._cosines[view] * distances))


def _graph(links: Array, size: int) -> sparse.coo_matrix:
    return sparse.coo_matrix((np.ones(len(links)), links.T), (size, size))
