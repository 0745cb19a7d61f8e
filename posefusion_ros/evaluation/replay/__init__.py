"""A drive played through the live nodes, each in a process of its own. Nothing here imports ROS."""
