"""An environment as the user gave it, resolved into spaces and a backend."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from gymnasium.vector import VectorEnv

from upslope.envs.adapters import envpool
from upslope.envs.adapters.foreign import ForeignEnv
from upslope.envs.adapters.python import PythonEnvs
from upslope.envs.adapters.raw import RealEnvs
from upslope.envs.adapters.simulation import SimulationEnv
from upslope.envs.adapters.vector import VectorEnvs
from upslope.envs.checks import findings
from upslope.envs.checks.info_names import check_figures
from upslope.envs.disturbances import DisturbedEnvs, Disturber
from upslope.envs.figures import Figures, MeasuredEnvs, MeasuredSimulations
from upslope.envs.multi_agent.rows import AgentRows
from upslope.envs.multi_agent.turns import SequentialEnv
from upslope.envs.native import choice
from upslope.envs.native.batch import Conditions, NativeEnvs, Program
from upslope.envs.native.compiled_functions import FunctionsProgram
from upslope.envs.native.env import NativeEnv
from upslope.envs.source import Source, core, time_limit
from upslope.errors import UsageError
from upslope.gym_wrappers import preprocessing, signal_names
from upslope.interfaces import Array, Envs
from upslope.settings.options import EnvOptions
from upslope.spaces.actions import Actions
from upslope.spaces.goals import has_goals
from upslope.spaces.names import fitting
from upslope.spaces.tree import Space

if TYPE_CHECKING:
    from upslope.envs.native.class_comparison import Comparison
    from upslope.envs.native.class_copies import CompiledClass


class EnvSpec(NamedTuple):
    """What a run's settings may depend on."""

    observation_space: Space
    action_space: Space
    agents: int = 1
    multi_agent: bool = False
    fixed_count: int | None = None  # how many environments there are, where that is not upslope's to choose
    single_instance: bool = False  # whether that is because the user passed one that cannot be copied
    goals: bool = False  # whether it has goals, and can compute a step's reward for another one


