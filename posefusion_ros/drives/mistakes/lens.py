"""The focal length and the radial distortion that best fit image pairs whose motions are roughly known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from posefusion_ros.drives.mistakes.image_pairs import ImagePair, sampson_errors
from posefusion_ros.geometry.pose import Array, Pose, make_pose

MATCHES = 100
PIXEL_NOISE = 0.4
MOTION_NOISE = np.repeat([0.08, np.radians(1.2)], 3)
LENS_PRIOR, HELD = 0.5, 1e-6
MAX_ZOOM_DEVIATION = 0.1
"""Past this the fit is no longer near linear, and a wild focal length fits the noise better than the true one."""
MIN_OFF_AXIS = np.radians(30)
ROBUST_SCALES = np.concatenate([np.geomspace(20, 1, 12), np.ones(8)])
"""In units of the noise, for each step. The first are wide, since the start may be many pixels off."""


class LensFit(NamedTuple):
    zoom: float
    """The focal length over the calibration's."""
    radial: float
    """What is missing from the calibration's k1."""
    deviations: Array
    """One standard deviation of the logarithm of `zoom`, and of `radial`. Infinite for one that the motion cannot show."""
    explained: float
    """The share of the pairs that then fit their matches and stay near their given motion."""


def fit_lens(pairs: Sequence[ImagePair], motions: Pose, blur: Array) -> LensFit:
    """Reweighted Gauss-Newton on the epipolar errors. The lens is shared, and each pair's motion may stray from the given.

    `blur` is how many radians a small clock offset could change each motion by.
    """
    noise = np.hypot(MOTION_NOISE, np.outer(blur, [0, 0, 0, 0.5, 0.5, 0.5]))
    picks = [np.linspace(0, len(pair.first) - 1, MATCHES).round().astype(int) for pair in pairs]
    seen = np.array([(pair.first[pick], pair.second[pick]) for pair, pick in zip(pairs, picks, strict=True)]).swapaxes(0, 1)
    is_new = np.diff(picks, prepend=-1) > 0

    shows_zoom = _zoom_information(pairs, motions, noise[:, 3]) > MAX_ZOOM_DEVIATION**-2
    # Driving along the optical axis moves each point along its own radius, whatever the distortion.
    shown = np.array([shows_zoom, shows_zoom or np.median([abs(pair.motion[2, 3]) for pair in pairs]) < np.cos(MIN_OFF_AXIS)])
    prior = np.where(shown, LENS_PRIOR, HELD) ** -2

    def residuals(lens: Array, strays: Array) -> Array:
        steps, zoom = strays * noise, np.exp(lens[0])
        moved = make_pose(Rotation.from_rotvec(steps[:, 3:]).as_matrix() @ motions[:, :3, :3], motions[:, :3, 3] + steps[:, :3])
        bends = np.maximum(1 + lens[1] * ((seen / zoom) ** 2).sum(-1, keepdims=True), 0.3)
        first, second = rays = seen / zoom / bends
        # Measured in the image's own pixels, or a lens that shrinks everything would seem to fit best.
        by_seen = (np.eye(2) / bends[..., None] - 2 * lens[1] * rays[..., None] * rays[..., None, :]) / zoom
        return np.asarray(sampson_errors(moved, first, second, by_seen) / (PIXEL_NOISE * pairs[0].pixel))

    lens, strays, nudge = np.zeros(2), np.zeros((len(pairs), 6)), 1e-5
    strays[:, :3] = 0.1 * np.array([pair.motion[:3, 3] for pair in pairs])  # A turn on the spot has no direction of its own.
    for scale in ROBUST_SCALES:
        present = residuals(lens, strays)
        nudged = [residuals(lens + step[:2], strays + step[2:]) for step in nudge * np.eye(8)]
        jacobian = (np.stack(nudged, -1) - present[..., None]) / nudge
        weighted = (jacobian * (is_new / (1 + (present / scale) ** 2) / scale**2)[..., None]).swapaxes(1, 2)
        information, gradient = weighted @ jacobian, (weighted @ present[..., None])[..., 0]
        # A pair that strays far has matched a moving object or a twin rack, and must not weigh on the lens.
        stray_weights = 1 / (1 + (strays**2).sum(1) / 12)
        own = np.linalg.inv(information[:, 2:, 2:] + stray_weights[:, None, None] * np.eye(6))
        own_gradient = (gradient[:, 2:] + stray_weights[:, None] * strays)[..., None]
        eliminated = information[:, :2, 2:] @ own
        covariance = np.linalg.inv((information[:, :2, :2] - eliminated @ information[:, 2:, :2]).sum(0) + np.diag(prior))
        step = -covariance @ ((gradient[:, :2] - (eliminated @ own_gradient)[..., 0]).sum(0) + prior * lens)
        step = step.clip(-0.15, 0.15)
        strays -= (own @ (own_gradient + information[:, 2:, :2] @ step[:, None]))[..., 0].clip(-1.5, 1.5)
        lens += step
    fitting = np.median(abs(residuals(lens, strays)), axis=1) < 1.5
    explained = np.mean(fitting & (np.linalg.norm(strays, axis=1) < 4))
    deviations = np.where(shown, np.sqrt(np.diag(covariance)), np.inf)
    return LensFit(float(np.exp(lens[0])), float(lens[1]), deviations, float(explained))


def _zoom_information(pairs: Sequence[ImagePair], motions: Pose, noise: Array) -> float:
    """The focal length is the pixels that a known pan or tilt moves the image by. One that the images don't share is noise."""
    stated, seen = (np.arccos(each[:, 2, 2].clip(-1, 1)) for each in (motions, np.array([pair.motion for pair in pairs])))
    return float(((np.minimum(stated, seen) / noise) ** 2).sum())
