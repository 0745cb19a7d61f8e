from array import array
from dataclasses import replace

import cv2
import numpy as np
import pytest
from bag_making import BASE_FROM_OPTICAL, HEIGHT, START, WIDTH, camera_info, compressed, image, make, pose_message
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.drives.images import SensorDepth
from posefusion_ros.drives.messages import camera_from_info, grey_image, pose_of, stamp_of
from posefusion_ros.errors import PosefusionError

ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
# The channels differ so much that swapping any two shows.
RGB = np.dstack([250 - COLUMNS, 60 + 2 * ROWS, COLUMNS]).astype(np.uint8)
GREY = RGB @ [0.299, 0.587, 0.114]
LUMA, CHROMA = GREY.round().astype(np.uint8), np.full((HEIGHT, WIDTH), 7, np.uint8)


def mosaic(pattern):
    channel = np.array(["rgb".index(letter) for letter in pattern]).reshape(2, 2)
    return RGB[ROWS, COLUMNS, channel[ROWS % 2, COLUMNS % 2]]


PATTERNS = ("rggb", "bggr", "gbrg", "grbg")
PIXELS = {
    "mono8": LUMA,
    "8UC1": LUMA,
    "mono16": LUMA.astype("<u2") * 257,
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "rgba8": np.dstack([RGB, CHROMA]),
    "bgra8": np.dstack([RGB[..., ::-1], CHROMA]),
    "rgb16": RGB.astype("<u2") * 257,
    **dict.fromkeys(("yuv422", "uyvy"), np.dstack([CHROMA, LUMA])),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), np.dstack([LUMA, CHROMA])),
    "nv21": np.vstack([LUMA, CHROMA[: HEIGHT // 2]]),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in PATTERNS},
    **{f"bayer_{pattern}16": mosaic(pattern).astype("<u2") * 16 for pattern in PATTERNS},
}


def raw(encoding, pixels, padding=0):
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    return image(START, encoding=encoding, data=rows.ravel(), step=rows.shape[1])


def assert_is_the_picture(grey):
    assert (grey.dtype, grey.shape, grey.flags.c_contiguous) == (np.uint8, (HEIGHT, WIDTH), True)
    assert abs(grey - GREY)[1:-1, 1:-1].max() < 2.5


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", PIXELS)
def test_every_encoding_gives_the_same_grey(encoding, padding):
    assert_is_the_picture(grey_image(raw(encoding, PIXELS[encoding], padding)))


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("order", "<>")
def test_sixteen_bit_images_use_the_whole_range_and_do_not_flicker(bits, order):
    def message(light):
        pixels = (GREY * light * 2 ** (bits - 8)).astype(f"{order}u2")
        return replace(raw("mono16", pixels), is_bigendian=int(order == ">"))

    depth = SensorDepth()
    assert_is_the_picture(grey_image(message(1), depth))
    assert abs(grey_image(message(0.1), depth) - 0.1 * GREY).max() < 1.5


@pytest.mark.parametrize(
    ("label", "pixels"),
    [
        ("jpeg", LUMA),
        ("rgb8; jpeg compressed bgr8", RGB[..., ::-1]),
        ("mono16; png compressed ", LUMA.astype(np.uint16) * 16),
        ("bayer_grbg8; png compressed ", mosaic("grbg")),
        ("bayer_grbg8; jpeg compressed mono8", LUMA),
    ],
)
def test_compressed_images(label, pixels):
    assert_is_the_picture(grey_image(compressed(START, cv2.imencode(".png" if "png" in label else ".jpg", pixels)[1], label)))


JPEG = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 255, (HEIGHT, WIDTH), np.uint8))[1]


@pytest.mark.parametrize(
    "message",
    [
        compressed(START, b""),
        compressed(START, b"not an image"),
        compressed(START, JPEG[:100]),
        image(START, data=np.zeros(100, np.uint8)),
        image(START, data=np.zeros(3 * WIDTH * HEIGHT, np.uint8)),
        image(START, encoding="rgb8"),
        image(START, encoding="h264"),
        image(START, encoding="32FC1", step=4 * WIDTH),
        replace(image(START), height=0),
    ],
)
def test_a_corrupt_image_is_a_plain_error(message):
    with pytest.raises(PosefusionError):
        grey_image(message)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([*PIXELS, "8SC1", "16SC1", "64FC3", "8UC0", ""]), st.integers(0, 5), st.integers(0, 5), st.integers(0, 40))
def test_any_header_gives_an_image_or_a_plain_error(encoding, width, height, step):
    message = replace(
        image(START, encoding=encoding, data=np.ones(height * step, np.uint8), step=step), width=width, height=height
    )
    try:
        grey = grey_image(message)
    except PosefusionError:
        return
    assert (grey.shape, grey.dtype) == ((height, width), np.uint8)


def test_live_messages_are_taken_like_recorded_ones():
    messages = pytest.importorskip("sensor_msgs.msg", reason="needs ROS 2's sensor_msgs")
    live = messages.Image(height=HEIGHT, width=WIDTH, encoding="rgb8", step=3 * WIDTH, data=array("B", RGB.tobytes()))
    assert_is_the_picture(grey_image(live))
    assert_is_the_picture(grey_image(messages.CompressedImage(format="png", data=cv2.imencode(".png", LUMA)[1].tobytes())))
    info = camera_info()
    live_info = messages.CameraInfo(height=HEIGHT, width=WIDTH, distortion_model="plumb_bob", d=info.d.tolist(), k=info.k)
    assert camera_from_info(live_info) == camera_from_info(info)
    with pytest.raises(PosefusionError, match="all zeros"):
        camera_from_info(messages.CameraInfo())


def test_binning_and_a_region_of_interest_keep_rays_on_their_pixels():
    full = replace(camera_info(), width=640, height=480)
    part = camera_from_info(
        replace(full, binning_x=2, binning_y=2, roi=make("sensor_msgs/RegionOfInterest", 10, 20, 200, 300, False))
    )
    assert (part.width, part.height) == (150, 100)
    assert np.allclose(part.rays(np.zeros(2)), camera_from_info(full).rays(np.array([10.5, 20.5])))


@pytest.mark.parametrize("kind", ["PoseStamped", "PoseWithCovarianceStamped", "Odometry", "TransformStamped"])
def test_poses_and_stamps(kind):
    message = pose_message(kind, START, "map", "camera", BASE_FROM_OPTICAL)
    assert stamp_of(message) == START
    assert np.allclose(pose_of(message), BASE_FROM_OPTICAL)


@pytest.mark.parametrize("w", [0.0, np.nan, np.inf, 1e300])
def test_a_bad_pose_is_refused(w):
    message = pose_message("PoseStamped", START, "map", "", np.eye(4))
    message.pose.orientation.w = w
    with pytest.raises(PosefusionError, match="quaternion"):
        pose_of(message)
