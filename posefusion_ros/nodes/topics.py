"""Topic names and their QoS. The names are relative, so each robot's namespace keeps them apart."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

IMAGE = "image"
CAMERA_INFO = "camera_info"
ABSOLUTE_POSE = "absolute_pose"  # PoseStamped
ABSOLUTE_COVARIANCE = "absolute_pose/covariance"  # PoseWithCovarianceStamped
NO_FIX = "absolute_pose/no_fix"  # Header
INLIER_PIXELS = "absolute_pose/inlier_pixels"  # PolygonStamped
SAVE_CALIBRATION = "absolute_pose/save_calibration"  # A Trigger service
RELATIVE_POSE = "relative_pose"  # PoseStamped
RELATIVE_COVARIANCE = "relative_pose/covariance"  # PoseWithCovarianceStamped
POSE = "pose"  # PoseStamped
POSE_COVARIANCE = "pose/covariance"  # PoseWithCovarianceStamped
STATE = "pose/state"  # DiagnosticArray, latched
WHEEL_POSE = "wheel_pose"  # PoseStamped
POSE_HINT = "pose_hint"  # PoseStamped
RELOCALIZE = "relocalize"  # Empty
DIAGNOSTICS = "/diagnostics"
"""Shared by convention; each status carries its node's full name."""

RELIABLE = QoSProfile(depth=10)
"""For publishers, which every subscriber then matches, and for commands."""
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For subscribers to streams of small messages, which every publisher then matches."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
