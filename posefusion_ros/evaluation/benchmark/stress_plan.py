"""The sites and the troubled drives of a stress run. Each depends on the seed and its own number alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from posefusion_ros.simulation.scenario import Scenario

DRIVE_FRAMES = 250
SURVEY_RATE = 3.0
LENGTHS = {"hall": (14, 36), "aisles": (13, 18)}
TOUR_SECONDS = {"hall": 5, "aisles": 11}
"""For each metre of a site's length."""
SITE_KINDS = (("hall", 1.0), ("aisles", 1.0), ("hall", 1.0), ("aisles", 0.3), ("hall", 1.0), ("hall", 0.35), ("aisles", 0.3))
"""Taken in turn: a layout, and the share of its tour that is surveyed."""
TROUBLE_COUNTS = (0.1, 0.4, 0.35, 0.15)
"""The chances of none, one, two and three troubles on a drive."""
MISCALIBRATED, LOOK_ALIKE = 0.5, 0.05

Draw = Callable[[Generator], dict[str, Any]]
TROUBLES: dict[str, Draw] = {
    "forklift crossing": lambda rng: {"forklift": rng.uniform(0.3, 0.6), "forklift_path": "crossing"},
    "forklift ahead": lambda rng: {"forklift": rng.uniform(0.3, 0.6), "forklift_path": "ahead"},
    "traffic": lambda rng: {"moving_objects": rng.integers(3, 9)},
    "stock pushed": lambda rng: {"stock_pushed": rng.uniform(0.3, 1.5)},
    "rack moved": lambda rng: {"rack_moved": rng.uniform(0.3, 2)},
    "restocked": lambda rng: {"stock_changed": rng.uniform(0.3, 0.6), "uneven_light": rng.uniform(0, 0.5)},
    "poster": lambda rng: {"poster": rng.uniform(0.3, 0.7)},
    "screen": lambda rng: {"screen": rng.uniform(0.25, 0.5)},
    "black walls": lambda rng: {"absorbers": rng.integers(2, 5)},
    "roof only": lambda rng: {"hoarding": rng.uniform(2.2, 3.2), "mount_pitch": rng.uniform(-15, -5)},
    "kidnapped": lambda rng: {"kidnaps": rng.integers(1, 3)},
    "flicker": lambda rng: {"flicker": rng.uniform(0.15, 0.45), "readout": rng.uniform(0.015, 0.03)},
    "exposure jumps": lambda rng: {"exposure_jumps": rng.uniform(1, 2)},
    "low light": lambda rng: {"low_light": rng.uniform(20, 200), "light": rng.uniform(0.25, 0.6)},
    "shake": lambda rng: {"shake": rng.integers(5, 20)},
    "motion blur": lambda rng: {"exposure": rng.uniform(0.008, 0.025)},
    "nodding": lambda rng: {"nodding": rng.uniform(0.1, 0.4), "readout": rng.uniform(0.015, 0.03)},
    "smudge": lambda rng: {"smudge": rng.uniform(0.2, 0.6)},
    "JPEG": lambda rng: {"jpeg_quality": rng.integers(6, 25)},
    "dots": lambda rng: {"dots": rng.integers(1000, 4000)},
    "repeats": lambda rng: {"repeats": rng.uniform(0.05, 0.2)},
    "frozen": lambda rng: {"freeze_seconds": rng.uniform(1, 4)},
}
LENS_ERRORS: dict[str, Draw] = {
    "focal length": lambda rng: {"focal_error": rng.choice([-1, 1]) * 10 ** rng.uniform(-2.3, -1)},
    "principal point": lambda rng: {"centre_error_x": rng.uniform(-10, 10), "centre_error_y": rng.uniform(-10, 10)},
    "distortion": lambda rng: {"distortion_error": rng.uniform(-0.03, 0.03)},
}


@dataclass(frozen=True)
class PlannedDrive:
    name: str
    scenario: Scenario
    troubles: tuple[str, ...]


@dataclass(frozen=True)
class PlannedSite:
    name: str
    survey: Scenario
    drives: tuple[PlannedDrive, ...]


def plan(seed: int, sites: int, frames: int) -> list[PlannedSite]:
    """The frames are rounded up to whole drives, which are dealt out to the sites in turn."""
    drives = max(sites, -(-frames // DRIVE_FRAMES))
    return [_site(seed, index, len(range(index, drives, sites))) for index in range(sites)]


def _site(seed: int, index: int, drives: int) -> PlannedSite:
    rng, (layout, surveyed) = np.random.default_rng([seed, index]), SITE_KINDS[index % len(SITE_KINDS)]
    size = float(rng.integers(*LENGTHS[layout]))
    site = Scenario(site_seed=int(rng.integers(10**6, 10**9)), layout=layout, size=size, quick=True)
    survey = replace(site, motion="survey", rate=SURVEY_RATE, seconds=float(round(surveyed * TOUR_SECONDS[layout] * size)))
    name, always = f"{index:02}-{layout}-{site.site_seed}", ("partly surveyed",) if surveyed < 1 else ()
    return PlannedSite(name, survey, tuple(_drive(f"{name}-{number:03}", site, number, always) for number in range(drives)))


def _drive(name: str, site: Scenario, number: int, always: tuple[str, ...]) -> PlannedDrive:
    rng, seconds = np.random.default_rng([site.site_seed, number]), DRIVE_FRAMES / site.rate
    troubles = rng.choice(list(TROUBLES), rng.choice(len(TROUBLE_COUNTS), p=TROUBLE_COUNTS), replace=False).tolist()
    if {"forklift crossing", "forklift ahead"} <= set(troubles):  # A drive has one forklift.
        troubles.remove("forklift ahead")
    if rng.random() < MISCALIBRATED:
        troubles += rng.choice(list(LENS_ERRORS), rng.integers(1, len(LENS_ERRORS) + 1), replace=False).tolist()
    values = {
        "drive_seed": 2 + number,  # The survey has the first.
        "seconds": seconds,
        "speed": rng.uniform(0.6, 1.5),
        "stock_changed": rng.uniform(0, 0.15),
        "light": rng.uniform(0.7, 1.15),
        "trouble_start": max(0.0, rng.uniform(-0.25, 0.5) * seconds),
    }
    for trouble in troubles:
        values |= (TROUBLES | LENS_ERRORS)[trouble](rng)
    if rng.random() < LOOK_ALIKE:
        values["look_alike"] = 1 + number
        troubles.append("look-alike site")
    plain = {key: value if isinstance(value, str) else round(np.asarray(value).item(), 4) for key, value in values.items()}
    return PlannedDrive(name, replace(site, **plain), (*troubles, *always))
