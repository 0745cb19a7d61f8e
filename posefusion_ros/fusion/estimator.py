"""The fusion estimator: one call a frame, and another for an input that comes late."""

from bisect import bisect_left
from pathlib import Path

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Fused, Motion
from posefusion_ros.fusion.memory import Inputs, Memory
from posefusion_ros.fusion.methods import load_method
from posefusion_ros.settings.fusion import MAX_LATENESS, FusionSettings


class Fusion:
    def __init__(self, settings: FusionSettings, site: Path | None = None) -> None:
        self._step = load_method(settings, site).step
        self.reset()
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
        if self._inputs and stamp < self._inputs[-1].stamp - MAX_LATENESS:
            return Fused(self._memories[-1].answer.state)
        index = bisect_left(self._inputs, stamp, key=lambda inputs: inputs.stamp)
        if index == len(self._inputs) or self._inputs[index].stamp != stamp:
            self._inputs.insert(index, Inputs(stamp))
        self._inputs[index] = self._inputs[index].updated(absolute, relative, wheels)
        del self._memories[index + 1 :]
        for inputs in self._inputs[index:]:
            self._memories.append(self._step(self._memories[-1], inputs))
        answer = self._memories[index + 1].answer
        while self._inputs[0].stamp < self._inputs[-1].stamp - MAX_LATENESS:
            del self._inputs[0], self._memories[0]
        return answer
