"""From a grid to its cells, and the tasks that lead to each."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from posefusion_ros.evaluation.experiments import work
from posefusion_ros.evaluation.experiments.grid import Grid, Recorded, Source
from posefusion_ros.evaluation.experiments.methods import FILE_SETTINGS, READERS, AddedNoise, Method
from posefusion_ros.evaluation.experiments.tasks import Tasks
from posefusion_ros.evaluation.experiments.work import Estimates, Footage
from posefusion_ros.files import MODELS
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.settings import MapSettings, RelativeSettings, Settings

FUSION_FILES, RPR_FILES = sorted(MODELS.glob("fusion*.pt")), sorted(MODELS.glob("rpr*.pt"))


class Cell(NamedTuple):
    study: str
    labels: dict[str, str]
    """The names of its drives and methods, and its values of the swept settings."""
    seed: int
    truth: Path
    errors: Path


class Plan:
    def __init__(self, grid: Grid, folder: Path) -> None:
        self._grid, self.tasks = grid, Tasks(folder)
        self._footage, self._checksum = cache(self._open), cache(_checksum)
        self.cells = [cell for name in grid.studies for cell in self._cells(name)]

    def _cells(self, name: str) -> Iterator[Cell]:
        study, grid = self._grid.studies[name], self._grid
        choices = [[(entry, method) for entry in study.names[kind] for method in grid.methods[kind][entry]] for kind in READERS]
        for train, seed, chosen in product(study.names["train"], study.seeds, product(*choices)):
            labels = {kind: entry for kind, (entry, _) in zip(READERS, chosen, strict=True)}
            labels |= {factor: value for _, method in chosen for factor, value in method.swept.items()}
            (_, absolute), (_, relative), (_, fusion) = chosen
            learned, other = grid.train[train]
            fuser = None
            if fusion.making:
                seen = self._footage(learned)._replace(half=other is None)
                taught = self._estimates(self._footage(other or learned), seen, absolute, relative, seed)
                fuser = self._add(work.fuser, taught, fusion.seeded(seed), None if other else seen, suffix=".pt")
            for test in study.names["test"]:
                estimates = self._estimates(self._footage(grid.test[test]), self._footage(learned), absolute, relative, seed)
                errors = self._add(
                    work.errors, estimates, fusion.running, fuser, suffix=".npz", shipped=() if fuser else FUSION_FILES
                )
                yield Cell(name, {"train": train, "test": test, **labels}, seed, estimates.truth, errors)

    def _estimates(self, footage: Footage, learned: Footage, absolute: Method, relative: Method, seed: int) -> Estimates:
        made = mapped = trained = None
        if isinstance(absolute.making, MapSettings):
            made = self._add(work.site, learned, absolute.making)
            assert isinstance(relative.running, RelativeSettings)
            mapped = made if relative.running.relative == "flow-gru" else None
        elif absolute.making:
            for drives in [tuple(map(self._footage, self._grid.pretraining))] * absolute.pretrained + [(learned,)]:
                made = self._add(work.model, drives, absolute.seeded(seed), made, suffix=".pt")
        if relative.making:
            trained = self._add(work.model, (learned,), relative.seeded(seed), None, suffix=".pt", shipped=RPR_FILES)
        fixes = self._add(work.fixes, footage, absolute.running, made, suffix=".npz")
        if absolute.noise != AddedNoise():
            fixes = self._add(work.coarsened, fixes, absolute.noise, suffix=".npz")
        return Estimates(
            self._add(work.truth, footage, suffix=".npz"),
            fixes,
            self._add(work.motions, footage, relative.running, trained, mapped, suffix=".npz", shipped=RPR_FILES),
        )

    def _add(self, step: Callable[..., None], *arguments: object, suffix: str = "", shipped: Sequence[Path] = ()) -> Path:
        """A result is made anew when a file that its settings name has changed, or one of the `shipped` models."""
        named = [getattr(value, name, "") for value in arguments if isinstance(value, Settings) for name in FILE_SETTINGS]
        version = [self._checksum(Path(file)) for file in [*named, *shipped] if file]
        return self.tasks.add(step, *arguments, suffix=suffix, version=version)

    def _open(self, source: Source) -> Footage:
        """A recorded drive is checked now, not after hours of other work."""
        if not isinstance(source, Recorded):
            return Footage(self._add(work.drive, source))
        drive = Footage(*source).open()
        route = posed_frames(drive)
        content = repr(drive.camera).encode() + route.stamps.tobytes() + route.poses.round(6).tobytes()
        images = b"".join(frame.image.tobytes() for frame in drive.frames(route.stamps[:1].tolist()))
        return Footage(*source, hashlib.sha256(content + images).hexdigest())


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()
