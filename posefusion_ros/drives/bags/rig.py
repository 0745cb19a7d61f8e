"""A bag's reference poses of the camera's optical frame, from its TF tree or from a pose topic and the camera's mounting."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from posefusion_ros.drives.bags import camera_axes
from posefusion_ros.drives.bags.reader import BagReader
from posefusion_ros.drives.bags.tf_tree import Link, PoseLog, TfTree, compose, frame_name
from posefusion_ros.drives.drive import NoReferenceError
from posefusion_ros.drives.reference_options import AXES_FROM_OPTICAL, directed, read_camera_poses
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Pose, invert
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.settings.drives import DriveOptions

POSE_KINDS = ("PoseStamped", "PoseWithCovarianceStamped", "Odometry", "TransformStamped")
COMMAND_TOPIC = re.compile("initial_?pose|goal|target|setpoint")
TRUTH_TOPIC = re.compile("ground_?truth|reference|mocap", re.IGNORECASE)
SPARSE_PERIOD_NS = 120_000_000
log = logging.getLogger(__name__)


def _tf_topics(bag: BagReader, source: str) -> list[str]:
    """Robots in namespaces each have a tree of their own, with the same frame names; only one may be read."""
    topics = bag.topics("TFMessage")
    moving = [topic for topic in topics if not topic.endswith("tf_static")]
    if len(moving) < 2:
        return topics
    beside = [topic for topic in moving if source.startswith(topic.rpartition("/")[0] + "/")]
    if not beside:
        raise PosefusionError(f"there are several TF trees; give --pose-topic one of {', '.join(moving)}, or a topic beside one")
    chosen = source if source in moving else max(beside, key=len)
    return [topic for topic in topics if topic in (chosen, f"{chosen}_static", "/tf_static")]


class Rig:
    """The frames of the robot in one bag."""

    def __init__(self, bag: BagReader, image_frame: str, options: DriveOptions) -> None:
        self._bag, self._options = bag, options
        self._named_source = options.pose_topic and bag.chosen("--pose-topic", options.pose_topic, *POSE_KINDS, "TFMessage")
        tf_topics = _tf_topics(bag, self._named_source)
        self._tree = tree = TfTree(bag, tf_topics)
        self._moving_tf_topics = [topic for topic in tf_topics if not topic.endswith("tf_static")]
        self._axes = options.camera_axes
        self._map = frame_name(options.map_frame)
        self._camera = frame_name(options.camera_frame or image_frame)
        if not options.camera_frame and options.camera_axes == "auto" and options.pose_frame != "optical":
            self._camera = camera_axes.find_optical_frame(tree, self._camera)
        self._base = frame_name(options.base_frame) or camera_axes.find_base(tree, self._camera)
        if options.base_frame:
            self._chain(self._base, self._camera, "--base-frame")
        self._mounting = camera_axes.mounting_of(tree, self._base, self._camera)

    def reference(self) -> Trajectory:
        if source := self._options.poses:
            reference = self._from_table(Path(source))
        else:
            source = self._choose_source()
            reference = self._from_tree() if self._bag.kinds[source] == "TFMessage" else self._from_topic(source)
        if not len(reference):
            raise PosefusionError(f"the transforms from {source} to the camera never overlap in time; record them on one clock")
        return reference

    def wheels(self) -> tuple[str, Trajectory] | None:
        """The frame that odometry tracks, and its poses."""
        bag, named = self._bag, self._options.odometry_topic
        topics = [bag.chosen("--odometry-topic", named, "Odometry")] if named else []
        topics = topics or [
            topic
            for topic in sorted(bag.topics("Odometry"), key=lambda topic: (len(topic), topic))
            if bag.counts[topic] > 1 and "odom" in bag.first(topic).header.frame_id and not TRUTH_TOPIC.search(topic)
        ]
        if len(topics) > 1:
            log.warning("%s is taken as the wheel odometry, of %s (--odometry-topic)", topics[0], ", ".join(topics))
        if topics:
            _, child, poses = self._read_poses(topics[0], "--odometry-topic")
            return child or self._base, poses
        from_tree = self._odometry(self._map, self._base) if self._base else None
        return None if from_tree is None else (self._base, from_tree)

    def optical_in(self, frame: str) -> Pose | None:
        """`frame_from_camera`, if TF ties the two."""
        mounting = camera_axes.mounting_of(self._tree, frame, self._camera)
        return None if mounting is None else mounting @ self._camera_from_optical(mounting[None])

    def _choose_source(self) -> str:
        if self._named_source:
            return self._named_source
        bag = self._bag
        topics = [topic for topic in bag.topics(*POSE_KINDS) if bag.counts[topic] > 1 and not COMMAND_TOPIC.search(topic)]
        truths = [topic for topic in topics if TRUTH_TOPIC.search(topic)]
        frames = {topic: frame_name(bag.first(topic).header.frame_id) for topic in topics}
        sources = [topic for topic in topics if frames[topic] == self._map or "odom" not in frames[topic]]
        if any(link.moves for link in self._tree.chain(self._map, self._camera) or []):
            # A localizer's pose topic repeats its TF. AMCL's is the better of the two, since it dates its TF ahead.
            amcl = [topic for topic in sources if topic.endswith("amcl_pose")]
            sources = [topic for topic in sources if bag.kinds[topic] != "PoseWithCovarianceStamped"]
            sources += amcl or self._moving_tf_topics
        elif not sources and self._moving_tf_topics and self._map in self._tree.frames:
            self._chain(self._map, self._camera, "--map-frame")  # Says which link is missing.
        sources = truths or sources
        if len(sources) == 1:
            return sources[0]
        if sources:
            raise PosefusionError(f"there are several sources of reference poses; give --pose-topic one of {', '.join(sources)}")
        offers = [f"--pose-topic {topic}" for topic in topics]
        offers += [f"--map-frame {root}" for root in self._tree.roots() if self._moving_tf_topics and root != self._map]
        otherwise = f", or make do with {' or '.join(offers)}" if offers else ""
        raise NoReferenceError(
            f"there are no reference poses in the frame {self._map}; record /tf and /tf_static while SLAM or AMCL runs, "
            f"or a pose topic, or give a table with --poses{otherwise}"
        )

    def _from_tree(self) -> Trajectory:
        carried = self._base if self._mounting is not None else self._camera
        to_robot = self._chain(self._map, carried, "--map-frame")
        moving = [link for link in to_robot if link.moves]
        if not moving:
            raise PosefusionError(f"{carried} never moves in the frame {self._map}; record /tf, or give --pose-topic")
        links = [replace(link, is_correction=link is not moving[-1]) for link in to_robot]
        return self._optical(compose(links + self._chain(carried, self._camera, "--base-frame"), moving[-1].samples.stamps))

    def _from_table(self, path: Path) -> Trajectory:
        poses, child = read_camera_poses(path, self._options), frame_name(self._options.pose_frame)
        if len(poses) < 2:
            raise PosefusionError(f"{path} has fewer than two poses; give other --poses")
        if child in ("", "optical"):
            return poses
        return self._optical(compose([Link(poses), *self._chain(child, self._camera, "--pose-frame")], poses.stamps))

    def _from_topic(self, topic: str) -> Trajectory:
        parent, child, poses = self._read_poses(topic)
        poses = directed(poses, self._options)
        child = frame_name(self._options.pose_frame) or child
        if not child:
            child = self._guess_child(topic, poses)
        to_map = [replace(link, is_correction=True) for link in self._chain_to_map(topic, parent)]
        if child == "optical":
            return compose([*to_map, Link(poses)], poses.stamps)
        to_camera = self._chain(child, self._camera, "--pose-frame")
        poses = self._filled(topic, parent, child, poses)
        return self._optical(compose([*to_map, Link(poses), *to_camera], poses.stamps))

    def _read_poses(self, topic: str, option: str = "--pose-topic") -> tuple[str, str, Trajectory]:
        poses, frames = PoseLog(), set()
        for message in self._bag.messages(topic):
            poses.add(message)
            frames.add((frame_name(message.header.frame_id), frame_name(getattr(message, "child_frame_id", ""))))
        trajectory = poses.trajectory()
        if len(frames) > 1:
            mixed = ", ".join(" to ".join(filter(None, pair)) for pair in sorted(frames)[:4])
            raise PosefusionError(f"{topic} mixes poses of different frames ({mixed}); give another {option}")
        if len(trajectory) < 2:
            raise PosefusionError(f"{topic} has fewer than two valid poses with different stamps; give another {option}")
        if len(trajectory) < self._bag.counts[topic]:
            log.warning("%s: left out %d invalid or repeated poses", topic, self._bag.counts[topic] - len(trajectory))
        return (*frames.pop(), trajectory)

    def _guess_child(self, topic: str, poses: Trajectory) -> str:
        if self._mounting is None and self._options.camera_axes != "auto" and not self._base:
            return self._camera
        if self._mounting is None and self._base and camera_axes.up_in(poses.poses)[2] > camera_axes.NEARLY_PARALLEL:
            self._chain(self._base, self._camera, "--pose-frame")  # Says that the mounting is missing.
        mounting = self.optical_in(self._base)
        return self._base if camera_axes.are_base_poses(topic, poses.poses, self._base, mounting) else "optical"

    def _chain_to_map(self, topic: str, parent: str) -> list[Link]:
        links = self._tree.chain(self._map, parent)
        if links is None and self._map != DriveOptions().map_frame:
            return self._chain(self._map, parent, "--map-frame")
        if links is None and parent:
            log.warning(
                "%s is in the frame %s, which TF does not tie to %s; its poses are used as they are", topic, parent, self._map
            )
        return links or []

    def _filled(self, topic: str, parent: str, child: str, poses: Trajectory) -> Trajectory:
        """Sparse poses, as AMCL gives them, with the path between them taken from odometry."""
        period = np.median(np.diff(poses.stamps))
        if period <= SPARSE_PERIOD_NS:
            return poses
        odometry = self._odometry(parent, child)
        if odometry is not None and np.median(np.diff(odometry.stamps)) < period:
            odom_from_child, known = odometry.at(poses.stamps)
            if known.any():
                corrections = Trajectory(poses.stamps[known], (poses.poses @ invert(odom_from_child))[known])
                return compose([Link(corrections, is_correction=True), Link(odometry)], odometry.stamps)
        log.warning(
            "%s has a pose only every %.2f s, and the bag has no odometry to fill the gaps; record /tf", topic, period / 1e9
        )
        return poses

    def _odometry(self, parent: str, child: str) -> Trajectory | None:
        for frame in self._tree.frames:
            links = self._tree.chain(frame, child) if "odom" in frame and child in self._tree.below(frame) else None
            if moving := [link for link in links or [] if link.moves]:
                return compose(links or [], moving[0].samples.stamps)
        for topic in sorted(self._bag.topics("Odometry"), key=lambda topic: -self._bag.counts[topic]):
            first = self._bag.first(topic)
            links = self._tree.chain(frame_name(first.child_frame_id), child)
            if links is not None and frame_name(first.header.frame_id) != parent and self._bag.counts[topic] > 1:
                poses = self._read_poses(topic)[2]
                return compose([Link(poses), *links], poses.stamps)
        return None

    def _optical(self, camera: Trajectory) -> Trajectory:
        return Trajectory(camera.stamps, camera.poses @ self._camera_from_optical(camera.poses)) if len(camera) else camera

    def _camera_from_optical(self, poses: Pose) -> Pose:
        if self._axes == "auto":
            if self._camera.endswith(camera_axes.BASE_NAMES) or self._camera == self._base:
                raise PosefusionError(f"the images are stamped {self._camera}, the robot's base; give --camera-frame")
            up = camera_axes.up_in(poses if self._mounting is None else self._mounting[None])
            self._axes = "body" if camera_axes.has_body_axes(self._camera, up, self._mounting is not None) else "optical"
        return AXES_FROM_OPTICAL[self._axes]

    def _chain(self, target: str, source: str, option: str) -> list[Link]:
        links = self._tree.chain(target, source)
        if links is None:
            frames = self._tree.frames
            known = f"its frames are {', '.join(frames[:20])}{', ...' if len(frames) > 20 else ''}" if frames else "it is empty"
            options = f"{option} or --camera-frame" if source == self._camera else option
            raise PosefusionError(
                f"TF does not connect {target!r} to {source!r} ({known}); record /tf and /tf_static, or give {options}"
            )
        return links
