"""A Kalman filter on SE(3) whose noise levels come from a network. Batched and differentiable: training runs this code.

Its error state is the pose along the camera's own axes (6), the flow's metres per unit (1), and the slowly changing
part of the absolute error in standard deviations (6). Without that last part, a run of fixes that share one error
would count as so many independent votes. The network never sees map coordinates, so it serves any site.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from posefusion_ros.fusion.network import LAYERS, UNITS
from posefusion_ros.networks.rotations import cross_matrix, length, rotation_matrix, rotation_vector

Network = Callable[[Tensor, Tensor], tuple[Tensor, ...]]
SCALE, SIZE = 6, 13
UNKNOWN_SCALE_VARIANCE = 4.0
LINGERING_START = 2.0
_IDENTITY = torch.eye(SIZE, dtype=torch.float64)


class State(NamedTuple):
    rotation: Tensor
    position: Tensor
    scale: Tensor
    lingering: Tensor
    covariance: Tensor
    innovation: Tensor
    hidden: Tensor


class Step(NamedTuple):
    """Motion since the last frame: a translation and a rotation vector."""

    motion: Tensor
    covariance: Tensor
    stated: Tensor
    """1 where the covariance came from the source, 0 where it is a default."""


class Observation(NamedTuple):
    rotation: Tensor
    position: Tensor
    root: Tensor
    """A square root of the covariance."""
    stated: Tensor
    present: Tensor


def start(fix: Observation) -> State:
    batch = len(fix.position)
    lingering = LINGERING_START * fix.root
    covariance = _IDENTITY.repeat(batch, 1, 1)
    covariance[:, :6, :6] = lingering @ lingering.mT + fix.root @ fix.root.mT
    covariance[:, :6, 7:], covariance[:, 7:, :6] = -lingering, -lingering.mT
    covariance[:, SCALE, SCALE] = UNKNOWN_SCALE_VARIANCE
    zeros = fix.position.new_zeros(batch, 6)
    return State(fix.rotation, fix.position, zeros[:, :1] + 1, zeros, covariance, zeros, torch.zeros(batch, LAYERS, UNITS))


def forget_scale(state: State) -> State:
    """A new epoch of the flow has a new unit of length."""
    covariance = state.covariance.clone()
    covariance[:, SCALE], covariance[:, :, SCALE] = 0, 0
    covariance[:, SCALE, SCALE] = UNKNOWN_SCALE_VARIANCE
    return state._replace(scale=torch.ones_like(state.scale), covariance=covariance)


def advance(network: Network, state: State, interval: Tensor, flow: Step, fix: Observation, wheels: Step | None = None) -> State:
    """Move by the flow, blended with the metric `wheels` if given, then correct by the fix where it is present."""
    scale_variance = state.covariance[:, SCALE, SCALE, None]
    metres = (state.scale**2 + scale_variance).sqrt()
    per_scale = torch.cat([flow.motion[:, :3], torch.zeros_like(state.position)], 1)
    motion = flow.motion + (state.scale - 1) * per_scale
    flow_covariance = _stretched(flow.covariance, torch.cat([metres, torch.ones_like(metres)], 1))
    travel = torch.cat([metres * length(flow.motion[:, None, :3]), length(flow.motion[:, None, 3:])], 1)

    guess = motion if wheels is None else motion + (_blend(flow_covariance, wheels) @ (wheels.motion - motion)[..., None])[..., 0]
    innovation = _innovation(*_moved(state.rotation, state.position, guess), fix)
    evidence = _evidence(state, interval, travel, flow_covariance, flow.stated, fix, innovation)
    levels, hidden = network(evidence.float(), state.hidden)
    levels = levels.double().exp()
    flow_gain, slip, scale_drift, white, lingering_gain, fading = levels.split([2, 2, 1, 2, 2, 1], 1)

    noise = _stretched(flow_covariance, 2 * flow_gain) + torch.diag_embed(_six(slip * 0.02 * travel + 1e-6) ** 2)
    if wheels is not None:
        blend = _blend(noise, wheels)
        motion = motion + (blend @ (wheels.motion - motion)[..., None])[..., 0]
        per_scale, noise = per_scale - (blend @ per_scale[..., None])[..., 0], blend @ wheels.covariance
    rotation, position = _moved(state.rotation, state.position, motion)
    back, retained = rotation.mT @ state.rotation, (-interval * fading).exp()
    transition = _IDENTITY.repeat(len(motion), 1, 1)
    transition[:, :3, :3], transition[:, 3:6, 3:6] = back, back
    transition[:, :3, 3:6], transition[:, :6, SCALE] = -back @ cross_matrix(motion[:, :3]), per_scale
    transition[:, 7:, 7:] = torch.diag_embed(retained.expand(-1, 6))
    drift = torch.cat([(0.05 * scale_drift * metres) ** 2 * interval, (1 - retained**2).expand(-1, 6)], 1)
    process = torch.diag_embed(torch.nn.functional.pad(drift, (6, 0))) + torch.nn.functional.pad(noise, (0, 7, 0, 7))
    covariance, lingering = transition @ state.covariance @ transition.mT + process, retained * state.lingering

    carried, fresh = _six(LINGERING_START * lingering_gain)[..., None] * fix.root, _six(white)[..., None] * fix.root
    sensing = torch.cat([_IDENTITY[:6, :7].expand(len(motion), -1, -1), carried], 2)
    surprise = _innovation(rotation, position, fix)[..., None] - carried @ lingering[..., None]
    shared = sensing @ covariance
    gain = torch.linalg.solve(shared @ sensing.mT + fresh @ fresh.mT, shared).mT * fix.present[..., None]
    correction, covariance = (gain @ surprise)[..., 0], covariance - gain @ shared
    rotation, position = _moved(rotation, position, correction[:, :6])
    scale, lingering = (state.scale + correction[:, SCALE, None]).clamp(min=1e-3), lingering + correction[:, 7:]
    return State(rotation, position, scale, lingering, (covariance + covariance.mT) / 2, innovation, hidden)


def pose_error(rotation: Tensor, position: Tensor, other_rotation: Tensor, other_position: Tensor) -> Tensor:
    """The small step from one pose to the other, along the first one's axes."""
    shift = ((other_position - position)[:, None] @ rotation)[:, 0]
    return torch.cat([shift, rotation_vector(rotation.mT @ other_rotation)], 1)


