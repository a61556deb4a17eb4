"""Training several seeds at once, one to a process."""

from __future__ import annotations

import _thread
import contextlib
import functools
import logging
import signal
import tempfile
import textwrap
import threading
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any

from upslope.console import log_to_stderr
from upslope.envs import lookup
from upslope.errors import RunError, UsageError
from upslope.evaluation import stats
from upslope.evaluation.against import verdict
from upslope.evaluation.requirements import explained
from upslope.evaluation.scoring import Comparison
from upslope.formatting import format_number
from upslope.jit import threads
from upslope.policy.policy import core_of
from upslope.search import best_seed
from upslope.settings.fields import integer, read_as
from upslope.storage import run_folder
from upslope.training import signals
from upslope.training.launch import OnIteration, execute
from upslope.training.request import Request
from upslope.training.run import Run
from upslope.training.summary import headline
from upslope.workers.job_pool import JobPool
from upslope.workers.server import WorkerLostError

log = logging.getLogger("upslope")

MAX_SEEDS = 1000
_POLL_SECONDS = 0.1


def execute_seeds(request: Request, count: Any, progress: bool, on_iteration: OnIteration = None) -> list[Run]:
    train_one = functools.partial(execute, progress=False, on_iteration=on_iteration)
    with signals.watched(), log_to_stderr() if progress else contextlib.nullcontext():
        return _train_seeds(request, read_as("seeds", integer(1), count), train_one)


def _train_seeds(request: Request, count: int, train_one: Callable[[Request], Run]) -> list[Run]:
    """The runs of `count` seeds from the request's own upward, in `seed-N` folders. A signal leaves fewer."""
    options = request.options
    if options.ray or count > MAX_SEEDS:
        raise UsageError(f"seeds takes up to {MAX_SEEDS} seeds, on this machine's cores and not on Ray")
    each_has = options.workers if isinstance(options.workers, int) else None
    if options.workers == "auto" and count > 1:  # the seeds have the cores
        request = request.with_options(workers=None)
    if isinstance(request.env, str):
        lookup.registered_id(request.env) or lookup.find(request.env)  # a wrong name fails once, and at once
    requests = [
        request.with_options(seed=seed, out=options.out and Path(options.out, f"seed-{seed}"))
        for seed in range(options.seed, options.seed + count)
    ]
    for each in (*requests, request) if options.out and not options.resume else ():
        if each is not request or best_seed.named_in(Path(str(options.out))) is None:
            run_folder.check_unused(Path(str(each.options.out)))

    width = min(count, max(threads.count() // (each_has or 1), 1))
    log.info("%s: %d seeds of %s steps, %d at a time", request.kind.name.upper(), count, f"{options.steps:,}", width)
    with signals.deferred() as received, tempfile.TemporaryDirectory() as shared, contextlib.ExitStack() as stack:
        stop, pool, runs, errors = Path(shared, "stop"), JobPool(stack, width), {}, list[BaseException]()
        job = functools.partial(_train_until, stop, train_one)
        running = {pool.submit(job, each): each.options.seed for each in requests}
        while running:
            for future in futures.wait(running, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                seed = running.pop(future)
                try:
                    if run := _outcome(future, seed, received, stop.exists()):
                        runs[seed] = run
                except Exception as error:
                    errors.append(error)
            if received or errors:
                running = {future: seed for future, seed in running.items() if not future.cancel()}
                stop.touch()  # the others save themselves, and can be resumed
        if errors:
            raise errors[0]
        if received and not any(run.stop_reason == received[0] for run in runs.values()) and len(runs) < count:
            raise SystemExit(143) if received[0] == "terminated" else KeyboardInterrupt
        log.info(_summary([*runs.values()]))
        if options.out and not received:
            best_seed.name_winner(request, runs, pool)
    return [runs[seed] for seed in sorted(runs)]


class _Trained:
    """A run on its way between processes. Pickled policies leave out the text of their origins, so those go beside."""

    def __init__(self, run: Run) -> None:
        self._run, self._origins = run, (run.last_policy.origin, run.best_policy.origin)

    def run(self) -> Run:
        core_of(self._run.last_policy).origin, core_of(self._run.best_policy).origin = self._origins
        return self._run


def _outcome(future: futures.Future[_Trained | None], seed: int, received: list[str], stopping: bool) -> Run | None:
    """A seed's run, which is announced. None if it was stopped before its first step."""
    try:
        run = trained.run() if (trained := future.result()) else None
        if run is None and not (received or stopping):
            raise WorkerLostError("was terminated as it started")
    except WorkerLostError as error:
        if received:  # a scheduler signals every process, and one that has only begun cannot yet catch that
            return None
        raise RunError(f"the process of seed {seed} {error}") from None
    if run:
        if run.stop_reason == "terminated" and stopping:
            run.stop_reason = received[0] if received else "interrupted"
        score = "no evaluation" if run.mean_return is None else f"return {format_number(run.mean_return)}"
        log.info("  seed %d: %s. %s", seed, score, headline(run))
        said = [explained(each) for each in run.evaluation.requirements] if run.evaluation else []
        said += [verdict(run.evaluation)] if isinstance(run.evaluation, Comparison) else []
        for text in said + run.diagnosis:
            log.info(textwrap.indent(textwrap.fill(text, 96, break_on_hyphens=False), "    "))
    return run


def _train_until(stop: Path, train_one: Callable[[Request], Run], request: Request) -> _Trained | None:
    """In a seed's process: train, until the file `stop` appears. None if that is before the first step.

    A signal would be lost on a process that is still starting, and on Windows cannot be caught at all.
    """
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if stop.exists():
                return _thread.interrupt_main(signal.SIGTERM)

    try:
        with signals.watched(patient=True) as received:  # a second signal is the parent's to act on
            threading.Thread(target=watch, daemon=True).start()
            return None if stop.exists() else _Trained(train_one(request))
    except SystemExit:
        if not received:
            raise
        return None
    finally:
        done.set()


def _summary(runs: list[Run]) -> str:
    scores = [run.mean_return for run in runs if run.mean_return is not None]
    if not scores:
        return "No seed was evaluated."
    missing = f" {len(runs) - len(scores)} more had no final evaluation." if len(scores) < len(runs) else ""
    return f"Interquartile mean return {stats.of_seeds(scores)}.{missing}"
