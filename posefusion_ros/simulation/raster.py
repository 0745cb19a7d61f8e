"""The compiled inner loops: a multisampling rasterizer for textured rectangles, and the sensor's noise.

A rectangle is seen through one 3x3 matrix, which takes a pixel (x, y, 1) to (s, t, 1) / depth, where s and t run from
0 to 1 across the rectangle. That needs no clipping, and gives the edge tests, the depth test and the texture's place.
"""

from importlib import import_module
from typing import Any

import numpy as np
from numpy import float32, int32, uint32, uint64

from posefusion_ros.geometry.pose import Array

numba: Any = import_module("numba")  # Its stubs do not know that an intrinsic is called without its first argument.
njit = numba.njit

Scalar = Any
"""A 32-bit number in compiled code."""

SAMPLES = 16
# No two samples share a row or a column, so upright and level edges are placed to 1/16 pixel. Their mean is the centre.
SPREAD_SAMPLES = ((np.array([np.arange(SAMPLES), (5 * np.arange(SAMPLES) + 2) % SAMPLES]) + 0.5) / SAMPLES - 0.5).astype(float32)
CENTRE_SAMPLES = np.zeros_like(SPREAD_SAMPLES)

# Columns of a face's row of numbers. LIGHT_X and LIGHT_Y are each three: the lightmap cell at the corner, per s and per t.
GAIN, GLOW, TEXELS_S, TEXELS_T, LIGHT_X, LIGHT_Y = 0, 1, 2, 3, 4, 7

ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
inlined = njit(inline="always", fastmath=True, error_model="numpy")


@numba.extending.intrinsic
def times(_: Any, first: Any, second: Any) -> Any:
    """A product that wraps at 32 bits. numba's own has 64, which vector units are several times slower at."""
    return numba.uint32(numba.uint32, numba.uint32), lambda _context, builder, _signature, factors: builder.mul(*factors)


@numba.extending.intrinsic
def _scrambled(_: Any, bits: Any, shift: Any, factor: Any) -> Any:
    """One round of a hash, `(bits ^ bits >> shift) * factor`, likewise in 32 bits."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.mul(builder.xor(values[0], builder.lshr(values[0], values[1])), values[2])

    return numba.uint32(numba.uint32, numba.uint32, numba.uint32), build


@compiled
def project(frames: Array, pixel_from_map: Array, width: int, height: int) -> tuple[Array, Array, Array]:
    """Of rectangles given as (side s, side t, corner), those in view: their indices, matrices and ranges of rows."""
    seen, matrices = np.empty(len(frames), np.int64), np.empty((len(frames), 9), float32)
    rows, m, count = np.empty((len(frames), 2), int32), np.empty((3, 3)), 0
    for face in range(len(frames)):
        for i in range(3):
            for j in range(3):
                m[i, j] = pixel_from_map[i, 3] if j == 2 else 0.0
                for k in range(3):
                    m[i, j] += pixel_from_map[i, k] * frames[face, j, k]
        determinant = 0.0
        for j in range(3):
            determinant += m[0, j] * (m[1, (j + 1) % 3] * m[2, (j + 2) % 3] - m[1, (j + 2) % 3] * m[2, (j + 1) % 3])
        if determinant < 1e-6:  # Seen from behind.
            continue
        outside, top, bottom = 15, float(height), -1.0
        for corner in range(4):
            s, t = corner & 1, corner >> 1
            x, y = m[0, 0] * s + m[0, 1] * t + m[0, 2], m[1, 0] * s + m[1, 1] * t + m[1, 2]
            z = m[2, 0] * s + m[2, 1] * t + m[2, 2]
            outside &= (x < -z) | (x > width * z) << 1 | (y < -z) << 2 | (y > height * z) << 3
            top, bottom = (min(top, y / z), max(bottom, y / z)) if z > 1e-3 else (-1.0, float(height))
        if outside:
            continue
        for i in range(3):
            for j in range(3):
                a, b, c, d = (j + 1) % 3, (j + 2) % 3, (i + 1) % 3, (i + 2) % 3
                matrices[count, 3 * i + j] = (m[a, c] * m[b, d] - m[a, d] * m[b, c]) / determinant
        seen[count], rows[count, 0], rows[count, 1] = face, max(top + 0.5, 0), min(bottom + 0.5, height - 1)
        count += 1
    return seen[:count], matrices[:count], rows[:count]


@inlined
def _narrow(left: Scalar, right: Scalar, per_x: Scalar, per_y: Scalar, at_zero: Scalar) -> tuple[Scalar, Scalar]:
    """Narrow a span to the pixels that can have a sample on the inner side of one edge."""
    reach = at_zero + HALF * (abs(per_x) + abs(per_y))
    crossing = -reach / (per_x if per_x != 0 else float32(1e-20))
    return (max(left, crossing), right) if per_x >= 0 else (left, min(right, crossing))


@inlined
def _bilinear(texels: Array, start: int, side: int, level_u: Scalar, level_v: Scalar, u: Scalar, v: Scalar) -> Scalar:
    wide, high = side >> level_u, side >> level_v
    # Shifted by one period, so that truncation rounds down.
    x, y = (u + ONE) * float32(wide) - HALF, (v + ONE) * float32(high) - HALF
    column, row = int32(x), int32(y)
    x, y = x - float32(column), y - float32(row)
    first = start + (2 * side - 2 * high) * 2 * side + 2 * side - 2 * wide
    upper, lower = first + (row & (high - 1)) * 2 * side, first + ((row + 1) & (high - 1)) * 2 * side
    left, right = column & (wide - 1), (column + 1) & (wide - 1)
    a, b = float32(texels[uint64(upper + left)]), float32(texels[uint64(upper + right)])
    c, d = float32(texels[uint64(lower + left)]), float32(texels[uint64(lower + right)])
    a, c = a + (b - a) * x, c + (d - c) * x
    return a + (c - a) * y


@inlined
def mip_level(squared_footprint: Scalar, most: Scalar) -> Scalar:
    """log2 of the footprint, read off the float's bits: piecewise linear, and continuous."""
    return min(max(float32(float32(squared_footprint).view(int32)) * float32(0.5**24) - float32(63.5), ZERO), most)


