"""Where the fixes alone put the camera: at constant velocity, give or take what a vehicle can do."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from posefusion_ros.estimates import SECOND, Fix
from posefusion_ros.fusion.filtering.algebra import blend
from posefusion_ros.fusion.filtering.measurements import UNSTATED_FIX_COVARIANCE, is_covariance
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.geometry.pose import Array, Pose, deviations, isotropic, separation
from posefusion_ros.geometry.steps import stepped, steps_between

SCATTER_PACE = 0.1
"""The weight of each fix in the means."""
BASELINE = SECOND // 4
"""Over this time, the fixes' noise and a robot's acceleration spoil a velocity about equally."""


@dataclass(frozen=True)
class Trail:
    fixes: tuple[Fix, ...]
    """Those of the last `BASELINE`, and at least two once there are."""
    first_scatter: Array
    """What is taken for the scatter until it has been seen."""
    residuals: Array = field(default_factory=lambda: np.zeros((3, 2)))
    """The usual metres and radians to a fix: from the filter's prediction, from the two fixes before it at constant
    velocity, and from the last fix by the measured motion."""
    count: int = 0
    """Of the fixes in those means."""

    def extended(self, fix: Fix, predicted: Pose, moved: Pose) -> "Trail":
        """`moved` is the measured motion since the last fix."""
        recent = (*(each for each in self.fixes[:-1] if fix.stamp - each.stamp <= BASELINE), self.last, fix)
        if len(self.fixes) == 1:
            return replace(self, fixes=recent)
        rivals = np.array([predicted, self.extrapolated(fix.stamp), self.last.map_from_camera @ moved])
        residuals = np.transpose(separation(rivals, fix.map_from_camera))
        # Capped, so that one absurd step is forgotten within seconds.
        residuals = np.fmin(residuals, residuals[1] + 1)
        means = blend(self.residuals, residuals, max(SCATTER_PACE, 1 / (self.count + 1)))
        return Trail(recent, self.first_scatter, means, self.count + 1)

    @property
    def last(self) -> Fix:
        return self.fixes[-1]

    @cached_property
    def seen_scatter(self) -> Array:
        """The fixes' noise, which failed motion cannot inflate. Constant velocity misses by over twice as much."""
        return np.asarray(np.minimum(self.residuals[0], self.residuals[1] / 2))

    @cached_property
    def scatter(self) -> Array:
        return np.asarray(blend(self.seen_scatter, self.first_scatter, (1 - SCATTER_PACE) ** self.count))

    def covariance(self, scatter: Array) -> Array:
        """Of the last fix. A source that states none is judged by a scatter."""
        stated = self.last.covariance
        return stated if is_covariance(stated) else isotropic(scatter) + 0.01 * UNSTATED_FIX_COVARIANCE

    @property
    def skill(self) -> Array:
        """For translation and rotation: 1 while measured motion foretells fixes as well as constant velocity, else less."""
        _, extrapolated, measured = self.residuals + 1e-12
        return np.asarray(np.minimum(extrapolated / measured, self.count > 0) ** 2)

    def drift(self, stamp: int) -> Array:
        """The metres and radians by which measured motion errs until then, if it goes on losing to constant velocity."""
        if len(self.fixes) == 1:
            return np.zeros(2)
        intervals = (stamp - self.last.stamp) / (self.last.stamp - self.fixes[-2].stamp)
        return np.asarray(self.residuals[2] * np.sqrt(1 - self.skill) * intervals)

    def noise(self, fix: Fix) -> Array:
        """A fix's deviation, in metres and radians."""
        return np.asarray(self.scatter + (deviations(fix.covariance) if is_covariance(fix.covariance) else 0))

    def extrapolated(self, stamp: int, smoothly: bool = False) -> Pose:
        """At the velocity between the last two fixes or, `smoothly`, over the baseline."""
        if len(self.fixes) == 1:
            return self.last.map_from_camera
        earlier, last = self.fixes[0 if smoothly else -2], self.last
        share = (stamp - last.stamp) / (last.stamp - earlier.stamp)
        return stepped(last.map_from_camera, share * steps_between(earlier.map_from_camera, last.map_from_camera))

    def reach(self, policy: Policy, stamp: int) -> Array:
        """How far from the extrapolated pose the camera can be."""
        ahead, noise = (stamp - self.last.stamp) / SECOND, policy.sigmas * self.noise(self.last)
        if len(self.fixes) == 1:
            return np.asarray(np.multiply(policy.max_speed, ahead) + noise)
        behind = (self.last.stamp - self.fixes[-2].stamp) / SECOND
        return np.asarray(np.multiply(policy.max_acceleration, ahead * (ahead + behind) / 2) + noise * ahead / behind)
