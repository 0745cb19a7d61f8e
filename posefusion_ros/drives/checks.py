"""Mistakes that would silently give a bad map, found by checking a few of a drive's images against its poses."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.mistakes.image_pairs import ImagePair, choose_pairs, extent_of, match_pairs, pairs_by_time
from posefusion_ros.drives.mistakes.lens import LensFit
from posefusion_ros.drives.mistakes.poses import Comparison
from posefusion_ros.drives.tables.text import format_span
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, separation
from posefusion_ros.geometry.trajectory import Trajectory

ENOUGH_PAIRS = 5
STILL_METRES, STILL_PARALLAX = 0.5, 0.8
FASTEST_SPEED = 60
FOCAL_LIMIT, RADIAL_LIMIT, EDGE_LIMIT = 0.1, 0.08, 0.03
"""How far off a calibration may be: its focal length as a share, its k1, and the share by which that moves the edge."""
log = logging.getLogger(__name__)


class Finding(NamedTuple):
    text: str
    is_sure: bool = True


def check_drive(drive: Drive) -> None:
    """Raises on a sure mistake, and logs what is only doubtful."""
    for finding in find_mistakes(drive):
        if finding.is_sure:
            raise PosefusionError(f"{drive.path}: {finding.text}")
        log.warning("%s: %s", drive.path, finding.text)


def find_mistakes(drive: Drive) -> Iterator[Finding]:
    """Nothing follows a sure one, since one mistake shows in many ways."""
    camera, stamps = drive.camera, drive.stamps()
    height, width = next(drive.frames()).image.shape
    if (width, height) != (camera.width, camera.height):
        sizes = f"the images are {width}x{height} but the calibration is for {camera.width}x{camera.height}"
        yield Finding(f"{sizes}; give the --calibration made at this resolution")
        return
    if max(abs(camera.cx / width - 0.5), abs(camera.cy / height - 0.5)) > 0.2:
        where = f"the calibration's centre, ({camera.cx:.0f}, {camera.cy:.0f}), is far from the image's"
        yield Finding(f"{where}; unless the image is cropped, it was made at another resolution", False)
    if not drive.has_reference():
        pairs = match_pairs(drive, pairs_by_time(stamps))
        if _lack_parallax(pairs):
            yield Finding("none of the images tried shows parallax; to be mapped, the camera must move, not only turn", False)
        return
    reference = drive.reference()
    poses, known = reference.at(stamps)
    if known.sum() < min(3, len(stamps)):
        yield Finding(_no_overlap(stamps, reference, int(known.sum())))
        return
    if known.mean() < 0.5 and drive.is_sequence:
        spans = f"images: {format_span(stamps)}; poses: {format_span(reference.stamps)}"
        yield Finding(
            f"only {known.sum()} of {len(stamps)} images have a pose ({spans}); check that both are on one clock", False
        )
    yield from _motion_mistakes(drive, Trajectory(stamps[known], poses[known]))


def _no_overlap(stamps: Array, reference: Trajectory, paired: int) -> str:
    spans = f"the images ({format_span(stamps)}) and the reference poses ({format_span(reference.stamps)})"
    if reference.stamps[0] < stamps[-1] and stamps[0] < reference.stamps[-1]:
        return f"only {paired} images have a pose, though {spans} overlap; record at least one pose a second"
    offset = (int(stamps[0]) - int(reference.stamps[0])) / 1e9
    mend = f"record both on one clock or, if they start together, give --clock-offset={offset:.3f}"
    return f"the clocks of {spans} don't overlap; {mend}"


def _motion_mistakes(drive: Drive, route: Trajectory) -> Iterator[Finding]:
    extent = extent_of(route)
    pairs = match_pairs(drive, choose_pairs(route, drive.is_sequence) if extent > 1e-3 else pairs_by_time(route.stamps))
    if extent <= 1e-3 or (extent < STILL_METRES and _lack_parallax(pairs)):
        yield Finding(f"there is no parallax: the poses stay within {100 * extent:.0f} cm; the camera must move, not only turn")
        return
    if len(pairs) < ENOUGH_PAIRS:
        yield Finding("too few of the images tried match each other, so the poses and the calibration are unchecked", False)
        return
    comparison = Comparison(pairs, drive.reference(), drive.is_sequence)
    disagreeing = comparison.disagreeing(comparison.poses)
    left_unexplained = min((disagreeing - 2) // 2, len(pairs) // 3) if disagreeing > 4 else 0
    if disagreeing >= 3 and (cause := comparison.explanation(left_unexplained)):
        yield Finding(f"judging by the images, the reference poses {cause}")
        return
    if finding := _lens_mistake(drive, route, comparison.fit_lens()):
        yield finding
        if finding.is_sure:
            return
    if disagreeing > len(pairs) / 2:
        yield Finding(
            f"{disagreeing} of {len(pairs)} pairs of images don't move as the reference poses do; "
            "check that those are this drive's, of the camera's optical frame, and on the images' clock",
            False,
        )
    speed = np.median(separation(route.poses[1:], route.poses[:-1])[0] / np.diff(route.stamps)) * 1e9
    if drive.is_sequence and speed > FASTEST_SPEED:
        yield Finding(f"the reference poses move at {speed:.0f} m/s; check that they are in metres and seconds", False)


def _lack_parallax(pairs: Sequence[ImagePair]) -> bool:
    return len(pairs) >= ENOUGH_PAIRS and np.percentile([pair.parallax for pair in pairs], 80) < STILL_PARALLAX


def _excess(camera: Camera, fit: LensFit) -> Array:
    """How far off the focal length and k1 are, in units of their limits: doubtful from 1 on, and sure from 2.

    One that the pairs cannot measure to within its limit is not judged.
    """
    # Behind a long lens, even a large k1 hardly moves a pixel.
    limits = FOCAL_LIMIT, max(RADIAL_LIMIT, EDGE_LIMIT / (camera.width / 2 / camera.fx) ** 2)
    judged = (fit.deviations < limits) & (fit.explained >= 0.6)
    return np.asarray(np.array([np.log(fit.zoom), fit.radial]) / np.maximum(limits, 2 * fit.deviations) * judged)


def _lens_mistake(drive: Drive, route: Trajectory, fit: LensFit) -> Finding | None:
    camera, first = drive.camera, _excess(drive.camera, fit)
    if abs(first).max() < 1:
        return None
    # Rough references and moving objects can mislead one fit, so a second, on other images, must agree.
    pairs = match_pairs(drive, choose_pairs(route, drive.is_sequence, phase=0.8))
    second = np.sign(first) * np.minimum(abs(first), 1.5)
    if len(pairs) >= ENOUGH_PAIRS:
        second = _excess(camera, Comparison(pairs, drive.reference(), drive.is_sequence).fit_lens())
    focal, radial = np.minimum(abs(first), second * np.sign(first))
    if max(focal, radial) < 1:
        return None
    signs = [f"a focal length of about {fit.zoom * camera.fx:.0f}, not {camera.fx:.0f}"] * int(focal > 1)
    signs += [f"{'barrel' if fit.radial < 0 else 'pincushion'} distortion that it leaves (k1 {fit.radial:+.2f})"] * int(
        radial > 1
    )
    is_sure = bool(max(focal, radial) > 2)
    return Finding(
        f"the calibration {'is' if is_sure else 'may be'} wrong: the images show {' and '.join(signs)}; give this camera's "
        "--calibration, with no distortion if the images are already rectified, or make one with `posefusion calibrate`",
        is_sure,
    )