@compiled
def draw(
    matrices: Array, rows: Array, faces: Array, textures: Array, texels: Array, lightmap: Array, samples: Array, out: Array
) -> None:
    """Fill out[0] with grey levels and out[1] with inverse depths. `textures` holds each face's start, side and levels."""
    height, width = out.shape[1:]
    sample_x, sample_y = sample_places(samples, width)
    nearest, owner = np.empty(width * SAMPLES, float32), np.zeros(width * SAMPLES, int32)
    columns, owners, shares = np.empty_like(owner), np.empty_like(owner), np.empty_like(nearest)
    for row in range(height):
        cover(matrices, rows, row, sample_x, sample_y, SAMPLES, nearest, owner)
        count = _fragments(owner, columns, owners, shares)
        _shade(matrices, faces, textures, texels, lightmap, row, columns[:count], owners, shares, out[0, row])
        for x in range(width):
            out[1, row, x] = nearest[x * SAMPLES]


@compiled
def sample_places(samples: Array, width: int) -> tuple[Array, Array]:
    """The x and y of all samples in the first row of pixels."""
    each = samples.shape[1]
    sample_x, sample_y = np.empty(width * each, float32), np.empty(width * each, float32)
    for k in range(width * each):
        sample_x[k], sample_y[k] = k // each + samples[0, k % each], samples[1, k % each]
    return sample_x, sample_y


