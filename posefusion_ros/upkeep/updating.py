"""New drives bring a Site up to date: what is new is added, and what is gone is retired."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, invert, make_pose, separation, transform
from posefusion_ros.geometry.projection import unit
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import map_survey
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.survey import Survey, Workspace, read_survey
from posefusion_ros.settings import MapSettings
from posefusion_ros.upkeep.locating import locate
from posefusion_ros.vision.alignment import Templates, align
from posefusion_ros.vision.patches import Patches, Pyramid, place, recognizable, scale_of, view_angles

MIN_LOCATED = 10
NEARBY_KEYFRAMES = 12
FOUND_LIKENESS, MISSED_LIKENESS = 0.8, 0.6
MIN_MISSES = 3
FAIR_ANGLE, FAIR_SCALES = np.radians(15), (0.8, 2.5)
"""Only a view this like the patch's own can show that it is gone."""
AROUND_PIXELS = 30
HIDING_SHARE = 0.1
"""By which something must be nearer than a patch to hide it, and not to have taken its place."""
SAME_PIXELS = 10
SAME_SPOT = 0.01
"""As a share of the scene's depth."""
SAME_DESCRIPTOR = 0.7
MIN_NEW_SHARE = 0.1
"""Of a keyframe's patches, for it to be added."""
log = logging.getLogger(__name__)


def update_site(old: Site, drives: Sequence[Drive], settings: MapSettings, workspace: Workspace) -> tuple[Site, str]:
    """The updated Site, in the old one's frame, and a sentence on what changed."""
    settings = replace(settings, feature=old.feature)
    survey = read_survey(drives, [_route(old, drive, workspace) for drive in drives], settings, workspace, old.depth)
    new = map_survey(survey, survey.references(recorded=False), settings, workspace, old.descriptor_basis)
    found, misses, repeats = _look_for_patches(old, new, survey, workspace)
    gone, fresh = (found.getnnz(0) == 0) & (misses >= MIN_MISSES), repeats < 0.5 * new.patches_seen.getnnz(0)
    # A detector often passes over a feature that is still there, so a feature goes only with the patches around it.
    twin = _twins(old, new)
    stale = gone[cKDTree(old.patches.points).query(old.feature_points, 3)[1]].sum(1) >= 2
    stale[twin[twin >= 0]] = False
    known = sparse.csr_matrix((np.ones((twin >= 0).sum()), (np.flatnonzero(twin >= 0), twin[twin >= 0])), (len(twin), len(stale)))
    useful = new.patches_seen[:, fresh].getnnz(1) >= np.maximum(MIN_NEW_SHARE * new.patches_seen.getnnz(1), 1)
    added = _only_keyframes(new, useful)
    added = added.keep((twin < 0) & (added.features_seen.getnnz(0) > 0), fresh & (added.patches_seen.getnnz(0) > 0))
    site = _joined(old.keep(~stale, ~gone), added, (new.features_seen @ known)[useful][:, ~stale], found[useful][:, ~gone])
    summary = f"Added {len(added.points)} points and {useful.sum()} keyframes, and retired {gone.sum() + stale.sum()} points."
    return _only_keyframes(site, site.seen.getnnz(1) > 0), summary


def _route(site: Site, drive: Drive, workspace: Workspace) -> Trajectory:
    """The Site's own poses, so that old and new points agree. Reference poses, if there are any, only fill the gaps."""
    located = locate(site, drive, workspace.shown(drive.frames(), "Localizing", len(drive)))
    if len(located) < MIN_LOCATED:
        raise PosefusionError(
            f"only {len(located)} images of {drive.path} localize in the Site; drive through a part that it knows"
        )
    if drive.has_reference():
        reference = posed_frames(drive)
        stated, known = reference.at(located.stamps)
        if known.any():
            ours, stated = located.poses[known], stated[known]
            turn = Rotation.from_matrix((ours @ invert(stated))[:, :3, :3]).mean()
            site_from_stated = make_pose(turn.as_matrix(), np.median(ours[:, :3, 3] - turn.apply(stated[:, :3, 3]), axis=0))
            if np.median(separation(site_from_stated @ stated, ours)[0]) < 0.03 * site.depth:
                filling = zip(reference.stamps.tolist(), site_from_stated @ reference.poses, strict=True)
                located = Trajectory.of([*filling, *zip(located.stamps.tolist(), located.poses, strict=True)])
    if len(located) < 0.8 * len(drive):
        log.warning(
            "%s: %d images have no pose in the Site; reference poses would add them", drive.path, len(drive) - len(located)
        )
    return located


