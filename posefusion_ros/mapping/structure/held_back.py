"""Which corrections a drive proves: those that it makes observable, and that hold on stretches left out of their fit."""

import numpy as np

from posefusion_ros.geometry.pose import Array

STRETCHES = 10
MIN_KEYFRAMES = 3 * STRETCHES
SIGNIFICANT = 4
"""Standard errors. A jackknife over ten stretches passes it by chance three times in a thousand."""


def stretch_of(count: int) -> Array:
    """For each of so many keyframes in a row."""
    return np.arange(count) * STRETCHES // count


def least_squares(moments: Array, expected: Array) -> Array:
    """The values of some unknowns whose prior deviations are `expected`.

    `moments` has `columns.T @ columns` for each stretch, where the columns are the whitened Jacobian and then the residuals.
    """
    total = moments.sum(0)
    return np.asarray(np.linalg.solve(total[:-1, :-1] + np.diag(expected**-2.0), total[:-1, -1]))


def proven_corrections(moments: Array, expected: Array, smallest: Array, systematic: float = 0.0) -> Array:
    """`least_squares`, with zero for each unknown that is not proven or is under its `smallest` value worth a correction.

    An unknown must also explain more than the share `systematic` of the residuals, which errors of other kinds could mimic.
    The weakest goes first, since two that the drive cannot tell apart would otherwise hide each other.
    """
    values, proven, free = np.zeros(len(expected)), np.zeros(len(expected), bool), np.arange(len(expected))
    unexplained = moments.sum(0)[-1] @ np.append(-least_squares(moments, expected), 1)
    while len(free):
        information, gradient = moments[:, free[:, None], free], moments[:, free, -1:]
        total = information.sum(0) + np.diag(expected[free] ** -2.0)
        covariance = np.linalg.inv(total)
        fitted, without = (covariance @ gradient.sum(0))[:, 0], np.linalg.solve(total - information, gradient.sum(0) - gradient)
        # Neighbouring errors are alike, which the information matrix does not know and the jackknife does.
        variances = np.maximum(np.diag(covariance), (len(moments) - 1) * without[..., 0].var(0))
        mimicked = np.sqrt(systematic * unexplained * np.diag(covariance))
        margins = np.abs(fitted) / np.max([SIGNIFICANT * np.sqrt(variances), mimicked, smallest[free]], axis=0)
        proven[free] |= margins > 1
        if proven[free].all():
            held_back_gain = (without * (2 * gradient - information @ without)).sum()
            values[free] = fitted * (held_back_gain > 0)
            break
        free = np.delete(free, np.where(proven[free], np.inf, margins).argmin())
    return values
