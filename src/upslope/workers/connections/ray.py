"""Workers as Ray actors. No other module imports Ray."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from upslope.errors import UsageError, require
from upslope.workers.server import ONE_THREAD, WorkerLostError, WorkerServer

_HOME = ("HOME", "USERPROFILE")  # Windows reads only the second


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Ray processes started inside this block talk to this machine alone.

    Left alone, Ray's head asks cloud metadata addresses where it is running, unless it finds a cluster
    config in HOME; listens on the routable address; and reports that its usage statistics are off.
    """
    from ray._private import ray_constants

    settings = {
        **dict.fromkeys(_HOME, _private_home().name),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }
    # This process read whether to be routable when it imported Ray.
    routable, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with _environ(settings):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = routable


@functools.cache
def _private_home() -> tempfile.TemporaryDirectory[str]:
    """One for the life of the process: Ray remembers the first token it reads or writes under HOME."""
    home = tempfile.TemporaryDirectory()
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    Path(home.name, ".ray").mkdir()
    for own in filter(Path.is_file, Path.home().glob(".ray/*")):  # copied, since a link takes rights on Windows
        shutil.copy(own, Path(home.name, ".ray"))
    return home


@contextlib.contextmanager
def _environ(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


class Cluster:
    """A connection to the Ray cluster at `address`, or a private one with `cpus` if that is "local"."""

    def __init__(self, address: str, cpus: int, stack: contextlib.ExitStack) -> None:
        require("ray", "--ray", "ray")
        self._environ: dict[str, str] = {}
        if address == "local":
            self._environ = {name: os.environ.get(name, str(Path.home())) for name in _HOME}
            stack.enter_context(loopback_only())
        import ray

        if ray.is_initialized() and address == "local":
            raise UsageError("this process is already connected to Ray: pass ray='auto' to use that cluster")
        if not ray.is_initialized():
            private: dict[str, Any] = {"num_cpus": cpus, "include_dashboard": False} if address == "local" else {}
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level=logging.ERROR, **private)
            except (ConnectionError, ValueError) as error:
                raise UsageError(f"cannot reach a Ray cluster at {address}: {error}") from error
        stack.enter_context(_environ(self._environ))  # Ray has started: the user's code gets its HOME back
        self.cpus = max(int(ray.cluster_resources().get("CPU", 0)), 1)

    def launch(self, replacement: bool) -> RayConnection:
        return RayConnection(self._environ, replacement)


class RayConnection:
    def __init__(self, environ: dict[str, str], replacement: bool) -> None:
        import ray

        # A replacement reserves no core: the lost node's may have been the last, and sharing beats waiting.
        options = {"num_cpus": int(not replacement), "scheduling_strategy": "SPREAD"}
        actor: Any = ray.remote(WorkerServer)
        self._actor = actor.options(runtime_env={"env_vars": ONE_THREAD}, **options).remote(environ)

    def call(self, request: bytes, timeout: float) -> bytes:
        import ray

        try:
            answer: bytes = ray.get(self._actor.handle.remote(request), timeout=timeout)
            return answer
        except ray.exceptions.GetTimeoutError:
            raise WorkerLostError(f"gave no answer in {timeout:g} s") from None
        except ray.exceptions.RayError as error:
            raise WorkerLostError(f"was lost ({type(error).__name__})") from None

    def close(self) -> None:
        import ray

        ray.kill(self._actor)
