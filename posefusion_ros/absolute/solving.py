"""The pose that a frame's sightings give, and the poses that each half of them gives alone."""

from dataclasses import dataclass

import numpy as np

from posefusion_ros.absolute.lens import MAX_WOBBLES, MIN_WOBBLE, WOBBLES, Lens
from posefusion_ros.absolute.view import View
from posefusion_ros.geometry.pose import Array, Pose, from_step
from posefusion_ros.geometry.resection import INLIER_SIGMAS, Sightings, linearize, robust_weights, variance_factor

STEADYING = 0.03
"""The guess's deviation, in radians and as a share of the points' distance. It only steadies the solver: trusted any more,
flow that follows a moving object would drag the pose."""
TOLERANCE = 2
INDEPENDENT = 50
"""Sightings share errors of the map and of the image, so a frame tells no more of the lens than this many on their own."""
_FREE = 6 + WOBBLES


@dataclass(frozen=True)
class Solution:
    """Covariances and steps are of the pose alone, along the camera's axes."""

    map_from_camera: Pose
    covariance: Array
    """Of the fit, which takes sightings for independent and the lens for known."""
    inliers: Array
    separations: Array
    """The steps to the poses of the halves."""
    half_covariances: Array
    by_lens: Array
    """The step that the pose takes for a change of the lens."""
    lens: Lens
    """What this frame alone says of it."""


def solve(view: View, guess: Pose, sightings: Sightings, heights: Array, tolerances: tuple[float, ...]) -> Solution:
    """Where parts of the image disagree, the one that is higher in the site wins: stock gets pushed, and buildings stay."""
    distance = np.linalg.norm(sightings.points - guess[:3, 3], axis=1).mean()
    prior = np.diag(1 / np.r_[np.repeat([STEADYING * distance, STEADYING], 3) ** 2, view.lens.wobble_variances])
    system, steps = _System(view, guess, sightings, prior), np.zeros((1, _FREE))
    for tolerance in tolerances:
        squares = system.squares(steps)
        steps = system.fit(robust_weights(squares, variance_factor(squares)[:, None], tolerance))[0]
    pose = guess @ from_step(steps[0, :6])
    system, steps = _System(view, pose, sightings, prior), steps * (np.arange(_FREE) >= 6)
    halves, members = _halves(np.column_stack([sightings.seen, heights]))
    squares, factor = _best_consensus(system, system.squares(steps), halves, members, heights)
    return _solution(system, pose, view.lens, robust_weights(squares, factor, TOLERANCE), members, squares / factor)


class _System:
    """The sightings, linearized in the pose, the wobble and the lens. It is solved for many sets of weights at once."""

    def __init__(self, view: View, pose: Pose, sightings: Sightings, prior: Array) -> None:
        self.residuals, by_step, whiten = linearize(pose, sightings)
        self.jacobian = np.concatenate([by_step, whiten @ np.concatenate(view.jacobians(pose, sightings.points), 2)], 2)
        self._rows, self.prior = np.ascontiguousarray(self.jacobian[:, :, :_FREE]).reshape(-1, _FREE), prior

    def squares(self, steps: Array) -> Array:
        residuals = (self.residuals.ravel() - steps @ self._rows.T) ** 2
        return np.asarray(residuals[:, ::2] + residuals[:, 1::2])

    def fit(self, weights: Array) -> tuple[Array, Array]:
        """The steps, and their information without the prior."""
        weighted = self._rows.T * weights.repeat(2, 1)[:, None]
        information = weighted @ self._rows
        return np.linalg.solve(information + self.prior, weighted @ self.residuals.reshape(-1, 1))[..., 0], information


def _halves(coordinates: Array) -> tuple[Array, Array]:
    """The lower and upper half by each coordinate, as indices and as masks."""
    order, half = np.argsort(coordinates.T, kind="stable"), len(coordinates) // 2
    halves, members = np.vstack([order[:, :half], order[:, -half:]]), np.zeros((2 * len(order), len(coordinates)))
    np.put_along_axis(members, halves, 1, 1)
    return halves, members


def _best_consensus(system: _System, squares: Array, halves: Array, members: Array, heights: Array) -> tuple[Array, float]:
    """The squared residuals at the best of the poses that grow from the halves, and the noise that the cleanest half shows."""
    squares = squares.repeat(len(halves), 0)
    for _ in range(3):
        factors = variance_factor(np.take_along_axis(squares, halves, 1), 2)
        squares = system.squares(system.fit(members * robust_weights(squares, factors[:, None], TOLERANCE))[0])
    factor = float(variance_factor(np.take_along_axis(squares, halves, 1), 2).min())
    for _ in range(2):
        squares = system.squares(system.fit(robust_weights(squares, factor, TOLERANCE))[0])
    votes = np.argsort(np.argsort(heights, kind="stable")) ** 2.0
    return squares[(robust_weights(squares, factor, TOLERANCE) @ votes).argmax()], factor


def _solution(system: _System, pose: Pose, lens: Lens, weights: Array, members: Array, squares: Array) -> Solution:
    steps, information = system.fit(np.vstack([weights, members * weights]))
    # The guess is no measurement, so next to none of it stays in the covariance.
    prior = system.prior * np.where(np.arange(_FREE) < 6, 1e-4, 1)
    covariances = np.linalg.inv(information + prior)
    rows = system.jacobian.reshape(len(weights) * 2, -1)
    products = (rows[:, _FREE:].T * weights.repeat(2)) @ rows
    by_lens = -covariances[0] @ products[:, :_FREE].T
    # The Schur complement: only what no change of pose explains says anything of the lens.
    lens_information = products[:, _FREE:] + products[:, :_FREE] @ by_lens
    gradients = rows.T @ (system.residuals * weights[:, None]).ravel()
    gradient = gradients[_FREE:] + by_lens.T @ gradients[:_FREE]
    # MacKay's update of a prior's variance: the square of what was fitted, over how far the data determined it.
    # What stays from frame to frame is no wobble, but an error of the map or of the lens.
    wobble = steps[0, 6:]
    variances = (wobble - lens.wobble) ** 2 / 2 / (1 + 1e-9 - np.diag(covariances[0])[6:] / lens.wobble_variances)
    inliers = squares < INLIER_SIGMAS**2
    discount = INDEPENDENT / (INDEPENDENT + inliers.sum())
    return Solution(
        pose @ from_step(steps[0, :6]),
        covariances[0, :6, :6],
        inliers,
        (steps[1:] - steps[0])[:, :6],
        covariances[1:, :6, :6],
        by_lens[:6],
        Lens(
            discount * lens_information,
            discount * (gradient + lens_information @ lens.mean),
            variances.clip(MIN_WOBBLE**2, MAX_WOBBLES**2),
            wobble,
        ),
    )
