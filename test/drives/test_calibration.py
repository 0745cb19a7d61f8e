from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from bag_making import camera_topics, pose, write_bag
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.cli.main import main
from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import invert

SAMPLES = Path(__file__).parents[3] / "shared/data/samples/calibration"
ORDINARY = Camera(400, 300, 330, 333, 204, 146, (-0.2, 0.06, 0.001, -0.001, 0))
WIDE = Camera(400, 300, 250, 251, 204, 146, (0.3, 0.02, 0, 0, 0, 0.6, 0.05, 0), "rational_polynomial")
FISHEYE = Camera(400, 300, 150, 151, 204, 146, (0.02, -0.01, 0.002, 0), "equidistant")
KALIBR = """
cam0:
  camera_model: pinhole
  intrinsics: [150, 151, 204, 146]
  distortion_model: equidistant
  distortion_coeffs: [0.02, -0.01, 0.002, 0]
  resolution: [400, 300]
  rostopic: /rear/image_raw
cam1:
  T_cn_cnm1:
  - [1, 0, 0, 0.1]
  camera_model: pinhole
  intrinsics: [330, 333, 204, 146]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.06, 0.001, -0.001]
  resolution: [400, 300]
  rostopic: /camera/image_raw
"""


@pytest.mark.parametrize(
    ("name", "width", "fx", "k1"),
    [
        ("ros.yaml", 640, 1168.68, -1.04482),
        ("opencv.yml", 640, 535.91573, -0.2663726),
        ("kalibr.yaml", 1920, 1404.917, -0.161604),
        ("euroc.yaml", 752, 458.654, -0.2834081),
    ],
)
def test_calibrations_from_other_peoples_tools(name, width, fx, k1):
    if not SAMPLES.exists():
        pytest.skip("the sample calibrations are not beside this checkout")
    camera = read_calibration(SAMPLES / name)
    assert (camera.width, camera.fx, camera.distortion[0], camera.model) == (
        width,
        pytest.approx(fx),
        pytest.approx(k1),
        "plumb_bob",
    )


def store(path, camera, **more):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    fields = {"image_width": 400, "image_height": 300, "cameraMatrix": camera.matrix, "distCoeffs": np.array([camera.distortion])}
    for name, value in (fields | more).items():
        storage.write(name, value)
    storage.release()
    return path


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("camera", [ORDINARY, WIDE, FISHEYE])
def test_what_opencv_itself_stores(tmp_path, camera, suffix):
    assert read_calibration(store(tmp_path / f"lens.{suffix}", camera, fisheye_model=int(camera is FISHEYE))) == camera


def test_four_coefficients_of_no_model_are_not_guessed(tmp_path):
    with pytest.raises(PosefusionError, match="may be a fisheye's"):
        read_calibration(store(tmp_path / "lens.yml", FISHEYE))


def test_a_kalibr_chain_gives_the_camera_that_is_named_or_recorded(tmp_path):
    chain = tmp_path / "camchain.yaml"
    chain.write_text(KALIBR)
    assert read_calibration(chain, camera_name="cam0") == FISHEYE
    assert open_drive(write_bag(tmp_path / "bag", camera_topics()), DriveOptions(calibration=str(chain))).camera.fx == 330
    with pytest.raises(PosefusionError, match="give --camera-name one of cam0, cam1"):
        read_calibration(chain)
    chain.write_text(KALIBR.replace("pinhole", "omni"))
    with pytest.raises(PosefusionError, match="'omni' is not supported"):
        read_calibration(chain, camera_name="cam0")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from([ORDINARY, WIDE, FISHEYE, replace(FISHEYE, distortion=())]), st.floats(0, 399), st.floats(0, 299))
def test_a_pixels_bearing_is_seen_at_that_pixel(camera, u, v):
    assert camera.distort(camera.bearings(np.array([u, v]))) == pytest.approx([u, v], abs=0.01)


def test_the_fisheye_is_opencvs_and_sees_behind_itself():
    point = np.array([[[1.5, -0.7, 1.0]]])
    expected = cv2.fisheye.projectPoints(point, np.zeros(3), np.zeros(3), FISHEYE.matrix, np.array(FISHEYE.distortion))[0]
    assert np.allclose(FISHEYE.distort(point), expected)
    assert FISHEYE.bearings(np.zeros(2))[2] < 0


def photograph(folder, camera, tilt=0.5, count=10):
    """A board of 8x6 squares, ray-traced through the lens at twice the resolution."""
    folder.mkdir()
    large = camera.resized(2 * camera.width, 2 * camera.height)
    rays = large.bearings(np.dstack(np.meshgrid(np.arange(large.width), np.arange(large.height)))).astype(np.float32)
    for index, around in enumerate(np.linspace(0, 2 * np.pi, count, endpoint=False)):
        aside = camera.bearings(np.array([200 + 85 * np.cos(around), 150 + 55 * np.sin(around)])) * camera.fx / 19
        board_from_camera = invert(pose(*aside, tilt * np.cos(2 * around + 1), tilt * np.sin(3 * around), 0.2 * np.sin(around)))
        turned, origin = rays @ board_from_camera[:3, :3].T.astype(np.float32), board_from_camera[:3, 3]
        reach = -origin[2] / turned[..., 2]
        x, y = origin[0] + reach * turned[..., 0], origin[1] + reach * turned[..., 1]
        is_black = (reach > 0) & (abs(x) < 4) & (abs(y) < 3) & ((np.floor(x) + np.floor(y)) % 2 == 0)
        image = cv2.GaussianBlur(np.where(is_black, 30, 220).astype(np.uint8), (0, 0), 1.2)
        cv2.imwrite(str(folder / f"{index}.png"), cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return str(folder)


@pytest.mark.parametrize("camera", [ORDINARY, WIDE, FISHEYE], ids=lambda camera: camera.model)
def test_calibrate_recovers_the_lens(tmp_path, camera):
    images, out = photograph(tmp_path / "boards", camera), tmp_path / "camera.yaml"
    assert main(["calibrate", images, "--board", "7x5", "--model", camera.model, "--out", str(out)]) == 0
    found = read_calibration(out)
    assert found.model == camera.model
    assert [found.fx, found.fy] == pytest.approx([camera.fx, camera.fy], rel=0.005)
    pixels = np.array([[200, 150], [70, 80], [330, 220]])
    # A shift of the centre is nearly a turn of the camera, so boards tell it less well than the shape of the lens.
    shifts = found.distort(camera.bearings(pixels)) - pixels
    assert abs(shifts[0]).max() < 3
    assert abs(shifts - shifts[0]).max() < 0.7


@pytest.mark.parametrize(
    ("board", "message"), [("7x5", "faces the same way"), ("8x6", "0 of the 7 images"), ("7", "such as 9x6")]
)
def test_calibrate_refuses_what_leaves_the_lens_open(tmp_path, capsys, board, message):
    images = photograph(tmp_path / "boards", replace(ORDINARY, distortion=()), tilt=0, count=7)
    assert main(["calibrate", images, "--board", board, "--out", str(tmp_path / "camera.yaml")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "camera.yaml").exists()
