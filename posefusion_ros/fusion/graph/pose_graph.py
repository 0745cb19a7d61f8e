"""Pose graph optimization of a chain of frames: robust Gauss-Newton on their poses and the flow's metres per unit."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded

from posefusion_ros.fusion.filtering.algebra import transposed
from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, make_pose, to_step
from posefusion_ros.geometry.steps import steps_between

SIZE = 7
"""Unknowns for a frame: a step of its pose along its own axes, and its scale."""
ANCHOR = np.repeat([1e-2, 1.0], 3)
"""Information that holds each pose to its first guess, so that a chain with no fix still has one solution."""
SCALE_ANCHOR = 1e-2


class Graph(NamedTuple):
    """One row for each frame. Its edge leads from the frame before, so the first row's is not used."""

    guesses: Pose
    scales: Array
    """First guesses of the metres in a unit of the edge's translation."""
    fixes: Pose
    fix_information: Array
    """Zero where there is no fix."""
    edges: Pose
    edge_information: Array
    """For residuals in metres and radians; zero where nothing measured the motion."""
    scaled: Array
    """False for an edge that is in metres already."""
    scale_drifts: Array
    """The deviation of the scale's change along the edge."""
    tolerance: float
    """Of the Cauchy loss, in standard deviations."""


def optimize(graph: Graph, iterations: int) -> Pose:
    poses, scales, count = graph.guesses, graph.scales, len(graph.guesses)
    from_fixes, scale_anchor = invert(graph.fixes), SCALE_ANCHOR / graph.scales**2
    for _ in range(iterations):
        diagonal, below, gradient = np.zeros((count, SIZE, SIZE)), np.zeros((count, SIZE, SIZE)), np.zeros((count, SIZE))

        apart = from_fixes @ poses
        jacobian = np.tile(np.eye(6), (count, 1, 1))
        jacobian[:, :3, :3] = apart[:, :3, :3]
        residuals = to_step(apart)
        weighed = transposed(jacobian) @ _robust(graph.fix_information, residuals, graph.tolerance)
        diagonal[:, :6, :6] = weighed @ jacobian + np.diag(ANCHOR)
        gradient[:, :6] = (weighed @ residuals[..., None])[..., 0] + ANCHOR * steps_between(graph.guesses, poses)
        diagonal[:, 6, 6], gradient[:, 6] = scale_anchor, scale_anchor * (scales - graph.scales)

        residuals, jacobians = _edge_residuals(graph, poses, scales)
        information = np.zeros((count - 1, SIZE, SIZE))
        information[:, :6, :6] = _robust(graph.edge_information[1:], residuals[:, :6], graph.tolerance)
        information[:, 6, 6] = graph.scale_drifts[1:] ** -2.0
        weighed = transposed(jacobians) @ information
        hessian, edge_gradient = weighed @ jacobians, (weighed @ residuals[..., None])[..., 0]
        for frames, part in ((slice(None, -1), slice(None, SIZE)), (slice(1, None), slice(SIZE, None))):
            diagonal[frames] += hessian[:, part, part]
            gradient[frames] += edge_gradient[:, part]
        below[:-1] = hessian[:, SIZE:, :SIZE]

        change = -_solve_tridiagonal(diagonal, below, gradient)
        poses, scales = poses @ from_step(change[:, :6]), scales + change[:, 6]
    return poses


def _edge_residuals(graph: Graph, poses: Pose, scales: Array) -> tuple[Array, Array]:
    """Each edge's residuals of translation, rotation and scale, and their derivatives by the unknowns at its two ends."""
    moved, edges, scaled = invert(poses[:-1]) @ poses[1:], graph.edges[1:], graph.scaled[1:, None]
    turn, shift = moved[:, :3, :3], moved[:, :3, 3]
    misfit = make_pose(transposed(edges[:, :3, :3]) @ turn, shift - np.where(scaled, scales[1:, None], 1) * edges[:, :3, 3])
    jacobians = np.tile(np.hstack([-np.eye(SIZE), np.eye(SIZE)]), (len(moved), 1, 1))
    jacobians[:, :3, 3:6], jacobians[:, 3:6, 3:6] = np.cross(np.eye(3), shift[:, None]), -transposed(turn)
    jacobians[:, :3, SIZE : SIZE + 3], jacobians[:, :3, -1] = turn, -edges[:, :3, 3] * scaled
    return np.column_stack([to_step(misfit), np.diff(scales)]), jacobians


def _robust(information: Array, residuals: Array, tolerance: float) -> Array:
    return np.asarray(information / (1 + residuals[:, None] @ information @ residuals[..., None] / tolerance**2))


def _solve_tridiagonal(diagonal: Array, below: Array, right: Array) -> Array:
    columns = np.concatenate([diagonal, below, np.zeros_like(below)], 1)
    within = np.arange(SIZE)[:, None]
    bands = columns[:, within + np.arange(2 * SIZE), within].reshape(-1, 2 * SIZE).T
    return np.asarray(solveh_banded(bands, right.ravel(), lower=True, check_finite=False).reshape(-1, SIZE))
