"""Text files, read within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

from posefusion_ros.errors import PosefusionError

MAX_TABLE_BYTES = 2**28
MAX_YAML_BYTES = 2**21


def read_text(path: Path, limit: int = MAX_TABLE_BYTES) -> str:
    try:
        if path.stat().st_size <= limit:
            with path.open(encoding="utf-8-sig") as file:
                if len(text := file.read(limit + 1)) <= limit:  # A pipe has no size to ask for.
                    return text
    except FileNotFoundError:
        raise PosefusionError(f"{path} does not exist; check the path") from None
    except IsADirectoryError:
        raise PosefusionError(f"{path} is a folder; give the path of a file") from None
    except UnicodeDecodeError:
        raise PosefusionError(f"{path} is not UTF-8 text; check the path, or save the file as UTF-8") from None
    raise PosefusionError(f"{path} is larger than the limit of {limit >> 20} MB for such a file; check the path, or thin it out")


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """PyYAML would silently keep the last of a repeated key."""
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1} gives {key.value} a second time")
            seen.add(key.value)
        return mapping


def read_yaml(path: Path) -> Any:
    """YAML or JSON. Every value is read as text: YAML 1.1 would take 0640 for octal and 1e-05 for a word."""
    # OpenCV's first line is not YAML, and neither are the tabs that people align values with.
    text = re.sub(r"(?m)^%YAML.*", "", read_text(path, MAX_YAML_BYTES)).replace("\t", "  ")
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise PosefusionError(f"{path} is not valid YAML ({' '.join(str(error).split())[:300]}); correct it there") from None
