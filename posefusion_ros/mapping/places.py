"""Which keyframes look at the same part of the site as a pose does."""

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.mapping.site import Site, view_coordinates


class Places:
    def __init__(self, site: Site) -> None:
        self._depth = site.depth
        self._tree = cKDTree(view_coordinates(site.keyframes, site.depth))
        # The map's vertical is the axis that the camera turns about or, on a straight route, the one that is down the image.
        rotation = site.keyframes[:, :3, :3].mean(0)
        vertical = int((np.linalg.norm(rotation, axis=1) + 0.2 * np.abs(rotation[:, 1])).argmax())
        self.map_from_level = np.roll(np.eye(3), 2 - vertical, axis=1)
        """A rotation. The level frame's z is vertical."""
        # ROS has z up. In other frames, the survey's camera is taken to be upright.
        self.up = np.eye(3)[vertical] * (1 if vertical == 2 or rotation[vertical, 1] < 0 else -1)

    def difference(self, poses: Pose, other: Pose) -> Array:
        return np.asarray(np.linalg.norm(view_coordinates(poses, self._depth) - view_coordinates(other, self._depth), axis=-1))

    def around(self, pose: Pose, difference: float) -> list[int]:
        return list(self._tree.query_ball_point(view_coordinates(pose, self._depth), difference))

    def stance_difference(self, pose: Pose, other: Pose) -> float:
        """The same measure for height and tilt alone."""
        return float(np.linalg.norm(self.map_from_level[:, 2] @ (pose - other)[:3] / (1, 1, 1, self._depth)))

    def seen_near(self, pose: Pose, seen: sparse.csr_matrix, keyframes: int) -> tuple[Array, Array]:
        """The columns of `seen` that the nearest keyframes saw, and how many saw each. The cost is flat in the site's size."""
        nearest = np.atleast_1d(self._tree.query(view_coordinates(pose, self._depth), min(keyframes, self._tree.n))[1])
        columns = np.concatenate([seen.indices[seen.indptr[row] : seen.indptr[row + 1]] for row in nearest])
        return np.unique(columns, return_counts=True)
