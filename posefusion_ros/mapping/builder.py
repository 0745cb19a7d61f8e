"""Drives with reference poses become a Site."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np
from scipy import sparse

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.mapping.site import DESCRIPTOR_SCALE, Site, parts
from posefusion_ros.mapping.structure.bundle import MAX_DEPTH_ERROR, Bundle, join, refine_points, seen_matrix
from posefusion_ros.mapping.structure.patch_growing import Grown, PatchGrower
from posefusion_ros.mapping.structure.point_filters import place_points, within_bounds
from posefusion_ros.mapping.structure.posing import Poser
from posefusion_ros.mapping.structure.priors import Priors
from posefusion_ros.mapping.structure.straightening import straighten
from posefusion_ros.mapping.structure.tracks import Tracks
from posefusion_ros.mapping.survey import MIN_POINTS, Survey, Workspace, has_clock, read_survey
from posefusion_ros.settings import MapSettings
from posefusion_ros.vision.patches import Patches

DESCRIPTOR_AXES, BASIS_SAMPLES = 48, 50_000


def build_site(drives: Sequence[Drive], settings: MapSettings, progress: bool = False) -> Site:
    return map_drives(drives, settings, Workspace(progress))[0]


def map_drives(drives: Sequence[Drive], settings: MapSettings, workspace: Workspace) -> tuple[Site, list[str]]:
    """Also returns what the images revealed about the reference poses and the lenses, in sentences."""
    survey = read_survey(drives, [posed_frames(drive) for drive in drives], settings, workspace)
    priors = survey.references(has_clock(drives))
    site = map_survey(survey, priors, settings, workspace)
    return site, priors.findings(site.keyframes) + survey.findings()


def map_survey(survey: Survey, priors: Priors, settings: MapSettings, workspace: Workspace, basis: Array | None = None) -> Site:
    """`priors` learns the references' errors. Descriptors go on `basis`, or else on the site's own principal axes."""
    tracks, poses = Poser(survey, priors, settings, workspace).pose()
    features, used = place_points(tracks.bundle, poses, 3, survey, settings)
    survey.require(int(np.count_nonzero(features.view_counts())))
    grown = grow_patches(survey, poses, features, workspace)
    if not priors.held:
        grown, poses, trusted = straighten(survey, grown, features, poses, priors, workspace)
        tracks = tracks.keep(trusted[tracks.bundle.view])
        features, used = place_points(tracks.bundle, poses, 3, survey, settings)

    kept = np.flatnonzero(features.view_counts())
    descriptors, basis = _describe(survey, Tracks(features, tracks.feature[used]), kept, basis)
    site = Site(
        survey.depth,
        poses,
        features.points[kept],
        descriptors,
        basis,
        seen_matrix(features, len(poses))[:, kept],
        *_patches(grown, poses),
        settings.feature,
        np.array([keyframe.stamp for keyframe in survey.keyframes]),
        np.array([astuple(keyframe.camera)[:6] for keyframe in survey.keyframes]),
    )
    return cropped(site, settings)


def cropped(site: Site, settings: MapSettings) -> Site:
    site = site.keep(within_bounds(site.feature_points, settings), within_bounds(site.patches.points, settings))
    if min(len(site.feature_points), len(site.patches)) < MIN_POINTS:
        raise PosefusionError(f"under {MIN_POINTS} points of the map are usable; widen any site_bounds, or drive farther")
    return site


def grow_patches(survey: Survey, poses: Pose, features: Bundle, workspace: Workspace) -> Grown:
    grower = PatchGrower(survey.keyframes, poses, features, survey.depth)
    grown = [part for view in workspace.shown(range(len(poses)), "Patches", len(poses)) if (part := grower.grow(view))]
    survey.require(sum(len(part.anchors) for part in grown))
    rest = (np.concatenate([getattr(part, name) for part in grown]) for name in ("anchors", "steps", "pictures"))
    return Grown(join([part.bundle for part in grown]), *rest)


def _patches(grown: Grown, poses: Pose) -> tuple[Patches, sparse.csr_matrix]:
    bundle, covariances = refine_points(grown.bundle, poses, (2, 2))
    patches, spreads = replace(grown, bundle=bundle).patches(poses), np.sqrt(np.trace(covariances, axis1=1, axis2=2))
    kept = np.flatnonzero(spreads < MAX_DEPTH_ERROR * np.linalg.norm(patches.spreads, axis=1))
    return replace(patches, spreads=unit(patches.spreads) * spreads[:, None])[kept], seen_matrix(bundle, len(poses))[:, kept]


def _describe(survey: Survey, tracks: Tracks, kept: Array, basis: Array | None) -> tuple[Array, Array]:
    """Each kept point's mean descriptor on the basis, and the basis."""
    sums = np.zeros((len(kept), survey.keyframes[0].features.descriptors.shape[1]), np.float32)
    starts = np.searchsorted(tracks.bundle.view, range(1, len(survey.keyframes)))
    rows, features = np.split(np.searchsorted(kept, tracks.bundle.point), starts), np.split(tracks.feature, starts)
    for keyframe, own_rows, own_features in zip(survey.keyframes, rows, features, strict=True):
        sums[own_rows] += keyframe.features.descriptors[own_features]
    if basis is None:
        means = unit(sums[:: len(sums) // BASIS_SAMPLES + 1])
        basis = np.vstack([means.mean(0), np.linalg.eigh(np.cov(means.T))[1].T[::-1][:DESCRIPTOR_AXES]]).astype(np.float32)
    descriptors = np.empty((len(sums), len(basis) - 1), np.int8)
    for part in parts(len(sums)):
        descriptors[part] = (unit((unit(sums[part]) - basis[0]) @ basis[1:].T) * DESCRIPTOR_SCALE).round().clip(-127, 127)
    return descriptors, basis
