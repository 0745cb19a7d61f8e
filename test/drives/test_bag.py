import cv2
import numpy as np
import pytest
from bag_making import HEIGHT, START, WIDTH, camera_info, camera_topics, compressed, image, write_bag
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.frame_stream import REORDER_WINDOW, in_rising_order
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera

JPEG = cv2.imencode(".jpg", np.full((HEIGHT, WIDTH), 90, np.uint8))[1]
INFO = {"/camera/camera_info": [camera_info()]}


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3")])
def test_a_bag_opens_as_a_folder_or_a_bare_file(tmp_path, storage, suffix):
    images = [image(START + index, value=index) for index in range(20)]
    folder = write_bag(tmp_path / "bag", {"/camera/image_raw": images, **INFO}, storage)
    for drive in open_drive(folder), open_drive(folder / f"bag.{suffix}"):
        assert drive.camera == Camera(WIDTH, HEIGHT, 50, 51, 31, 23, (-0.1, 0.02, 0, 0, 0))
        assert len(drive) == 20
        assert drive.stamps().tolist() == list(range(START, START + 20))
        assert [(frame.stamp - START, frame.image[0, 0]) for frame in drive.frames()] == [(each, each) for each in range(20)]
        assert [frame.image[0, 0] for frame in drive.frames(only=drive.stamps()[[3, 11]])] == [3, 11]


def test_the_streams_of_one_camera_need_no_option(tmp_path):
    depth = image(START, encoding="16UC1", step=2 * WIDTH)
    topics = {
        "/camera/image_rect": [image(START)],
        "/camera/image_raw/compressed": [compressed(START, JPEG)],
        "/camera/depth/image_rect_raw": [depth],
    }
    path = write_bag(tmp_path / "bag", {**topics, **INFO})
    assert open_drive(path).image_topic == "/camera/image_raw/compressed"
    assert open_drive(path, DriveOptions(image_topic="/camera/image_rect")).camera == Camera(WIDTH, HEIGHT, 45, 46, 30, 22)


def test_several_cameras_are_listed_and_each_gets_its_own_calibration(tmp_path):
    topics = {"/rear/image_raw": [image(START)], "/rear/camera_info": [camera_info(fx=0), camera_info(fx=70)]}
    path = write_bag(tmp_path / "bag", {**camera_topics(), **topics})
    with pytest.raises(PosefusionError, match="several cameras; give --image-topic one of /camera/image_raw, /rear/image_raw"):
        open_drive(path)
    assert open_drive(path, DriveOptions(image_topic="rear/image_raw")).camera.fx == 70
    with pytest.raises(PosefusionError, match="no messages on /front; give --image-topic one of"):
        open_drive(path, DriveOptions(image_topic="/front"))
    with pytest.raises(PosefusionError, match="holds CameraInfo"):
        open_drive(path, DriveOptions(image_topic="/rear/camera_info"))


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        ({}, "no calibration"),
        ({"/camera/camera_info": [camera_info(fx=0)]}, "all zeros"),
        ({"/other/camera_info": [camera_info("other")]}, "no CameraInfo clearly belongs"),
    ],
)
def test_a_calibration_file_mends_a_bag_without_one(tmp_path, topics, message):
    path = write_bag(tmp_path / "bag", {"/camera/image_raw": [image(START)], **topics})
    with pytest.raises(PosefusionError, match=f"{message}.*--calibration"):
        open_drive(path)
    write_calibration(tmp_path / "camera.yaml", Camera(WIDTH, HEIGHT, 60, 60, 30, 20))
    assert open_drive(path, DriveOptions(calibration=str(tmp_path / "camera.yaml"))).camera.fx == 60


def test_bad_stamps_and_a_corrupt_frame_cost_only_themselves(tmp_path, caplog):
    stamps = [0, START, START + 2, START + 1, START + 2, START + 10**15, *range(START + 3, START + 60), START + 5]
    images = [compressed(stamp, b"junk" if stamp == START + 9 else JPEG) for stamp in stamps]
    drive = open_drive(write_bag(tmp_path / "bag", {"/camera/image/compressed": images, **INFO}))
    assert drive.stamps().tolist() == list(range(START, START + 60))
    assert [frame.stamp - START for frame in drive.frames()] == [each for each in range(60) if each != 9]
    assert "left out 4 images" in caplog.text
    assert "corrupt" in caplog.text


@pytest.mark.parametrize("stamp", [0, START])
def test_stamps_that_never_advance_are_refused(tmp_path, stamp):
    with pytest.raises(PosefusionError, match="never advance"):
        list(open_drive(write_bag(tmp_path / "bag", {"/camera/image": [image(stamp)] * 5, **INFO})).frames())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 100), max_size=100))
def test_stamps_come_out_rising_whatever_goes_in(stamps):
    kept = list(in_rising_order((stamp, index) for index, stamp in enumerate(stamps)))
    assert (np.diff([0] + [stamp for stamp, _ in kept]) > 0).all()
    assert all(stamps[index] == stamp for stamp, index in kept)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, REORDER_WINDOW), max_size=100))
def test_no_frame_is_lost_to_a_short_delay(delays):
    stamps = sorted(range(1, len(delays) + 1), key=lambda stamp: stamp + delays[stamp - 1])
    assert [stamp for stamp, _ in in_rising_order((stamp, None) for stamp in stamps)] == sorted(stamps)
