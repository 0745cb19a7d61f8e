"""Calibration files: ROS's camera YAML, OpenCV's FileStorage, Kalibr's camchain and EuRoC's sensor.yaml."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from posefusion_ros.drives.listing import first_bytes
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import COEFFICIENT_COUNTS, Camera
from posefusion_ros.text_files import MAX_YAML_BYTES, read_text, read_yaml

MODEL_NAMES = {
    **dict.fromkeys(("", "none", "radtan", "radial-tangential"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "equi", "kannala_brandt"), "equidistant"),
}
# OpenCV's samples and tutorials each name the fields their own way. Case and underscores don't count.
SPELLINGS = {
    "camera_matrix": ("k", "intrinsicmatrix", "mtx"),
    "distortion_coefficients": ("distortioncoeffs", "distcoeffs", "distcoeff", "d", "dist"),
    "image_width": ("width",),
    "image_height": ("height",),
    "resolution": ("cameraresolution", "imagesize"),
}


def make_camera(width: int, height: int, matrix: Iterable[float], distortion: Iterable[float], model: str) -> Camera:
    """From the fields that calibration files and CameraInfo share; `matrix` is K, row by row."""
    k, coefficients = [float(value) for value in matrix], [float(value) for value in distortion]
    if len(k) != 9 or [k[3], k[6], k[7], k[8]] != [0, 0, 0, 1]:
        raise PosefusionError("the camera matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1]; calibrate the camera")
    model = MODEL_NAMES.get(model, model)
    if model == "plumb_bob" and any(coefficients[5:]):
        model = "rational_polynomial"
    most = max(COEFFICIENT_COUNTS.get(model, (0,)))
    if not any(coefficients[most:]):  # Drivers pad them to a fixed length.
        del coefficients[most:]
    return Camera(width, height, k[0], k[4], k[2], k[5], tuple(coefficients), model)


def rectified_camera(raw: Camera, projection: Iterable[float]) -> Camera:
    """The camera of the images that image_proc has undistorted; `projection` is P, row by row."""
    p = np.array([float(value) for value in projection]).reshape(3, 4)
    return make_camera(raw.width, raw.height, (p[:, :3] if p.any() else raw.matrix).ravel(), (), "")


def read_calibration(path: Path, rectified: bool = False, camera_name: str = "") -> Camera:
    """Of a file with several cameras, `camera_name` picks one by its name or its image topic."""
    mend = "give a calibration as ROS's camera_calibration, OpenCV's FileStorage or Kalibr writes it"
    fields = _read_xml(path) if b"<opencv_storage" in first_bytes(path) else read_yaml(path)
    if not isinstance(fields, dict):
        raise PosefusionError(f"{path} holds no calibration; {mend}")
    try:
        fields = _one_camera(fields, camera_name)
        camera = _from_intrinsics(fields) if _get(fields, "intrinsics") else _from_matrix(fields)
        # Only ROS's files tell the rectified camera; any other was made from the very stream that it is given with.
        has_projection = rectified and _get(fields, "projection_matrix")
        return rectified_camera(camera, numbers_of(fields, "projection_matrix")) if has_projection else camera
    except KeyError as error:
        raise PosefusionError(f"{path} has no {error.args[0]}; {mend}") from None
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise PosefusionError(f"{path} is not a calibration ({error}); {mend}") from None
    except PosefusionError as error:
        raise PosefusionError(f"{path}: {error}") from None


def _one_camera(fields: dict[str, Any], wanted: str) -> dict[str, Any]:
    cameras = {name: each for name, each in fields.items() if isinstance(each, dict) and "intrinsics" in each}
    for name, camera in cameras.items():
        topics = (topic.removesuffix("/compressed").strip("/") for topic in (wanted, camera.get("rostopic", "")))
        if len(cameras) == 1 or wanted == name or (wanted and len(set(topics)) == 1):
            return camera
    if cameras:
        raise PosefusionError(f"there are several cameras; give --camera-name one of {', '.join(cameras)}")
    return fields


def _from_intrinsics(fields: dict[str, Any]) -> Camera:
    kind, intrinsics = (_get(fields, "camera_model") or "pinhole").lower(), numbers_of(fields, "intrinsics")
    if kind != "pinhole":
        raise PosefusionError(f"the camera model {kind!r} is not supported; calibrate as pinhole-radtan or pinhole-equi")
    if len(intrinsics) != 4:
        raise ValueError("intrinsics is not [fu, fv, cu, cv]")
    fx, fy, cx, cy = intrinsics
    model = (_get(fields, "distortion_model") or "").lower()
    distortion = [] if model == "none" else numbers_of(fields, "distortion_coefficients")
    if model in ("radtan", "radial-tangential") and len(distortion) > 5:
        raise ValueError(f"{model} does not have {len(distortion)} coefficients")
    return make_camera(*_size(fields), (fx, 0, cx, 0, fy, cy, 0, 0, 1), distortion, model)


def _from_matrix(fields: dict[str, Any]) -> Camera:
    size, matrix, distortion = _size(fields), numbers_of(fields, "camera_matrix"), numbers_of(fields, "distortion_coefficients")
    model = (
        _get(fields, "distortion_model") or {"0": "plumb_bob", "1": "fisheye"}.get(_get(fields, "fisheye_model"), "")
    ).lower()
    if not model and len(distortion) == 4 and any(distortion) and not _get(fields, "projection_matrix"):
        raise PosefusionError(
            "four distortion coefficients may be a fisheye's or an ordinary lens's; "
            "add the line `distortion_model: equidistant` or `distortion_model: plumb_bob`"
        )
    return make_camera(*size, matrix, distortion, model)


def _size(fields: dict[str, Any]) -> tuple[int, int]:
    if _get(fields, "resolution"):
        width, height = numbers_of(fields, "resolution")
    elif _get(fields, "image_width") and _get(fields, "image_height"):
        width, height = float(_get(fields, "image_width")), float(_get(fields, "image_height"))
    else:
        raise KeyError("image_width and image_height")
    if width % 1 or height % 1:
        raise ValueError(f"{width} by {height} is not a size in whole pixels")
    return int(width), int(height)


def _get(fields: dict[str, Any], name: str) -> Any:
    plain = {key.lower().replace("_", ""): value for key, value in fields.items()}
    return next((plain[each] for each in (name.lower().replace("_", ""), *SPELLINGS.get(name, ())) if each in plain), None)


def numbers_of(fields: dict[str, Any], name: str) -> list[float]:
    """A list, a list of rows, or a matrix with `rows`, `cols` and `data`."""
    data, count = _get(fields, name), None
    if data is None:
        raise KeyError(name)
    if isinstance(data, dict):
        count = int(data["rows"]) * int(data["cols"]) if "rows" in data and "cols" in data else None
        data = data["data"]
    if not isinstance(data, list) or len(data) > 16 or any(isinstance(row, list) and len(row) > 16 for row in data):
        raise ValueError(f"{name} is not a short list of numbers")
    values = [float(value) for row in data for value in (row if isinstance(row, list) else [row])]
    if count not in (None, len(values)):  # Decimal commas would split each number in two.
        raise ValueError(f"the data of {name} is not a list of as many numbers as its rows and cols say")
    return values


def _read_xml(path: Path) -> dict[str, Any]:
    def value(element: ElementTree.Element) -> Any:
        words = (element.text or "").replace('"', "").split()
        return words[0] if len(words) == 1 else words

    try:
        root = ElementTree.fromstring(read_text(path, MAX_YAML_BYTES).strip())
    except ElementTree.ParseError as error:
        raise PosefusionError(f"{path} is not valid XML ({error}); correct it there") from None
    return {field.tag: {part.tag: value(part) for part in field} or value(field) for field in root}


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
        "distortion_coefficients": matrix(camera.distortion or [0] * {"plumb_bob": 5, "equidistant": 4}.get(camera.model, 0)),
        "rectification_matrix": matrix(np.eye(3)),
        "projection_matrix": matrix(camera.matrix @ np.eye(3, 4)),
    }
    path.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None), encoding="utf-8")
