"""The absolute estimator: tracks the camera through the map's patches, and searches the whole map when it cannot."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from posefusion_ros.absolute import hints, schedule, transitions
from posefusion_ros.absolute.following import Follower
from posefusion_ros.absolute.integrity import covariance_of
from posefusion_ros.absolute.lens import Lens
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.recognition import Recognizer
from posefusion_ros.absolute.search import Clues, GlobalSearch
from posefusion_ros.absolute.states import Change, Lost, State, Tracking
from posefusion_ros.absolute.view import View
from posefusion_ros.estimates import Fix, Reason
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.vision.flow import Flow
from posefusion_ros.vision.patches import Pyramid
from posefusion_ros.vision.quality import image_fault, is_blank


class MapLocalizer:
    def __init__(
        self, site: Site, settings: AbsoluteSettings, search: Callable[[Site, Places, str], GlobalSearch] = GlobalSearch
    ) -> None:
        self._places, self._policy = Places(site), Policy(search_interval=settings.search_interval)
        self._follower = Follower(site, self._places, self._policy, settings.max_patches)
        searcher = search(site, self._places, settings.device)
        self._recognizer = Recognizer(site, self._places, searcher, self._policy, settings.max_patches)
        self.lens = Lens()
        """What the published poses have shown of the camera. It outlasts a loss, and `forget`."""
        self.forget()

    def forget(self) -> None:
        self.state: State = Lost()
        self.change: Change | None = None
        """What led to the present state."""
        self.reason: Reason | None = None
        self._shown: Fix | None = None
        self._stance: Pose | None = None

    def suggest(self, map_from_camera: Pose) -> None:
        """Start again, preferring a place within a metre and half a radian of this one. The image must still agree."""
        self.forget()
        self.state = hints.suggested(map_from_camera, self._policy)

    def describe(self) -> dict[str, object]:
        return {
            "state": type(self.state).__name__.lower(),
            "since": self.change.value if self.change else "",
            **self.lens.figures(),
        }

    def locate(self, flow: Flow) -> Fix | None:
        if flow.repeated and self._shown:
            return self._repeat(self._shown, flow)
        view = View(flow.camera, flow.image, Pyramid(flow.image), self.lens)
        self._enter(*transitions.after_time(self.state, flow.interval, flow.broken, self._policy))
        self._track(view, flow)
        if schedule.search_is_due(self.state, self._policy) and not is_blank(view.image):
            self._search(view)
        return self._publish(flow)

    def _track(self, view: View, flow: Flow) -> None:
        state, policy = self.state, self._policy
        if isinstance(state, Lost):
            return
        track = self._follower.follow(view, flow, state.track)
        weighed = self._recognizer.weigh(track.match) if schedule.wants_evidence(state, track, policy) else None
        self._enter(*transitions.after_tracking(state, track, weighed, flow.interval, self._places.difference, policy))

    def _search(self, view: View) -> None:
        state, hint = self.state, hints.hint_of(self.state)
        track = None if isinstance(state, Lost) else state.track
        stance = track.belief.map_from_camera if track else self._stance
        clues = Clues(hint.map_from_camera if hint else None, stance, state.clocks.searches)
        followed = track.current if track else None
        if followed:
            view = replace(view, velocity=followed.view.velocity, movers=followed.view.movers)
        self._enter(*transitions.after_search(state, self._recognizer.recognize(view, clues, followed), self._policy))

    def _enter(self, state: State, change: Change | None) -> None:
        self.state, self.change = state, change or self.change

    def _publish(self, flow: Flow) -> Fix | None:
        if not isinstance(self.state, Tracking):
            doubt = self.state.doubt or Reason.UNMAPPED
            self._shown, self.reason = None, doubt if doubt is Reason.RETRACTED else image_fault(flow.image) or doubt
            return None
        match = self.state.track.match
        self.lens, self._stance, self.reason = match.lens, match.map_from_camera, None
        self._shown = Fix(flow.stamp, match.map_from_camera, covariance_of(match), match.pixels)
        return self._shown

    def _repeat(self, shown: Fix, flow: Flow) -> Fix:
        """The pose of the image, with the way that the camera may have come since."""
        assert isinstance(self.state, Tracking)
        track = self.state.track
        step = np.zeros(6) if track.velocity is None else track.velocity * flow.interval
        return replace(shown, stamp=flow.stamp, covariance=covariance_of(track.match) + np.outer(step, step))
