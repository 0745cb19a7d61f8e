"""Prints config/defaults.yaml from the settings' declarations."""

import json
from dataclasses import fields

from posefusion_ros.robot.bringup import DECLARED, NODE_SETTINGS

HEADING = """\
# Every parameter at its default. Copy this file, change what you need, and give it as params_file:=FILE.
# Made by: python -m posefusion_ros.robot.defaults > config/defaults.yaml
/**:
  ros__parameters:
"""


def defaults_text() -> str:
    sections: dict[str, list[str]] = {}
    for name, declared in DECLARED.items():
        nodes = [node for node, groups in NODE_SETTINGS.items() if name in {each.name for g in groups for each in fields(g)}]
        within, choices = declared.metadata["within"], declared.metadata["choices"]
        limits = f" From {within[0]} to {within[1]}." if within else f" One of {', '.join(choices)}." if choices else ""
        entry = f"    # {declared.metadata['description']}{limits}\n    {name}: {json.dumps(declared.default)}\n"
        sections.setdefault(", ".join(nodes), []).append(entry)
    return HEADING + "".join(f"\n    ## {nodes}\n{''.join(entries)}" for nodes, entries in sections.items())


if __name__ == "__main__":
    print(defaults_text(), end="")
