"""Libraries that only some commands need."""

from importlib import import_module
from types import ModuleType

from posefusion_ros.errors import PosefusionError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        mend = f"in the package's source folder, run pip install '.[{extra}]'"
        raise PosefusionError(f"this needs the {extra} extra ({error}); {mend}") from error
