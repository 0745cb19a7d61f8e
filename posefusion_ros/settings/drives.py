"""What a user may have to say about a recording."""

import logging
from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.settings.declaration import Settings, setting


@dataclass(frozen=True)
class DriveOptions(Settings):
    calibration: str = setting("", "A ROS, OpenCV or Kalibr calibration file; empty takes camera.yaml or the drive's own.")
    camera_name: str = setting("", "One of several cameras in a dataset or a Kalibr file, such as cam1 or image_2.")
    image_rate: float = setting(0.0, "Images a second, for a video or an image folder that has no times.", (0.0, 1000.0))
    image_topic: str = setting("", "The bag's Image or CompressedImage topic; needed only if it has several cameras.")
    camera_info_topic: str = setting("", "The bag's CameraInfo topic; empty takes the one beside the image topic.")
    poses: str = setting("", "A table of reference poses, to take instead of the drive's own.")
    pose_topic: str = setting("", "The bag's topic of reference poses, or /tf for its TF tree; needed only if that is unclear.")
    pose_frame: str = setting("", "The frame whose pose the topic or table gives, if it doesn't say; optical is the camera's.")
    pose_direction: str = setting(
        "map_from_camera",
        "camera_from_map inverts the poses of a table or topic.",
        choices=("map_from_camera", "camera_from_map"),
    )
    quaternion_order: str = setting(
        "auto", "Of a table's poses; auto believes its header, or takes xyzw.", choices=("auto", "xyzw", "wxyz")
    )
    clock_offset: float = setting(
        0.0, "Seconds to add to the reference poses' stamps to put them on the images' clock.", (-4e9, 4e9)
    )
    odometry_topic: str = setting("", "The bag's Odometry topic of the wheels; empty takes the one in an odom frame, or TF.")
    map_frame: str = setting("map", "The fixed frame that reference poses are wanted in.")
    base_frame: str = setting("", "The robot's own frame, if it is neither base_link nor base_footprint.")
    camera_frame: str = setting("", "The camera's TF frame; empty takes the images' frame_id.")
    camera_axes: str = setting(
        "auto",
        "That frame's axes: optical is z forward and y down, body is x forward and z up, opengl is z back and y up.",
        choices=("auto", "optical", "body", "opengl"),
    )

    def warn_unused(self, drive: Path, *names: str) -> None:
        for name in names:
            if getattr(self, name) != getattr(DriveOptions, name):
                logging.getLogger(__name__).warning("--%s has no effect on %s", name.replace("_", "-"), drive)
