"""A Site, and its folder: `site.json` names the format and holds the checksum of the arrays in `map.npz`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.patches import PICTURE_RANGE, SIDE, Patches

FORMAT_VERSION = 1
MANIFEST, ARRAYS = "site.json", "map.npz"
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
    """Mean RootSIFT of each feature point on `descriptor_basis`, times DESCRIPTOR_SCALE, as int8."""
    descriptor_basis: Array
    """The mean descriptor, then the principal axes."""
    features_seen: sparse.csr_matrix
    """Keyframes by feature points: which saw which."""
    patches: Patches
    patches_seen: sparse.csr_matrix

    @property
    def points(self) -> Array:
        return np.vstack([self.feature_points, self.patches.points])

    def describe(self) -> str:
        extent = " x ".join(f"{side:.1f}" for side in np.ptp(self.keyframes[:, :3, 3], axis=0))
        return (
            f"Site: {len(self.keyframes)} keyframes over {extent} m, {len(self.feature_points)} SIFT points, "
            f"{len(self.patches)} patches, typical depth {self.depth:.1f} m"
        )

    def save(self, folder: Path) -> None:
        """Write a new folder. Inside `files.staged` it appears whole or not at all."""
        folder.mkdir(parents=True)
        # Offsets from an origin keep float32 exact to a fraction of a millimetre, even in UTM coordinates.
        origin = self.keyframes[:, :3, 3].mean(0)
        np.savez_compressed(
            folder / ARRAYS,
            depth=self.depth,
            origin=origin,
            keyframes=self.keyframes,
            feature_points=(self.feature_points - origin).astype(np.float32),
            descriptors=self.descriptors,
            descriptor_basis=self.descriptor_basis,
            features_seen=np.diff(self.features_seen.indices, prepend=0),
            features_seen_starts=self.features_seen.indptr,
            patch_points=(self.patches.points - origin).astype(np.float32),
            patch_axes=self.patches.axes.astype(np.float16),
            patch_spreads=self.patches.spreads.astype(np.float16),
            patch_pictures=_to_cosines(self.patches.pictures),
            patches_seen=np.diff(self.patches_seen.indices, prepend=0),
            patches_seen_starts=self.patches_seen.indptr,
        )
        manifest = {"format": "posefusion site", "version": FORMAT_VERSION, "sha256": _checksum(folder / ARRAYS)}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def view_coordinates(poses: Pose, depth: float) -> Array:
    """Points whose distance says how much two views differ, in about radians."""
    return np.concatenate([poses[..., :3, 3] / depth, poses[..., :3, 2]], axis=-1)


def load_site(folder: Path) -> Site:
    if not (folder / MANIFEST).is_file():
        raise PosefusionError(f"{folder} is not a Site: it has no {MANIFEST}; give a folder made by `posefusion map`")
    mend = "copy the Site again or rebuild it with `posefusion map`"
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] > FORMAT_VERSION:
            raise PosefusionError(
                f"{folder} has Site format {manifest['version']}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade posefusion_ros"
            )
        expected = manifest["sha256"]
    except (ValueError, KeyError, TypeError) as error:
        raise PosefusionError(f"{folder / MANIFEST} is damaged; {mend}") from error
    if not (folder / ARRAYS).is_file() or _checksum(folder / ARRAYS) != expected:
        raise PosefusionError(f"{folder / ARRAYS} is missing or damaged: it does not match its checksum; {mend}")
    with np.load(folder / ARRAYS, allow_pickle=False) as archive:
        stored = dict(archive)

    def seen(name: str, count: int) -> sparse.csr_matrix:
        parts = np.ones(len(stored[name]), np.float32), stored[name].cumsum(), stored[f"{name}_starts"]
        return sparse.csr_matrix(parts, (len(stored["keyframes"]), count))

    origin = stored["origin"]
    axes, spreads = stored["patch_axes"].astype(np.float32), stored["patch_spreads"].astype(np.float32)
    patches = Patches(stored["patch_points"] + origin, axes, spreads, _from_cosines(stored["patch_pictures"]))
    return Site(
        float(stored["depth"]),
        stored["keyframes"],
        stored["feature_points"] + origin,
        stored["descriptors"],
        stored["descriptor_basis"],
        seen("features_seen", len(stored["feature_points"])),
        patches,
        seen("patches_seen", len(patches)),
    )


def _to_cosines(pictures: Array) -> Array:
    """Rounded DCT coefficients, like ones side by side. They compress to a third of what the pixels do."""
    coefficients = (pictures.reshape(-1, SIDE**2) - np.float32(PICTURE_RANGE / 2)) @ _COSINES.T / COSINE_STEP
    return np.ascontiguousarray(coefficients.round().astype(np.int8).T)


def _from_cosines(coefficients: Array) -> Array:
    pixels = coefficients.T @ (_COSINES * COSINE_STEP) + PICTURE_RANGE / 2
    return np.asarray(pixels.round().clip(0, 255), np.uint8).reshape(-1, SIDE, SIDE)


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
