"""Which corrections a drive proves: those that it makes observable, and that hold on stretches left out of their fit."""

import numpy as np

from posefusion_ros.geometry.pose import Array

STRETCHES = 10
MIN_KEYFRAMES = 3 * STRETCHES
SIGNIFICANT = 4
"""Standard errors. A jackknife over ten stretches passes it by chance three times in a thousand."""
OBSERVABLE = 0.1
"""The share of its prior deviation that a drive must narrow an unknown to. One that it barely shows takes up other errors."""


def stretch_of(count: int) -> Array:
    """For each of so many keyframes in a row."""
    return np.arange(count) * STRETCHES // count


def least_squares(moments: Array, expected: Array) -> Array:
    """The values of some unknowns whose prior deviations are `expected`.

    `moments` has `columns.T @ columns` for each stretch, where the columns are the whitened Jacobian and then the residuals.
    """
    total = moments.sum(0)
    return np.asarray(np.linalg.solve(total[:-1, :-1] + np.diag(expected**-2.0), total[:-1, -1]))


def standard_errors(moments: Array, expected: Array) -> Array:
    """Of `least_squares`. Neighbouring errors are alike, which the information matrix does not know and the jackknife does."""
    jackknife = (len(moments) - 1) * _leaving_each_out(moments, expected).var(0)
    return np.asarray(np.sqrt(np.maximum(_variances(moments, expected), jackknife)))


def proven_corrections(moments: Array, expected: Array, smallest: Array, systematic: float = 0.0) -> Array:
    """`least_squares`, with zero for each unknown that is not proven or is under its `smallest` value worth a correction.

    An unknown must also explain more than the share `systematic` of the residuals, which errors of other kinds could mimic.
    The weakest goes first, since two that the drive cannot tell apart would otherwise hide each other.
    """
    values, proven, free = np.zeros(len(expected)), np.zeros(len(expected), bool), np.arange(len(expected))
    unexplained = max(moments.sum(0)[-1] @ np.append(-least_squares(moments, expected), 1), 0)
    while len(free):
        columns = np.append(free, -1)
        problem = moments[:, columns[:, None], columns], expected[free]
        fitted, mimicked = least_squares(*problem), np.sqrt(systematic * unexplained * _variances(*problem))
        errors = standard_errors(*problem)
        margins = np.abs(fitted) / np.max([SIGNIFICANT * errors, mimicked, smallest[free]], axis=0)
        margins = np.minimum(margins, OBSERVABLE * expected[free] / errors)
        proven[free] |= margins > 1
        if proven[free].all():
            values[free] = fitted * (_held_back_cost(*problem) < moments[:, -1, -1].sum())
            break
        free = np.delete(free, np.where(proven[free], np.inf, margins).argmin())
    return values


def _variances(moments: Array, expected: Array) -> Array:
    return np.diag(np.linalg.inv(moments.sum(0)[:-1, :-1] + np.diag(expected**-2.0)))


def _leaving_each_out(moments: Array, expected: Array) -> Array:
    return np.array([least_squares(np.delete(moments, stretch, 0), expected) for stretch in range(len(moments))])


def _held_back_cost(moments: Array, expected: Array) -> float:
    """The squared residuals of each stretch, corrected by the values that the others give."""
    weights = np.column_stack([-_leaving_each_out(moments, expected), np.ones(len(moments))])
    return float(np.einsum("si,sij,sj", weights, moments, weights))
