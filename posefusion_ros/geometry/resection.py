"""A camera's pose from known points, by robust least squares."""

from dataclasses import dataclass

import numpy as np
import poselib

from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, make_pose, to_step
from posefusion_ros.geometry.projection import project, whitening

INLIER_SIGMAS = 3.5
MEDIAN_SQUARE = 1.39
"""Of a two-dimensional standard normal error."""
MAX_VARIANCE_FACTOR = 25


@dataclass(frozen=True)
class Belief:
    map_from_camera: Pose
    covariance: Array

    @classmethod
    def within(cls, map_from_camera: Pose, metres: float, radians: float) -> "Belief":
        return cls(map_from_camera, np.diag(np.repeat([metres**2, radians**2], 3)))

    def merged(self, other: "Belief") -> "Belief":
        """What two independent, nearby beliefs say together."""
        gain = np.linalg.solve(self.covariance + other.covariance, self.covariance).T
        step = gain @ _step_between(self.map_from_camera, other.map_from_camera)
        return Belief(self.map_from_camera @ from_step(step), gain @ other.covariance)


@dataclass(frozen=True)
class Sightings:
    """Points of the map and where they were seen on the plane z = 1."""

    points: Array
    spreads: Array
    """One standard deviation of each point, as a vector along the ray that its depth is unsure on."""
    seen: Array
    covariances: Array

    def __getitem__(self, index: Array) -> "Sightings":
        return Sightings(*(rows[index] for rows in vars(self).values()))

    def joined(self, other: "Sightings") -> "Sightings":
        return Sightings(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


def linearize(map_from_camera: Pose, sightings: Sightings) -> tuple[Array, Array, Array]:
    """Residuals (N, 2) and their Jacobian by a step (N, 2, 6), in standard deviations, and the matrices that whitened them."""
    rotation = map_from_camera[:3, :3]
    predicted, by_step = project((sightings.points - map_from_camera[:3, 3]) @ rotation)
    slide = np.einsum("nij,nj->ni", by_step[:, :, :3], sightings.spreads @ rotation)
    whiten = whitening(sightings.covariances + slide[:, :, None] * slide[:, None])
    return np.einsum("nij,nj->ni", whiten, sightings.seen - predicted), whiten @ by_step, whiten


def variance_factor(squares: Array, parts: int = 1) -> Array:
    """Blur and a real lens add errors that no covariance states. It takes many sightings to tell those from a bad fit.

    `squares` are squared residuals along the last axis, of all the sightings or of one of so many `parts`.
    """
    count = squares.shape[-1]
    median = np.partition(squares, count // 2)[..., count // 2]
    return np.asarray(np.minimum(np.maximum(median / MEDIAN_SQUARE, 1), min(max(parts * count / 8, 1), MAX_VARIANCE_FACTOR)))


def robust_weights(squares: Array, factor: Array | float, tolerance: float) -> Array:
    """Geman and McClure's. A residual of `tolerance` standard deviations gets half the weight."""
    return np.asarray(1 / factor / (1 + squares * (0.41 / tolerance**2 / factor)) ** 2)


def resect(prior: Belief, sightings: Sightings, tolerances: tuple[float, ...], start: Pose | None = None) -> tuple[Belief, Array]:
    """The pose and its inliers, by one robust Gauss-Newton step for each tolerance."""
    prior_information, pose = np.linalg.inv(prior.covariance), prior.map_from_camera if start is None else start
    for tolerance in tolerances:
        residuals, jacobian, _ = linearize(pose, sightings)
        squares = np.einsum("ni,ni->n", residuals, residuals)
        factor, rows = variance_factor(squares), jacobian.reshape(-1, 6)
        weighted = rows.T * robust_weights(squares, factor, tolerance).repeat(2)
        covariance = np.linalg.inv(weighted @ rows + prior_information)
        gradient = weighted @ residuals.ravel() + prior_information @ _step_between(pose, prior.map_from_camera)
        pose = pose @ from_step(covariance @ gradient)
    return Belief(pose, covariance), squares < INLIER_SIGMAS**2 * factor


def resect_by_sampling(points: Array, seen: Array, max_error: float, trials: int) -> tuple[int, Pose]:
    """RANSAC, for a pose with no prior and its count of inliers. It tries the first sightings first."""
    centre, focal = points.mean(0), 500.0  # PoseLib's own tolerances suit pixels.
    plane = {"model": "SIMPLE_PINHOLE", "width": 1, "height": 1, "params": [focal, 0, 0]}
    options = {"max_reproj_error": max_error * focal, "min_iterations": 30, "max_iterations": trials, "success_prob": 0.999}
    options |= {"progressive_sampling": True, "max_prosac_iterations": 4 * trials}
    pose, report = poselib.estimate_absolute_pose(seen * focal, points - centre, plane, options, {"max_iterations": 10})
    return report["num_inliers"], make_pose(np.eye(3), centre) @ invert(make_pose(pose.R, pose.t))


def _step_between(start: Pose, end: Pose) -> Array:
    return to_step(invert(start) @ end)
