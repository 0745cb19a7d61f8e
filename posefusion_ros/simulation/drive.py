"""A drive that is rendered on demand."""

from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator

from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose, to_step
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.simulation import conditions
from posefusion_ros.simulation.layouts import build_scene
from posefusion_ros.simulation.optics import Optics, stated_camera
from posefusion_ros.simulation.point_cloud import load_scene
from posefusion_ros.simulation.renderer import Box, Renderer
from posefusion_ros.simulation.scenario import Scenario
from posefusion_ros.simulation.vehicle import Vehicle

__all__ = ["Scenario", "SimulatedDrive"]

FIRST_STAMP = 1_700_000_000 * 10**9
WHEEL_PERIOD_NS = 20_000_000


class SimulatedDrive(Drive):
    """The same scenario gives the same images, in any order and from any number of threads."""

    base_from_camera: Pose

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.path = Path(f"simulated-{scenario.layout}-{scenario.site_seed}-{scenario.drive_seed}")
        self._optics = Optics(scenario)
        self.true_camera = self._optics.camera
        """What takes the images. `camera` is what the drive states, with the scenario's calibration errors."""
        self.camera = stated_camera(self.true_camera, scenario)
        if scenario.point_cloud:
            scene, blocked = load_scene(Path(scenario.point_cloud), 0.25 if scenario.layout == "room" else 1.0)
        else:
            scene, blocked = build_scene(scenario.site_seed, scenario.layout, scenario.size), np.empty((0, 4))
        self.scene = scene
        if scenario.look_alike:
            conditions.furnish_anew(scene, np.random.default_rng([scenario.site_seed, scenario.look_alike]))
        conditions.change_stock(scene, self._random("stock"), scenario.stock_changed)
        scene.light *= scenario.light
        scene.vary_light(self._random("light"), scenario.uneven_light)
        obstacles = [
            blocked,
            conditions.place_absorbers(scene, self._random("absorbers"), scenario.absorbers),
            conditions.place_objects(scene, self._random("objects"), scenario.objects),
        ]
        if scenario.labyrinth:  # It stays where it is from drive to drive.
            obstacles.append(conditions.place_labyrinth(scene, np.random.default_rng(scenario.site_seed)))
        route = f"{scenario.motion} {scenario.route_seed}" if scenario.route_seed else scenario.motion
        self.vehicle = Vehicle(scenario, scene, self._random(route), np.vstack(obstacles))
        self.base_from_camera = self.vehicle.base_from_camera
        steps = np.arange(0, len(self) / scenario.rate + conditions.STEP, conditions.STEP)
        camera_track = (self.vehicle.map_from_base(steps) @ self.base_from_camera)[:, :2, 3]
        self._traffic = conditions.Traffic(scene, self._random("traffic"), scenario.moving_objects, camera_track)
        self._renderer = Renderer(
            scene.fixtures + scene.signs + scene.stock, scene.textures, scene.light, scene.extent, scene.lit_splats()
        )

    def __len__(self) -> int:
        return self.scenario.frame_count

    def stamps(self) -> Array:
        # Whole microseconds, which every text format keeps.
        return FIRST_STAMP + 1000 * np.round(np.arange(len(self)) * 1e6 / self.scenario.rate).astype(np.int64)

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        wanted = None if only is None else set(only)
        return (self.frame(stamp) for stamp in self.stamps().tolist() if wanted is None or stamp in wanted)

    def reference(self) -> Trajectory:
        return Trajectory(self.stamps(), self.base_reference().poses @ self.base_from_camera)

    def base_reference(self, stamps: Array | None = None) -> Trajectory:
        """The true `map_from_base` at these stamps, or else at each image."""
        stamps = self.stamps() if stamps is None else stamps
        return Trajectory(stamps, make_pose(np.eye(3), self.scene.origin) @ self.vehicle.map_from_base(_seconds(stamps)))

    def wheel_odometry(self) -> Trajectory:
        """The drifting `odom_from_base` at 50 Hz, from the first image to the last or just after."""
        stamps = np.arange(FIRST_STAMP, self.stamps()[-1] + WHEEL_PERIOD_NS + 1, WHEEL_PERIOD_NS)
        return Trajectory(stamps, self.vehicle.odom_from_base(_seconds(stamps)))

    def frame(self, stamp: int) -> Frame:
        scenario, canvas, seconds = self.scenario, self._optics.canvas, float(_seconds(stamp))
        if 0 <= seconds - scenario.blackout_start < scenario.blackout_seconds:
            grey = np.full((len(self._optics.turns) * canvas.height, canvas.width), 3, np.float32)
        else:
            middle, velocity, moving = self._instant(seconds)
            turned = ((middle @ turn, (velocity.reshape(2, 3) @ turn[:3, :3]).ravel()) for turn in self._optics.turns)
            grey = np.vstack([self._expose(*view, moving) for view in turned])
        return Frame(stamp, self._optics.record(grey, int(self._random(f"noise {stamp}").integers(2**32))))

    def _expose(self, map_from_canvas: Pose, velocity: Array, moving: list[Box]) -> Array:
        grey, inverse_depth = self._renderer.render(self._optics.canvas, map_from_canvas, moving)
        if self.scenario.exposure:
            grey = self._optics.blur(grey, inverse_depth, velocity * self.scenario.exposure)
        if self.scenario.readout:
            grey = self._optics.shear(grey, inverse_depth, velocity * self.scenario.readout)
        return grey

    @cached_property
    def pinhole(self) -> Camera:
        """The undistorted view, as `Rectifier` makes it from the true calibration."""
        return Rectifier(self.true_camera).pinhole

    def depth(self, stamp: int) -> Array:
        """Metres along the optical axis at the centre of each pixel of `pinhole`."""
        map_from_camera, _, moving = self._instant(float(_seconds(stamp)))
        return self._renderer.depth(self.pinhole, map_from_camera, moving)

    def _instant(self, seconds: float) -> tuple[Pose, Array, list[Box]]:
        """The camera's pose, its mean velocity while the image is taken, and the moving objects."""
        span = max(self.scenario.exposure, self.scenario.readout, 1e-3)
        times = seconds + span * np.array([-0.5, 0, 0.5])
        poses = self.vehicle.map_from_base(times, self.vehicle.stretch(np.full(3, seconds))) @ self.base_from_camera
        return poses[1], to_step(invert(poses[0]) @ poses[2]) / span, self._traffic.boxes(seconds, poses[1, :2, 3])

    def _random(self, purpose: str) -> Generator:
        """A stream for each purpose, so that changing one condition leaves the others as they were."""
        return np.random.default_rng([self.scenario.site_seed, self.scenario.drive_seed, *purpose.encode()])


def _seconds(stamps: Array | int) -> Array:
    return np.asarray((stamps - FIRST_STAMP) / 1e9)
