"""Count wrong poses over many simulated sites, on drives with random troubles and calibration errors."""

import json
import os
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.settings import Settings, setting
from posefusion_ros.simulation.scenario import SEEDS


@dataclass(frozen=True)
class StressSettings(Settings):
    sites: int = setting(20, "Number of sites to survey and map.", (1, 1000))
    frames: int = setting(200_000, "Frames to localize in all, rounded up to whole drives and to one for each site.", (1, 10**8))
    seed: int = setting(0, "Seed of the sites and the drives.", SEEDS)
    workers: int = setting(0, "Number of processes; 0 is one for each core.", (0, 1024))


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FOLDER", type=Path, required=True, help="For the results. A stopped run goes on there.")
    parser.add_argument("--maps", metavar="FOLDER", type=Path, help="Where Sites are kept and reused. Default: sites in --out.")
    add_settings(parser, StressSettings)


def run(arguments: Namespace) -> None:
    settings, out = read_settings(arguments, StressSettings), arguments.out

    from tqdm import tqdm

    from posefusion_ros.evaluation.benchmark.stress_plan import plan
    from posefusion_ros.evaluation.benchmark.stress_report import stress_tables, summarize
    from posefusion_ros.evaluation.benchmark.stress_run import run_sites

    if out.is_dir() and any(out.iterdir()) and not (out / "drives").is_dir():
        raise PosefusionError(f"{out} holds files that are not a stress run's; choose another name")
    (out / "drives").mkdir(parents=True, exist_ok=True)
    sites, workers = plan(settings.seed, settings.sites, settings.frames), settings.workers or len(os.sched_getaffinity(0))
    work = run_sites(sites, (arguments.maps or out / "sites").absolute(), out / "drives", workers)
    records = list(tqdm(work, "Maps and drives", sum(1 + len(site.drives) for site in sites), unit="", disable=None, leave=False))
    summary = summarize(records)
    for name, text in (("figures.json", json.dumps(summary, indent=2) + "\n"), ("tables.md", stress_tables(summary))):
        with staged(out / name, overwrite=True) as draft:
            draft.write_text(text, encoding="utf-8")
    kept = sum("kept" in record for record in records)
    print(f"{stress_tables(summary)}\nWrote {out}" + (f"; {kept} maps and drives are from an earlier run" if kept else ""))
    if summary["failed"]:
        raise PosefusionError(f"{len(summary['failed'])} of the maps and drives failed; their records hold the tracebacks")
