"""What the map localizer knows between two frames. Times are sums of intervals, as stamps can jump back."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import Array, Pose, separation
from posefusion_ros.geometry.resection import Belief


@dataclass(frozen=True)
class Track:
    """A place that is followed from frame to frame."""

    belief: Belief
    velocity: Array | None
    """Unknown after a search."""
    match: Match
    """The latest."""
    unmatched: float = 0.0
    """Seconds since then."""
    disputed: bool = False
    """The flow has shown two motions since the place was last matched well."""

    @property
    def current(self) -> Match | None:
        return None if self.unmatched else self.match


@dataclass(frozen=True)
class Hint:
    """The camera is near a pose: its last, or the user's. The image must still agree."""

    map_from_camera: Pose
    reach: tuple[float, float]
    """Metres and radians."""
    growth: tuple[float, float]
    """Of the reach, in a second."""
    lasts: float
    age: float = 0.0
    breaks: int = 0
    """Frames in a row in which the flow broke when the pose was lost. One alone may be a jump; an occlusion makes more."""
    breaking: bool = False
    max_speed: float = np.inf
    """Of the camera since then. After a break in the flow it may be anywhere."""

    def can_reach(self, map_from_camera: Pose) -> bool:
        return bool(separation(self.map_from_camera, map_from_camera)[0] < self.reach[0] + self.max_speed * (self.age + 0.1))

    def admits(self, map_from_camera: Pose) -> bool:
        limits = np.add(self.reach, np.multiply(self.growth, self.age))
        return bool((np.array(separation(self.map_from_camera, map_from_camera)) < limits).all())

    def after(self, seconds: float, flow_broke: bool) -> "Hint | None":
        # The user's hint may come before the first frame; the last pose does not outlive a jump in time.
        age, breaking = self.age + (seconds if np.isfinite(seconds) or any(self.growth) else 0), self.breaking and flow_broke
        if age >= self.lasts:
            return None
        max_speed = np.inf if flow_broke else self.max_speed
        return replace(self, age=age, breaks=self.breaks + breaking, breaking=breaking, max_speed=max_speed)


@dataclass(frozen=True)
class Clocks:
    since_search: float = np.inf
    since_sure: float = 0.0
    """Since the place was last tracked well."""
    since_audit: float = 0.0
    since_decoy: float = np.inf
    """Since a place fitted that did not look like the real thing."""
    since_contest: float = np.inf
    """The same for two places in one view."""
    searches: int = 0
    """Since it was last sure."""

    def after(self, seconds: float) -> "Clocks":
        since_sure = self.since_sure + seconds if np.isfinite(seconds) else 0.0
        decoy, contest = self.since_decoy + seconds, self.since_contest + seconds
        return Clocks(self.since_search + seconds, since_sure, self.since_audit + seconds, decoy, contest, self.searches)


@dataclass(frozen=True)
class Lost:
    hint: Hint | None = None
    clocks: Clocks = Clocks()
    doubt: Reason | None = None
    """What was wrong with the last place that the search found."""


@dataclass(frozen=True)
class Candidate:
    """A place that is tracked in silence."""

    track: Track
    hint: Hint | None
    clocks: Clocks
    doubt: Reason = Reason.AMBIGUOUS
    evidence: float = 0.0
    promising_from: Pose | None = None
    """Where the camera was when it first stood out from its rivals."""
    recognized: bool = False
    probation: float = 0.0
    """Seconds for which it must still hold steady."""
    first_share: float = 0.0
    """Of its patches that were found when its probation began."""
    interrupted: Match | None = None
    """The last match before the flow broke, if this is the place that was tracked then."""


@dataclass(frozen=True)
class Tracking:
    """The place is known, and this frame's pose has passed the integrity check."""

    track: Track
    clocks: Clocks


@dataclass(frozen=True)
class Carried:
    """The place is known and the flow unbroken, but this frame gives no pose that can be published."""

    track: Track
    clocks: Clocks
    doubt: Reason
    last_fix: Hint | None


State = Lost | Candidate | Tracking | Carried


class Change(str, Enum):
    """Why the state changed."""

    FOUND = "a search found a place"
    CONFIRMED = "the place was confirmed"
    VANISHED = "the place no longer fits"
    FADED = "the place lost its patches on probation"
    LENS_CHANGED = "the place fits only through another lens"
    FLOW_BROKE = "the view does not continue the last one"
    FAILED_CHECK = "the pose failed the integrity check"
    REGAINED = "the map is in view again"
    LED_ASTRAY = "the flow may have followed a mover"
    CARRIED_TOO_LONG = "the map was out of view for too long"
    OVERRULED = "another place fits far better"
