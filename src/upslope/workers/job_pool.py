"""The processes, or Ray actors, that run a search's jobs. Each stays up, so it loads and compiles once."""

from __future__ import annotations

import contextlib
import itertools
import logging
import pickle
import threading
from collections.abc import Callable
from concurrent import futures

from upslope.errors import RunError
from upslope.jit import threads
from upslope.search import trial
from upslope.training.config import Config
from upslope.workers.connections import serialization
from upslope.workers.connections.process import ProcessConnection
from upslope.workers.connections.ray import Cluster
from upslope.workers.remote import Connection
from upslope.workers.server import WorkerLostError, read_answer

log = logging.getLogger("upslope")

_NEVER = 1e8  # seconds; Ray takes no infinity


class JobPool:
    """A thread here waits on each worker, which starts when there is first work for it."""

    def __init__(self, config: Config, stack: contextlib.ExitStack) -> None:
        options = config.options
        asked = options.workers if isinstance(options.workers, int) else None
        self.width, self.where = asked or threads.count(), "local processes"
        self._launch: Callable[[bool], Connection] = ProcessConnection
        if options.ray:
            cluster = Cluster(options.ray, self.width, stack)
            # An actor beyond the cluster's cores would hold its job until one came free, which none does.
            self.width = min(asked or cluster.cpus, cluster.cpus)
            self.where, self._launch = f"Ray actors, {options.ray}", cluster.launch
        # A whole run is one piece of work here, and may well take longer than that option's default.
        self._timeout = options.worker_timeout if "worker_timeout" in config.chosen else _NEVER
        self._max_restarts = options.max_restarts
        self._connections: dict[int, Connection] = {}  # by thread
        self._lock, self._closed = threading.Lock(), False
        self._threads = futures.ThreadPoolExecutor(self.width, thread_name_prefix="upslope-trial")
        stack.callback(self._close)

    def submit(self, job: trial.Job) -> futures.Future[trial.Answer]:
        return self._threads.submit(self._work, job)

    def _work(self, job: trial.Job) -> trial.Answer:
        request = pickle.dumps(("call", (serialization.pack((trial.run, job)),)))
        for attempt in itertools.count():
            try:
                answer: trial.Answer = read_answer(self._connection(attempt > 0).call(request, self._timeout))
                return answer
            except WorkerLostError as error:
                with self._lock:
                    if self._closed:
                        raise
                    self._connections.pop(threading.get_ident()).close()
                if attempt < self._max_restarts:
                    log.warning("A worker %s. Replacing it and redoing its run.", error)
                elif job.preset:
                    raise RunError(f"a worker {error}, after {attempt} restarts on one run of the preset") from None
                else:  # as when the system kills it for its memory
                    return trial.Answer(0, failure=f"its worker {error}")
        raise AssertionError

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
