"""Dense flow as the usual colour picture."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Rectifier
from posefusion_ros.geometry.pose import Array
from posefusion_ros.relative.lstm.dense_flow import dense_flow, pyramid


def colour_picture(flow: Array) -> Array:
    """BGR: the hue is the direction (red is rightwards) and the saturation is the speed, so white stands still."""
    speed, direction = cv2.cartToPolar(flow[..., 0], flow[..., 1], angleInDegrees=True)
    # A few wild vectors must not wash out the rest, nor a still camera's noise look like motion.
    saturation = (speed / max(float(np.percentile(speed, 95)), 0.5)).clip(max=1)
    return (255 * cv2.cvtColor(cv2.merge([direction, saturation, np.ones_like(speed)]), cv2.COLOR_HSV2BGR)).astype(np.uint8)


def write_flow_pictures(drive: Drive, every: int, folder: Path) -> int:
    """Files named by stamp, each with a frame and the flow from it to the next. Returns their number."""
    pairs, rectify, count = dict(list(pairwise(drive.stamps().tolist()))[::every]), Rectifier(drive.camera), 0
    folder.mkdir()
    for earlier, later in pairwise(drive.frames({*pairs, *pairs.values()})):
        if pairs.get(earlier.stamp) == later.stamp:
            image = rectify(earlier.image)
            colours = colour_picture(dense_flow(pyramid(image), pyramid(rectify(later.image))))
            both = np.hstack([cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), cv2.resize(colours, image.shape[::-1])])
            (folder / f"{earlier.stamp}.png").write_bytes(cv2.imencode(".png", both)[1].tobytes())
            count += 1
    if not count:
        raise PosefusionError(f"{drive.path} has no two readable frames in a row; give a longer drive")
    return count
