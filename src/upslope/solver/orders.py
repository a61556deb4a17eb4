"""What a worker is asked to do, and what it answers."""

from __future__ import annotations

from typing import Any, NamedTuple

from upslope.evaluation.controllers import NamedController
from upslope.evaluation.scoring import Evaluation
from upslope.evaluation.visited import Visited
from upslope.policy.core import PolicyCore
from upslope.settings.options import EnvOptions, Options
from upslope.solver.budget import Allowance
from upslope.solver.probe import Probe
from upslope.solver.recipes import Recipe
from upslope.training.config import Config


class Simulator(NamedTuple):
    """What every job needs."""

    env: Any  # as the user named it
    portable: Any  # what that name stands for
    options: Options  # without what concerns the workers or the evaluation
    wrapper: Any  # as the user named it
    limit: int | None
    compile_for: float  # the steps that could repay compiling
    translating: float  # about the most seconds for one translation of its class, which no cache keeps
    probe: Probe
    length: float  # of an episode, as far as is known by now


class Job(NamedTuple):
    """Make a candidate."""

    simulator: Simulator
    allowance: Allowance
    seed: int
    episodes: int  # the key of those that score it
    recipe: Recipe | None = None  # None for the best constant action
    start: PolicyCore | NamedController | None = None  # a policy to go on from, or a rule to imitate
    step_seconds: float | None = None  # of this recipe's training, if it has been measured
    thorough: bool = False  # whether a compiled class is compared with Python on whole episodes


class Made(NamedTuple):
    policy: PolicyCore | None = None
    config: Config | None = None  # which trains it again, if one does
    scored: Evaluation | None = None
    step_seconds: float = 0.0
    failure: str | None = None


class Match(NamedTuple):
    """Play one controller: in the real environment `real`, or else as a candidate is scored."""

    simulator: Simulator
    allowance: Allowance
    who: NamedController
    episodes: int
    most: int
    first: int = 0
    real: tuple[Any, EnvOptions] | None = None
    keeps_observations: bool = False  # for the report


class Done(NamedTuple):
    result: Any
    steps: int
    seconds: float
    compiled: float  # seconds, on top of those
    backend: tuple[str, str] | None  # and why
    warnings: tuple[str, ...]
    visited: Visited | None = None
