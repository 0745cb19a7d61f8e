"""What to expect of this camera before any cue is weighed: how high it is held, and how fast it goes."""

import math

import numpy as np
from scipy.special import expit

from posefusion_ros.geometry.pose import Array
from posefusion_ros.relative.scale.surveyed import Surveyed

LOG_RISES = 0.15 * np.arange(-5, 9)[:, None]
"""The heights that are weighed, over the survey's."""
CARRIED_HEIGHT = 1.4
CARRIED_SWAY = 0.12
"""Radians a second of pitch and roll. Wheels give a tenth of this, and walking twice as much."""
SWAY_SECONDS, CRUISE_SECONDS = 4.0, 8.0
"""How long each is remembered."""


def bell(values: Array, middle: float, spread: float) -> Array:
    heights = np.exp(-0.5 * ((values - middle) / spread) ** 2)
    return np.asarray(heights / heights.sum())


class Gait:
    """A camera that sways is carried. One that does not is most likely mounted as the survey's was."""

    def __init__(self, surveyed: Surveyed) -> None:
        self._up, self._log_sways, self._count = surveyed.up, 0.0, 0.0
        self._mounted = 0.98 * (LOG_RISES == 0) + 0.02 * bell(LOG_RISES, 0.2, 0.6)
        self._held = 0.8 * bell(LOG_RISES, math.log(CARRIED_HEIGHT / surveyed.height), 0.25) + 0.2 * bell(LOG_RISES, 0, 0.3)
        if surveyed.carried:
            self._held = 0.9 * bell(LOG_RISES, 0, 0.1) + 0.1 * bell(LOG_RISES, 0, 0.6)
        self.carried = 0.0
        """The chance of that."""

    @property
    def rises(self) -> Array:
        """The chance of each of LOG_RISES."""
        return np.asarray(self.carried * self._held + (1 - self.carried) * self._mounted)

    def see(self, turn: Array, seconds: float) -> None:
        sway, kept = math.sqrt(max(turn @ turn - (turn @ self._up) ** 2, 0)) / seconds, math.exp(-seconds / SWAY_SECONDS)
        self._log_sways, self._count = kept * self._log_sways + math.log(sway / CARRIED_SWAY + 0.01), kept * self._count + 1
        self.carried = float(expit(4 * self._log_sways / self._count))


class Pace:
    """The usual speed: the survey's at first, and then the one that was measured."""

    def __init__(self, surveyed: Surveyed) -> None:
        self._log_cruise, self._recent = math.log(surveyed.speed), max(surveyed.speed, 1.0)

    def chances(self, log_speeds: Array) -> Array:
        """Near the usual speed, with the long tails of Student's t, or anywhere below it."""
        over = log_speeds - self._log_cruise
        return np.asarray((1 + over**2 / 0.75) ** -2 + 0.05 * expit(-4 * over))

    def see(self, log_speed: float, seconds: float) -> None:
        # Stops and turns on the spot say nothing of it.
        if log_speed > self._log_cruise - 1:
            self._log_cruise += (log_speed - self._log_cruise) * seconds / CRUISE_SECONDS

    def without_leap(self, speed: float, seconds: float) -> float:
        """No vehicle gains speed at once. Where it seems to, the unit has jumped, and the next measurement comes too late."""
        speed = min(speed, 1.2 * self._recent + 0.1)
        memory = 0.5 if speed > self._recent else CRUISE_SECONDS
        self._recent = max(self._recent + (speed - self._recent) * min(seconds / memory, 1), 0.5)
        return speed
