"""What is hard about a frame, and which way it faces."""

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.vision.flow import SLOTS, Flow

CONDITIONS = ("dark", "broken flow", "fast", "featureless", "good")
HEADINGS = tuple(f"{degrees}°" for degrees in range(0, 360, 45))
DARK_GREY = 50
FAST_RADIANS_A_SECOND = 0.7


def condition_of(flow: Flow) -> int:
    """The first of CONDITIONS that holds."""
    fast = flow.speed / flow.camera.fx > FAST_RADIANS_A_SECOND
    featureless = flow.tracked.sum() < SLOTS / 2 * flow.image.size / (640 * 480)
    return [flow.image.mean() < DARK_GREY, flow.broken, fast, featureless, True].index(True)


def headings_of(poses: Pose) -> Array:
    """The nearest of HEADINGS to each optical axis, counted from the map's x towards its y."""
    turns = np.arctan2(poses[:, 1, 2], poses[:, 0, 2]) / (2 * np.pi)
    return np.asarray((turns * len(HEADINGS)).round().astype(int) % len(HEADINGS))
