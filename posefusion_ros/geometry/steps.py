"""Steps along a pose's own axes, for one pose or a stack. A step is a translation and then a rotation vector."""

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, to_step


def steps_between(earlier: Pose, later: Pose) -> Array:
    return to_step(invert(earlier) @ later)


def stepped(poses: Pose, steps: Array) -> Pose:
    return np.asarray(poses @ from_step(steps))
