"""A search over the parameters of the user's own controller. A run plays one set of episodes, and trains nothing."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
from collections.abc import Callable, Hashable, Mapping
from concurrent import futures
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from upslope.envs import lookup
from upslope.envs.checks.findings import Findings
from upslope.envs.checks.info_names import check_figures
from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import RunError, UsageError, did_you_mean
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.controllers import NamedController, find_rule, with_parameters
from upslope.evaluation.requirements import violation
from upslope.evaluation.scoring import play_any
from upslope.jit.clock import clock
from upslope.kernels import keys
from upslope.search.results import TrialResult
from upslope.search.trial import TrialOutput
from upslope.settings import disturbances
from upslope.settings.fields import integer, number, optional, read_as, refuse_unknown
from upslope.settings.literals import literal, with_arguments
from upslope.settings.options import Options
from upslope.settings.private import with_digests
from upslope.settings.ranges import Range, range_of
from upslope.settings.search import RULE_OPTIONS, SearchOptions
from upslope.workers.job_pool import JobPool

_SET_STEPS, _SET_EPISODES = 2000, (2, 100)  # a set of episodes has about so many steps
_UNDER_REQUIREMENTS = 40  # episodes at least, to see the tail of a figure
_LASTING = 25  # times as long, at most, under better parameters
_TRIALS_EACH = 40  # for each parameter, and as many again
_SHARED = -1  # what the seed is folded with for the trials' episodes


class TunedRule:
    """The user's controller with its parameters set. It is called, or its `predict` is, as the original is."""

    def __init__(self, rule: Any, parameters: dict[str, Any]) -> None:
        self.controller, self._shown = with_parameters(rule, parameters), spelt_call(_name(rule), parameters)
        self.predict = getattr(self.controller, "predict", self.controller)
        self.__name__ = f"tuned {_name(rule)}"
        if hasattr(self.controller, "reset"):
            self.reset = self.controller.reset

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.predict(*args, **keywords)

    def __repr__(self) -> str:
        return self._shown


def spelt_call(name: str, parameters: dict[str, Any]) -> str:
    """As `eval`, `imitate` and `--against` take it."""
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in parameters.items())})"


