"""Keyframes' poses from their images alone.

Images pass the scale on poorly through a tight turn: at the end of an aisle, COLMAP's can shrink to a third. Measured
distances between keyframes hold it, where there are any.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter
from scipy.sparse.linalg import splu

from posefusion_ros.geometry.pose import Array, invert, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.matching import Matcher, Pair, off_plane
from posefusion_ros.mapping.structure.adjustment import adjust
from posefusion_ros.mapping.structure.bundle import Bundle, join, refine_points, sum_by, triangulate, world_rays
from posefusion_ros.mapping.structure.tracks import join_matches
from posefusion_ros.mapping.survey import Workspace
from posefusion_ros.mapping.unposed.colmap_mapper import Reconstruction, solve
from posefusion_ros.mapping.unposed.floor import level_frame
from posefusion_ros.mapping.unposed.floor_steps import up_in_camera
from posefusion_ros.mapping.unposed.guesses import Guesses
from posefusion_ros.mapping.unposed.links import Link, Linker

Measure = Callable[[Reconstruction], Array]
"""The metres from each of its views to the next, or NaN."""
SETTLING, CLOSING = ((20, 10, 5), (5, 3, 2)), (3, 3)
"""The tolerances of each step of an adjustment. Each round places the points anew."""
LOOP_SLACKS = 30, 10, 3, 1
"""Factors on a revisit's noise, round by round. A wide tolerance for all would let the false matches bend the map."""
MAX_LOOP_GAP = 0.005
"""In radians. The map's own adjustment closes smaller ones."""


def reconstruct(
    keyframes: Sequence[Keyframe], runs: Array, measure: Measure | None, workspace: Workspace
) -> Reconstruction | None:
    """With a `measure`, the poses are in metres and z is up."""
    linker = Linker(keyframes, runs, workspace)
    links = linker.by_time()
    alike = linker.by_likeness(links, need_parallax=not measure)
    links |= alike
    if not (found := solve(keyframes, links, workspace)):
        return None
    if measure:
        found = _in_metres(found, measure(found), links, list(alike))
    tracks = _tracks(linker.matcher, links, found.views)
    for tolerances in workspace.shown(SETTLING, "Adjusting", len(SETTLING)):
        found = _adjusted(found, [tracks], tolerances)
    revisits = linker.by_place(found.views, found.poses, found.depth, links)
    pose_of = dict(zip(found.views.tolist(), found.poses, strict=True))
    gaps = [
        np.median(off_plane(linker.matcher.ends(pair, link.matches), invert(pose_of[pair[0]]) @ pose_of[pair[1]]))
        for pair, link in revisits.items()
    ]
    if gaps and np.percentile(gaps, 90) > MAX_LOOP_GAP:
        loops = _tracks(linker.matcher, revisits, found.views)
        for slack in workspace.shown(LOOP_SLACKS, "Closing loops", len(LOOP_SLACKS)):
            found = _adjusted(found, [tracks, replace(loops, whitening=loops.whitening / slack)], CLOSING)
    return found


def _in_metres(found: Reconstruction, lengths: Array, linked: Container[Pair], alike: Sequence[Pair]) -> Reconstruction:
    """Each step keeps its direction, and takes its measured length or else the scale around it."""
    count, positions, known = len(found.views), found.poses[:, :3, 3], np.isfinite(lengths)
    spans = np.linalg.norm(np.diff(positions, axis=0), axis=1).clip(min=1e-9 * found.depth)
    ratios = (lengths / spans)[known]
    scales = np.interp(np.arange(count), np.flatnonzero(known), median_filter(ratios, 5))
    scales[:-1][known] = np.minimum(ratios, 3 * scales[:-1][known])
    # COLMAP may put two views that follow each other kilometres apart, even where they match well.
    usual = np.interp(np.arange(count - 1), np.flatnonzero(known), lengths[known])
    near = ~known & np.array([later == view + 1 and (view, later) in linked for view, later in pairwise(found.views.tolist())])
    scales[:-1][near] = np.minimum(scales[:-1], usual / spans)[near]
    ties = np.array(alike, int).reshape(-1, 2)
    ties = np.searchsorted(found.views, ties[np.isin(ties, found.views).all(1)])
    ends = np.vstack([np.column_stack([np.arange(count - 1), np.arange(1, count)]), ties])
    # An unmeasured step may be the leap to another drive or past a blank wall, which the links by likeness should decide.
    weights = np.concatenate([np.where(known, 1, 0.01), np.full(len(ties), 0.1)])
    steps = sparse.csr_matrix((np.outer(weights, (-1, 1)).ravel(), ends.ravel(), 2 * np.arange(len(ends) + 1)))
    wanted = (steps @ positions) * np.concatenate([scales[:-1], median_filter(scales, 9)[ties[:, 0]]])[:, None]
    positions = np.vstack([np.zeros(3), splu((steps.T @ steps).tocsc()[1:, 1:]).solve((steps.T @ wanted)[1:])])
    moves = (invert(found.poses[:-1]) @ found.poses[1:])[known]
    up = unit(found.poses[:-1][known, :3, :3].mean(0) @ up_in_camera(moves))
    poses = invert(level_frame(found.poses[0], up, 0)) @ make_pose(found.poses[:, :3, :3], positions)
    return Reconstruction(found.views, poses, found.depth * float(np.median(scales)), lengths)


def _tracks(matcher: Matcher, links: Mapping[Pair, Link], views: Array) -> Bundle:
    tracks = join_matches(matcher, {pair: link.matches for pair, link in links.items()}).bundle
    tracks = tracks.keep(np.isin(tracks.view, views))
    return replace(tracks, view=np.searchsorted(views, tracks.view))


def _adjusted(found: Reconstruction, tracks: Sequence[Bundle], tolerances: Sequence[float]) -> Reconstruction:
    bundle, poses = _roughly_placed(join(tracks), found, tolerances[0]), found.poses
    if not len(bundle.view):
        return found
    for tolerance in tolerances:
        bundle, poses = adjust(bundle, poses, Guesses(poses, found.depth, found.lengths), tolerance)
    return replace(found, poses=poses, depth=float(np.median(np.linalg.norm(bundle.in_camera(poses), axis=1))))


def _roughly_placed(tracks: Bundle, found: Reconstruction, tolerance: float) -> Bundle:
    """A point of unknown depth is kept too: it holds the heading through a turn on the spot."""
    poses, counts, bundle = found.poses, tracks.view_counts(), triangulate(tracks, found.poses)
    behind = np.bincount(bundle.point, bundle.in_camera(poses)[:, 2] < 0.05 * found.depth, len(counts)) > 0
    far = sum_by(bundle.point, poses[bundle.view, :3, 3] + 2 * found.depth * world_rays(bundle, poses), len(counts))
    bundle = replace(bundle, points=np.where(behind[:, None], far / counts.clip(min=1)[:, None], bundle.points))
    bundle = refine_points(bundle, poses, (4 * tolerance, tolerance, tolerance))[0]
    return bundle.keep((bundle.errors(poses) < 3 * tolerance) & (counts[bundle.point] >= 3))
