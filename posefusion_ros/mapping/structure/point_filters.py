"""The optional stages that split, trim and drop triangulated points."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.mapping.structure.bundle import Bundle, refine_points, sum_by, triangulate, well_placed, world_rays
from posefusion_ros.mapping.survey import Survey
from posefusion_ros.settings import MapSettings

SEPARATION_ROUNDS = 3


def place_points(tracks: Bundle, poses: Pose, tolerance: float, survey: Survey, settings: MapSettings) -> tuple[Bundle, Array]:
    """The points that pass every stage, and which of the tracks' observations they keep."""
    focal = np.array([keyframe.camera.fx for keyframe in survey.keyframes])
    if settings.cluster_separation:
        tracks = separate_clusters(tracks, poses, focal, settings.cluster_separation)
    bundle, used = well_placed(tracks, poses, tolerance)
    kept = one_per_view(bundle, poses)
    bundle, used = bundle.keep(kept), used[kept]
    if settings.gibbs_removal:
        bundle, kept = gibbs_removal(bundle, poses, settings.gibbs_removal)
        used = used[kept]
    kept = passing_points(bundle, mean_pixel_errors(bundle, poses, focal), survey.depth, settings)[bundle.point]
    return bundle.keep(kept), used[kept]


def mean_pixel_errors(bundle: Bundle, poses: Pose, focal: Array) -> Array:
    return _means(bundle, np.linalg.norm(bundle.residuals(poses), axis=1) * focal[bundle.view])


def one_per_view(bundle: Bundle, poses: Pose) -> Array:
    """Of several features of one image on one point, the one that fits best."""
    return _lowest(bundle.point.astype(np.int64) * len(poses) + bundle.view, bundle.errors(poses))


def separate_clusters(tracks: Bundle, poses: Pose, focal: Array, limit: float) -> Bundle:
    """Split each track that fits no single point, by 2-means on where its rays pass that point."""
    for _ in range(SEPARATION_ROUNDS):
        tracks = refine_points(triangulate(tracks, poses), poses, (1e3,))[0]
        split = (mean_pixel_errors(tracks, poses, focal) > limit) & (tracks.view_counts() >= 4)
        rows = np.flatnonzero(split[tracks.point])
        if not len(rows):
            break
        bad, count = tracks.keep(rows), int(split.sum())
        track, rays, offsets = (
            np.cumsum(split)[bad.point] - 1,
            world_rays(bad, poses),
            poses[bad.view, :3, 3] - bad.points[bad.point],
        )
        passes = offsets - rays * np.einsum("ni,ni->n", offsets, rays)[:, None]
        farthest = np.zeros((count, 3))
        seeds = _lowest(track, -np.linalg.norm(passes, axis=1))
        farthest[track[seeds]] = passes[seeds]
        second = np.einsum("ni,ni->n", passes, farthest[track]) > 0
        for _ in range(4):
            cluster = 2 * track + second
            centres = sum_by(cluster, passes, 2 * count) / np.bincount(cluster, minlength=2 * count).clip(min=1)[:, None]
            second = np.linalg.norm(passes[:, None] - centres.reshape(-1, 2, 3)[track], axis=2).argmin(1) == 1
        point = tracks.point.copy()
        point[rows[second]] = len(tracks.points) + track[second]
        tracks = replace(tracks, points=np.zeros((len(tracks.points) + count, 3)), point=point)
    return tracks


def gibbs_removal(bundle: Bundle, poses: Pose, gain: float) -> tuple[Bundle, Array]:
    """Leave out each point's worst observation, and keep it out where the point's mean error falls by the share `gain`."""
    errors = bundle.errors(poses)
    worst = np.zeros(len(errors), bool)
    worst[_lowest(bundle.point, -errors)] = True
    # Two rays always nearly meet, so a point needs three to judge a fourth.
    worst &= bundle.view_counts()[bundle.point] >= 4
    trial = refine_points(bundle.keep(~worst), poses, (3,))[0]
    better = _means(trial, trial.errors(poses)) < (1 - gain) * _means(bundle, errors)
    kept = ~(worst & better[bundle.point])
    return replace(bundle, points=np.where(better[:, None], trial.points, bundle.points)).keep(kept), kept


def passing_points(bundle: Bundle, errors: Array, depth: float, settings: MapSettings) -> Array:
    counts = bundle.view_counts()
    kept = (counts >= settings.min_matches) & within_bounds(bundle.points, settings)
    if settings.exclusion_limit:
        kept &= errors <= settings.exclusion_limit
    if settings.deviation_cut and kept.any():
        kept &= errors <= errors[kept].mean() + settings.deviation_cut * errors[kept].std()
    if settings.hard_limit:
        worst_first = np.flatnonzero(kept)[np.lexsort((-errors[kept], counts[kept]))]
        kept[worst_first[: round(settings.hard_limit * len(worst_first))]] = False
    if settings.min_neighbours and kept.any():
        points = bundle.points[kept]
        kept[kept] = cKDTree(points).query(points, [settings.min_neighbours + 1])[0][:, 0] <= settings.neighbour_radius * depth
    return np.asarray(kept)


def within_bounds(points: Array, settings: MapSettings) -> Array:
    low, high = settings.box()
    return np.asarray(((points >= low) & (points <= high)).all(1))


def _means(bundle: Bundle, values: Array) -> Array:
    return np.asarray(np.bincount(bundle.point, values, len(bundle.points)) / bundle.view_counts().clip(min=1))


def _lowest(groups: Array, values: Array) -> Array:
    """The index of each group's lowest value, in rising order of index."""
    order = np.lexsort((values, groups))
    return np.sort(order[np.diff(groups[order], prepend=-1) != 0])
