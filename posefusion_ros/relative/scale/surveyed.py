"""What a Site's survey tells of size, wherever in it the camera is. The map's z is taken to point up."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.site import Outline

STEP = 0.05
LOG_SCALES = STEP * np.arange(-64, 64)
"""The scales that are weighed: logarithms of the factor that lengths are too short by."""
ELEVATIONS, RANGES = 90, 280
"""Bins of the angle above the horizon, and of the range's logarithm."""
MAX_SIGHTINGS = 60_000
WHEELED_TILT = 0.02
"""Radians. A survey whose tilt spreads more was carried."""
MIN_SPEED = 0.05


class Surveyed:
    def __init__(self, site: Outline) -> None:
        self.depth = site.depth
        self.up = unit(site.keyframes[:, 2, :3].mean(0))
        """Along the survey camera's axes."""
        floor = np.percentile(np.concatenate([site.feature_points[:, 2], site.patch_points[:, 2]]), 2)
        self.height = max(float(np.median(site.keyframes[:, 2, 3]) - floor), 0.01 * site.depth)
        self.carried = bool(site.keyframes[:, 2, :3].std(0).max() > WHEELED_TILT)
        self.speed = _usual_speed(site)

        seen = site.patches_seen
        sightings = np.arange(0, seen.nnz, seen.nnz // MAX_SIGHTINGS + 1)
        views = np.searchsorted(seen.indptr, sightings, "right") - 1
        offsets = site.patch_points[seen.indices[sightings]] - site.keyframes[views, :3, 3]
        ranges = np.linalg.norm(offsets, axis=1) + 1e-9
        counts = np.full((ELEVATIONS, RANGES), 1e-6, np.float32)
        np.add.at(counts, (_elevation_bins(offsets[:, 2] / ranges), self._range_bins(ranges).clip(0, RANGES - 1)), 1)
        anywhere = smoothed(counts.sum(0, keepdims=True), 10) / counts.sum()
        counts = cv2.GaussianBlur(counts, (0, 0), 1.2) + 20 * anywhere
        chances = counts / counts.sum(1, keepdims=True) + 0.15 * (anywhere + 0.1 * anywhere.max())
        # The ridges of the roof and the shelves hold everywhere. The broad hump between them depends on the place.
        fits = np.log(chances) - 0.75 * np.log(smoothed(chances, 8))
        self._fits = sliding_window_view(fits, len(LOG_SCALES), 1)

    def range_fit(self, points: Array, up: Array, weights: Array) -> Array:
        """A log-likelihood for each of LOG_SCALES: did the survey see things that far away, at those elevations?"""
        ranges = np.linalg.norm(points, axis=1)
        first = (self._range_bins(ranges) - len(LOG_SCALES) // 2).clip(0, RANGES - len(LOG_SCALES))
        return np.asarray(weights @ self._fits[_elevation_bins(points @ up / ranges), first])

    def _range_bins(self, ranges: Array) -> Array:
        return np.asarray(np.log(ranges / self.depth) / STEP + RANGES / 2 + 0.5, int)


def _usual_speed(site: Outline) -> float:
    """Without stamps it is a guess: a metre a second in a hall, and less in a small room."""
    if site.stamps is None or not (onward := np.diff(site.stamps) > 0).any():
        return min(site.depth / 6, 1.0)
    metres = np.linalg.norm(np.diff(site.keyframes[:, :3, 3], axis=0), axis=1)
    return max(float(np.median(metres[onward] / np.diff(site.stamps)[onward])) * SECOND, MIN_SPEED)


def smoothed(rows: Array, bins: float) -> Array:
    return cv2.GaussianBlur(rows, (0, 1), bins)


def _elevation_bins(sines: Array) -> Array:
    return np.asarray(ELEVATIONS * (np.arcsin(sines.clip(-0.999, 0.999)) / np.pi + 0.5), int)
