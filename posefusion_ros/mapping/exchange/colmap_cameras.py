"""Cameras in COLMAP's terms. It puts the first pixel's centre at (0.5, 0.5), and this project at (0, 0)."""

from typing import Any

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera

HALF_PIXEL = 0.5
MODELS = {
    **dict.fromkeys(("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV"), ("plumb_bob", 4)),
    **dict.fromkeys(("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE"), ("equidistant", 4)),
    "FULL_OPENCV": ("rational_polynomial", 8),
}
"""Each has the leading coefficients of a model here, in the same order."""


def pinhole_parameters(camera: Camera) -> list[float]:
    return [camera.fx, camera.fy, camera.cx + HALF_PIXEL, camera.cy + HALF_PIXEL]


def camera_from_colmap(camera: Any) -> Camera:
    if camera.model_name not in MODELS:
        raise PosefusionError(f"COLMAP's camera model {camera.model_name} is not supported; run its image_undistorter first")
    model, count = MODELS[camera.model_name]
    distortion = [*camera.params[camera.extra_params_idxs()].tolist(), *[0.0] * count][:count]
    centre = camera.principal_point_x - HALF_PIXEL, camera.principal_point_y - HALF_PIXEL
    return Camera(camera.width, camera.height, camera.focal_length_x, camera.focal_length_y, *centre, tuple(distortion), model)
