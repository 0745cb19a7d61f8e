"""What lies between the ideal picture and the recorded one: motion blur, the lens and the sensor."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, make_pose
from posefusion_ros.simulation import raster
from posefusion_ros.simulation.scenario import Scenario

SOFTNESS = 0.55
"""Standard deviation of the lens's blur, in pixels."""
MOST_BLUR_PASSES = 6
FISHEYE_K1, FISHEYE_MARGIN = -0.01, np.radians(5)
CUBE_TURNS = Rotation.from_euler("YX", [(0, 0), (90, 0), (-90, 0), (0, 90), (0, -90)], degrees=True).as_matrix()


class Optics:
    """`camera` is the calibration of the recorded images; `canvas` is the pinhole to render, which covers all they show.

    No pinhole covers a fisheye, so its canvas is rendered once for each of `turns`, and the pictures are stacked.
    """

    def __init__(self, scenario: Scenario) -> None:
        width, height = scenario.width, scenario.height
        focal = round(width / 2 / float(np.tan(np.radians(scenario.field_of_view) / 2)), 3)
        # Off-centre and not quite square, like a real camera, so that code which assumes otherwise shows an error.
        self.camera = self.canvas = Camera(width, height, focal, round(focal * 1.003, 3), width * 0.504, height * 0.492)
        self._noise, self._amplification = scenario.noise, scenario.low_light
        self._lens: Array | None = None
        self.turns = [np.eye(4)]
        """`camera_from_canvas`."""
        if scenario.fisheye:
            self._fit_fisheye(np.radians(scenario.fisheye))
        elif scenario.distortion:
            self._bend(scenario.distortion)
        self._grid = np.mgrid[: self.canvas.height, : self.canvas.width][::-1].astype(np.float32)
        self.row_delays = self._grid[1, :, 0] / self.canvas.height - 0.5
        """When each row of the canvas is read, as a share of the readout from the stamp."""
        self._tilt_motion = self._image_motion(np.zeros_like(self._grid[0]), np.array([0, 0, 0, 1, 0, 0]))

    def _fit_fisheye(self, field_of_view: float) -> None:
        ideal, half = self.camera, field_of_view / 2
        focal = round(float(ideal.width / 2 / (half + FISHEYE_K1 * half**3)), 3)
        self.camera = replace(
            ideal, fx=focal, fy=round(focal * 1.003, 3), distortion=(FISHEYE_K1, 0.0, 0.0, 0.0), model="equidistant"
        )
        side = 2 * round(1.05 * focal) + 1
        self.canvas = Camera(side, side, focal, focal, side // 2, side // 2)
        rays = self.camera.bearings(np.dstack(np.meshgrid(np.arange(ideal.width), np.arange(ideal.height))))
        lit = np.nan_to_num(rays[..., 2], nan=-1) > np.cos(half + FISHEYE_MARGIN)
        used, faces = np.unique((rays[lit] @ CUBE_TURNS[:, :, 2].T).argmax(1), return_inverse=True)
        self.turns = list(make_pose(CUBE_TURNS[used], np.zeros((len(used), 3))))
        pixels = self.canvas.project(np.einsum("ni,nij->nj", rays[lit], CUBE_TURNS[used][faces]))
        self._lens = np.full((2, ideal.height, ideal.width), -9, np.float32)
        self._lens[:, lit] = pixels[:, 0], pixels[:, 1] + side * faces

    def _bend(self, share: float) -> None:
        ideal = self.camera
        bent = ideal.rays(np.dstack(np.meshgrid(np.arange(ideal.width), np.arange(ideal.height))))[..., :2]
        radii = np.linalg.norm(bent, axis=-1, keepdims=True)
        straight = np.linspace(0, radii.max() / (1 + share), 4096)
        k1 = float(share / straight[-1] ** 2)
        stretch = 1 + k1 * straight**2
        pixels = bent / np.interp(radii, straight * stretch, stretch) * (ideal.fx, ideal.fy)
        origin = np.floor(pixels.min(axis=(0, 1))) - 1
        width, height = map(int, pixels.max(axis=(0, 1)) - origin + 3)
        self.camera = Camera(ideal.width, ideal.height, ideal.fx, ideal.fy, ideal.cx, ideal.cy, (k1, 0.0, 0.0, 0.0, 0.0))
        self.canvas = Camera(width, height, ideal.fx, ideal.fy, -origin[0], -origin[1])
        self._lens = np.moveaxis(pixels - origin, -1, 0).astype(np.float32, order="C")

    def blur(self, grey: Array, inverse_depth: Array, step: Array) -> Array:
        """Smear each pixel along its path while the camera makes `step`, half before the image's stamp and half after."""
        flow = self._image_motion(inverse_depth, step)
        longest = np.quantile(np.hypot(*flow[:, ::16, ::16]), 0.95)
        # Each pass averages two copies half as far apart as the last, so n passes spread 2**n copies evenly.
        for index in range(min(MOST_BLUR_PASSES, int(np.log2(max(longest, 1))))):
            ahead, behind = (
                _resample(grey, [cv2.scaleAdd(flow[axis], sign * 0.5 ** (index + 2), self._grid[axis]) for axis in (0, 1)])
                for sign in (1, -1)
            )
            grey = cv2.addWeighted(ahead, 0.5, behind, 0.5, 0)
        return grey

    def shear(self, grey: Array, inverse_depth: Array, step: Array, tilts: Array | None = None) -> Array:
        """A rolling shutter: the camera makes `step` between the first row and the last, and the stamp is the middle row's.

        `tilts` are radians by which it is tipped up besides, while each row is read.
        """
        flow = self._image_motion(inverse_depth, step)
        flow *= self.row_delays[:, None]
        if tilts is not None:
            flow += self._tilt_motion * tilts.astype(np.float32)[:, None]
        return _resample(grey, np.subtract(self._grid, flow, out=flow))

    def _image_motion(self, inverse_depth: Array, step: Array) -> Array:
        canvas = self.canvas
        intrinsics = np.array([canvas.fx, canvas.fy, canvas.cx, canvas.cy], np.float32)
        return np.asarray(raster.image_motion(inverse_depth, intrinsics, step.astype(np.float32)))

    def record(self, grey: Array, seed: int) -> Array:
        grey = cv2.GaussianBlur(grey, (3, 3), SOFTNESS, borderType=cv2.BORDER_REPLICATE)
        if self._lens is not None:
            # Outside a fisheye's image circle it is black.
            grey = cv2.remap(grey, self._lens[0], self._lens[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_CONSTANT)
        return np.asarray(raster.digitize(grey, float(self._noise), float(self._amplification), seed))


def stated_camera(true: Camera, scenario: Scenario) -> Camera:
    """The calibration that the drive gives out, with the scenario's errors."""
    distortion = true.distortion
    if scenario.distortion_error:
        k1, *others = distortion or (0.0,) * 5
        corner = np.hypot(true.width / true.fx, true.height / true.fy) / 2
        distortion = (k1 + float(scenario.distortion_error / corner**2), *others)
    zoom, cx, cy = 1 + scenario.focal_error, true.cx + scenario.centre_error_x, true.cy + scenario.centre_error_y
    return replace(true, fx=true.fx * zoom, fy=true.fy * zoom, cx=cx, cy=cy, distortion=distortion)


def _resample(grey: Array, places: Array | list[Array]) -> Array:
    return cv2.remap(grey, places[0], places[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
