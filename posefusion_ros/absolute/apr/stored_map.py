"""What confirms an APR model's poses: the map localizer on the model's own map, searching only where the network points."""

from collections.abc import Callable, Iterator
from functools import partial

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.absolute.search import MIN_INLIERS, Clues, GlobalSearch, Query
from posefusion_ros.absolute.states import Tracking
from posefusion_ros.estimates import Fix, Reason
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.vision.flow import Flow

FAMILIAR = 0.25
"""The share of singular patches that some view must show. The localizer's own bar lets the same building with other stock by."""
FRAMES_BETWEEN_LOOKS = 3


class GuidedSearch(GlobalSearch):
    def __init__(self, guesses: Callable[[], list[Pose]], site: Site, places: Places, device: str) -> None:
        super().__init__(site, places, device)
        self._guesses = guesses

    def candidates(self, query: Query, clues: Clues) -> Iterator[Pose]:
        if len(query.seen) < MIN_INLIERS:
            return
        for place in [*self._guesses(), *([] if clues.place is None else [clues.place])]:
            inliers, pose = self.solve_near(query, place)
            if inliers >= MIN_INLIERS:
                yield pose


class StoredMap(MapLocalizer):
    def __init__(self, site: Site, settings: AbsoluteSettings, guesses: Callable[[], list[Pose]]) -> None:
        super().__init__(site, settings, partial(GuidedSearch, guesses))

    def forget(self) -> None:
        super().forget()
        self._familiar, self._withheld = False, 0

    def locate(self, flow: Flow) -> Fix | None:
        fix = super().locate(flow)
        if fix and not self._familiar:
            if not self._withheld % FRAMES_BETWEEN_LOOKS:
                assert isinstance(self.state, Tracking)
                self._familiar = self._recognizer.weigh(self.state.track.match).evidence >= FAMILIAR
            self._withheld += 1
        if fix and not self._familiar:
            self.reason = Reason.AMBIGUOUS
        return fix if self._familiar else None
