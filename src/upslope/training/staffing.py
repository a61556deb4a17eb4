"""Choosing and starting a run's workers."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable

from upslope.engines.compiled.lanes import LANES
from upslope.envs import lookup
from upslope.envs.checks.findings import Findings
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.interfaces import Array, Rollouts, Workers
from upslope.jit import threads
from upslope.memory import check_memory
from upslope.policy.policy import Policy
from upslope.settings.options import EnvOptions
from upslope.training.config import Config
from upslope.workers import pool
from upslope.workers.episode_log import EpisodeLog, tell_of_restarts
from upslope.workers.links import shipping
from upslope.workers.links.process import ProcessLink
from upslope.workers.links.ray import Cluster
from upslope.workers.solo import Solo
from upslope.workers.worker import Worker

log = logging.getLogger("upslope")

_PROCESS_BYTES = 100e6


def most_workers(config: Config, task: Task) -> int:
    """How many workers this run could keep busy; none if its environments cannot be shared out."""
    job = config.needs.job
    return 0 if task.fixed_count else job.n_envs if isinstance(job, Rollouts) else job.members


def hire(
    config: Config, task: Task, policy: Policy, episodes: EpisodeLog | None, steered: Array, stack: contextlib.ExitStack
) -> Workers:
    job, options = config.needs.job, config.options
    stack.enter_context(Findings(interleaved=isinstance(job, Rollouts) or task.vector))
    if options.workers is None and options.ray is None:
        share = range(job.n_envs * task.agents if isinstance(job, Rollouts) else task.players)
        worker = Worker(task, policy, job, options.seed, share, episodes.episodes(share) if episodes else [], steered)
        tell_of_restarts(worker.restarts, len(share))
        return stack.enter_context(contextlib.closing(Solo(worker, episodes if options.out else None)))

    if not (most := most_workers(config, task)):
        raise UsageError("workers make their own environments: pass an id, or a function that makes a single one")
    count, where = min(options.workers or threads.count(), most), "local processes"
    if options.ray in (None, "local"):
        check_memory(count * _PROCESS_BYTES, "workers")
    source = task.source
    made_by = EnvOptions(env_kwargs=source.kwargs, wrapper=tuple(source.wrappers), env_schedule=source.schedule)
    env = config.env if source.id else lookup.resolved(config.env)
    spaces = task.observation_space, task.action_space
    parcel = shipping.pack(((env, made_by, source.limit, options.env_backend), spaces, policy, job, options.seed))

    launch: Callable[[bool], pool.Link] = ProcessLink
    if options.ray:
        cluster = Cluster(options.ray, count, stack)
        count, where, launch = min(options.workers or cluster.cpus, most), f"Ray actors, {options.ray}", cluster.launch
        if count > cluster.cpus:
            log.warning("The cluster has %d CPUs for %d workers; waiting for it to grow.", cluster.cpus, count)
    log.info("  workers  %d (%s%s)", count, where, "" if count >= (options.workers or 0) else "; it can use no more")

    copies, rows = (job.n_envs, task.agents) if isinstance(job, Rollouts) else (count * task.players, 1)
    shares = [range(share.start * rows, share.stop * rows) for share in pool.shares(copies, count)]
    grain = LANES if task.backend == "native" else task.players
    limits = {"timeout": options.worker_timeout, "max_restarts": options.max_restarts, "grain": grain}
    workers = pool.Pool(launch, parcel, policy, shares, episodes, steered, **limits)  # type: ignore[arg-type]
    stack.callback(workers.close)
    workers.start()
    return workers
