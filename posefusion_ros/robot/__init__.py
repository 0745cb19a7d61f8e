"""The robot's own frames, and what rviz shows: the logic of `robot_bridge` and `visualizer`, with no ROS."""
