"""The options of a run: everything beside the algorithm's settings."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from upslope import schedules
from upslope.errors import UsageError
from upslope.settings.disturbances import parse_path, ranges, read_delay, read_noise, read_vary
from upslope.settings.fields import Validated, boolean, choice, integer, number, setting, several
from upslope.settings.requirements import read_requirements

# The checks that refuse on evidence, not on proof.
SKIPPABLE_CHECKS = (
    "edited",
    "sharing",
    "normalization",
    "observation",
    "precision",
    "mask",
    "randomness",
    "copies",
    "step",
    "vector",
    "vary",
    "log-bounds",
    "log-episodes",
    "zoo-heading",
)


def _anything(value: Any) -> Any:
    """A name or an object, which is checked where it is used."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise UsageError(f"expected a path, not {value!r}")
    return str(os.fspath(value))


def _key(value: Any) -> str | bool | None:
    """True stands for the only one that there is."""
    if type(value) not in (str, bool, int):
        raise UsageError(f"expected a key of the observation, or True, not {value!r}")
    return {"true": True, "false": None, "": None}.get(str(value).strip().lower(), str(value).strip())


def _keywords(value: Any) -> dict[str, Any]:
    example = r'a JSON object, such as "{\"size\": 5, \"slippery\": false}"'
    try:
        keywords = json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError as error:
        raise UsageError(f"expected {example}, not {value!r} ({error})") from None
    if not isinstance(keywords, Mapping):
        raise UsageError(f"expected {example}, not {value!r}")
    return dict(keywords)


def _assignments(value: Any) -> tuple[str, ...] | None:
    """Texts such as "mass=linear:1:3", from those or from a mapping."""
    pairs = value.items() if isinstance(value, Mapping) else (text.partition("=")[::2] for text in several(str)(value))
    found: dict[str, str] = {}
    for given, schedule in pairs:
        if callable(schedule) and not isinstance(schedule, schedules.Schedule):
            raise UsageError("a function cannot be saved with the run; use a schedule from upslope.schedules")
        name, text = str(given).strip(), str(int(schedule) if isinstance(schedule, bool) else schedule).strip()
        if not (name and text):
            raise UsageError(f"expected NAME=SCHEDULE, such as mass=linear:1:3, not {value!r}")
        parse_path(name)
        if name in found:
            raise UsageError(f"{name} has two schedules")
        several(number())(schedules.values(schedules.read(text)))
        found[name] = text
    return tuple(f"{name}={text}" for name, text in found.items()) or None


@dataclass(frozen=True, kw_only=True)
class EnvOptions(Validated):
    """How the environment and the model are made, for training and evaluation alike."""

    env_kwargs: dict[str, Any] | None = setting(
        None, _keywords, "arguments for the environment", metavar="JSON", everyday=True
    )
    wrapper: tuple[Any, ...] | None = setting(
        None,
        several(_anything),
        "wrappers to apply, innermost first; a name may have arguments, in brackets",
        metavar="MODULE:CALLABLE",
        nargs="+",
        action="extend",
        everyday=True,
    )
    env_schedule: tuple[str, ...] | None = setting(
        None,
        _assignments,
        "set attributes of the environment at each episode's start; evaluation takes the end values",
        metavar="NAME=SCHEDULE",
        nargs="+",
        action="extend",
    )
    vary: tuple[str, ...] | None = setting(
        None,
        read_vary,
        "domain randomisation: draw these attributes for each episode, as in mass=1:3 or model.body_mass[2]=1:3",
        metavar="NAME=LOW:HIGH",
        nargs="+",
        action="extend",
        everyday=True,
    )
    sensor_noise: tuple[float, ...] | None = setting(
        None,
        read_noise,
        "the standard deviation of Gaussian noise on observations: one for all, or one for each feature",
        metavar="SIGMA",
        nargs="+",
        action="extend",
        everyday=True,
    )
    delay: tuple[int, int] | None = setting(
        None,
        read_delay,
        "steps between an action and its effect; a range is drawn for each episode",
        metavar="LOW:HIGH",
        everyday=True,
    )
    require: tuple[str, ...] | None = setting(
        None,
        read_requirements,
        'constraints to keep and certify, on numbers in info, as in "max(temperature) <= 375 in 99%" "sum(cost) <= 25"',
        metavar="TEXT",
        nargs="+",
        action="extend",
        everyday=True,
    )
    skip_check: tuple[str, ...] | None = setting(
        None,
        several(choice(*SKIPPABLE_CHECKS)),
        "go on past a check that is mistaken about this environment; its refusal gives the name",
        metavar="NAME",
        nargs="+",
        action="extend",
        on_resume="free",
        reported=False,
    )
    model: Any = setting(None, _anything, "your own PyTorch module", metavar="FILE.py:FACTORY")

    def _check(self) -> None:
        for name in ranges(self.vary).keys() & {each.partition("=")[0] for each in self.env_schedule or ()}:
            raise UsageError(f"{name} is in both vary and env_schedule: choose one")


