"""Metres for the flow's unit of length.

One camera sees only translation over depth. The floor's sliding texture gives the camera's height in that unit, and the
survey gives it in metres. But this camera may be carried higher, or look at a desk, so a histogram filter weighs height
and scale together, and asks too whether the tracks lie as far away as the survey saw things, and the speed is usual.
"""

import math

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, so3_log
from posefusion_ros.geometry.projection import unit
from posefusion_ros.relative.gru.network import FIRST_DEPTH
from posefusion_ros.relative.scale.floor import LOG_HEIGHTS, SHRINK, floor_fit, shrunk
from posefusion_ros.relative.scale.habits import LOG_RISES, SWAY_SECONDS, Gait, Pace, bell
from posefusion_ros.relative.scale.surveyed import LOG_SCALES, STEP, Surveyed, smoothed
from posefusion_ros.vision.flow import Flow

PERIOD = 0.199
"""Seconds between measurements."""
FLOOR_WEIGHT, CARRIED_FLOOR_WEIGHT, RANGE_WEIGHT, PACE_WEIGHT = 0.4, 0.65, 0.02, 0.2
"""Neighbouring blocks, tracks and frames share their errors, so each counts for less than one."""
DRIFT, UNSURE_DRIFT = 0.04, 0.5
"""Of the unit's logarithm in a second: while the depths are known, and while they are not."""
LOSSES, UNSURE_LOSSES = 0.03, 12.0
"""How often in a second the unit is lost altogether, likewise."""
RISE_SECONDS = 2.0
"""Evidence for a height fades in this time, or a long view of a low shelf would pass for the floor."""
LAG = 0.05
"""The scale follows its estimate this many seconds behind."""
MAX_OVER_DEPTHS = 0.9
"""The scale's logarithm is at most so far above the one that puts the present scene at the Site's typical depth."""


class ScaleFilter:
    """Logarithms of scales are counted from the one that puts an epoch's first scene at the Site's typical depth."""

    def __init__(self, surveyed: Surveyed) -> None:
        self._surveyed, self._origin = surveyed, surveyed.depth / FIRST_DEPTH
        self._gait, self._pace = Gait(surveyed), Pace(surveyed)
        self._belief = self._gait.rises * bell(LOG_SCALES, 0, 1)
        self.begin(np.zeros((SHRINK, SHRINK), np.uint8))

    def begin(self, image: Array) -> None:
        """A new epoch has a new unit, but the same camera."""
        self._estimate = self._followed = self._elapsed = self._sureness = 0.0
        self._image, self._moved, self._up = shrunk(image), np.eye(4), np.zeros(3)

    def advance(self, flow: Flow, step: Pose, depths: Array) -> float:
        """Metres for each unit of this step. `depths` (SLOTS, 2) are the tracks' inverse depths and their information."""
        known = depths[:, 1] > 0
        depths = depths[known]
        by_depth = float(np.log(FIRST_DEPTH * depths[:, 0]).sum()) / len(depths)
        self._moved, self._elapsed = self._moved @ step, self._elapsed + flow.interval
        if self._elapsed >= PERIOD:
            self._measure(flow, flow.camera.rays(flow.after[known]), depths, by_depth)
        # Gaps of a few percent are mostly noise, and close more slowly.
        gap = self._estimate - self._followed
        self._followed += gap * abs(gap) / (abs(gap) + 0.06) * min(flow.interval / LAG, 1)
        # The network's unit can collapse within a few frames while the camera turns on the spot. Its depths show it at once.
        scale = self._origin * math.exp(min(self._followed, by_depth + MAX_OVER_DEPTHS))
        units = math.hypot(*step[:3, 3]) / flow.interval + 1e-9
        return self._pace.without_leap(scale * units, flow.interval) / units

    def _measure(self, flow: Flow, rays: Array, depths: Array, by_depth: float) -> None:
        image, rotation, surveyed, seconds = shrunk(flow.image), self._moved[:3, :3], self._surveyed, self._elapsed
        # A swaying camera is tilted as the survey's was only on average.
        self._up = math.exp(-seconds / SWAY_SECONDS) * self._up @ rotation + surveyed.up
        # A depth that is known to a tenth counts half.
        up, sureness = unit(self._up), 1 - 100 / (100 + depths[:, 1] * depths[:, 0] ** 2)
        log_metres = math.log(self._origin * math.hypot(*self._moved[:3, 3]) + 1e-9) + LOG_SCALES
        log_speeds = log_metres - math.log(seconds)
        usual, rises = self._pace.chances(log_speeds), self._gait.rises
        self._gait.see(so3_log(rotation), seconds)
        self._age(float(sureness.mean()), bell(LOG_SCALES, min(max(by_depth, -3), 3), 0.5) * usual**2, rises)

        floor = floor_fit(self._image, image, flow.camera, self._moved, up)
        floor *= FLOOR_WEIGHT + self._gait.carried * (CARRIED_FLOOR_WEIGHT - FLOOR_WEIGHT)
        fit = np.interp(math.log(surveyed.height) + LOG_RISES - log_metres, LOG_HEIGHTS, floor) + (
            RANGE_WEIGHT * surveyed.range_fit(self._origin * rays / depths[:, :1], up, sureness)
            + PACE_WEIGHT * self._sureness * np.log(usual)
        )
        belief = self._belief * np.exp(fit - fit.max()) + 1e-30
        self._belief = belief / belief.sum()
        chances = self._belief.sum(0)
        self._estimate = float(chances @ LOG_SCALES)
        if chances @ (LOG_SCALES - self._estimate) ** 2 < 0.2**2:
            self._pace.see(float(chances @ log_speeds), seconds)
        self._image, self._moved, self._elapsed = image, np.eye(4), 0.0

    def _age(self, sureness: float, anew: Array, earlier_rises: Array) -> None:
        """Without parallax the depths grow unsure, and the unit drifts or is lost. It is then drawn from `anew`."""
        doubt, self._sureness, seconds = 1 - min(sureness, self._sureness), sureness, self._elapsed
        bins = math.sqrt(seconds * (DRIFT**2 + UNSURE_DRIFT**2 * doubt**4)) / STEP
        # A kernel under half a bin wide spreads nothing, so a share of the belief is spread by half a bin instead.
        belief = _mixed(self._belief, smoothed(self._belief, max(bins, 0.5)), 4 * bins**2)
        forgotten = abs(self._gait.rises - earlier_rises).sum() / 2 + seconds / RISE_SECONDS
        belief = _mixed(belief, self._gait.rises * belief.sum(0), forgotten)
        lost = seconds * (LOSSES + UNSURE_LOSSES * doubt**8)
        self._belief = _mixed(belief, belief.sum(1, keepdims=True) * anew / anew.sum(), lost)


def _mixed(belief: Array, other: Array, share: float) -> Array:
    return np.asarray(belief + min(share, 1) * (other - belief)).clip(min=0)
