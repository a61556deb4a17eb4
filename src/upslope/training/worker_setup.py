"""Choosing and starting a run's workers."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable
from typing import Any

from upslope.compiler.refusal import RefusalError
from upslope.engines.compiled.lanes import LANES
from upslope.envs.checks.env_checker import step_seconds
from upslope.envs.checks.findings import Findings
from upslope.envs.checks.random_play import are_separate
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.parallel import Score
from upslope.evaluation.periodic import FEWEST
from upslope.interfaces import Array, Episodes, Job, Rollouts, Workers
from upslope.jit import threads
from upslope.policy.core import PolicyCore
from upslope.policy.networks.mlp import MlpNetwork
from upslope.ram import check_ram
from upslope.training.config import Config
from upslope.workers import remote
from upslope.workers.absences import GameWorkers
from upslope.workers.connections import serialization
from upslope.workers.connections.process import ProcessConnection
from upslope.workers.connections.ray import Cluster
from upslope.workers.episode_log import EpisodeLog, tell_of_restarts
from upslope.workers.local import LocalWorkers
from upslope.workers.worker import Worker

log = logging.getLogger("upslope")

_PROCESS_BYTES = 100e6
# What a worker costs in each iteration, and to start; and a step so quick that sending it costs as much.
_MESSAGE_SECONDS, _START_SECONDS, _LEAST_STEP_SECONDS = 1.2e-3, 2.0, 1.5e-5
_USUAL_LENGTH = 100  # of an episode with no stated limit


def max_workers(config: Config, task: Task) -> int:
    """How many workers this run could keep busy; none if its environments cannot be shared out."""
    job = config.needs.job
    return 0 if task.fixed_count else job.n_envs if isinstance(job, Rollouts) else job.members


def auto_worker_count(config: Config, task: Task) -> int | None:
    """How many workers would repay their messages and their start, going by a few steps that are timed."""
    job, most = config.needs.job, min(max_workers(config, task), threads.count())
    if most < 2 or task.backend != "gymnasium":  # the others have threads of their own
        return None
    seconds = step_seconds(task)
    steps = (
        job.n_envs * task.agents * job.n_steps
        if isinstance(job, Rollouts)
        else job.members * (task.limit or _USUAL_LENGTH)
    )
    count = min(most, math.isqrt(int(steps * seconds / _MESSAGE_SECONDS)))  # see docs/scaling.md
    pays = count > 1 and seconds > _LEAST_STEP_SECONDS and config.options.steps * seconds / 2 > 2 * _START_SECONDS
    if not pays:
        log.info("  workers  none (a step takes %s, so they would not pay)", f"{1000 * seconds:.2g} ms")
    return count if pays else None


def _payload(task: Task, backend: str, policy: PolicyCore, job: Job, seed: int, skipped: tuple[str, ...] = ()) -> bytes:
    spaces = task.observation_space, task.action_space
    env, options, limit = task.source.recipe()
    options = dataclasses.replace(options, skip_check=(*task.source.skipped, *skipped) or None)
    return serialization.pack(((env, options, limit, backend), spaces, policy, job, seed))


def evaluation_pool(
    config: Config, task: Task, policy: PolicyCore, stack: contextlib.ExitStack
) -> Callable[[], Score] | None:
    """How to start processes for evaluation, in a run with workers. Those may be unable to hold one more simulator.

    Only an MLP is sure to give the same bits in any process.
    """
    options = config.options
    episodes = FEWEST if options.eval_episodes is None else options.eval_episodes
    count = min(threads.count() if options.ray else int(options.workers or 0), episodes)
    if count < 2 or task.vector or not task.copyable or not isinstance(policy.actor, MlpNetwork):
        return None

    def start() -> Score:
        payload = _payload(task, "gymnasium", policy, Episodes(episodes, False), options.seed, ("precision",))
        limits: dict[str, Any] = {"timeout": options.worker_timeout, "max_restarts": options.max_restarts, "grain": 1}
        workers = remote.RemoteWorkers(
            ProcessConnection, payload, policy, remote.shares(count, count), None, task.end_values(), **limits
        )
        stack.callback(workers.close)
        return workers.score

    return start


def start_workers(
    config: Config,
    task: Task,
    policy: PolicyCore,
    episodes: EpisodeLog | None,
    scheduled: Array,
    stack: contextlib.ExitStack,
) -> Workers:
    findings = stack.enter_context(Findings(interleaved=isinstance(config.needs.job, Rollouts) or task.vector))
    findings.sharing.is_harmless = lambda: are_separate(task)
    workers = _start(config, task, policy, episodes, scheduled, stack)
    return GameWorkers(workers, episodes.absences) if task.multi_agent and episodes else workers


def _start(
    config: Config,
    task: Task,
    policy: PolicyCore,
    episodes: EpisodeLog | None,
    scheduled: Array,
    stack: contextlib.ExitStack,
) -> Workers:
    job, options = config.needs.job, config.options
    if options.workers is None and options.ray is None:
        share = range(job.n_envs * task.agents if isinstance(job, Rollouts) else task.players)
        worker = Worker(task, policy, job, options.seed, share, episodes.episodes(share) if episodes else [], scheduled)
        tell_of_restarts(worker.restarts, len(share))
        logged = options.out or (task.compiled and options.env_backend == "auto")  # which may go on in Python
        return stack.enter_context(contextlib.closing(LocalWorkers(worker, episodes if logged else None)))

    if not (most := max_workers(config, task)):
        raise UsageError("workers make their own environments: pass an id, or a function that makes a single one")
    asked = int(options.workers or 0)
    count, where = min(asked or threads.count(), most), "local processes"
    if options.ray in (None, "local"):
        check_ram(count * _PROCESS_BYTES, "workers")
    payload = _payload(task, "native" if task.compiled else options.env_backend, policy, job, options.seed)

    launch: Callable[[bool], remote.Connection] = ProcessConnection
    if options.ray:
        cluster = Cluster(options.ray, count, stack)
        count, where, launch = min(asked or cluster.cpus, most), f"Ray actors, {options.ray}", cluster.launch
        if count > cluster.cpus:
            log.warning("The cluster has %d CPUs for %d workers; waiting for it to grow.", cluster.cpus, count)
    log.info("  workers  %d (%s%s)", count, where, "" if count >= asked else "; it can use no more")

    copies, rows = (job.n_envs, task.agents) if isinstance(job, Rollouts) else (count * task.players, 1)
    shares = [range(share.start * rows, share.stop * rows) for share in remote.shares(copies, count)]
    grain = LANES if task.backend == "native" else task.players
    limits: dict[str, Any] = {"timeout": options.worker_timeout, "max_restarts": options.max_restarts, "grain": grain}
    workers = remote.RemoteWorkers(launch, payload, policy, shares, episodes, scheduled, **limits)
    stack.callback(workers.close)
    workers.recordings = task.compiled.branches.waiting if task.compiled else []
    try:
        workers.start()
    except RefusalError as refusal:  # as for a class in a notebook. Workers never change a result, and Python might.
        if options.env_backend != "auto":
            raise
        log.warning("Workers cannot compile the class (%s), so it trains without them.", refusal.reason)
        return _start(config.with_options(workers=None, ray=None), task, policy, episodes, scheduled, stack)
    return workers
