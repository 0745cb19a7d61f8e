"""What the network sees of a frame: sizes of innovations and of uncertainties. It never sees where in the map it is."""

from posefusion_ros.fusion.filtering.algebra import Algebra, Values, blend, dot, transposed
from posefusion_ros.fusion.filtering.state import POSE, SCALE, VELOCITY, Observation, State, Step

FIRST_EVIDENCE, HABITS, EVIDENCE = 26, 8, 42
"""The first models take only the first values."""
USUAL_RATE = 23
HABIT_PACE = 0.03
"""The weight of each fix in the slow means."""


def gather(algebra: Algebra, state: State, interval: Values, flow: Step, guess: Values, fix: Observation) -> tuple[Values, State]:
    """The evidence, and the state with what it must remember for the next. `guess` is the step before filtering."""
    xp, joined = algebra.xp, algebra.joined

    def scaled(sizes: Values) -> Values:
        """A tenth of a millimetre becomes about -1, and ten centimetres 1.5."""
        return 0.4 * xp.log(sizes + 1e-5) + 2.4

    innovation = (algebra.step_between(state, fix) - guess) * fix.present
    swerve = guess - state.mean[..., VELOCITY] * interval
    of_step = state.covariance[..., VELOCITY, VELOCITY] * interval[..., None] ** 2
    covariances = state.covariance[..., POSE, POSE], of_step, flow.covariance, fix.covariance, state.lingering
    *spreads, lingering = map(algebra.variances, covariances)
    steps = guess, swerve, innovation, (innovation + swerve) * fix.present
    sizes = scaled(joined(joined(*spreads) ** 0.5, *map(algebra.sizes, steps)))

    compared = xp.stack([innovation, state.innovation, swerve], -1)
    products = transposed(compared) @ xp.linalg.solve(flow.covariance + fix.covariance, compared)
    mahalanobis = (products.diagonal(0, -2, -1) + 1) ** 0.5
    agreement = 2 * products[..., 0, 1:] / (mahalanobis[..., :1] * mahalanobis[..., 1:])
    scale_doubt = 0.2 * xp.log(state.covariance[..., SCALE, SCALE:] / state.mean[..., SCALE:] ** 2 + 1e-6) + 1
    unfixed = state.unfixed + interval
    times = 0.5 * xp.log(USUAL_RATE * joined(interval, unfixed))

    drop, rise = (state.height - fix.position[..., 2:]) * fix.present, dot(state.rotation[..., 2, :], guess[..., :3])
    heights = scaled(joined(drop**2, rise**2, lingering, state.height_variance) ** 0.5)
    unevenness = 0.3 * xp.log(1 + 3 * drop**2 / lingering[..., :1])

    fixes = state.fixes + fix.present
    pace = (1 / (fixes + 1e-6)).clip(HABIT_PACE, 1)
    excess = sizes[..., 12:14] - sizes[..., 6:8]
    watched = joined(unevenness, heights[..., :2], excess, agreement[..., :1], sizes[..., 10:12])
    habits = blend(state.habits, watched, pace * fix.present)

    flags = fix.present, fix.stated, flow.present, flow.stated
    first = sizes, 0.7 * xp.log(mahalanobis[..., ::2]), agreement, scale_doubt, times[..., :1], *flags
    evidence = joined(*first, habits, unevenness, heights, times[..., 1:], pace**0.5)
    absent = 1 - fix.present
    remembered = innovation + absent * state.innovation
    return evidence, state._replace(innovation=remembered, unfixed=absent * unfixed, fixes=fixes, habits=habits)
