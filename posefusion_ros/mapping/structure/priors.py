"""What is known of the keyframes' poses besides their images."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from posefusion_ros.geometry.pose import Array, Pose

MEDIAN_LENGTH = 1.54
"""Of a three-dimensional standard normal error."""


class Priors(ABC):
    poses: Pose
    """Where an adjustment starts."""
    held = False
    """Whether the keyframes stay at `poses`."""

    @abstractmethod
    def equations(self, poses: Pose) -> tuple[sparse.spmatrix, Array]:
        """`jacobian @ steps = residuals`, in standard deviations, for a step of each pose in its own frame."""

    def learn(self, poses: Pose, rotations: bool = True) -> bool:
        """From where the images have moved the poses. Returns whether it is worth solving again."""
        return False


def block_diagonal(blocks: Array) -> sparse.bsr_matrix:
    return sparse.bsr_matrix((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


def chained(own: Array, before: Array) -> sparse.bsr_matrix:
    """Each view's equations, from a (6, 6) block for its `own` step and, past the first view, one for the step `before`."""
    below = sparse.bsr_matrix((before, np.arange(len(before)), np.arange(-1, len(own)).clip(min=0)), (6 * len(own),) * 2)
    return block_diagonal(own) + below


def similarity_jacobian(poses: Pose, centres: Array) -> Array:
    """(N, 6, 7): each pose's step for a shift of the map, and for its turn and growth about `centres`."""
    offsets, into_view = poses[:, :3, 3] - centres, poses[:, :3, :3].swapaxes(1, 2)
    jacobian = np.zeros((len(poses), 6, 7))
    jacobian[:, :3, :3] = jacobian[:, 3:, 3:6] = into_view
    jacobian[:, :3, 3:6] = np.cross(offsets[:, None], into_view)
    jacobian[:, :3, 6:] = into_view @ offsets[..., None]
    return jacobian


def typical_deviations(steps: Array) -> Array:
    """Robustly, along the six axes: one for all three of translation, and one for rotation."""
    return np.asarray(np.median(np.linalg.norm(steps.reshape(-1, 2, 3), axis=2), axis=0).repeat(3) / MEDIAN_LENGTH)
