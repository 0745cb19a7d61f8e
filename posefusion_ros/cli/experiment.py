"""Train and score a grid of drives and methods, and report it as CSV and heat maps. The same command resumes it."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import CONFIG


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "grid", metavar="GRID", type=Path, help="A YAML file, or a shipped grid: small, findings, matrix, apr or paper."
    )
    parser.add_argument("--out", metavar="FOLDER", type=Path, help="Default: the grid's name with -results, here.")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="Processes. Default: one for each core.")
    parser.add_argument("--overwrite", action="store_true", help="Replace another grid's report, and reuse its results.")


def run(arguments: Namespace) -> None:
    from posefusion_ros.evaluation.experiments.report import CELLS, PAGE, SUMMARY
    from posefusion_ros.evaluation.experiments.running import run_experiment

    if arguments.jobs < 1:
        raise PosefusionError(f"jobs is {arguments.jobs}; give 1 or more")
    shipped, out = CONFIG / f"experiment_{arguments.grid.name}.yaml", arguments.out or Path(f"{arguments.grid.stem}-results")
    grid = shipped if not arguments.grid.is_file() and not arguments.grid.parent.name and shipped.exists() else arguments.grid
    cells = run_experiment(grid, out, arguments.jobs, arguments.overwrite)
    print(f"Scored {cells} cells. Wrote {CELLS}, {SUMMARY} and {PAGE} in {out}")