class RulePlan:
    """Making one checks all the input, and plays one episode with the rule as it was given."""

    lag = 8

    def __init__(self, env: Any, rule: Any, flags: Mapping[str, Any]) -> None:
        own = SearchOptions.names()
        refuse_unknown(flags, [*own, *RULE_OPTIONS, "max_episode_steps"], "a rule's search")
        self.options = SearchOptions(**{name: flags[name] for name in own if name in flags})
        self.run_options = options = Options(**{name: flags[name] for name in RULE_OPTIONS if name in flags})
        self.seed, self.max_restarts = options.seed, options.max_restarts
        limit = read_as("max_episode_steps", optional(integer(1)), flags.get("max_episode_steps"))
        if options.eval_episodes == 0:
            raise UsageError("eval_episodes: a search scores its trials by them, so it needs at least 1")

        self.rule, self._held = _unbound(rule)
        self.name = with_arguments(rule)[0] if isinstance(rule, str) else _name(self.rule)
        self._read_ranges(self.options.search or {})
        if not (self.options.trials or self.options.tune_seconds):
            self.options = replace(self.options, trials=_TRIALS_EACH * (len(self.ranges) + 1))

        self.setup = Setup(lookup.portable(env), options, limit)
        with Findings(interleaved=False), contextlib.closing(Task(*self.setup)) as task:
            self.task_name, self._spaces = task.name, f"{task.observation_space} to {task.action_space}"
            check_figures(task)
            with contextlib.closing(task.open_real(1)) as envs:
                who = NamedController(self.name, self.tuned(self.first), {})
                (self.first_length,) = play_any(who, envs, task, keys.fold(self.seed, _SHARED), 1).lengths
            self.length = min(
                task.limit or self.first_length, _LASTING * self.first_length
            )  # of a tuned rule's episode
        fewest = _UNDER_REQUIREMENTS if options.require else _SET_EPISODES[0]
        self.episodes = options.eval_episodes or int(np.clip(_SET_STEPS // self.length, fewest, _SET_EPISODES[1]))

    def tuned(self, values: dict[str, Any]) -> TunedRule:
        return TunedRule(self.rule, self._held | values)

    def spelt(self, values: dict[str, Any]) -> str:
        return spelt_call(self.name, self._held | values)

    def settings_of(self, result: TrialResult) -> Hashable:
        return tuple(result.values.values())

    def submit(self, pool: JobPool, order: TrialResult) -> futures.Future[TrialOutput]:
        """All trials play the same set. Later stages give each run a seed, which names its set."""
        key = keys.fold(self.seed if order.stage == "trial" else order.seed, _SHARED)
        make = functools.partial(TunedRule, self.rule, self._held | order.values)
        return pool.submit(_play, _Job(self.setup, self.name, make, key, self.episodes, order.stage == "verdict"))

    def about(self) -> dict[str, Any]:
        """All that must be the same for a search to go on."""
        options = self.run_options
        about = {"algorithm": "rule", "rule": _name(self.rule), "name": self.task_name, "spaces": self._spaces}
        about |= {"seed": self.seed, "episodes": self.episodes, "max_episode_steps": self.setup.limit}  # type: ignore[dict-item]
        about |= {"search": " ".join(f"{name}={each}" for name, each in self.ranges.items())}
        given = {"start": self._held | self.first, "env_kwargs": options.env_kwargs, "wrapper": options.wrapper}
        given |= {name: value for name in (*disturbances.NAMES, "require") if (value := getattr(options, name))}
        return with_digests(json.loads(json.dumps(about | given, default=_name)))

    def _read_ranges(self, asked: dict[str, Any]) -> None:
        signature = inspect.signature(self.rule)
        every = list(signature.parameters.values())[0 if inspect.isclass(self.rule) else 1 :]
        named = {each.name: each for each in every if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
        if not asked:
            example = f"{next(iter(named), 'kp')}=LOW:HIGH"
            raise UsageError(f"say which of the parameters of {self.name} to tune, as in --search {example}")
        for name in (name for name in asked if name not in named and not takes_any):
            has = f"It has {', '.join(named)}." if named else "Write it as rule(obs, kp=1.0), or as a class."
            raise UsageError(f"{self.name} has no parameter {name!r}.{did_you_mean(name, named)} {has}")
        self.ranges = {name: _read_range(name, named.get(name), each) for name, each in asked.items()}
        defaults = {name: each.default for name, each in named.items()} | self._held
        known = {name: value for name in asked if _is_plain(value := defaults.get(name, inspect.Parameter.empty))}
        self.first = {name: known.get(name, each.at(0.5)) for name, each in self.ranges.items()}
        self.baseline = "the rule as given" if known else "the middle of the ranges"


def _unbound(rule: Any) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The class or function, and the parameters that are set already."""
    rule, held = find_rule(rule) if isinstance(rule, str) else (rule, {})
    if isinstance(rule, functools.partial) and not rule.args:
        rule, held = rule.func, rule.keywords | held
    if not (inspect.isclass(rule) or inspect.isroutine(rule)):
        raise UsageError(f"to tune a {type(rule).__name__}, pass its class, or a function such as rule(obs, kp=1.0)")
    return rule, held


def _name(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__))


def _is_plain(value: Any) -> bool:
    return isinstance(value, int | float | str | None)


def _read_range(name: str, parameter: inspect.Parameter | None, given: Any) -> Range:
    """A default of 1 may well mean 1.0, so a span holds whole numbers only where the parameter is declared `int`."""
    whole = parameter is not None and parameter.annotation in (int, "int")

    def end(value: Any) -> Any:
        return read_as(name, integer(-(2**63)) if whole else number(), value)

    def choice(value: Any) -> Any:
        if isinstance(value, str):
            with contextlib.suppress(UsageError):  # then it is a word
                value = literal({"true": "True", "false": "False"}.get(value := value.strip(), value))
        value = value.item() if isinstance(value, np.generic) else value
        if not _is_plain(value):
            raise UsageError(f"{name}: the values to choose from are numbers or words, not {value!r:.100}")
        return value

    return range_of(name, given, choice, end)


class _Job(NamedTuple):
    setup: Setup
    name: str
    make: Callable[[], TunedRule]
    key: int
    episodes: int
    unseen: bool


def _play(job: _Job) -> TrialOutput:
    """In a worker. Parameters that make the rule or the plant blow up score worst."""
    began = clock()
    with quietly(), contextlib.closing(Task(*job.setup)) as task, contextlib.closing(task.open_real(1)) as envs:
        try:
            with np.errstate(all="ignore"):
                result = play_any(NamedController(job.name, job.make(), {}), envs, task, job.key, job.episodes)
        except (UsageError, RunError, ArithmeticError) as error:
            return TrialOutput(clock() - began, failure=str(error) or type(error).__name__)
    scores = (result.mean_return,) * (1 + job.unseen)
    return TrialOutput(clock() - began, scores, steps=sum(result.lengths), violation=violation(result.figures))
