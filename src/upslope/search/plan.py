"""What a search starts from, and what it varies."""

from __future__ import annotations

import contextlib
import json
import tomllib
from dataclasses import replace
from typing import Any

import numpy as np
import tomli_w

from upslope.envs import lookup
from upslope.errors import UsageError
from upslope.policy.networks.mlp import MlpNetwork
from upslope.policy.networks.models import copied
from upslope.policy.policy import Policy, core_of
from upslope.ram import check_ram
from upslope.registry import owners
from upslope.settings.common import Settings
from upslope.settings.fields import refuse_unknown
from upslope.settings.options import Options
from upslope.settings.ranges import Range, Span, in_place_of, peak, read_range
from upslope.settings.search import UNFIT, SearchOptions
from upslope.training.automatic import outline
from upslope.training.build import Components
from upslope.training.config import Config, resolve

_PROCESS_BYTES = 150e6


class Plan:
    """Making one checks all the input, the environment included, and trains nothing."""

    def __init__(self, env: Any, algorithm: str | Settings, flags: dict[str, Any]) -> None:
        if "seeds" in flags:
            raise UsageError("a search chooses its own seeds, from seed")
        self.options = SearchOptions(**{name: flags[name] for name in SearchOptions.names() if name in flags})
        config = resolve(env, algorithm, {name: flags[name] for name in flags if name not in SearchOptions.names()})
        _check_options(config.options)
        asked = _read_ranges(type(config.settings), self.options.search or {})

        with contextlib.ExitStack() as stack:
            model = copied(lookup.resolved(config.options.model))
            components = Components(config.with_options(model=model, device="cpu"), None, stack)
        self.task_name, self.backend = components.task.name, f"{components.task.backend} ({components.task.reason})"
        self.compiled = components.task.backend == components.evaluator.task.backend == "native"
        self._spaces = f"{components.task.observation_space} to {components.task.action_space}"
        self.preset_kind, self.origin = components.config.preset, components.policy.origin
        self.preset = _settled(config, components)

        # A range upsets an automatic preset as a value does: with gamma searched, no horizon may lower it.
        self._base = self.preset.with_settings(
            **{
                field.name: field.default
                for field in config.settings.fields()
                if self.preset_kind == "automatic" and field.name not in (*config.chosen, *asked)
                if not asked.keys().isdisjoint(field.metadata["yields_to"])
            }
        )
        decided = _decided(components)
        for name in asked.keys() & decided.keys():
            raise UsageError(f"{name} cannot be searched: {decided[name]}")
        held = {name for name in config.settings.names() if name in config.chosen or config.asks_for(name)}
        declared = config.algorithm.ranges(self._base.settings, outline(config, components.task))
        free = {name: text for name, text in declared.items() if name not in (*held, *decided)}
        self.ranges = {
            name: each.reaching(getattr(self._base.settings, name)) if isinstance(each, Span) else each
            for name, each in _read_ranges(type(config.settings), free).items()
        } | asked
        self.held = [name for name in declared if name in held and name not in asked]
        if not self.ranges:
            raise UsageError("every setting that would be searched is held at a value: give a range with --search")
        self.first = {name: peak(getattr(self.preset.settings, name)) for name in self.ranges}

    def config(self, trial: int, values: dict[str, Any]) -> Config:
        """Raises UsageError for values that cannot go together."""
        if trial == 0:
            return self.preset
        settings = {name: in_place_of(getattr(self._base.settings, name), value) for name, value in values.items()}
        return replace(self._base.with_settings(**settings), chosen=self._base.chosen | set(values))

    def about(self) -> dict[str, Any]:
        """All that must be the same for a search to go on. Defaults are left out, since a later release adds some."""
        stored, needed = self.preset.storable()
        free = {*Options.names(on_resume="free"), *_at_default(self.preset)} - {"steps"}
        about: dict[str, Any] = {"name": self.task_name, "spaces": self._spaces, "unnamed": needed}
        about |= {name: value for name, value in stored.items() if name not in free}
        about |= {"search": " ".join(f"{name}={each}" for name, each in self.ranges.items())}
        about |= {"eval_episodes": stored["eval_episodes"]} if "eval_episodes" in self.preset.chosen else {}
        return dict(json.loads(json.dumps(about)))

    def portable(self) -> dict[str, Any]:
        """What the names of files stand for, read once: a worker may lack them, and the user may edit them."""
        options = self.preset.options
        model, init = lookup.resolved(options.model), options.init
        return {
            "env": _environment(self.preset.env),
            "eval_env": _environment(options.eval_env),
            "wrapper": options.wrapper and tuple(map(lookup.wrapper, options.wrapper)),
            "model": model,
            "loss": lookup.resolved(options.loss),
            "init": init and Policy(core_of(init, copied(model))),
        }


def as_toml(config: Config) -> str:
    """For `--config`, without the defaults that nobody chose."""
    idle = _at_default(config) - config.chosen - {"steps"}
    return tomli_w.dumps({name: value for name, value in tomllib.loads(config.to_toml()).items() if name not in idle})


def _at_default(config: Config) -> set[str]:
    components = config.options, config.settings
    return {field.name for part in components for field in part.fields() if getattr(part, field.name) == field.default}


def _environment(env: Any) -> Any:
    return lookup.find(env) if isinstance(env, str) and not lookup.registered_id(env) else env


def _check_options(options: Options) -> None:
    for field in Options.fields():
        if field.name in UNFIT and getattr(options, field.name) != field.default:
            raise UsageError(f"a search does not take {field.name}: {UNFIT[field.name]}")
    if not options.eval_episodes:
        raise UsageError("eval_episodes: a search scores its trials by them, so it needs at least 1")
    if isinstance(options.workers, int) and options.ray in (None, "local"):
        check_ram(options.workers * _PROCESS_BYTES, "workers")


def _read_ranges(kind: type[Settings], given: dict[str, Any]) -> dict[str, Range]:
    for name in given:
        if name in Options.names():
            raise UsageError(f"{name} belongs to the run, and only an algorithm's settings can be searched")
        if name not in kind.names() and (others := owners(name)):
            raise UsageError(f"{name!r} is a setting of {' and '.join(others)}, not of {kind.name}")
    refuse_unknown(given, kind.names(), kind.name)
    return {name: read_range(kind, name, each) for name, each in given.items()}


def _settled(config: Config, components: Components) -> Config:
    """The preset with every value filled in, so that it and a file of those values train alike."""
    settled = replace(config, settings=components.config.settings, preset=None, std_in_action_units=False)
    if not np.allclose(components.policy.heads.log_std, components.config.needs.log_std):
        # It came from `init`, and only at its default does the setting leave it be.
        fields = [field for field in config.settings.fields() if field.name == "log_std_init"]
        return settled.with_settings(**{field.name: field.default for field in fields})
    return settled


def _decided(components: Components) -> dict[str, str]:
    """The settings that a trial cannot change, and why."""
    decided = {"max_episode_steps": "scores over episodes of different lengths do not compare"}
    if not isinstance(components.policy.network, MlpNetwork):
        decided |= dict.fromkeys(("hidden", "activation"), "the network is not upslope's MLP")
    if components.config.options.init is not None:
        shape = "hidden", "activation", "normalize_obs", *components.config.memory
        decided |= dict.fromkeys(shape, "the init policy decides it")
    if components.task.fixed_count:
        decided["n_envs"] = "the environment that was passed decides it"
    return decided
