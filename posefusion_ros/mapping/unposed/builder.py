"""Drives with no reference poses become a Site."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import cropped, map_survey
from posefusion_ros.mapping.keyframes import ENOUGH_KEYFRAMES, Keyframe
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.survey import Survey, Workspace, name_of, read_all_keyframes
from posefusion_ros.mapping.unposed.colmap_mapper import Reconstruction, import_colmap
from posefusion_ros.mapping.unposed.guesses import Guesses
from posefusion_ros.mapping.unposed.reconstruction import reconstruct
from posefusion_ros.mapping.unposed.scale import ScaleSource, scale_sources
from posefusion_ros.settings.mapping import MapSettings, ScaleSettings
from posefusion_ros.threads import prefetched
from posefusion_ros.vision.flow import FlowTracker

MIN_POSED_SHARE = MIN_MEASURED_SHARE = 0.5
BREAK_SHIFT = 0.05
"""What a break in the flow counts for, in radians."""
FLOW_NOISE = 0.2
"""In pixels."""
PARALLAX_WEIGHT = 3
"""Moving ahead by a share of the scene's depth spreads the flow by about a third of that share."""
log = logging.getLogger(__name__)


def build_unposed_site(drives: Sequence[Drive], settings: MapSettings, scale: ScaleSettings, workspace: Workspace) -> Site:
    import_colmap()
    sources = scale_sources(drives, scale)
    stamps = [
        np.union1d(_keyframe_stamps(drive, settings, workspace), own)
        for drive, own in zip(drives, sources[-1].stamps, strict=True)
    ]
    survey, guesses = pose_keyframes(drives, read_all_keyframes(drives, stamps, settings, workspace), sources[0], workspace)
    return map_to_scale(survey, guesses, sources[-1], settings, workspace)


def map_to_scale(survey: Survey, guesses: Guesses, source: ScaleSource, settings: MapSettings, workspace: Workspace) -> Site:
    site = map_survey(survey, guesses, replace(settings, site_bounds=""), workspace)
    return cropped(source.apply(site, survey.stamps), settings)


def pose_keyframes(
    drives: Sequence[Drive], keyframes: Sequence[Sequence[Keyframe]], source: ScaleSource, workspace: Workspace
) -> tuple[Survey, Guesses]:
    every = [keyframe for own in keyframes for keyframe in own]
    drive_of = np.arange(len(drives)).repeat([len(own) for own in keyframes])
    runs = np.where(np.array([drive.is_sequence for drive in drives])[drive_of], drive_of, -1 - np.arange(len(every)))

    def by_drive(found: Reconstruction) -> list[tuple[list[Keyframe], Pose]]:
        masks = (drive_of[found.views] == number for number in range(len(drives)))
        return [([every[view] for view in found.views[mask]], found.poses[mask]) for mask in masks]

    def measure(found: Reconstruction) -> Array:
        lengths = np.full(len(found.views) - 1, np.nan)
        for number, (own, poses) in enumerate(by_drive(found)):
            if len(steps := np.flatnonzero(runs[found.views] == number)[:-1]):
                lengths[steps] = source.steps(number, own, poses)
        if (share := np.isfinite(lengths).sum() / (runs[found.views] >= 0).sum()) < MIN_MEASURED_SHARE:
            raise PosefusionError(f"only {share:.0%} of the steps between keyframes can be measured; {source.mend}")
        return lengths

    measurable = source.measures_steps and (runs >= 0).any()
    found = reconstruct(every, runs, measure if measurable else None, workspace)
    posed = len(found.views) if found else 0
    stills = "; stills join only where they show all the same things, so take them closer together or give a video"
    advice = stills * bool((runs < 0).any())
    if not found or posed < MIN_POSED_SHARE * len(every):
        raise PosefusionError(
            f"only {posed} of the {len(every)} keyframes of {name_of(drives)} join into one reconstruction; "
            f"check the calibration, move while turning, and keep something with texture in view{advice}"
        )
    if posed < len(every):
        log.warning("%d of the %d keyframes do not join the rest and are left out%s", len(every) - posed, len(every), advice)
    kept = by_drive(found)
    routes = [Trajectory(np.array([keyframe.stamp for keyframe in own], np.int64), poses) for own, poses in kept]
    return Survey(name_of(drives), [own for own, _ in kept], routes, found.depth), Guesses(
        found.poses, found.depth, found.lengths
    )


def _keyframe_stamps(drive: Drive, settings: MapSettings, workspace: Workspace) -> Array:
    if not drive.is_sequence:
        return drive.stamps()
    frames = workspace.shown(prefetched(drive.frames()), "Following", len(drive))
    stamps, steps = _image_motion(drive.camera, frames)
    for closer in (1, 0.5, 0.25):
        chosen, moved = [0], np.zeros(5)
        for index, step in enumerate(steps):
            moved += step
            if np.linalg.norm(moved[:2]) + PARALLAX_WEIGHT * np.linalg.norm(moved[2:]) >= closer * settings.keyframe_spacing:
                chosen, moved = [*chosen, index], np.zeros(5)
        if len(chosen) >= ENOUGH_KEYFRAMES:
            break
    return np.asarray(stamps[chosen])


def _image_motion(camera: Camera, frames: Iterable[Frame]) -> tuple[Array, Array]:
    """Each frame's stamp, and its flow as a shift, a growth, a roll and what is left. Summed over frames, shaking cancels."""
    tracker, stamps, steps = FlowTracker(camera), [], []
    for flow in filter(None, map(tracker.track, frames)):
        step = np.array([BREAK_SHIFT, 0, 0, 0, 0])
        if not flow.broken:
            before, after = (flow.camera.rays(pixels[flow.tracked])[:, :2] @ (1, 1j) for pixels in (flow.before, flow.after))
            shift, spread = np.mean(after - before), before - before.mean()
            growth = np.vdot(spread, after - before) / np.linalg.norm(spread) / len(spread) ** 0.5
            rest = np.median(np.abs(after - before - shift - growth * spread / spread.std()))
            step = np.array([shift.real, shift.imag, growth.real, growth.imag, max(rest - FLOW_NOISE / flow.camera.fx, 0)])
        stamps.append(flow.stamp)
        steps.append(step)
    return np.array(stamps, np.int64), np.array(steps)
