"""The filter's arithmetic. It is written once for two kinds of array, which spell most operations alike.

The robot runs it on one frame in NumPy, which costs a third of torch's time on arrays this small. Training runs it on
batches in torch, for the gradients.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from posefusion_ros.geometry.pose import so3_exp, so3_log

Values = Any
"""A NumPy array, or a tensor with a leading batch axis. A number is a vector of length one."""


@dataclass
class Algebra:
    xp: ModuleType
    """numpy or torch."""
    rotation_matrix: Callable[[Values], Values]
    rotation_vector: Callable[[Values], Values]
    no_gradient: Callable[[], AbstractContextManager[Any]]

    def __post_init__(self) -> None:
        self._halves = self.constant(np.eye(2).repeat(3, 0))
        self._crosses = self.constant(np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9))

    def constant(self, values: object) -> Values:
        return self.xp.asarray(np.array(values, float))

    def joined(self, *vectors: Values) -> Values:
        return self.xp.concatenate(vectors, -1)

    def sizes(self, steps: Values) -> Values:
        """The lengths of the translation and of the rotation. Their gradient is finite at zero."""
        return ((steps * steps) @ self._halves + 1e-16) ** 0.5

    def variances(self, covariances: Values) -> Values:
        """The sums for the translation and for the rotation."""
        return covariances.diagonal(0, -2, -1) @ self._halves

    def sixfold(self, pairs: Values) -> Values:
        """One value for each axis, from one for the translation and one for the rotation."""
        return pairs @ self._halves.T

    def cross_matrix(self, vectors: Values) -> Values:
        return (vectors @ self._crosses).reshape(*vectors.shape[:-1], 3, 3)

    def step_between(self, start: Any, end: Any) -> Values:
        """From one thing with a `rotation` and a `position` to another, along the first one's axes."""
        back = transposed(start.rotation)
        return self.joined(applied(back, end.position - start.position), self.rotation_vector(back @ end.rotation))


def transposed(matrices: Values) -> Values:
    return matrices.swapaxes(-1, -2)


def applied(matrices: Values, vectors: Values) -> Values:
    return (matrices @ vectors[..., None])[..., 0]


def dot(vectors: Values, others: Values) -> Values:
    return applied(vectors[..., None, :], others)


def blend(start: Values, end: Values, share: Values) -> Values:
    return start + share * (end - start)


def stretched(covariances: Values, factors: Values) -> Values:
    return covariances * factors[..., None] * factors[..., None, :]


NUMPY = Algebra(np, so3_exp, so3_log, nullcontext)
