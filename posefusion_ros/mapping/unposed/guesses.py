"""Poses that are only where an adjustment starts, and the measured distances that keep its scale from drifting."""

import numpy as np
from scipy import sparse

from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.structure.priors import Priors, chained

DAMPING = 0.04
"""How far a view may easily move against the one before, in radians and as a share of the scene's depth."""
LENGTH_ERROR, LEAST_LENGTH_ERROR = 0.03, 1e-3
SLOPE, LEAST_RISE = 0.01, 2e-4
"""Of a measured step: as a share of its length, and of the scene's depth."""
TOLERANCE = 3


class Guesses(Priors):
    def __init__(self, poses: Pose, depth: float, lengths: Array | None = None) -> None:
        """`lengths` are from each keyframe to the next, or NaN. A step that has one is over the floor, and z is up."""
        self.poses, self._depth = poses, depth
        self._lengths = np.full(len(poses) - 1, np.nan) if lengths is None else lengths

    def equations(self, poses: Pose) -> tuple[sparse.spmatrix, Array]:
        (steps, residuals), (rises, rise_residuals) = self._steps(poses), self._rises(poses)
        return sparse.vstack([steps, rises], "csr"), np.append(residuals, rise_residuals)

    def _steps(self, poses: Pose) -> tuple[sparse.spmatrix, Array]:
        """Only motion against the view before is damped, so that a long chain of them bends in one go."""
        steps, known = invert(poses[:-1]) @ poses[1:], np.isfinite(self._lengths)
        moves = steps[:, :3, 3]
        present, ways = np.linalg.norm(moves, axis=1), unit(moves)
        lengths = np.where(known, self._lengths, present)
        along = np.where(known, LENGTH_ERROR * lengths + LEAST_LENGTH_ERROR * self._depth, DAMPING * self._depth + lengths)
        along = _robust(along, lengths - present)
        across, onto_way = along + 0.3 * lengths, ways[:, :, None] * ways[:, None]
        whitening = np.tile(np.eye(6) / DAMPING, (len(steps), 1, 1))
        whitening[:, :3, :3] = onto_way / along[:, None, None] + (np.eye(3) - onto_way) / across[:, None, None]
        own, before = np.zeros_like(whitening), np.tile(-np.eye(6), (len(steps), 1, 1))
        own[:, :3, :3] = own[:, 3:, 3:] = steps[:, :3, :3]
        before[:, :3, 3:] = np.cross(np.eye(3), moves[:, None])
        first, residuals = np.diag(np.repeat([1 / self._depth, 1], 3)) / DAMPING, np.zeros((len(poses), 6))
        residuals[1:, :3] = ways * ((lengths - present) / along)[:, None]
        return chained(np.vstack([first[None], whitening @ own]), whitening @ before), residuals.ravel()

    def _rises(self, poses: Pose) -> tuple[sparse.spmatrix, Array]:
        rises, count = np.diff(poses[:, 2, 3]), len(poses)
        weights = np.nan_to_num(1 / _robust(SLOPE * self._lengths + LEAST_RISE * self._depth, rises))
        by_step = np.hstack([poses[:, 2, :3], np.zeros((count, 3))]).ravel()
        heights = sparse.csr_matrix((by_step, np.arange(6 * count), 6 * np.arange(count + 1)))
        return sparse.diags(weights) @ (heights[1:] - heights[:-1]), -weights * rises


def _robust(deviations: Array, residuals: Array) -> Array:
    """Widened as by a Cauchy loss, for a wheel that slips or a ramp."""
    return np.asarray(np.hypot(deviations, residuals / TOLERANCE))
