"""A bag's TF tree over the whole recording."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from posefusion_ros.drives.bags.reader import BagReader
from posefusion_ros.drives.messages import pose_values, stamp_of
from posefusion_ros.drives.tables.pose_rows import trajectory_of
from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.geometry.trajectory import MAX_GAP_NS, Trajectory


def frame_name(frame_id: str) -> str:
    return frame_id.lstrip("/")


class PoseLog:
    """Stamped pose messages, kept compactly: hours of TF run to millions."""

    def __init__(self) -> None:
        self._stamps, self._rows = array("q"), array("d")

    def add(self, message: Any) -> None:
        self._stamps.append(stamp_of(message))
        self._rows.extend(pose_values(message))

    def trajectory(self) -> Trajectory:
        return trajectory_of(np.array(self._stamps, np.int64), np.array(self._rows).reshape(-1, 7))


@dataclass(frozen=True)
class Link:
    """One step of a chain of frames."""

    samples: Trajectory
    """The transform as it was published. With one sample it is fixed."""
    inverted: bool = False
    is_correction: bool = False
    """Like map→odom: it drifts slowly above a link that carries the motion, so it holds between rare updates."""

    @property
    def moves(self) -> bool:
        return len(self.samples) > 1

    def at(self, stamps: Array) -> tuple[Pose, Array]:
        if not self.moves:
            poses, known = self.samples.poses, np.ones(len(stamps), bool)
        elif self.is_correction:
            reach = max(int(np.diff(self.samples.stamps).max()), MAX_GAP_NS)
            inside = stamps.clip(self.samples.stamps[0], self.samples.stamps[-1])
            poses, known = self.samples.at(inside, reach)[0], abs(stamps - inside) <= reach
        else:
            poses, known = self.samples.at(stamps)
        return invert(poses) if self.inverted else poses, known


def compose(links: list[Link], stamps: Array) -> Trajectory:
    """The product of a chain, at those of `stamps` where every link is known."""
    product, known = np.tile(np.eye(4), (len(stamps), 1, 1)), np.ones(len(stamps), bool)
    for link in links:
        poses, link_known = link.at(stamps)
        product, known = product @ poses, known & link_known
    return Trajectory(stamps[known], product[known])


class TfTree:
    def __init__(self, bag: BagReader, topics: list[str]) -> None:
        logs: dict[tuple[str, str, bool], PoseLog] = defaultdict(PoseLog)
        for topic in topics:
            is_static = topic.endswith("tf_static")
            for message in bag.messages(topic):
                for transform in message.transforms:
                    logs[frame_name(transform.header.frame_id), frame_name(transform.child_frame_id), is_static].add(transform)
        self._edges: dict[tuple[str, str], Trajectory] = {}
        for (parent, child, is_static), poses in logs.items():
            samples = poses.trajectory()
            if not len(samples):
                continue
            if is_static or np.allclose(samples.poses, samples.poses[0], rtol=0, atol=1e-9):
                self._edges.setdefault((parent, child), Trajectory(samples.stamps[-1:], samples.poses[-1:]))
            else:
                self._edges[parent, child] = samples
        self.frames = sorted({frame for edge in self._edges for frame in edge})

    def roots(self) -> list[str]:
        return sorted(set(self.frames) - {child for _, child in self._edges})

    def below(self, frame: str) -> list[str]:
        found = [frame]
        for upper in found:
            found += [child for parent, child in self._edges if parent == upper and child not in found]
        return found[1:]

    def chain(self, target: str, source: str) -> list[Link] | None:
        """The links whose product is `target_from_source`, or None if the frames are not connected."""
        routes, frontier = {target: [target]}, [target]
        for frame in frontier:
            for edge in self._edges:
                if frame in edge and (neighbour := edge[edge[0] == frame]) not in routes:
                    routes[neighbour] = [*routes[frame], neighbour]
                    frontier.append(neighbour)
        if source not in routes:
            return None
        return [
            Link(self._edges[a, b]) if (a, b) in self._edges else Link(self._edges[b, a], inverted=True)
            for a, b in pairwise(routes[source])
        ]
