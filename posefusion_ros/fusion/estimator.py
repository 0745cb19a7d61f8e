"""The fusion estimator: one call a frame, and another for an input that comes late."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Fused, Motion, TrackingState
from posefusion_ros.fusion.inputs import UNSTATED_FIX_COVARIANCE
from posefusion_ros.fusion.tracker import Inputs, Memory, Tracker
from posefusion_ros.networks.model_file import Model, find_model
from posefusion_ros.settings import FusionSettings

HISTORY = 2 * SECOND
E = TypeVar("E", Fix, Motion)


class Fusion:
    def __init__(self, settings: FusionSettings, site: Path | None = None) -> None:
        self._step = _pass_through
        self.reset()
        if settings.fusion != "none":
            self._step = Tracker(
                Model(find_model("fusion", settings.fusion_model, site), "fusion", settings.device), settings
            ).step
            # The first calls are slow, so they are made before any frame waits for them.
            for stamp in (0, SECOND):
                self.fuse(stamp, Fix(stamp, np.eye(4)), Motion(stamp, "", np.eye(4)))
            self.reset()

    def reset(self) -> None:
        self._inputs: list[Inputs] = []
        self._memories = [Memory()]
        """One more than the inputs: the memory before each, and the latest."""

    def fuse(
        self, stamp: int, absolute: Fix | None = None, relative: Motion | None = None, wheels: Motion | None = None
    ) -> Fused:
        """The answer for `stamp`. An earlier stamp than the last is folded in, and the frames since are replayed."""
        if self._inputs and stamp < self._inputs[-1].stamp - HISTORY:
            return Fused(self._memories[-1].answer.state)
        index = bisect_left(self._inputs, stamp, key=lambda inputs: inputs.stamp)
        if index == len(self._inputs) or self._inputs[index].stamp != stamp:
            self._inputs.insert(index, Inputs(stamp))
        known = self._inputs[index]
        self._inputs[index] = Inputs(
            stamp, _finite(absolute) or known.absolute, _finite(relative) or known.relative, _finite(wheels) or known.wheels
        )
        del self._memories[index + 1 :]
        for inputs in self._inputs[index:]:
            self._memories.append(self._step(self._memories[-1], inputs))
        answer = self._memories[index + 1].answer
        while self._inputs[0].stamp < self._inputs[-1].stamp - HISTORY:
            del self._inputs[0], self._memories[0]
        return answer


def _finite(estimate: E | None) -> E | None:
    if estimate is None:
        return None
    return (
        estimate
        if np.isfinite(estimate.map_from_camera if isinstance(estimate, Fix) else estimate.epoch_from_camera).all()
        else None
    )


def _pass_through(memory: Memory, inputs: Inputs) -> Memory:
    fix = inputs.absolute
    if fix is None:
        return memory if memory.answer.state is TrackingState.INITIALIZING else Memory(Fused(TrackingState.LOST))
    covariance = UNSTATED_FIX_COVARIANCE if fix.covariance is None else fix.covariance
    return Memory(Fused(TrackingState.TRACKING, replace(fix, covariance=covariance)))
