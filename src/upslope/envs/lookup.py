"""From the name of an environment, wrapper or model to the thing itself."""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import linecache
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from upslope.errors import UsageError, did_you_mean, missing_extra, require
from upslope.settings.fields import read_as
from upslope.settings.literals import with_arguments

_EXTRAS = {"box2d": "box2d", "mujoco": "mujoco"}  # a word in an entry point, and the extra that serves it


def split_file(name: str) -> tuple[Path, str] | None:
    """The two parts of `file.py:callable`. The last colon divides them, so a drive letter is safe."""
    if name.endswith(".py"):
        raise UsageError(f"say what to call in {name}, as in {name}:make_env")
    file, _, attribute = name.rpartition(":")
    return (Path(file).expanduser(), attribute) if file.endswith(".py") else None


def imports_code(name: str) -> bool:
    return ":" in name


_files: dict[str, tuple[Path, bytes]] = {}  # the source behind each module made from a file


def run_file(path: Path, source: bytes) -> ModuleType:
    """The module that a file's source makes. Its name is the same in any process, so pickles can refer to it."""
    name = f"_upslope_file_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if name not in _files:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        # Tracebacks show its lines even on a machine that lacks the file.
        linecache.cache[str(path)] = len(source), None, source.decode(errors="replace").splitlines(True), str(path)
        if str(path.parent) not in sys.path:  # as when Python runs a script: its neighbours can be imported
            sys.path.append(str(path.parent))
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        _files[name] = path, source
    return sys.modules[name]


def files_in(pickled: bytes) -> list[tuple[Path, bytes]]:
    """The files whose modules a pickle refers to."""
    return [file for name, file in _files.items() if name.encode() in pickled]


def _import(module: str) -> ModuleType:
    if not re.fullmatch(r"\w+(\.\w+)*", module):
        raise UsageError(f"{module!r} is neither a module nor a .py file")
    if "" not in sys.path:  # an installed command, unlike `python -m`, does not look in the current folder
        sys.path.append("")
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if f"{module}.".startswith(f"{error.name}."):
            raise UsageError(f"there is no module named {module!r}") from None
        raise


def find(name: str) -> Any:
    """What `file.py:attribute`, `module:attribute` or `module.attribute` names."""
    if parts := split_file(name):
        path, attribute = parts
        if not path.is_file():
            raise UsageError(f"there is no file {path}")
        where, module = str(path), run_file(path.resolve(), path.read_bytes())
    else:
        where, _, attribute = name.rpartition(":" if ":" in name else ".")
        if not where:
            raise UsageError(f"expected MODULE:CALLABLE or FILE.py:CALLABLE, not {name!r}")
        module = _import(where)
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise UsageError(f"{where} has no {attribute!r}.{did_you_mean(attribute, dir(module))}") from None


def registered_id(name: str) -> str | None:
    """The Gymnasium id that `name` means, or None where it names a callable."""
    if split_file(name):
        return None
    module, _, env_id = name.rpartition(":")
    if module and hasattr(_import(module), env_id):
        return None
    if env_id.startswith("ALE/"):
        require("ale_py", env_id, "atari")
        _import("ale_py")
    if env_id in gymnasium.registry:
        return env_id
    versions = [known for known in gymnasium.registry if known.rpartition("-v")[0] == env_id.split("-v")[0]]
    advice = (
        f" Did you mean {versions[-1]!r}?"
        if versions
        else did_you_mean(env_id, gymnasium.registry)
        or " Name a package's environment as module:Id-v0, and your own as file.py:callable."
    )
    raise UsageError(f"there is no environment {env_id!r}.{advice}")


def make_registered(env_id: str, kwargs: dict[str, Any], limit: int | None) -> gymnasium.Env[Any, Any]:
    options = {"disable_env_checker": True, **kwargs}
    if limit is not None:
        options["max_episode_steps"] = limit
    try:
        return gymnasium.make(env_id, **options)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        entry_point = str(gymnasium.spec(env_id).entry_point)
        for word, extra in _EXTRAS.items():
            if f"gymnasium.envs.{word}" in entry_point and type(error) is not ImportError:  # as for another version
                raise missing_extra(env_id, extra) from error
        raise UsageError(f"cannot make {env_id}: {error}") from error
    except (gymnasium.error.Error, TypeError) as error:
        raise UsageError(f"cannot make {env_id}: {error}") from error


def resolved(value: Any) -> Any:
    """The object, whether `value` is one or names one."""
    return find(value) if isinstance(value, str) else value


def portable(env: Any) -> Any:
    """For workers, what the name of a file stands for: they may lack the file, and the user may edit it."""
    return find(env) if isinstance(env, str) and not registered_id(env) else env


def wrapper(value: Any) -> Any:
    """A function of an environment, from an object or from a name that may have arguments: `module:Wrapper(4)`."""
    if not isinstance(value, str):
        return value
    name, args, keywords = read_as("wrapper", with_arguments, value)
    wrap = find(name)
    if not (args or keywords):
        return wrap
    try:
        inspect.signature(wrap).bind(None, *args, **keywords)
    except TypeError as error:
        raise UsageError(f"cannot call the wrapper {value}: {error}") from None
    return lambda env: wrap(env, *args, **keywords)
