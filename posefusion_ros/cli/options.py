"""Command-line options derived from the settings' declarations."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from typing import Any, TypeVar

from posefusion_ros.settings import Settings
from posefusion_ros.settings.declaration import described

S = TypeVar("S", bound=Settings)


def add_settings(parser: ArgumentParser, *groups: type[Settings], title: str = "settings") -> None:
    section = parser.add_argument_group(title)
    for name, declared in {declared.name: declared for group in groups for declared in fields(group)}.items():
        kind = type(declared.default)
        value: dict[str, Any] = {"type": kind, "choices": declared.metadata["choices"] or None}
        value["metavar"] = "NAME" if value["choices"] else "TEXT" if kind is str else "N"
        section.add_argument(
            "--" + name.replace("_", "-"),
            default=declared.default,
            help=described(declared).replace("%", "%%") + ("" if declared.default == "" else " Default: %(default)s."),
            **({"action": BooleanOptionalAction} if kind is bool else value),
        )


def read_settings(arguments: Namespace, group: type[S]) -> S:
    return group(**{declared.name: getattr(arguments, declared.name) for declared in fields(group)})
