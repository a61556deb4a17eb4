"""The folder of a run that was given none."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from upslope.errors import UsageError

RUNS = Path("runs")


@contextlib.contextmanager
def new_folder(algorithm: str, env: str) -> Iterator[Path]:
    """Making a folder is atomic, so commands at the same moment get one each. It goes again if it stays empty."""
    stem = re.sub(r"[^\w.-]+", "-", Path(env).name if ".py:" in env else env)[:60]
    ours = [] if RUNS.exists() else [RUNS]
    try:
        path = next(path for n in itertools.count(1) if _claim(path := RUNS / f"{algorithm}-{stem}-{n}"))
        ours.insert(0, path)
        yield path
    finally:
        for folder in ours:
            with contextlib.suppress(OSError):
                folder.rmdir()


def _claim(path: Path) -> bool:
    try:
        path.mkdir(parents=True)
    except OSError as error:
        if not (isinstance(error, FileExistsError) and RUNS.is_dir()):
            raise UsageError(f"cannot keep a run in {path}: {error.strerror}. Choose a folder with --out.") from error
        return False
    return True
