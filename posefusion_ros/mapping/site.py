"""A Site, and the arrays that it is stored as."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, make_pose, transform
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.site_archive import ARRAYS, FORMAT_VERSION, MEND, read_arrays, write_arrays
from posefusion_ros.threads import ahead
from posefusion_ros.vision.patches import PICTURE_RANGE, SIDE, Patches

__all__ = ["FORMAT_VERSION", "Outline", "Site", "load_outline", "load_site", "view_coordinates"]

DESCRIPTOR_SCALE = 200
COSINE_STEP = 10
_WAVES = unit(np.cos(np.pi / SIDE * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5)))
_COSINES = np.kron(_WAVES, _WAVES).astype(np.float32)


@dataclass(frozen=True)
class Site:
    depth: float
    """The typical distance from the camera to what it sees, in metres."""
    keyframes: Pose
    feature_points: Array
    descriptors: Array
    """The mean descriptor of each feature point on `descriptor_basis`, times DESCRIPTOR_SCALE, as int8."""
    descriptor_basis: Array
    """The mean descriptor, then the principal axes."""
    features_seen: sparse.csr_matrix
    """Keyframes by feature points: which saw which."""
    patches: Patches
    patches_seen: sparse.csr_matrix
    feature: str = "sift"
    stamps: Array | None = None
    """Of the keyframes. Format 1 kept neither these nor the cameras."""
    cameras: Array | None = None
    """Each keyframe's undistorted view: width, height, fx, fy, cx, cy."""

    @property
    def points(self) -> Array:
        return np.vstack([self.feature_points, self.patches.points])

    @property
    def seen(self) -> sparse.csr_matrix:
        """Keyframes by `points`."""
        return sparse.hstack([self.features_seen, self.patches_seen], "csr")

    def camera(self, view: int) -> Camera:
        """A keyframe's undistorted view, or a nominal one for format 1."""
        width, height, *rest = (640, 480, 500.0, 500.0, 319.5, 239.5) if self.cameras is None else self.cameras[view].tolist()
        return Camera(int(width), int(height), *rest)

    def describe(self) -> str:
        extent = " x ".join(f"{side:.1f}" for side in np.ptp(self.keyframes[:, :3, 3], axis=0))
        return (
            f"Site: {len(self.keyframes)} keyframes over {extent} m, {len(self.feature_points)} {self.feature.upper()} points, "
            f"{len(self.patches)} patches, typical depth {self.depth:.1f} m"
        )

    def keep(self, features: Array, patches: Array) -> "Site":
        """The Site with only these points."""
        return replace(
            self,
            feature_points=self.feature_points[features],
            descriptors=self.descriptors[features],
            features_seen=self.features_seen[:, features],
            patches=self.patches[patches],
            patches_seen=self.patches_seen[:, patches],
        )

    def moved(self, new_from_old: Pose, scale: float) -> "Site":
        """Scaled about the origin, then moved."""
        turn, old = new_from_old[:3, :3] * scale, self.patches
        return replace(
            self,
            depth=self.depth * scale,
            keyframes=new_from_old @ make_pose(self.keyframes[:, :3, :3], self.keyframes[:, :3, 3] * scale),
            feature_points=transform(new_from_old, self.feature_points * scale),
            patches=Patches(transform(new_from_old, old.points * scale), turn @ old.axes, old.spreads @ turn.T, old.pictures),
        )

    def save(self, folder: Path) -> None:
        """Write a new folder. Inside `files.staged` it appears whole or not at all."""
        write_arrays(folder, self.arrays())

    def arrays(self) -> dict[str, Any]:
        # Offsets from an origin keep float32 exact to a fraction of a millimetre, even in UTM coordinates.
        origin = self.keyframes[:, :3, 3].mean(0)
        arrays = {
            "depth": self.depth,
            "origin": origin,
            "keyframes": self.keyframes,
            "stamps": self.stamps,
            "cameras": self.cameras,
            "feature": self.feature,
            "feature_points": (self.feature_points - origin).astype(np.float32),
            "descriptors": self.descriptors,
            "descriptor_basis": self.descriptor_basis,
            "patch_points": (self.patches.points - origin).astype(np.float32),
            "patch_axes": self.patches.axes.astype(np.float16),
            "patch_spreads": self.patches.spreads.astype(np.float16),
            "patch_pictures": _to_cosines(self.patches.pictures),
        }
        for name, seen in (("features_seen", self.features_seen), ("patches_seen", self.patches_seen)):
            arrays[name] = np.diff(seen.sorted_indices().indices, prepend=np.int32(0))
            arrays[f"{name}_starts"] = seen.indptr
        return {name: array for name, array in arrays.items() if array is not None}


