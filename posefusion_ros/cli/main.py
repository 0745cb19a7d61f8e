"""The entry point. Each command is a module here with `configure` and `run`; heavy imports wait until `run`."""

import signal
import sys
from argparse import Action, ArgumentParser, HelpFormatter
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

import posefusion_ros
from posefusion_ros.errors import PosefusionError
from posefusion_ros.runtime import prepare_process

COMMANDS = (
    *("demo", "info", "calibrate", "map", "export", "localize", "replay", "evaluate"),
    *("convert", "flow", "simulate", "train", "experiment", "benchmark", "stress"),
)


class _ShortUsage(HelpFormatter):
    """A command's forty options would bury its usage line, and the error below it."""

    def add_usage(self, usage: str | None, actions: Iterable[Action], groups: object, prefix: str | None = None) -> None:
        needed = [action for action in actions if action.required or not action.option_strings]
        super().add_usage(usage, needed + ([Action(["OPTIONS"], "", nargs=0)] if prefix is None else []), (), prefix)


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=_ShortUsage, **options)


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="posefusion", description=posefusion_ros.__doc__)
    parser.add_argument("--version", action="version", version=f"%(prog)s {posefusion_ros.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"posefusion_ros.cli.{name}")
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.configure(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    prepare_process()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments.run(arguments)
    except BrokenPipeError:  # Whatever read the output, such as `head`, has had enough.
        return 141
    except (PosefusionError, OSError) as error:
        print(f"posefusion: error: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
