"""The ROS 2 nodes: the only code that imports ROS."""

import os

# Set before NumPy loads. Each node is one of several on a small computer, and a spinning pool steals a core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
