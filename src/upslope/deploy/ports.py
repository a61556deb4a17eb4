"""The names of an exported graph's inputs and outputs."""

from __future__ import annotations

from typing import Any, NamedTuple

from gymnasium import spaces

MASK = "action_mask"


class Port(NamedTuple):
    name: str
    space: Any
    path: tuple[Any, ...]  # the keys that lead to it in an observation or an action

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


def _ports(space: Any, path: tuple[Any, ...]) -> list[Port]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return [port for key, part in parts for port in _ports(part, (*path, key))]
    return [Port(".".join(map(str, path)), space, path)]


def _under(prefix: str, port: Port) -> Port:
    return port._replace(name=f"{prefix}.{port.name}" if port.path else prefix)


def outputs(action_space: Any) -> list[Port]:
    """`action`, or for nested spaces `action.move`, `action.0` and so on."""
    return [_under("action", port) for port in _ports(action_space, ())]


def inputs(observation_space: Any) -> list[Port]:
    """A Dict's own keys, joined by dots where it nests; otherwise `observation`, `observation.0` and so on."""
    own = isinstance(observation_space, spaces.Dict)
    return [
        port if own and port.name.split(".")[0] not in ("", "action", MASK) else _under("observation", port)
        for port in _ports(observation_space, ())
    ]


def nest(space: Any, leaves: Any) -> Any:
    """Values from the iterator `leaves`, in the structure of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, leaves) for key, part in space.spaces.items()}
    return tuple(nest(part, leaves) for part in space.spaces) if isinstance(space, spaces.Tuple) else next(leaves)
