"""Made-up estimates along a circle, for the tests of fusion."""

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Motion
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, from_step, make_pose, separation

RATE = 23
STEP = np.array([0, 0, 1.0, 0, 0.15, 0]) / RATE
FIX_NOISE = np.repeat([0.01, 0.001], 3)


def drive(frames, seed=0, unit=2.5, origin=(0, 0, 0), stated=True, noise=1, climb=0):
    """True poses, and the keyword arguments of each call to `fuse`. In the second half it climbs `climb` metres a second."""
    random, pose, odometry = np.random.default_rng(seed), make_pose(np.eye(3), origin) @ BODY_FROM_OPTICAL, np.eye(4)
    truth, calls, deviations = [], [], noise * FIX_NOISE
    for frame in range(frames):
        step = STEP - [0, climb * (frame >= frames // 2) / RATE, 0, 0, 0, 0]
        pose = pose @ from_step(step)
        odometry = odometry @ from_step((step + random.normal(0, [5e-4] * 3 + [5e-5] * 3)) / np.repeat([unit, 1], 3))
        stamp = SECOND + frame * SECOND // RATE
        fix = Fix(stamp, pose @ from_step(random.normal(0, deviations)), np.diag(deviations**2) if stated else None)
        truth.append(pose)
        calls.append({"stamp": stamp, "absolute": fix, "relative": Motion(stamp, "first", odometry)})
    return truth, calls


def errors(answers, truth):
    return np.array([separation(a.fix.map_from_camera, t)[0] if a.fix else np.nan for a, t in zip(answers, truth, strict=True)])
