"""The simulated sites and drives that the shipped models learn from."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.files import staged
from posefusion_ros.mapping.builder import build_site
from posefusion_ros.mapping.site import Site, load_site
from posefusion_ros.settings import MapSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.recording import write_tum

FIRST_SITE_SEED = 1000
"""Lower seeds are left for tests and demos."""
SURVEY_SECONDS = {"hall": 90.0, "room": 40.0, "aisles": 140.0}
SIZES = {"hall": (16.0, 46.0), "room": (3.5, 8.0), "aisles": (14.0, 24.0)}
LAYOUTS = ("hall", "room", "hall", "aisles")
FRAMES = 400


@dataclass(frozen=True)
class Lesson:
    """One simulated site. What is rendered and mapped is kept in `folder`, for the next run to reuse."""

    folder: Path
    survey: Scenario
    queries: tuple[Scenario, ...]

    def drives(self) -> list[Drive]:
        for query in self.queries:
            if not (path := self.folder / f"drive-{query.drive_seed}").exists():
                with staged(path) as draft:
                    write_tum(SimulatedDrive(query), draft)
        return [open_drive(self.folder / f"drive-{query.drive_seed}") for query in self.queries]

    def site(self) -> Site:
        if not (path := self.folder / "site").exists():
            with staged(path) as draft:
                build_site([SimulatedDrive(self.survey)], MapSettings()).save(draft)
        return load_site(path)


def make_lesson(number: int, cache: Path) -> Lesson:
    seed, layout = FIRST_SITE_SEED + number, LAYOUTS[number % len(LAYOUTS)]
    random = np.random.default_rng(seed)
    survey = Scenario(
        site_seed=seed,
        layout=layout,
        size=round(random.uniform(*SIZES[layout]), 1),
        motion="survey",
        seconds=SURVEY_SECONDS[layout],
        rate=10.0,
        height=int(random.choice([480, 480, 360])),
        field_of_view=random.uniform(55, 90),
        distortion=random.choice([0, random.uniform(-0.1, 0.05)]),
        mount_z=random.uniform(0.4, 1.2),
        mount_pitch=random.uniform(-12, 3),
    )
    queries = []
    for drive_seed, motion in enumerate(("robot", "handheld"), 2):
        rate, hardship = float(random.choice([10, 15, 23, 23, 23, 30])), random.uniform(0.2, 1)
        conditions = replace(
            survey,
            drive_seed=drive_seed,
            motion=motion,
            rate=rate,
            seconds=FRAMES / rate,
            speed=random.uniform(0.5, 1.6),
            exposure=random.uniform(0.002, 0.025),
            noise=random.uniform(1, 5),
            stock_changed=0.6 * hardship,
            light=1 - 0.65 * hardship,
            uneven_light=0.5 * hardship,
            absorbers=0 if layout == "room" else round(5 * hardship),
            moving_objects=round(5 * hardship),
            kidnaps=int(random.random() < 0.3),
        )
        rolling = motion == "handheld" and number % 8 in (1, 2, 5, 7)
        queries.append(replace(conditions, readout=rolling * (0.015 + 0.015 * hardship)))
    unchanged = replace(survey, drive_seed=4, rate=23.0, seconds=FRAMES / 23, noise=random.uniform(1, 4))
    if layout == "room":
        unchanged = replace(unchanged, motion="handheld", exposure=0.015, readout=0.025)
    else:
        unchanged = replace(unchanged, motion="robot", mount_yaw=random.choice([0.0, 0.0, 90.0, 180.0]))
    return Lesson(cache / f"site-{seed}", survey, (*queries, unchanged))
