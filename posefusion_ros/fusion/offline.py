"""Fusion of a whole drive, where a method may take its frames many at a time, or look ahead."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, islice, tee
from pathlib import Path

from posefusion_ros.estimates import Fix, Fused, Motion
from posefusion_ros.fusion.graph.pgo import Pgo
from posefusion_ros.fusion.memory import Inputs, Memory
from posefusion_ros.fusion.methods import load_method
from posefusion_ros.fusion.regression.windows import PoseRegression
from posefusion_ros.settings import FusionSettings


def fuse_drive(
    settings: FusionSettings, site: Path | None, estimates: Iterable[tuple[Fix | None, Motion]]
) -> Iterator[tuple[Fix | None, Motion, Fused]]:
    """Each frame's estimates, given in order of time, with its answer. Only that of `pgo` depends on later frames."""
    method, (estimates, copies) = load_method(settings, site), tee(estimates)
    frames = (Inputs(motion.stamp).updated(fix, motion) for fix, motion in copies)
    if isinstance(method, PoseRegression) or (isinstance(method, Pgo) and settings.fusion == "pgo"):
        answers = method.run(frames)
    else:
        answers = (memory.answer for memory in islice(accumulate(frames, method.step, initial=Memory()), 1, None))
    return ((fix, motion, answer) for (fix, motion), answer in zip(estimates, answers, strict=True))
