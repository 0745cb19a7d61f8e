"""Hand-eye calibration: the clock offset and the mounting between a drive's reference poses and its camera."""

import numpy as np

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.steps import stepped, steps_between
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.structure.bundle import sum_by
from posefusion_ros.mapping.structure.held_back import (
    MIN_KEYFRAMES,
    STRETCHES,
    least_squares,
    proven_corrections,
    standard_errors,
    stretch_of,
)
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
        """To where the images put the camera, up to a similarity.

        Where their scale and heading drift, one similarity for each stretch gives the surer answer, and is taken.
        """
        if len(poses) < MIN_KEYFRAMES:
            return
        jacobian = np.dstack([np.tile(np.eye(6), (len(poses), 1, 1)), self._velocities])
        columns = np.dstack([jacobian, steps_between(self.poses(), poses) + jacobian @ np.append(self.mounting, self.delay)])
        models = (_moments(columns, poses, pieces, units) for pieces in (1, STRETCHES))
        moments, deviations = min(models, key=lambda model: np.log(standard_errors(model[0], EXPECTED)).sum())
        smallest = np.append(SMALLEST_MOUNTING * units, SMALLEST_DELAY)
        # A turn of the mounting shows as a turn of the whole route, which must move it by more than the positions' own error.
        smallest[3:6] += np.linalg.norm(deviations[:3]) / np.linalg.norm(poses[:, :3, 3].std(0))
        values = proven_corrections(moments, EXPECTED, smallest)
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


def _moments(columns: Array, poses: Pose, pieces: int, units: Array) -> tuple[Array, Array]:
    """Each stretch's, with a similarity eliminated from each of so many pieces; and the deviations that whiten them."""
    residuals, stretch = columns[..., -1], stretch_of(len(poses))
    drifts = [(own, similarity_jacobian(poses[own], poses[own][0, :3, 3])) for own in stretch % pieces == np.c_[:pieces]]
    for _ in range(REWEIGHTS):
        deviations = np.maximum(typical_deviations(residuals), LEAST_NOISE * units)
        weights = (1 / deviations / np.sqrt(1 + ((residuals / deviations) ** 2).sum(1, keepdims=True) / 20))[..., None]
        left = np.vstack([_without(weights[own] * drift, weights[own] * columns[own]) for own, drift in drifts])
        moments = sum_by(stretch, left.swapaxes(1, 2) @ left, STRETCHES)
        residuals = left @ np.append(-least_squares(moments, EXPECTED), 1) / weights[..., 0]
    return moments, deviations


def _without(nuisance: Array, columns: Array) -> Array:
    """The part of each column that the `nuisance` columns do not explain, over all the views' rows."""
    return np.asarray(columns - nuisance @ np.linalg.lstsq(np.concatenate(nuisance), np.concatenate(columns), rcond=None)[0])
