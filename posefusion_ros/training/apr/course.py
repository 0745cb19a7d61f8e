"""Training an APR network on the images of one site."""

from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.absolute.apr.anchored import Anchored
from posefusion_ros.absolute.apr.papers import PoseNet
from posefusion_ros.absolute.apr.regressor import Regressor, Truth
from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array, make_pose, separation
from posefusion_ros.mapping.builder import map_drives
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.survey import Workspace
from posefusion_ros.networks.model_file import read_description
from posefusion_ros.settings import MapSettings
from posefusion_ros.settings.apr_training import DEFAULT_MODEL, AprTrainSettings
from posefusion_ros.training.apr.augmentation import cell_points, moved, random_moves, relit
from posefusion_ros.training.apr.depths import inverse_depths
from posefusion_ros.training.apr.frames import Frames, read_frames
from posefusion_ros.training.task import Export, Job, Task

MAX_VALIDATION_FRAMES, MAX_SETTLING_FRAMES = 100, 1000
KNOWN_SITE = 0.7
"""A pre-trained network knows the site if its error is under this share of the mean position's."""
DEVIATION_PER_MEDIAN = 1.5
"""Errors have a long tail, and are larger on another drive than on held-back frames of this one."""


def prepare(job: Job[AprTrainSettings]) -> Task:
    if not job.drives:
        raise PosefusionError("an APR model learns one site; give its drives, or to pre-train, some from `posefusion simulate`")
    lens = read_calibration(Path(job.settings.robot_camera)) if job.settings.robot_camera else job.drives[0].camera
    camera, routes = Rectifier(lens).pinhole, [posed_frames(drive) for drive in job.drives]
    network = start_network(job, camera)
    job.cache.mkdir(parents=True, exist_ok=True)
    site = map_drives(job.drives, MapSettings(), Workspace(progress=True, folder=job.cache))[0]
    return Course(job, network, read_frames(job, routes, camera, network), camera, site).task()


def start_network(job: Job[AprTrainSettings], camera: Camera) -> Regressor:
    settings = job.settings
    start = read_description(Path(settings.start_from), settings.kind) if settings.start_from else {}
    if start:
        if start["model"] == DEFAULT_MODEL and start["version"] == 1:
            raise PosefusionError(
                f"{settings.start_from} holds an earlier design of {DEFAULT_MODEL}, which runs but cannot be fine-tuned; "
                f"make it again with {start['command']}"
            )
        backbone = start.get("backbone", "auto") if settings.backbone == "auto" else settings.backbone
        settings = replace(settings, weights="random", backbone=backbone)
    network = Anchored(settings, camera) if settings.model == DEFAULT_MODEL else PoseNet(settings, camera)
    job.load_start(network)
    if isinstance(network, Anchored):
        network.backbone.pretrained |= start.get("pretrained", False)
        network.backbone.freeze(settings.frozen_share * network.backbone.pretrained)
    return network


class Course:
    """One network and the frames that it learns from. The map gives the default its points, and goes into every model."""

    def __init__(self, job: Job[AprTrainSettings], network: Regressor, frames: Frames, camera: Camera, site: Site) -> None:
        self._job, self._frames, self._camera, self._site = job, frames, camera, site
        self._network = network.to(job.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._depths = inverse_depths(site, camera, frames.poses).to(job.device) if isinstance(network, Anchored) else None
        self._training = np.flatnonzero(~frames.held_back)
        judged = np.flatnonzero(frames.held_back) if frames.held_back.any() else self._training
        self._judged = _thinned(judged, MAX_VALIDATION_FRAMES)
        if not (job.settings.start_from and self._knows_site()):
            with torch.no_grad():
                network.origin.copy_(torch.from_numpy(frames.poses[self._training, :3, 3].mean(0)))
                network.settle(self._batch(_thinned(self._training, MAX_SETTLING_FRAMES))[1])

    def task(self) -> Task:
        validation_loss = self._validation_loss if self._frames.held_back.any() else None
        return Task(self._network, self._next_loss, validation_loss, self._export, learning_rate=1e-3)

    def _knows_site(self) -> bool:
        """Whether it learnt these coordinates, as on a point cloud of the site, or only its features serve."""
        positions = self._frames.poses[:, :3, 3]
        radius = np.median(np.linalg.norm(positions - positions.mean(0), axis=1))
        return bool(np.median(self._errors()[0][:, 0]) < KNOWN_SITE * radius)

    def _batch(self, rows: Array, augmented: bool = False) -> tuple[Tensor, Truth]:
        settings, network, device = self._job.settings, self._network, self._job.device
        images, poses = (
            self._frames.windows(rows, network.window).to(device),
            torch.from_numpy(self._frames.poses[rows]).to(device),
        )
        position, rotation = (poses[:, :3, 3] - network.origin).float(), poses[:, :3, :3].float()
        if self._depths is None or not isinstance(network, Anchored):
            return images, Truth(position, rotation, torch.empty(0))
        depths = self._depths[rows]
        moves = random_moves(depths, augmented * np.radians(settings.max_turn), augmented * settings.max_shift)
        points = cell_points(self._camera, depths, moves, network.grid) @ rotation.mT + position[:, None]
        truth = Truth(position + (rotation @ moves.shifts[..., None])[..., 0], rotation @ moves.turns, points)
        return relit(moved(images.float(), self._camera, depths, moves)) if augmented else images, truth

    def _encode(self, images: Tensor) -> list[Tensor]:
        with self._job.autocast():
            return list(self._network.encode(images.float()))

    def _next_loss(self) -> Tensor:
        images, truth = self._batch(self._job.random.choice(self._training, self._job.settings.batch), augmented=True)
        loss: Tensor = self._network.loss(self._encode(images), truth)
        return loss

    def _judged_features(self) -> tuple[list[Tensor], Truth]:
        images, truth = self._batch(self._judged)
        parts = map(self._encode, images.split(self._job.settings.batch))
        return [torch.cat(feature) for feature in zip(*parts, strict=True)], truth

    def _validation_loss(self) -> Tensor:
        loss: Tensor = self._network.loss(*self._judged_features())
        return loss

    @torch.no_grad()
    def _errors(self) -> tuple[Array, Array]:
        """Metres and radians on the judged frames, and the network's own deviations."""
        self._network.eval()
        features, truth = self._judged_features()
        estimate = self._network.decode(features)
        found, true = (make_pose(pose.rotation.cpu(), pose.position.cpu()) for pose in (estimate, truth))
        return np.column_stack(separation(found, true)), estimate.deviations.cpu().numpy()

    def _export(self) -> Export:
        network, camera, (errors, deviations) = self._network, self._camera, self._errors()
        network.calibration.copy_(torch.from_numpy(DEVIATION_PER_MEDIAN * np.median(errors / deviations, axis=0)))
        samples = self._frames.windows(self._judged[[0, -1]], network.window)
        probes = [[image] for image in torch.nn.functional.interpolate(samples, (camera.height, camera.width)).split(1)]
        metres, radians = np.median(errors, axis=0)
        judged = "held-back" if self._frames.held_back.any() else "training"
        summary = f"Median error on {judged} frames: {metres:.3g} m and {np.degrees(radians):.3g} degrees"
        description: dict[str, Any] = {"camera": astuple(camera)[:6], "window": network.window, "summary": summary}
        if isinstance(network, Anchored):
            description |= {"backbone": network.backbone.name, "pretrained": network.backbone.pretrained}
        return Export(network, probes, description, traced=True, arrays=self._site.arrays())


def _thinned(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]
