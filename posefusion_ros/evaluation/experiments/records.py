"""What each estimator said of a drive, frame by frame, as files of plain arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from posefusion_ros.estimates import Fix, Motion
from posefusion_ros.files import staged
from posefusion_ros.geometry.pose import Array


def save_arrays(path: Path, **arrays: ArrayLike) -> None:
    with staged(path) as draft:
        np.savez(draft, **arrays)  # type: ignore[arg-type]


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(path, allow_pickle=False) as stored:
        return dict(stored)


def save_fixes(path: Path, fixes: Sequence[Fix]) -> None:
    poses = [fix.map_from_camera for fix in fixes]
    save_arrays(path, stamps=[fix.stamp for fix in fixes], poses=poses, covariances=_covariances(fixes))


def load_fixes(path: Path) -> dict[int, Fix]:
    stored = load_arrays(path)
    rows = zip(stored["stamps"].tolist(), stored["poses"], stored["covariances"], strict=True)
    return {stamp: Fix(stamp, pose, _stated(covariance)) for stamp, pose, covariance in rows}


def save_motions(path: Path, motions: Sequence[Motion]) -> None:
    poses, epochs = [motion.epoch_from_camera for motion in motions], [motion.epoch for motion in motions]
    save_arrays(path, stamps=[motion.stamp for motion in motions], poses=poses, epochs=epochs, covariances=_covariances(motions))


def load_motions(path: Path) -> list[Motion]:
    stored = load_arrays(path)
    rows = zip(stored["stamps"].tolist(), stored["epochs"].tolist(), stored["poses"], stored["covariances"], strict=True)
    return [Motion(stamp, epoch, pose, _stated(covariance)) for stamp, epoch, pose, covariance in rows]


def _covariances(estimates: Sequence[Fix | Motion]) -> list[Array]:
    return [np.zeros((6, 6)) if estimate.covariance is None else estimate.covariance for estimate in estimates]


def _stated(covariance: Array) -> Array | None:
    return covariance if covariance.any() else None
