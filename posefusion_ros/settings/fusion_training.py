"""The settings of `posefusion train fusion`."""

from dataclasses import dataclass

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings.declaration import setting
from posefusion_ros.settings.fusion import CELLS, COMPARISON_NETWORKS, FUSION_MODELS, model_stem
from posefusion_ros.settings.training import TrainSettings

FIXED_UNITS = ("resnet", "rescnn", "omniscalecnn")
FIXED_LAYERS = (*FIXED_UNITS, "fcn", "xceptiontime", "xcm")


@dataclass(frozen=True)
class FusionTrainSettings(TrainSettings):
    """Train a fusion model: on drives with reference poses or, with no drive, on simulated sites."""

    kind = "fusion"

    model: str = setting("trnn", "A recurrent cell, a comparison network, or the method to tune.", choices=FUSION_MODELS)
    head: str = setting(
        "auto",
        "What the network gives: the filter's gains, an offset from the newest fix or, as in the paper, a pose in one map. "
        "auto is gains for a cell and offset for a comparison network.",
        choices=("auto", "gains", "offset", "paper"),
    )
    absolute: str = setting("sfm", "Whose absolute poses it learns from.", choices=("sfm", "apr"))
    timesteps: int = setting(0, "N_t, the frames in a window; 0 takes 16 for gains and otherwise 15.", (0, 200))
    units: int = setting(0, "r_u, or a comparison network's width; 0 takes the network's own.", (0, 1024))
    layers: int = setting(0, "Stacked cells, or a comparison network's depth; 0 takes the network's own.", (0, 12))
    harm_fine: float = setting(
        0.08,
        "For gains: the loss for making a fix any worse. It teaches the network to leave fixes alone unless sure.",
        (0.0, 1.0),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model in COMPARISON_NETWORKS and self.head == "gains":
            raise PosefusionError(f"only a recurrent cell has the gains head; give {self.model} the offset or paper head")
        if self.model in ("kalman", "pgo") and (self.head != "auto" or self.timesteps or self.units or self.layers):
            raise PosefusionError(f"{self.model} is not a network; leave out head, timesteps, units and layers")
        for option, fixed in (("units", FIXED_UNITS), ("layers", FIXED_LAYERS)):
            if self.model in fixed and getattr(self, option):
                raise PosefusionError(f"{self.model} has no choice of {option}; leave that setting out")
        if self.timesteps == 1:
            raise PosefusionError("timesteps is 1, which leaves nothing to fuse; give 2 or more")

    @property
    def stem(self) -> str:
        return model_stem(self.model)

    @property
    def chosen_head(self) -> str:
        if self.head != "auto":
            return self.head
        return "gains" if self.model in (*CELLS, "kalman") else "weights" if self.model == "pgo" else "offset"

    @property
    def faster_on_cuda(self) -> bool:
        return self.model in COMPARISON_NETWORKS
