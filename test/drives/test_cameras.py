"""A Site serves other cameras than the one that mapped it."""

import cv2
import pytest
from small_hall import simulate

from posefusion_ros.cli.main import main
from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.evaluation.report import evaluate

LARGE = (3000, 2000)


def enlarged(folder):
    drive = open_drive(folder)
    for frame in drive.frames():
        cv2.imwrite(str(folder / drive.images[frame.stamp]), cv2.resize(frame.image, LARGE))
    write_calibration(folder / "camera.yaml", drive.camera.resized(*LARGE))
    return folder


def errors(site, drive, out):
    assert main(["localize", str(site), str(drive), "--out", str(out)]) == 0
    return evaluate(open_drive(drive), {"found": read_trajectory(out)}).figures["found"]


@pytest.mark.parametrize(
    "camera",
    [{"width": 960, "height": 540, "field_of_view": 85.0, "distortion": -0.1}, {"width": 720, "height": 480, "fisheye": 150.0}],
    ids=["wide", "fisheye"],
)
def test_another_camera_is_localized(site_path, tmp_path, camera):
    drive = simulate(tmp_path / "drive", motion="survey", seconds=2.0, rate=10.0, mount_z=0.9, **camera)
    figures = errors(site_path, drive, tmp_path / "poses.txt")
    assert figures["within_25cm_2deg"] >= 0.7
    assert figures["over_25cm"] == 0


def test_six_megapixels_are_mapped_and_localized(tmp_path):
    survey = enlarged(simulate(tmp_path / "survey", motion="survey", seconds=8.0, rate=3.0, width=720, height=480))
    assert main(["map", str(survey), "--out", str(tmp_path / "site")]) == 0
    small = simulate(tmp_path / "small", motion="survey", seconds=2.0, rate=10.0)
    large = enlarged(simulate(tmp_path / "large", motion="survey", seconds=1.5, rate=10.0, width=720, height=480))
    for drive in (small, large):
        figures = errors(tmp_path / "site", drive, drive / "found.txt")
        assert figures["within_25cm_2deg"] >= 0.7
        assert figures["median_m"] < 0.05