class Task:
    """`steps` is how many there will be to repay compiling a class. Without it, `auto` leaves a class to Python."""

    def __init__(
        self,
        env: Any,
        options: EnvOptions,
        limit: int | None = None,
        backend: str = "gymnasium",
        render: bool = False,
        steps: float | None = None,
    ) -> None:
        self.source = source = Source(env, options, limit, render)
        self.name, self.copyable = source.name, source.copyable
        self.first = self._spare = first = source.make()
        self.limit = time_limit(first)
        self.vector = isinstance(first, VectorEnv)
        self.multi_agent = isinstance(first, SequentialEnv)
        self.agents = len(first.game.names) if self.multi_agent else 1  # rows for each copy in a rollout
        self.observation_space = first.single_observation_space if self.vector else first.observation_space
        self.action_space = first.single_action_space if self.vector else first.action_space
        # How many environments there are, where that is not ours to choose.
        self.fixed_count: int | None = None
        if not source.atari and (self.vector or not self.copyable):
            self.fixed_count = first.num_envs if self.vector else 1
        del first  # `auto` counts who holds it
        self.figures = Figures(source.require, Actions(self.action_space)) if source.require else None
        self._disturber: Disturber | None = None
        if any(source.sensor_noise or ()) or any(source.delay or ()):
            if self.multi_agent:
                raise UsageError("sensor_noise and delay do not reach a PettingZoo environment: add them in a wrapper")
            self._disturber = Disturber(source.sensor_noise, source.delay, self.observation_space, self.action_space)
        self._native: NativeEnv | None = None
        self.compiled: CompiledClass | None = None
        self._foreign = core(self.first).kind if isinstance(core(self.first), ForeignEnv) else None
        self._compilable = not (
            self.vector or self.multi_agent or source.remakes or self._foreign
        )  # as far as is known
        self._would_differ = False  # whether `auto` found that compiling changes more than the speed
        with findings.skipping(source.skipped):
            self.backend, self.reason = self._choose(backend, steps)
        if backend == "native" and self.backend != "native":
            raise UsageError(
                f"{self.name} cannot use the native backend: it is {self.reason}, not a single environment"
            )
        if self.compiled:
            self.fixed_count = None

    @property
    def comparison(self) -> Comparison | None:
        """For a class that is compiled, both of its forms."""
        return self.compiled.comparison if self.compiled else None

    @property
    def spec(self) -> EnvSpec:
        count, single = self.fixed_count, self.fixed_count == 1 and not self.vector
        spaces = self.observation_space, self.action_space
        return EnvSpec(*spaces, self.agents, self.multi_agent, count, single, self.compute_reward is not None)

    @property
    def compute_reward(self) -> Callable[..., Any] | None:
        """That of an environment with goals, from the outermost wrapper that has one."""
        if self.vector or self.multi_agent or not has_goals(self.observation_space):
            return None
        has_one = self.first.has_wrapper_attr("compute_reward")
        return cast(Callable[..., Any], self.first.get_wrapper_attr("compute_reward")) if has_one else None

    @functools.cached_property
    def names(self) -> dict[str, list[str] | None]:
        """Of each number in an "observation" and an "action", if the environment has them."""
        each = zip(("observation", "action"), (self.observation_space, self.action_space), strict=True)
        return {root: fitting(space, signal_names(self.first, root)) for root, space in each}

    @property
    def labels(self) -> dict[str, Any]:
        """For a policy's origin."""
        whole = core(self.first).whole if self._foreign else {}
        types = {name: whole[name] for names in self.names.values() for name in names or () if name in whole}
        named = {f"{root}_names": x for root, x in self.names.items()}
        return {"preprocessing": preprocessing(self.first), "signal_types": types or None} | named

    @functools.cached_property
    def has_travel(self) -> bool:
        """Whether its actions have an `action_travel`."""
        return Actions(self.action_space).ranges() is not None

    @property
    def players(self) -> int:
        """How many environments to play whole episodes in."""
        return 8 if self.backend == "envpool" else 1

    def looks_compilable(self) -> bool:
        """Whether the native backend would be likely to take its class. This compiles nothing, and steps nothing."""
        from upslope.envs.native.compiled_class import looks_compilable

        return self._compilable and looks_compilable(self.first)

    def would_gain_by_compiling(self) -> bool:
        return not self._would_differ and self.looks_compilable()

    def is_same_instance(self, other: Task) -> bool:
        return core(self.first) is core(other.first)

    def open(self, count: int, first: int = 0, seed: int = 0, scheduled: Array | None = None) -> Envs:
        """`count` environments on the chosen backend. `first` is the run's index of the first.

        `seed` is for a backend that takes one only when it is made. Each episode starts with the scheduled values
        that `scheduled` holds at the time; without it, with those that the schedules end at.
        """
        with findings.skipping(self.source.skipped):
            if self.backend == "native":
                scheduled = self.end_values() if scheduled is None else scheduled
                spans = self.source.env_schedule.spans if self.source.env_schedule else None
                conditions = Conditions(scheduled, spans, self._disturber)
                if self.compiled:
                    return self.compiled.open(count, first, conditions, self.figures)
                return NativeEnvs(self._program, self.limit, count, first, conditions, self.figures)
            if self.backend == "envpool":
                options = self.source.kwargs | ({"max_episode_steps": self.limit} if self.limit else {})
                pool = envpool.make(self.first, str(self.source.id), count, seed, options)
                return self._measured(self._disturbed(VectorEnvs(pool)))
        return self.open_real(count, first, scheduled, learning=True)

    def open_real(
        self, count: int, first: int = 0, scheduled: Array | None = None, learning: bool = False, measured: bool = True
    ) -> RealEnvs:
        """Environments through Gymnasium's own API, whatever the backend. What float32 loses spoils only `learning`."""
        source = self.source
        with findings.skipping(source.skipped + ("precision",) * (not learning)), contextlib.ExitStack() as unless_open:
            envs = (
                [source.make(count)] if source.atari and count > 1 else self._copies(1 if self.vector else count, first)
            )
            for env in envs if self.copyable else ():
                unless_open.callback(env.close)
            opened: RealEnvs = (
                VectorEnvs(envs[0], self.copyable, source.generators)
                if self.vector
                else PythonEnvs(envs, first, self.copyable, source.env_schedule, scheduled, source.generators)
            )
            unless_open.pop_all()
        return self._measured(self._disturbed(opened), first) if measured else opened

    def _disturbed(self, envs: RealEnvs) -> RealEnvs:
        return cast(RealEnvs, DisturbedEnvs(envs, self._disturber)) if self._disturber else envs

    def _measured(self, envs: RealEnvs, first: int = 0) -> RealEnvs:
        kind = MeasuredSimulations if self._foreign == SimulationEnv.kind else MeasuredEnvs
        return cast(RealEnvs, kind(envs, self.figures, first)) if self.figures else envs

    def open_agents(self, rows: range) -> AgentRows:
        """Copies of a PettingZoo environment, for these rows of a rollout."""
        first = rows.start // self.agents
        games = [turns.game for turns in self._copies(len(rows) // self.agents, first)]
        with findings.skipping(self.source.skipped):
            return AgentRows(games, first, self.copyable, self.source.generators)

    def _copies(self, count: int, first: int) -> list[Any]:
        if first and self._spare is not None and self.copyable and self.source.generators.making_draws:
            self._spare.close()  # it was made as the run's first
            self._spare = None
        envs = [self.source.make(index=first) if self._spare is None else self._spare]
        self._spare = None if self.copyable else self._spare
        with contextlib.ExitStack() as unless_made:
            for index in range(first + 1, first + count):
                unless_made.callback(envs[-1].close)
                envs.append(self.source.make(index=index))
            unless_made.pop_all()
        return envs

    def end_values(self) -> Array:
        """Those that the environment's schedules end at."""
        return self.source.env_schedule.end.copy() if self.source.env_schedule else np.zeros(0)

    def use_python(self) -> None:
        """Give up a compiled class."""
        if self.compiled:
            self.compiled.close()
            self.compiled, self._compilable = None, False
            self.backend, self.reason = "gymnasium", "its compiled form differed"

    def close(self) -> None:
        if self._spare is not None and self.copyable:
            self._spare.close()
        self.source.close()
        if self.compiled:
            self.compiled.close()

    @functools.cached_property
    def _program(self) -> Program:
        assert self._native
        scheduled = (
            [each.steps[-1][1] for each in self.source.env_schedule.attributes] if self.source.env_schedule else []
        )
        return FunctionsProgram(self._native, self._native is not self.first.unwrapped, scheduled, bool(self.figures))

    def _choose(self, backend: str, steps: float | None) -> tuple[str, str]:
        """The backend, and why."""
        source = self.source
        if backend == "envpool" and (not source.id or source.wrappers or source.atari):
            raise UsageError("the envpool backend takes a Gymnasium id outside ALE/, with no wrappers")
        if backend == "envpool" and source.setter:
            raise UsageError(f"{source.setter} cannot reach inside EnvPool's environments: leave env_backend at auto")
        if source.atari:
            return "gymnasium", "ale-py's vector environment, with the standard preprocessing"
        if backend in ("gymnasium", "envpool"):
            return backend, "as asked"
        if self.vector:
            return "gymnasium", f"your vector environment of {self.fixed_count}"
        if self.multi_agent:
            return "gymnasium", f"a PettingZoo environment, whose {self.agents} agents share the policy"
        if self._foreign:
            if backend == "native":
                raise UsageError(f"{self.name} cannot be compiled, since it is {self._foreign}")
            return "gymnasium", self._foreign
        if names := " and ".join(each.name for each in source.varied if each.by_constructor):
            reason = f"each episode is made anew, to pass {names} to the constructor"
            if backend == "native":
                raise UsageError(f"{self.name} cannot be compiled, since {reason}. Derive what depends on it in reset.")
            return "gymnasium", reason
        if functions := choice.functions_of(source, self.first):
            self._native, reason = functions
            return "native", reason
        try:
            self.compiled = self._if_it_pays(steps) if backend == "auto" else choice.compile_class(source, self.first)
        except choice.DeclinedError as declined:
            self._compilable, self._would_differ = declined.compilable, str(declined) not in choice.FORMALITIES
            return "gymnasium", str(declined)
        except choice.MissingInfoError:
            check_figures(self)
            raise
        return "native", "your class, compiled"

    def _if_it_pays(self, steps: float | None) -> CompiledClass:
        """A class that does not compile is never made or stepped to find that out."""
        if not self.copyable:
            raise choice.DeclinedError(choice.AN_INSTANCE)
        if steps is None or steps < choice.FEWEST_STEPS:
            raise choice.DeclinedError(choice.AS_BEFORE if steps is None else choice.TOO_SHORT)
        from upslope.envs.native import auto, onlookers  # a tenth of a second that short runs need not pay

        held = onlookers.held_elsewhere([self.first, self._spare, self.source.last])
        compiled = auto.translated(self.source, self.first, held, steps)
        with contextlib.ExitStack() as unless_chosen:
            self.first = self._spare = self.source.make()
            unless_chosen.callback(compiled.close)
            auto.finish(compiled, steps)
            unless_chosen.pop_all()
        return compiled
