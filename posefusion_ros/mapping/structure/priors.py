"""What is known of the keyframes' poses besides their images."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from posefusion_ros.geometry.pose import Array, Pose


class Priors(ABC):
    poses: Pose
    """Where an adjustment starts."""

    @property
    def exact(self) -> bool:
        """Whether the images have nothing to add."""
        return False

    @abstractmethod
    def equations(self, poses: Pose) -> tuple[sparse.spmatrix, Array]:
        """`rows @ steps = misses`, in standard deviations, for a step of each pose in its own frame."""

    def learn(self, poses: Pose, rotations: bool = True) -> bool:
        """From where the images have pulled the poses. Returns whether it is worth solving again."""
        return False


def block_diagonal(blocks: Array) -> sparse.bsr_matrix:
    return sparse.bsr_matrix((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1)))


def chained(own: Array, before: Array) -> sparse.bsr_matrix:
    """Each view's equations, from a (6, 6) block for its `own` step and, past the first view, one for the step `before`."""
    below = sparse.bsr_matrix((before, np.arange(len(before)), np.arange(-1, len(own)).clip(min=0)), (6 * len(own),) * 2)
    return block_diagonal(own) + below
