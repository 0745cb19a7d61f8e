"""The settings of absolute pose regression."""

from dataclasses import dataclass

from posefusion_ros.settings.declaration import DeviceSettings, setting


@dataclass(frozen=True)
class AprSettings(DeviceSettings):
    apr_model: str = setting("", "APR model file; empty takes the Site's own.")
    apr_output: str = setting(
        "auto",
        "APR poses: refined against the map in the model, only checked against it, or raw, which may be far off. "
        "auto refines the default network's and checks those of the papers' networks.",
        choices=("auto", "refined", "checked", "raw"),
    )
