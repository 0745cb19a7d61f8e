"""Triangulation and bundle adjustment, with the reference poses as priors."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose
from posefusion_ros.geometry.projection import project, unit


@dataclass(frozen=True)
class Bundle:
    """Points and their observations; each observation is one row of the last four arrays."""

    points: Array
    point: Array
    view: Array
    seen: Array
    whitening: Array

    def keep(self, observations: Array) -> "Bundle":
        return Bundle(self.points, *(rows[observations] for rows in (self.point, self.view, self.seen, self.whitening)))

    def view_counts(self) -> Array:
        return np.bincount(self.point, minlength=len(self.points))

    def in_camera(self, poses: Pose) -> Array:
        return np.asarray(np.einsum("nji,nj->ni", poses[self.view, :3, :3], self.points[self.point] - poses[self.view, :3, 3]))

    def errors(self, poses: Pose) -> Array:
        """Of each observation, in standard deviations."""
        return np.asarray(
            np.linalg.norm(np.einsum("nij,nj->ni", self.whitening, self.seen - project(self.in_camera(poses))[0]), axis=1)
        )


def sum_by(index: Array, values: Array, count: int) -> Array:
    adder = sparse.csc_matrix((np.ones(len(index)), index, np.arange(len(index) + 1)), (count, len(index)))
    return np.asarray(adder @ values.reshape(len(index), int(np.prod(values.shape[1:])))).reshape(count, *values.shape[1:])


def triangulate(bundle: Bundle, poses: Pose) -> Bundle:
    """Put each point nearest to its rays."""
    rays = unit(np.einsum("nij,nj->ni", poses[bundle.view, :3, :3], np.column_stack([bundle.seen, np.ones(len(bundle.seen))])))
    across, origin = np.eye(3) - rays[:, :, None] * rays[:, None], poses[0, :3, 3]
    count, centres = len(bundle.points), poses[bundle.view, :3, 3] - origin
    normal = sum_by(bundle.point, across, count) + 1e-9 * np.eye(3)
    return replace(
        bundle, points=origin + np.linalg.solve(normal, sum_by(bundle.point, across @ centres[..., None], count))[..., 0]
    )


class _Linearized:
    """The normal equations at the present estimate, under a Cauchy loss `tolerance` standard deviations wide."""

    def __init__(self, bundle: Bundle, poses: Pose, tolerance: float) -> None:
        local = bundle.in_camera(poses)
        predicted, by_step = project(local)
        errors = bundle.whitening @ (bundle.seen - predicted)[..., None]
        weights = (local[:, 2, None, None] > 0) / np.sqrt(1 + (errors**2).sum(1, keepdims=True) / tolerance**2)
        self.errors, self.by_pose = errors * weights, (bundle.whitening * weights) @ by_step
        self.by_point = -self.by_pose[:, :, :3] @ poses[bundle.view, :3, :3].swapaxes(1, 2)
        transposed, count = self.by_point.swapaxes(1, 2), len(bundle.points)
        information = sum_by(bundle.point, transposed @ self.by_point, count)
        damping = 1e-7 * np.trace(information, axis1=1, axis2=2) + 1e-9
        self.point_covariances = np.linalg.inv(information + damping[:, None, None] * np.eye(3))
        self.point_pull = sum_by(bundle.point, transposed @ self.errors, count)


def refine_points(bundle: Bundle, poses: Pose, tolerances: tuple[float, ...]) -> tuple[Bundle, Array]:
    """Move the points alone, one step for each tolerance. Also returns their covariances."""
    for tolerance in tolerances:
        system = _Linearized(bundle, poses, tolerance)
        bundle = replace(bundle, points=bundle.points + (system.point_covariances @ system.point_pull)[..., 0])
    return bundle, system.point_covariances


def adjust(bundle: Bundle, poses: Pose, references: Pose, trust: Array, tolerance: float) -> tuple[Bundle, Pose]:
    """One step for points and poses together. `trust` is the references' standard deviation along a step's six axes."""
    system, views = _Linearized(bundle, poses, tolerance), len(poses)
    transposed = system.by_pose.swapaxes(1, 2)
    own = sum_by(bundle.view, transposed @ system.by_pose, views) + np.diag(trust**-2.0)
    pull = sum_by(bundle.view, transposed @ system.errors, views)[..., 0] + steps_between(poses, references) / trust**2
    order = np.argsort(bundle.view, kind="stable")
    starts = np.searchsorted(bundle.view[order], np.arange(views + 1))
    coupling = sparse.bsr_matrix(
        ((transposed @ system.by_point)[order], bundle.point[order], starts), (6 * views, bundle.points.size)
    )
    point_covariances = _block_diagonal(system.point_covariances)
    eliminated = coupling @ point_covariances
    reduced = _block_diagonal(own) - eliminated @ coupling.T
    target = pull.ravel() - eliminated @ system.point_pull.ravel()
    steps = cg(reduced, target, atol=0, maxiter=400, M=_block_diagonal(np.linalg.inv(own)))[0]
    moves = (point_covariances @ (system.point_pull.ravel() - coupling.T @ steps)).reshape(-1, 3)
    steps = steps.reshape(-1, 6)
    return replace(bundle, points=bundle.points + moves), poses @ make_pose(
        Rotation.from_rotvec(steps[:, 3:]).as_matrix(), steps[:, :3]
    )


def steps_between(poses: Pose, others: Pose) -> Array:
    change = invert(poses) @ others
    return np.hstack([change[:, :3, 3], Rotation.from_matrix(change[:, :3, :3]).as_rotvec()])


def measured_trust(poses: Pose, references: Pose) -> Array:
    """How far the images have pulled the poses from the references.

    Fed back as `trust`, it shrinks towards zero for exact references and settles at the error of real ones.
    """
    lengths = np.linalg.norm(steps_between(poses, references).reshape(-1, 2, 3), axis=2)
    return np.repeat(np.maximum(np.median(lengths, axis=0) / 1.54, 1e-6), 3)


def _block_diagonal(blocks: Array) -> sparse.bsr_matrix:
    return sparse.bsr_matrix((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))
