"""Fusion by pose graph: a causal window live, and overlapping chunks offline.

The classical filter runs in front. It says which frames have a pose and which fixes are gross outliers, gives the first
guess, and says how far each pose is held to the camera's usual height.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from posefusion_ros.estimates import SECOND, Fused
from posefusion_ros.fusion.filtering.filter import SCALE_DRIFT, SLIP
from posefusion_ros.fusion.filtering.integrity import tempered
from posefusion_ros.fusion.filtering.modes import Lost, Tracking
from posefusion_ros.fusion.filtering.state import SCALE, pose_of
from posefusion_ros.fusion.filtering.tracker import Tracker
from posefusion_ros.fusion.graph.pose_graph import Graph, optimize
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.memory import Memory, moved_to
from posefusion_ros.geometry.pose import Array, Pose, from_step

CHUNK, OVERLAP, WINDOW = 100, 20, 40
ITERATIONS = 3
TOLERANCE = 5
OFFLINE, CAUSAL = 0, 1
WEIGHTS_SHAPE = 2, 2, 7
"""The form, whether the fixes state a covariance, and the logarithms of the factors that `graph_of` names."""


class Node(NamedTuple):
    """One frame of a pose graph or, stacked, a chain of them."""

    begins: Any
    interval: Any
    guess: Pose
    scale: Any
    metres: Any
    """The scale, enlarged by its doubt."""
    fixed: Any
    stated: Any
    fix: Pose
    fix_covariance: Array
    measured: Any
    scaled: Any
    step: Array
    edge: Pose
    step_covariance: Array
    height: Any
    levelling: Array


def node_of(before: Memory, after: Memory) -> Node | None:
    """What the graph needs of the frame that led from one memory to the other; None if the filter took nothing from it."""
    if isinstance(after.mode, Lost) or after.mode is before.mode:
        return None
    track = after.mode.track
    fix, step, state = track.fix, track.step, track.state
    return Node(
        begins=track.is_new,
        interval=0.0 if isinstance(before.mode, Lost) else (track.stamp - before.mode.track.stamp) / SECOND,
        guess=pose_of(state),
        scale=state.mean[SCALE],
        metres=(state.mean[SCALE] ** 2 + state.covariance[SCALE, SCALE]) ** 0.5,
        fixed=fix is not None,
        stated=bool(fix and fix.stated.item()),
        fix=pose_of(fix or state),
        fix_covariance=track.trail.covariance(track.trail.scatter),
        measured=step is not None,
        scaled=track.on_flow or not track.on_wheels,
        step=step.motion if step else np.zeros(6),
        edge=from_step(step.motion) if step else np.eye(4),
        step_covariance=step.covariance if step else np.eye(6),
        height=state.height[0],
        levelling=state.levelling,
    )


def nodes_along(tracker: Tracker, frames: Iterable[Inputs]) -> Iterator[tuple[Node | None, Memory]]:
    memory = Memory()
    for inputs in frames:
        before, memory = memory, tracker.step(memory, inputs)
        yield node_of(before, memory), memory


def stacked(nodes: Sequence[Node]) -> Node:
    return Node(*map(np.array, zip(*nodes, strict=True)))


def states_covariance(chain: Node) -> int:
    return int(np.any(chain.stated))


def graph_of(chain: Node, weights: Array) -> Graph:
    """From stacked nodes, with the weights for their kind of source."""
    fix_shift, fix_turn, flow_shift, flow_turn, slip, drift, tolerance = np.exp(weights)
    of_fixes = np.repeat([fix_shift, fix_turn], 3)
    scaled, metres = chain.scaled[:, None], chain.metres[:, None]
    to_metres = np.where(scaled, np.hstack([metres, np.ones_like(metres)]), 1)
    of_edges = (to_metres * np.where(scaled, [flow_shift, flow_turn], 1)).repeat(3, 1)
    slips = (SLIP * slip * to_metres * np.linalg.norm(chain.step.reshape(-1, 2, 3), axis=2) * scaled + 1e-6).repeat(3, 1)
    edge_covariance = chain.step_covariance * of_edges[:, :, None] * of_edges[:, None] + slips[..., None] ** 2 * np.eye(6)
    return Graph(
        guesses=chain.guess,
        scales=chain.scale,
        fixes=chain.fix,
        fix_information=np.linalg.inv(chain.fix_covariance * np.outer(of_fixes, of_fixes)) * chain.fixed[:, None, None],
        edges=chain.edge,
        edge_information=np.linalg.inv(edge_covariance) * chain.measured[:, None, None],
        scaled=chain.scaled,
        scale_drifts=SCALE_DRIFT * drift * chain.metres * np.sqrt(abs(chain.interval)) + 1e-6,
        tolerance=TOLERANCE * tolerance,
    )


class Pgo:
    def __init__(self, tracker: Tracker, weights: Array) -> None:
        self._tracker, self._weights = tracker, weights

    def step(self, memory: Memory, inputs: Inputs) -> Memory:
        """The causal form: the newest pose of the last `WINDOW` frames."""
        after = self._tracker.step(memory, inputs)
        if (node := node_of(memory, after)) is None:
            return after
        nodes = (node,) if node.begins else (*memory.window[1 - WINDOW :], node)
        answer = self._answer_at(after, self._solve(nodes, CAUSAL)[-1]) if after.answer.fix else after.answer
        return replace(after, answer=answer, window=nodes)

    def run(self, frames: Iterable[Inputs]) -> Iterator[Fused]:
        """The offline form, which holds back up to `CHUNK` answers. Two chunks share their overlap half and half."""
        chunk: list[tuple[Node, Memory]] = []
        given = 0
        for node, memory in nodes_along(self._tracker, frames):
            if node is None or node.begins:
                yield from self._answers(chunk)[given:]
                chunk, given = [], 0
            if node is None:
                yield memory.answer
                continue
            chunk.append((node, memory))
            if len(chunk) == CHUNK:
                yield from self._answers(chunk)[given : -OVERLAP // 2]
                chunk, given = chunk[-OVERLAP:], OVERLAP // 2
        yield from self._answers(chunk)[given:]

    def _answers(self, chunk: Sequence[tuple[Node, Memory]]) -> list[Fused]:
        if not chunk:
            return []
        nodes, memories = zip(*chunk, strict=True)
        return list(map(self._answer_at, memories, self._solve(nodes, OFFLINE)))

    def _answer_at(self, memory: Memory, pose: Pose) -> Fused:
        """The graph's pose, under the checks that the filter's own has passed."""
        answer, policy = moved_to(memory.answer, pose), self._tracker.policy
        if isinstance(memory.mode, Tracking) and answer.fix and answer.fix.covariance is not None:
            return replace(answer, fix=tempered(policy, memory.mode.track, answer.fix.map_from_camera, answer.fix.covariance))
        return answer

    def _solve(self, nodes: Sequence[Node], form: int) -> Pose:
        chain = stacked(nodes)
        return solve(chain, self._weights[form, states_covariance(chain)])


def solve(chain: Node, weights: Array) -> Pose:
    try:
        poses = optimize(graph_of(chain, weights), ITERATIONS) if len(chain.guess) > 1 else chain.guess
    except np.linalg.LinAlgError:
        # Covariances that differ by more than doubles can hold; the filter's poses stand.
        poses = chain.guess
    return np.asarray(poses @ from_step(chain.levelling * (chain.height - poses[:, 2, 3])[:, None]))
