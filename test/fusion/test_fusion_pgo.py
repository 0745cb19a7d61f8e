"""The pose graph against SciPy's general solver, and its offline and causal forms."""

import numpy as np
import pytest
from circle import drive, errors
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.fusion.graph import pgo
from posefusion_ros.fusion.graph.pose_graph import Graph, optimize
from posefusion_ros.fusion.offline import fuse_drive
from posefusion_ros.geometry.pose import from_step, invert, separation
from posefusion_ros.settings import FusionSettings


def made_up_graph(seed, count=7):
    """With sharp turns, correlated noise, an outlier, a frame with no fix, one with no edge and an edge in metres."""
    random = np.random.default_rng(seed)

    def noisy(poses, size):
        return np.array([pose @ from_step(random.normal(0, size, 6)) for pose in poses])

    def information(size):
        roots = (np.eye(6) + random.normal(0, 0.2, (count, 6, 6))) / size
        return roots @ roots.swapaxes(1, 2)

    steps = noisy([np.eye(4)] * count, 0.4)
    truth = np.array([np.linalg.multi_dot([np.eye(4), *steps[: index + 1]]) for index in range(count)])
    fixes, edges, scaled = noisy(truth, 0.003), noisy(steps, 0.001), np.arange(count) != 2
    fixes[3, :3, 3] += 0.5
    edges[scaled, :3, 3] /= 2.5
    of_fixes, of_edges = information(0.003), information(0.001)
    of_fixes[1] = of_edges[5] = 0
    return Graph(noisy(truth, 0.002), np.full(count, 2.48), fixes, of_fixes, edges, of_edges, scaled, np.full(count, 0.01), 4.0)


def solved_by_scipy(graph):
    """The same cost from its definition, with numerical derivatives and the map's own axes."""
    fixes, edges = Rotation.from_matrix(graph.fixes[:, :3, :3]), Rotation.from_matrix(graph.edges[1:, :3, :3])

    def cauchy(errors, information):
        values, axes = np.linalg.eigh(information)
        whitened = np.einsum("nij,ni->nj", axes, errors) * np.sqrt(values.clip(min=0))
        squares = (whitened**2).sum(1, keepdims=True) / graph.tolerance**2 + 1e-30
        return (whitened * np.sqrt(np.log1p(squares) / squares)).ravel()

    def residuals(unknowns):
        positions, turns, scales = np.hsplit(unknowns.reshape(-1, 7).copy(), [3, 6])
        rotations = Rotation.from_rotvec(turns)
        of_fixes = [fixes.inv().apply(positions - graph.fixes[:, :3, 3]), (fixes.inv() * rotations).as_rotvec()]
        measured = graph.edges[1:, :3, 3] * np.where(graph.scaled[1:, None], scales[1:], 1)
        back = rotations[:-1].inv()
        of_edges = [back.apply(np.diff(positions, axis=0)) - measured, (edges.inv() * back * rotations[1:]).as_rotvec()]
        robust = cauchy(np.hstack(of_fixes), graph.fix_information), cauchy(np.hstack(of_edges), graph.edge_information[1:])
        return np.concatenate([*robust, np.diff(scales[:, 0]) / graph.scale_drifts[1:]])

    start = np.column_stack([graph.guesses[:, :3, 3], Rotation.from_matrix(graph.guesses[:, :3, :3]).as_rotvec(), graph.scales])
    return np.array([from_step(row[:6]) for row in least_squares(residuals, start.ravel(), method="lm").x.reshape(-1, 7)])


@pytest.mark.parametrize("seed", range(3))
def test_the_solver_agrees_with_scipy(seed):
    graph = made_up_graph(seed)
    expected = solved_by_scipy(graph)
    assert np.max(separation(graph.guesses, expected)) > 3e-3
    assert np.max(separation(optimize(graph, 30), expected)) < 2e-5


def offline(calls, method):
    estimates = ((call["absolute"], call["relative"]) for call in calls)
    return [answer for *_, answer in fuse_drive(FusionSettings(fusion=method), None, estimates)]


@pytest.mark.parametrize("frames", [1, 2, pgo.CHUNK, pgo.CHUNK + 1, 2 * pgo.CHUNK - pgo.OVERLAP + 5])
def test_the_chunks_answer_each_frame_once_and_in_order(frames):
    truth, calls = drive(frames)
    answers = offline(calls, "pgo")
    assert [answer.fix.stamp for answer in answers] == [call["stamp"] for call in calls]
    assert errors(answers, truth).max() < 0.04


def test_only_the_offline_form_looks_ahead_and_it_gains_by_that():
    truth, calls = drive(90, stated=False)
    answers = {method: offline(calls, method) for method in ("none", "pgo-causal", "pgo")}
    raw, causal, ahead = (np.median(errors(found, truth)) for found in answers.values())
    assert ahead < causal < raw
    live = Fusion(FusionSettings(fusion="pgo"))
    for call, causal, ahead in zip(calls[:50], answers["pgo-causal"], answers["pgo"], strict=False):
        pose = live.fuse(**call).fix.map_from_camera
        assert invert(pose) @ causal.fix.map_from_camera == pytest.approx(np.eye(4), abs=1e-9)
        # Until the flow has foretold a fix, both forms give the fixes themselves.
        assert separation(pose, ahead.fix.map_from_camera)[0] > 1e-6 or call["stamp"] < calls[2]["stamp"]
