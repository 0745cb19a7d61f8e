"""The trials of a search, kept by Optuna where several runs can share them and a killed one can resume."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from posefusion_ros.errors import PosefusionError
from posefusion_ros.extras import import_extra

Choice = dict[str, Any]
JOURNAL_START = b'{"op_code":'
OPENING_ATTEMPTS = 4


class Trials:
    def __init__(self, storage: str, name: str, choices: Mapping[str, Sequence[Any]], openings: Sequence[Choice]) -> None:
        """`storage` is a file or a database's URL. The `openings` are tried before the sampler has a say."""
        self._optuna, self._is_url, self._openings = import_extra("optuna", "sfm"), "://" in storage, openings
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._space = {key: self._optuna.distributions.CategoricalDistribution(own) for key, own in choices.items()}
        with self._storage_errors():
            self._study = self._open(storage, name)

    def results(self) -> list[tuple[float, Choice]]:
        """The cost and the choice of each finished trial, whichever run made it."""
        with self._storage_errors():
            return [(trial.value, trial.params) for trial in self._study.trials if trial.state.name == "COMPLETE"]

    def begin(self, choice: Choice | None = None) -> Any:
        """A trial, with its `number` and its `params`."""
        with self._storage_errors():
            if (choice := self._next_opening() if choice is None else choice) is not None:
                self._study.enqueue_trial(choice, {"opening": choice})
            return self._study.ask(self._space)

    def finish(self, trial: Any, cost: float) -> None:
        with self._storage_errors():
            self._study.tell(trial, cost)

    def _next_opening(self) -> Choice | None:
        """One that was begun and not finished comes last: a kill may have lost it, or another run is still at it."""
        begun, done = [trial.user_attrs.get("opening") for trial in self._study.trials], [own for _, own in self.results()]
        return min((opening for opening in self._openings if opening not in done), key=begun.count, default=None)

    def _open(self, storage: str, name: str, attempts: int = OPENING_ATTEMPTS) -> Any:
        store, sampler = storage if self._is_url else self._journal(Path(storage)), self._optuna.samplers.TPESampler
        try:
            return self._optuna.create_study(
                storage=store, sampler=sampler(constant_liar=True), study_name=name, load_if_exists=True
            )
        except Exception:
            if attempts == 1 or not self._is_url:
                raise
            time.sleep(0.5)  # Runs that start together on a new database all try to make its tables.
            return self._open(storage, name, attempts - 1)

    def _journal(self, path: Path) -> Any:
        journal = self._optuna.storages.journal

        class MendingLock(journal.JournalFileOpenLock):  # type: ignore[name-defined]
            def acquire(self) -> bool:
                """A kill or a full disk can leave half a line. One more after it would make the whole file unreadable."""
                super().acquire()
                os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
                return True

        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            if not JOURNAL_START.startswith(file.read(len(JOURNAL_START))):
                raise ValueError("it is some other file")
        return self._optuna.storages.JournalStorage(journal.JournalFileBackend(str(path), MendingLock(str(path))))

    @contextmanager
    def _storage_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Each database driver has errors of its own. A URL may hold a password, so it is not repeated.
            cause = type(error).__name__ if self._is_url else error
            raise PosefusionError(
                f"the --study can't be used ({cause}); give a study's file, a new one or a database's URL, on a disk with room"
            ) from error
