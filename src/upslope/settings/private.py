"""Text among the arguments of an environment or a wrapper may be a secret, so it stays in the run's config."""

from __future__ import annotations

import hashlib
import json
from typing import Any


def holds_text(name: str, value: Any) -> bool:
    """Whether this option's value has text arguments."""
    if name == "wrapper":
        return any("'" in each or '"' in each for each in value or () if isinstance(each, str))
    return name.endswith("env_kwargs") and _has_text(value)


def _has_text(value: Any) -> bool:
    if isinstance(value, dict):
        return any(not str(key).isidentifier() or _has_text(part) for key, part in value.items())
    return isinstance(value, str) or (isinstance(value, list | tuple) and any(map(_has_text, value)))


def digest(value: Any) -> str:
    """Enough to notice a change, and too slow and too short to find a password by."""
    text = json.dumps(value, sort_keys=True).encode()
    return f"text, with the digest {hashlib.scrypt(text, salt=b'upslope', n=2**14, r=8, p=1, dklen=3).hex()}"


def with_digests(options: dict[str, Any]) -> dict[str, Any]:
    return {name: digest(value) if holds_text(name, value) else value for name, value in options.items()}


def masked(value: Any, seen: list[str]) -> Any:
    """Arguments with a number in place of each text. `seen` collects the texts, so that equal ones get one number."""
    if isinstance(value, dict):
        return {key if key.isidentifier() else masked(key, seen): masked(part, seen) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [masked(part, seen) for part in value]
    if not isinstance(value, str):
        return value
    seen += [] if value in seen else [value]
    return f"<text {seen.index(value) + 1}>"
