"""A rolling shutter shears the image of a moving camera. Its readout time is learned from the matches."""

import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import project

MAX_READOUT = 0.05
RETAINED = 0.998
MIN_SIGHTINGS = 40


def skew_per_second(camera: Camera, map_from_camera: Pose, points: Array, velocity: Array) -> Array:
    """How far each point is displaced on the plane z = 1, for each second of readout. The stamp is the middle row's."""
    plane, by_step = project((points - map_from_camera[:3, 3]) @ map_from_camera[:3, :3])
    rows = ((plane[:, 1] * camera.fy + camera.cy) / camera.height - 0.5).clip(-1, 1)
    return np.asarray((by_step.reshape(-1, 6) @ velocity).reshape(-1, 2) * rows[:, None])


class Shutter:
    def __init__(self) -> None:
        self.readout = 0.0
        self._information = 0.005**-2

    def learn(self, camera: Camera, map_from_camera: Pose, points: Array, seen: Array, velocity: Array) -> None:
        """From sightings that are already corrected by the present `readout`."""
        if len(points) < MIN_SIGHTINGS:
            return
        plane, by_step = project((points - map_from_camera[:3, 3]) @ map_from_camera[:3, :3])
        rows = by_step.reshape(-1, 6)
        columns = np.column_stack([skew_per_second(camera, map_from_camera, points, velocity).ravel(), (seen - plane).ravel()])
        # Only what a change of pose cannot explain says anything about the shutter.
        skew, errors = (columns - rows @ np.linalg.solve(rows.T @ rows + 1e-9 * np.eye(6), rows.T @ columns)).T
        # Sightings share much of their error, so together they count as ten.
        precision = 10 / (errors @ errors + len(errors) * (0.1 / camera.fx) ** 2)
        self._information = RETAINED * self._information + precision * skew @ skew + 1
        self.readout = float(np.clip(self.readout + precision * skew @ errors / self._information, -MAX_READOUT, MAX_READOUT))
