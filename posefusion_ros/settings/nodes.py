"""The settings that only the nodes have."""

from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings.declaration import Settings, setting

MAX_CAMERA_TIMEOUT = 10.0


@dataclass(frozen=True)
class SiteSettings(Settings):
    site: str = setting("", "The folder that `posefusion map` made. absolute_pose needs it; the others use its models and map.")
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
class LensSettings(Settings):
    calibration_out: str = setting("", "The new file that the service absolute_pose/save_calibration writes.")


@dataclass(frozen=True)
class PairingSettings(Settings):
    deadline: float = setting(
        0.015, "Seconds that fusion waits for a frame's other inputs; raise it on a slow computer.", (0.0, 1.0)
    )
    camera_timeout: float = setting(
        0.2, "Seconds without a frame after which wheel odometry sets the pace.", (0.02, MAX_CAMERA_TIMEOUT)
    )


@dataclass(frozen=True)
class PlayerSettings(Settings):
    drive: str = setting("", "The bag or dataset folder to play.")
    out: str = setting("", "The TUM trajectory file for the fused poses.")
    absolute_out: str = setting("", "The same for the absolute poses.")
    reasons_out: str = setting("", "A file for why each frame with no pose has none.")
    stats: str = setting("", "A JSON file for the share of frames with a pose, and the delays.")
    loop_minutes: float = setting(0.0, "Play whole laps until this many minutes have passed.", (0.0, 10_000.0))
    forward: str = setting("", "The bag's other topics to play, with commas between. With none, its wheels go to wheel_pose.")
    publish_clock: bool = setting(False, "Publish the drive's time on /clock.")
    ready_timeout: float = setting(120.0, "Seconds to wait for the nodes before the first frame.", (1.0, 3600.0))
