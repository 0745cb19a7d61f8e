"""Short-lived landmarks: flow tracks given a depth by the poses they were seen from.

They predict each frame's pose closely enough for patches to lock on, and carry it where no patch is in view.
"""

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, transform
from posefusion_ros.geometry.projection import NEAREST_DEPTH
from posefusion_ros.geometry.resection import Belief, Sightings, resect
from posefusion_ros.relative.flow import MIN_TRACKS, SLOTS, Flow

FLOW_NOISE = 0.2
"""In pixels, from one frame to the next."""
BASELINE_NOISE = 1.0
"""In pixels, over a track's life: drift and the poses' own error."""


class Landmarks:
    def __init__(self, depth: float) -> None:
        self._depth = depth
        self._anchored = np.zeros(SLOTS, bool)
        self._origins, self._rays = np.zeros((2, SLOTS, 3))
        self._guesses = np.full(SLOTS, 1 / depth)

    def forget(self) -> None:
        self._anchored[:] = False

    def follow(self, flow: Flow, previous: Pose, expected: Belief, nearby: Array) -> Belief | None:
        """This frame's pose, with the covariance of the step alone. `nearby` map points lend new tracks a depth."""
        rays = flow.camera.rays(flow.before) @ previous[:3, :3].T
        new = flow.tracked & (flow.fresh | ~self._anchored)
        self._anchored = flow.tracked.copy()
        if new.any():
            self._origins[new], self._rays[new] = previous[:3, 3], rays[new]
            self._guesses[new] = self._borrow_inverse_depths(flow.camera.rays(flow.before[new]), previous, nearby)
        live = np.flatnonzero(flow.tracked)
        inverse_depths, deviations = self._triangulate(live, rays[live], previous, BASELINE_NOISE / flow.camera.fx)
        offsets = rays[live] / inverse_depths[:, None]
        noise = (FLOW_NOISE**2 + 20 * (1 - flow.likeness[live].astype(float))) / flow.camera.fx**2
        seen = flow.camera.rays(flow.after[live])[:, :2]
        spreads = offsets * (deviations / inverse_depths)[:, None]
        sightings = Sightings(previous[:3, 3] + offsets, spreads, seen, noise[:, None, None] * np.eye(2))
        resection = resect(expected, sightings, tolerances=(100, 8, 3, 1.5))
        self._anchored[live[~resection.inliers]] = False
        return resection.belief if resection.inliers.sum() >= MIN_TRACKS else None

    def _borrow_inverse_depths(self, rays: Array, pose: Pose, nearby: Array) -> Array:
        local = transform(np.linalg.inv(pose), nearby)
        local = local[local[:, 2] > NEAREST_DEPTH]
        if not len(local):
            return np.full(len(rays), 1 / self._depth)
        plane = local[:, :2] / local[:, 2:]
        return np.asarray(1 / local[((plane**2).sum(1) - 2 * rays[:, :2] @ plane.T).argmin(1), 2])

    def _triangulate(self, slots: Array, rays: Array, pose: Pose, noise: float) -> tuple[Array, Array]:
        """Inverse depths along `rays`, and their deviations: the first sighting weighed against the borrowed guess."""
        first, baselines = self._rays[slots], pose[:3, 3] - self._origins[slots]

        def across(vectors: Array) -> Array:
            return np.asarray(vectors - first * ((vectors * first).sum(1) / (first * first).sum(1))[:, None])

        lever, parallax = across(baselines), across(rays)
        guesses = self._guesses[slots]
        guess_information = (0.7 * guesses) ** -2
        information = guess_information + (lever * lever).sum(1) / noise**2
        inverse_depths = (guess_information * guesses - (lever * parallax).sum(1) / noise**2) / information
        inverse_depths = inverse_depths.clip(0.02 / self._depth, 50 / self._depth)
        return inverse_depths, information**-0.5 + 0.03 * inverse_depths
