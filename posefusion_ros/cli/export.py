"""Write a Site as a report, a PLY point cloud or a COLMAP model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import all_staged


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", type=Path)
    parser.add_argument("--report", metavar="FILE", type=Path, help="An HTML page of the points, matches and coverage.")
    parser.add_argument("--ply", metavar="FILE", type=Path, help="The point cloud.")
    parser.add_argument("--colmap", metavar="FOLDER", type=Path, help="A COLMAP project, with a text model in sparse/.")
    parser.add_argument(
        "--drive", type=Path, action="append", default=[], help="A drive that was mapped, for --colmap to take its images from."
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier report or point cloud.")
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.evaluation.site_report import render_report
    from posefusion_ros.mapping.exchange.exports import write_colmap, write_ply
    from posefusion_ros.mapping.site import load_site

    targets = {name: path for name in ("report", "ply", "colmap") if (path := getattr(arguments, name))}
    if not targets:
        raise PosefusionError("there is nothing to write; give --report, --ply or --colmap")
    if arguments.drive and not arguments.colmap:
        raise PosefusionError("--drive gives the images of a COLMAP project; give --colmap too")
    site = load_site(arguments.site)
    with all_staged(targets, arguments.overwrite) as drafts:
        if arguments.report:
            drafts["report"].write_text(render_report(site, str(arguments.site)), encoding="utf-8")
        if arguments.ply:
            write_ply(site, drafts["ply"])
        if arguments.colmap:
            write_colmap(site, drafts["colmap"], [drive_from(arguments, path) for path in arguments.drive])
    print(f"Wrote {', '.join(map(str, targets.values()))}")
