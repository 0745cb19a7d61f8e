"""The settings that only the nodes have. This module imports no ROS."""

from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings import Settings, setting


@dataclass(frozen=True)
class SiteSettings(Settings):
    site: str = setting("", "The Site folder that `posefusion map` made.")
    map_frame: str = setting("map", "The name of the Site's frame.")

    @property
    def path(self) -> Path | None:
        return Path(self.site).expanduser() if self.site else None

    @property
    def required_path(self) -> Path:
        if self.path is None:
            raise PosefusionError("the parameter site is not set; give the folder that `posefusion map` made")
        return self.path


@dataclass(frozen=True)
class CameraSettings(Settings):
    calibration: str = setting("", "A calibration file, used in place of camera_info.")
    image_transport: str = setting(
        "auto",
        "raw reads `image` and compressed reads `image/compressed`; auto takes the first of them that is published.",
        choices=("auto", "raw", "compressed"),
    )


@dataclass(frozen=True)
class PairingSettings(Settings):
    deadline: float = setting(0.02, "Seconds that fusion waits for the rest of a frame's inputs after the first.", (0.0, 1.0))
    camera_timeout: float = setting(0.2, "Seconds without a frame after which wheel odometry sets the pace.", (0.02, 10.0))
