"""A Site for other tools: its points as PLY, or a COLMAP text model."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Rectifier
from posefusion_ros.geometry.pose import invert, to_quaternion, transform
from posefusion_ros.mapping.exchange.colmap_cameras import HALF_PIXEL, pinhole_parameters
from posefusion_ros.mapping.site import Site

FEATURE_COLOUR, PATCH_COLOUR = (23, 101, 173), (232, 137, 12)
log = logging.getLogger(__name__)


def write_ply(site: Site, path: Path) -> None:
    """Doubles, for UTM frames. `views` counts the keyframes that saw each point; COLMAP reads no integers."""
    vertices = np.empty(len(site.points), [("position", "<f8", 3), ("colour", "u1", 3), ("views", "<f4")])
    vertices["position"], vertices["views"] = site.points, site.seen.getnnz(0)
    vertices["colour"] = np.repeat([FEATURE_COLOUR, PATCH_COLOUR], [len(site.feature_points), len(site.patches)], axis=0)
    properties = ["double x", "double y", "double z", "uchar red", "uchar green", "uchar blue", "float views"]
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property {one}" for one in properties),
    ]
    path.write_bytes("\n".join([*header, "end_header\n"]).encode("ascii") + vertices.tobytes())


def write_colmap(site: Site, folder: Path, drives: Sequence[Drive] = ()) -> None:
    """A Site keeps which keyframe saw which point but not where, so the observations are the points' projections."""
    if site.cameras is None:
        log.warning("this Site's format kept no calibration, so the model has a nominal camera; map again for the real one")
    (folder / "sparse").mkdir(parents=True)
    if drives:
        _write_images(site, folder / "images", drives)
    cameras = [site.camera(view) for view in range(len(site.keyframes))]
    numbers = {camera: number for number, camera in enumerate(dict.fromkeys(cameras), 1)}
    with (folder / "sparse" / "cameras.txt").open("w", encoding="ascii") as file:
        for camera, number in numbers.items():
            print(number, "PINHOLE", camera.width, camera.height, *pinhole_parameters(camera), file=file)
    points, seen = site.points, site.seen
    tracks: list[list[str]] = [[] for _ in points]
    with (folder / "sparse" / "images.txt").open("w", encoding="ascii") as file:
        for view, (camera, camera_from_map) in enumerate(zip(cameras, invert(site.keyframes), strict=True)):
            wxyz, own = np.roll(to_quaternion(camera_from_map), 1), seen[view].indices
            print(view + 1, *wxyz, *camera_from_map[:3, 3], numbers[camera], _image_name(view), file=file)
            pixels = camera.project(transform(camera_from_map, points[own])) + HALF_PIXEL
            print(
                *(f"{u:.3f} {v:.3f} {point + 1}" for (u, v), point in zip(pixels.tolist(), own.tolist(), strict=True)), file=file
            )
            for index, point in enumerate(own.tolist()):
                tracks[point].append(f"{view + 1} {index}")
    with (folder / "sparse" / "points3D.txt").open("w", encoding="ascii") as file:
        for index, (point, track) in enumerate(zip(points.tolist(), tracks, strict=True)):
            colour = FEATURE_COLOUR if index < len(site.feature_points) else PATCH_COLOUR
            print(index + 1, *point, *colour, 0, *track, file=file)


def _write_images(site: Site, folder: Path, drives: Sequence[Drive]) -> None:
    if site.stamps is None:
        raise PosefusionError("this Site's format kept no stamps, so its images can't be found; map again, or give no --drive")
    folder.mkdir()
    holders = np.array([np.isin(site.stamps, drive.stamps()) for drive in drives])
    if unclear := int((holders.sum(0) != 1).sum()):
        raise PosefusionError(
            f"{unclear} keyframes' stamps are in none of the drives or in several; give the drives that were mapped"
        )
    views = {stamp: view for view, stamp in enumerate(site.stamps.tolist())}
    if len(views) < len(site.stamps):
        raise PosefusionError("the Site's drives share stamps, so their images can't be told apart; give no --drive")
    for drive, held in zip(drives, holders, strict=True):
        rectify = Rectifier(drive.camera)
        for frame in drive.frames(set(site.stamps[held].tolist())):
            (folder / _image_name(views[frame.stamp])).write_bytes(cv2.imencode(".png", rectify(frame.image))[1].tobytes())


def _image_name(view: int) -> str:
    return f"{view:06d}.png"