@compiled
def cover(m: Array, rows: Array, row: int, sample_x: Array, sample_y: Array, each: int, nearest: Array, owner: Array) -> None:
    """Find the nearest face at each sample of one row of pixels, which have `each` samples."""
    nearest[:] = 0
    y, last = float32(row), float32(len(nearest) // each - 1)
    for face in range(len(m)):
        if row < rows[face, 0] or row > rows[face, 1]:
            continue
        sx, sy, tx, ty, wx, wy = m[face, 0], m[face, 1], m[face, 3], m[face, 4], m[face, 6], m[face, 7]
        s0, t0, w0 = sy * y + m[face, 2], ty * y + m[face, 5], wy * y + m[face, 8]
        left, right = _narrow(ZERO, last, sx, sy, s0)
        left, right = _narrow(left, right, tx, ty, t0)
        left, right = _narrow(left, right, wx - sx, wy - sy, w0 - s0)
        left, right = _narrow(left, right, wx - tx, wy - ty, w0 - t0)
        if left > right:
            continue
        # Unsigned indices, no branches and whole vectors of eight, so that this loop is vectorized.
        for k in range(uint64(int(np.ceil(left)) * each & -8), uint64(min((int(right) + 1) * each + 7 & -8, len(nearest)))):
            px, py = sample_x[k], sample_y[k]
            s, t, w = sx * px + sy * py + s0, tx * px + ty * py + t0, wx * px + wy * py + w0
            wins = (s >= ZERO) & (t >= ZERO) & (s <= w) & (t <= w) & (w > nearest[k])
            nearest[k] = w if wins else nearest[k]
            owner[k] = int32(face) if wins else owner[k]


@compiled
def _fragments(owner: Array, columns: Array, owners: Array, shares: Array) -> int:
    """List each face of each pixel once, with its share of the pixel's samples."""
    count = uint64(0)
    for x in range(len(owner) // SAMPLES):
        first, waiting, sample = uint64(x * SAMPLES), (1 << SAMPLES) - 1, 0
        differ = 0
        for k in range(SAMPLES):
            differ |= owner[first + uint64(k)] ^ owner[first]
        if not differ:
            columns[count], owners[count], shares[count] = x, owner[first], ONE
            count += uint64(1)
            continue
        while waiting:
            while not waiting >> sample & 1:
                sample += 1
            face, covered = owner[first + uint64(sample)], 0
            for k in range(SAMPLES):
                same = owner[first + uint64(k)] == face
                covered += same
                waiting &= ~(same << k)
            columns[count], owners[count], shares[count] = x, face, covered / SAMPLES
            count += uint64(1)
    return int(count)


@compiled
def _shade(
    m: Array,
    faces: Array,
    textures: Array,
    texels: Array,
    lightmap: Array,
    row: int,
    columns: Array,
    owners: Array,
    shares: Array,
    grey: Array,
) -> None:
    grey[:] = 0
    y = float32(row)
    for k in range(len(columns)):
        f, x = uint64(owners[k]), float32(columns[k])
        depth = ONE / max(m[f, 6] * x + m[f, 7] * y + m[f, 8], float32(1e-4))
        s = min(max((m[f, 0] * x + m[f, 1] * y + m[f, 2]) * depth, ZERO), ONE)
        t = min(max((m[f, 3] * x + m[f, 4] * y + m[f, 5]) * depth, ZERO), ONE)
        start, side, most = textures[f, 0], textures[f, 1], float32(textures[f, 2]) - float32(1e-3)
        per_s, per_t = faces[f, TEXELS_S] * depth, faces[f, TEXELS_T] * depth
        sx, sy = (m[f, 0] - s * m[f, 6]) * per_s, (m[f, 1] - s * m[f, 7]) * per_s
        tx, ty = (m[f, 3] - t * m[f, 6]) * per_t, (m[f, 4] - t * m[f, 7]) * per_t
        level_u, level_v = mip_level(sx * sx + sy * sy, most), mip_level(tx * tx + ty * ty, most)
        i, j = int32(level_u), int32(level_v)
        a, b = level_u - float32(i), level_v - float32(j)
        u, v = s * faces[f, TEXELS_S] / float32(side), t * faces[f, TEXELS_T] / float32(side)
        # Three of the four nearest levels are enough to blend without a step.
        texel = (ONE - max(a, b)) * _bilinear(texels, start, side, i, j, u, v)
        if a > 0 or b > 0:
            texel += abs(a - b) * _bilinear(texels, start, side, i + (a > b), j + (a <= b), u, v)
            if a > 0 and b > 0:
                texel += min(a, b) * _bilinear(texels, start, side, i + 1, j + 1, u, v)
        cell_x = faces[f, LIGHT_X] + s * faces[f, LIGHT_X + 1] + t * faces[f, LIGHT_X + 2]
        cell_y = faces[f, LIGHT_Y] + s * faces[f, LIGHT_Y + 1] + t * faces[f, LIGHT_Y + 2]
        light = lightmap[uint64(int32(cell_y) & (len(lightmap) - 1)), uint64(int32(cell_x) & (len(lightmap) - 1))]
        grey[uint64(columns[k])] += shares[k] * texel * (faces[f, GAIN] * light + faces[f, GLOW])


@compiled
def image_motion(inverse_depth: Array, intrinsics: Array, step: Array) -> Array:
    """The pixels by which each point of a still scene moves while the camera makes a small step."""
    height, width = inverse_depth.shape
    fx, fy, cx, cy = intrinsics
    vx, vy, vz, wx, wy, wz = step
    flow = np.empty((2, height, width), float32)
    for row in range(height):
        y = (float32(row) - cy) / fy
        for column in range(width):
            x, w = (float32(column) - cx) / fx, inverse_depth[row, column]
            flow[0, row, column] = fx * ((x * vz - vx) * w + x * y * wx - (ONE + x * x) * wy + y * wz)
            flow[1, row, column] = fy * ((y * vz - vy) * w + (ONE + y * y) * wx - x * y * wy - x * wz)
    return flow


@compiled
def digitize(grey: Array, noise: float, amplification: float, seed: int) -> Array:
    """Round to 8 bits after adding noise that grows with the signal. A hash is much quicker here than a generator."""
    levels, image = grey.ravel(), np.empty(grey.size, np.uint8)
    # The sum of a hash's four bytes is near normal, with a mean of 510 and a standard deviation of 147.8.
    gain, shot, key = float32(noise / 147.8), float32(amplification / 256), uint32(seed)
    for k in range(grey.size):
        bits = uint32(times(uint32(k), uint32(0x9E3779B1)) ^ key)
        bits = _scrambled(_scrambled(_scrambled(bits, 16, 0x85EBCA6B), 13, 0xC2B2AE35), 16, 1)
        normal = float32(int32((bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24) - 510))
        level = levels[k] + normal * gain * np.sqrt(HALF + levels[k] * shot)
        image[k] = int32(min(max(level + HALF, ZERO), float32(255)))
    return image.reshape(grey.shape)
