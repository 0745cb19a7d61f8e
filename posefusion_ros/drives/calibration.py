"""Calibration files in the YAML layout of ROS's camera_calibration."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from posefusion_ros.drives.text_table import read_text
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera


def make_camera(width: int, height: int, matrix: Iterable[float], distortion: Iterable[float], model: str) -> Camera:
    """From the fields that calibration files and CameraInfo share; `matrix` is K, row by row."""
    k = [float(value) for value in matrix]
    if len(k) != 9 or [k[3], k[6], k[7], k[8]] != [0, 0, 0, 1]:
        raise PosefusionError("the camera matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1]; calibrate the camera")
    model = {"": "plumb_bob", "fisheye": "equidistant"}.get(model, model)
    return Camera(width, height, k[0], k[4], k[2], k[5], tuple(float(value) for value in distortion), model)


def rectified_camera(raw: Camera, projection: Iterable[float]) -> Camera:
    """The camera of the images that image_proc has undistorted; `projection` is P, row by row."""
    p = np.array([float(value) for value in projection]).reshape(3, 4)
    return make_camera(raw.width, raw.height, (p[:, :3] if p.any() else raw.matrix).ravel(), (), "")


def read_calibration(path: Path, rectified: bool = False) -> Camera:
    mend = "give a ROS camera YAML file, as camera_calibration writes it"
    try:
        # Every value is read as text: YAML 1.1 would take 0640 for octal and 1e-05 for a word.
        fields = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise PosefusionError(f"{path} is not valid YAML ({' '.join(str(error).split())}); {mend}") from None
    if not isinstance(fields, dict):
        raise PosefusionError(f"{path} holds no calibration; {mend}")
    try:
        size = int(fields["image_width"]), int(fields["image_height"])
        matrix, distortion = _numbers(fields, "camera_matrix"), _numbers(fields, "distortion_coefficients")
        camera = make_camera(*size, matrix, distortion, fields.get("distortion_model", "").lower())
        return rectified_camera(camera, _numbers(fields, "projection_matrix")) if rectified else camera
    except KeyError as error:
        raise PosefusionError(f"{path} has no {error.args[0]}; {mend}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise PosefusionError(f"{path} is not a calibration ({error}); {mend}") from None
    except PosefusionError as error:
        raise PosefusionError(f"{path}: {error}") from None


def _numbers(fields: dict[str, Any], name: str) -> list[float]:
    data, rows, columns = fields[name]["data"], fields[name].get("rows"), fields[name].get("cols")
    # Decimal commas would split each number in two.
    if not isinstance(data, list) or (rows and columns and len(data) != int(rows) * int(columns)):
        raise ValueError(f"the data of {name} is not a list of as many numbers as its rows and cols say")
    return [float(value) for value in data]


def write_calibration(path: Path, camera: Camera) -> None:
    def matrix(values: object) -> dict[str, object]:
        array = np.atleast_2d(np.asarray(values, float))
        return {"rows": array.shape[0], "cols": array.shape[1], "data": array.ravel().tolist()}

    fields = {
        "image_width": int(camera.width),
        "image_height": int(camera.height),
        "camera_name": "camera",
        "camera_matrix": matrix(camera.matrix),
        "distortion_model": camera.model,
        "distortion_coefficients": matrix(camera.distortion or [0] * (5 if camera.model == "plumb_bob" else 0)),
        "rectification_matrix": matrix(np.eye(3)),
        "projection_matrix": matrix(camera.matrix @ np.eye(3, 4)),
    }
    path.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None), encoding="utf-8")
