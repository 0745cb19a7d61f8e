"""Whether reference poses move as the images do and, if not, which usual mistake explains it."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from posefusion_ros.drives.mistakes.image_pairs import ImagePair, best_rotation
from posefusion_ros.drives.mistakes.lens import LensFit, fit_lens
from posefusion_ros.drives.reference_options import AXES_FROM_OPTICAL
from posefusion_ros.geometry.pose import Array, Pose, from_quaternion, invert, make_pose, separation, to_quaternion
from posefusion_ros.geometry.projection import unit
from posefusion_ros.geometry.trajectory import Trajectory

# What the references of a good drive may be off by: each end of a pair 1 degree, 5 cm and 30 ms, and the mounting 5 degrees.
TURN_SLACK, TURN_SHARE, CLOCK_SLACK_NS = np.radians(3.5), 0.1, 40_000_000
HEADING_SLACK, POSITION_SLACK = np.radians(15), 0.2
CLEAR_PARALLAX = 4
"""Pixels below which the images don't tell the direction of travel."""
OFFSETS = np.arange(-250, 251) * 20_000_000

DIRECTIONS = {
    "": lambda poses: poses,
    "are inverted, from the map to the camera (give --pose-direction camera_from_map)": invert,
    "have inverted rotations beside the camera's positions (negate qx, qy and qz)": (
        lambda poses: make_pose(invert(poses)[:, :3, :3], poses[:, :3, 3])
    ),
}
ORDERS = {
    "": 0,
    "have a swapped quaternion order, with w first (give --quaternion-order wxyz)": -1,
    "have a swapped quaternion order, with w last (give --quaternion-order xyzw)": 1,
}
AXES = {
    "": "optical",
    "are of a body frame, x forward and z up, not of the optical frame (give --camera-axes body)": "body",
    "have OpenGL's axes, z back and y up, not the optical frame's (give --camera-axes opengl)": "opengl",
}
MEND_FRAME = "(give --pose-frame, with the mounting on TF or in mounting.txt)"
OTHER_FRAME = f"are of another frame than the optical one {MEND_FRAME}"


