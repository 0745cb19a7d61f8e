"""Drives with reference poses become a Site."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import sparse
from tqdm import tqdm

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.bundle import Bundle, adjust, measured_trust, refine_points, sum_by, triangulate
from posefusion_ros.mapping.keyframes import Keyframe, choose_keyframes, posed_frames, read_keyframes
from posefusion_ros.mapping.matching import choose_pairs, join_tracks, match_pair
from posefusion_ros.mapping.patch_growing import Grown, PatchGrower, axes_of, concatenate
from posefusion_ros.mapping.patches import Patches
from posefusion_ros.mapping.scene_depth import measure_scene_depth
from posefusion_ros.mapping.site import DESCRIPTOR_SCALE, Site
from posefusion_ros.settings import MapSettings
from posefusion_ros.threads import ahead

T = TypeVar("T")
MIN_POINTS = 50
DESCRIPTOR_AXES = 48
MAX_DEPTH_ERROR = 0.03
"""Of a point that is kept: one standard deviation, as a share of its distance."""


def build_site(drives: Sequence[Drive], settings: MapSettings, progress: bool = False) -> Site:
    def shown(items: Iterable[T], stage: str, total: int) -> Iterable[T]:
        return tqdm(items, stage, total, leave=False, disable=None if progress else True, unit="")

    routes = [posed_frames(drive) for drive in drives]
    depth = float(np.median([measure_scene_depth(drive, route) for drive, route in zip(drives, routes, strict=True)]))
    chosen = choose_keyframes(routes, depth, settings.keyframe_spacing)
    reading = (keyframe for drive, route in zip(drives, chosen, strict=True) for keyframe in read_keyframes(drive, route))
    keyframes = list(shown(reading, "Keyframes", sum(map(len, chosen))))
    references = np.array([keyframe.reference for keyframe in keyframes])

    pairs = choose_pairs(references, depth)
    matching = ahead(lambda pair: match_pair(keyframes[pair[0]], keyframes[pair[1]]), pairs)
    tracks = join_tracks(keyframes, dict(zip(pairs, shown(matching, "Matching", len(pairs)), strict=True)))
    features, poses, trust = _well_placed(tracks, references, 60)[0], references, np.repeat([0.01 * depth, 0.01], 3)
    for tolerance in shown((20, 8, 3, 2, 2), "Adjusting", 5):
        features, poses = adjust(_enough(features, drives), poses, references, trust, tolerance)
        trust = measured_trust(poses, references)

    grower = PatchGrower(keyframes, poses, _enough(_well_placed(tracks, poses, 3)[0], drives), depth)
    grown = _merge([part for view in shown(range(len(poses)), "Patches", len(poses)) if (part := grower.grow(view))], drives)
    for _ in shown(range(3), "Adjusting", 3):
        bundle, poses = adjust(grown.bundle, poses, references, trust, 2)
        grown, trust = replace(grown, bundle=bundle), measured_trust(poses, references)

    features, used = _well_placed(tracks, poses, 3)
    kept = np.flatnonzero(features.view_counts())
    descriptors, basis = _describe(keyframes, features, used, kept)
    return Site(depth, poses, features.points[kept], descriptors, basis, _seen(features, poses)[:, kept], *_patches(grown, poses))


def _well_placed(tracks: Bundle, poses: Pose, tolerance: float) -> tuple[Bundle, Array]:
    """Triangulate, and keep the observations within `tolerance` of points with a sure depth. Also returns which those are."""
    used = np.flatnonzero(tracks.view_counts()[tracks.point] >= 2)
    bundle = refine_points(triangulate(tracks.keep(used), poses), poses, (4 * tolerance, tolerance, tolerance / 2))[0]
    agreeing = bundle.errors(poses) < tolerance
    bundle, covariances = refine_points(bundle.keep(agreeing), poses, (tolerance,))
    spreads = np.sqrt(np.trace(covariances, axis1=1, axis2=2))
    sure = (spreads[bundle.point] < MAX_DEPTH_ERROR * bundle.in_camera(poses)[:, 2]) & (bundle.view_counts()[bundle.point] >= 2)
    return bundle.keep(sure), used[agreeing][sure]


def _enough(bundle: Bundle, drives: Sequence[Drive]) -> Bundle:
    count = int(np.count_nonzero(bundle.view_counts()))
    if count < MIN_POINTS:
        raise _too_few(count, drives)
    return bundle


def _too_few(count: int, drives: Sequence[Drive]) -> PosefusionError:
    return PosefusionError(
        f"only {count} points of {', '.join(str(drive.path) for drive in drives)} agree with the reference poses; "
        "check the calibration and that the poses are the camera's optical frame in the map frame, or drive farther"
    )


def _merge(parts: Sequence[Grown], drives: Sequence[Drive]) -> Grown:
    starts = np.cumsum([0, *(len(part.anchors) for part in parts)])
    if starts[-1] < MIN_POINTS:
        raise _too_few(starts[-1], drives)
    renumbered = [replace(part.bundle, point=part.bundle.point + start) for part, start in zip(parts, starts, strict=False)]
    bundle = concatenate(renumbered, np.vstack([part.bundle.points for part in parts]))
    return Grown(bundle, *(np.concatenate([getattr(part, name) for part in parts]) for name in ("anchors", "steps", "pictures")))


def _patches(grown: Grown, poses: Pose) -> tuple[Patches, sparse.csr_matrix]:
    bundle, covariances = refine_points(grown.bundle, poses, (2,))
    rays = bundle.points - poses[grown.anchors, :3, 3]
    spreads = np.sqrt(np.trace(covariances, axis1=1, axis2=2))
    kept = np.flatnonzero(spreads < MAX_DEPTH_ERROR * np.linalg.norm(rays, axis=1))
    axes = axes_of(poses[grown.anchors], bundle.points, grown.steps)
    return Patches(bundle.points, axes, unit(rays) * spreads[:, None], grown.pictures)[kept], _seen(bundle, poses)[:, kept]


def _seen(bundle: Bundle, poses: Pose) -> sparse.csr_matrix:
    counts = sparse.csr_matrix((np.ones(len(bundle.view)), (bundle.view, bundle.point)), (len(poses), len(bundle.points)))
    return counts.sign().astype(np.float32)


def _describe(keyframes: Sequence[Keyframe], features: Bundle, used: Array, kept: Array) -> tuple[Array, Array]:
    """Each point's mean descriptor on the site's own principal axes, and those axes."""
    sift = np.vstack([keyframe.features.sift for keyframe in keyframes])[used]
    means = unit(sum_by(np.searchsorted(kept, features.point), np.sqrt(sift, dtype=np.float32), len(kept)))
    centre = means.mean(0)
    axes = np.linalg.eigh(np.cov(means.T))[1].T[::-1][:DESCRIPTOR_AXES]
    descriptors = (unit((means - centre) @ axes.T) * DESCRIPTOR_SCALE).round().clip(-127, 127).astype(np.int8)
    return descriptors, np.vstack([centre, axes]).astype(np.float32)
