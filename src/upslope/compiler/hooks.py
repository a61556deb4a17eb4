"""Looking at objects without running their code.

Python runs a class's own methods for `getattr`, `len`, `hash` and `==`. Translation therefore reads attributes from the
dicts that hold them, and leaves alone an object whose hooks it could not avoid.
"""

from __future__ import annotations

import functools
import sys
import sysconfig
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from upslope.compiler.types import MISSING

_KNOWN = ("numpy.", "pandas.", "scipy.", "gymnasium.spaces.", "upslope.compiler.")
_IN_C = (
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
# These run only when an object or a class is made.
MAKERS = frozenset(("__new__", "__init__", "__prepare__", "__init_subclass__", "__class_getitem__", "__annotate__"))
OF_TEXT = frozenset(("__str__", "__repr__", "__format__"))


@functools.cache
def is_standard(module: str) -> bool:
    """Whether a module is Python's own, rather than a user's file of the same name."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return module in sys.stdlib_module_names and (not file or file.startswith(sysconfig.get_path("stdlib")))


def is_known(module: Any) -> bool:
    """Whether translation knows what a module's classes do when they are looked at."""
    return f"{module}.".startswith(_KNOWN) or is_standard(str(module).partition(".")[0])


def search(classes: tuple[type, ...], name: str) -> Any:
    return next((vars(cls)[name] for cls in classes if name in vars(cls)), MISSING)


def lookup(cls: type, name: str) -> Any:
    """What a class has under a name, with no descriptor applied."""
    return search(cls.__mro__, name)


def is_descriptor(member: Any) -> bool:
    return lookup(type(member), "__get__") is not MISSING


def is_hook(member: Any) -> bool:
    """Whether using this member of a class would run code that translation does not know."""
    if type(member) in (staticmethod, classmethod):
        return is_hook(member.__func__)
    if type(member) is types.FunctionType:
        module = str(member.__globals__.get("__name__"))
        return not (is_known(module) or module.startswith("namedtuple_"))
    if issubclass(type(member), property | types.DynamicClassAttribute):
        return is_hook(member.fget)
    return is_descriptor(member) and type(member) not in _IN_C and type(member).__name__ != "_tuplegetter"


def _hooks_of(cls: type) -> frozenset[str]:
    bases = (base for base in cls.__mro__ if not is_known(getattr(base, "__module__", None)))
    return frozenset(name for base in bases for name, member in vars(base).items() if is_hook(member))


# The names of a class's members that are hooks.
hooks_of: Callable[[type], frozenset[str]] = functools.lru_cache(1024)(_hooks_of)


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__") and name not in MAKERS


def own_dict(thing: Any) -> dict[str, Any]:
    try:
        return object.__getattribute__(thing, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def stored(thing: Any, name: str) -> Any:
    """An attribute that the object or its class holds as it is. MISSING if there is none, or code would compute it."""
    found = lookup(type(thing), name)
    if type(found) is types.MemberDescriptorType:
        try:
            return found.__get__(thing)
        except AttributeError:
            return MISSING
    return own_dict(thing).get(name, MISSING if is_descriptor(found) else found)


def _dunders(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


# The hooks that translation cannot avoid: of any object, of a named tuple, and of what it does not compile.
_OF_ANY = _dunders("getattribute class dict")
_OF_TUPLES = _OF_ANY | _dunders("iter len getitem hash")
_OF_OTHERS = _OF_TUPLES | _dunders("contains missing eq bool int index float") | {"keys", "values", "items", "value"}


def unavoidable(cls: type, compiled: bool) -> str | None:
    """A hook that would run if translation looked at an instance. `compiled` says that its methods are."""
    if issubclass(cls, type):
        return min(filter(is_special, hooks_of(cls)), default=None)
    if issubclass(cls, np.ndarray) and cls not in (np.ndarray, np.memmap):
        return "__array_finalize__"
    named = issubclass(cls, tuple) and lookup(cls, "_fields") is not MISSING
    return min(hooks_of(cls) & (_OF_ANY if compiled else _OF_TUPLES if named else _OF_OTHERS), default=None)
