"""A drive that is rendered on demand."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator

from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, make_pose, separation, to_step
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.simulation import conditions, decoys
from posefusion_ros.simulation.camera_faults import CameraFaults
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
        self._obstacles = np.vstack(obstacles)
        self.vehicle = Vehicle(scenario, scene, self._random(route), self._obstacles)
        self.base_from_camera = self.vehicle.base_from_camera
        steps = np.arange(0, len(self) / scenario.rate + conditions.STEP, conditions.STEP)
        views = self.vehicle.map_from_base(steps) @ self.base_from_camera
        self._traffic = conditions.Traffic(scene, self._random("traffic"), scenario.moving_objects, views[:, :2, 3])
        self._place_decoys(views)
        self._renderer = self._still_renderer()
        canvas, stamps = self._optics.canvas, self.stamps()
        self._faults = CameraFaults(scenario, (len(self._optics.turns) * canvas.height, canvas.width), self._random)
        self._shown = dict(zip(stamps.tolist(), stamps[self._faults.shown_frames()].tolist(), strict=True))

    def _place_decoys(self, views: Pose) -> None:
        """`views` are the camera's poses every `conditions.STEP` seconds."""
        scenario, scene = self.scenario, self.scene
        views = np.roll(views, -round(scenario.trouble_start / conditions.STEP), axis=0)
        if scenario.rack_moved:
            decoys.move_rack(scene, views, scenario.rack_moved)
        if scenario.hoarding:
            conditions.place_hoarding(scene, scenario.hoarding)
        if scenario.poster:
            others = np.array([self._other_view(seconds) for seconds in np.linspace(0, scenario.seconds, 12)])
            metres = separation(others, views[0])[0]
            elsewhere = others[metres >= np.median(metres)]
            decoys.stand_poster(scene, self._still_renderer(), self.true_camera, views, scenario.poster, elsewhere)
        self._pushed = self._forklift = None
        if scenario.stock_pushed:
            self._pushed = decoys.PushedStock(scene, views, scenario.stock_pushed, scenario.trouble_start)
        if scenario.forklift:
            crossing, rng = scenario.forklift_path == "crossing", self._random("forklift")
            self._forklift = decoys.Forklift(scene, rng, scenario.forklift, crossing, self.true_camera, self.base_from_camera)

    def _still_renderer(self) -> Renderer:
        scene = self.scene
        boxes = scene.fixtures + scene.signs + scene.stock
        return Renderer(boxes, scene.textures, scene.light, scene.extent, scene.lit_splats(), self.scenario.quick)

    @cached_property
    def _other_vehicle(self) -> Vehicle:
        """What a poster or a screen was filmed from: of a few other routes, the one that is farthest away at `trouble_start`."""
        scenario, start = replace(self.scenario, kidnaps=0), np.array([self.scenario.trouble_start])
        others = (Vehicle(scenario, self.scene, self._random(f"elsewhere {index}"), self._obstacles) for index in range(3))
        here = self.vehicle.map_from_base(start)
        return max(others, key=lambda other: separation(other.map_from_base(start), here)[0][0])

    def _other_view(self, seconds: float) -> Pose:
        return np.asarray(self._other_vehicle.map_from_base(np.array([seconds]))[0] @ self.base_from_camera)

    def __len__(self) -> int:
        return self.scenario.frame_count

    def stamps(self) -> Array:
        # Whole microseconds, which every text format keeps.
        return FIRST_STAMP + 1000 * np.round(np.arange(len(self)) * 1e6 / self.scenario.rate).astype(np.int64)

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        wanted = None if only is None else set(only)
        return (self.frame(stamp) for stamp in self.stamps().tolist() if wanted is None or stamp in wanted)

    def reference(self) -> Trajectory:
        poses = self.base_reference().poses @ self.base_from_camera
        if self.scenario.nodding:
            poses = poses @ np.array([self._nodded(seconds) for seconds in _seconds(self.stamps())])
        return Trajectory(self.stamps(), poses)

    def base_reference(self, stamps: Array | None = None) -> Trajectory:
        """The true `map_from_base` at these stamps, or else at each image."""
        stamps = self.stamps() if stamps is None else stamps
        return Trajectory(stamps, make_pose(np.eye(3), self.scene.origin) @ self.vehicle.map_from_base(_seconds(stamps)))

    def wheel_odometry(self) -> Trajectory:
        """The drifting `odom_from_base` at 50 Hz, from the first image to the last or just after."""
        stamps = np.arange(FIRST_STAMP, self.stamps()[-1] + WHEEL_PERIOD_NS + 1, WHEEL_PERIOD_NS)
        return Trajectory(stamps, self.vehicle.odom_from_base(_seconds(stamps)))

    def frame(self, stamp: int) -> Frame:
        taken = self._shown.get(stamp, stamp)
        scenario, canvas, seconds = self.scenario, self._optics.canvas, float(_seconds(taken))
        if 0 <= seconds - scenario.blackout_start < scenario.blackout_seconds:
            grey = np.full((len(self._optics.turns) * canvas.height, canvas.width), 3, np.float32)
        else:
            middle, velocity, moving = self._instant(seconds)
            turned = ((middle @ turn, (velocity.reshape(2, 3) @ turn[:3, :3]).ravel()) for turn in self._optics.turns)
            pictures = [self._expose(*view, moving, seconds) for view in turned]
            if scenario.screen and seconds >= scenario.trouble_start:
                decoys.play_screen(pictures[0], self._renderer, canvas, scenario.screen, self._other_view(seconds))
            grey = self._faults.spoil(np.vstack(pictures), seconds)
        image = self._optics.record(grey, int(self._random(f"noise {taken}").integers(2**32)))
        return Frame(stamp, self._faults.compress(image))

    def _expose(self, map_from_canvas: Pose, velocity: Array, moving: list[Box], seconds: float) -> Array:
        scenario, optics, nod = self.scenario, self._optics, self._faults.nod
        grey, inverse_depth = self._renderer.render(optics.canvas, map_from_canvas, moving)
        if scenario.exposure:
            grey = optics.blur(grey, inverse_depth, velocity * scenario.exposure)
        if scenario.readout:
            tilts = nod(seconds + scenario.readout * optics.row_delays.astype(float)) - nod(seconds) if scenario.nodding else None
            grey = optics.shear(grey, inverse_depth, velocity * scenario.readout, tilts)
        return self._faults.project_dots(grey, inverse_depth, optics.canvas)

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
        times = seconds + np.array([-span / 2, 0, span / 2, -decoys.FORKLIFT_LAG])
        poses = self.vehicle.map_from_base(times, self.vehicle.stretch(np.full(4, seconds))) @ self.base_from_camera
        before, now, after, earlier = poses
        moving = self._traffic.boxes(seconds, now[:2, 3])
        if self._pushed:
            moving += self._pushed.boxes(seconds)
        if self._forklift:
            moving += self._forklift.boxes(seconds, now[:2, 3], float(decoys.heading(earlier)))
        return now @ self._nodded(seconds), to_step(invert(before) @ after) / span, moving

    def _nodded(self, seconds: float) -> Pose:
        """The camera's pose in the frame that it would have on a stiff mast."""
        return from_step(np.array([0, 0, 0, self._faults.nod(seconds), 0, 0]))

    def _random(self, purpose: str) -> Generator:
        """A stream for each purpose, so that changing one condition leaves the others as they were."""
        return np.random.default_rng([self.scenario.site_seed, self.scenario.drive_seed, *purpose.encode()])


def _seconds(stamps: Array | int) -> Array:
    return np.asarray((stamps - FIRST_STAMP) / 1e9)
