"""Where the keyframes are: at their reference poses unless the images prove those, or the lens, wrong."""

from dataclasses import replace

import numpy as np

from posefusion_ros.geometry.pose import Pose
from posefusion_ros.mapping.lens_error import LensError
from posefusion_ros.mapping.structure.adjustment import adjust
from posefusion_ros.mapping.structure.agreement import Agreement
from posefusion_ros.mapping.structure.bundle import Bundle, well_placed
from posefusion_ros.mapping.structure.held_back import MIN_KEYFRAMES
from posefusion_ros.mapping.structure.point_filters import place_points
from posefusion_ros.mapping.structure.priors import Priors
from posefusion_ros.mapping.structure.references import References
from posefusion_ros.mapping.structure.self_calibration import SMALLEST, fit_lens
from posefusion_ros.mapping.structure.tracks import Tracks, find_tracks
from posefusion_ros.mapping.survey import Survey, Workspace
from posefusion_ros.settings import MapSettings

LENS_ROUNDS = 3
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
        tracks, bundle, poses = self._adjusted_afresh()
        if not priors.held:
            poses = self._judged(priors, bundle, poses) if isinstance(priors, References) else poses
            # Better poses pair the keyframes better, and let more of the true matches through.
            tracks = find_tracks(survey, poses, self._settings, self._workspace)
        if not priors.held:
            poses = self._adjusted(place_points(tracks.bundle, poses, 8, survey, self._settings)[0], poses, (4, 2))[1]
        return tracks, poses

    def _judged(self, references: References, bundle: Bundle, poses: Pose) -> Pose:
        """The fewest changes that the images need: none, the lens, the mounting and the clock too, or every pose."""
        as_given = Agreement(bundle, poses, references.given, self._survey.depth)
        if as_given.fits:
            references.reset(held=True)
            return references.poses
        with_lens = self._self_calibrated(references, as_given)
        corrected = replace(with_lens, held=references.poses)
        if with_lens.fits:
            references.reset(held=True)
        elif corrected.excess > LEFT_UNEXPLAINED * as_given.excess and as_given.favours_holding:
            references.reset(held=True)
            self._survey.correct_lenses({})
        else:
            references.held = corrected.favours_holding
        return references.poses if references.held else corrected.adjusted

    def _self_calibrated(self, references: References, agreement: Agreement) -> Agreement:
        survey = self._survey
        for _ in range(LENS_ROUNDS):
            present = {camera: survey.lens_errors.get(camera, LensError()) for camera in survey.views_of}
            fitted = {
                camera: fit_lens(agreement.bundle, agreement.adjusted, references, views, present[camera])
                for camera, views in survey.views_of.items()
                if len(views) >= MIN_KEYFRAMES
            }
            if all((abs(np.subtract(error, present[camera])) < SMALLEST / 10).all() for camera, error in fitted.items()):
                break
            survey.correct_lenses(fitted)
            references.reset()
            _, bundle, poses = self._adjusted_afresh()
            agreement = replace(agreement, bundle=bundle, adjusted=poses)
        return agreement

    def _adjusted_afresh(self) -> tuple[Tracks, Bundle, Pose]:
        """The bundle is a sample of the tracks that fit."""
        start = self._priors.poses
        tracks = find_tracks(self._survey, start, self._settings, self._workspace)
        bundle, poses = self._adjusted(well_placed(tracks.bundle, start, 60)[0], start, (20, 8, 3, 2))
        return tracks, well_placed(bundle.sample(MOST_OBSERVATIONS), poses, 8)[0], poses

    def _adjusted(self, bundle: Bundle, poses: Pose, tolerances: tuple[float, ...]) -> tuple[Bundle, Pose]:
        self._survey.require(int(np.count_nonzero(bundle.view_counts())))
        for tolerance in self._workspace.shown(tolerances, "Adjusting", len(tolerances)):
            if not self._priors.held:
                bundle, poses = adjust(bundle, poses, self._priors, tolerance, self._settings.fixed_rotations)
        return bundle, poses
