"""A drive in words, for a look before a long run."""

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array


def describe_drive(drive: Drive) -> str:
    camera, stamps = drive.camera, drive.stamps()
    distortion = " ".join([camera.model, *(f"{value:g}" for value in camera.distortion)]) if any(camera.distortion) else "none"
    lines = {
        "drive": str(drive.path),
        "image topic": getattr(drive, "image_topic", ""),
        "images": _timing(stamps),
        "camera": f"{camera.width}x{camera.height}, fx {camera.fx:g}, fy {camera.fy:g}, cx {camera.cx:g}, cy {camera.cy:g}",
        "distortion": distortion,
        **_reference(drive, stamps),
    }
    height, width = next(drive.frames()).image.shape
    if (width, height) != (camera.width, camera.height):
        lines["warning"] = f"the images are {width}x{height}; give the --calibration made at that resolution"
    return "\n".join(f"{label + ':':<13}{text}" for label, text in lines.items() if text)


def _timing(stamps: Array) -> str:
    start = f"from {stamps[0] / 1e9:.3f} s"
    if len(stamps) == 1:
        return f"1, {start}"
    gaps = np.diff(stamps) / 1e9
    return f"{len(stamps)} in {gaps.sum():.1f} s at {1 / gaps.mean():.1f} Hz, {start}, longest gap {gaps.max():.2f} s"


def _reference(drive: Drive, stamps: Array) -> dict[str, str]:
    try:
        reference = drive.reference()
    except PosefusionError as error:
        return {"reference": f"none usable, so it can be localized but not mapped or evaluated: {error}"}
    poses, known = reference.at(stamps)
    lines = {"reference": _timing(reference.stamps), "covers": f"{known.sum()} of {len(stamps)} images"}
    if not known.any():
        return {**lines, "covers": "no image; record images and poses on one clock, with at least one pose a second"}
    positions = poses[known, :3, 3]
    length = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
    ranges = ", ".join(
        f"{axis} {values.min():.2f} to {values.max():.2f}" for axis, values in zip("xyz", positions.T, strict=True)
    )
    pitch = np.degrees(np.arcsin(np.median(poses[known, 2, 2]).clip(-1, 1)))
    view = f"typically {abs(pitch):.0f} degrees {'above' if pitch > 0 else 'below'} the horizon"
    return {**lines, "path": f"{length:.1f} m; {ranges}", "looks": view}
