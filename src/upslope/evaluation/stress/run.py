"""`upslope.stress`."""

from __future__ import annotations

import contextlib
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from upslope.envs.checks.findings import Findings
from upslope.envs.checks.info_names import check_figures
from upslope.envs.disturbances import MASKS_AND_DELAY
from upslope.envs.fit import check_noise
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import as_trained
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.field import Field, line_up
from upslope.evaluation.scoring import play_any
from upslope.evaluation.stress import page, sweeps
from upslope.evaluation.stress.playing import Bench, sets_of
from upslope.evaluation.stress.result import StressTest
from upslope.kernels import keys
from upslope.ram import check_ram
from upslope.settings.disturbances import ranges
from upslope.settings.fields import integer, read_as
from upslope.settings.options import EnvOptions
from upslope.storage import outputs

log = logging.getLogger("upslope")

_KIND = "stress test"


def stress(
    policy: Any,
    env: Any = None,
    episodes: int = 100,
    seed: int = 0,
    *,
    against: Any = None,
    vary: Any = None,
    sensor_noise: Any = None,
    delay: Any = None,
    require: Any = None,
    out: str | os.PathLike[str] | None = None,
    env_kwargs: Any = None,
    wrapper: Any = None,
    model: Any = None,
    max_episode_steps: int | None = None,
    env_schedule: Any = None,
    skip_check: Any = None,
) -> StressTest:
    """Move one thing at a time from the nominal case, and play `policy` and those it is `against` on shared episodes.

    `vary`, `sensor_noise` and `delay` say how far to go. With none of them, it tries two steps more delay than the
    policy trained with, noise in proportion to each feature's spread, and beyond each range that it trained on.
    `out` names an .html page to draw. The rest is as for `evaluate`, but `require` defaults to the policy's own.
    """
    episodes, seed = read_as("episodes", integer(2), episodes), read_as("seed", integer(0), seed)
    check_ram(10_000 * episodes, "episodes")
    asked = EnvOptions(vary=vary, sensor_noise=sensor_noise, delay=delay)
    given = EnvOptions(
        env_kwargs=env_kwargs, wrapper=wrapper, env_schedule=env_schedule, require=require, skip_check=skip_check
    )
    if out is not None:
        if Path(out).suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"out: a stress test is drawn as an .html file, not {Path(out).name}")
        outputs.claim(Path(out), _KIND)
    field, key = line_up(policy, model, against, Setup(env, given, max_episode_steps)), keys.fold(seed, keys.EVALUATION)
    trained = as_trained.conditions(field.players[0])
    usual = not (asked.vary or asked.sensor_noise or asked.delay)
    with Findings(interleaved=False):
        common, moved = field.setups[field.lead.name], ranges(asked.vary)
        schedules = tuple(each for each in common.options.env_schedule or () if each.partition("=")[0] not in moved)
        field = _changed(field, env_schedule=given.env_schedule or schedules, vary=None)
        if not given.require and trained.require and _applies(field, require=trained.require):
            field = _changed(field, require=trained.require)
        ranged = (
            {"vary": trained.vary} if usual and trained.vary and _applies(field, vary=trained.vary) else asked.given()
        )
        with contextlib.closing(Task(*_changed(field, **ranged).setups[field.lead.name])) as task:
            varied = task.source.varied  # making it refuses what cannot be moved
            for rows in sets_of(field):
                check_noise(asked.sensor_noise, task.observation_space, rows)
        field = _changed(field, skip_check=(*(common.options.skip_check or ()), "vary"))  # their ends did differ
        bench = Bench(field, lambda who, envs, task: play_any(who, envs, task, key, episodes))
        if any(asked.delay or ()) and not bench.takes_delay:
            raise UsageError(MASKS_AND_DELAY)
        plan = bench.usual_sweeps(trained) if usual else []
        plan += [sweeps.of_delays(asked.delay, trained.delay)] if asked.delay else []
        plan += [sweeps.of_given_noise(asked.sensor_noise, trained.sensor_noise)] if asked.sensor_noise else []
        plan += [sweeps.of_parameter(each, ranges(trained.vary).get(each.name), not usual) for each in varied]
        if not any(changes for sweep in plan for changes in sweep.cases.values()):
            why = f"neither delay nor noise applies to {bench.name}" if usual else "that is the nominal case alone"
            raise UsageError(f"there is nothing to move, since {why}: name a range, as with --vary mass=1:3")
        swept = []
        for sweep in plan:
            log.info("Playing %s.", sweep.label(*sweep.cases))
            swept.append(bench.run(sweep))
    test = StressTest(bench.nominal, swept, trained)
    if out is not None:
        outputs.write(Path(out), _KIND, outputs.as_page(page.render(bench.name, test, swept, episodes)))
    return test


def _applies(field: Field, **options: Any) -> bool:
    """Whether what a policy trained under can be had in this environment, which may be another."""
    try:
        with contextlib.closing(Task(*_changed(field, **options).setups[field.lead.name])) as task:
            check_figures(task)
    except UsageError as error:
        log.warning("Leaving out the policy's own --%s, since: %s", *options, error)
        return False
    return True


def _changed(field: Field, **options: Any) -> Field:
    setups = {name: each._replace(options=replace(each.options, **options)) for name, each in field.setups.items()}
    return field._replace(setups=setups)
