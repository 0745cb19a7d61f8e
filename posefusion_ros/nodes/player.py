"""Plays a drive to the nodes at its recorded rate, records their poses, and ends."""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event
from time import monotonic

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.drives.reasons_file import write_reasons
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND
from posefusion_ros.evaluation.replay.recording import Lap, Recording, laps_folder
from posefusion_ros.files import all_staged
from posefusion_ros.fusion.odometry import recorded_motions
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import (
    camera_info_message,
    header_message,
    image_message,
    no_fix_of,
    reason_of,
    stamped_pose_message,
    time_message,
)
from posefusion_ros.nodes.diagnostics import steady_timer
from posefusion_ros.nodes.forwarding import Forwarder, Pending
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.nodes.running import run_node
from posefusion_ros.settings.nodes import PlayerSettings

SETTLE = 0.2
LINGER = 0.5
MAX_CATCH_UP = 0.01
STATE_QOS = QoSProfile(depth=10, durability=topics.LATCHED.durability)


class Player(Node):
    """A thread reads and sends the frames, so that decoding one never delays the timing of a pose."""

    def __init__(self) -> None:
        super().__init__("player")
        self._settings, options = declare_settings(self, PlayerSettings), declare_settings(self, DriveOptions)
        if not self._settings.drive:
            raise PosefusionError("the parameter drive is not set; give a bag or a dataset folder")
        self._drive = open_drive(Path(self._settings.drive).expanduser(), options)
        if not len(self._drive):
            raise PosefusionError(f"{self._drive.path} holds no images; give another drive")
        self._forwarder = Forwarder(self, self._drive, self._settings.forward, options.map_frame)
        self._frame_id = options.camera_frame or self._forwarder.image_frame
        self._info = camera_info_message(self._drive.camera)
        self._recording, self._stopping, self._fusion_is_up = Recording(), Event(), Event()
        self._images = self.create_publisher(Image, topics.IMAGE, QoSProfile(depth=2))
        self._infos = self.create_publisher(CameraInfo, topics.CAMERA_INFO, topics.LATCHED)
        self._wheels = self.create_publisher(PoseStamped, topics.WHEEL_POSE, topics.RELIABLE)
        self._times = self.create_publisher(Clock, "/clock", topics.RELIABLE) if self._settings.publish_clock else None
        self.create_subscription(PoseStamped, topics.POSE, self._on_fused, topics.RELIABLE)
        self.create_subscription(PoseStamped, topics.ABSOLUTE_POSE, self._on_absolute, topics.RELIABLE)
        self.create_subscription(DiagnosticArray, topics.STATE, self._on_state, STATE_QOS)
        self.create_subscription(Header, topics.NO_FIX, self._on_no_fix, topics.RELIABLE)
        self._thread = ThreadPoolExecutor(1)
        self._playing = self._thread.submit(self._play)
        steady_timer(self, 0.25, self._end_if_done)

    def destroy_node(self) -> None:
        self._stopping.set()
        self._thread.shutdown()
        super().destroy_node()

    def _on_fused(self, message: PoseStamped) -> None:
        now = monotonic()
        self._recording.note_fused(stamp_of(message), pose_of(message), now)

    def _on_absolute(self, message: PoseStamped) -> None:
        self._recording.note_absolute(stamp_of(message), pose_of(message))

    def _on_no_fix(self, header: Header) -> None:
        self._recording.note_no_fix(*no_fix_of(header))

    def _on_state(self, message: DiagnosticArray) -> None:
        self._recording.note_change(stamp_of(message), reason_of(message))
        self._fusion_is_up.set()

    def _end_if_done(self) -> None:
        if self._playing.done():
            self._playing.result()
            raise SystemExit(0)

    def _play(self) -> None:
        settings = self._settings
        laps = laps_folder(Path(settings.out)) if settings.out and settings.loop_minutes else ""
        targets = {name: getattr(settings, name) for name in ("out", "absolute_out", "reasons_out", "stats")} | {"laps": laps}
        with all_staged({name: Path(path).expanduser() for name, path in targets.items() if path}) as drafts:
            self._wait_for_nodes()
            end = monotonic() + 60 * settings.loop_minutes
            self._play_lap()
            while monotonic() < end:
                self._play_lap()
            self._sleep(LINGER)
            self._write(drafts)

    def _wait_for_nodes(self) -> None:
        give_up = monotonic() + self._settings.ready_timeout
        self._infos.publish(self._info)
        while missing := self._missing():
            if monotonic() > give_up:
                raise PosefusionError(f"{missing} did not start in time; see its log, or raise ready_timeout")
            self._sleep(0.05)
        # The others finish matching each other at about the same time as they do us.
        self._sleep(SETTLE)

    def _missing(self) -> str:
        for topic in (topics.ABSOLUTE_POSE, topics.RELATIVE_POSE):
            if not self.count_publishers(self.resolve_topic_name(topic)):
                return f"the node that publishes {topic}"
        if self._images.get_subscription_count() < 2:
            return "a node that reads the images"
        return "" if self._fusion_is_up.is_set() else "the fusion node"

    def _play_lap(self) -> None:
        lap, previous, due = Lap(), None, monotonic()
        self._recording.laps.append(lap)
        # Where odometry is forwarded, robot_bridge makes the wheels' poses.
        others = self._forwarder.messages() if self._settings.forward else self._wheel_messages()
        other = next(others, None)
        for frame in self._drive.frames():
            period = 0.0 if previous is None else (frame.stamp - previous) / SECOND
            # A stalled player plays on from where it is: a burst of frames would be dropped as stale.
            due, previous = max(due + period, monotonic() - MAX_CATCH_UP), frame.stamp
            while other and other.stamp <= frame.stamp:
                if period:
                    self._sleep(due - (frame.stamp - other.stamp) / SECOND - monotonic())
                other.send()
                other = next(others, None)
            self._send(frame, due, lap)
            # The next frame is decoded once the nodes are done with this one, since they may need every core.
            self._sleep(0.55 * min(period or 0.05, 0.05))

    def _wheel_messages(self) -> Iterator[Pending]:
        for motion in recorded_motions(self._drive):
            message = stamped_pose_message(motion.stamp, motion.epoch, motion.epoch_from_camera)
            yield Pending(motion.stamp, partial(self._wheels.publish, message))

    def _send(self, frame: Frame, due: float, lap: Lap) -> None:
        self._info.header = header_message(frame.stamp, self._frame_id)
        image = image_message(self._info.header, frame.image)
        self._infos.publish(self._info)
        self._sleep(due - monotonic())
        if self._times:
            self._times.publish(Clock(clock=time_message(frame.stamp)))
        lap.sent[frame.stamp] = monotonic()
        self._images.publish(image)

    def _sleep(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise KeyboardInterrupt

    def _write(self, drafts: dict[str, Path]) -> None:
        laps = self._recording.laps
        files = {drafts.get("out"): laps[0].fused, drafts.get("absolute_out"): laps[0].absolute}
        if "laps" in drafts:
            drafts["laps"].mkdir()
            files |= {drafts["laps"] / f"{number:04}.txt": lap.fused for number, lap in enumerate(laps, 1)}
        for path, poses in files.items():
            if path:
                write_trajectory(path, Trajectory.of(poses.copy().items()))
        if "reasons_out" in drafts:
            write_reasons(drafts["reasons_out"], laps[0].reasons())
        if "stats" in drafts:
            drafts["stats"].write_text(json.dumps(self._recording.figures(), indent=2) + "\n", encoding="utf-8")


def main() -> int:
    return run_node(Player)


if __name__ == "__main__":
    sys.exit(main())
