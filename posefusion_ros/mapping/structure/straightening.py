"""The last adjustment of a map whose poses are not exact. It rests on patches: features drift with the viewpoint."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.resection import INLIER_SIGMAS
from posefusion_ros.mapping.site import view_coordinates
from posefusion_ros.mapping.structure.adjustment import MOST_DENSE_VIEWS, adjust
from posefusion_ros.mapping.structure.bundle import Bundle, concatenate, join, refine_points, seen_matrix
from posefusion_ros.mapping.structure.patch_growing import MIN_VIEWS, Grown, observe
from posefusion_ros.mapping.structure.priors import Priors
from posefusion_ros.mapping.survey import Survey, Workspace
from posefusion_ros.threads import ahead
from posefusion_ros.vision.patches import Pyramid

TIES_PER_VIEW = 100
FEATURE_WEIGHT = 0.3
NEARBY_VIEWS, NEARBY_IN_A_LARGE_MAP = 120, 12
"""The keyframes whose patches one looks for."""
MAX_MISFIT = 1.7
"""Of a patch that is kept, as a multiple of the typical one's."""
MIN_SIGHTINGS, AMPLE_SIGHTINGS = 25, 200
"""Of patches: for a keyframe's pose to be trusted, and for it to spare those that fit worst."""


def straighten(
    survey: Survey, grown: Grown, features: Bundle, poses: Pose, priors: Priors, workspace: Workspace
) -> tuple[Grown, Pose, Array]:
    """Also returns which keyframes are trusted. The others are left with no sightings."""
    ties, start = _choose_ties(grown.bundle), poses

    def adjusted(grown: Grown, poses: Pose, tolerances: tuple[float, ...]) -> tuple[Grown, Pose]:
        patches, moved = grown.bundle.keep(ties[grown.bundle.point]), poses
        holding = _weak_views_features(features, patches, len(poses)).carried(start, poses)
        for tolerance in workspace.shown(tolerances, "Adjusting", len(tolerances)):
            both, moved = adjust(join([_weighed(patches, moved), holding]), moved, priors, tolerance)
            patches, holding = (
                replace(patches, points=both.points[: len(ties)]),
                replace(holding, points=both.points[len(ties) :]),
            )
        return replace(grown, bundle=refine_points(grown.bundle.carried(poses, moved), moved, (20, 3))[0]), moved

    grown, poses = adjusted(grown, poses, (4, 2))
    grown, poses = adjusted(_followed(survey, poses, grown, workspace), poses, (6, 3, 2))
    grown, trusted = _best_fitting(grown, poses)
    return grown, poses, trusted


def _best_fitting(grown: Grown, poses: Pose) -> tuple[Grown, Array]:
    bundle = grown.bundle.keep(grown.bundle.errors(poses) < INLIER_SIGMAS)
    sightings, misfits = np.bincount(bundle.view, minlength=len(poses)), _misfits(bundle, poses)
    needed = np.isin(bundle.point, bundle.point[sightings[bundle.view] < AMPLE_SIGHTINGS])
    trusted = sightings >= MIN_SIGHTINGS
    bundle = bundle.keep(trusted[bundle.view] & (needed | (misfits < MAX_MISFIT * np.median(misfits))))
    return replace(grown, bundle=bundle.keep(bundle.view_counts()[bundle.point] >= MIN_VIEWS)), trusted


def _choose_ties(patches: Bundle) -> Array:
    """Whether each patch is in the sample that is adjusted on. Every view gets enough, or all that it has."""
    luck = np.random.default_rng(0).random(len(patches.points))
    order = np.lexsort((luck[patches.point], patches.view))
    rank_in_view = np.arange(len(order)) - np.searchsorted(patches.view[order], patches.view[order])
    return np.bincount(patches.point[order[rank_in_view < TIES_PER_VIEW]], minlength=len(luck)) > 0


def _weak_views_features(features: Bundle, patches: Bundle, views: int) -> Bundle:
    weak = np.bincount(patches.view, minlength=views) < TIES_PER_VIEW
    features = features.keep(np.isin(features.point, features.point[weak[features.view]]))
    return replace(features, whitening=FEATURE_WEIGHT * features.whitening)


def _misfits(patches: Bundle, poses: Pose) -> Array:
    """For each sighting, its patch's mean square error. One on the edge of a thing slides as the view changes."""
    squares = np.bincount(patches.point, patches.errors(poses).clip(max=5) ** 2, len(patches.points))
    return np.asarray(((squares + 1) / (patches.view_counts() + 1))[patches.point])


def _weighed(patches: Bundle, poses: Pose) -> Bundle:
    misfits = _misfits(patches, poses)
    return replace(patches, whitening=patches.whitening * (np.median(misfits) / misfits)[:, None, None])


def _followed(survey: Survey, poses: Pose, grown: Grown, workspace: Workspace) -> Grown:
    """Each patch, looked for anew in every keyframe that could recognize it. Long tracks tie views that stand far apart."""
    patches, seen, views = grown.patches(poses), seen_matrix(grown.bundle, len(poses)), view_coordinates(poses, survey.depth)
    count = min(len(views), NEARBY_VIEWS if len(views) <= MOST_DENSE_VIEWS else NEARBY_IN_A_LARGE_MAP)
    nearby = cKDTree(views).query(views, count)[1]

    def look(view: int) -> Bundle | None:
        keyframe, index = survey.keyframes[view], np.unique(seen[nearby[view]].indices)
        found = observe(view, keyframe.camera, poses[view], Pyramid(keyframe.image), patches[index]) if len(index) else None
        return found and replace(found, point=index[found.point])

    found = workspace.shown(ahead(look, range(len(poses))), "Following", len(poses))
    return replace(grown, bundle=concatenate(list(filter(None, found)), patches.points))
