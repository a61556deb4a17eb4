"""`upslope.imitate`: a run that learns from a teacher, not from rewards."""

from __future__ import annotations

import contextlib
import logging
import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

import tomli_w

from upslope.algorithms.base import ENTITY_NETWORK
from upslope.console import log_to_stderr
from upslope.envs.checks.findings import Findings
from upslope.envs.fit import check_fit
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import stats, visited
from upslope.evaluation.as_trained import check_teacher
from upslope.evaluation.controllers import NamedController, load_controller
from upslope.evaluation.scoring import Comparison, play, play_any
from upslope.formatting import format_duration
from upslope.imitation import logs
from upslope.imitation.trainer import ImitationTrainer
from upslope.interfaces import PLAIN, Metrics
from upslope.kernels import keys
from upslope.keywords import ImitateKeywords
from upslope.policy.core import PolicyCore
from upslope.policy.networks.mlp import tower_size
from upslope.policy.policy import Policy, core_of
from upslope.ram import check_ram
from upslope.settings import imitation
from upslope.settings.fields import refuse_unknown
from upslope.settings.options import Options
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf
from upslope.storage import run_folder
from upslope.training import entities
from upslope.training.config import Config
from upslope.training.history import History
from upslope.training.resolve import memory_for
from upslope.training.run import Run

log = logging.getLogger("upslope")

_POOR = 0.03  # a held-out error from which a lower return is worth acting on
_REMEMBERS = "A teacher that remembers needs --frame-stack or --recurrent."
_BY_PLACE = "With entities, the student cannot follow a teacher that remembers, or that goes by a row's place."
_INTRICATE = "An intricate one needs a wider --hidden, or more --steps and --updates."


def imitate(teacher: Any, env: Any, *, progress: bool = True, **keywords: Unpack[ImitateKeywords]) -> Run:
    """Fit a policy for `env` to a teacher. Pass the result's `policy` to `train` as `init` to improve on it.

    `teacher` is whatever `evaluate` takes, or a .csv or .npz file of recorded episodes. Every flag of
    `upslope imitate` is a keyword. The run's `metrics` have `held_out_error` and, unless the teacher is a recording,
    `teacher_return`. Nothing is written unless `out` is given.
    """
    options: dict[str, Any] = dict(keywords)
    refuse_unknown(options, (*imitation.SETTINGS, *imitation.OPTIONS), "imitate")
    given = {name: options.pop(name) for name in imitation.SETTINGS if name in options}
    run_options = Options(**imitation.DEFAULTS | options)
    config = Config(env, settings := imitation.Imitation.complete(**given), run_options)
    check_ram(100 * (config.options.eval_episodes or 0), "eval_episodes")
    recorded = isinstance(teacher, str | os.PathLike) and Path(teacher).suffix.lower() in logs.SUFFIXES
    if recorded and "steps" in options:
        raise UsageError("steps counts the times that a teacher is asked, and a recording cannot be asked")
    with log_to_stderr() if progress else contextlib.nullcontext(), contextlib.ExitStack() as stack:
        folder = None if config.options.out is None else run_folder.RunFolder(Path(config.options.out), stack)
        if folder:
            run_folder.check_unused(folder.path)
        stack.enter_context(Findings(interleaved=False))
        task = stack.enter_context(contextlib.closing(Task(env, config.options, settings.max_episode_steps)))
        if rows := entities.rows_of(run_options, task.observation_space, None):
            config = config.with_settings(**ENTITY_NETWORK | given)
            entities.check_settings("imitate", PLAIN, config.settings, run_options, task.observation_space, rows)
        elif not given.get("recurrent"):  # training it further will need this
            config = config.with_settings(**memory_for(run_options) | given)
        settings = cast(imitation.Imitation, config.settings)
        who = None if recorded else _asked(teacher, task, config.options)
        skipped = config.options.skip_check or ()
        spaces = task.observation_space, task.action_space
        recording = logs.read(Path(teacher), *spaces, skipped, task.names) if recorded else None
        policy = _student(config, task, rows, len(recording.obs) if recording else config.options.steps)
        history = History(config.options.steps)
        run, teaching = (
            Run(Policy(policy), settings, history, "compiled", "gymnasium"),
            ImitationTrainer(policy, settings, config.options.seed, history),
        )
        log.info("Imitating %s on %s, seed %d", who.name if who else teacher, task.name, config.options.seed)
        history.stopwatch.start()
        if recording:
            teaching.study(recording)
        elif who:
            teaching.ask(who, task, config.options.steps)
        run.stop_reason, policy.origin = "steps", replace(policy.origin, steps=run.steps)
        if folder:  # before evaluation, which may be slow enough to be interrupted
            folder.claim()
            run_folder.check_unused(folder.path)  # another run may have got there meanwhile
            folder.begin(_config_text(config), run.history)
            for name in (run_folder.POLICY, run_folder.BEST):
                folder.save(policy, name)
            run.out = folder.path
        row = history.log(_evaluate(run, who, task, config.options, folder))
        history.stopwatch.stop()
        if folder:
            folder.log(row)
        log.info(_summary(run))
    return run


