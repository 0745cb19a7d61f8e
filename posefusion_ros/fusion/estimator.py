"""The fusion estimator: one call a frame, and another for an input that comes late."""

from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Fused, Motion, Reason
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.memory import UNSTARTED, Memory
from posefusion_ros.fusion.methods import load_method
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.fusion.repeats import Shown, watch
from posefusion_ros.geometry.pose import make_pose
from posefusion_ros.settings.fusion import MAX_LATENESS, FusionSettings


class _After(NamedTuple):
    """All that is known after a frame."""

    shown: Shown | None
    memory: Memory
    answer: Fused


class Fusion:
    def __init__(self, settings: FusionSettings, site: Path | None = None) -> None:
        self._method, self._policy = load_method(settings, site), Policy.of(settings)
        self.reset()
        # The first calls are slow, so they are made before any frame waits for them.
        for index in range(2):
            stamp, pose = index * SECOND, make_pose(np.eye(3), (0, 0, index))
            self.fuse(stamp, Fix(stamp, pose), Motion(stamp, "", pose))
        self.reset()

    def reset(self) -> None:
        self._inputs: list[Inputs] = []
        self._history = [_After(None, Memory(), UNSTARTED)]
        """One more than the inputs: what was known before each, and the latest."""

    def fuse(
        self,
        stamp: int,
        absolute: Fix | None = None,
        relative: Motion | None = None,
        wheels: Motion | None = None,
        reason: Reason | None = None,
    ) -> Fused:
        """The answer for `stamp`. An earlier stamp than the last is folded in, and the frames since are replayed.

        `reason` is why the absolute estimator has no fix.
        """
        if self._inputs and stamp < self._inputs[-1].stamp - MAX_LATENESS:
            return Fused(self._history[-1].answer.state, reason=Reason.OVERLOADED)
        index = bisect_left(self._inputs, stamp, key=lambda inputs: inputs.stamp)
        if index == len(self._inputs) or self._inputs[index].stamp != stamp:
            self._inputs.insert(index, Inputs(stamp))
        self._inputs[index] = self._inputs[index].updated(Inputs(stamp, absolute, relative, wheels, reason))
        del self._history[index + 1 :]
        for inputs in self._inputs[index:]:
            self._history.append(self._step(self._history[-1], inputs))
        answer = self._history[index + 1].answer
        while self._inputs[0].stamp < self._inputs[-1].stamp - MAX_LATENESS:
            del self._inputs[0], self._history[0]
        return answer

    def _step(self, before: _After, inputs: Inputs) -> _After:
        shown = watch(self._policy, before.shown, inputs)
        memory = self._method.step(before.memory, shown.to_fuse) if shown.to_fuse else before.memory
        return _After(shown, memory, self._policy.limited(shown.answer(memory.answer)))
