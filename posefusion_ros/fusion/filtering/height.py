"""A camera on a ground robot rides at one height. Where it does, that takes out a third of a fix's squared error.

The map's z is taken to be up. Under a handheld camera, on a ramp or in a map with other axes, the network sees that the
height does not hold and leaves the pose alone.
"""

from posefusion_ros.fusion.filtering.algebra import Algebra, Values, applied, dot
from posefusion_ros.fusion.filtering.state import Levels, State

FIXES_ALIKE = 20
"""About so many fixes in a row share their error."""
ROUGHNESS = 0.002
"""Metres by which the height changes in a metre."""
GATE = 4
"""In standard deviations. Whatever the network says, this keeps the pose from moving by more than 2.3 of them."""


def levelled(algebra: Algebra, state: State, levels: Levels, travelled: Values, fixed: Values) -> State:
    """Move the published pose towards the usual height, along with whatever errs with it, and learn that height."""
    with algebra.no_gradient():
        up = state.rotation[..., 2, :]
        shared = applied(state.reported[..., :3], up)
        variance = dot(shared[..., :3], up)
    drop = state.height - state.position[..., 2:] - dot(up, state.offset[..., :3])
    levelling = shared * (levels.levelling / variance / (1 + (drop**2 / (GATE**2 * variance)) ** 2))
    doubt = state.height_variance + (ROUGHNESS * levels.height_drift) ** 2 * travelled
    gain = fixed * doubt / (doubt + FIXES_ALIKE * levels.height_noise**2 * variance)
    return state._replace(
        offset=state.offset + levelling * drop,
        levelling=levelling,
        height=state.height - gain * drop,
        height_variance=doubt * (1 - gain),
    )
