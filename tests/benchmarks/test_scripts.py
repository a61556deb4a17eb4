"""The benchmarks run outside CI, so a renamed module or function would break them unnoticed."""

import ast
import importlib
import importlib.util
from pathlib import Path

import pytest

from benchmarks import speed

FOLDER = Path(speed.__file__).parent
SCRIPTS = sorted([*FOLDER.glob("*.py"), *FOLDER.glob("quality/*.py")])


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.relative_to(FOLDER).as_posix())
def test_what_a_benchmark_imports_from_this_project_exists(path):
    missing = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("upslope", "benchmarks")):
            module = importlib.import_module(node.module)
            names = [alias.name for alias in node.names if not hasattr(module, alias.name)]
            missing += [name for name in names if not importlib.util.find_spec(f"{node.module}.{name}")]
    assert not missing


def test_every_speed_row_names_a_function_that_exists():
    for mine, peers in speed.ROWS.values():
        for entry in (mine, *(entry for options in peers.values() for entry in options)):
            assert f"\ndef {entry.function}(" in (FOLDER / f"{entry.module}.py").read_text(encoding="utf-8")
