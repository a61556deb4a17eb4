"""Reading `vary`, `sensor_noise` and `delay`, and spelling them as flags."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

from upslope.errors import UsageError
from upslope.quoting import quote
from upslope.settings.fields import integer, number, several

NAMES = ("vary", "sensor_noise", "delay")
MOST_DELAY, _LONGEST_PATH = 1000, 200  # steps; characters


class Part(NamedTuple):
    """One step of a path."""

    key: Any
    subscript: bool


def parse_path(text: str) -> list[Part]:
    """The text is parsed, and never run.

    >>> [part.key for part in parse_path("model.geom_friction[2, 0]")]
    ['model', 'geom_friction', (2, 0)]
    """
    parts: list[Part] = []
    try:
        node = ast.parse(text if len(text) <= _LONGEST_PATH else "", mode="eval").body
        while isinstance(node, ast.Attribute | ast.Subscript):
            parts.insert(0, Part(node.attr, False) if isinstance(node, ast.Attribute) else Part(_key(node.slice), True))
            node = node.value
    except (SyntaxError, TypeError, ValueError):
        node = ast.Constant(None)
    if not isinstance(node, ast.Name) or any(str(key).startswith("__") for key, _ in [(node.id, False), *parts]):
        raise UsageError(f"expected an attribute, such as mass or model.body_mass[2], not {text!r:.200}")
    return [Part(node.id, False), *parts]


def _key(node: ast.expr) -> Any:
    key = node.id if isinstance(node, ast.Name) else ast.literal_eval(node)  # a shell takes away the quotes
    if not (isinstance(key, str) or all(type(each) is int for each in (key if isinstance(key, tuple) else [key]))):
        raise ValueError(key)
    return key


def _ends(value: Any, read: Any) -> tuple[Any, Any]:
    ends = several(read)(value.split(":") if isinstance(value, str) else _plain(value))
    if not 1 <= len(ends) <= 2:
        raise UsageError(f"expected one number or LOW:HIGH, not {value!r}")
    if ends[0] > ends[-1]:
        raise UsageError(f"the range {spelt_range(*ends)} is reversed: write {spelt_range(*ends[::-1])}")
    return ends[0], ends[-1]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def spelt_range(low: float, high: float) -> str:
    return ":".join(repr(float(end)).removesuffix(".0") for end in dict.fromkeys((low, high)))


def read_vary(value: Any) -> tuple[str, ...]:
    """Texts such as "mass=1:3", from those or from a mapping."""
    texts = () if isinstance(value, Mapping) else several(str)(value)
    if [text.lower() for text in texts] == ["none"]:
        return ()
    found: dict[tuple[Any, ...], str] = {}
    for given, ends in value.items() if isinstance(value, Mapping) else (text.rpartition("=")[::2] for text in texts):
        if not (name := str(given).strip()):
            raise UsageError(f"expected NAME=LOW:HIGH, such as mass=1:3, not {ends!r}")
        if (keys := tuple(part.key for part in parse_path(name))) in found:
            raise UsageError(f"{name} has two ranges")
        low, high = _ends(ends, number(-1e300, 1e300))
        found[keys] = f"{name}={spelt_range(low, high)}"
    return tuple(found.values())


def ranges(vary: tuple[str, ...] | None) -> dict[str, tuple[float, float]]:
    return {name: _ends(ends, float) for name, _, ends in (text.rpartition("=") for text in vary or ())}


def read_noise(value: Any) -> tuple[float, ...]:
    if not (sigmas := several(number(0, 1e30))(_plain(value))):
        raise UsageError("expected a standard deviation, or one for each feature")
    return tuple(sigmas)


def read_delay(value: Any) -> tuple[int, int]:
    low, high = _ends(value, integer(0))
    if high > MOST_DELAY:
        raise UsageError(f"must be at most {MOST_DELAY:,} steps, not {high:,}")
    return low, high


def as_flags(options: Any) -> str:
    """Those of the three that `options` has, and its rate limit, each after a space."""
    words = {
        "vary": list(map(quote, options.vary or ())),
        "sensor-noise": [spelt_range(sigma, sigma) for sigma in options.sensor_noise or ()],
        "delay": [spelt_range(*options.delay)] if options.delay else [],
        "rate-limit": [repr(limit)] if (limit := getattr(options, "rate_limit", None)) else [],
    }
    return "".join(f" --{flag} {' '.join(values)}" for flag, values in words.items() if values)
