"""A camera's pose from known points, by robust least squares."""

from dataclasses import dataclass

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, from_step
from posefusion_ros.geometry.projection import project, whitening

INLIER_SIGMAS = 3.5


@dataclass(frozen=True)
class Belief:
    map_from_camera: Pose
    covariance: Array


@dataclass(frozen=True)
class Sightings:
    """Points of the map and where they were seen on the plane z = 1."""

    points: Array
    spreads: Array
    """One standard deviation of each point, as a vector along the ray that its depth is unsure on."""
    seen: Array
    covariances: Array


@dataclass(frozen=True)
class Resection:
    belief: Belief
    """From the sightings and the prior together."""
    alone: Belief
    """From the sightings only."""
    inliers: Array


def resect(prior: Belief, sightings: Sightings, start: Pose | None = None, tolerances: tuple[float, ...] = (8, 4, 2, 2)) -> Resection:
    """One Gauss-Newton step for each tolerance: the error, in standard deviations, at which a sighting's weight halves."""
    prior_information = np.linalg.inv(prior.covariance)
    pose = prior.map_from_camera if start is None else start
    for tolerance in tolerances:
        rotation = pose[:3, :3]
        predicted, by_step = project((sightings.points - pose[:3, 3]) @ rotation)
        slide = np.einsum("nij,nj->ni", by_step[:, :, :3], sightings.spreads @ rotation)
        whiten = whitening(sightings.covariances + slide[:, :, None] * slide[:, None])
        errors = np.einsum("nij,nj->ni", whiten, sightings.seen - predicted)
        squares = np.einsum("ni,ni->n", errors, errors)
        root_weights = 1 / (1 + squares * (0.41 / tolerance**2))
        rows = ((whiten * root_weights[:, None, None]) @ by_step).reshape(-1, 6)
        information, pull = rows.T @ rows, rows.T @ (errors * root_weights[:, None]).ravel()
        covariance = np.linalg.inv(information + prior_information)
        linearized_at = pose
        pose = pose @ from_step(covariance @ (pull + prior_information @ _small_step(pose, prior.map_from_camera)))
    own_covariance = np.linalg.inv(information + 1e-6 * prior_information)
    alone = Belief(linearized_at @ from_step(own_covariance @ pull), own_covariance)
    return Resection(Belief(pose, covariance), alone, squares < INLIER_SIGMAS**2)


def _small_step(start: Pose, end: Pose) -> Array:
    turn = start[:3, :3].T @ end[:3, :3]
    skew = (turn - turn.T) / 2
    return np.array([*(end[:3, 3] - start[:3, 3]) @ start[:3, :3], skew[2, 1], skew[0, 2], skew[1, 0]])
