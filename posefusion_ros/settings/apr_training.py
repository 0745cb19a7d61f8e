"""The settings of `posefusion train apr`."""

from dataclasses import dataclass

from posefusion_ros.settings.declaration import setting
from posefusion_ros.settings.training import TrainSettings

DEFAULT_MODEL = "anchored"
PAPER_MODELS = ("posenet", "td-posenet", "vnlstm", "bv-posenet", "lstm-posenet", "nadam-posenet")


@dataclass(frozen=True)
class AprTrainSettings(TrainSettings):
    """Train an absolute pose regressor for one site, on drives with reference poses. It needs no earlier map."""

    kind = "apr"

    model: str = setting(DEFAULT_MODEL, "The network.", choices=(DEFAULT_MODEL, *PAPER_MODELS))
    batch: int = setting(16, "Images in a step, on each process.", (2, 100_000))
    threads: int = setting(0, "CPU threads; 0 takes every core. With one, a seed repeats exactly.", (0, 1024))
    weights: str = setting(
        "auto", "The backbone's first weights: imagenet, random or a file; auto is imagenet, or random if that can't be fetched."
    )
    robot_camera: str = setting("", "The calibration of the camera that will use the model; empty takes the first drive's.")
    backbone: str = setting(
        "auto", "For anchored: any timm model; auto is MobileNetV3-Small, or with random weights a ResNet of four blocks."
    )
    frozen_share: float = setting(
        1.0, "For anchored: the share of a pretrained backbone, from its start, left as it is.", (0.0, 1.0)
    )
    image_width: int = setting(160, "For anchored: the width that images are shrunk to.", (64, 640))
    anchors: int = setting(512, "For anchored: the number of spots of the site that it chooses among.", (1, 20_000))
    max_turn: float = setting(40.0, "For anchored: degrees by which augmentation turns the camera, at most.", (0.0, 45.0))
    max_shift: float = setting(0.3, "For anchored: the same for its shift, as a share of the distance to the scene.", (0.0, 0.6))
    beta: float = setting(50.0, "For the papers' networks: the weight of the quaternion's error against metres.", (0.0, 1e5))
