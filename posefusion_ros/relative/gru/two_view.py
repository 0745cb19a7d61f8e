"""A second opinion on the network's step, from epipolar geometry alone.

The network takes a few Gauss-Newton steps from its last answer. After a cold start at speed they end in a false minimum,
and its depths then hold it there. The five-point solver needs neither depths nor a first guess.
"""

from typing import NamedTuple

import cv2
import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.vision.flow import MIN_TRACKS, Flow

TRACK_NOISE = 0.25
"""Pixels. A step that leaves the median track nearer than this to its epipolar line cannot be bettered."""
DECISIVE = 2.0
"""The factor by which a rival must lower that median. Noise alone gives it a little."""
NOISE_HALF_LIFE = 1.0
"""Seconds."""


class Seed(NamedTuple):
    """A step, and the scene that goes with it, in the unit that makes the median inverse depth 1."""

    step: Pose
    inverse_depths: Array
    """Of the tracked corners, in the earlier frame."""
    information: Array
    """On each of those; 0 for a track that does not fit."""


class SecondOpinion:
    """The solver costs more than the network, so it is asked only when it might win, given how noisy the tracks were lately."""

    def __init__(self) -> None:
        self._noise = 0.0

    def better_step(self, flow: Flow, step: Pose | None) -> Seed | None:
        """The five-point solution, if it explains most tracks far better than `step`. Under half of them have no say."""
        before, after = flow.camera.rays(np.array([flow.before, flow.after], float)[:, flow.tracked])
        if len(before) < MIN_TRACKS:
            return None
        least = TRACK_NOISE / flow.camera.fx
        given = np.inf if step is None else float(np.median(sampson_distances(step, before, after)))
        self._noise = min(self._noise * 0.5 ** (flow.interval / NOISE_HALF_LIFE), given)
        if given < max(DECISIVE * self._noise, least) or (rival := _five_point(before, after)) is None:
            return None
        distances = sampson_distances(rival, before, after)
        self._noise = float(np.median(distances))
        if given < DECISIVE * self._noise:
            return None
        noise = max(self._noise, least)
        return _triangulated(rival, before, after, (distances < 3 * noise) / noise**2)


def sampson_distances(step: Pose, before: Array, after: Array) -> Array:
    """How far each pair of rays is from meeting, on the plane z = 1. `step` is the later camera in the earlier one's frame."""
    essential = np.cross(unit(step[:3, 3] + 1e-12), step[:3, :3], axisb=0, axisc=0)
    in_before, in_after = after @ essential.T, before @ essential
    gradients = (in_before[:, :2] ** 2 + in_after[:, :2] ** 2).sum(1)
    return np.asarray(abs((before * in_before).sum(1)) / np.sqrt(gradients + 1e-12))


def _five_point(before: Array, after: Array) -> Pose | None:
    """With a translation of length 1 and of either sign."""
    essential = cv2.findEssentialMat(after[:, :2].copy(), before[:, :2].copy(), np.eye(3), cv2.LMEDS, 0.99)[0]
    if essential is None or essential.shape != (3, 3) or not np.isfinite(essential).all():
        return None
    *rotations, direction = cv2.decomposeEssentialMat(essential)
    # The two differ by half a turn, and no corner is tracked through that.
    return make_pose(max(rotations, key=np.trace), direction[:, 0])


def _triangulated(step: Pose, before: Array, after: Array, precision: Array) -> Seed:
    rotation, direction = step[:3, :3], step[:3, 3]
    turned = after @ rotation.T
    jacobians = np.cross(direction, turned)
    leverage = (jacobians**2).sum(1)
    inverse_depths = (np.cross(before, turned) * jacobians).sum(1) / (leverage + 1e-9)
    # Its sign puts the scene in front. While the camera only turns it is near zero, and so is the translation.
    length = float(np.median(inverse_depths[precision > 0])) + 1e-12
    inverse_depths /= length
    information = precision * leverage * length**2 * (inverse_depths > 0)
    return Seed(make_pose(rotation, direction * length), inverse_depths.clip(0.1, 10), information)
