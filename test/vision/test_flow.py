"""The flow between frames, and what it makes of repeated, frozen and troubled images."""

import cv2
import numpy as np
import pytest

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.vision.flow import FlowTracker
from posefusion_ros.vision.frame import Frame

CAMERA, PERIOD = Camera(320, 240, 300, 300, 160, 120), 40_000_000
_NOISE = np.random.default_rng(0).normal(size=(240, 640))
WALL = 110 + 100 * cv2.GaussianBlur(_NOISE, (0, 0), 2) + 300 * cv2.GaussianBlur(_NOISE[::-1], (0, 0), 7)


def filmed(shift, noise=0.0, seed=0):
    view = cv2.warpAffine(WALL, np.array([[1, 0, -shift], [0, 1, 0]], float), (320, 240))
    return np.random.default_rng(seed).normal(view, noise).clip(0, 255).round().astype(np.uint8)


def flows(images):
    tracker = FlowTracker(CAMERA)
    return [tracker.track(Frame(PERIOD * index, image)) for index, image in enumerate(images)]


def test_the_flow_breaks_at_the_start_and_when_time_runs_back():
    tracker = FlowTracker(CAMERA)
    assert [tracker.track(Frame(PERIOD * tick, filmed(shift))).broken for tick, shift in ((0, 0), (1, 2), (0, 4))] == [1, 0, 1]


def test_a_short_repeat_shows_no_motion_and_the_next_frame_spans_it():
    *_, repeat, following = flows(map(filmed, (0, 2, 4, 4, 8)))
    assert repeat.repeated and not repeat.broken and repeat.speed == 0
    assert not following.repeated and following.interval == pytest.approx(0.08) and following.speed == pytest.approx(50, abs=1)


@pytest.mark.parametrize("shifts", [(0,), (0, 4, 7, 9, 9.6)], ids=["from the start", "after braking"])
def test_a_parked_camera_with_no_noise_is_not_frozen(shifts):
    found = flows(map(filmed, (*shifts, *[shifts[-1]] * 40, shifts[-1] + 1)))
    assert all(found) and not found[-1].broken


@pytest.mark.parametrize("step, noise", [(2, 0), (0.2, 0), (0, 2)], ids=["moving", "creeping", "a noisy sensor, parked"])
def test_a_frozen_camera_is_caught(step, noise):
    images = [filmed(step * index, noise, index) for index in range(5)]
    found = flows(images + images[-1:] * 10)
    assert all(found[:6]) and not any(found[8:])


_ROWS = np.arange(240)[:, None]
_DOTS = cv2.GaussianBlur(1000.0 * (np.random.default_rng(1).random((240, 320)) < 0.008), (0, 0), 1.3)
LIGHTS = {
    "flicker": lambda image, index: image * (1 + 0.4 * np.sin(_ROWS / 25 + 2.2 * index)),
    "exposure": lambda image, index: image * (0.5, 2.0)[index % 2],
    "dots": lambda image, index: 0.8 * image + _DOTS,
}


@pytest.mark.parametrize("light", LIGHTS)
def test_the_flow_follows_the_scene_and_not_the_light(light):
    found = flows(LIGHTS[light](filmed(3 * index), index).clip(0, 255).astype(np.uint8) for index in range(16))
    assert not any(flow.broken for flow in found[1:])
    assert [flow.speed for flow in found[8:]] == pytest.approx([75] * 8, rel=0.15)


def test_an_image_with_no_dots_is_left_as_it_is():
    assert (flows([filmed(0)])[0].image == filmed(0)).all()
