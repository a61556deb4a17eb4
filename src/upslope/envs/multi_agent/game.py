"""One parallel environment, reduced to what each of its agents sees and earns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from upslope.envs.checks import faults
from upslope.errors import UsageError
from upslope.interfaces import AWAY, FILLER, RUNNING, TERMINATED, TRUNCATED


def is_game(thing: Any) -> bool:
    return any(kind.__name__ in ("ParallelEnv", "AECEnv") for kind in type(thing).__mro__)


def _number(reward: Any) -> float:
    return float(reward.item() if isinstance(reward, np.ndarray) else reward)


class Result(NamedTuple):
    reward: float
    outcome: int


class MultiAgentEnv:
    """`present` lists those who act next, as indices into `names`. `limit` counts rounds."""

    def __init__(self, env: Any, limit: int | None) -> None:
        if hasattr(env, "agent_iter"):
            raise UsageError(
                "this PettingZoo environment is turn-based (AEC), and upslope takes those whose agents act at once."
                " Most modules offer that form as parallel_env()."
            )
        if not getattr(env, "possible_agents", None):
            raise UsageError("a PettingZoo environment must list its possible_agents")
        self.env, self.limit, self.names = env, limit, list(env.possible_agents)
        self.observation_space, self.action_space = self._shared("observation_space"), self._shared("action_space")
        self.present: list[int] = []

    def _shared(self, which: str) -> Any:
        first, *others = spaces = [getattr(self.env, which)(name) for name in self.names]
        if (unlike := next((i for i, space in enumerate(others, 1) if space != first), None)) is not None:
            raise UsageError(
                f"one policy plays every agent, so their spaces must be alike. The {which} of {self.names[0]} is"
                f" {first}, and that of {self.names[unlike]} is {spaces[unlike]}. Pad them in a wrapper."
            )
        return first

    def reset(self, seed: int | None) -> None:
        self._obs, self._infos = faults.reset_pair(self.env.reset(seed=seed))
        self.present, self._rounds = [i for i, name in enumerate(self.names) if name in self.env.agents], 0
        if not self.present:
            raise UsageError("reset left no agent in the environment's agents")

    def step(self, actions: dict[int, Any]) -> dict[int, Result]:
        """What came of each action, and a filler for any other agent's pay. It is over once nobody is present."""
        before, names = self._obs, self.names
        obs, rewards, terminated, truncated, infos = self.env.step({names[i]: action for i, action in actions.items()})
        self._obs, self._infos, self._rounds = {**before, **obs}, faults.as_info(infos), self._rounds + 1
        listed, cut, results = set(self.env.agents), self._rounds == self.limit, {}
        for i, name in enumerate(names):
            reward = rewards.get(name, 0.0)
            if i in actions:
                ends = (
                    TRUNCATED
                    if truncated.get(name) or (cut and name in listed)
                    else RUNNING
                    if name in listed
                    else AWAY
                )
                results[i] = Result(_number(reward), TERMINATED if terminated.get(name) else ends)
            elif reward is not None and abs(_number(reward)) > 0:  # None and NaN stand for no pay
                results[i] = Result(_number(reward), FILLER)
        staying = (
            i for i, name in enumerate(names) if name in listed and not (terminated.get(name) or truncated.get(name))
        )
        self.present = [] if cut else list(staying)
        return results

    def obs(self, agent: int) -> Any:
        if (name := self.names[agent]) not in self._obs:
            raise UsageError(f"{name} is among the environment's agents, but was given no observation")
        return self._obs[name]

    def info(self, agent: int) -> Mapping[str, Any]:
        return faults.as_info(self._infos.get(self.names[agent]))
