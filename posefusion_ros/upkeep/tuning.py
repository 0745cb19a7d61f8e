"""A search of the mapping settings against held-back frames, with Optuna."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, separation
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import map_survey
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.survey import Survey, Workspace, has_clock, read_survey
from posefusion_ros.settings import MapSettings
from posefusion_ros.upkeep.locating import locate
from posefusion_ros.upkeep.study import Trials

CHOICES: dict[str, tuple[Any, ...]] = {
    "spatial_consistency": (50.0, 25.0, 100.0),
    "floor_overlap": (0.6, 0.3, 0.8),
    "three_point": (True,),
    "min_matches": (3, 4, 6),
    "cluster_separation": (2.0, 1.0, 4.0),
    "exclusion_limit": (0.3, 0.2, 0.6),
    "gibbs_removal": (0.3, 0.15, 0.5),
    "deviation_cut": (2.0, 1.0, 3.0),
    "hard_limit": (0.1, 0.2, 0.3),
    "min_neighbours": (5, 1, 9),
    "fixed_rotations": (True,),
    "feature": ("orb",),
    "neighbour_radius": (0.02, 0.1),
}
"""Besides the defaults. The search opens with the defaults, then tries each setting's first value alone."""
STRETCH, MARGIN, MAX_STRETCHES = 4, 6, 60
"""The frames of a held-back stretch, and those to either side of it that are not mapped."""
HELD_SHARE, ALL_OF_IT = 0.2, 3.0
"""Of a drive, margins included. One that is not mapped needs no margins."""
MISS = 0.025
"""What a frame with no pose costs, and the most that any does, as a share of the scene's depth."""
MIN_GAIN = 0.05
"""The best of many trials wins a little by luck alone, so less than this leaves the settings as they were."""


@dataclass(frozen=True)
class HeldBack:
    """Short stretches of a drive, each localized from a cold start."""

    drive: Drive
    truth: Trajectory
    starts: set[int]

    def costs(self, site: Site) -> Array:
        """Of each frame: metres off, plus what its angle makes of the scene's depth. Infinite with no pose."""
        located = locate(site, self.drive, self.drive.frames(set(self.truth.stamps.tolist())), self.starts)
        costs, index = np.full(len(self.truth), np.inf), np.searchsorted(self.truth.stamps, located.stamps)
        metres, radians = separation(located.poses, self.truth.poses[index])
        costs[index] = metres + site.depth * radians
        return costs


def hold_back(drive: Drive, share: float) -> tuple[HeldBack, Trajectory]:
    """Also returns the route that is left to map, which keeps a margin from every stretch."""
    route = posed_frames(drive)
    count = int(np.clip(share * len(route) / (STRETCH + 2 * MARGIN), 1, MAX_STRETCHES))
    starts = ((np.arange(count) + 0.5) * len(route) / count).astype(int)
    held = np.unique((starts[:, None] + np.arange(STRETCH)).clip(max=len(route) - 1))
    left = ~np.isin(np.arange(len(route)), starts[:, None] + np.arange(-MARGIN, STRETCH + MARGIN))
    stretches = HeldBack(drive, Trajectory(route.stamps[held], route.poses[held]), set(route.stamps[starts].tolist()))
    return stretches, Trajectory(route.stamps[left], route.poses[left])


def tune(
    drives: Sequence[Drive],
    others: Sequence[Drive],
    base: MapSettings,
    trials: int,
    storage: str,
    workspace: Workspace,
    say: Callable[[str], None] = lambda line: None,
) -> MapSettings:
    """Runs until `storage` holds `trials` finished trials. The frames come from `others` or, with none, from `drives`.

    Settings that `base` has moved from their defaults stay as they are.
    """
    if others:
        held, routes = [hold_back(drive, ALL_OF_IT)[0] for drive in others], [posed_frames(drive) for drive in drives]
    else:
        held, routes = map(list, zip(*(hold_back(drive, HELD_SHARE) for drive in drives), strict=True))
    if min(map(len, routes)) < 3:
        raise PosefusionError("a drive is too short to hold frames back; drive farther, or give --held-back")
    plain = {name: getattr(base, name) for name in CHOICES if getattr(base, name) == getattr(MapSettings, name)}

    @cache
    def survey(feature: str) -> Survey:
        return read_survey(drives, routes, replace(base, feature=feature), workspace)

    def cost(number: int, settings: MapSettings) -> float:
        read = survey(settings.feature)
        try:
            site = map_survey(read, read.references(has_clock(drives)), settings, workspace)
            costs, points = np.concatenate([one.costs(site) for one in held]), len(site.feature_points)
        except PosefusionError:
            if settings == base:
                raise
            costs, points = np.full(1, np.inf), 0
        mean = float(costs.clip(max=MISS * read.depth).mean())
        say(
            f"Trial {number}: cost {100 * mean:.2f} cm, median {100 * np.median(costs):.2f} cm, "
            f"{np.isfinite(costs).mean():.1%} posed, {points} feature points: {as_options(settings) or 'the defaults'}"
        )
        return mean

    study = Trials(
        storage,
        _study_name(base, [*routes, *(one.truth for one in held)]),
        {name: (value, *CHOICES[name]) for name, value in plain.items()},
        [plain, *(plain | {name: CHOICES[name][0]} for name in plain if name != "neighbour_radius")],
    )
    while True:
        results = study.results()
        enough, baselines = len(results) >= trials, [value for value, chosen in results if chosen == plain]
        if enough and baselines:
            best, chosen = min(results, key=lambda result: result[0])
            return replace(base, **chosen) if best < (1 - MIN_GAIN) * baselines[0] else base
        trial = study.begin(plain if enough else None)
        study.finish(trial, cost(trial.number, replace(base, **trial.params)))


def as_options(settings: MapSettings) -> str:
    changed = {name: value for name, value in vars(settings).items() if value != getattr(MapSettings, name)}
    return " ".join(f"--{name.replace('_', '-')}" + ("" if value is True else f" {value!r}") for name, value in changed.items())


def _study_name(base: MapSettings, routes: Sequence[Trajectory]) -> str:
    """After its data, so that trials of other drives in the same storage are never mixed in."""
    digest = hashlib.sha256(repr(base).encode())
    for route in routes:
        digest.update(route.stamps.tobytes() + (1000 * route.poses[:, :3, 3]).round().astype(np.int64).tobytes())
    return f"map-{digest.hexdigest()[:12]}"