def _look_for_patches(old: Site, new: Site, survey: Survey, workspace: Workspace) -> tuple[sparse.csr_matrix, Array, Array]:
    """Which new keyframes find which old patches, how often each is missed, and how often each new patch lies on a found one."""
    places, misses, repeats = Places(old), np.zeros(len(old.patches), int), np.zeros(len(new.patches), int)
    found = sparse.lil_matrix((len(new.keyframes), len(old.patches)), dtype=np.float32)
    for view, keyframe in enumerate(workspace.shown(survey.keyframes, "Comparing", len(survey.keyframes))):
        camera, pose = keyframe.camera, new.keyframes[view]
        index = places.seen_near(pose, old.patches_seen, NEARBY_KEYFRAMES)[0]
        patches = old.patches[index]
        pixels, warps = place(camera, pose, patches.points, patches.axes)
        scales, angles = scale_of(warps), view_angles(pose, patches.points, patches.spreads)
        tried = np.flatnonzero(recognizable(camera, pixels, scales, angles))
        if not len(tried):
            continue
        templates = Templates.of(patches.pictures[tried])
        likeness = align(camera, Pyramid(keyframe.image), templates, pixels[tried], warps[tried]).likeness
        hits, own = tried[likeness > FOUND_LIKENESS], new.patches_seen[view].indices
        if not len(hits):  # Darkness or blur, more likely than a whole new scene.
            continue
        found[view, index[hits]] = 1
        there, expected = (transform(invert(pose), points) for points in (new.patches.points[own], patches.points[tried]))
        fair = (angles < FAIR_ANGLE) & (scales > FAIR_SCALES[0]) & (scales < FAIR_SCALES[1])
        misses[index[tried]] += fair[tried] & (likeness < MISSED_LIKENESS) & _in_plain_sight(camera, expected, there)
        repeats[own] += cKDTree(pixels[hits]).query(camera.project(there))[0] < SAME_PIXELS
    return found.tocsr(), misses, repeats


def _in_plain_sight(camera: Camera, expected: Array, there: Array) -> Array:
    """Whether what is `there` now, around each expected point in the image, is as far away or farther.

    Anything nearer hides it, perhaps only for today. Where nothing could be mapped, it is dark or something is passing.
    """
    nearest = cKDTree(camera.project(there)).query(camera.project(expected), 2, distance_upper_bound=AROUND_PIXELS)[1]
    return np.asarray(np.append(there[:, 2], 0)[nearest].min(1) > (1 - HIDING_SHARE) * expected[:, 2])


def _twins(old: Site, new: Site) -> Array:
    """For each new feature point, the old one that it repeats, or -1."""
    distances, nearest = cKDTree(old.feature_points).query(new.feature_points, 6)
    ours, theirs = unit(new.descriptors.astype(np.float32)), unit(old.descriptors.astype(np.float32))
    likeness = np.column_stack([np.einsum("ni,ni->n", ours, theirs[column]) for column in nearest.T])
    likeness *= distances < SAME_SPOT * old.depth
    return np.where(likeness.max(1) > SAME_DESCRIPTOR, nearest[np.arange(len(nearest)), likeness.argmax(1)], -1)


def _only_keyframes(site: Site, kept: Array) -> Site:
    names = ("keyframes", "features_seen", "patches_seen", "stamps", "cameras")
    return replace(site, **{name: rows[kept] for name in names if (rows := getattr(site, name)) is not None})


def _joined(old: Site, new: Site, old_features_seen: sparse.csr_matrix, old_patches_seen: sparse.csr_matrix) -> Site:
    """The two matrices say which of the old points the new keyframes saw."""

    def both(name: str, first: object = old, second: object = new) -> Array:
        return np.concatenate([getattr(first, name), getattr(second, name)])

    def seen(name: str, old_points: sparse.csr_matrix) -> sparse.csr_matrix:
        return sparse.bmat([[getattr(old, name), None], [old_points.sign(), getattr(new, name)]], "csr", np.float32)

    return replace(
        old,
        keyframes=both("keyframes"),
        feature_points=both("feature_points"),
        descriptors=both("descriptors"),
        features_seen=seen("features_seen", old_features_seen),
        patches=Patches(*(both(field.name, old.patches, new.patches) for field in fields(Patches))),
        patches_seen=seen("patches_seen", old_patches_seen),
        stamps=None if old.stamps is None else both("stamps"),
        cameras=None if old.cameras is None else both("cameras"),
    )
