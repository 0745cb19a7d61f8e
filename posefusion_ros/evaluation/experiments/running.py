"""A whole experiment, in a folder that it can be resumed in."""

import fcntl
from pathlib import Path

from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.experiments.grid import read_grid
from posefusion_ros.evaluation.experiments.plan import Plan
from posefusion_ros.evaluation.experiments.report import CELLS, PAGE, SUMMARY, write_report
from posefusion_ros.files import all_staged

WORK, GRID = "work", "reported.yaml"


def run_experiment(grid_file: Path, out: Path, jobs: int, overwrite: bool = False) -> int:
    """Returns the number of cells. If some fail, the rest are still reported, and then an error is raised."""
    grid, text, work = read_grid(grid_file), grid_file.read_bytes(), out.resolve() / WORK
    lock = work / "experiment.lock"
    ours = lock.exists() or (out / GRID).exists()
    if out.exists() and not ours and (not out.is_dir() or any(path.is_file() for path in out.rglob("*"))):
        raise PosefusionError(f"{out} exists and is no experiment's folder; choose another --out")
    if (out / GRID).exists() and (out / GRID).read_bytes() != text and not overwrite:
        raise PosefusionError(f"{out} holds another grid's report; give --overwrite to replace it, which reuses what they share")
    plan = Plan(grid, work)
    work.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PosefusionError(f"another experiment is running in {out}; wait for it, or choose another --out") from None
        failures = plan.tasks.run([cell.errors for cell in plan.cells], jobs)
        # An earlier report stays until all of the new one is written. The first of these takes its place last.
        with all_staged({name: out / name for name in (GRID, CELLS, SUMMARY, PAGE)}, overwrite=True) as drafts:
            drafts[GRID].write_bytes(text)
            write_report(grid, plan.cells, failures, drafts)
    if failed := [failures[cell.errors] for cell in plan.cells if cell.errors in failures]:
        raise PosefusionError(
            f"{len(failed)} of the {len(plan.cells)} cells in {out / CELLS} failed, the first because {failed[0]}"
        )
    return len(plan.cells)
