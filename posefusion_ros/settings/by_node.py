"""Which settings each node has as parameters."""

from dataclasses import fields

from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings, Settings
from posefusion_ros.settings.nodes import CameraSettings, LensSettings, PairingSettings, SiteSettings
from posefusion_ros.settings.robot import BridgeSettings, VisualizerSettings

NODE_SETTINGS: dict[str, tuple[type[Settings], ...]] = {
    "absolute_pose": (SiteSettings, CameraSettings, AbsoluteSettings, LensSettings),
    "relative_pose": (SiteSettings, CameraSettings, RelativeSettings),
    "fusion": (SiteSettings, FusionSettings, PairingSettings),
    "robot_bridge": (BridgeSettings,),
    "visualizer": (SiteSettings, CameraSettings, VisualizerSettings),
}
DECLARED = {declared.name: declared for groups in NODE_SETTINGS.values() for group in groups for declared in fields(group)}
