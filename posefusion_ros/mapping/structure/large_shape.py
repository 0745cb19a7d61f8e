"""How firmly the references must hold a map's large shape. Images drift by far more than their noise explains."""

import numpy as np
from scipy import sparse

from posefusion_ros.geometry.pose import Pose
from posefusion_ros.geometry.steps import steps_between
from posefusion_ros.mapping.structure.adjustment import PoseSystem
from posefusion_ros.mapping.structure.agreement import CLOSE_FIT
from posefusion_ros.mapping.structure.bundle import Bundle
from posefusion_ros.mapping.structure.held_back import MIN_KEYFRAMES, stretch_of
from posefusion_ros.mapping.structure.references import References

STIFFNESSES = (4.0, 16.0, 64.0)
MIN_GAIN = 0.1
"""The best of several wins a little by luck alone."""
LOOSE = 0.01
"""The factor for a stretch that is held back. It only keeps a keyframe with no sightings in its place."""
TOLERANCE = 3


def choose_stiffness(bundle: Bundle, poses: Pose, references: References) -> float:
    """The factor on the references' weight at which the map best predicts the positions of stretches left without them.

    Where it is the references that err, no factor helps. None may cost the images their close fit.
    """
    if len(poses) < MIN_KEYFRAMES:
        return 1.0
    system, (jacobian, residuals) = PoseSystem(bundle, poses, TOLERANCE), references.equations(poses)
    offsets, odd = steps_between(poses, references.poses), stretch_of(len(poses)) % 2 == 1
    allowed_cost = (CLOSE_FIT**2 - 1) * (bundle.errors(poses).clip(max=TOLERANCE) ** 2).sum()

    def held_back_error(stiffness: float) -> float:
        errors, cost = np.zeros(len(poses)), 0.0
        for held_back in (odd, ~odd):
            # A keyframe's equations refer to the one before it too.
            weights = np.where(held_back | np.roll(held_back, 1), LOOSE, stiffness).repeat(6)
            kept = sparse.diags(weights) @ jacobian
            steps = system.solve(kept.T @ kept, system.gradient + kept.T @ (weights * residuals))
            errors[held_back] = np.linalg.norm((steps - offsets)[held_back, :3], axis=1)
            cost += steps.ravel() @ (system.information @ steps.ravel() - 2 * system.gradient)
        return float(errors.mean()) if stiffness == 1 or cost < allowed_cost else np.inf

    best, least = 1.0, (1 - MIN_GAIN) * held_back_error(1.0)
    for stiffness in STIFFNESSES:
        if np.isinf(error := held_back_error(stiffness)):
            break
        if error < least:
            best, least = stiffness, error
    return best
