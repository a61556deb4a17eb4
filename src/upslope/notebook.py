"""HTML for Jupyter. Every argument is text."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from html import escape


def is_running() -> bool:
    """Whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def table(rows: Iterable[Sequence[str]], headings: int = 0) -> str:
    """The first `headings` rows name the columns, and each row's first cell names the row."""
    lines = []
    for place, (label, *cells) in enumerate(rows):
        tag = "th" if place < headings else "td"
        rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        lines.append(f'<tr><th style="text-align: left">{escape(label)}</th>{rest}</tr>')
    return _without_math(f"<table>{''.join(lines)}</table>")


def paragraphs(texts: Iterable[str]) -> str:
    return _without_math("".join(f"<p>{escape(text)}</p>" for text in texts))


def progress_bar(share: float, text: str) -> str:
    return _without_math(f'<progress value="{share:.3f}"></progress> <code>{escape(text)}</code>')


def _without_math(html: str) -> str:
    """MathJax would take what lies between two dollar signs for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
