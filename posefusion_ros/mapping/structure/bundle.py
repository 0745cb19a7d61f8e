"""Points and their observations: triangulation, and the normal equations that every adjustment starts from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
from scipy import sparse

from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.geometry.projection import NEAREST_DEPTH, project, unit
from posefusion_ros.threads import ahead

T = TypeVar("T")
PART_SIZE = 20_000
"""Observations worked on at once. Each takes a kilobyte meanwhile, and a large site has millions."""
MAX_DEPTH_ERROR = 0.03
"""Of a point that is kept: one standard deviation, as a share of its distance."""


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

    def sample(self, observations: int) -> "Bundle":
        """About so many at most, as the whole tracks of random points."""
        return self.keep(np.random.default_rng(0).random(len(self.points))[self.point] * len(self.point) < observations)

    def view_counts(self) -> Array:
        return np.bincount(self.point, minlength=len(self.points))

    def in_camera(self, poses: Pose) -> Array:
        return np.asarray(np.einsum("nji,nj->ni", poses[self.view, :3, :3], self.points[self.point] - poses[self.view, :3, 3]))

    def residuals(self, poses: Pose) -> Array:
        """Of each observation, on the plane z = 1."""
        local = self.in_camera(poses)
        return np.asarray(self.seen - local[:, :2] / np.maximum(local[:, 2:], NEAREST_DEPTH))

    def errors(self, poses: Pose) -> Array:
        """Of each observation, in standard deviations."""
        return np.asarray(np.linalg.norm(np.einsum("nij,nj->ni", self.whitening, self.residuals(poses)), axis=1))

    def carried(self, poses: Pose, moved: Pose) -> "Bundle":
        """Each point goes along with one of its views."""
        view = np.zeros(len(self.points), int)
        view[self.point] = self.view
        moves = (moved @ invert(poses))[view]
        return replace(self, points=np.einsum("nij,nj->ni", moves[:, :3, :3], self.points) + moves[:, :3, 3])

    def in_parts(self, work: Callable[["Bundle"], T]) -> Iterator[T]:
        """`work` on each run of consecutive points with all their observations, in order and on every core."""
        if len(self.point) <= PART_SIZE:
            return iter([work(self)])
        order = np.argsort(self.point, kind="stable")
        sorted_points = self.point[order]
        edges = np.unique([0, *sorted_points[PART_SIZE::PART_SIZE], len(self.points)])

        def on_part(span: tuple[int, int]) -> T:
            part = self.keep(order[slice(*np.searchsorted(sorted_points, span))])
            return work(replace(part, points=self.points[slice(*span)], point=part.point - span[0]))

        return ahead(on_part, pairwise(edges))


def sum_by(index: Array, values: Array, count: int) -> Array:
    adder = sparse.csc_matrix((np.ones(len(index)), index, np.arange(len(index) + 1)), (count, len(index)))
    return np.asarray(adder @ values.reshape(len(index), int(np.prod(values.shape[1:])))).reshape(count, *values.shape[1:])


def triangulate(bundle: Bundle, poses: Pose) -> Bundle:
    """Put each point nearest to its rays."""

    def nearest(part: Bundle) -> Array:
        rays = world_rays(part, poses)
        across, origin = np.eye(3) - rays[:, :, None] * rays[:, None], poses[0, :3, 3]
        count, centres = len(part.points), poses[part.view, :3, 3] - origin
        normal = sum_by(part.point, across, count) + 1e-9 * np.eye(3)
        return np.asarray(origin + np.linalg.solve(normal, sum_by(part.point, across @ centres[..., None], count))[..., 0])

    return replace(bundle, points=np.vstack(list(bundle.in_parts(nearest))))


def world_rays(bundle: Bundle, poses: Pose) -> Array:
    return unit(np.einsum("nij,nj->ni", poses[bundle.view, :3, :3], np.column_stack([bundle.seen, np.ones(len(bundle.seen))])))


class Linearized:
    """The whitened residuals and Jacobians at the present estimate, under a Cauchy loss `tolerance` standard deviations wide."""

    def __init__(self, bundle: Bundle, poses: Pose, tolerance: float, damping: float = 1e-7) -> None:
        local, self._bundle = bundle.in_camera(poses), bundle
        predicted, jacobian = project(local)
        residuals = bundle.whitening @ (bundle.seen - predicted)[..., None]
        weights = (local[:, 2, None, None] > 0) / np.sqrt(1 + (residuals**2).sum(1, keepdims=True) / tolerance**2)
        self.residuals, self.whitening = residuals * weights, bundle.whitening * weights
        self.pose_jacobian = self.whitening @ jacobian
        self.point_jacobian = -self.pose_jacobian[:, :, :3] @ poses[bundle.view, :3, :3].swapaxes(1, 2)
        information = sum_by(bundle.point, self.point_jacobian.swapaxes(1, 2) @ self.point_jacobian, len(bundle.points))
        least = damping * np.trace(information, axis1=1, axis2=2) + 1e-9
        self.point_covariances = np.linalg.inv(information + least[:, None, None] * np.eye(3))

    def point_steps(self, residuals: Array) -> Array:
        """(points, 3, K): the moves that best explain each of K columns of residuals."""
        gradient = sum_by(self._bundle.point, self.point_jacobian.swapaxes(1, 2) @ residuals, len(self._bundle.points))
        return np.asarray(self.point_covariances @ gradient)

    def without_points(self, residuals: Array) -> Array:
        """What no move of the points explains."""
        return np.asarray(residuals - self.point_jacobian @ self.point_steps(residuals)[self._bundle.point])

    def pose_gradient(self, residuals: Array, views: int) -> Array:
        return sum_by(self._bundle.view, self.pose_jacobian.swapaxes(1, 2) @ residuals, views)


def refine_points(bundle: Bundle, poses: Pose, tolerances: tuple[float, ...]) -> tuple[Bundle, Array]:
    """Move the points alone, one step for each tolerance. Also returns their covariances."""

    def refine(part: Bundle) -> tuple[Array, Array]:
        for tolerance in tolerances:
            system = Linearized(part, poses, tolerance)
            part = replace(part, points=part.points + system.point_steps(system.residuals)[..., 0])
        return part.points, system.point_covariances

    points, covariances = map(np.concatenate, zip(*bundle.in_parts(refine), strict=True))
    return replace(bundle, points=points), covariances


def well_placed(tracks: Bundle, poses: Pose, tolerance: float) -> tuple[Bundle, Array]:
    """Triangulate, and keep the observations within `tolerance` of points with a sure depth. Also returns which those are."""
    bundle = refine_points(triangulate(tracks, poses), poses, (4 * tolerance, tolerance, tolerance / 2))[0]
    agreeing = np.flatnonzero(bundle.errors(poses) < tolerance)
    bundle, covariances = refine_points(bundle.keep(agreeing), poses, (tolerance,))
    spreads = np.sqrt(np.trace(covariances, axis1=1, axis2=2))
    sure = (spreads[bundle.point] < MAX_DEPTH_ERROR * bundle.in_camera(poses)[:, 2]) & (bundle.view_counts()[bundle.point] >= 2)
    return bundle.keep(sure), agreeing[sure]


def join(bundles: Sequence[Bundle]) -> Bundle:
    """The points of all `bundles`, one after another."""
    starts = np.cumsum([0, *(len(bundle.points) for bundle in bundles)])
    renumbered = [replace(bundle, point=bundle.point + start) for bundle, start in zip(bundles, starts, strict=False)]
    return concatenate(renumbered, np.vstack([bundle.points for bundle in bundles]))


def concatenate(bundles: Sequence[Bundle], points: Array) -> Bundle:
    """The observations of all `bundles`, as ones of `points`."""
    return Bundle(points, *(np.concatenate([getattr(bundle, field.name) for bundle in bundles]) for field in fields(Bundle)[1:]))


def seen_matrix(bundle: Bundle, views: int) -> sparse.csr_matrix:
    """Views by points: 1 where one saw the other."""
    counts = sparse.csr_matrix((np.ones(len(bundle.view), np.float32), (bundle.view, bundle.point)), (views, len(bundle.points)))
    return counts.sign()
