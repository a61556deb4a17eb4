"""Looking through Gymnasium's wrappers."""

from __future__ import annotations

import ast
import collections
import functools
import inspect
import textwrap
from typing import Any

import gymnasium

# Wrappers that change what a controller sees or how it acts, and leave rewards and endings alone.
PREPROCESSING = (gymnasium.ObservationWrapper, gymnasium.ActionWrapper, gymnasium.wrappers.FrameStackObservation)
_TRANSPARENT = ("gymnasium.core", "gymnasium.wrappers.common", "gymnasium.wrappers.rendering")
_INNER = ("self.env", "super()")


def layers(env: Any) -> list[Any]:
    """An environment's wrappers from the outside in, then the environment."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def preprocessing(env: Any) -> list[str]:
    """The wrappers that change observations or actions, each with the numbers that it was made with: `Scale(by=2)`."""
    return [_signature(layer) for layer in layers(env)[:-1] if _preprocesses(layer)]


def signal_names(env: Any, root: str) -> Any:
    """Its `observation_names` or `action_names`, unless a wrapper outside their owner changes what they name."""
    leaves_alone = gymnasium.ActionWrapper if root == "observation" else gymnasium.ObservationWrapper
    for layer in layers(env):
        if (names := getattr(layer, f"{root}_names", None)) is not None:
            return names
        if isinstance(layer, gymnasium.Wrapper) and _preprocesses(layer) and not isinstance(layer, leaves_alone):
            return None
    return None


def class_name(signature: str) -> str:
    return signature.partition("(")[0]


def _signature(layer: Any) -> str:
    kept = {name: vars(layer).get(name) for name in inspect.signature(type(layer).__init__).parameters}
    numbers = ", ".join(f"{name}={value:g}" for name, value in kept.items() if type(value) in (int, float))
    return type(layer).__name__ + (f"({numbers})" if numbers else "")


def _preprocesses(layer: Any) -> bool:
    owners = (vars(owner) for owner in type(layer).__mro__ if owner.__module__ not in _TRANSPARENT)
    methods = (owner[name] for owner in owners for name in ("reset", "step") if name in owner)
    return isinstance(layer, PREPROCESSING) or any(map(_alters, methods))


@functools.lru_cache(256)
def _alters(method: Any) -> bool:
    """Whether a plain wrapper's `step` or `reset` hands on another action or observation than it was handed."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))))
    except (OSError, TypeError, SyntaxError):
        return False
    stores = [node for node in nodes if isinstance(node, ast.Name | ast.Subscript) and type(node.ctx) is ast.Store]
    written = collections.Counter(ast.unparse(node).partition("[")[0] for node in stores)
    given = {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(func=ast.Attribute(attr="step" | "reset"))):
                given.add(f"{name}[0]")
            case ast.Assign(
                [ast.Tuple([ast.Name(name), *_])], ast.Name() | ast.Call(ast.Attribute(_, "step" | "reset"))
            ):
                given.add(name)
                written[name] -= 1
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(inner, "step"), args=[value, *_]) if ast.unparse(inner) in _INNER:
                pass
            case ast.Return(ast.Tuple([value, *_])):
                pass
            case _:
                continue
        if (name := ast.unparse(value).removeprefix("*")) not in given or written[name]:
            return True
    return False
