"""Encoded and raw pixels as 8-bit grey."""

import cv2
import numpy as np

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array


class SensorDepth:
    """How many bits of one camera's 16-bit pixels are in use. Drivers put 10, 12 and 14-bit data there and don't say so.

    The depth only ever rises, so that a dark frame is not stretched brighter than its neighbours.
    """

    def __init__(self) -> None:
        self._bits = 10

    def to_8_bits(self, image: Array) -> Array:
        if image.dtype == np.uint8:
            return image
        if image.dtype != np.uint16:
            raise PosefusionError(f"the image has {image.dtype} pixels; use the camera's 8 or 16-bit picture")
        used = int(image.max()).bit_length()
        self._bits = max(self._bits, used + used % 2)
        return (image >> (self._bits - 8)).astype(np.uint8)


def decode_grey(encoded: Array, depth: SensorDepth) -> Array:
    """The bytes of a JPEG, PNG or other image file. Grey is asked of the decoder, which then skips the colour planes."""
    # A calibration describes the sensor's rows and columns, so an EXIF rotation must not be applied.
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = cv2.imdecode(encoded, flags)
    except cv2.error:
        image = None
    if image is None:
        raise PosefusionError("the image is corrupt, or not JPEG or PNG; check what wrote it")
    return depth.to_8_bits(image)
