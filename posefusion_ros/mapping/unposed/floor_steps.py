"""How far the camera moves between keyframes, from how the floor slides in a view from above.

A whole picture of a floor can be followed even where it is too faint to have features.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.threads import ahead

CELL = 1 / 50
"""Of the view from above. Like every length here, it is in camera heights."""
PIECE, REACH = 60, 100
"""In cells: the side of the piece of floor that is followed, and how far it is looked for."""
SHALLOWEST_VIEW = 0.12
"""Radians below the horizon."""
MIN_LIKENESS, MIN_LEAD = 0.4, 0.1
"""The best place's correlation, and its lead over any other, which a painted line alone does not give."""
PEAK = 6
"""The cells to either side of the best place that belong to it."""


def floor_steps(keyframes: Sequence[Keyframe], poses: Pose) -> Array:
    """From each keyframe of one drive to the next, in camera heights, or NaN. Only the poses' directions count."""
    steps = invert(poses[:-1]) @ poses[1:]
    up, camera = up_in_camera(steps), keyframes[0].camera
    forward = unit(np.cross(up, (1, 0, 0)))
    camera_from_level = np.column_stack([np.cross(forward, up), forward, -up])
    across, along, down = camera.rays(np.array([[camera.cx, camera.height - 1]]))[0] @ camera_from_level
    if down < SHALLOWEST_VIEW * along:
        return np.full(len(steps), np.nan)
    centre = np.array([across, along]) / down + (0, 0.55 * PIECE * CELL)

    def measure(view: int) -> float:
        # The piece is cut from the view that has it nearer, and so sharper.
        near, far, far_from_near = view + 1, view, steps[view]
        if far_from_near[:3, 3] @ forward < -0.5 * np.linalg.norm(far_from_near[:3, 3]):
            near, far, far_from_near = far, near, invert(far_from_near)
        piece = _from_above(keyframes[near], camera_from_level, centre, PIECE)
        around = _from_above(keyframes[far], far_from_near[:3, :3] @ camera_from_level, centre, PIECE + 2 * REACH)
        return float(CELL * np.linalg.norm(_find(piece, around) - REACH))

    return np.array(list(ahead(measure, range(len(steps)))))


def up_in_camera(steps: Pose) -> Array:
    """The axis that the camera turns about and does not move along. A straight drive is taken to keep the image's rows level."""
    moves, turns = unit(steps[:, :3, 3]), Rotation.from_matrix(steps[:, :3, :3]).as_rotvec()
    up = np.array([0.0, -1, 0])
    for tolerance in (1, 0.1, 0.02, 0.01):
        tilts = np.cross(turns[:, None], np.eye(3)) / 0.05
        weighed = [own / np.hypot(tolerance, np.linalg.norm(own @ up, axis=1))[:, None, None] for own in (moves[:, None], tilts)]
        rows = np.vstack([*(own.reshape(-1, 3) for own in weighed), (1, 0, 0)])
        up = np.linalg.eigh(rows.T @ rows)[1][:, 0]
    return np.asarray(-up * np.sign(up[1]))


def _from_above(keyframe: Keyframe, camera_from_level: Array, centre: Array, side: int) -> Array:
    """The floor's fine texture, around a place."""
    camera, (x, y) = keyframe.camera, centre - CELL * side / 2
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    warp = intrinsics @ camera_from_level @ np.array([[CELL, 0, x], [0, CELL, y], [0, 0, 1]])
    image = cv2.GaussianBlur(keyframe.image.astype(np.float32), (0, 0), 1.5, sigmaY=0.6)
    above = cv2.warpPerspective(image, warp, (side, side), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
    fine = cv2.GaussianBlur(above, (0, 0), 1) - cv2.GaussianBlur(above, (0, 0), 4)
    # Evened out, so that the foot of a rack does not outweigh the floor.
    return np.asarray(fine / np.sqrt(cv2.GaussianBlur(fine**2, (0, 0), 5) + 0.1))


def _find(piece: Array, around: Array) -> Array:
    """The piece's row and column, to a fraction, or NaN."""
    likeness = cv2.matchTemplate(around, piece, cv2.TM_CCOEFF_NORMED)
    row, column = np.unravel_index(likeness.argmax(), likeness.shape)
    best, others = likeness[row, column], likeness.copy()
    others[max(row - PEAK, 0) : row + PEAK + 1, max(column - PEAK, 0) : column + PEAK + 1] = 0
    if best < max(MIN_LIKENESS, others.max() + MIN_LEAD) or not (0 < row < 2 * REACH and 0 < column < 2 * REACH):
        return np.full(2, np.nan)
    before, after = likeness[[row - 1, row], [column, column - 1]], likeness[[row + 1, row], [column, column + 1]]
    return np.asarray((row, column) + (after - before) / (2 * (2 * best - before - after) + 1e-9))
