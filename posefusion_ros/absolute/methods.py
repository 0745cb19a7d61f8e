"""The absolute estimators, by name."""

from pathlib import Path
from typing import Protocol

import numpy as np

from posefusion_ros.absolute.lens import Lens
from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Frame
from posefusion_ros.estimates import Fix, Reason
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.site import load_site
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.vision.alignment import Templates, align
from posefusion_ros.vision.flow import Flow, FlowTracker
from posefusion_ros.vision.patches import SIDE, Pyramid


class Localizer(Protocol):
    reason: Reason | None
    """Why the latest frame got no fix."""

    @property
    def lens(self) -> Lens: ...

    def describe(self) -> dict[str, object]:
        """Its state, for diagnostics."""

    def locate(self, flow: Flow) -> Fix | None: ...

    def suggest(self, map_from_camera: Pose) -> None: ...

    def forget(self) -> None: ...


def load_localizer(site: Path, settings: AbsoluteSettings) -> Localizer:
    if settings.absolute == "apr":
        # Map lookup needs no torch, which costs seconds and hundreds of megabytes to load.
        from posefusion_ros.absolute.apr.estimator import AprLocalizer

        return AprLocalizer(site, settings)
    return MapLocalizer(load_site(site), settings)


def warm_up(localizer: Localizer) -> None:
    """The first search and the first alignment are slow, so they are made on noise before any frame waits for them."""
    noise = np.random.default_rng(0).integers(256, size=(60, 80), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    camera = Camera(640, 480, 500, 500, 320, 240)
    align(camera, Pyramid(noise), Templates.of(noise[None, :SIDE, :SIDE]), np.full((1, 2), 99.0), np.eye(2)[None])
    if flow := FlowTracker(camera).track(Frame(0, noise)):
        localizer.locate(flow)
    localizer.forget()
