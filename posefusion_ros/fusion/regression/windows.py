"""Fusion by a network that regresses a pose from the last N_t fixes and the relative poses of their frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import torch

from posefusion_ros.estimates import Fused
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.memory import Memory, moved_to, pass_through
from posefusion_ros.geometry.pose import Array, Pose, from_quaternion, from_step, invert, to_quaternion, to_step
from posefusion_ros.networks.model_file import Model

FEATURES = 14
OFFLINE_BATCH = 256
SMALLEST_UNITS = np.array([1e-5, 1e-6])


class Windows(NamedTuple):
    """Poses (batch, N_t, 4, 4), the newest last. A window that is not yet full repeats its first frame."""

    absolute: Pose
    relative: Pose


def continues(earlier: Inputs, later: Inputs) -> bool:
    return earlier.relative is not None and later.relative is not None and earlier.relative.epoch == later.relative.epoch


def poses_of(frames: Sequence[Inputs]) -> Windows:
    """The poses (frames, 4, 4) of frames that have a fix."""
    absolute = [frame.absolute.map_from_camera for frame in frames if frame.absolute]
    relative = [frame.relative.epoch_from_camera if frame.relative else np.eye(4) for frame in frames]
    return Windows(np.array(absolute), np.array(relative))


@dataclass(frozen=True)
class PaperHead:
    """In go the map poses and the steps between them, and out comes a map pose, each as a position and a quaternion."""

    centre: Sequence[float]
    spread: float
    stride: float
    outputs = 7

    def encode(self, windows: Windows) -> Array:
        steps = invert(np.concatenate([windows.relative[:, :1], windows.relative[:, :-1]], 1)) @ windows.relative
        orientations, turns = _quaternions(windows.absolute), _quaternions(steps)
        # q and -q are one rotation, and a network would take a change of sign for a jump.
        orientations *= np.where((orientations * orientations[:, -1:]).sum(2, keepdims=True) < 0, -1, 1)
        positions = (windows.absolute[..., :3, 3] - self.centre) / self.spread
        return np.concatenate([positions, orientations, steps[..., :3, 3] / self.stride, turns], 2)

    def decode(self, windows: Windows, features: Array, outputs: Array) -> Pose:
        return from_quaternion(outputs[:, :3] * self.spread + self.centre, outputs[:, 3:])


@dataclass(frozen=True)
class OffsetHead:
    """In goes where each fix, carried on by the flow, puts the camera now, and out comes a step from the newest fix.

    Both are along that fix's axes, in units that the window itself gives, so one model serves every site.
    """

    by_jitter: bool = False
    """The unit is how much the proposals jitter, which is the error that averaging can remove. In the first models it is
    how far they lie apart, which for fine fixes is the flow's drift, and many times the step that is wanted."""
    outputs = 6

    def encode(self, windows: Windows) -> Array:
        absolute, relative = (invert(poses[:, -1:]) @ poses for poses in windows)
        by_fixes, by_flow = (poses[..., :3, 3] - poses[..., :3, 3].mean(1, keepdims=True) for poses in (absolute, relative))
        scales = (by_fixes * by_flow).sum((1, 2)) / ((by_flow**2).sum((1, 2)) + 1e-12)
        relative[..., :3, 3] *= scales.clip(min=0)[:, None, None]
        proposals = to_step(absolute @ invert(relative))
        count, timesteps, _ = proposals.shape
        spreads = np.diff(proposals, min(2, timesteps - 1), 1) / 2 if self.by_jitter else proposals
        units = np.linalg.norm(spreads.reshape(count, -1, 2, 3), axis=3).mean(1, keepdims=True) + SMALLEST_UNITS
        proposals = proposals / units.repeat(3, 2)
        levels = np.log(units / SMALLEST_UNITS).repeat(timesteps, 1) / 4 - 2
        squashed = np.arcsinh(proposals) if self.by_jitter else proposals
        return np.concatenate([squashed, np.tanh(to_step(relative)), levels], 2)

    def units(self, features: Array) -> Array:
        return np.asarray((SMALLEST_UNITS * np.exp(4 * (features[:, -1, -2:] + 2))).repeat(3, 1))

    def decode(self, windows: Windows, features: Array, outputs: Array) -> Pose:
        return np.asarray(windows.absolute[:, -1] @ from_step(outputs * self.units(features)))


def _quaternions(poses: Pose) -> Array:
    quaternions = to_quaternion(poses.reshape(-1, 4, 4)).reshape(*poses.shape[:-2], 4)
    return np.asarray(quaternions * np.where(quaternions[..., 3:] < 0, -1, 1))


class PoseRegression:
    """It answers for the frames that have a fix, and for no others."""

    def __init__(self, model: Model) -> None:
        self._model, self._timesteps = model, model.description["timesteps"]
        self._head = (PaperHead if model.description["head"] == "paper" else OffsetHead)(**model.description["normalization"])

    def step(self, memory: Memory, inputs: Inputs) -> Memory:
        memory = self._gathered(memory, inputs)
        return replace(memory, answer=self._answers([memory])[0])

    def run(self, frames: Iterable[Inputs]) -> Iterator[Fused]:
        """The same answers as `step`, many at a time."""
        gathered = islice(accumulate(frames, self._gathered, initial=Memory()), 1, None)
        while memories := list(islice(gathered, OFFLINE_BATCH)):
            yield from self._answers(memories)

    def _gathered(self, memory: Memory, inputs: Inputs) -> Memory:
        window = memory.window
        if inputs.absolute:
            window = (*window[1:], inputs) if window and continues(window[-1], inputs) else (inputs,) * self._timesteps
        return pass_through(replace(memory, window=window), inputs)

    def _answers(self, memories: Sequence[Memory]) -> list[Fused]:
        if not (frames := [frame for memory in memories if memory.answer.fix for frame in memory.window]):
            return [memory.answer for memory in memories]
        windows = Windows(*(poses.reshape(-1, self._timesteps, 4, 4) for poses in poses_of(frames)))
        features = self._head.encode(windows)
        outputs = self._model(torch.from_numpy(features).float())[0].double().numpy()
        poses = iter(self._head.decode(windows, features, outputs))
        return [moved_to(memory.answer, next(poses)) if memory.answer.fix else memory.answer for memory in memories]
