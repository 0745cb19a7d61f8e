"""Fusion of a whole drive, where a method may take its frames many at a time, or look ahead."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, tee
from pathlib import Path

from posefusion_ros.estimates import Fix, Fused, Motion
from posefusion_ros.fusion.graph.pgo import Pgo
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.memory import UNSTARTED, Memory
from posefusion_ros.fusion.methods import load_method
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.fusion.regression.windows import PoseRegression
from posefusion_ros.fusion.repeats import Shown, watch
from posefusion_ros.settings import FusionSettings


def fuse_frames(settings: FusionSettings, site: Path | None, frames: Iterable[Inputs]) -> Iterator[Fused]:
    """An answer for each frame, given in order of time. Only that of `pgo` depends on later frames."""
    method, policy = load_method(settings, site), Policy.of(settings)
    every, copies = tee(_watched(policy, frames))
    to_fuse = (shown.to_fuse for shown in copies if shown.to_fuse)
    if isinstance(method, PoseRegression) or (isinstance(method, Pgo) and settings.fusion == "pgo"):
        answers = method.run(to_fuse)
    else:
        answers = (memory.answer for memory in islice(accumulate(to_fuse, method.step, initial=Memory()), 1, None))
    answer = UNSTARTED
    for shown in every:
        answer = next(answers) if shown.to_fuse else answer
        yield policy.limited(shown.answer(answer))


def fuse_drive(
    settings: FusionSettings, site: Path | None, estimates: Iterable[tuple[Fix | None, Motion]]
) -> Iterator[tuple[Fix | None, Motion, Fused]]:
    """The same for recorded estimates, each with its answer."""
    estimates, copies = tee(estimates)
    answers = fuse_frames(settings, site, (Inputs(motion.stamp, fix, motion) for fix, motion in copies))
    return ((fix, motion, answer) for (fix, motion), answer in zip(estimates, answers, strict=True))


def _watched(policy: Policy, frames: Iterable[Inputs]) -> Iterator[Shown]:
    shown = None
    for inputs in frames:
        yield (shown := watch(policy, shown, Inputs(inputs.stamp).updated(inputs)))
