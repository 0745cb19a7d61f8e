"""What a survey shows of its lenses: how far each is from its calibration."""

import numpy as np

from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.lens_error import LensError, lens_jacobian
from posefusion_ros.mapping.structure.adjustment import PoseSystem
from posefusion_ros.mapping.structure.bundle import Bundle, Linearized, sum_by
from posefusion_ros.mapping.structure.held_back import STRETCHES, proven_corrections, stretch_of
from posefusion_ros.mapping.structure.priors import Priors

EXPECTED = np.array(LensError(0.03, 0.05, 0.02, 0.02))
"""The prior deviations."""
SMALLEST = np.array(LensError(2e-3, 5e-3, 2e-3, 2e-3))
"""Worth a correction: about a pixel at the edge of a 640x480 image. Features' own bias can mimic less."""
SYSTEMATIC = 0.01
"""The share of the squared residuals that a rolling shutter, or distortion of another shape, may lend to an unknown."""
TOLERANCE = 3


def fit_lens(bundle: Bundle, poses: Pose, priors: Priors, views: list[int], present: LensError) -> LensError:
    """The error of the lens that took `views`, by variable projection: points and poses follow each of its unknowns.

    The bundle is adjusted, and already corrected for the `present` error.
    """
    system, count = PoseSystem(bundle, poses, TOLERANCE), len(poses)
    bundle, stretch = system.bundle, np.zeros(count, int)
    stretch[views] = stretch_of(len(views))
    images = Linearized(bundle, poses, TOLERANCE)
    jacobian = (
        images.whitening @ lens_jacobian(bundle.seen - bundle.residuals(poses)) * np.isin(bundle.view, views)[:, None, None]
    )
    columns = np.dstack([jacobian, images.residuals + jacobian @ np.array(present)[:, None]])
    prior_jacobian, prior_residuals = priors.equations(poses)
    prior_columns = np.outer(prior_residuals, np.eye(columns.shape[2])[-1])
    gradients = np.vstack(images.pose_gradient(images.without_points(columns), count)) + prior_jacobian.T @ prior_columns
    steps = np.dstack([system.solve(prior_jacobian.T @ prior_jacobian, gradient) for gradient in gradients.T])
    columns = images.without_points(columns - images.pose_jacobian @ steps[bundle.view])
    prior_columns -= prior_jacobian @ np.vstack(steps)
    moments = sum_by(stretch[bundle.view], columns.swapaxes(1, 2) @ columns, STRETCHES)
    moments += [rows.T @ rows for rows in np.array_split(prior_columns, STRETCHES)]
    return LensError(*proven_corrections(moments, EXPECTED, SMALLEST, SYSTEMATIC).tolist())
