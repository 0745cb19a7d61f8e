"""What every fusion method takes for a frame."""

from dataclasses import dataclass, replace

import numpy as np

from posefusion_ros.estimates import Fix, Motion, Reason


@dataclass(frozen=True)
class Inputs:
    stamp: int
    absolute: Fix | None = None
    relative: Motion | None = None
    wheels: Motion | None = None
    reason: Reason | None = None
    """Why there is no absolute pose, if that is known."""

    @property
    def why_no_fix(self) -> Reason:
        return self.reason or Reason.NO_INPUT

    def updated(self, later: "Inputs") -> "Inputs":
        """With those of the later estimates that are there and finite."""
        absolute, relative, wheels = later.absolute, later.relative, later.wheels
        return Inputs(
            self.stamp,
            replace(absolute, stamp=self.stamp) if absolute and np.isfinite(absolute.map_from_camera).all() else self.absolute,
            relative if relative and np.isfinite(relative.epoch_from_camera).all() else self.relative,
            wheels if wheels and np.isfinite(wheels.epoch_from_camera).all() else self.wheels,
            later.reason or self.reason,
        )
