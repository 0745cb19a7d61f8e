"""The moving base, the camera on it, and what its wheels believe."""

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, Array, Pose, make_pose
from posefusion_ros.simulation.routes import TICK, Planner
from posefusion_ros.simulation.scenario import Scenario
from posefusion_ros.simulation.scene import Scene

# Sway as (column of x, y, z, yaw, pitch, roll; metres or radians; hertz).
FLOOR_RUMBLE = ((2, 0.001, 3.0), (4, 0.0015, 2.3), (5, 0.0015, 1.7))
SWAY = {
    "steady": (),
    "robot": FLOOR_RUMBLE,
    # Looking from side to side while driving straight gives the map its parallax.
    "survey": (*FLOOR_RUMBLE, (3, 0.65, 0.12)),
    "handheld": (
        *((0, 0.03, 0.8), (1, 0.03, 0.9), (2, 0.025, 1.8), (2, 0.12, 0.12)),
        *((3, 0.45, 0.22), (3, 0.12, 0.6), (4, 0.16, 0.27), (5, 0.1, 0.2)),
        *((axis, size, hertz) for axis in (3, 4, 5) for size, hertz in ((0.025, 1.2), (0.004, 4.0))),
    ),
}


class Vehicle:
    """Times are seconds into the drive. Each kidnap starts a new stretch of route, halfway between two images."""

    def __init__(self, scenario: Scenario, scene: Scene, rng: Generator, obstacles: Array) -> None:
        self._scenario = scenario
        in_room, handheld = scenario.layout == "room", scenario.motion == "handheld"
        height = scenario.mount_z + 0.5 * in_room + handheld * (0.1 if in_room else 0.75)
        angles = scenario.mount_yaw, scenario.mount_pitch + 25 * in_room, scenario.mount_roll
        mounting = Rotation.from_euler("ZYX", angles, degrees=True).as_matrix()
        self.base_from_link = make_pose(mounting, (scenario.mount_x, scenario.mount_y, height))
        self.base_from_camera = self.base_from_link @ BODY_FROM_OPTICAL
        vigour = 1.35 if handheld and scenario.gait == "brisk" else 1
        self._sway = [
            (
                column,
                vigour * size * rng.uniform(0.7, 1.2),
                vigour * 2 * np.pi * hertz * rng.uniform(0.8, 1.25),
                rng.uniform(0, 2 * np.pi),
            )
            for column, size, hertz in SWAY[scenario.motion]
        ]
        overhang = float(np.hypot(scenario.mount_x, scenario.mount_y))
        planner = Planner(scene, rng, obstacles, overhang, scenario.motion, scenario.speed)
        jumps = np.arange(1, scenario.kidnaps + 1) * scenario.frame_count // (scenario.kidnaps + 1)
        self.kidnap_times = (jumps - 0.5) / scenario.rate
        self._stretches: list[CubicSpline] = []
        last = None
        for begin, end in zip([0, *self.kidnap_times], [*self.kidnap_times, scenario.frame_count / scenario.rate], strict=True):
            times = begin + TICK * np.arange((end - begin) // TICK + 3)
            self._stretches.append(CubicSpline(times, planner.route(planner.start(last), len(times))))
            last = self._stretches[-1](end)

    def map_from_base(self, times: Array, stretches: Array | None = None) -> Pose:
        """With `stretches`, the poses as if the robot had stayed on those stretches."""
        state = self._state(times, self.stretch(times) if stretches is None else stretches)
        rotations = Rotation.from_euler("ZYX", state[:, 3:]).as_matrix()
        if self._scenario.motion == "handheld":  # A hand tilts the camera about itself, not about the floor below it.
            state[:, :3] += (0, 0, self.base_from_link[2, 3]) - rotations[:, :, 2] * self.base_from_link[2, 3]
        return make_pose(rotations, state[:, :3])

    def stretch(self, times: Array) -> Array:
        return np.searchsorted(self.kidnap_times, times)

    def odom_from_base(self, times: Array) -> Pose:
        """Planar poses from the identity, at closely spaced times. Wheels feel neither tilt nor a kidnap."""
        stretches = self.stretch(times[:-1])
        before, after = self._state(times[:-1], stretches), self._state(times[1:], stretches)
        moves = ((after - before)[:, :2] @ (1, 1j)) * np.exp(-1j * before[:, 3])
        drift = np.radians(self._scenario.wheel_heading_drift) * abs(moves)
        headings = np.cumsum([0, *(after[:, 3] - before[:, 3] + drift)])
        places = np.cumsum([0, *(moves * (1 + self._scenario.wheel_scale_error) * np.exp(1j * headings[:-1]))])
        rotations = Rotation.from_rotvec(np.outer(headings, (0, 0, 1))).as_matrix()
        return make_pose(rotations, np.column_stack([places.real, places.imag, np.zeros(len(times))]))

    def _state(self, times: Array, stretches: Array) -> Array:
        state, speeds = np.zeros((len(times), 6)), np.zeros(len(times))
        for index in np.unique(stretches):
            chosen, route = stretches == index, self._stretches[index]
            state[np.ix_(chosen, [0, 1, 3])] = route(times[chosen])
            speeds[chosen] = np.linalg.norm(route(times[chosen], 1)[:, :2], axis=1)
        # A robot that stands is still.
        strength = np.tanh(speeds) if self._scenario.motion == "robot" else 1
        for column, size, frequency, phase in self._sway:
            state[:, column] += strength * size * np.sin(frequency * times + phase)
        return state
