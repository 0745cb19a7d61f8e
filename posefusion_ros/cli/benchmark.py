"""Measure accuracy and speed with default settings on any sites, beside a peer's."""

import json
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from posefusion_ros.cli.options import add_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.settings import DeviceSettings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders", metavar="FOLDER", type=Path, nargs="+", help="A site's drives: one named map, and those to localize."
    )
    parser.add_argument("--out", metavar="FOLDER", type=Path, required=True, help="For the tables, figures and trajectories.")
    parser.add_argument("--peer", metavar="PROGRAM", type=Path, help="Another localizer, to run side by side.")
    parser.add_argument("--live", action="store_true", help="Also replay each drive through the nodes, at its recorded rate.")
    parser.add_argument("--stages", action=BooleanOptionalAction, default=True, help="Also time and score each stage.")
    add_settings(parser, DeviceSettings)


def run(arguments: Namespace) -> None:
    import cv2
    from tqdm import tqdm

    from posefusion_ros.evaluation.benchmark.commands import Peer
    from posefusion_ros.evaluation.benchmark.machine import describe_machine
    from posefusion_ros.evaluation.benchmark.runner import SURVEY, SiteBenchmark, drives_in
    from posefusion_ros.evaluation.benchmark.tables import tables
    from posefusion_ros.evaluation.replay.session import require_ros

    cv2.setNumThreads(1)  # As in `localize` and the nodes.
    folders = {folder.resolve().name: folder.absolute() for folder in arguments.folders}
    if len(folders) < len(arguments.folders):
        raise PosefusionError("two sites' folders have the same name; rename one")
    if arguments.live:
        require_ros()
    drives, peer = {name: drives_in(folder) for name, folder in folders.items()}, arguments.peer and Peer(arguments.peer)
    results: dict[str, Any] = {"machine": describe_machine(arguments.device), "sites": {}}
    with staged(arguments.out) as draft:
        for name, folder in folders.items():
            site = SiteBenchmark(draft / "sites" / name, peer, arguments.live, arguments.stages, arguments.device)
            shown = tqdm(drives[name], name, unit=" drives", disable=None, leave=False)
            results["sites"][name] = {"map": site.map(folder / SURVEY), "drives": {path.name: site.drive(path) for path in shown}}
        (draft / "figures.json").write_text(json.dumps(results, indent=2) + "\n", encoding="utf-8")
        (draft / "tables.md").write_text(tables(results), encoding="utf-8")
    print(f"{tables(results)}\nWrote {arguments.out}")
