"""The far end of a link: a worker that takes requests as bytes and answers in bytes."""

from __future__ import annotations

import contextlib
import os
import pickle
import traceback
from typing import Any

import cloudpickle

from upslope.envs.checks.findings import Finding, Findings, skipping
from upslope.envs.checks.random_play import are_separate
from upslope.envs.checks.same_spaces import check_same_spaces
from upslope.envs.task import Task
from upslope.errors import RunError
from upslope.interfaces import Array, Rollouts
from upslope.workers.connections import serialization
from upslope.workers.episode_log import Episode
from upslope.workers.worker import Worker

ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class WorkerLostError(Exception):
    """The process died or did not answer. Unlike an exception in the user's code, this is worth a retry."""


class RemoteTracebackError(Exception):
    """Carries the text of a traceback from another process."""


def read_answer(answer: bytes) -> Any:
    """What the worker returned. What it raised is raised again here."""
    result, failure = pickle.loads(answer)
    if failure is None:
        return result
    pickled, text = failure
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = RunError(f"a worker raised an exception:\n{text}")
    raise error from RemoteTracebackError(f"in the worker:\n{text}")


class WorkerServer:
    def __init__(self, environ: dict[str, str] | None = None) -> None:
        os.environ.update(environ or {})
        self.worker: Worker | None = None
        self._news: list[Finding] = []  # not yet sent

    def handle(self, request: bytes) -> bytes:
        try:
            method, args = pickle.loads(request)
            return bytes(cloudpickle.dumps((getattr(self, method)(*args), None)))
        except Exception as error:
            try:
                pickled = cloudpickle.dumps(error)
            except Exception:
                pickled = b""
            return pickle.dumps((None, (pickled, traceback.format_exc())))

    def start(self, payload: bytes, share: range, episodes: list[Episode], scheduled: Array) -> int:
        self._scheduled = scheduled.copy()
        recipe, spaces, self.policy, job, seed = serialization.unpack(payload)
        findings = Findings(self._news.append, isinstance(job, Rollouts))
        with findings, skipping(recipe[1].skip_check or ()), contextlib.ExitStack() as unless_alike:
            task = self._task = Task(*recipe)
            findings.sharing.is_harmless = lambda: are_separate(task)
            unless_alike.callback(task.close)
            check_same_spaces(spaces, (task.observation_space, task.action_space), task.name)
            unless_alike.pop_all()
            self.worker = Worker(task, self.policy, job, seed, share, episodes, self._scheduled)
        return self.worker.restarts

    def work(self, weights: list[Array] | None, method: str, argument: Any) -> Any:
        for array, values in zip([*self.policy.changing(), self._scheduled], weights or (), strict=weights is not None):
            array[...] = values
        result, compiled = getattr(self.worker, method)(argument), self._task.compiled
        return result, self.policy.masked, self._take_news(), compiled.branches.take() if compiled else []

    def call(self, payload: bytes) -> Any:
        function, argument = serialization.unpack(payload)
        return function(argument)

    def close(self) -> list[Finding]:
        if self.worker:
            self.worker.close()
        return self._take_news()

    def _take_news(self) -> list[Finding]:
        news, self._news[:] = list(self._news), []
        return news