@dataclass(frozen=True)
class Outline:
    """A Site without the looks of its points, which are most of its size."""

    depth: float
    keyframes: Pose
    stamps: Array | None
    feature_points: Array
    patch_points: Array
    patches_seen: sparse.csr_matrix


def view_coordinates(poses: Pose, depth: float) -> Array:
    """Points whose distance says how much two views differ, in about radians."""
    return np.concatenate([poses[..., :3, 3] / depth, poses[..., :3, 2]], axis=-1)


def load_site(folder: Path) -> Site:
    stored = read_arrays(folder)
    with _damage_named(folder):
        return site_from_arrays(stored)


def load_outline(folder: Path) -> Outline:
    names = "depth", "origin", "keyframes", "stamps", "feature_points", "patch_points", "patches_seen", "patches_seen_starts"
    stored = read_arrays(folder, names)
    with _damage_named(folder):
        features, patches = (stored[name] + stored["origin"] for name in ("feature_points", "patch_points"))
        seen = _seen(stored, "patches_seen", len(patches))
        return Outline(float(stored["depth"]), stored["keyframes"], stored.get("stamps"), features, patches, seen)


@contextmanager
def _damage_named(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, ValueError, TypeError) as error:
        raise PosefusionError(f"the arrays of {folder / ARRAYS} do not make a Site ({error}); {MEND}") from error


def _seen(stored: dict[str, Array], name: str, count: int) -> sparse.csr_matrix:
    stored_as = np.ones(len(stored[name]), np.float32), stored[name].cumsum(), stored[f"{name}_starts"]
    matrix = sparse.csr_matrix(stored_as, (len(stored["keyframes"]), count))
    matrix.check_format(full_check=True)
    return matrix


def site_from_arrays(stored: dict[str, Array]) -> Site:
    for names in (("feature_points", "descriptors"), ("patch_points", "patch_axes", "patch_spreads")):
        if len({len(stored[name]) for name in names}) > 1:
            raise ValueError(f"{' and '.join(names)} differ in length")
    if stored["patch_pictures"].shape != (SIDE**2, len(stored["patch_points"])):
        raise ValueError("patch_pictures has the wrong shape")

    origin = stored["origin"]
    axes, spreads = stored["patch_axes"].astype(np.float32), stored["patch_spreads"].astype(np.float32)
    patches = Patches(stored["patch_points"] + origin, axes, spreads, _from_cosines(stored["patch_pictures"]))
    return Site(
        float(stored["depth"]),
        stored["keyframes"],
        stored["feature_points"] + origin,
        stored["descriptors"],
        stored["descriptor_basis"],
        _seen(stored, "features_seen", len(stored["feature_points"])),
        patches,
        _seen(stored, "patches_seen", len(patches)),
        str(stored.get("feature", "sift")),
        stored.get("stamps"),
        stored.get("cameras"),
    )


def _to_cosines(pictures: Array) -> Array:
    """Rounded DCT coefficients, like ones side by side. They compress to a third of what the pixels do."""
    coefficients = np.empty((SIDE**2, len(pictures)), np.int8)
    for part in parts(len(pictures)):
        pixels = pictures[part].reshape(-1, SIDE**2) - np.float32(PICTURE_RANGE / 2)
        coefficients[:, part] = (pixels @ _COSINES.T / COSINE_STEP).round().T
    return coefficients


def _from_cosines(coefficients: Array) -> Array:
    pixels = np.empty(coefficients.shape[::-1], np.uint8)
    waves = _COSINES * COSINE_STEP

    def restore(part: slice) -> None:
        values = coefficients[:, part].astype(np.float32).T @ waves
        values += PICTURE_RANGE / 2
        pixels[part] = np.rint(values, out=values).clip(0, 255, out=values)

    list(ahead(restore, parts(len(pixels))))
    return pixels.reshape(-1, SIDE, SIDE)


def parts(rows: int) -> list[slice]:
    """As floats, all the pictures or descriptors of a large Site would take gigabytes."""
    return [slice(start, start + 4096) for start in range(0, rows, 4096)]
