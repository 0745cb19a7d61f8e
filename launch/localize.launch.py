"""Localize a robot: ros2 launch posefusion_ros localize.launch.py site:=SITE image:=TOPIC"""

from posefusion_ros.nodes.launching import describe, localization_actions
from posefusion_ros.robot.bringup import LOCALIZE_ARGUMENTS


def generate_launch_description():
    return describe(LOCALIZE_ARGUMENTS, localization_actions)
