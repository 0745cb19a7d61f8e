"""The settings of `robot_bridge` and `visualizer`. Where AMCL has the same parameter, the name is AMCL's."""

from dataclasses import dataclass

from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings.declaration import Settings, setting


@dataclass(frozen=True)
class BridgeSettings(Settings):
    global_frame_id: str = setting("map", "The parent of the published transform; keep it equal to map_frame.")
    odom_frame_id: str = setting("odom", "The frame of the robot's odometry.")
    base_frame_id: str = setting("base_link", "The robot's own frame.")
    camera_frame_id: str = setting("", "The camera's optical frame; empty takes the one that the camera's messages name.")
    tf_broadcast: bool = setting(True, "Publish map to odom. Turn it off where another node does.")
    publish_odom: bool = setting(False, "Publish odom to base too, for a rig with no odometry.")
    planar: bool = setting(True, "Publish x, y and yaw only, and refuse a pose in which the robot is not upright.")
    transform_tolerance: float = setting(0.3, "Seconds by which map to odom is dated ahead.", (0.0, 10.0))
    smoothing_time: float = setting(0.2, "Seconds over which a small correction of map to odom is spread.", (0.0, 5.0))
    pose_timeout: float = setting(1.0, "Seconds without a fused pose after which map to odom stops.", (0.05, 60.0))
    max_speed: float = setting(4.0, "Metres a second that the robot never exceeds; anything faster is a jump.", (0.1, 100.0))
    autostart: bool = setting(True, "Activate at once, without waiting for a lifecycle manager.")

    def __post_init__(self) -> None:
        super().__post_init__()
        frames = self.global_frame_id, self.odom_frame_id, self.base_frame_id
        if len(set(frames)) < 3 or not all(frames) or any(name.startswith("/") for name in (*frames, self.camera_frame_id)):
            raise PosefusionError(
                f"the global, odom and base frames are {frames}; give three different names, and no frame a leading slash"
            )


@dataclass(frozen=True)
class VisualizerSettings(Settings):
    path_length: int = setting(1000, "Most poses in a drawn path; the oldest go first.", (2, 100_000))
    path_spacing: float = setting(0.05, "Metres between the poses of a drawn path.", (0.001, 10.0))
    image_rate: float = setting(10.0, "Most drawn images a second.", (0.1, 100.0))
