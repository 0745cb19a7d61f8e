"""Drives that are ROS 2 or ROS 1 bags: their files, their messages and their frames."""