def _asked(teacher: Any, task: Task, options: Options) -> NamedController:
    who = load_controller(teacher)
    if who.is_random:
        raise UsageError("there is nothing to learn from random actions: upslope train starts from those")
    check_teacher(who, task, options)
    if isinstance(who.controller, PolicyCore):
        check_fit(who.controller, task)
    return who


def _student(config: Config, task: Task, rows: Leaf | None, steps: int) -> PolicyCore:
    """Its critic says zero everywhere, until training fits it."""
    settings, width, outputs = (
        config.settings,
        config.settings.memory()["recurrent"] or 0,
        Actions(task.action_space).n_outputs,
    )
    features = settings.frame_stack * (Observations(task.observation_space).size + outputs)
    weights = tower_size([features + width, *settings.hidden, outputs]) + 3 * width * (features + width)
    check_ram(64 * weights, "hidden, recurrent or frame_stack")
    check_ram(steps * (12 * features + 100), "steps or frame_stack")
    network = {"critic": True, "hidden": settings.hidden, "activation": settings.activation} | config.settings.memory()
    network |= {"rate_limit": config.options.rate_limit, "entities": rows and entities.described(task, rows)}
    policy = PolicyCore(task.observation_space, task.action_space, network)
    check_fit(policy, task)
    policy.mlp.initialize(keys.fold(config.options.seed, keys.WEIGHTS))
    policy.weights[policy.mlp.last_layer("critic")] = 0
    policy.origin = replace(config.origin(), **task.labels)
    return policy


def _config_text(config: Config) -> str:
    kept = ("algorithm", "env", "needed_again", *imitation.SETTINGS, *imitation.OPTIONS)
    return tomli_w.dumps({name: value for name, value in tomllib.loads(config.to_toml()).items() if name in kept})


def _evaluate(
    run: Run, teacher: NamedController | None, task: Task, options: Options, folder: run_folder.RunFolder | None
) -> Metrics:
    """On the episodes of `upslope eval`, which the student has not seen."""
    if not options.eval_episodes:
        return {}
    key, theirs = keys.fold(options.seed, keys.EVALUATION), []
    with contextlib.closing(task.open_real(1)) as envs:
        own = play(core_of(run.policy), kept := visited.VisitedEnvs(envs), task, key, options.eval_episodes)
    visited.save(folder, kept.visited(core_of(run.policy)))
    if teacher:
        with contextlib.closing(task.open_real(1)) as envs:
            theirs.append(play_any(teacher, envs, task, key, options.eval_episodes))
    run.evaluation = Comparison(**vars(own), name="the student", against={"teacher": theirs[0]}) if theirs else own
    run.best_return = own.mean_return
    return {"eval_return": own.mean_return} | ({"teacher_return": theirs[0].mean_return} if theirs else {})


def _summary(run: Run) -> str:
    lines, result = [f"Finished after {run.steps:,} steps in {format_duration(run.seconds)}"], run.evaluation
    lines += [f"  return   {stats.of_episodes(result.returns)}"] if result else []
    verdict = []
    if isinstance(result, Comparison):
        teacher = result.against["teacher"]
        lines.append(f"  teacher  {stats.of_episodes(teacher.returns)}")
        gap = result.minus(teacher)
        verdict = [stats.of_pairs("The student", "its teacher", gap).replace("tell The", "tell the")]
        if max(gap.interval or [gap.mean]) < 0 and run.metrics["held_out_error"] > _POOR:
            verdict.append(f"{_BY_PLACE if core_of(run.policy).entities else _REMEMBERS} {_INTRICATE}")
    return "\n".join(lines + ([f"  saved    {run.out}"] if run.out else []) + verdict)
