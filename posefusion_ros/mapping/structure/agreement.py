"""How well a set of poses, held fixed, agrees with the images."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, separation
from posefusion_ros.geometry.resection import INLIER_SIGMAS
from posefusion_ros.geometry.steps import stepped
from posefusion_ros.mapping.structure.bundle import Bundle, Linearized, refine_points, sum_by

CLOSE_FIT = 1.15
"""Of the reprojection error that the images leave on their own. A wrong lens or pose model gains this much by bending."""
MAX_WORKABLE_ERROR = INLIER_SIGMAS / 2
"""A median reprojection error, in standard deviations, past which a good share of the sightings are lost as outliers."""
CLEARLY_BETTER = 0.5
STRETCHES, HELD_BACK_EVERY, MIN_SIGHTINGS = 20, 4, 15
TOLERANCES = (50, 20, 6, 2)


@dataclass(frozen=True)
class Agreement:
    bundle: Bundle
    adjusted: Pose
    """Where the images put the keyframes. The bundle's points are placed for these."""
    held: Pose
    depth: float

    @cached_property
    def error(self) -> float:
        """The median reprojection error with the poses held, in standard deviations."""
        return float(np.median(self.placed.errors(self.held)))

    @cached_property
    def least_error(self) -> float:
        return float(np.median(self.bundle.errors(self.adjusted)))

    @property
    def excess(self) -> float:
        """The variance that holding the poses adds."""
        return self.error**2 - self.least_error**2

    @property
    def fits(self) -> bool:
        return self.fits_as_closely(self.placed)

    def fits_as_closely(self, bundle: Bundle) -> bool:
        """Whether a bundle fits the held poses about as the images fit their own."""
        return bool(np.median(bundle.errors(self.held)) <= CLOSE_FIT * self.least_error)

    @property
    def favours_holding(self) -> bool:
        """Whether the held map works, and places keyframes that it has not seen far nearer to their poses than the images do.

        Poses that are wrong contradict each other, and place those keyframes as badly as that. Poses that the images leave
        only by drifting do not.
        """
        if self.fits or self.error > MAX_WORKABLE_ERROR:
            return self.fits
        views, resected = self._resected()
        placed, moved = (self._distance(poses[views], self.held[views]) for poses in (resected, self.adjusted))
        return placed < CLEARLY_BETTER * moved

    @cached_property
    def placed(self) -> Bundle:
        """The bundle, with its points placed for the held poses."""
        return refine_points(self.bundle.carried(self.adjusted, self.held), self.held, TOLERANCES)[0]

    def _resected(self) -> tuple[Array, Pose]:
        """Which keyframes are held back, and the poses with those placed by the points of the others."""
        bundle, poses = self.placed, self.held
        # Whole stretches, as a keyframe's neighbours share an error that wanders slowly.
        held_back = bundle.view * STRETCHES // len(poses) % HELD_BACK_EVERY == 1
        rest = refine_points(bundle.keep(~held_back), poses, TOLERANCES[1:])[0]
        bundle = replace(bundle, points=rest.points).keep(held_back & (rest.view_counts()[bundle.point] >= 3))
        for tolerance in TOLERANCES:
            system = Linearized(bundle, poses, tolerance)
            information = sum_by(bundle.view, system.pose_jacobian.swapaxes(1, 2) @ system.pose_jacobian, len(poses))
            steps = np.linalg.solve(information + 1e-3 * np.eye(6), system.pose_gradient(system.residuals, len(poses)))
            poses = stepped(poses, steps[..., 0])
        return np.bincount(bundle.view, minlength=len(poses)) >= MIN_SIGHTINGS, poses

    def _distance(self, poses: Pose, others: Pose) -> float:
        metres, radians = separation(poses, others)
        return float(np.median(metres + self.depth * radians)) if len(poses) else np.inf
