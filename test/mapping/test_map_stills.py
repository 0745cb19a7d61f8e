"""Stills are linked by likeness alone, which twin aisles have too."""

from functools import partial

import numpy as np
import pytest

from posefusion_ros.geometry.pose import separation
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.survey import Workspace
from posefusion_ros.mapping.unposed.links import MIN_ALIKE_INLIERS, Linker
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.vision.features import extract_features

AISLES = Scenario(site_seed=21, layout="aisles", size=16.0, motion="survey", seconds=64.0, rate=2.5)


def stills(drive, frames):
    for frame in drive.frames(drive.stamps()[frames].tolist()):
        yield Keyframe(frame.stamp, drive.camera, frame.image.copy, partial(extract_features, drive.camera, frame.image))


@pytest.mark.parametrize("twins", [False, True])
def test_stills_of_like_racks_join_only_if_they_are_the_same(twins):
    drive, frames = SimulatedDrive(AISLES), [12, 13, 99, 100] if twins else [12, 13, 14, 15]
    assert (separation(*drive.reference().poses[frames[1:3]])[0] > 5) == twins
    keyframes = list(stills(drive, frames))
    linker = Linker(keyframes, -1 - np.arange(4), Workspace())
    assert len(next(linker.matcher.match([(1, 2)]))) > MIN_ALIKE_INLIERS
    links = linker.by_likeness({}, need_parallax=True)
    assert {(0, 1), (2, 3)} <= set(links)
    assert any(one < 2 <= other for one, other in links) != twins
