"""What a search starts from, and what it varies."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Hashable, Mapping
from concurrent import futures
from dataclasses import replace
from typing import Any

from upslope.envs import lookup
from upslope.envs.fit import check_fit
from upslope.envs.task import EnvSpec
from upslope.errors import UsageError
from upslope.evaluation.against import rule_for
from upslope.kernels import keys
from upslope.policy.networks.models import copied
from upslope.policy.policy import Policy
from upslope.registry import owners
from upslope.search.results import TrialResult
from upslope.search.trial import Job, TrialOutput, run_trial
from upslope.settings.common import Settings, SettingsContext
from upslope.settings.fields import refuse_unknown
from upslope.settings.options import Options
from upslope.settings.private import with_digests
from upslope.settings.ranges import Choices, Range, Span, in_place_of, peak, read_range
from upslope.settings.search import UNFIT, SearchOptions
from upslope.storage.migrations import trial_resets
from upslope.training.build import check_buildable
from upslope.training.config import Config
from upslope.training.identity import identify
from upslope.training.initial_policy import initial_policy
from upslope.training.launch import resolve_run
from upslope.training.request import read_request
from upslope.training.resolve import task_spec
from upslope.workers.job_pool import JobPool, check_workers

_EPISODES = -1  # no run folds its seed with this, so `upslope eval` plays other episodes whatever its seed
_RUNS_PER_COMPILE = 4  # a worker compiles once. The choice must not depend on how many workers or trials there are.


class Plan:
    """Making one checks all the input, the environment included, and trains nothing."""

    baseline = "the preset"

    def __init__(self, env: Any, algorithm: str | Settings, flags: Mapping[str, Any]) -> None:
        if "seeds" in flags:
            raise UsageError("a search chooses its own seeds, from seed")
        own = SearchOptions.names()
        self.options = SearchOptions(**{name: flags[name] for name in own if name in flags})
        request = read_request(env, algorithm, {name: flags[name] for name in flags if name not in own})
        _check_options(request.options)
        asked = _read_ranges(request.kind, self.options.search or {})
        with contextlib.ExitStack() as stack:
            config, tasks, start = resolve_run(request, None, stack, _RUNS_PER_COMPILE)
            check_buildable(config, tasks)
            self.identities = identify(tasks, replace(config.options, workers=None, ray=None), stack)
            if (against := config.options.against) is not None:
                rule_for(against, tasks.evaluation, config.options)
            model = copied(lookup.resolved(config.options.model))  # which is tried now, before a folder is begun
            check_fit(initial_policy(config.with_options(model=model), tasks.training, start, False), tasks.evaluation)
        self.preset, self._start, task = config, start, tasks.training
        self.seed, self.max_restarts = config.options.seed, config.options.max_restarts
        self._checked = set[int]()  # the trials whose compiled class has been compared with Python
        self.task_name, self.backend = task.name, f"{task.backend} ({task.reason})"
        self.compiled = task.backend == tasks.evaluation.backend == "native"
        self.class_compiled = bool(task.compiled) and config.options.env_backend == "auto"  # by its choice
        self._spaces = f"{task.observation_space} to {task.action_space}"

        # A range turns off what a value would: with gamma searched, no horizon may lower it.
        turned_off = [
            field.name
            for field in request.kind.fields()
            if field.name in config.from_preset and field.name not in asked
            if not asked.keys().isdisjoint(field.metadata["turned_off_by"])
        ]
        self._asked, self._resets = asked, dict.fromkeys(turned_off)
        spec, dictated = task_spec(config.options, task.spec, start, {}), _dictated(config, task.spec)
        for name in asked.keys() & dictated.keys():
            raise UsageError(f"{name} cannot be searched: {dictated[name]}")
        self._refuse_unused(asked, SettingsContext(config.network == "mlp", spec.continuous > 0, spec.refining))
        declared = config.algorithm.ranges(self._base.settings, spec)
        free = {name: text for name, text in declared.items() if name not in (*config.given, *dictated)}
        base = self._base.settings.values()
        self.ranges = {
            name: each.reaching(base[name]) if isinstance(each, Span) else each
            for name, each in _read_ranges(request.kind, free).items()
        } | asked
        self.held = [name for name in declared if name in config.given and name not in asked]
        if not self.ranges:
            raise UsageError("every setting that would be searched is held at a value: give a range with --search")

    @property
    def _base(self) -> Config:
        """What the trials start from."""
        return self.preset.with_settings(**self._resets)

    @property
    def first(self) -> dict[str, Any]:
        """The preset's own values of what is searched."""
        values = self.preset.settings.values()
        return {name: peak(values[name]) for name in self.ranges}

    @property
    def lag(self) -> int:
        return max(4, self.options.most_trials // 4)

    def settings_of(self, result: TrialResult) -> Hashable:
        return self.config(result.trial, result.values).settings

    def submit(self, pool: JobPool, order: TrialResult) -> futures.Future[TrialOutput]:
        options, config = dict(self._portable), self.config(order.trial, order.values)
        seeds = [config.options.seed] + [order.seed] * (order.stage == "verdict")
        config = replace(config, env=options.pop("env"))
        config = config.with_options(**options, seed=order.seed, out=None, workers=None, ray=None, against=None)
        is_first = order.stage == "trial" and not order.trial
        check_compiled = is_first or (order.stage == "verdict" and order.trial not in self._checked)
        self._checked |= {order.trial} if check_compiled else set()
        episodes = [keys.fold(seed, _EPISODES) for seed in seeds]
        job = Job(config, episodes, self.compiled, check_compiled, not order.trial, self.class_compiled)
        return pool.submit(run_trial, job)

    def continue_from(self, about: dict[str, Any], ranges: dict[str, Range], format: int) -> str | None:
        """Take a stored search's settings and ranges, whatever a preset would choose now, as a resumed run does.

        If the user asked for something else, nothing changes, and this says what.
        """
        settings, here = self.preset.settings, self.about()
        open_to_it = {"search", "compiled", *settings.names()} - self.preset.given
        for name in (name for name in about | here if name not in open_to_it and about.get(name) != here.get(name)):
            return f"its {name} is {about.get(name, 'the default')}, not {here.get(name, 'the default')}"
        for name in (name for name, each in self._asked.items() if ranges.get(name) != each):
            return f"its search of {name} is {ranges.get(name, 'none')}, not {self._asked[name]}"
        stored = {name: about.get(name) for name in settings.names(stored=True)}
        for name in settings.names(automatic=True):  # None suits only a policy that has the value to keep
            if stored[name] is None and settings.values()[name] is not None:
                stored[name] = settings.defaults()[name]
        if self.preset.preset == "automatic":
            earlier = trial_resets(format, settings.name, self._asked)
            self._resets |= {name: value for name, value in earlier.items() if name not in self.preset.given}
        self.preset, self.ranges = self.preset.with_settings(**stored), ranges
        self.held = [name for name in self.held if name not in ranges]
        if self.class_compiled and not about["compiled"]:
            self.class_compiled = self.compiled = False
            self.backend = "gymnasium (as before)"
        return None

    def _refuse_unused(self, asked: dict[str, Range], context: SettingsContext) -> None:
        """A setting may matter for only some values of another that is searched, as `momentum` does for `optimizer`."""
        unused = self._base.settings.unused(context)
        for name, each in asked.items():
            for value in each.values if isinstance(each, Choices) else (each.low, each.high):
                with contextlib.suppress(UsageError):
                    there = self._base.with_settings(**{name: value}).settings.unused(context)
                    unused = {key: why for key, why in unused.items() if key in there}
        for name in asked.keys() & unused.keys():
            raise UsageError(f"{name} cannot be searched, since it would do nothing: {unused[name]}")

    def config(self, trial: int, values: dict[str, Any]) -> Config:
        """Raises UsageError for values that cannot go together."""
        if trial == 0:
            return self.preset
        base = self._base.settings.values()
        return self._base.with_settings(**{name: in_place_of(base[name], value) for name, value in values.items()})

    def about(self) -> dict[str, Any]:
        """All that must be the same for a search to go on."""
        stored, needed = self.preset.storable()
        free = {*Options.names(on_resume="free")} - {"steps"}
        about: dict[str, Any] = {"name": self.task_name, "spaces": self._spaces, "unnamed": needed}
        about |= {name: value for name, value in stored.items() if name not in free and value is not None}
        about |= {"compiled": self.class_compiled}
        about |= {"search": " ".join(f"{name}={each}" for name, each in self.ranges.items())}
        return with_digests(json.loads(json.dumps(about)))

    @functools.cached_property
    def _portable(self) -> dict[str, Any]:
        """What the names of files stand for, read once: a worker may lack them, and the user may edit them."""
        options = self.preset.options
        return {
            "env": lookup.portable(self.preset.env),
            "eval_env": lookup.portable(options.eval_env),
            "wrapper": options.wrapper and tuple(map(lookup.wrapper, options.wrapper)),
            "model": lookup.resolved(options.model),
            "loss": lookup.resolved(options.loss),
            "init": self._start and Policy(self._start),
        }


def _check_options(options: Options) -> None:
    for field in Options.fields():
        if field.name in UNFIT and getattr(options, field.name) != field.default:
            raise UsageError(f"a search does not take {field.name}: {UNFIT[field.name]}")
    if options.eval_episodes == 0:
        raise UsageError("eval_episodes: a search scores its trials by them, so it needs at least 1")
    check_workers(options)


def _read_ranges(kind: type[Settings], given: dict[str, Any]) -> dict[str, Range]:
    for name in given:
        if name in Options.names():
            raise UsageError(f"{name} belongs to the run, and only an algorithm's settings can be searched")
        if name not in kind.names() and (others := owners(name)):
            raise UsageError(f"{name!r} is a setting of {' and '.join(others)}, not of {kind.name}")
    refuse_unknown(given, kind.names(), kind.name)
    return {name: read_range(kind, name, each) for name, each in given.items()}


def _dictated(config: Config, env: EnvSpec) -> dict[str, str]:
    """The settings that a trial cannot change, and why."""
    dictated = {"max_episode_steps": "scores over episodes of different lengths do not compare"}
    if config.options.init is not None:
        shape = "hidden", "activation", "normalize_obs", *config.settings.memory()
        dictated |= dict.fromkeys(shape, "the init policy decides it")
    if env.fixed_count:
        dictated["n_envs"] = "the environment that was passed decides it"
    return dictated
