"""Hand-eye calibration: the clock offset and the mounting between a drive's reference poses and its camera."""

import numpy as np

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.steps import stepped, steps_between
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.structure.held_back import MIN_KEYFRAMES, STRETCHES, least_squares, proven_corrections
from posefusion_ros.mapping.structure.priors import similarity_jacobian, typical_deviations

EXPECTED = np.array([0.3, 0.3, 0.3, 0.1, 0.1, 0.1, 0.1])
"""The prior deviations of the mounting, in metres and radians, and of the delay in seconds."""
SMALLEST_MOUNTING, SMALLEST_DELAY = 4e-4, 1e-3
"""In radians and as a share of the scene's depth, which is a fifth of a pixel; and in seconds."""
LEAST_NOISE = 1e-4
"""Of a pose from images, in the mounting's units."""
REWEIGHTS = 4
VELOCITY_SPAN_NS = 50_000_000


class HandEye:
    """The camera at time t is at `reference(t + delay) @ mounting`."""

    def __init__(self, route: Trajectory, stamps: Array) -> None:
        self._route, self.stamps = route, stamps
        self.reset()
        span = 2 * VELOCITY_SPAN_NS / SECOND
        self._velocities = steps_between(self._at(-VELOCITY_SPAN_NS), self._at(VELOCITY_SPAN_NS)) / span

    def reset(self) -> None:
        self.mounting, self.delay = np.zeros(6), 0.0

    def poses(self) -> Pose:
        return stepped(self._at(round(self.delay * SECOND)), self.mounting)

    def fit(self, poses: Pose, units: Array) -> None:
        """To where the images put the camera. Their scale and heading drift, so each stretch has a similarity of its own."""
        if len(poses) < MIN_KEYFRAMES:
            return
        jacobian = np.dstack([np.tile(np.eye(6), (len(poses), 1, 1)), self._velocities])
        residuals = steps_between(self.poses(), poses)
        columns = np.dstack([jacobian, residuals + jacobian @ np.append(self.mounting, self.delay)])
        stretches = np.array_split(np.arange(len(poses)), STRETCHES)
        drifts = [similarity_jacobian(poses[own], poses[own[0], :3, 3]) for own in stretches]
        for _ in range(REWEIGHTS):
            deviations = np.maximum(typical_deviations(residuals), LEAST_NOISE * units)
            weights = (1 / deviations / np.sqrt(1 + ((residuals / deviations) ** 2).sum(1, keepdims=True) / 20))[..., None]
            left = [
                _without(weights[own] * drift, weights[own] * columns[own]) for own, drift in zip(stretches, drifts, strict=True)
            ]
            moments = np.array([rows.T @ rows for rows in left])
            residuals = (np.vstack(left) @ np.append(-least_squares(moments, EXPECTED), 1)).reshape(-1, 6) / weights[..., 0]
        values = proven_corrections(moments, EXPECTED, np.append(SMALLEST_MOUNTING * units, SMALLEST_DELAY))
        self.mounting, self.delay = values[:6], float(values[6])

    def findings(self, whose: str) -> list[str]:
        lines = []
        if self.delay:
            lines.append(f"{whose} images are stamped {1000 * abs(self.delay):.0f} ms {'early' if self.delay > 0 else 'late'}.")
        if self.mounting.any():
            shift, turn = 100 * self.mounting[:3], np.degrees(self.mounting[3:])
            lines.append(
                f"{whose} camera is {' '.join(f'{cm:.1f}' for cm in shift)} cm and {' '.join(f'{deg:.2f}' for deg in turn)}° "
                "from its stated mounting, along and about its x, y and z."
            )
        return lines

    def _at(self, shift: int) -> Pose:
        """Past the route's ends and in its gaps, the pose stays as it was."""
        poses, known = self._route.at(self.stamps + shift)
        return np.where(known[:, None, None], poses, self._route.at(self.stamps)[0])


def _without(nuisance: Array, columns: Array) -> Array:
    """The part of each column that the `nuisance` columns do not explain, with all the views' rows stacked."""
    nuisance, columns = np.vstack(nuisance), np.vstack(columns)
    return np.asarray(columns - nuisance @ np.linalg.lstsq(nuisance, columns, rcond=None)[0])