def _innovation(rotation: Tensor, position: Tensor, fix: Observation) -> Tensor:
    return pose_error(rotation, position, fix.rotation, fix.position) * fix.present


def _moved(rotation: Tensor, position: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    return rotation @ rotation_matrix(step[:, 3:]), position + (rotation @ step[:, :3, None])[..., 0]


def _blend(flow_covariance: Tensor, wheels: Step) -> Tensor:
    """The wheels' share of the motion. Their `stated` is 0 where there is no flow to share it with."""
    share = torch.linalg.solve(flow_covariance + wheels.covariance, flow_covariance).mT
    return torch.lerp(_IDENTITY[:6, :6], share, wheels.stated[..., None])


def _evidence(
    state: State,
    interval: Tensor,
    travel: Tensor,
    flow_covariance: Tensor,
    flow_stated: Tensor,
    fix: Observation,
    innovation: Tensor,
) -> Tensor:
    own, fix_covariance = state.covariance[:, :6, :6], fix.root @ fix.root.mT
    variances = torch.stack([own, flow_covariance, fix_covariance], 1).diagonal(0, 2, 3)
    deviations = variances.reshape(-1, 6, 3).sum(2).sqrt()
    whitened = torch.linalg.solve(flow_covariance + fix_covariance, torch.stack([innovation, state.innovation], 2))
    squared, lagged = (innovation[:, None] @ whitened)[:, 0].split(1, 1)
    sizes = torch.cat([deviations, travel, length(innovation.view(-1, 2, 3))], 1)
    scale_doubt = state.covariance[:, SCALE, SCALE, None] / state.scale**2
    rest = [
        0.4 * squared.log1p(),
        (lagged / (squared + 1)).tanh(),
        0.2 * (scale_doubt + 1e-6).log() + 1,
        0.5 * (23 * interval).log(),
    ]
    flags = [fix.present, fix.stated, flow_stated, state.lingering.square().mean(1, True).tanh()]
    return torch.cat([0.4 * (sizes + 1e-5).log() + 2.4, *rest, *flags], 1)


def _six(pairs: Tensor) -> Tensor:
    return pairs.repeat_interleave(3, 1)


def _stretched(covariance: Tensor, factors: Tensor) -> Tensor:
    six = _six(factors)
    return covariance * six[:, :, None] * six[:, None]
