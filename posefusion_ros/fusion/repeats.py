"""Repeated images, which fusion knows by estimates that are exactly the last ones. It is the same for every method.

A driver's hiccup is kept from the method, whose velocity it would upset, and gets the answer of the image that it shows.
Repeats that last are a parked camera with no noise, and are fused as usual. If the wheels move on, the camera is frozen.
"""

from dataclasses import dataclass, replace

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Fused, Motion, Reason
from posefusion_ros.fusion.filtering.measurements import motion_between, observation_of
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.geometry.pose import Array, sizes


@dataclass(frozen=True)
class Shown:
    """The latest frame, and the image that it shows."""

    first: Inputs
    """The frame that brought the image."""
    to_fuse: Inputs | None
    """What the method gets of the latest frame. None if its last answer stands."""
    stamp: int
    still_since: int
    """When the relative pose last changed."""
    widening: Array | float = 0.0
    """The covariance of how far the camera may have moved since the image was taken."""
    frozen: bool = False

    def answer(self, fused: Fused) -> Fused:
        """The latest frame's answer, from the method's latest."""
        if fused.fix is None or fused.fix.covariance is None:
            return fused
        return replace(fused, fix=replace(fused.fix, stamp=self.stamp, covariance=fused.fix.covariance + self.widening))


def watch(policy: Policy, shown: Shown | None, inputs: Inputs) -> Shown:
    stamp = inputs.stamp
    if shown is None:
        return Shown(inputs, inputs, stamp, stamp)
    first, still = shown.first, _is_same_motion(shown.first.relative, inputs.relative)
    if inputs.reason is Reason.FROZEN and inputs.absolute is None:
        return _frozen(shown, inputs)
    if inputs.absolute is None and inputs.relative is None:
        return replace(shown, to_fuse=inputs, stamp=stamp, widening=0.0)
    if shown.frozen and still and inputs.absolute and first.absolute is None:  # The old image has been recognized only now.
        return replace(_frozen(shown, inputs), first=replace(first, absolute=inputs.absolute))
    if not (_is_same_fix(first.absolute, inputs.absolute) if inputs.absolute else still):
        return Shown(inputs, inputs, stamp, shown.still_since if still else stamp)

    if (driven := motion_between(first.wheels, inputs.wheels)) is None:
        first, driven = replace(first, wheels=inputs.wheels), np.zeros(6)
    if shown.frozen or (sizes(driven) > policy.tolerance).any():
        return _frozen(shown, inputs)
    latest = Shown(first, inputs, stamp, shown.still_since, np.outer(driven, driven))
    if shown.stamp > shown.still_since and stamp - shown.still_since > policy.max_gap * SECOND:
        return latest
    if inputs.absolute is None:
        return replace(latest, to_fuse=replace(inputs, relative=None), widening=0.0)
    if shown.to_fuse and shown.to_fuse.absolute is None:
        return latest
    return replace(latest, to_fuse=None, widening=latest.widening + _added_covariance(first.absolute, inputs.absolute))


def _frozen(shown: Shown, inputs: Inputs) -> Shown:
    to_fuse = Inputs(inputs.stamp, wheels=inputs.wheels, reason=Reason.FROZEN)
    return replace(shown, to_fuse=to_fuse, stamp=inputs.stamp, widening=0.0, frozen=True)


def _is_same_motion(first: Motion | None, later: Motion | None) -> bool:
    return bool(first and later and first.epoch == later.epoch and (first.epoch_from_camera == later.epoch_from_camera).all())


def _is_same_fix(first: Fix | None, later: Fix) -> bool:
    """A pose that has become surer rests on something new."""
    if first is None or (first.map_from_camera != later.map_from_camera).any():
        return False
    return bool(observation_of(later).covariance.trace() >= observation_of(first).covariance.trace())


def _added_covariance(first: Fix | None, later: Fix) -> Array:
    values, axes = np.linalg.eigh(observation_of(later).covariance - observation_of(first).covariance)
    return np.asarray(axes * values.clip(min=0) @ axes.T)
