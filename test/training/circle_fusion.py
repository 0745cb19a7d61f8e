"""Fusion models trained and run on the made-up circle."""

from circle import drive

from posefusion_ros.fusion.offline import fuse_drive
from posefusion_ros.settings import FusionSettings
from posefusion_ros.settings.fusion import ANY_UNCERTAINTY
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.training.fusion.course import fit_fusion
from posefusion_ros.training.fusion.variants import Sample


def trained(folder, frames=60, **given):
    truth, calls = drive(frames, seed=1)
    recording = [Sample(call["absolute"], call["relative"], pose) for call, pose in zip(calls, truth, strict=True)]
    settings = FusionTrainSettings.preset(**{"steps": 2, "batch": 4, "validation_share": 0.0, "device": "cpu"} | given)
    fit_fusion([recording], folder / "model.pt", settings)
    # After two steps of training, a network's poses are metres off, and would be withheld.
    return FusionSettings(fusion=settings.model, fusion_model=str(folder / "model.pt"), max_uncertainty=ANY_UNCERTAINTY)


def offline(settings, calls):
    return [answer for *_, answer in fuse_drive(settings, None, ((call["absolute"], call["relative"]) for call in calls))]
