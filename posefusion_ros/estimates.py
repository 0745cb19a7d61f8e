"""What the three estimators hand to each other. Stamps are integer nanoseconds throughout the package."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose

SECOND = 1_000_000_000


@dataclass(frozen=True)
class Fix:
    """An absolute pose of the camera's optical frame."""

    stamp: int
    map_from_camera: Pose
    covariance: Array | None = None
    """6x6, translation then rotation, along the camera's own axes."""
    inliers: Array = field(default_factory=lambda: np.empty((0, 2)))
    """Pixels of the rectified image that agree with the map."""


@dataclass(frozen=True)
class Motion:
    """Camera motion accumulated since an epoch began. From flow its unit of length is roughly a metre at best, and drifts."""

    stamp: int
    epoch: str
    epoch_from_camera: Pose
    covariance: Array | None = None
    """6x6, of the latest step alone, laid out as a Fix's."""


class TrackingState(str, Enum):
    INITIALIZING = "initializing"
    TRACKING = "tracking"
    COASTING = "coasting"
    LOST = "lost"


class Reason(str, Enum):
    """Why a frame has no pose."""

    DARK = "dark"
    BLOCKED = "blocked"
    BLURRED = "blurred"
    FROZEN = "frozen"
    UNMAPPED = "unmapped"
    AMBIGUOUS = "ambiguous"
    INCONSISTENT = "inconsistent"
    UNCERTAIN = "uncertain"
    CALIBRATION = "calibration"
    OVERLOADED = "overloaded"
    NO_INPUT = "no_input"


@dataclass(frozen=True)
class Fused:
    """Fusion's answer for one frame. It has a fix while tracking, and while coasting unless the frame is in doubt."""

    state: TrackingState
    fix: Fix | None = None
