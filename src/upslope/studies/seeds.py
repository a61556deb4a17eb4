"""Training several seeds at once, each in a process of its own."""

from __future__ import annotations

import contextlib
import functools
import logging
import pickle
import queue
from collections.abc import Callable
from concurrent import futures
from pathlib import Path
from typing import Any

from upslope.envs import lookup
from upslope.errors import RunError, UsageError
from upslope.evaluation import stats
from upslope.jit import threads
from upslope.notices import notices
from upslope.records import folder
from upslope.settings.fields import integer, read_as
from upslope.training import signals
from upslope.training.config import Config
from upslope.training.launch import OnIteration, execute
from upslope.training.run import Run
from upslope.training.summary import headline
from upslope.wording import figure
from upslope.workers.host import WorkerLostError, read_answer
from upslope.workers.links import shipping
from upslope.workers.links.process import ProcessLink

log = logging.getLogger("upslope")

MAX_SEEDS = 1000


def execute_seeds(config: Config, count: Any, progress: bool, on_iteration: OnIteration = None) -> list[Run]:
    train_one = functools.partial(execute, progress=False, on_iteration=on_iteration)
    with notices() if progress else contextlib.nullcontext():
        runs = _train_seeds(config, read_as("seeds", integer(1), count), train_one)
        log.info(_summary(runs))
    return runs


def _train_seeds(config: Config, count: int, train_one: Callable[[Config], Run]) -> list[Run]:
    """The runs of `count` seeds from the config's own upward, in `seed-N` folders. A signal leaves fewer."""
    options = config.options
    if options.ray or count > MAX_SEEDS:
        raise UsageError(f"seeds takes up to {MAX_SEEDS} seeds, on this machine's cores and not on Ray")
    if isinstance(config.env, str):
        lookup.registered_id(config.env) or lookup.find(config.env)  # a wrong name fails once, and at once
    configs = [
        config.with_options(seed=seed, out=options.out and Path(options.out, f"seed-{seed}"))
        for seed in range(options.seed, options.seed + count)
    ]
    for each in (config, *configs) if options.out and not options.resume else ():
        folder.check_unused(Path(str(each.options.out)))

    links = [ProcessLink() for _ in range(min(count, max(threads.count() // (options.workers or 1), 1)))]
    idle: queue.SimpleQueue[ProcessLink] = queue.SimpleQueue()
    log.info(
        "%s: %d seeds of %s steps, %d at a time", config.settings.name.upper(), count, f"{options.steps:,}", len(links)
    )

    def train(each: Config) -> Run | None:
        link = idle.get()
        try:
            if received:
                return None
            run: Run = read_answer(link.call(pickle.dumps(("call", (shipping.pack((train_one, each)),))), float("inf")))
        except WorkerLostError as error:
            raise RunError(f"the process of seed {each.options.seed} {error}") from None
        finally:
            idle.put(link)
        score = "no evaluation" if run.mean_return is None else f"return {figure(run.mean_return)}"
        log.info("  seed %d: %s. %s", each.options.seed, score, headline(run))
        return run

    with (
        signals.deferred() as received,
        futures.ThreadPoolExecutor(len(links)) as pool,
        contextlib.ExitStack() as stack,
    ):
        for link in links:
            idle.put(stack.enter_context(contextlib.closing(link)))
        running = pending = {pool.submit(train, each): None for each in configs}.keys()
        told = False
        while pending:
            done, pending = futures.wait(pending, 0.2, futures.FIRST_EXCEPTION)  # type: ignore[assignment]
            for future in done:
                future.result()
            if received and not told:  # each run then saves itself, as it would alone
                told = True
                for link in links:
                    link.terminate()
    runs = [run for future in running if (run := future.result())]
    for run in runs if received else ():
        run.stop_reason = received[0] if run.stop_reason == "terminated" else run.stop_reason
    if received and not any(run.stop_reason == received[0] for run in runs) and len(runs) < count:
        raise KeyboardInterrupt
    return runs


def _summary(runs: list[Run]) -> str:
    scores = [run.mean_return for run in runs if run.mean_return is not None]
    if not scores:
        return "No seed was evaluated."
    missing = f" {len(runs) - len(scores)} more had no final evaluation." if len(scores) < len(runs) else ""
    return f"Interquartile mean return {stats.of_seeds(scores)}.{missing}"
