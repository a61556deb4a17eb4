"""The winner among several seeds, which their folder then holds as its policy."""

from __future__ import annotations

import contextlib
import logging
import math
import os
from pathlib import Path

from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError, UsageError
from upslope.evaluation import stats
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.requirements import explained, violation
from upslope.evaluation.scoring import play
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.policy.policy import core_of
from upslope.settings.search import BEST_CONFIG
from upslope.storage import run_folder
from upslope.training.request import Request
from upslope.training.run import Run
from upslope.workers.job_pool import JobPool

log = logging.getLogger("upslope")

_SHARED = -1  # what the first seed is folded with; no run plays these episodes


def named_in(path: Path) -> int | None:
    """The seed whose policy a folder of seeds holds."""
    with contextlib.suppress(UsageError):
        if (path / BEST_CONFIG).is_file() and not _is_taken(path, run_folder.CONFIG, run_folder.JOURNAL):
            seed = run_folder.read_config(path / BEST_CONFIG).get("seed")
            return seed if isinstance(seed, int) and (path / f"seed-{seed}").is_dir() else None
    return None


def name_winner(request: Request, runs: dict[int, Run], pool: JobPool) -> None:
    """It is chosen on episodes that all play, so its own final evaluation is still a fair report of it."""
    out, options = Path(str(request.options.out)), request.options
    scored = {seed: run.evaluation for seed, run in sorted(runs.items()) if run.evaluation}
    if not scored or (named_in(out) is None and _is_taken(out, BEST_CONFIG, run_folder.JOURNAL, *run_folder.NAMES)):
        return
    setup = Setup(*options.for_evaluation(request.env), request.max_episode_steps)
    series = keys.fold(options.seed, _SHARED), min(len(result.returns) for result in scored.values())
    playing = {seed: pool.submit(_score, (core_of(runs[seed].policy), setup, *series)) for seed in scored}
    seed = max(playing, key=lambda seed: playing[seed].result())
    with contextlib.ExitStack() as stack:
        (folder := run_folder.RunFolder(out, stack)).claim()
        for name, source in ((BEST_CONFIG, run_folder.CONFIG), (run_folder.POLICY, run_folder.POLICY)):
            folder.write(name, (out / f"seed-{seed}" / source).read_bytes())
    log.info(
        "Seed %d is the winner, and the policy of %s: return %s.", seed, out, stats.of_episodes(scored[seed].returns)
    )
    for each in scored[seed].requirements:
        log.info("%s", explained(each))


def _is_taken(path: Path, *names: str) -> bool:
    return any(os.path.lexists(path / name) for name in names)


def _score(job: tuple[PolicyCore, Setup, int, int]) -> tuple[float, float]:
    policy, setup, key, episodes = job
    with quietly(), contextlib.closing(Task(*setup)) as task, contextlib.closing(task.open_real(1)) as envs:
        try:
            result = play(policy, envs, task, key, episodes)
        except EndlessEpisodeError:
            return -math.inf, -math.inf
    return -violation(result.figures), result.mean_return
