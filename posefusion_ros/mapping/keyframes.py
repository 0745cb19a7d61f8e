"""Choosing the frames that a map is built from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array, separation
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.site import view_coordinates
from posefusion_ros.mapping.spool import Spool
from posefusion_ros.threads import ahead
from posefusion_ros.vision.extractors import Extractor
from posefusion_ros.vision.features import Features

ENOUGH_KEYFRAMES = 60


@dataclass(frozen=True)
class Keyframe:
    stamp: int
    camera: Camera
    load_image: Callable[[], Array]
    load_features: Callable[[], Features]

    @property
    def image(self) -> Array:
        return self.load_image()

    @property
    def features(self) -> Features:
        return self.load_features()


def posed_frames(drive: Drive) -> Trajectory:
    """The reference poses at the images' stamps."""
    stamps = drive.stamps()
    poses, known = drive.reference().at(stamps)
    if known.sum() < 3:
        raise PosefusionError(
            f"only {known.sum()} of the {len(stamps)} images of {drive.path} fall within its reference poses; "
            "record both on one clock"
        )
    return Trajectory(stamps[known], poses[known])


def choose_keyframes(routes: Sequence[Trajectory], depth: float, spacing: float) -> list[Trajectory]:
    """Views `spacing` apart, taking the slowest frames first: they are sharpest, and suffer least from clock offsets."""
    views = view_coordinates(np.concatenate([route.poses for route in routes]), depth)
    speeds = np.concatenate([_speeds(route, depth) for route in routes])
    tree, order = cKDTree(views), np.argsort(speeds, kind="stable")
    # A short drive needs closer keyframes, or too few of them see each point.
    for closer in (1, 0.7, 0.5, 0.35, 0.25):
        covered, chosen = np.zeros((2, len(views)), bool)
        for index in order:
            if not covered[index]:
                chosen[index], covered[tree.query_ball_point(views[index], closer * spacing)] = True, True
        if chosen.sum() >= ENOUGH_KEYFRAMES:
            break
    masks = np.split(chosen, np.cumsum([len(route) for route in routes])[:-1])
    return [Trajectory(route.stamps[mask], route.poses[mask]) for route, mask in zip(routes, masks, strict=True)]


def _speeds(route: Trajectory, depth: float) -> Array:
    if len(route) < 2:
        return np.zeros(len(route))
    metres, radians = separation(route.poses[1:], route.poses[:-1])
    between = (metres / depth + radians) / np.diff(route.stamps)
    return np.asarray(np.maximum(np.append(between, between[-1]), np.insert(between, 0, between[0])))


def read_keyframes(drive: Drive, stamps: Array, extract: Extractor, spool: Spool) -> Iterator[Keyframe]:
    rectify = Rectifier(drive.camera)

    def describe(frame: Frame) -> Keyframe:
        image = rectify(frame.image)
        return Keyframe(frame.stamp, rectify.pinhole, spool.put(image), spool.put(extract(rectify.pinhole, image)))

    return ahead(describe, drive.frames(set(stamps.tolist())))