class Comparison:
    """A drive's image pairs beside its reference poses."""

    def __init__(self, pairs: Sequence[ImagePair], reference: Trajectory, is_sequence: bool) -> None:
        self._pairs, self._reference, self._is_sequence = pairs, reference, is_sequence
        self._stamps = np.array([pair.stamps for pair in pairs]).ravel()
        self._seen = np.array([pair.motion for pair in pairs])
        self._has_heading = np.array([pair.parallax > CLEAR_PARALLAX for pair in pairs])
        self._turns = (separation(self._seen, np.eye(4))[1] > 2 * TURN_SLACK).sum() >= 2
        self.poses = reference.at(self._stamps)[0]
        late = reference.at(self._stamps + CLOCK_SLACK_NS * is_sequence)[0]
        self._blur = separation(self.poses, late)[1].reshape(-1, 2).sum(1).clip(max=np.radians(8))

    def disagreeing(self, poses: Pose) -> int:
        """How many pairs can't have moved so. Two views often allow several motions, so the nearest is tried too."""
        claimed = motions_of(poses)
        doubtful = np.flatnonzero(self._misfits(claimed, self._seen) > 1).tolist()
        nearest = self._seen.copy()
        for index in doubtful:
            other = self._pairs[index].refined(claimed[index])
            if other.cost < 1.15 * self._pairs[index].cost:
                nearest[index] = other.motion
        return int((self._misfits(claimed, nearest) > 1).sum())

    def explanation(self, most_disagreeing: int) -> str:
        """The simplest mistake whose mending leaves no more pairs than this disagreeing, or "".

        With no turn, all that shows is the direction of travel, which many mistakes change alike. Each of those is named.
        """
        ranked = []
        for complexity, text, poses in self._mendings():
            misfit = float(self._misfits(motions_of(poses), self._seen).clip(max=2).mean())
            ranked.append((misfit + 0.12 * complexity, complexity, text, poses))
        ranked.sort(key=lambda each: each[0])
        if self._turns:
            return next((text for _, _, text, poses in ranked[:3] if self.disagreeing(poses) <= most_disagreeing), "")
        causes = [
            text
            for _, complexity, text, poses in ranked
            if (complexity == 1 or text == OTHER_FRAME) and self.disagreeing(poses) <= most_disagreeing
        ]
        return ", or ".join(causes) + "; the drive does not turn, so it cannot show which" * (len(causes) > 1)

    def fit_lens(self) -> LensFit:
        return fit_lens(self._pairs, motions_of(self.poses), self._blur)

    def _misfits(self, claimed: Pose, seen: Pose) -> Array:
        """For each pair, in units of what a good drive may be off by."""
        turn_slack = TURN_SLACK + TURN_SHARE * separation(claimed, np.eye(4))[1] + self._blur
        metres = np.linalg.norm(claimed[..., :3, 3], axis=-1)
        heading = np.arccos((unit(claimed[..., :3, 3]) * seen[..., :3, 3]).sum(-1).clip(-1, 1))
        heading_slack = HEADING_SLACK + np.arcsin(POSITION_SLACK / np.maximum(metres, POSITION_SLACK))
        has_heading = self._has_heading & (metres > POSITION_SLACK)
        return np.asarray(np.maximum(separation(claimed, seen)[1] / turn_slack, has_heading * heading / heading_slack))

    def _mendings(self) -> Iterator[tuple[int, str, Pose]]:
        quaternions = to_quaternion(self.poses)
        for texts in product(ORDERS, DIRECTIONS, AXES):
            order, direction, axes = texts
            poses = from_quaternion(self.poses[:, :3, 3], np.roll(quaternions, ORDERS[order], axis=1))
            if named := list(filter(None, texts)):
                yield len(named), " and ".join(named), DIRECTIONS[direction](poses) @ AXES_FROM_OPTICAL[AXES[axes]]
        yield self._mounting_mended()
        # Only a change of motion dates an image.
        if self._is_sequence and self._turns:
            yield from self._clock_mended()

    def _mounting_mended(self) -> tuple[int, str, Pose]:
        def axes(motions: Pose) -> Array:
            turns = Rotation.from_matrix(motions[:, :3, :3]).as_rotvec()
            return np.vstack([3 * turns, unit(motions[:, :3, 3]) * has_heading[:, None]])

        claimed = motions_of(self.poses)
        has_heading = self._has_heading & (np.linalg.norm(claimed[:, :3, 3], axis=1) > POSITION_SLACK)
        rotation = best_rotation(axes(self._seen), axes(claimed), 0.1)
        mounting = make_pose(rotation, np.zeros(3))
        turned = f"another frame, turned about {np.degrees(separation(mounting, np.eye(4))[1]):.0f} degrees from the optical one"
        frame = "a body frame with z up, such as the robot's base" if abs(rotation[2, 1]) > 0.7 else turned
        return 2, f"are of {frame} {MEND_FRAME}" if self._turns else OTHER_FRAME, self.poses @ mounting

    def _clock_mended(self) -> Iterator[tuple[int, str, Pose]]:
        poses, known = self._reference.at((self._stamps - OFFSETS[:, None]).ravel())
        poses, both_known = poses.reshape(len(OFFSETS), -1, 4, 4), np.asarray(known.reshape(len(OFFSETS), -1, 2).all(2))
        best = np.where(both_known, self._misfits(motions_of(poses), self._seen).clip(max=2), 1).mean(1).argmin()
        seconds = OFFSETS[best] / 1e9
        side = "behind" if seconds > 0 else "ahead of"
        text = f"are on a clock about {abs(seconds):.2f} s {side} the images' (give --clock-offset={seconds:.2f})"
        # Past its ends the reference stands still, which contradicts no direction of travel.
        if both_known[best].mean() > 0.5:
            yield 1, text, poses[best]


def motions_of(poses: Pose) -> Pose:
    """`second_from_first` of poses that alternate between the first and the second image of each pair."""
    return np.asarray(invert(poses[..., 1::2, :, :]) @ poses[..., ::2, :, :])
