"""Loops and blocks of C, as text."""

from __future__ import annotations

import textwrap


def block(opening: str, *statements: str) -> str:
    body = textwrap.indent("\n".join(statements), "    ")
    return f"{opening} {{\n{body}\n}}" if len(statements) > 1 else f"{opening}\n{body}"


def each(count: int, *statements: str) -> str:
    return block(f"for (long i = 0; i < {count}; i++)", *statements)
