"""Sending a user's environment and model to a process that may have none of their code."""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
import sys
import warnings
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from upslope.envs import lookup
from upslope.errors import UsageError
from upslope.registry import ALGORITHMS


def _registrations() -> list[bytes]:
    """Each environment that Gymnasium does not register itself, such as one from the main script."""
    specs = []
    for spec in gymnasium.registry.values():
        entry: Any = spec.entry_point
        if isinstance(entry, str) and entry.startswith(("gymnasium.", "ale_py.")):
            continue
        with contextlib.suppress(Exception):  # one that cannot travel matters only if it is then asked for
            if isinstance(entry, str) and entry.startswith("__main__:"):
                entry = load_env_creator(entry)
            specs.append(cloudpickle.dumps(dataclasses.replace(spec, entry_point=entry)))
    return specs


def pack(cargo: Any) -> bytes:
    """Lambdas and classes of the main script go by value, and files named as `file.py:callable` as source."""
    if script := sys.modules.get("__mp_main__"):  # its name in a process that `multiprocessing` spawned
        cloudpickle.register_pickle_by_value(script)
    try:
        pickled = cloudpickle.dumps(cargo)
    except Exception as error:
        raise UsageError(f"workers need an environment and a model that can be pickled: {error}") from error
    return pickle.dumps((sys.path, lookup.files_in(pickled), _registrations(), ALGORITHMS, pickled))


def unpack(payload: bytes) -> Any:
    paths, files, registrations, algorithms, pickled = pickle.loads(payload)
    ALGORITHMS.update(algorithms)  # the user may have added their own
    sys.path += [path for path in paths if path not in sys.path]
    for path, source in files:
        lookup.run_file(path, source)
    # A package that is imported later registers its environments over these.
    warnings.filterwarnings("ignore", ".*Overriding environment .* already in registry")
    for registration in registrations:
        with contextlib.suppress(Exception):
            spec: EnvSpec = pickle.loads(registration)
            gymnasium.registry[spec.id] = spec
    return pickle.loads(pickled)
