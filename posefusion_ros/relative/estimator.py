"""The relative estimator: accumulates the RPR network's steps."""

from pathlib import Path
from uuid import uuid4

import numpy as np
import torch

from posefusion_ros.estimates import Motion
from posefusion_ros.geometry.pose import from_step
from posefusion_ros.networks.model_file import Model, find_model
from posefusion_ros.relative.flow import MIN_TRACKS, SLOTS, Flow
from posefusion_ros.relative.network import blank_memory, flow_inputs
from posefusion_ros.settings import RelativeSettings


class RelativeEstimator:
    def __init__(self, settings: RelativeSettings, site: Path | None = None) -> None:
        self._model = Model(find_model("rpr", settings.relative_model, site), "rpr", settings.device)
        self._begin_epoch()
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
        self._begin_epoch()
        return Motion(flow.stamp, self._epoch, self._pose)

    def _begin_epoch(self) -> None:
        self._epoch, self._pose = f"flow_{uuid4().hex[:12]}", np.eye(4)
        self._memory: list[torch.Tensor] = list(blank_memory(1))
