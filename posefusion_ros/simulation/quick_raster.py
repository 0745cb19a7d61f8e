"""`raster.draw` for long runs: four samples a pixel, the nearest level of each texture, and loops that are vectorized.

A row's fragments go through separate passes, so that only the one that looks up texels has scattered reads and stays scalar.
Each pass works on one flat array with columns at fixed offsets, as the compiler can prove those not to overlap.
"""

import numpy as np
from numpy import float32, int32, uint64

from posefusion_ros.geometry.pose import Array
from posefusion_ros.simulation.raster import (
    GAIN,
    GLOW,
    HALF,
    LIGHT_X,
    LIGHT_Y,
    ONE,
    TEXELS_S,
    TEXELS_T,
    ZERO,
    Scalar,
    compiled,
    cover,
    inlined,
    mip_level,
    sample_places,
    times,
)

SAMPLES = 4
ROTATED_GRID = (np.array([[-3, -1, 1, 3], [-1, 3, -3, 1]]) / 8).astype(float32)
ROW_PADDING = 16
"""Texels added to each row of a pyramid: room for each level to end with a copy of its first column."""

MOST_FRAGMENTS = SAMPLES * 4096 + 80
_COLUMNS = [uint64(index * MOST_FRAGMENTS) for index in range(5)]
ACROSS, DOWN, LIT, GLOWING, LIGHT = _COLUMNS
UPPER, LOWER, CELL = _COLUMNS[:3]


def padded(pyramid: Array) -> Array:
    """With these, a texel and its right neighbour are one 16-bit read, even where the texture wraps round."""
    side = len(pyramid) // 2
    widths = side >> np.arange(side.bit_length())
    levels = [pyramid[:, 2 * (side - wide) :][:, :columns] for wide in widths for columns in (wide, 1)]
    return np.hstack([*levels, np.zeros((2 * side, ROW_PADDING + 1 - len(widths)), np.uint8)])


def texel_pairs(texels: Array) -> Array:
    return np.ndarray(len(texels) - 1, "<u2", texels.data, strides=(1,))


@compiled
def draw(matrices: Array, rows: Array, faces: Array, textures: Array, pairs: Array, lightmap: Array, out: Array) -> None:
    height, width = out.shape[1:]
    sample_x, sample_y = sample_places(ROTATED_GRID, width)
    nearest, owner = np.empty(width * SAMPLES, float32), np.zeros(width * SAMPLES, int32)
    floats, ints = np.empty(5 * MOST_FRAGMENTS, float32), np.empty(3 * MOST_FRAGMENTS, int32)
    runs, cells = np.empty((width * SAMPLES, 4), int32), lightmap.ravel()
    for row in range(height):
        cover(matrices, rows, row, sample_x, sample_y, SAMPLES, nearest, owner)
        own = runs[: _runs(owner, runs)]
        for k in range(_place(matrices, faces, textures, len(lightmap), row, own, floats, ints)):
            ints[UPPER + k], ints[LOWER + k] = pairs[uint64(ints[UPPER + k])], pairs[uint64(ints[LOWER + k])]
            floats[LIGHT + k] = cells[uint64(ints[CELL + k])]
        _resolve(own, floats, ints, out[0, row])
        for x in range(width):
            out[1, row, x] = nearest[uint64(x * SAMPLES)]


@compiled
def _runs(owner: Array, runs: Array) -> int:
    """List a row as runs of pixels: the face, the first column, the length, and the samples that the face has in each."""
    count, x, width, twos = 0, 0, len(owner) // SAMPLES, owner.view(np.int64)
    while x < width:
        first, end = uint64(x * SAMPLES), uint64(2 * x)
        both = np.int64(owner[first]) * (2**32 + 1)
        while end < uint64(2 * width) and (twos[end] ^ both) | (twos[end + uint64(1)] ^ both) == 0:
            end += uint64(2)
        length = int(end >> uint64(1)) - x
        if length:
            runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 3] = owner[first], x, length, SAMPLES
            count, x = count + 1, x + length
            continue
        for sample in range(SAMPLES):
            face, earlier, covered = owner[first + uint64(sample)], 0, 0
            for other in range(SAMPLES):
                same = owner[first + uint64(other)] == face
                earlier, covered = earlier + (same & (other < sample)), covered + same
            if not earlier:
                runs[count, 0], runs[count, 1], runs[count, 2], runs[count, 3] = face, x, 1, covered
                count += 1
        x += 1
    return count


