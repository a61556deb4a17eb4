"""Sharing an iteration's work between remote workers, and replacing those that are lost."""

from __future__ import annotations

import contextlib
import itertools
import logging
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any, Protocol

import numpy as np

from upslope.engines.collector import with_masks
from upslope.envs.checks import findings
from upslope.errors import RunError
from upslope.interfaces import ENV_AXES, Array, Members, Metrics, Rollout, Scores
from upslope.policy.core import PolicyCore
from upslope.spaces.observation_check import CheckError
from upslope.workers.episode_log import EpisodeLog, tell_of_restarts
from upslope.workers.server import WorkerLostError, read_answer

log = logging.getLogger("upslope")

_START_SECONDS = 600  # to import the user's code, make the environments and replay them
_FIRST_CALL_SECONDS = 30  # more for a worker's first piece of work, which may compile
_GRACE_SECONDS = 1  # for the others to finish when one fails, so that their environments can be closed


class Connection(Protocol):
    def call(self, request: bytes, timeout: float) -> bytes: ...

    def close(self) -> None: ...


def shares(count: int, parts: int) -> list[range]:
    edges = [count * i // parts for i in range(parts + 1)]
    return list(itertools.starmap(range, itertools.pairwise(edges)))


class RemoteWorkers:
    """A thread here waits on each worker. `launch(replacement)` gives a link to a new one.

    A worker is sent `payload` once, then the weights and `scheduled`, the environment's scheduled values, once an
    iteration. `grain` members are worth a message.
    """

    def __init__(
        self,
        launch: Callable[[bool], Connection],
        payload: bytes,
        policy: PolicyCore,
        shares: list[range],
        episodes: EpisodeLog | None,
        scheduled: Array,
        *,
        timeout: float,
        max_restarts: int,
        grain: int,
    ) -> None:
        self._launch, self._payload, self._policy, self._shares, self.log = launch, payload, policy, shares, episodes
        self._scheduled, self._timeout, self._max_restarts, self._grain = scheduled, timeout, max_restarts, grain
        self._connections: list[Connection | None] = [None] * len(shares)
        self._has_round = [-1] * len(shares)  # the round whose weights each worker holds
        self._round, self._closed = 0, False
        self._running: list[futures.Future[Any]] = []
        self._findings = findings.current()
        self._lock = threading.Lock()
        self._threads = futures.ThreadPoolExecutor(len(shares), thread_name_prefix="upslope-worker")
        self._rollout: Rollout | None = None
        self.recordings: list[Any] = []  # takes the episodes that reached new branches of a compiled class

    def start(self) -> None:
        self._each(lambda index: self._work(index, None))

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        parts, infos = zip(*self._each(lambda index: self._work(index, ("collect", start))), strict=True)
        width = max(
            part.masks.shape[2] for part in (*parts, self._rollout or parts[0])
        )  # some may have met no mask yet
        parts = tuple(with_masks(part, width) for part in parts)
        fields = [([getattr(part, name) for part in parts], ENV_AXES[name]) for name in Rollout._fields]
        if self._rollout is None or self._rollout.masks.shape[2] != width:
            self._rollout = Rollout(*itertools.starmap(np.concatenate, fields))
        for (pieces, axis), whole in zip(fields, self._rollout, strict=True):
            np.concatenate(pieces, axis, out=whole)
        assert self.log
        self.log.record(self._rollout)
        return self._rollout, list(itertools.chain(*infos))

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        """Workers take ever smaller pieces as they come free, which evens out uneven episodes."""
        edges, count = [0], len(members.noise)
        while edges[-1] < count:
            edges.append(
                edges[-1] + self._grain * max((count - edges[-1]) // (2 * len(self._connections) * self._grain), 1)
            )
        waiting, done = list(itertools.starmap(slice, itertools.pairwise(edges)))[::-1], {}

        def serve(index: int) -> None:
            while True:
                with self._lock:
                    if not waiting:
                        return
                    piece = waiting.pop()
                done[piece.start] = self._work(index, ("score", Members(*(field[piece] for field in members))))

        self._each(serve)
        parts, infos = zip(*(done[first] for first in sorted(done)), strict=True)
        return Scores(*map(np.concatenate, zip(*parts, strict=True))), list(itertools.chain(*infos))

    def close(self) -> None:
        with self._lock:
            self._closed, refusal = True, None
        with contextlib.ExitStack() as stack:
            stack.callback(self._threads.shutdown)
            for started in filter(None, self._connections):
                stack.callback(started.close)
            for connection, work in zip(self._connections, self._running, strict=False):
                if connection and work.done():
                    try:
                        self._tell(read_answer(connection.call(pickle.dumps(("close", ())), 10)))
                    except Exception as error:  # it is about to be ended anyway
                        refusal = error if isinstance(error, CheckError) else refusal
        if refusal and sys.exception() is None:  # a short run is judged as it ends
            raise refusal

    def _tell(self, news: list[findings.Finding]) -> None:
        with self._lock:
            for finding in news:
                self._findings.tell(*finding)

    def _each(self, task: Callable[[int], Any]) -> list[Any]:
        self._round += 1
        self._running = running = [self._threads.submit(task, index) for index in range(len(self._connections))]
        for finished in futures.as_completed(running):
            if finished.exception():
                futures.wait(running, _GRACE_SECONDS)
                finished.result()  # the first failure ends the run
        return [future.result() for future in running]

    def _work(self, index: int, order: tuple[str, Any] | None) -> Any:
        """Have a worker, or a replacement, carry out `order`. With none, only see that it has started."""
        for attempt in itertools.count():
            try:
                connection = self._connections[index] or self._start(index, replacement=attempt > 0)
                if order is None:
                    return None
                held, self._has_round[index] = self._has_round[index], self._round
                weights = None if held == self._round else [*self._policy.changing(), self._scheduled]
                timeout = self._timeout + _FIRST_CALL_SECONDS * (held < 0)
                answer = connection.call(pickle.dumps(("work", (weights, *order))), timeout)
                result, masked, news, recordings = read_answer(answer)
                self.recordings.extend(recordings)
                self._policy.masked |= masked
                self._tell(news)
                return result
            except WorkerLostError as error:
                if self._closed or attempt == self._max_restarts:
                    raise RunError(f"worker {index} {error}, after {attempt} restarts on the same work") from None
                log.warning("Worker %d %s. Replacing it and redoing its work.", index, error)
                if lost := self._connections[index]:
                    lost.close()
                self._connections[index] = None

    def _start(self, index: int, replacement: bool) -> Connection:
        with self._lock:
            if self._closed:
                raise WorkerLostError("was not needed")
            connection = self._connections[index] = self._launch(replacement)
        self._has_round[index], share = -1, self._shares[index]
        episodes = self.log.episodes(share) if self.log else []
        request = pickle.dumps(("start", (self._payload, share, episodes, self._scheduled)))
        tell_of_restarts(read_answer(connection.call(request, max(self._timeout, _START_SECONDS))), len(share))
        return connection
