"""A Kalman filter on SE(3) whose noise levels come from a network. Training runs this same code, for its gradients."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from posefusion_ros.fusion.filtering import evidence, height
from posefusion_ros.fusion.filtering.algebra import NUMPY, Algebra, Values, applied, blend, stretched, transposed
from posefusion_ros.fusion.filtering.state import LEVEL_COUNTS, POSE, SCALE, SIZE, VELOCITY, Levels, Observation, State, Step

Network = Callable[[Values, Values], tuple[Values, Values]]
"""From the evidence and the hidden state to the levels and the next hidden state."""

UNKNOWN_VARIANCE = 4.0
"""Of the velocity and the scale, before anything has measured them."""
# What the network's factors multiply.
ACCELERATION = 1.0, 3.0
"""Metres and radians a second squared."""
SLIP = 0.02
"""Of a step."""
SCALE_DRIFT = 0.05
"""Of the scale, in a second."""
BIAS_SECONDS = 0.5
AGILITY_ON_WHEELS = 30
LINGERING_PACE = 0.3

_WIDTHS = [6 if count == 2 else 1 for count in LEVEL_COUNTS]
_PLACES = [slice(*ends) for ends in pairwise(np.cumsum([0, *_WIDTHS]).tolist())]
_SHARES = Levels(*_PLACES).restraint, Levels(*_PLACES).levelling
_SPREAD = np.arange(sum(LEVEL_COUNTS)).repeat([3 if count == 2 else 1 for count in LEVEL_COUNTS for _ in range(count)])


class Filter:
    def __init__(self, network: Network, hidden_shape: Sequence[int], algebra: Algebra = NUMPY) -> None:
        self._network, self._hidden_shape, self._algebra = network, hidden_shape, algebra
        self._eye, self._spread = algebra.constant(np.eye(SIZE)), algebra.xp.asarray(_SPREAD)
        self._not_pose, self._not_scale = self._eye[6:].sum(0), 1 - self._eye[SCALE]
        self._shifts, self._acceleration = (algebra.sixfold(algebra.constant(pair)) for pair in ((1, 0), ACCELERATION))

    def start(self, fix: Observation) -> State:
        def zeros(*shape: int) -> Values:
            return self._algebra.constant(np.zeros((*fix.position.shape[:-1], *shape)))

        covariance = zeros(SIZE, SIZE) + UNKNOWN_VARIANCE * self._eye
        covariance[..., POSE, POSE] = fix.covariance
        return State(
            rotation=fix.rotation,
            position=fix.position,
            mean=zeros(SIZE) + self._eye[SCALE],
            covariance=covariance,
            lingering=fix.covariance,
            caution=zeros(6) + 1,
            height=fix.position[..., 2:],
            height_variance=height.FIXES_ALIKE * self._algebra.variances(fix.covariance)[..., :1] / 3,
            habits=zeros(evidence.HABITS),
            hidden=zeros(*self._hidden_shape),
            **dict.fromkeys(("bias", "offset", "levelling", "innovation"), zeros(6)),
            **dict.fromkeys(("unfixed", "fixes"), zeros(1)),
        )

    def forget_scale(self, state: State) -> State:
        """A new epoch of the flow has a new unit of length."""
        unit = self._eye[SCALE]
        covariance = stretched(state.covariance, self._not_scale) + UNKNOWN_VARIANCE * unit * self._eye
        return state._replace(mean=state.mean * self._not_scale + unit, covariance=covariance, bias=0 * state.bias)

    def advance(self, state: State, interval: Values, flow: Step, fix: Observation, wheels: Step | None = None) -> State:
        """Measure the velocity by the flow and the metric `wheels`, move by it, then correct by the fix."""
        algebra, scale = self._algebra, state.mean[..., SCALE:]
        metres = (scale**2 + state.covariance[..., SCALE, SCALE:]) ** 0.5
        flow = flow._replace(
            motion=flow.motion * (1 + (scale - 1) * self._shifts) + state.bias * interval,
            covariance=stretched(flow.covariance, 1 + (metres - 1) * self._shifts),
        )
        guess = blend(state.mean[..., VELOCITY] * interval if wheels is None else wheels.motion, flow.motion, flow.present)
        state, levels = self._consult(state, interval, flow, guess, fix)
        if wheels is not None and not flow.present.any():
            # The network does not see the wheels. With no flow, the pose and any further doubt follow them alone.
            levels = levels._replace(agility=AGILITY_ON_WHEELS)
            if not fix.present.any():
                levels = levels._replace(caution=algebra.xp.ones_like(state.caution))
                state = state._replace(lingering=state.reported - state.covariance[..., POSE, POSE], caution=levels.caution)

        changes = levels.agility * self._acceleration * interval, SCALE_DRIFT * levels.scale_drift * metres * interval**0.5
        drift, sizes = algebra.joined(*changes) ** 2 @ self._eye[6:], algebra.sizes(guess)
        state = state._replace(covariance=state.covariance + drift[..., None] * self._eye)
        state = self._measure_flow(state, interval, flow, levels, sizes)
        if wheels is not None:
            innovation = wheels.motion - state.mean[..., VELOCITY] * interval
            state = self._update(state, interval[..., None] * self._eye[VELOCITY], innovation, wheels.covariance, wheels.present)
        state = self._correct(self._move(state, interval), interval, flow, fix, levels)
        return height.levelled(algebra, state, levels, sizes[..., :1], fix.present)

    def published(self, state: State) -> State:
        """The state with the pose that goes out."""
        return self._moved(state, state.offset)

    def _consult(self, state: State, interval: Values, flow: Step, guess: Values, fix: Observation) -> tuple[State, Levels]:
        with self._algebra.no_gradient():
            seen, state = evidence.gather(self._algebra, state, interval, flow, guess, fix)
        outputs, hidden = self._network(seen, state.hidden)
        outputs = outputs[..., self._spread]
        factors = self._algebra.xp.exp(outputs)
        levels = Levels(*(outputs[..., place].clip(0, 1) if place in _SHARES else factors[..., place] for place in _PLACES))
        return state._replace(hidden=hidden), levels

    def _measure_flow(self, state: State, interval: Values, flow: Step, levels: Levels, sizes: Values) -> State:
        algebra, coasted = self._algebra, state.mean[..., VELOCITY] * interval
        slips = (SLIP * levels.slip * algebra.sixfold(sizes) + 1e-6) ** 2
        noise = stretched(flow.covariance, levels.flow_noise) + slips[..., None] * self._eye[POSE, POSE]
        # Noisy flow as the scale's lever would shrink the scale whenever the camera stands still, so it is smoothed first.
        doubt = interval**2 * algebra.variances(state.covariance[..., VELOCITY, VELOCITY])[..., :1]
        smoothed = blend(coasted, flow.motion, doubt / (doubt + algebra.variances(noise)[..., :1]))
        lever = smoothed * self._shifts / state.mean[..., SCALE:]
        jacobian = interval[..., None] * self._eye[VELOCITY] - lever[..., None] * self._eye[SCALE]
        return self._update(state, jacobian, flow.motion - coasted, noise, flow.present)

    def _move(self, state: State, interval: Values) -> State:
        step = state.mean[..., VELOCITY] * interval
        moved = self._moved(state, state.mean[..., POSE] + step)
        back, seconds = transposed(moved.rotation) @ state.rotation, interval[..., None]
        transition = self._algebra.xp.zeros_like(state.covariance) + self._eye
        transition[..., :3, :3] = transition[..., 3:6, 3:6] = back
        transition[..., :3, 3:6] = back @ self._algebra.cross_matrix(-step[..., :3])
        transition[..., :3, 6:9], transition[..., 3:6, 9:12] = seconds * back, seconds / 2 * (back + self._eye[:3, :3])
        return moved._replace(covariance=transition @ state.covariance @ transposed(transition))

    def _correct(self, state: State, interval: Values, flow: Step, fix: Observation, levels: Levels) -> State:
        algebra, innovation = self._algebra, self._algebra.step_between(state, fix)
        state = self._update(state, self._eye[POSE], innovation, stretched(fix.covariance, levels.fix_noise), fix.present)
        state = self._moved(state, correction := state.mean[..., POSE])
        learned = correction * flow.present / (BIAS_SECONDS / levels.bias_learning + interval)
        to_fix = applied(transposed(state.rotation), fix.position - state.position), (innovation - correction)[..., 3:]
        lingering = stretched(fix.covariance, levels.lingering)
        return state._replace(
            bias=state.bias / (1 + levels.bias_fading * interval / BIAS_SECONDS) + learned,
            # Where the filter has nothing to add, the fix goes out as it came, while the filter goes on learning from it.
            offset=levels.restraint * fix.present * algebra.joined(*to_fix),
            lingering=blend(state.lingering, lingering, LINGERING_PACE * fix.present[..., None]),
            # Only a fix can make the pose surer.
            caution=algebra.xp.maximum(levels.caution, state.caution * (1 - fix.present)),
        )

    def _update(self, state: State, jacobian: Values, innovation: Values, noise: Values, present: Values) -> State:
        xp, shared = self._algebra.xp, jacobian @ state.covariance
        gain = transposed(xp.linalg.solve(shared @ transposed(jacobian) + noise, shared)) * present[..., None]
        mean, covariance = state.mean + applied(gain, innovation), state.covariance - gain @ shared
        # The scale stays positive.
        mean = self._algebra.joined(mean[..., :SCALE], xp.maximum(mean[..., SCALE:], 0.2 * state.mean[..., SCALE:] + 1e-4))
        return state._replace(mean=mean, covariance=(covariance + transposed(covariance)) / 2)

    def _moved(self, state: State, step: Values) -> State:
        """The pose after `step`, with no correction left pending."""
        rotation = state.rotation @ self._algebra.rotation_matrix(step[..., 3:])
        position = state.position + applied(state.rotation, step[..., :3])
        return state._replace(rotation=rotation, position=position, mean=state.mean * self._not_pose)
