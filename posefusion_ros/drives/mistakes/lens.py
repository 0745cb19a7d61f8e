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
LENS_PRIOR = 0.5
ROBUST_SCALES = np.concatenate([np.geomspace(20, 1, 12), np.ones(8)])
"""In units of the noise, for each step. The first are wide, since the start may be many pixels off."""


class LensFit(NamedTuple):
    zoom: float
    """The focal length over the calibration's."""
    radial: float
    """What is missing from the calibration's k1."""
    deviations: Array
    """One standard deviation of the logarithm of `zoom`, and of `radial`."""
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

    def errors(lens: Array, strays: Array) -> Array:
        steps, zoom = strays * noise, np.exp(lens[0])
        moved = make_pose(Rotation.from_rotvec(steps[:, 3:]).as_matrix() @ motions[:, :3, :3], motions[:, :3, 3] + steps[:, :3])
        bends = np.maximum(1 + lens[1] * ((seen / zoom) ** 2).sum(-1), 0.3)
        first, second = seen / zoom / bends[..., None]
        # Measured in the image's own pixels, or a lens that shrinks everything would seem to fit best.
        return np.asarray(sampson_errors(moved, first, second) * zoom * bends.prod(0) / (PIXEL_NOISE * pairs[0].pixel))

    lens, strays, nudge = np.zeros(2), np.zeros((len(pairs), 6)), 1e-5
    strays[:, :3] = 0.1 * np.array([pair.motion[:3, 3] for pair in pairs])  # A turn on the spot has no direction of its own.
    for scale in ROBUST_SCALES:
        now = errors(lens, strays)
        nudged = [errors(lens + step[:2], strays + step[2:]) for step in nudge * np.eye(8)]
        slopes = (np.stack(nudged, -1) - now[..., None]) / nudge
        weighted = (slopes * (is_new / (1 + (now / scale) ** 2) / scale**2)[..., None]).swapaxes(1, 2)
        normal, gradient = weighted @ slopes, (weighted @ now[..., None])[..., 0]
        # A pair that strays far has matched a moving object or a twin rack, and must not pull on the lens.
        hold = 1 / (1 + (strays**2).sum(1) / 12)
        own = np.linalg.inv(normal[:, 2:, 2:] + hold[:, None, None] * np.eye(6))
        pull = (gradient[:, 2:] + hold[:, None] * strays)[..., None]
        passed = normal[:, :2, 2:] @ own
        covariance = np.linalg.inv((normal[:, :2, :2] - passed @ normal[:, 2:, :2]).sum(0) + np.eye(2) / LENS_PRIOR**2)
        step = -covariance @ ((gradient[:, :2] - (passed @ pull)[..., 0]).sum(0) + lens / LENS_PRIOR**2)
        step = step.clip(-0.15, 0.15)
        strays -= (own @ (pull + normal[:, 2:, :2] @ step[:, None]))[..., 0].clip(-1.5, 1.5)
        lens += step
    fitting = np.median(abs(errors(lens, strays)), axis=1) < 1.5
    explained = np.mean(fitting & (np.linalg.norm(strays, axis=1) < 4))
    return LensFit(float(np.exp(lens[0])), float(lens[1]), np.sqrt(np.diag(covariance)), float(explained))