@dataclass(frozen=True, kw_only=True)
class Options(EnvOptions):
    env_backend: str = setting(
        "auto",
        choice("auto", "native", "gymnasium", "envpool"),
        "auto compiles the environment where that pays; or native, gymnasium or envpool",
        metavar="NAME",
        everyday=True,
    )
    engine: str = setting("auto", choice("auto", "compiled", "torch"), "auto, compiled or torch", metavar="NAME")
    device: str = setting("cpu", choice("cpu", "cuda"), "cpu or cuda", metavar="NAME", on_resume="free")
    rate_limit: float | None = setting(
        None,
        number(0, 1, above=True),
        "the most that a continuous action may change in a step, as a share of its range; the policy keeps it",
        metavar="SHARE",
        everyday=True,
    )
    entities: str | bool | None = setting(
        None,
        _key,
        "take this 2-D Box of the observation as a set of rows, such as jobs; a row of zeros is padding",
        metavar="KEY",
        nargs="?",
        const=True,
        everyday=True,
    )
    loss: Any = setting(None, _anything, "your own loss(model, batch)", metavar="FILE.py:FUNCTION")
    steps: int = setting(
        1_000_000, integer(1), "environment steps to train for", metavar="N", on_resume="free", everyday=True
    )
    schedule_steps: int | None = setting(
        None, integer(1), "the length of schedules that give none (default: steps)", metavar="N", on_resume="ignored"
    )
    seed: int = setting(
        0, integer(0), "random seed; the same seed gives the same weights", metavar="N", reported=False, everyday=True
    )
    out: str | None = setting(
        None,
        _path,
        "the run folder; the command line's default is a new one under runs/",
        metavar="DIR",
        stored=False,
        everyday=True,
    )
    init: Any = setting(
        None,
        _anything,
        "start from this policy file or run folder",
        metavar="POLICY",
        on_resume="ignored",
        everyday=True,
    )
    target_return: float | None = setting(
        None, number(), "stop once evaluation reaches this", metavar="R", on_resume="free", everyday=True
    )
    max_seconds: float | None = setting(
        None, number(0, above=True), "stop after training this long", metavar="S", on_resume="free", everyday=True
    )
    eval_env: Any = setting(None, _anything, "evaluate on this environment instead", metavar="ENV", everyday=True)
    eval_env_kwargs: dict[str, Any] | None = setting(
        None, _keywords, "arguments for the evaluation environment", metavar="JSON"
    )
    eval_every: int | None = setting(
        None, integer(1), "steps between evaluations; by default as often as is cheap", metavar="STEPS"
    )
    eval_episodes: int | None = setting(
        None,
        integer(0),
        "episodes in an evaluation; 0 turns it off (default: as many as are cheap)",
        metavar="N",
        everyday=True,
    )
    against: Any = setting(
        None,
        _anything,
        "your rule, or a policy, to play the same episodes as each evaluation",
        metavar="RULE",
        stored=False,
        on_resume="free",
        everyday=True,
    )
    resume: bool = setting(False, boolean, "continue the run in --out if there is one", stored=False, everyday=True)
    checkpoint_seconds: float = setting(
        60.0, number(0), "time between checkpoints", metavar="S", on_resume="free", reported=False
    )
    workers: int | str | None = setting(
        None,
        lambda count: "auto" if str(count).strip().lower() == "auto" else integer(1)(count),
        "step environments in this many processes; auto uses the cores if that pays",
        metavar="N",
        stored=False,
        on_resume="free",
        everyday=True,
    )
    ray: str | None = setting(
        None,
        str,
        "run the workers on Ray: local, or a cluster's address",
        metavar="ADDRESS",
        stored=False,
        on_resume="free",
    )
    worker_timeout: float = setting(
        3600.0,
        number(0, above=True),
        "replace a worker that takes longer for one piece of work",
        metavar="S",
        on_resume="free",
        reported=False,
    )
    max_restarts: int = setting(
        3,
        integer(0),
        "replacements for one piece of work before giving up",
        metavar="N",
        on_resume="free",
        reported=False,
    )
    tensorboard: bool = setting(
        False, boolean, "also write TensorBoard events in the run folder", on_resume="free", reported=False
    )

    def for_evaluation(self, env: Any) -> tuple[Any, EnvOptions]:
        """The environment that a run on `env` is evaluated on. `eval_env` gets no argument that could name its data."""
        held_out, changed = self.eval_env is not None, self.eval_env_kwargs or {}
        scheduled = () if held_out else self.env_schedule or ()
        return self.eval_env if held_out else env, EnvOptions(
            env_kwargs=(({} if held_out else self.env_kwargs or {}) | changed) or None,
            wrapper=self.wrapper,
            env_schedule=tuple(each for each in scheduled if each.partition("=")[0] not in changed),
            vary=self.vary and tuple(each for each in self.vary if each.rpartition("=")[0] not in changed),
            sensor_noise=self.sensor_noise,
            delay=self.delay,
            require=self.require,
            skip_check=self.skip_check,
        )

    @property
    def holds_out(self) -> bool:
        return self.eval_env is not None or self.eval_env_kwargs is not None
