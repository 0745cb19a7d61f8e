"""The settings of `posefusion train rpr`."""

from dataclasses import dataclass

from posefusion_ros.settings.declaration import setting
from posefusion_ros.settings.relative import MODEL_STEMS
from posefusion_ros.settings.training import TrainSettings


@dataclass(frozen=True)
class RprTrainSettings(TrainSettings):
    """Train an RPR model: on drives with reference poses or, with no drive, on simulated sites."""

    kind = "rpr"

    model: str = setting("flow-gru", "The network; flow-lstm is the paper's.", choices=tuple(MODEL_STEMS))
    pretrained: bool = setting(True, "On drives, start from the shipped model, which learned on simulated sites.")

    @property
    def stem(self) -> str:
        return MODEL_STEMS[self.model]

    @property
    def faster_on_cuda(self) -> bool:
        return self.model == "flow-lstm"
