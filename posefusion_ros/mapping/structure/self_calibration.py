"""What a survey shows of its lenses: how far each is from its calibration."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.lens_error import LensError, lens_jacobian
from posefusion_ros.mapping.structure.adjustment import PoseSystem, adjust
from posefusion_ros.mapping.structure.bundle import Bundle, Linearized, sum_by
from posefusion_ros.mapping.structure.held_back import MIN_KEYFRAMES, STRETCHES, proven_corrections, stretch_of
from posefusion_ros.mapping.structure.priors import Priors

EXPECTED = np.array(LensError(0.05, 0.1, 0.03, 0.03))
"""The prior deviations."""
SMALLEST = np.array(LensError(2e-3, 5e-3, 2e-3, 2e-3))
"""Worth a correction: about a pixel at the edge of a 640x480 image. The features' own bias can mimic less."""
SYSTEMATIC = 0.01
"""The share of the squared residuals that a rolling shutter, or distortion of another shape, may lend to an unknown."""
ROUNDS, TOLERANCE = 6, 3


def self_calibrate(
    bundle: Bundle, poses: Pose, priors: Priors, views_of: Mapping[Camera, list[int]]
) -> tuple[dict[Camera, LensError], Bundle, Pose]:
    """The proven error of each camera that took enough views, and the adjusted bundle and poses once those are corrected."""
    errors, as_read = {camera: LensError() for camera, views in views_of.items() if len(views) >= MIN_KEYFRAMES}, bundle.seen
    for _ in range(ROUNDS):
        fitted = {camera: _fit_lens(bundle, poses, priors, views_of[camera], error) for camera, error in errors.items()}
        if all((abs(np.subtract(fitted[camera], error)) < SMALLEST / 10).all() for camera, error in errors.items()):
            break
        errors, seen = fitted, as_read.copy()
        for camera, error in errors.items():
            own = np.isin(bundle.view, views_of[camera])
            seen[own] = error.rays(seen[own])
        bundle, poses = adjust(replace(bundle, seen=seen), poses, priors, TOLERANCE)
    return errors, bundle, poses


def _fit_lens(bundle: Bundle, poses: Pose, priors: Priors, views: list[int], present: LensError) -> LensError:
    """By variable projection: the points, and any poses that are not held, follow each of the lens's unknowns.

    The bundle is already corrected for the `present` error.
    """
    images, stretch = Linearized(bundle, poses, TOLERANCE), np.zeros(len(poses), int)
    stretch[views] = stretch_of(len(views))
    predicted = bundle.seen - bundle.residuals(poses)  # The observed rays would share their noise with the residuals.
    jacobian = images.whitening @ lens_jacobian(predicted) * np.isin(bundle.view, views)[:, None, None]
    columns, moments = images.without_points(np.dstack([jacobian, images.residuals])), np.zeros((STRETCHES, 5, 5))
    if not priors.held:
        system, (prior_jacobian, prior_residuals) = PoseSystem(bundle, poses, TOLERANCE), priors.equations(poses)
        prior_columns = np.outer(prior_residuals, np.eye(5)[-1])
        gradients = np.concatenate(images.pose_gradient(columns, len(poses))) + prior_jacobian.T @ prior_columns
        steps = np.dstack([system.solve(prior_jacobian.T @ prior_jacobian, gradient) for gradient in gradients.T])
        columns = images.without_points(columns - images.pose_jacobian @ steps[bundle.view])
        moments += [rows.T @ rows for rows in np.array_split(prior_columns - prior_jacobian @ np.concatenate(steps), STRETCHES)]
    moments += sum_by(stretch[bundle.view], columns.swapaxes(1, 2) @ columns, STRETCHES)
    uncorrect = np.eye(5)
    uncorrect[:4, 4] = present
    return LensError(*proven_corrections(uncorrect.T @ moments @ uncorrect, EXPECTED, SMALLEST, SYSTEMATIC).tolist())
