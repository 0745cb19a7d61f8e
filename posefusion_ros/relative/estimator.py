"""The relative estimator: accumulates the RPR network's steps."""

from pathlib import Path
from uuid import uuid4

import numpy as np
import torch

from posefusion_ros.estimates import Motion
from posefusion_ros.geometry.pose import Pose, from_step
from posefusion_ros.networks.model_file import Model, find_model
from posefusion_ros.relative.flow import MIN_TRACKS, SLOTS, Flow
from posefusion_ros.relative.network import blank_memory, flow_inputs
from posefusion_ros.settings import RelativeSettings


class RelativeEstimator:
    def __init__(self, settings: RelativeSettings, site: Path | None = None) -> None:
        self._model = Model(find_model("rpr", settings.relative_model, site), "rpr", settings.device)
        self._epoch, self._pose, self._memory = _new_epoch()
        # The first call is slow, so it is made before any frame waits for it.
        self._model(torch.zeros(1, SLOTS, 8), torch.ones(1, 2), *self._memory)

    def advance(self, flow: Flow) -> Motion:
        if not flow.broken:
            inputs = (torch.from_numpy(values)[None] for values in flow_inputs(flow))
            steps, covariances, agreeing, *self._memory = self._model(*inputs, *self._memory)
            step, covariance = steps[0].double().numpy(), covariances[0].double().numpy()
            if agreeing.item() >= MIN_TRACKS and np.isfinite(step).all() and (np.diag(covariance) > 0).all():
                self._pose = self._pose @ from_step(step)
                return Motion(flow.stamp, self._epoch, self._pose, (covariance + covariance.T) / 2)
        self._epoch, self._pose, self._memory = _new_epoch()
        return Motion(flow.stamp, self._epoch, self._pose)


def _new_epoch() -> tuple[str, Pose, list[torch.Tensor]]:
    """The name is random, so that it differs even from those of a node that was restarted."""
    return f"flow_{uuid4().hex[:12]}", np.eye(4), list(blank_memory(1))
