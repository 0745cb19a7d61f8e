"""Which frame a pose describes, and which way that frame's axes point. Messages often don't say, so the vertical is asked."""

import logging

import numpy as np

from posefusion_ros.drives.bags.tf_tree import TfTree, compose
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, Pose

BASE_NAMES = ("base_link", "base_footprint")
NEARLY_PARALLEL = np.cos(np.radians(15))
ROUGHLY_PARALLEL = np.cos(np.radians(50))
log = logging.getLogger(__name__)


def up_in(poses: Pose) -> Array:
    """The typical direction of the parent frame's z along the axes of the frame that these are poses of."""
    return np.asarray(np.median(poses[:, 2, :3], axis=0))


def mounting_of(tree: TfTree, base: str, frame: str) -> Pose | None:
    """`base_from_frame`; of a camera that pans, at its first moment."""
    links = tree.chain(base, frame) if base else None
    if links is None:
        return None
    start = max((link.samples.stamps[0] for link in links if link.moves), default=0)
    poses = compose(links, np.array([start], np.int64)).poses
    return poses[0] if len(poses) else None


def find_base(tree: TfTree, camera_frame: str) -> str:
    """The robot's own frame, or "". Of base_link and base_footprint, the upper is the one that odometry tracks."""
    bases = [frame for frame in tree.frames if frame.endswith(BASE_NAMES)]
    carrying = [base for base in bases if base == camera_frame or camera_frame in tree.below(base)]
    return max(carrying or bases, key=lambda base: len(tree.below(base)), default="")


def find_optical_frame(tree: TfTree, image_frame: str) -> str:
    """Drivers often stamp images with camera_link although the tree has the optical frame below it."""
    candidates = (
        [] if "optical" in image_frame.lower() else [each for each in tree.below(image_frame) if "optical" in each.lower()]
    )
    if len(candidates) > 1:
        raise PosefusionError(
            f"the images are stamped {image_frame}, which has several optical frames; "
            f"give --camera-frame one of {', '.join(candidates)}"
        )
    if candidates:
        log.warning("the images are stamped %s; using its optical frame %s (--camera-frame)", image_frame, candidates[0])
    return candidates[0] if candidates else image_frame


def has_body_axes(frame: str, up: Array, is_mounted: bool) -> bool:
    """Whether the camera's frame needs the optical rotation. `up` is from its mounting, or failing that its poses."""
    is_named_optical = "optical" in frame.lower()
    if is_named_optical and not (is_mounted and up[2] > ROUGHLY_PARALLEL):
        return False
    if not is_named_optical and -up[1] > ROUGHLY_PARALLEL:
        log.warning("the y axis of %s points down, so it is taken as an optical frame already (--camera-axes)", frame)
        return False
    if not is_named_optical and frame.endswith("_link") and up[2] > ROUGHLY_PARALLEL:
        log.warning("the z axis of %s points up, so the camera is taken to look along its x axis (--camera-axes)", frame)
        return True
    raise PosefusionError(
        f"it is unclear which way the camera looks in the frame {frame}, whose z axis is "
        f"{np.degrees(np.arccos(np.clip(up[2], -1, 1))):.0f} degrees from straight up; "
        "give --camera-axes optical if it looks along z, or --camera-axes body if along x"
    )


def are_base_poses(topic: str, poses: Pose, base: str, mounting: Pose | None) -> bool:
    """Whether poses that name no frame are the robot base's. If not, they are the optical frame's."""
    up = up_in(poses)
    if mounting is None:
        if -NEARLY_PARALLEL < up[2] < 0.5:
            log.warning("%s is taken as the pose of the camera's optical frame (--pose-frame)", topic)
            return False
        raise PosefusionError(
            f"the poses on {topic} have a z axis near the vertical, as a robot's base has, and TF gives no camera mounting; "
            "record /tf_static and name the frame with --pose-frame, or give --pose-frame optical if they are the camera's"
        )
    fits_base = up[2] > NEARLY_PARALLEL and "cam" not in topic.lower()
    fits_camera = up @ mounting[2, :3] > NEARLY_PARALLEL
    if fits_base == fits_camera:
        raise PosefusionError(
            f"it is unclear whose pose {topic} gives; give --pose-frame {base}, another TF frame, or optical for the camera's"
        )
    log.warning("%s is taken as the pose of %s (--pose-frame)", topic, base if fits_base else "the camera's optical frame")
    return bool(fits_base)
