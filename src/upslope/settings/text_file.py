"""Reading the text files that users save."""

from __future__ import annotations

import io
import os

import charset_normalizer

from upslope.errors import UsageError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read(path: str | os.PathLike[str]) -> str:
    """The text, with each line ended by a line feed."""
    try:
        # With no sample of the prose to judge, valid UTF-8 always wins. Otherwise a lone "≤" looks like mojibake.
        match = charset_normalizer.from_path(
            path, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        text = str(match) if match else None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text[:100]:
        raise UsageError(f"{path} is not text in UTF-8, UTF-16 with a BOM or Windows-1252: save it as UTF-8")
    return io.StringIO(text, newline=None).read()
