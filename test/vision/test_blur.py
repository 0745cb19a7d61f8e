import cv2
import numpy as np
import pytest

from posefusion_ros.vision.blur import find_streak, without_streak


def cartons():
    random, image = np.random.default_rng(0), np.full((480, 640), 110, np.uint8)
    for corner in random.integers(0, 640, (400, 2)):
        cv2.rectangle(image, corner.tolist(), (corner + random.integers(8, 60, 2)).tolist(), int(random.integers(20, 235)), -1)
    return cv2.GaussianBlur(image, (0, 0), 0.8)


@pytest.mark.parametrize("streak", [(15, 0), (12, -9), (5, 14)])
def test_a_streak_is_found_and_undone(streak):
    sharp, shares = cartons(), (np.arange(41) + 0.5) / 41 - 0.5
    moved = [cv2.getRectSubPix(sharp, (640, 480), tuple((319.5, 239.5) + share * np.array(streak))) for share in shares]
    blurred = np.mean(moved, 0).round().astype(np.uint8)
    found = find_streak(blurred)
    assert found * np.sign(found @ streak) == pytest.approx(streak, abs=1)
    before, after = (
        cv2.norm(image[60:-60, 60:-60], sharp[60:-60, 60:-60]) for image in (blurred, without_streak(blurred, found))
    )
    assert after < 0.7 * before


def test_a_sharp_or_a_small_image_has_none():
    assert find_streak(cartons()) is None and find_streak(cartons()[:100]) is None
