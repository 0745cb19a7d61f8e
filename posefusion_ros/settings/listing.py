"""The files that list every parameter, made from the declarations. `make reference` rewrites them."""

import json
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from posefusion_ros.settings.by_node import DECLARED, NODE_SETTINGS
from posefusion_ros.settings.declaration import described

YAML_HEADING = """\
# Every parameter at its default. Copy this file, change what you need, and give it as params_file:=FILE.
# Made by `make reference`.
/**:
  ros__parameters:
"""
PAGE_HEADING = """\
# Parameters

<!-- Made by `make reference`. -->

Parameters are read at start. One that is out of range or of the wrong type ends the node with one line. \
[config/defaults.yaml](../config/defaults.yaml) holds them all, to copy and edit. \
Those of the estimators are also options of `localize` and `replay`: `max_coast_time` is `--max-coast-time`.
"""


def listings() -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    yaml, page = YAML_HEADING, PAGE_HEADING
    for nodes, settings in _by_nodes().items():
        yaml += f"\n    ## {nodes}\n"
        page += f"\n## {nodes}\n\n| Parameter | Default | Meaning |\n|---|---|---|\n"
        for declared in settings:
            within, default = declared.metadata["within"], json.dumps(declared.default)
            meaning = described(declared) + (f" From {within[0]} to {within[1]}." if within else "")
            yaml += f"    # {meaning}\n    {declared.name}: {default}\n"
            page += f"| `{declared.name}` | `{default}` | {meaning} |\n"
    return {"config/defaults.yaml": yaml, "docs/parameters.md": page}


def _by_nodes() -> dict[str, list[Field[Any]]]:
    names = {node: {each.name for group in groups for each in fields(group)} for node, groups in NODE_SETTINGS.items()}
    sections: dict[str, list[Field[Any]]] = {}
    for name, declared in DECLARED.items():
        sections.setdefault(", ".join(node for node in names if name in names[node]), []).append(declared)
    return sections


if __name__ == "__main__":
    for path, text in listings().items():
        Path(path).write_text(text, encoding="utf-8")
