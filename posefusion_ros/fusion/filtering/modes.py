"""The tracker's states: lost, tracking, carried and candidate. Each is a value that holds what it knows."""

from dataclasses import dataclass, field

import numpy as np

from posefusion_ros.estimates import Motion
from posefusion_ros.fusion.filtering.state import Observation, State, Step
from posefusion_ros.fusion.filtering.trail import Trail
from posefusion_ros.geometry.pose import Array, Pose


@dataclass(frozen=True)
class Track:
    """The filter, and what it last took in."""

    state: State
    stamp: int
    trail: Trail
    """The fixes alone, as a second solution that no motion source can mislead."""
    relative: Motion | None
    wheels: Motion | None
    fix: Observation | None
    step: Step | None = None
    """The flow's where `on_flow`, or else the wheels'."""
    on_flow: bool = False
    on_wheels: bool = False
    is_new: bool = True
    """It began at this frame."""
    moved: Pose = field(default_factory=lambda: np.eye(4))
    """The measured steps since the last fix, unfiltered."""
    breaks: int = 0
    """Frames in a row that began a new epoch of the flow."""
    margin: Array | float = 0.0
    """Added to the covariance that is published."""


@dataclass(frozen=True)
class Lost:
    """Nothing is known of the pose."""


@dataclass(frozen=True)
class Tracking:
    """The latest frame's fix was taken in."""

    track: Track


@dataclass(frozen=True)
class Carried:
    """Motion alone leads from the last fix to here."""

    track: Track


@dataclass(frozen=True)
class Candidate:
    """Carried too, while the fixes say that the camera is somewhere else."""

    track: Track
    correction: Pose
    """In the map, from the carried pose to theirs."""
    fixes: int
    """How many in a row asked for it."""


Following = Tracking | Carried | Candidate
Mode = Lost | Following
