"""What the filter takes in, what it keeps, and what a network sets for it."""

from typing import NamedTuple

from posefusion_ros.fusion.filtering.algebra import Values, stretched
from posefusion_ros.geometry.pose import Pose, make_pose

POSE, VELOCITY, SCALE, SIZE = slice(0, 6), slice(6, 12), 12, 13
"""The error state, along the camera's own axes. The scale is the flow's metres per unit."""


class Step(NamedTuple):
    """Motion since the last frame: a translation and a rotation vector."""

    motion: Values
    covariance: Values
    stated: Values
    """1 where the covariance came from the source, 0 where it is a default."""
    present: Values


class Observation(NamedTuple):
    rotation: Values
    position: Values
    covariance: Values
    stated: Values
    present: Values


class State(NamedTuple):
    rotation: Values
    position: Values
    mean: Values
    """Laid out as the error state. Its pose part is zero between frames."""
    covariance: Values
    bias: Values
    """What the flow has lately missed of the velocity. Its errors last for many frames."""

    offset: Values
    """The step from the filter's own pose to the one that is published."""
    lingering: Values
    """The covariance of the error that recent fixes share. No averaging removes it."""
    caution: Values
    """Factors on the filter's own deviations, when they are reported."""

    height: Values
    """The map's z at which the camera has been riding."""
    height_variance: Values
    levelling: Values
    """The step that the published pose takes for each metre that it lies below `height`."""

    innovation: Values
    """Of the latest fix."""
    unfixed: Values
    """Seconds since that fix."""
    fixes: Values
    """How many were taken in."""
    habits: Values
    """Slow means of some of the evidence."""
    hidden: Values

    @property
    def reported(self) -> Values:
        """The published pose's covariance."""
        return stretched(self.covariance[..., POSE, POSE], self.caution) + self.lingering


class Levels(NamedTuple):
    """A network's outputs, in order. Zeros give a plain Kalman filter, so an older model may stop short of the last.

    All but `restraint` and `levelling` are the logarithms of factors.
    """

    agility: Values
    """On the deviation of the velocity's change."""
    flow_noise: Values
    slip: Values
    """On the flow's error that grows with the step."""
    fix_noise: Values
    lingering: Values
    caution: Values
    scale_drift: Values
    bias_learning: Values
    bias_fading: Values
    restraint: Values
    """From 0 to 1, the share of the way from the filter's pose back to the fix at which the published pose lies."""
    levelling: Values
    """From 0 to 1, the share of the way to the usual height that it then goes."""
    height_drift: Values
    height_noise: Values


LEVEL_COUNTS = Levels(2, 2, 2, 2, 2, 2, 1, 2, 1, 2, 1, 1, 1)
"""Two are for translation and rotation."""
LEVELS = sum(LEVEL_COUNTS)


def pose_of(placed: State | Observation) -> Pose:
    return make_pose(placed.rotation, placed.position)
