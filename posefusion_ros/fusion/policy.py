"""Fusion's limits. Pairs are metres and radians, or their rates."""

import math
from dataclasses import dataclass, replace

from posefusion_ros.estimates import Fused, Reason, TrackingState
from posefusion_ros.geometry.pose import deviations
from posefusion_ros.settings import FusionSettings

Pair = tuple[float, float]


@dataclass(frozen=True)
class Policy:
    max_uncertainty: float = FusionSettings.max_uncertainty
    """The deviation in metres past which no pose goes out."""
    max_coast_time: float = FusionSettings.max_coast_time
    max_wheel_coast_time: float = FusionSettings.max_wheel_coast_time
    tolerance: Pair = 0.1, math.radians(3)
    """Poses this near to each other agree, whatever their covariances. A carried pose's angle must be as sure."""
    sigmas: float = 5.0
    """Standard deviations by which they may differ besides."""
    flow_sigmas: float = 2.0
    """So many deviations of a pose that the flow carries must fit in the limits. Flow fails just when the fixes do."""
    max_speed: Pair = 40.0, 10.0
    max_acceleration: Pair = 10.0, 50.0
    """Tyres grip with about 1 g, and a wrist turns no faster."""
    max_gap: float = 0.5
    """Seconds that may pass with no measured motion."""
    fixes_to_overrule: int = 3
    against_flow: frozenset[Reason] = frozenset({Reason.INCONSISTENT, Reason.AMBIGUOUS, Reason.BLOCKED})
    """The flow reads the same image, so what misleads the absolute estimator in these ways misleads it too."""

    @classmethod
    def of(cls, settings: FusionSettings) -> "Policy":
        return cls(settings.max_uncertainty, settings.max_coast_time, settings.max_wheel_coast_time)

    def limited(self, answer: Fused) -> Fused:
        """Every answer of every method passes here on its way out."""
        fix = answer.fix
        if fix is None or fix.covariance is None or deviations(fix.covariance)[0] <= self.max_uncertainty:
            return answer
        return replace(answer, state=TrackingState.LOST, fix=None, reason=Reason.UNCERTAIN)
