"""Reference poses as priors, and what the images reveal about them: their error, clock offset and camera mounting."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.steps import stepped, steps_between
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.structure.priors import Priors, chained

EXACT = 2e-5
"""An error this small, in radians and as a share of the scene's depth, is a hundredth of a pixel."""
ROUGH = 5e-4
"""Past this, in the same units, the error is the references' and not the images' own, and is taken to wander."""
WANDER_SECONDS, MAX_PERSISTENCE = 1.0, 0.9
MEDIAN_LENGTH = 1.54
"""Of a three-dimensional standard normal error."""
STRETCHES = 10
MIN_KEYFRAMES = 30
SIGNIFICANT = 4
SMALLEST_MOUNTING, SMALLEST_DELAY = 4e-4, 1e-3
VELOCITY_SPAN_NS = 50_000_000


class Calibration:
    """One drive's references: the camera at time t is at `reference(t + delay) @ mounting`."""

    def __init__(self, route: Trajectory, stamps: Array) -> None:
        self._route, self.stamps = route, stamps
        self.mounting, self.delay = np.zeros(6), 0.0
        self._velocities = steps_between(self._at(-VELOCITY_SPAN_NS), self._at(VELOCITY_SPAN_NS)) * 0.5e9 / VELOCITY_SPAN_NS

    def poses(self) -> Pose:
        return stepped(self._at(round(self.delay * 1e9)), self.mounting)

    def fit(self, poses: Pose, deviations: Array, units: Array) -> None:
        """Robust least squares. What does not stand out from the references' own wander is left at zero."""
        if len(poses) < MIN_KEYFRAMES:
            return
        slopes = np.dstack([np.tile(np.eye(6), (len(poses), 1, 1)), self._velocities]) / deviations[:, None]
        values = np.append(self.mounting, self.delay)
        errors = steps_between(self.poses(), poses) / deviations
        gaps, damping = errors + slopes @ values, np.diag(np.append(units, 1) ** -2.0)
        weighted = slopes / (1 + (errors**2).sum(1) / 20)[:, None, None]
        normal, pull = np.einsum("nki,nkj->ij", weighted, slopes) + damping, np.einsum("nki,nk->i", weighted, gaps)
        values = np.linalg.solve(normal, pull)
        # Neighbouring errors are alike, so the uncertainty comes from how whole stretches of the drive disagree.
        pulls = np.einsum("nki,nk->ni", weighted, gaps - slopes @ values)
        swings = np.linalg.solve(normal, np.transpose([part.sum(0) for part in np.array_split(pulls, STRETCHES)]))
        least = np.maximum(SIGNIFICANT * np.linalg.norm(swings, axis=1), np.append(SMALLEST_MOUNTING * units, SMALLEST_DELAY))
        real, values = np.abs(values) > least, np.zeros(7)
        values[real] = np.linalg.solve(normal[np.ix_(real, real)], pull[real])
        self.mounting, self.delay = values[:6], float(values[6])

    def _at(self, shift: int) -> Pose:
        """Past the route's ends and in its gaps, the pose stays as it was."""
        poses, known = self._route.at(self.stamps + shift)
        return np.where(known[:, None, None], poses, self._route.at(self.stamps)[0])


class References(Priors):
    def __init__(self, routes: Sequence[Trajectory], stamps: Sequence[Array], depth: float, recorded: bool = True) -> None:
        """`stamps` are each route's keyframes. `recorded` poses have a clock and a mounting of their own."""
        self._numbers = [number for number, own in enumerate(stamps) if len(own)]
        self.calibrations = [Calibration(routes[number], stamps[number]) for number in self._numbers]
        self._units, self._recorded = np.repeat([depth, 1.0], 3), recorded
        self.poses = np.concatenate([calibration.poses() for calibration in self.calibrations])
        self.deviations = 0.01 * self._units
        """The references' error along the six axes of a step."""
        gaps = np.concatenate([np.diff(own / SECOND, prepend=-np.inf) for own in stamps])
        self._persistence = recorded * np.exp(-gaps / WANDER_SECONDS).clip(max=MAX_PERSISTENCE)
        """The share of the error at the keyframe before that each one keeps."""
        self._wanders = False

    @property
    def exact(self) -> bool:
        return bool((self.deviations <= EXACT * self._units).all())

    def equations(self, poses: Pose) -> tuple[sparse.bsr_matrix, Array]:
        """An error that wanders is mostly the one before it again, so only what is new in it counts."""
        kept = self._persistence * self._wanders
        weights = np.tile(np.diag(1 / self.deviations), (len(poses), 1, 1)) / np.sqrt(1 - kept**2)[:, None, None]
        turns = np.zeros((len(poses) - 1, 6, 6))
        turns[:, :3, :3] = turns[:, 3:, 3:] = poses[1:, :3, :3].swapaxes(1, 2) @ poses[:-1, :3, :3]
        rows = chained(weights, -kept[1:, None, None] * weights[1:] @ turns)
        return rows, rows @ steps_between(poses, self.poses).ravel()

    def learn(self, poses: Pose, rotations: bool = True) -> bool:
        """Take the error from how far the images have pulled the poses. Returns whether it is worth solving again.

        Fed back, it shrinks towards zero for exact references and settles at the error of real ones.
        """
        if self._recorded and rotations:
            ends = np.cumsum([len(calibration.stamps) for calibration in self.calibrations])
            for calibration, own in zip(self.calibrations, np.split(poses, ends[:-1]), strict=True):
                calibration.fit(own, self.deviations, self._units)
            self.poses = np.concatenate([calibration.poses() for calibration in self.calibrations])
        lengths, before = np.linalg.norm(steps_between(poses, self.poses).reshape(-1, 2, 3), axis=2), self.deviations
        self.deviations = np.maximum(np.median(lengths, axis=0).repeat(3) / MEDIAN_LENGTH, 0.5 * EXACT * self._units)
        if not rotations:
            self.deviations[3:] = before[3:]
        unsettled = bool(np.abs(np.log(self.deviations / before)).max() > 0.15)
        self._wanders |= not unsettled and bool((self.deviations > ROUGH * self._units).all())
        return unsettled and not self.exact

    def findings(self) -> list[str]:
        """What a user would want to mend, in sentences."""
        metres, radians = self.deviations[::3] * MEDIAN_LENGTH
        lines = (
            []
            if self.exact
            else [f"The images moved the poses by {100 * metres:.1f} cm and {np.degrees(radians):.2f}° (median)."]
        )
        for number, calibration in zip(self._numbers, self.calibrations, strict=True):
            whose = f"Drive {number + 1}'s" if self._numbers != [0] else "The"
            if delay := calibration.delay:
                lines.append(f"{whose} images are stamped {1000 * abs(delay):.0f} ms {'early' if delay > 0 else 'late'}.")
            if calibration.mounting.any():
                shift, turn = 100 * calibration.mounting[:3], np.degrees(calibration.mounting[3:])
                lines.append(
                    f"{whose} camera is {' '.join(f'{cm:.1f}' for cm in shift)} cm and {' '.join(f'{deg:.2f}' for deg in turn)}° "
                    "from its stated mounting, along and about its x, y and z."
                )
        return lines
