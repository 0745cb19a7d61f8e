"""The loops over every sample of every patch, compiled. They are built once after an install, and cached."""

import numpy as np
from numba import njit

from posefusion_ros.geometry.pose import Array

SETTLED, UNSETTLED = 0.03, 0.3
"""Steps, in samples, below which an alignment stops and above which it has failed."""
HOPELESS, CONCLUSIVE = 0.4, 0.95
"""ZNCCs below which a start is given up, and above which no other is tried."""
_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def make_probes(pictures: Array, probes: Array, softness: Array) -> None:
    """Fills in what `Templates` holds."""
    side, size = pictures.shape[1] - 2, probes.shape[2]
    for index in range(len(pictures)):
        picture = pictures[index]
        across, down, looks, level = probes[index, 0], probes[index, 1], probes[index, 2], probes[index, 3]
        for row in range(side):
            for column in range(side):
                at = row * side + column
                across[at] = (np.float32(picture[row + 1, column + 2]) - np.float32(picture[row + 1, column])) * np.float32(0.5)
                down[at] = (np.float32(picture[row + 2, column + 1]) - np.float32(picture[row, column + 1])) * np.float32(0.5)
                looks[at], level[at] = picture[row + 1, column + 1], size**-0.5
        _project_out(looks, level)
        norm = np.float32(1 / (np.sqrt(_dot(looks, looks)) + 1e-6))
        for at in range(size):
            across[at], down[at], looks[at] = across[at] * norm, down[at] * norm, looks[at] * norm
        for gradient in (across, down):
            _project_out(gradient, level)
            _project_out(gradient, looks)
        xx, xy, yy = _dot(across, across) + 1e-3, _dot(across, down), _dot(down, down) + 1e-3
        inverse = softness[index]
        inverse[0, 0], inverse[1, 1] = yy / (xx * yy - xy * xy), xx / (xx * yy - xy * xy)
        inverse[0, 1] = inverse[1, 0] = -xy / (xx * yy - xy * xy)
        for at in range(size):
            x, y = across[at], down[at]
            across[at], down[at] = -inverse[0, 0] * x - inverse[0, 1] * y, -inverse[0, 1] * x - inverse[1, 1] * y


@_compiled
def slide(sheet: Array, affines: Array, probes: Array, starts: Array, iterations: int, results: Array) -> None:
    """Each row of `results` becomes the best start's shift in samples, its ZNCC, and the window's mean and deviation."""
    side = int(np.sqrt(probes.shape[2]))
    window = np.empty(side * side, np.float32)
    for index in range(len(affines)):
        probe, result = probes[index], results[index]
        for start in range(len(starts)):
            x, y, likeness, total, contrast, step = starts[start, 0], starts[start, 1], 0.0, 0.0, 0.0, 1.0
            for iteration in range(iterations):
                if not _sample(sheet, affines[index], x, y, side, window):
                    likeness = 0.0
                    break
                total = _dot(probe[3], window)
                contrast = np.sqrt(max(_dot(window, window) - total * total, 4.0))
                likeness = _dot(probe[2], window) / contrast
                across = min(max(_dot(probe[0], window) / contrast, -1.5), 1.5)
                down = min(max(_dot(probe[1], window) / contrast, -1.5), 1.5)
                x, y, step = x + across, y + down, max(abs(across), abs(down))
                if step < SETTLED or (iteration and likeness < HOPELESS):
                    break
            likeness = min(max(likeness, 0.0), 1.0) * (step < UNSETTLED)
            if start == 0 or likeness > result[2]:
                result[0], result[1], result[2], result[3], result[4] = x, y, likeness, total / side, contrast / side
            if likeness > CONCLUSIVE:
                break


@_compiled
def _sample(sheet: Array, affine: Array, shift_x: float, shift_y: float, side: int, window: Array) -> bool:
    """Bilinear. False if the window leaves the sheet."""
    reach, (xx, xy, yx, yy) = side // 2, (affine[0, 0], affine[0, 1], affine[1, 0], affine[1, 1])
    middle_x, middle_y = affine[0, 2] + xx * shift_x + xy * shift_y, affine[1, 2] + yx * shift_x + yy * shift_y
    wide, high = reach * (abs(xx) + abs(xy)) + 0.01, reach * (abs(yx) + abs(yy)) + 0.01
    if not (wide < middle_x < sheet.shape[1] - 1 - wide and high < middle_y < sheet.shape[0] - 1 - high):
        return False
    # Unsigned indices spare the check for negative ones.
    values, width, one = sheet.ravel(), np.uint32(sheet.shape[1]), np.uint32(1)
    for row in range(side):
        left, top = np.float32(middle_x + xy * (row - reach) - xx * reach), np.float32(middle_y + yy * (row - reach) - yx * reach)
        for column in range(side):
            x, y = left + xx * np.float32(column), top + yx * np.float32(column)
            whole_x, whole_y = np.int32(x), np.int32(y)
            right, below, at = x - np.float32(whole_x), y - np.float32(whole_y), np.uint32(whole_y) * width + np.uint32(whole_x)
            upper = values[at] + right * (values[at + one] - values[at])
            lower = values[at + width] + right * (values[at + width + one] - values[at + width])
            window[np.uint32(row * side + column)] = upper + below * (lower - upper)
    return True


@_compiled
def _dot(first: Array, second: Array) -> float:
    total = np.float32(0)
    for at in range(len(first)):
        total += first[at] * second[at]
    return float(total)


@_compiled
def _project_out(values: Array, direction: Array) -> None:
    along = np.float32(_dot(values, direction))
    for at in range(len(values)):
        values[at] -= along * direction[at]
