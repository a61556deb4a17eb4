"""Numbers as people read them."""

from __future__ import annotations

from collections.abc import Sequence


def format_number(x: float) -> str:
    return f"{x:,.1f}" if abs(x) >= 10 else f"{x:.3g}"


def format_interval(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(format_number, interval or ())) or "-"


def format_algorithm(name: str) -> str:
    return "Imitation" if name == "imitate" else name.upper()


def format_verdict(met: bool | None) -> str:
    return {True: "met", False: "broken", None: "not shown"}[met]


def digits_to_tell_apart(values: Sequence[float], least: int) -> int:
    """The significant digits at which no two of them read the same."""
    return next((n for n in range(least, 17) if len({f"{x:.{n}g}" for x in values}) == len(values)), 17)


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table's lines, with its first column to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["   ".join([label.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for label, *rest in rows]
