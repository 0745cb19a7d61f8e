"""Finding the straight streak that a shaken camera gives an image, and undoing it."""

import cv2
import numpy as np
from scipy import fft

from posefusion_ros.geometry.pose import Array

STREAK_RANGE = (9, 40)
"""Pixels. Patches bear a shorter one."""
RAMP_SHARE = 0.6
NOISE_TO_SIGNAL = 0.35
"""At one cycle a pixel."""
_SIDE = 256
_WINDOW = cv2.createHanningWindow((_SIDE, _SIDE), cv2.CV_32F)
_LAGS = np.stack(np.meshgrid(*[np.fft.fftfreq(_SIDE, 1 / _SIDE)] * 2), -1)
_PLAUSIBLE = (np.linalg.norm(_LAGS, axis=-1) >= STREAK_RANGE[0]) & (np.linalg.norm(_LAGS, axis=-1) <= STREAK_RANGE[1])


def find_streak(image: Array) -> Array | None:
    """From one end of a straight blur to the other, in pixels. It leaves a dip at that lag in the cepstrum."""
    if min(image.shape) < _SIDE:
        return None
    top, spare = (image.shape[0] - _SIDE) // 3, image.shape[1] - _SIDE
    power = np.zeros((_SIDE, _SIDE), np.float32)
    for left in (spare // 8, spare - spare // 8):
        crop = image[top : top + _SIDE, left : left + _SIDE].astype(np.float32)
        spectrum = cv2.dft((crop - crop.mean()) * _WINDOW, flags=cv2.DFT_COMPLEX_OUTPUT)
        power += spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2
    # Below the noise of one grey level, the spectrum shows only how the image was compressed.
    cepstrum = cv2.dft(cv2.log(power + _SIDE**2 / 4), flags=cv2.DFT_COMPLEX_OUTPUT)[..., 0]
    dips, lags = cepstrum[_PLAUSIBLE], _LAGS[_PLAUSIBLE]
    near = np.abs(lags - lags[dips.argmin()]).max(1) <= 1
    streak = np.asarray(np.average(lags[near], 0, dips[near].clip(max=-1e-6)))
    # Racks and JPEG's blocks leave dips too, but only a streak makes every edge a ramp as long as itself.
    return streak if edge_width(image, streak) > RAMP_SHARE * np.hypot(*streak) else None


def edge_width(image: Array, span: Array) -> float:
    """Over how many pixels the strong edges rise, along `span` and up to its length."""
    length = np.hypot(*span)
    centre, size = np.array(image.shape[::-1]) / 2, tuple(side - int(length) - 2 for side in image.shape[::-1])
    start, near, far = (
        cv2.getRectSubPix(image, size, tuple(centre + span * share), patchType=cv2.CV_32F)[::5, ::3]
        for share in (-0.5, 2 / length - 0.5, 0.5)
    )
    fine, coarse = (np.mean(np.square(np.square(other - start)), dtype=float) ** 0.25 for other in (near, far))
    return float(2 * coarse / (fine + 0.1))


def without_streak(image: Array, streak: Array) -> Array:
    """Wiener's filter, for a scene whose spectrum falls with frequency."""
    (height, width), pad = image.shape, 3 * int(np.hypot(*streak))
    rows, columns = (cv2.getOptimalDFTSize(side + pad) for side in image.shape)
    padded = cv2.copyMakeBorder(
        image, pad // 2, rows - height - pad // 2, pad // 2, columns - width - pad // 2, cv2.BORDER_REFLECT
    )
    down, across = fft.fftfreq(rows).astype(np.float32)[:, None], fft.rfftfreq(columns).astype(np.float32)
    response = np.sinc(across * float(streak[0]) + down * float(streak[1]))
    gain = response / (response**2 + NOISE_TO_SIGNAL * (across**2 + down**2) + 1e-4)
    restored = fft.irfft2(fft.rfft2(padded.astype(np.float32)) * gain, padded.shape)
    return np.asarray(cv2.convertScaleAbs(restored[pad // 2 : pad // 2 + height, pad // 2 : pad // 2 + width].clip(min=0)))
