"""Bundle adjustment of points and poses together, with the reference poses as priors."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.steps import stepped
from posefusion_ros.mapping.structure.bundle import Bundle, Linearized, refine_points, seen_matrix, sum_by
from posefusion_ros.mapping.structure.priors import Priors, block_diagonal, similarity_jacobian

GROUP = 8
"""Consecutive keyframes that the preconditioner moves as one."""
MOST_DENSE_VIEWS, TRACK_VIEWS = 1500, 16
"""A point ties each view of it to every other, and thousands of keyframes see a large hall's walls. Its tracks are cut."""
POINT_DAMPING = 1e-10
"""Any more, and all the points together would hold back a bend of the map."""
MAX_REWEIGHTS = 10
FIXED = 1e-7
"""The deviation, in radians, of a rotation that must not move."""


def adjust(bundle: Bundle, poses: Pose, priors: Priors, tolerance: float, fixed_rotations: bool = False) -> tuple[Bundle, Pose]:
    """One Gauss-Newton step. `priors` learns from it how far it can be trusted."""
    if not priors.held:
        system, steps = PoseSystem(bundle, poses, tolerance), np.zeros((len(poses), 6))
        locked = sparse.diags(np.tile(np.repeat([0, fixed_rotations * FIXED**-2], 3), len(poses)))
        # The images' equations are the dear part, so the priors' weights settle on one set of them.
        for _ in range(MAX_REWEIGHTS):
            jacobian, residuals = priors.equations(poses)
            steps = system.solve(jacobian.T @ jacobian + locked, system.gradient + jacobian.T @ residuals, steps)
            if not priors.learn(stepped(poses, steps), rotations=not fixed_rotations):
                break
        moved = priors.poses if priors.held else stepped(poses, steps)
        bundle, poses = bundle.carried(poses, moved), moved
    return refine_points(bundle, poses, (max(4 * tolerance, 20), tolerance))[0], poses


def _schur_complement(bundle: Bundle, poses: Pose, tolerance: float) -> tuple[sparse.bsr_matrix, Array]:
    """The images' information on the poses alone, with the points eliminated, and its gradient."""
    views = len(poses)

    def reduce(part: Bundle) -> tuple[sparse.bsr_matrix, Array]:
        part = part.keep(np.argsort(part.view, kind="stable"))
        system, starts = Linearized(part, poses, tolerance, POINT_DAMPING), np.searchsorted(part.view, np.arange(views + 1))
        transposed = np.ascontiguousarray(system.pose_jacobian.swapaxes(1, 2))
        coupling = transposed @ system.point_jacobian
        eliminated = coupling @ system.point_covariances[part.point]
        left, right = (
            sparse.bsr_matrix((rows, part.point, starts), (6 * views, part.points.size)) for rows in (eliminated, coupling)
        )
        own = block_diagonal(sum_by(part.view, transposed @ system.pose_jacobian, views))
        return own - left @ right.T, system.pose_gradient(system.without_points(system.residuals), views)

    seen = seen_matrix(bundle, views)
    pattern = (seen @ seen.T + sparse.identity(views)).tocsr().sorted_indices()
    blocks, keys, gradient = np.zeros((pattern.nnz, 6, 6)), _block_keys(pattern), np.zeros(6 * views)
    for information, part_gradient in bundle.in_parts(reduce):
        blocks[np.searchsorted(keys, _block_keys(information))] += information.data
        gradient += part_gradient.ravel()
    return sparse.bsr_matrix((blocks, pattern.indices, pattern.indptr), (6 * views, 6 * views)), gradient


def cut_tracks(bundle: Bundle, length: int) -> Bundle:
    """Each run of `length` views of a point gets a copy of its own."""
    bundle = bundle.keep(np.lexsort((bundle.view, bundle.point)))
    starts = (np.arange(len(bundle.point)) - np.searchsorted(bundle.point, bundle.point)) % length == 0
    return replace(bundle, points=bundle.points[bundle.point[starts]], point=np.cumsum(starts) - 1)


class PoseSystem:
    """The images' normal equations for the poses, solved by conjugate gradients.

    A bend of the whole map would take thousands of iterations, so the preconditioner solves for groups of views directly.
    """

    def __init__(self, bundle: Bundle, poses: Pose, tolerance: float) -> None:
        self.bundle = cut_tracks(bundle, TRACK_VIEWS) if len(poses) > MOST_DENSE_VIEWS else bundle
        self.information, self.gradient = _schur_complement(self.bundle, poses, tolerance)
        self._own, views = _diagonal_blocks(self.information), np.arange(len(poses))
        motions = similarity_jacobian(poses, poses[views // GROUP * GROUP, :3, 3])
        self._motions = sparse.bsr_matrix((motions, views // GROUP, np.arange(len(views) + 1)))
        self._coarse = self._motions.T @ (self.information @ self._motions)

    def solve(self, prior: sparse.spmatrix, gradient: Array, guess: Array | None = None) -> Array:
        """The poses' steps, with the information `prior` added to the images'."""
        prior = prior.tobsr((6, 6))
        fine, motions = np.linalg.inv(self._own + _diagonal_blocks(prior)), self._motions.tocsr()
        coarse = self._coarse + self._motions.T @ (prior @ self._motions)
        coarse = (coarse + sparse.diags(1e-9 * coarse.diagonal() + 1e-9)).tocsc()
        groups = splu(coarse, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        # Each unknown in its own standard deviations, so that one stiff view cannot end the search for all.
        scale, each, gather = np.sqrt(np.einsum("nii->ni", fine)).ravel(), block_diagonal(fine), motions.T.tocsr()

        def product(steps: Array) -> Array:
            return np.asarray(scale * (self.information @ (scale * steps) + prior @ (scale * steps)))

        def precondition(residual: Array) -> Array:
            return np.asarray((each @ (residual / scale) + motions @ groups.solve(gather @ (residual / scale))) / scale)

        size, start = gradient.size, None if guess is None else guess.ravel() / scale
        system, inverse = (LinearOperator((size, size), action, dtype=float) for action in (product, precondition))
        found = cg(system, scale * gradient, start, atol=2e-4 * size**0.5, maxiter=300, M=inverse)[0]
        return np.asarray(scale * found).reshape(-1, 6)


def _diagonal_blocks(matrix: sparse.bsr_matrix) -> Array:
    rows = len(matrix.indptr) - 1
    return np.asarray(matrix.data[_block_keys(matrix) % (rows + 1) == 0])


def _block_keys(matrix: sparse.spmatrix) -> Array:
    rows = len(matrix.indptr) - 1
    return np.asarray(np.arange(rows).repeat(np.diff(matrix.indptr)) * rows + matrix.indices)
