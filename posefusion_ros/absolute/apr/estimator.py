"""The absolute estimator that regresses a pose. A network answers for any image, so the model's own map must confirm it."""

import logging
from collections import deque
from pathlib import Path

import numpy as np
import torch

from posefusion_ros.absolute.apr.stored_map import StoredMap
from posefusion_ros.absolute.apr.stored_views import StoredViews
from posefusion_ros.absolute.apr.warping import as_seen_by
from posefusion_ros.absolute.lens import Lens
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Fix, Reason
from posefusion_ros.files import site_model_path
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Pose, make_pose, separation
from posefusion_ros.geometry.resection import Belief
from posefusion_ros.mapping.site import site_from_arrays
from posefusion_ros.networks.model_file import Model, read_arrays
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.settings.apr_training import DEFAULT_MODEL
from posefusion_ros.vision.flow import Flow
from posefusion_ros.vision.quality import image_fault

MAX_CHECKED_ERRORS = (0.2, np.radians(8))
FRAMES_BEFORE_WARNING = 100


class AprLocalizer:
    def __init__(self, site: Path, settings: AbsoluteSettings) -> None:
        path = Path(settings.apr_model) if settings.apr_model else site_model_path(site, "apr")
        if not settings.apr_model and not path.exists():
            raise PosefusionError(f"{site} has no APR model; run `posefusion train apr DRIVE --site {site}`")
        self._model, arrays = Model(path, "apr", settings.device), read_arrays(path)
        described = self._model.description
        self._camera, self._window = Camera(*described["camera"]), described["window"]
        usual = "refined" if described["model"] == DEFAULT_MODEL else "checked"
        self._output = usual if settings.apr_output == "auto" else settings.apr_output
        self._witness = (
            StoredViews(arrays, self._guesses)
            if described["version"] == 1
            else StoredMap(site_from_arrays(arrays), settings, self._guesses)
        )
        self._flows: deque[Flow] = deque(maxlen=self._window)
        self._regressed: list[Belief] | None = None
        self._frames = self._published = 0
        self.reason: Reason | None = None

    @property
    def lens(self) -> Lens:
        return self._witness.lens if isinstance(self._witness, StoredMap) else Lens()

    def describe(self) -> dict[str, object]:
        return self._witness.describe() if isinstance(self._witness, StoredMap) else {}

    def forget(self) -> None:
        self._flows.clear()
        self._witness.forget()

    def suggest(self, map_from_camera: Pose) -> None:
        """For a while, also look near this pose. The image must still agree."""
        self._flows.clear()
        self._witness.suggest(map_from_camera)

    def locate(self, flow: Flow) -> Fix | None:
        self._flows.extend([flow] * (self._window if flow.broken or not self._flows else 1))
        self._regressed = None
        fix = self._output_for(flow)
        self.reason = None if fix else self._why_not(flow)
        self._frames, self._published = self._frames + 1, self._published + (fix is not None)
        if self._frames == FRAMES_BEFORE_WARNING and not self._published:
            logging.warning(
                f"APR has withheld its first {self._frames} poses, as the model's map does not confirm them; "
                "if this is its site, train it for more steps, or see the apr_output setting"
            )
        return fix

    def _why_not(self, flow: Flow) -> Reason:
        """Where the map has a pose, it is the network that disagrees."""
        if isinstance(self._witness, StoredMap):
            return self._witness.reason or Reason.INCONSISTENT
        return image_fault(flow.image) or Reason.UNMAPPED

    def _output_for(self, flow: Flow) -> Fix | None:
        if self._output == "raw":
            return next((Fix(flow.stamp, own.map_from_camera, own.covariance) for own in self._regress()), None)
        confirmed = self._witness.locate(flow)
        if confirmed is None or self._output == "refined":
            return confirmed
        for own in self._regress():
            errors = np.array(separation(own.map_from_camera, confirmed.map_from_camera))
            if (errors <= MAX_CHECKED_ERRORS).all():
                covariance = confirmed.covariance + np.diag(np.repeat(errors**2 / 3, 3))
                return Fix(flow.stamp, own.map_from_camera, covariance, confirmed.inliers)
        return None

    def _guesses(self) -> list[Pose]:
        return [own.map_from_camera for own in self._regress()]

    def _regress(self) -> list[Belief]:
        """The network's answer for this frame, unless that is not finite. It runs only if asked, and then once."""
        if self._regressed is None:
            images = np.array([[as_seen_by(self._camera, flow.camera, flow.image) for flow in self._flows]])
            position, rotation, spread = outputs = [output[0].numpy() for output in self._model(torch.from_numpy(images))]
            finite = all(np.isfinite(output).all() for output in outputs)
            self._regressed = [Belief.within(make_pose(rotation, position), *(spread / 3**0.5).tolist())] if finite else []
        return self._regressed
