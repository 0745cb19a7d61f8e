"""How the camera moved between a few pairs of a drive's images, told from the images alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TypeVar

import cv2
import numpy as np
import poselib

from posefusion_ros.drives.drive import Drive
from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.camera import Rectifier
from posefusion_ros.geometry.pose import Array, Pose, make_pose, separation, to_quaternion
from posefusion_ros.geometry.projection import unit
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.vision.features import clear_winners, extract_features

T = TypeVar("T")
PAIRS, TURNING_PAIRS = 14, 8
TURN, STRIDE, LONGEST = np.radians(16), 0.8, 4 * SECOND
"""A pair ends after this turn, this many metres, or this time."""
WIDTH = 320
MIN_MATCHES, MAX_MATCHES = 20, 200
PLANE = {"model": "PINHOLE", "width": 1, "height": 1, "params": [1.0, 1.0, 0.0, 0.0]}


@dataclass(frozen=True)
class ImagePair:
    stamps: tuple[int, int]
    first: Array
    second: Array
    """The matches, on the plane z = 1."""
    pixel: float
    """The size there of a pixel of the small images that were matched."""
    motion: Pose
    """`second_from_first`, with a translation of length 1."""

    def errors(self) -> Array:
        """Each match's Sampson distance, in pixels."""
        return np.asarray(abs(sampson_errors(self.motion, self.first, self.second)) / self.pixel)

    @cached_property
    def cost(self) -> float:
        return float(np.minimum(self.errors(), 1.5).mean())

    @cached_property
    def parallax(self) -> float:
        """The pixels by which the nearer points move otherwise than any pure turn would move them."""
        inliers = self.errors() < 1
        if inliers.sum() < 5:
            return 0.0
        first, second = unit(_rays(self.first[inliers])), unit(_rays(self.second[inliers]))
        left = np.linalg.norm(first @ best_rotation(first, second, self.pixel).T - second, axis=1)
        return float(np.percentile(left, 75) / self.pixel)

    def refined(self, start: Pose) -> "ImagePair":
        pose = poselib.CameraPose()
        pose.q, pose.t = np.roll(to_quaternion(start), 1), unit(start[:3, 3] + 1e-9)
        options = {"loss_type": "CAUCHY", "loss_scale": 0.5 * self.pixel, "max_iterations": 25}
        pose = poselib.refine_relative_pose(self.first, self.second, pose, PLANE, PLANE, options)[0]
        rotation, direction = np.array(pose.R), unit(np.array(pose.t))
        # The epipolar error is the same for a motion and its opposite; the points must lie in front.
        turned, second = _rays(self.first) @ rotation.T, _rays(self.second)
        ahead = (np.cross(second, direction) * np.cross(turned, second)).sum(1)
        return replace(self, motion=make_pose(rotation, direction if np.median(ahead) >= 0 else -direction))


def sampson_errors(motions: Pose, first: Array, second: Array, lens_jacobians: Array | None = None) -> Array:
    """Signed, on the plane z = 1. A stack of motions takes a stack of matches.

    With the 2x2 Jacobians of `first` and `second` by where they were seen, the errors are measured there.
    """
    transposed = np.cross(motions[..., None, :3, 3], motions[..., :3, :3].swapaxes(-1, -2))  # Of the essential matrix.
    lines, other_lines = _rays(first) @ transposed, _rays(second) @ transposed.swapaxes(-1, -2)
    gradients = np.stack([other_lines, lines])[..., :2]
    if lens_jacobians is not None:
        gradients = np.einsum("...i,...ij->...j", gradients, lens_jacobians)
    return np.asarray((lines * _rays(second)).sum(-1) / np.sqrt((gradients**2).sum((0, -1)) + 1e-20))


def best_rotation(vectors: Array, turned: Array, tolerance: float) -> Array:
    """Vectors that it misses by much more than `tolerance` hardly count."""
    weights = np.ones((len(vectors), 1))
    for _ in range(6):
        left, _, right = np.linalg.svd(turned.T @ (vectors * weights))
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        weights = 1 / (tolerance**2 + ((vectors @ rotation.T - turned) ** 2).sum(1, keepdims=True))
    return np.asarray(rotation)


