"""Short-lived landmarks: flow tracks given a depth by the poses they were seen from.

They predict each frame's pose closely enough for patches to lock on, and carry it where no patch is in view.
"""

from dataclasses import dataclass

import numpy as np

from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.absolute.view import Movers
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert, transform
from posefusion_ros.geometry.projection import NEAREST_DEPTH
from posefusion_ros.geometry.resection import Belief, Sightings, resect
from posefusion_ros.vision.flow import MIN_TRACKS, SLOTS, Flow

FLOW_NOISE = 0.2
"""In pixels, from one frame to the next."""
BASELINE_NOISE = 1.0
"""In pixels, over a track's life: drift and the poses' own error."""
STATIC_REACH = 20
"""A track within this many pixels of a matched patch is on something that has not moved."""
UNPROVEN_VARIANCE = 9
DISSENT_PACE, MOVING = 0.3, 0.25
"""A track is on a mover while the running share of the frames in which it was an outlier passes the second."""
AGREEMENT_PIXELS, AGREEMENT_SHARE = 1.5, 0.2
"""How closely a motion must predict the map's points: the sum of the first, and that share of its tracks' own steps."""


@dataclass(frozen=True)
class RigidMotion:
    """Where the camera is if these tracks lie on the site. The covariance is of the step alone."""

    belief: Belief
    tracks: Array


class Landmarks:
    def __init__(self, depth: float) -> None:
        self._depth = depth
        self._anchored, self._static, self._on_map = np.zeros((3, SLOTS), bool)
        self._dissent = np.zeros(SLOTS)
        self._origins, self._rays = np.zeros((2, SLOTS, 3))
        self._guesses = np.full(SLOTS, 1 / depth)

    def forget(self) -> None:
        self._anchored[:], self._dissent[:] = False, 0

    def movers(self, flow: Flow) -> Movers:
        return Movers(flow.after[flow.tracked], self._dissent[flow.tracked] > MOVING)

    def follow(self, flow: Flow, camera: Camera, previous: Pose, expected: Belief, nearby: Array) -> list[RigidMotion]:
        """The site's likeliest motion, and that of the other tracks if they share one. `nearby` map points lend depths."""
        rays = camera.rays(flow.before) @ previous[:3, :3].T
        new = flow.tracked & (flow.fresh | ~self._anchored)
        self._anchored = flow.tracked.copy()
        borrowed, gaps = self._nearest_map_points(camera.rays(flow.before), previous, nearby)
        self._origins[new], self._rays[new], self._guesses[new] = previous[:3, 3], rays[new], borrowed[new]
        self._on_map = gaps * camera.fx < STATIC_REACH
        self._static = (self._static & ~new) | self._on_map
        self._dissent[flow.fresh] = 0
        self._static &= self._dissent <= MOVING
        live = np.flatnonzero(flow.tracked)
        inverse_depths, deviations = self._triangulate(live, rays[live], previous, BASELINE_NOISE / camera.fx)
        offsets = rays[live] / inverse_depths[:, None]
        noise = (FLOW_NOISE**2 + 20 * (1 - flow.likeness[live].astype(float))) / camera.fx**2
        noise[~self._static[live]] *= UNPROVEN_VARIANCE
        seen = camera.rays(flow.after[live])[:, :2]
        spreads = offsets * (deviations / inverse_depths)[:, None]
        sightings = Sightings(previous[:3, 3] + offsets, spreads, seen, noise[:, None, None] * np.eye(2))
        # A forklift can have more corners than the rest of the view, so those by the map's own points have the first say.
        proven, rest = self._static[live], np.ones(len(live), bool)
        motions: list[RigidMotion] = []
        while rest.sum() >= MIN_TRACKS and len(motions) < 2:
            first = rest & proven if (rest & proven).sum() >= MIN_TRACKS else rest
            rough = resect(expected, sightings[first], (40, 6))[0]
            belief, inliers = resect(expected, sightings[rest], (3, 1.5), rough.map_from_camera)
            if inliers.sum() < MIN_TRACKS:
                break
            motions.append(RigidMotion(belief, np.isin(np.arange(SLOTS), live[rest][inliers])))
            rest[rest] = ~inliers
        return motions

    def settle(self, flow: Flow, motions: list[RigidMotion], match: Match | None) -> None:
        """Note which tracks did not move as the site did. Only the map can say which motion was the site's."""
        agreeing = [one for one in motions if not match or _agrees(one, flow, match)]
        if agreeing:
            dissenting = flow.tracked & ~agreeing[0].tracks
        else:
            dissenting = flow.tracked & ~self._on_map & (motions[0].tracks if motions else False)
        self._dissent[flow.tracked] += DISSENT_PACE * (dissenting - self._dissent)[flow.tracked]
        self._anchored &= ~dissenting

    def _nearest_map_points(self, rays: Array, pose: Pose, nearby: Array) -> tuple[Array, Array]:
        """The inverse depth of the map point nearest to each ray in the image, and its distance there."""
        local = transform(invert(pose), nearby)
        local = local[local[:, 2] > NEAREST_DEPTH]
        if not len(local):
            return np.full(len(rays), 1 / self._depth), np.full(len(rays), np.inf)
        plane = local[:, :2] / local[:, 2:]
        nearest = ((plane**2).sum(1) - 2 * rays[:, :2] @ plane.T).argmin(1)
        return 1 / local[nearest, 2], np.linalg.norm(plane[nearest] - rays[:, :2], axis=1)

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


def _agrees(motion: RigidMotion, flow: Flow, match: Match) -> bool:
    poses = motion.belief.map_from_camera, match.map_from_camera
    predicted, matched = (match.view.camera.project(transform(invert(pose), match.points[::4])) for pose in poses)
    apart, moved = (np.median(np.hypot(*steps.T)) for steps in (predicted - matched, (flow.after - flow.before)[motion.tracks]))
    return bool(apart < AGREEMENT_PIXELS + AGREEMENT_SHARE * moved)
