"""The nodes' logic without ROS: streams that are late or broken, the robot's own frames, and what rviz shows."""