def choose_pairs(route: Trajectory, is_sequence: bool, phase: float = 0.3) -> list[tuple[int, int]]:
    """Stamps of views that should overlap yet differ: turns, which most mistakes change, and straight stretches.

    Turns go by their angle alone, since that is all that survives every mistake. Another `phase` gives other pairs.
    """
    stride = min(STRIDE, extent_of(route) / 3) + 1e-9
    turns: list[tuple[int, int]] = []
    straights: list[tuple[int, int]] = []
    metres, radians = separation(route.poses[1:], route.poses[:-1])
    # Spread over the movement, not the time, so that a long wait takes no more than one.
    moved = np.cumsum(np.append(0, (metres / stride).clip(max=0.3) + radians / TURN))
    for start in np.unique(np.searchsorted(moved, np.linspace(0, moved[-1], 200, endpoint=False))):
        end = max(np.searchsorted(route.stamps, route.stamps[start] + LONGEST, "right"), start + 2) if is_sequence else None
        metres, radians = separation(route.poses[start + 1 : end], route.poses[start])
        if not len(metres):
            continue
        if is_sequence:
            turned, driven = (int(np.minimum(share, 1).argmax()) for share in (radians / TURN, metres / stride))
        else:
            turned = driven = int(np.argmin(abs(radians / TURN - 1) + abs(metres / stride - 1)))
        if radians[turned] > TURN / 2:
            turns.append((int(route.stamps[start]), int(route.stamps[start + 1 + turned])))
        if radians[driven] <= TURN / 2:
            straights.append((int(route.stamps[start]), int(route.stamps[start + 1 + driven])))
    if is_sequence and len(turns) > 2 * PAIRS:  # The slow ones are mostly a long straight with a turn at its end.
        longest = np.median(np.diff(turns))
        turns = [(first, second) for first, second in turns if second - first <= longest]
    chosen = _spread(turns, max(PAIRS - len(straights), TURNING_PAIRS), phase)
    # A clock offset shows only where the rate of turning changes, so straights next to a turn come first.
    for shift in (-SECOND // 2, SECOND // 2) if is_sequence and straights else ():
        poses, known = route.at(np.ravel(straights) + shift)
        is_beside = (separation(poses[::2], poses[1::2])[1] > TURN * 2 / 3) & known[::2] & known[1::2]
        beside = [pair for pair in compress(straights, is_beside) if pair not in chosen]
        chosen += _spread(beside, min((PAIRS - TURNING_PAIRS) // 2, PAIRS - len(chosen)), phase)
    return chosen + _spread([pair for pair in straights if pair not in chosen], PAIRS - len(chosen), phase)


def pairs_by_time(stamps: Array) -> list[tuple[int, int]]:
    ends = np.searchsorted(stamps, stamps + SECOND).clip(max=len(stamps) - 1)
    return _spread(list(zip(stamps[:-1].tolist(), stamps[ends[:-1]].tolist(), strict=True)), PAIRS)


def extent_of(route: Trajectory) -> float:
    return float(np.linalg.norm(np.ptp(route.poses[:, :3, 3], axis=0)))


def match_pairs(drive: Drive, stamps: list[tuple[int, int]]) -> list[ImagePair]:
    """Those of the pairs whose images have enough in common."""
    rectify = Rectifier(drive.camera)
    shrink = min(1.0, WIDTH / np.sqrt(rectify.pinhole.width * rectify.pinhole.height * 4 / 3))
    size = max(round(rectify.pinhole.width * shrink), 32), max(round(rectify.pinhole.height * shrink), 32)
    camera = rectify.pinhole.resized(*size)
    features = {
        frame.stamp: extract_features(camera, cv2.resize(rectify(frame.image), size, interpolation=cv2.INTER_AREA))
        for frame in drive.frames({stamp for pair in stamps for stamp in pair})
    }
    pairs = []
    for pair in stamps:
        if not all(stamp in features for stamp in pair):
            continue
        first, second = (features[stamp] for stamp in pair)
        rows, columns = clear_winners(first.descriptors @ second.descriptors.T, 0.75)
        kept = _spread(np.unique(columns, return_index=True)[1].tolist(), MAX_MATCHES)
        if len(kept) < MIN_MATCHES:
            continue
        seen = first.seen[rows[kept]], second.seen[columns[kept]]
        options = {"max_epipolar_error": 1 / camera.fx, "min_iterations": 50, "max_iterations": 200}
        pose, found = poselib.estimate_relative_pose(*seen, PLANE, PLANE, options, {"loss_scale": 0.5 / camera.fx})
        if found["num_inliers"] >= max(MIN_MATCHES, 0.4 * len(kept)):
            motion = make_pose(pose.R, unit(np.array(pose.t)))
            pairs.append(ImagePair(pair, *seen, 1 / camera.fx, motion).refined(motion))
    return pairs


def _rays(seen: Array) -> Array:
    return np.concatenate([seen, np.ones((*seen.shape[:-1], 1))], axis=-1)


def _spread(items: list[T], count: int, phase: float = 0.5) -> list[T]:
    return items if len(items) <= count else [items[int((index + phase) * len(items) / count)] for index in range(count)]
