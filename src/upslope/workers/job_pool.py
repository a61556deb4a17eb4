"""Processes, or Ray actors, that run independent jobs. Each stays up, so it loads and compiles once."""

from __future__ import annotations

import contextlib
import itertools
import logging
import pickle
import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar

from upslope.jit import threads
from upslope.ram import check_ram
from upslope.settings.options import Options
from upslope.workers.connections import serialization
from upslope.workers.connections.process import ProcessConnection
from upslope.workers.connections.ray import Cluster
from upslope.workers.remote import Connection
from upslope.workers.server import WorkerLostError, read_answer

log = logging.getLogger("upslope")

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_PROCESS_BYTES = 150e6
_NEVER = 1e8  # seconds; Ray takes no infinity


class JobPool:
    """`size` workers, or one for each core, on this machine or on the Ray cluster at `ray`. `stack` closes them.

    A thread here waits on each worker, which starts when there is first work for it. One that dies, or takes over
    `timeout` seconds, is replaced and its job is redone, up to `max_restarts` times.
    """

    def __init__(
        self,
        stack: contextlib.ExitStack,
        size: int | None = None,
        *,
        ray: str | None = None,
        timeout: float | None = None,
        max_restarts: int = 0,
    ) -> None:
        self.size, self.where = size or threads.count(), "local processes"
        self._launch: Callable[[bool], Connection] = ProcessConnection
        if ray:
            cluster = Cluster(ray, self.size, stack)
            # An actor beyond the cluster's cores would hold its job until one came free, which none does.
            self.size = min(size or cluster.cpus, cluster.cpus)
            self.where, self._launch = f"Ray actors, {ray}", cluster.launch
        self._timeout, self._max_restarts = timeout or _NEVER, max_restarts
        self._connections: dict[int, Connection] = {}  # by thread
        self._lock, self._closed = threading.Lock(), False
        self._threads = futures.ThreadPoolExecutor(self.size, thread_name_prefix="upslope-job")
        stack.callback(self._close)

    def submit(self, function: Callable[[Argument], Result], argument: Argument) -> futures.Future[Result]:
        """The future raises what `function` raised, or WorkerLostError once the restarts are used up."""
        return self._threads.submit(self._work, function, argument)

    def _work(self, function: Callable[[Any], Any], argument: Any) -> Any:
        request = pickle.dumps(("call", (serialization.pack((function, argument)),)))
        for attempt in itertools.count():
            try:
                return read_answer(self._connection(attempt > 0).call(request, self._timeout))
            except WorkerLostError as error:
                with self._lock:
                    if self._closed:
                        raise
                    self._connections.pop(threading.get_ident()).close()
                if attempt == self._max_restarts:
                    raise
                log.warning("A worker %s. Replacing it and redoing its run.", error)

    def _connection(self, replacement: bool) -> Connection:
        with self._lock:
            if self._closed:
                raise WorkerLostError("was not needed")
            if threading.get_ident() not in self._connections:
                self._connections[threading.get_ident()] = self._launch(replacement)
            return self._connections[threading.get_ident()]

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        with contextlib.ExitStack() as stack:
            stack.callback(self._threads.shutdown, cancel_futures=True)
            for connection in self._connections.values():
                stack.callback(connection.close)


def check_workers(options: Options) -> None:
    if isinstance(options.workers, int) and options.ray in (None, "local"):
        check_ram(options.workers * _PROCESS_BYTES, "workers")


def start_pool(stack: contextlib.ExitStack, options: Options, timed: bool | None = None) -> JobPool:
    """A job may well take longer than `worker_timeout`'s default, so that holds only if it was given, or `timed`."""
    check_workers(options)
    timed = "worker_timeout" in options.given() if timed is None else timed
    size, timeout = options.workers if isinstance(options.workers, int) else None, options.worker_timeout
    return JobPool(stack, size, ray=options.ray, timeout=timeout if timed else None, max_restarts=options.max_restarts)
