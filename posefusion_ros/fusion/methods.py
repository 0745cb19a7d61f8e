"""From the name of a fusion method to the method, with its model loaded."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from posefusion_ros.errors import PosefusionError
from posefusion_ros.fusion.filtering.evidence import FIRST_EVIDENCE
from posefusion_ros.fusion.filtering.filter import Filter
from posefusion_ros.fusion.filtering.state import LEVELS
from posefusion_ros.fusion.filtering.tracker import Tracker
from posefusion_ros.fusion.graph.pgo import Pgo
from posefusion_ros.fusion.memory import pass_through
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.fusion.regression.windows import PoseRegression
from posefusion_ros.geometry.pose import Array
from posefusion_ros.networks.model_file import Model, find_model
from posefusion_ros.settings.fusion import FusionSettings, model_stem

FIRST_HIDDEN_SHAPE = 2, 32


class PassThrough:
    step = staticmethod(pass_through)


def load_model(settings: FusionSettings, site: Path | None) -> Model:
    name = settings.model_name
    path = find_model(model_stem(name), settings.fusion_model, site)
    if not settings.fusion_model and not path.exists():
        raise PosefusionError(f"there is no {name} model; run `posefusion train fusion DRIVE --site SITE --model {name}`")
    model = Model(path, "fusion", settings.device)
    if (held := model.description["model"]) != name:
        raise PosefusionError(f"{path} holds a {held} model, but fusion is {name}; set fusion to {held}")
    return model


def classical_tracker(settings: FusionSettings, site: Path | None) -> Tracker:
    return _tracker(load_model(replace(settings, fusion="kalman", fusion_model=""), site), settings)


def _tracker(model: Model, settings: FusionSettings) -> Tracker:
    # The first models did not state their shapes, take less evidence and set fewer levels.
    known = model.description.get("evidence", FIRST_EVIDENCE)

    def network(evidence: Array, hidden: Array) -> tuple[Array, Array]:
        outputs, state = model(*(torch.from_numpy(values[None].astype(np.float32)) for values in (evidence[:known], hidden)))
        levels = np.zeros(LEVELS)
        levels[: outputs.shape[1]] = outputs.numpy()[0]
        return levels, state.numpy()[0]

    return Tracker(Filter(network, model.description.get("hidden_shape", FIRST_HIDDEN_SHAPE)), Policy.of(settings))


def load_method(settings: FusionSettings, site: Path | None) -> PassThrough | Pgo | PoseRegression | Tracker:
    """Each has `step(memory, inputs)`, which gives the next memory."""
    if settings.fusion == "none":
        return PassThrough()
    model = load_model(settings, site)
    head = model.description.get("head", "gains")
    if head == "weights":
        return Pgo(classical_tracker(settings, site), model()[0].numpy())
    return _tracker(model, settings) if head == "gains" else PoseRegression(model)
