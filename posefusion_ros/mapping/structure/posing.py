"""Where the keyframes are: at their reference poses unless the images prove those, or the lens, wrong."""

import numpy as np

from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.structure.adjustment import adjust
from posefusion_ros.mapping.structure.agreement import Agreement
from posefusion_ros.mapping.structure.bundle import Bundle, well_placed
from posefusion_ros.mapping.structure.large_shape import choose_stiffness
from posefusion_ros.mapping.structure.point_filters import place_points
from posefusion_ros.mapping.structure.priors import Priors
from posefusion_ros.mapping.structure.references import References
from posefusion_ros.mapping.structure.self_calibration import self_calibrate
from posefusion_ros.mapping.structure.tracks import Tracks, find_tracks
from posefusion_ros.mapping.survey import Survey, Workspace
from posefusion_ros.settings import MapSettings

LEFT_UNEXPLAINED = 0.2
"""The true cause of a disagreement explains nearly all of it. A correction that leaves more may only mimic some other error."""
MOST_OBSERVATIONS = 100_000
"""That judge the references and the lens."""


class Poser:
    def __init__(self, survey: Survey, priors: Priors, settings: MapSettings, workspace: Workspace) -> None:
        self._survey, self._priors, self._settings, self._workspace = survey, priors, settings, workspace

    def pose(self) -> tuple[Tracks, Pose]:
        """The priors are left `held` or weighed for any later adjustment, and the survey with its lenses corrected."""
        survey, priors = self._survey, self._priors
        survey.correct_lenses({})
        if isinstance(priors, References):
            priors.reset(held=self._settings.fixed_references)
        start = priors.poses
        tracks = find_tracks(survey, start, self._settings, self._workspace)
        bundle, poses = self._adjusted(well_placed(tracks.bundle, start, 60)[0], start, (20, 8, 3, 2))
        # A mounting that was found on the way rests on rough points, and is yet to be judged.
        if not (priors.held and np.array_equal(poses, start)):
            if isinstance(priors, References):
                judged = self._judged(priors, *self._as_the_images_have_it(bundle.sample(MOST_OBSERVATIONS), poses))
                poses = judged if priors.held or not self._settings.fixed_rotations else poses
            # Better poses pair the keyframes better, and let more of the true matches through.
            tracks = find_tracks(survey, poses, self._settings, self._workspace)
        if not priors.held:
            poses = self._adjusted(place_points(tracks.bundle, poses, 8, survey, self._settings)[0], poses, (4, 2))[1]
        return tracks, poses

    def _as_the_images_have_it(self, bundle: Bundle, poses: Pose) -> tuple[Bundle, Pose]:
        """The observations that fit, and the poses with any fixed rotations set free."""
        for tolerance in (20, 8, 3) if self._settings.fixed_rotations else ():
            bundle, poses = adjust(bundle, poses, self._priors, tolerance)
        return well_placed(bundle, poses, 8)[0], poses

    def _judged(self, references: References, bundle: Bundle, poses: Pose) -> Pose:
        """The fewest changes that the images need: none, the lens, the mounting and the clock too, or every pose."""
        survey = self._survey
        as_given = Agreement(bundle, poses, references.given, survey.depth)
        references.reset(held=True)
        if as_given.fits:
            return references.poses
        lenses, relensed, _ = self_calibrate(as_given.placed, references.given, references, survey.views_of)
        if as_given.fits_as_closely(relensed):
            survey.correct_lenses(lenses)
            return references.poses
        references.reset()
        lenses, bundle, poses = self_calibrate(*adjust(bundle, poses, references, 3), references, survey.views_of)
        corrected = Agreement(bundle, poses, references.poses, survey.depth)
        if corrected.excess > LEFT_UNEXPLAINED * as_given.excess and as_given.favours_holding:
            references.reset(held=True)
            return references.poses
        survey.correct_lenses(lenses)
        references.held = corrected.favours_holding
        if references.held:
            return references.poses
        references.stiffness = choose_stiffness(bundle, poses, references)
        return poses

    def _adjusted(self, bundle: Bundle, poses: Pose, tolerances: tuple[float, ...]) -> tuple[Bundle, Pose]:
        self._survey.require(int(np.count_nonzero(bundle.view_counts())))
        for tolerance in self._workspace.shown(tolerances, "Adjusting", len(tolerances)):
            if not self._priors.held:
                bundle, poses = adjust(bundle, poses, self._priors, tolerance, self._settings.fixed_rotations)
        return bundle, poses
