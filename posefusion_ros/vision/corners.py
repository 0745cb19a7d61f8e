"""Corners spread evenly over an image."""

import cv2
import numpy as np

from posefusion_ros.geometry.pose import Array


def find_corners(image: Array, cell: int, taken: Array, margin: int) -> tuple[Array, Array]:
    """The best corner of each `cell`-pixel square that holds no `taken` pixel, strongest first.

    Also returns each one's strength: its gradient in the weaker direction, in grey levels per pixel.
    """
    response = cv2.cornerMinEigenVal(image.astype(np.float32, copy=False), 5)
    peaks = np.zeros((-(-image.shape[0] // cell) * cell, -(-image.shape[1] // cell) * cell), np.float32)
    inner = np.s_[margin : image.shape[0] - margin, margin : image.shape[1] - margin]
    peaks[inner] = (response * (response >= cv2.dilate(response, np.ones((5, 5), np.uint8))))[inner]
    rows, columns = peaks.shape[0] // cell, peaks.shape[1] // cell
    cells = peaks.reshape(rows, cell, columns, cell).swapaxes(1, 2).reshape(rows * columns, -1)
    best = cells.argmax(1)
    strengths = np.sqrt(cells[np.arange(len(cells)), best].clip(min=0)) / 2
    column, row = (taken // cell).astype(int).clip(0, (columns - 1, rows - 1)).T
    strengths[row * columns + column] = 0
    order = np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths)]
    pixels = np.column_stack([order % columns * cell + best[order] % cell, order // columns * cell + best[order] // cell])
    return pixels.astype(np.float32), strengths[order]


def ranks_in_cells(cells: Array, costs: Array) -> Array:
    """0 for the cheapest of each cell, 1 for the next, and so on."""
    order, ranks = np.lexsort((costs, cells)), np.empty(len(cells), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return ranks
