"""What the nodes need to cope with a live stream, free of ROS."""
