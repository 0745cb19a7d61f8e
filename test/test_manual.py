"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from posefusion_ros.cli.main import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", CODE.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    parser = build_parser()
    for _, code in CODE.findall(text):
        for command in re.findall(r"(?m)^\s*(?:ros2 run posefusion_ros )?posefusion ([^$\n]*)$", code.replace("\\\n", "")):
            assert parser.parse_args(shlex.split(command, comments=True)).run


def test_the_python_examples(mapping_drive, query_drive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("survey").symlink_to(mapping_drive)
    Path("drive").symlink_to(query_drive)
    names = {}
    for _, code in CODE.findall((ROOT / "docs/python.md").read_text(encoding="utf-8")):
        exec(code, names)
    assert names["report"].figures["fused"]["within_25cm_2deg"] > 0.9 and Path("rpr.pt").is_file()
