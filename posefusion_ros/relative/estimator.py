"""The relative estimator: accumulates an RPR network's steps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Motion
from posefusion_ros.geometry.pose import Array, Pose, from_quaternion, from_step
from posefusion_ros.mapping.site import load_outline
from posefusion_ros.mapping.site_archive import MANIFEST
from posefusion_ros.networks.model_file import Model, find_model
from posefusion_ros.relative.gru.network import blank_memory, depths_in, flow_inputs, seeded_memory
from posefusion_ros.relative.gru.two_view import SecondOpinion
from posefusion_ros.relative.lstm.dense_flow import GRID, DenseTracker
from posefusion_ros.relative.scale.filter import ScaleFilter
from posefusion_ros.relative.scale.surveyed import Surveyed
from posefusion_ros.settings.relative import MODEL_STEMS, RelativeSettings
from posefusion_ros.vision.flow import MIN_TRACKS, SLOTS, Flow

Step = tuple[Pose, Array]
"""The camera in its previous frame, and the covariance of that."""


class RelativeEstimator:
    def __init__(self, settings: RelativeSettings, site: Path | None = None) -> None:
        path = find_model(MODEL_STEMS[settings.relative], settings.relative_model, site)
        model = Model(path, "rpr", settings.device)
        if (held := model.description["model"]) != settings.relative:
            raise PosefusionError(f"{path} holds a {held} network, not {settings.relative}; set relative to {held}")
        self._steps = DenseSteps(model) if settings.relative == "flow-lstm" else SparseSteps(model, site)
        self._epoch, self._pose = _new_epoch()

    def advance(self, flow: Flow) -> Motion:
        if flow.repeated:
            return self.hold(flow.stamp)
        if (step := self._steps.next(flow)) is None:
            self._epoch, self._pose = _new_epoch()
            return self.hold(flow.stamp)
        self._pose = self._pose @ step[0]
        return Motion(flow.stamp, self._epoch, self._pose, step[1])

    def hold(self, stamp: int) -> Motion:
        """For a frame that shows no step: exactly the last pose, by which fusion knows a repeated image."""
        return Motion(stamp, self._epoch, self._pose)


class SparseSteps:
    """flow-gru. Its steps are in metres where the Site has a map."""

    def __init__(self, model: Model, site: Path | None) -> None:
        self._model, self._memory = model, blank_memory(1)
        self._scale = ScaleFilter(Surveyed(load_outline(site))) if site and (site / MANIFEST).exists() else None
        self._second_opinion = SecondOpinion()
        self._image: Array | None = None
        # The first call is slow, so it is made before any frame waits for it.
        model(torch.zeros(1, SLOTS, 8), torch.ones(1, 2), *self._memory)

    def next(self, flow: Flow) -> Step | None:
        earlier, self._image = self._image, flow.image
        step = None if flow.broken else self._solve(flow)
        if not flow.broken and (seed := self._second_opinion.better_step(flow, step[0] if step else None)):
            self._start(seeded_memory(seed, flow), flow.image if earlier is None else earlier)
            # The network forgets what it knew of a fresh track, which would be the seed.
            step = self._solve(replace(flow, fresh=np.zeros_like(flow.fresh)))
        if step is None:
            self._start(blank_memory(1), flow.image)
            return None
        return self._in_metres(flow, *step)

    def _start(self, memory: Sequence[Tensor], image: Array) -> None:
        """With a new unit of length, from this image on."""
        self._memory = tuple(memory)
        if self._scale:
            self._scale.begin(image)

    def _solve(self, flow: Flow) -> Step | None:
        inputs = (torch.from_numpy(values[None]) for values in flow_inputs(flow))
        steps, covariances, agreeing, *memory = self._model(*inputs, *self._memory)
        self._memory = tuple(memory)
        step, covariance = steps.numpy()[0].astype(float), covariances.numpy()[0].astype(float)
        if agreeing.item() >= MIN_TRACKS and np.isfinite(step).all() and covariance.diagonal().min() > 0:
            return from_step(step), (covariance + covariance.T) / 2
        return None

    def _in_metres(self, flow: Flow, step: Pose, covariance: Array) -> Step:
        if self._scale:
            metres = self._scale.advance(flow, step, depths_in(self._memory))
            step[:3, 3] *= metres
            covariance[:3] *= metres
            covariance[:, :3] *= metres
        return step, covariance


class DenseSteps:
    """flow-lstm. The sparse flow only tells it where the view breaks."""

    def __init__(self, model: Model) -> None:
        self._model, self._tracker = model, DenseTracker()
        model(torch.zeros(1, GRID.height, GRID.width, 2))

    def next(self, flow: Flow) -> Step | None:
        if (grid := self._tracker.track(flow)) is None:
            return None
        shifts, quaternions, variances = (values.double().numpy() for values in self._model(torch.from_numpy(grid)[None]))
        return from_quaternion(shifts[0], quaternions[0]), np.diag(variances)


def _new_epoch() -> tuple[str, Pose]:
    """The name is random, so that it differs even from those of a node that was restarted."""
    return f"flow_{uuid4().hex[:12]}", np.eye(4)
