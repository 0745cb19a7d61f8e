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
    RETRACTED = "retracted"
    UNCERTAIN = "uncertain"
    CALIBRATION = "calibration"
    OVERLOADED = "overloaded"
    NO_INPUT = "no_input"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.DARK: "the image is too dark",
    Reason.BLOCKED: "something covers the view",
    Reason.BLURRED: "the image is too blurred",
    Reason.FROZEN: "the camera repeats an old image",
    Reason.UNMAPPED: "nothing in the map fits the view",
    Reason.AMBIGUOUS: "several places fit, or the place is not yet confirmed",
    Reason.INCONSISTENT: "parts of the image, or the image and the motion, disagree",
    Reason.RETRACTED: "another place fits better than the one that was tracked",
    Reason.UNCERTAIN: "the pose is known too roughly",
    Reason.CALIBRATION: "the images do not fit the calibration",
    Reason.OVERLOADED: "the frame was dropped or answered too late",
    Reason.NO_INPUT: "nothing came from the absolute source",
}


class Transition(str, Enum):
    """What a frame did to fusion's state."""

    STARTED = "started"
    """From a fix, with nothing to go on from."""
    CORRECTED = "corrected"
    """The motion and the fix agreed."""
    RESTARTED = "restarted"
    """From a fix that showed the motion to be wrong."""
    CARRIED = "carried"
    """By the motion, with no fix."""
    CHALLENGED = "challenged"
    """By a fix that is too far off to be believed yet."""
    OVERRULED = "overruled"
    """By several such fixes that agree."""
    PAUSED = "paused"
    """The frame had no fix and no motion."""
    DROPPED = "dropped"
    """Nothing leads from the last pose to this frame."""


@dataclass(frozen=True)
class Fused:
    """Fusion's answer for one frame: a fix, or else the reason that it has none."""

    state: TrackingState
    fix: Fix | None = None
    reason: Reason | None = None
    transition: Transition | None = None
    """Of the methods that filter."""
