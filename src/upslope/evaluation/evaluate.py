"""`upslope.evaluate`: controllers side by side, on the same episodes."""

from __future__ import annotations

import contextlib
import logging
import os
from pathlib import Path
from typing import Any, cast

from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.checks.findings import Findings
from upslope.envs.checks.randomness import ADVICE
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation import as_trained, certificate
from upslope.evaluation import video as filming
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.field import check_plays, line_up
from upslope.evaluation.recording import writing
from upslope.evaluation.recording.recorded_envs import RecordedEnvs
from upslope.evaluation.recording.worst_episodes import WorstEpisodes
from upslope.evaluation.scoring import Comparison, Evaluation, play_any
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.ram import check_ram
from upslope.settings import disturbances
from upslope.settings.fields import boolean, integer, read_as
from upslope.settings.options import EnvOptions

log = logging.getLogger("upslope")


class _Default(int):
    """A number that the caller did not give."""


_EPISODES = _Default(100)


def evaluate(
    policy: Any,
    env: Any = None,
    episodes: int = _EPISODES,
    seed: int = 0,
    *,
    env_kwargs: Any = None,
    wrapper: Any = None,
    model: Any = None,
    max_episode_steps: int | None = None,
    video: str | os.PathLike[str] | None = None,
    sample: bool = False,
    env_schedule: Any = None,
    skip_check: Any = None,
    against: Any = None,
    vary: Any = None,
    sensor_noise: Any = None,
    delay: Any = None,
    require: Any = None,
    record: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Play `episodes` episodes in the real Gymnasium environment: greedy, or with `sample` as in training.

    `policy` is a policy, its file or a run folder; a function of the observation, or an object with `predict`;
    or "random". A function with a `mask` parameter is given the mask, and an object's `reset` is called before
    each episode. `env` defaults to the one that the first policy's run was evaluated on.

    `against` lists others to play the same episodes, or maps names to them. The result then has theirs in `against`.
    `record` names a .csv, .npz or .html file for every step, and `video` an .mp4 or .gif for the first episode.

    `vary`, `sensor_noise` and `delay` default to those of that run too. `()`, 0 and 0 turn them off.
    With `require`, the result has a verdict on each in `requirements`. Unless `episodes` is given, a pilot chooses it.
    """
    asked = episodes is not _EPISODES
    episodes, seed = read_as("episodes", integer(1), episodes), read_as("seed", integer(0), seed)
    check_ram(100 * episodes, "episodes")
    given = EnvOptions(
        env_kwargs=env_kwargs,
        wrapper=wrapper,
        env_schedule=env_schedule,
        vary=vary,
        sensor_noise=sensor_noise,
        delay=delay,
        require=require,
        skip_check=skip_check,
    )
    field, lead, setups = line_up(policy, model, against, Setup(env, given, max_episode_steps))
    common, key, sample = setups[lead.name], keys.fold(seed, keys.EVALUATION), read_as("sample", boolean, sample)
    if sample and not all(who.controller.samples for who in field if isinstance(who.controller, PolicyCore)):
        raise UsageError("evolution strategies train only the greedy action, so there is no distribution to sample")
    _tell_if_nominal(lead, common.options)
    total = episodes * len(field)
    only_worst = bool(given.require) and record is not None and Path(record).suffix.lower() == ".html"

    if video is not None:
        filming.prepare(Path(video))
        with contextlib.closing(Task(*setups[field[0].name], render=True)) as task:
            _check(field[0], lead, task, common.options, record, total)
            with contextlib.closing(filming.VideoEnvs(task, Path(video))) as filmed:
                play_any(field[0], cast(RealEnvs, filmed), task, key, 1, sample)
                filmed.keep()

    results, tapes, opened, pilot = {}, dict[str, RecordedEnvs](), dict[Task, RealEnvs](), None
    with Findings(interleaved=False), contextlib.ExitStack() as stack:
        shared, tasks = stack.enter_context(contextlib.closing(Task(*common))), {}
        for who in field:
            setup = setups[who.name]
            task = tasks[who.name] = (
                shared if setup is common else stack.enter_context(contextlib.closing(Task(*setup)))
            )
            _check(who, lead, task, common.options, record, total)
            if record is not None and task.spec[:2] != shared.spec[:2]:
                raise UsageError(f"the wrappers of {who.name} give it other spaces, so it needs a recording of its own")
        for who in field:
            task = tasks[who.name]
            with contextlib.ExitStack() as playing:
                # No two copies are alike if making one draws from `random`.
                only_one = "random" in task.source.generators.making_draws
                if not (only_one and task in opened):
                    opened[task] = (stack if only_one else playing).enter_context(contextlib.closing(task.open_real(1)))
                envs = opened[task]
                if given.require and not asked and who is field[0]:
                    pilot = certificate.run_pilot(
                        certificate.series(who, envs, task, keys.fold(seed, certificate.PILOT), sample)
                    )
                    episodes = certificate.episodes_after(pilot.figures if pilot else {})
                if only_worst:
                    tapes[who.name] = WorstEpisodes(envs, task, tapes.get(field[0].name))
                elif record is not None or len(field) > 1:
                    tapes[who.name] = RecordedEnvs(envs, task, record is not None, episodes * len(field))
                played = cast(RealEnvs, tapes.get(who.name, envs))
                if pilot and who is field[0]:
                    result = certificate.run_test(certificate.series(who, played, task, key, sample), episodes, task)
                else:
                    result = play_any(who, played, task, key, episodes, sample)
            results[who.name] = certificate.judged(result, who, task, pilot if who is field[0] else None)
    if record is not None:
        writing.write(Path(record), shared, {name: tape.table() for name, tape in tapes.items()}, results)
    if any(tape.starts != tapes[lead.name].starts for name, tape in tapes.items() if tasks[name] is shared):
        log.warning("One seed began differently for two controllers, so their episodes are not the same. %s", ADVICE)
    first = results.pop(field[0].name)
    return Comparison(**vars(first), name=field[0].name, against=results) if results else first


def _tell_if_nominal(lead: NamedController, options: EnvOptions) -> None:
    """An environment that is not named as the run's was gets none of its options."""
    trained = as_trained.conditions(lead)
    left_out: dict[str, Any] = {
        name: getattr(trained, name) for name in disturbances.NAMES if getattr(options, name) is None
    }
    if flags := disturbances.as_flags(EnvOptions(**left_out)):
        log.warning("Playing without%s, which %s was trained under.", flags, lead.name)


def _check(
    who: NamedController, lead: NamedController, task: Task, options: EnvOptions, record: Any, episodes: int
) -> None:
    check_plays(who, lead, task, options)
    if record is not None:
        writing.prepare(Path(record), task, episodes)
