"""What is wrong with an image by itself. It only names the cause of a missing pose, and never withholds one."""

import cv2
import numpy as np

from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import Array
from posefusion_ros.vision.blur import edge_width

DARK = 25
"""The grey level that the brighter parts of a lit image pass."""
FLAT = 2.0
"""The standard deviation, in grey levels, that a tile with anything in it passes."""
BLURRED = 8
"""The width of edges in pixels."""
TILES = 8


def is_blank(image: Array) -> bool:
    return bool(cv2.meanStdDev(image)[1].item() < 2 * FLAT)


def image_fault(image: Array) -> Reason | None:
    smooth = cv2.blur(image.astype(np.float32), (3, 3))
    means, squares = (cv2.resize(one, (TILES, TILES), interpolation=cv2.INTER_AREA) for one in (smooth, smooth * smooth))
    if np.percentile(means, 90) < DARK:
        return Reason.DARK
    if (squares - means**2 < FLAT**2).mean() > 0.6:
        return Reason.BLOCKED
    return Reason.BLURRED if max(edge_width(image, span) for span in 16 * np.eye(2)) > BLURRED else None
