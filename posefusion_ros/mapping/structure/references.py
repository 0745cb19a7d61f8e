"""Reference poses as priors, and what the images reveal about them: their error, clock offset and camera mounting."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.steps import steps_between
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.structure.hand_eye import HandEye
from posefusion_ros.mapping.structure.priors import MEDIAN_LENGTH, Priors, chained, typical_deviations

EXACT = 2e-5
"""An error this small, in radians and as a share of the scene's depth, is a hundredth of a pixel."""
ROUGH = 5e-4
"""Past this, in the same units, the error is the references' and not the images' own, and is taken to wander."""
WANDER_SECONDS, MAX_PERSISTENCE = 1.0, 0.9


class References(Priors):
    def __init__(self, routes: Sequence[Trajectory], stamps: Sequence[Array], depth: float, recorded: bool = True) -> None:
        """`stamps` are each route's keyframes. `recorded` poses have a clock and a mounting of their own."""
        self._numbers = [number for number, own in enumerate(stamps) if len(own)]
        self.hand_eyes = [HandEye(routes[number], stamps[number]) for number in self._numbers]
        self._units, self._recorded = np.repeat([depth, 1.0], 3), recorded
        gaps = np.concatenate([np.diff(own / SECOND, prepend=-np.inf) for own in stamps])
        self._persistence = recorded * np.exp(-gaps / WANDER_SECONDS).clip(max=MAX_PERSISTENCE)
        """The share of the error at the keyframe before that each one keeps."""
        self.given = self._corrected()
        self.reset()

    def reset(self, held: bool = False) -> None:
        """Back to the poses as they were given."""
        for hand_eye in self.hand_eyes:
            hand_eye.reset()
        self.poses, self.held, self._wanders = self.given, held, False
        self.deviations = 0.01 * self._units
        """How far the images move the poses, along the six axes of a step."""
        self.stiffness = 1.0
        """A factor on the references' weight, for images that drift by more than their noise explains."""

    def equations(self, poses: Pose) -> tuple[sparse.bsr_matrix, Array]:
        """An error that wanders is mostly the one before it again, so only what is new in it counts."""
        kept = self._persistence * self._wanders
        weights = np.diag(self.stiffness / self.deviations) / np.sqrt(1 - kept**2)[:, None, None]
        turns = np.zeros((len(poses) - 1, 6, 6))
        turns[:, :3, :3] = turns[:, 3:, 3:] = poses[1:, :3, :3].swapaxes(1, 2) @ poses[:-1, :3, :3]
        jacobian = chained(weights, -kept[1:, None, None] * weights[1:] @ turns)
        return jacobian, jacobian @ steps_between(poses, self.poses).ravel()

    def learn(self, poses: Pose, rotations: bool = True) -> bool:
        """Fed back, the deviations shrink towards zero for exact references and settle for others, or for images that drift."""
        if self.stiffness > 1:
            return False
        if self._recorded and rotations:
            ends = np.cumsum([len(hand_eye.stamps) for hand_eye in self.hand_eyes])
            for hand_eye, own in zip(self.hand_eyes, np.split(poses, ends[:-1]), strict=True):
                hand_eye.fit(own, self._units)
            self.poses = self._corrected()
        before = self.deviations
        self.deviations = np.maximum(typical_deviations(steps_between(poses, self.poses)), 0.5 * EXACT * self._units)
        if not rotations:
            self.deviations[3:] = before[3:]
        self.held = bool((self.deviations <= EXACT * self._units).all())
        unsettled = bool(np.abs(np.log(self.deviations / before)).max() > 0.15)
        self._wanders |= not unsettled and bool((self.deviations > ROUGH * self._units).all())
        return unsettled and not self.held

    def findings(self, poses: Pose) -> list[str]:
        """What a user would want to mend, in sentences. `poses` are the finished map's."""
        metres, radians = typical_deviations(steps_between(poses, self.poses))[::3] * MEDIAN_LENGTH
        moved = f"The images moved the poses by {100 * metres:.1f} cm and {np.degrees(radians):.2f}° (median)."
        lines = [] if self.held else [moved]
        for number, hand_eye in zip(self._numbers, self.hand_eyes, strict=True):
            lines += hand_eye.findings(f"Drive {number + 1}'s" if self._numbers != [0] else "The")
        return lines

    def _corrected(self) -> Pose:
        return np.concatenate([hand_eye.poses() for hand_eye in self.hand_eyes])