@compiled
def _place(m: Array, faces: Array, textures: Array, cells: int, row: int, runs: Array, floats: Array, ints: Array) -> Scalar:
    """Find each fragment's texels and its cell of the lightmap. Returns their number."""
    y, last, count = float32(row), int32(cells - 1), uint64(0)
    for run in range(len(runs)):
        f, left, length, share = uint64(runs[run, 0]), runs[run, 1], uint64(runs[run, 2]), float32(runs[run, 3] / SAMPLES)
        sx, sy, tx, ty, wx, wy = m[f, 0], m[f, 1], m[f, 3], m[f, 4], m[f, 6], m[f, 7]
        s0, t0, w0 = sy * y + m[f, 2], ty * y + m[f, 5], wy * y + m[f, 8]
        start, side, most = textures[f, 0], textures[f, 1], float32(textures[f, 2])
        stride = int32(2 * side + ROW_PADDING)
        texels_s, texels_t, gain, glow = faces[f, TEXELS_S], faces[f, TEXELS_T], faces[f, GAIN], faces[f, GLOW]
        x0, xs, xt = faces[f, LIGHT_X], faces[f, LIGHT_X + 1], faces[f, LIGHT_X + 2]
        y0, ys, yt = faces[f, LIGHT_Y], faces[f, LIGHT_Y + 1], faces[f, LIGHT_Y + 2]
        for step in range(length):
            k, x = count + step, float32(int32(left + int32(step)))
            depth = ONE / max(wx * x + w0, float32(1e-4))
            s, t = min(max((sx * x + s0) * depth, ZERO), ONE), min(max((tx * x + t0) * depth, ZERO), ONE)
            i = int32(mip_level(((sx - s * wx) ** 2 + (sy - s * wy) ** 2) * (texels_s * depth) ** 2, most) + HALF)
            j = int32(mip_level(((tx - t * wx) ** 2 + (ty - t * wy) ** 2) * (texels_t * depth) ** 2, most) + HALF)
            wide, high = _halved(side, i), _halved(side, j)
            column, floats[ACROSS + k] = _wrapped(s * (texels_s / float32(side)), wide)
            line, floats[DOWN + k] = _wrapped(t * (texels_t / float32(side)), high)
            first = int32(start + 2 * (side - wide) + i + (column & (wide - 1)))
            ints[UPPER + k] = first + times(2 * (side - high) + (line & (high - 1)), stride)
            ints[LOWER + k] = first + times(2 * (side - high) + ((line + 1) & (high - 1)), stride)
            ints[CELL + k] = times(int32(y0 + s * ys + t * yt) & last, cells) + (int32(x0 + s * xs + t * xt) & last)
            floats[LIT + k], floats[GLOWING + k] = share * gain, share * glow
        count += length
    return count


@inlined
def _wrapped(place: Scalar, texels: Scalar) -> tuple[Scalar, Scalar]:
    """The texel before a place, a period later so that truncation rounds down, and the share of the way to the next."""
    exact = (place + ONE) * float32(texels) - HALF
    return int32(exact), exact - float32(int32(exact))


@inlined
def _halved(side: Scalar, level: Scalar) -> Scalar:
    """`side >> level`, by the float's exponent: numba would widen a shift to 64 bits."""
    return int32(int32(float32(side).view(int32) - int32(level << 23)).view(float32))


@compiled
def _resolve(runs: Array, floats: Array, ints: Array, grey: Array) -> None:
    grey[:] = 0
    count = uint64(0)
    for run in range(len(runs)):
        left, length = uint64(runs[run, 1]), uint64(runs[run, 2])
        for step in range(length):
            k = count + step
            upper, lower, across = ints[UPPER + k], ints[LOWER + k], floats[ACROSS + k]
            a, b, c, d = float32(upper & 255), float32(upper >> 8 & 255), float32(lower & 255), float32(lower >> 8 & 255)
            a, c = a + (b - a) * across, c + (d - c) * across
            grey[left + step] += (a + (c - a) * floats[DOWN + k]) * (floats[LIT + k] * floats[LIGHT + k] + floats[GLOWING + k])
        count += length
