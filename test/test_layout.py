from pathlib import Path

import pytest


def test_imports_keep_to_the_layers():
    linter = pytest.importorskip("importlinter.cli")
    assert linter.lint_imports(str(Path(__file__).parents[1] / "pyproject.toml"), no_cache=True) == 0
