"""How a camera differs from its calibration, estimated while it is tracked.

Each unknown is exact, slightly off or wrong, and the estimate averages over all those cases by how well each explains the
frames. So a correction is applied only once the frames show it, and until then it widens the covariance.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import COEFFICIENT_COUNTS, Camera, Rectifier
from posefusion_ros.geometry.pose import Array

FOCAL, CENTRE, RADIAL, READOUT, UNKNOWNS = 0, slice(1, 3), 3, 4, 5
"""The focal length's error as a share, the principal point's on the plane z = 1, a first radial coefficient, and the
seconds from the first row to the last."""
WORST_DEVIATIONS = np.array([0.05, 0.015, 0.015, 0.03, 0.02])
MODEL_ERRORS = np.array([0.01, 0.1, 0.1, 0.1, 0.2])
"""The share of each correction that stays in doubt however many frames agree, as the model is of first order."""
GRADES = {1e-4: 0.5, 0.15: 0.4, 1.0: 0.1}
"""Exact, as good as a checkerboard makes it, and wrong: the share of the worst deviation, and its prior probability."""
KNOWN_FOCAL = 0.002
"""The deviation at which the estimate is worth saving."""
VIEWS_REMEMBERED = 30
WOBBLES = 4
MIN_WOBBLE, FIRST_WOBBLE, MAX_WOBBLES = 1e-4, 1e-3, np.array([0.02, 0.003, 0.003, 0.01])
"""Radians. A mast nods far more than it sways or twists."""
WOBBLE_PACE = 0.2
_CASES = np.array(list(product(GRADES.items(), repeat=UNKNOWNS - 1)))
# The principal point's two coordinates share a grade.
_PRIORS = np.eye(UNKNOWNS) / (_CASES[:, None, [0, 1, 1, 2, 3], 0] * WORST_DEVIATIONS) ** 2
_LOG_PRIORS = np.log(_CASES[..., 1]).sum(1) + np.linalg.slogdet(_PRIORS)[1] / 2


@dataclass(frozen=True)
class Lens:
    information: Array = field(default_factory=lambda: np.zeros((UNKNOWNS, UNKNOWNS)))
    weighted_sum: Array = field(default_factory=lambda: np.zeros(UNKNOWNS))
    """With `information`, the normal equations of all frames so far."""
    wobble_variances: Array = field(default_factory=lambda: np.full(WOBBLES, FIRST_WOBBLE**2))
    """Of the turn during a rolling shutter's readout that the velocity does not explain. It is new in every frame."""
    wobble: Array = field(default_factory=lambda: np.zeros(WOBBLES))
    """The latest frame's."""

    @classmethod
    def with_focal_error(cls, error: float) -> "Lens":
        information = np.diag((np.arange(UNKNOWNS) == FOCAL) / KNOWN_FOCAL**2)
        return cls(information, information[FOCAL] * error)

    @property
    def is_known(self) -> bool:
        return bool(self.covariance[FOCAL, FOCAL] <= KNOWN_FOCAL**2)

    @property
    def mean(self) -> Array:
        return self._posterior[0]

    @property
    def covariance(self) -> Array:
        return self._posterior[1]

    @cached_property
    def _posterior(self) -> tuple[Array, Array]:
        covariances = np.linalg.inv(self.information + _PRIORS)
        means = covariances @ self.weighted_sum
        log_odds = _LOG_PRIORS + (means @ self.weighted_sum + np.linalg.slogdet(covariances)[1]) / 2
        weights = np.exp(log_odds - log_odds.max())
        weights /= weights.sum()
        mean = weights @ means
        return mean, np.tensordot(weights, covariances, 1) + (weights * (means - mean).T) @ (means - mean)

    def updated(self, frame: "Lens", novelty: float) -> "Lens":
        """With one more frame. Like views share their errors, so a frame counts by its `novelty`, from 0 to 1."""
        retained = 1 - novelty / VIEWS_REMEMBERED
        return Lens(
            retained * self.information + novelty * frame.information,
            retained * self.weighted_sum + novelty * frame.weighted_sum,
            self.wobble_variances + WOBBLE_PACE * (frame.wobble_variances - self.wobble_variances),
            frame.wobble,
        )

    def focal_excess(self, other: "Lens") -> float:
        """By how much another focal length lies outside three standard deviations of this one."""
        covariance = np.linalg.inv(self.information + _PRIORS[-1])
        apart = abs(covariance[FOCAL] @ self.weighted_sum - other.mean[FOCAL])
        return float(apart - 3 * covariance[FOCAL, FOCAL] ** 0.5)

    def pinhole(self, camera: Camera) -> Camera:
        """The rectified camera with its focal length and principal point corrected."""
        scale, (x, y) = 1 + self.mean[FOCAL], self.mean[CENTRE]
        return replace(
            camera, fx=camera.fx * scale, fy=camera.fy * scale, cx=camera.cx + x * camera.fx, cy=camera.cy + y * camera.fy
        )

    def jacobian(self, plane: Array, skew_rate: Array) -> Array:
        """(N, 2, UNKNOWNS), of points on the plane z = 1 of `pinhole`. `skew_rate` is their shift for a second of readout."""
        jacobian, scale = np.empty((len(plane), 2, UNKNOWNS)), 1 + self.mean[FOCAL]
        jacobian[:, :, FOCAL], jacobian[:, :, CENTRE] = plane / scale, np.eye(2) / scale
        jacobian[:, :, RADIAL] = plane * np.einsum("ni,ni->n", plane, plane).clip(max=4)[:, None]
        jacobian[:, :, READOUT] = skew_rate
        return jacobian

    def calibration(self, camera: Camera) -> Camera:
        """The calibration of the raw images that needs no correction. A lens with no distortion may gain some."""
        if not self.is_known:
            raise PosefusionError("the lens is not known yet; drive on through a mapped place with near and far things in view")
        rectified = Rectifier(camera).pinhole
        pixels = np.mgrid[0:1:15j, 0:1:15j].reshape(2, -1).T * (rectified.width - 1, rectified.height - 1)
        rays = rectified.rays(pixels)
        bent = rays[:, :2] + self.jacobian(rays[:, :2], 0 * pixels)[:, :, RADIAL] * self.mean[RADIAL]
        corrected = self.pinhole(rectified)
        seen = camera.distort(rectified.rays(bent * (corrected.fx, corrected.fy) + (corrected.cx, corrected.cy)))
        coefficients = camera.distortion or (0.0,) * max(COEFFICIENT_COUNTS[camera.model])

        def with_values(values: Array) -> Camera:
            fx, fy, cx, cy, *radial = values.tolist()
            return replace(camera, fx=fx, fy=fy, cx=cx, cy=cy, distortion=(*radial, *coefficients[2:]))

        start = [camera.fx, camera.fy, camera.cx, camera.cy, *coefficients[:2]]
        return with_values(
            least_squares(lambda values: (with_values(values).distort(rays) - seen).ravel(), start, x_scale="jac").x
        )

    def figures(self) -> dict[str, float]:
        return {
            "focal_error_percent": 100 * (1 / (1 + self.mean[FOCAL]) - 1),
            "focal_deviation_percent": 100 * self.covariance[FOCAL, FOCAL] ** 0.5,
            "radial_error": -self.mean[RADIAL],
            "readout_ms": 1000 * self.mean[READOUT],
        }
