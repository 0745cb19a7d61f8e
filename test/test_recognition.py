"""A place is accepted only on evidence that repeating structure cannot give."""

from dataclasses import replace

import numpy as np
import pytest

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.geometry.pose import separation
from posefusion_ros.mapping.builder import build_site
from posefusion_ros.relative.flow import FlowTracker
from posefusion_ros.settings import AbsoluteSettings, MapSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive

SURVEY = Scenario(site_seed=5, layout="aisles", size=12.0, motion="survey", seconds=90.0, rate=3.0)


@pytest.fixture(scope="module")
def aisles():
    return build_site([SimulatedDrive(SURVEY)], MapSettings(keyframe_spacing=0.2))


def test_a_cold_start_never_picks_a_twin_aisle(aisles):
    """The survey is thin and most views hold only bare, repeating wall, so few of them can be placed at all."""
    drive = SimulatedDrive(replace(SURVEY, drive_seed=2, motion="robot", seconds=40.0, rate=1.0, stock_changed=0.3, kidnaps=9))
    localizer, errors = MapLocalizer(aisles, AbsoluteSettings()), []
    for frame, truth in zip(drive.frames(), drive.reference().poses, strict=True):
        localizer.forget()
        if fix := localizer.locate(FlowTracker(drive.camera).track(frame)):
            errors.append(separation(fix.map_from_camera, truth)[0])
    assert len(errors) >= 3
    assert np.max(errors) < 0.1
