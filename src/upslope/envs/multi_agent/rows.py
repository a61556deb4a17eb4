"""Games for rollouts: a row to each possible agent, whose steps are fillers while it is away."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Iterable

import numpy as np

from upslope.envs.checks import faults, findings
from upslope.envs.checks.monitor import FIRST_STEPS, LATE_MASK
from upslope.envs.multi_agent.game import MultiAgentEnv
from upslope.interfaces import FILLER, RUNNING, TERMINATED, Array, Metrics
from upslope.kernels import keys
from upslope.kernels.moments import all_finite
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations


class AgentRows:
    """A game's episode has the key of its first row. `first` is the run's index of the first game."""

    replayable = True

    def __init__(self, games: list[MultiAgentEnv], first: int, owned: bool) -> None:
        self.games, self._first, self._owned, self.agents = games, first, owned, len(games[0].names)
        tell, count = findings.current().tell, len(games) * self.agents
        self._observations = Observations(games[0].observation_space, tell)
        self._actions = Actions(games[0].action_space, tell)
        self._tell, self._decode = tell, self._actions.each_decoder()
        self.obs, self.masks = (
            np.zeros((count, self._observations.size), self._observations.dtype),
            np.ones((count, 0), bool),
        )
        self.infos: list[Metrics] = [{}] * count
        self.endings = np.zeros(count, np.int8)  # the last step's outcome for each row's whole game
        self._keys, self._steps, self._started = np.zeros(len(games), np.int64), 0, False

    def reset(self, episodes: list[int]) -> None:
        for index, key in enumerate(episodes[:: self.agents]):
            self._guarded(self._reset, index, key)
        self._check(None)

    def restart(self) -> None:
        for index, game in enumerate(self.games):
            if not game.present:
                self._guarded(self._reset, index, keys.fold(self._keys.item(index), keys.NEXT))
        self._check(None)

    def step(self, controls: Array, rewards: Array, outcomes: Array) -> bool:
        self._steps += 1
        rewards[:], outcomes[:], actions = 0, FILLER, self._decode(controls)
        for index in range(len(self.games)):
            self._guarded(self._step, index, actions, rewards, outcomes)
        self._check(rewards)
        return bool(outcomes.any())

    def single(self, index: int) -> AgentRows:
        """The game that row `index` belongs to."""
        one, game, span = copy.copy(self), index // self.agents, slice(index, index + self.agents)
        one.obs, one.masks, one.infos, one.endings = (
            self.obs[span],
            self.masks[span],
            self.infos[span],
            self.endings[span],
        )
        one.games, one._keys, one._first = [self.games[game]], self._keys[game : game + 1], self._first + game
        return one

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # which closes the rest even if one raises
            for game in self.games if self._owned else ():
                stack.callback(game.env.close)

    def _reset(self, index: int, key: int) -> None:
        game, top = self.games[index], index * self.agents
        game.reset(keys.reset_seed(key))
        if not self._started and any(game.mask(agent) is not None for agent in game.present):
            self.masks = np.ones((len(self.obs), self._actions.n_logits), bool)
        self._keys[index], self._started, self.obs[top : top + self.agents] = key, True, 0
        self._read(game, top, game.present)

    def _step(self, index: int, actions: Array, rewards: Array, outcomes: Array) -> None:
        game, top = self.games[index], index * self.agents
        results = game.step({agent: actions[top + agent] for agent in game.present})
        for agent, result in results.items():
            rewards[top + agent], outcomes[top + agent] = result
            if result.outcome != RUNNING:
                self.infos[top + agent] = faults.numbers_in(game.info(agent))
        self.endings[top : top + self.agents] = RUNNING if game.present else TERMINATED
        self._read(game, top, {*results, *game.present})

    def _read(self, game: MultiAgentEnv, top: int, seen: Iterable[int]) -> None:
        for agent in seen:
            self._observations.write(game.obs(agent), self.obs[top + agent])
        if self.masks.size:
            self.masks[top : top + self.agents] = True
            for agent in game.present:
                if (mask := game.mask(agent)) is not None:
                    self._actions.write_mask(mask, self.masks[top + agent])
        elif (
            self._steps <= FIRST_STEPS
            and self._actions.n_logits
            and any(game.mask(i) is not None for i in game.present)
        ):
            self._tell("mask", LATE_MASK)

    def _guarded(self, work: Callable[..., None], index: int, *args: object) -> None:
        try:
            work(index, *args)
        except Exception as error:
            faults.blame(error, f"environment {self._first + index}, ", self._steps)

    def _check(self, rewards: Array | None) -> None:
        if not (
            (rewards is None or math.isfinite(rewards.sum())) and (self.obs.dtype == np.uint8 or all_finite(self.obs))
        ):
            row, error = faults.first_nonfinite(self._observations, self.obs, rewards)
            index, agent = divmod(row, self.agents)
            faults.blame(error, f"environment {self._first + index}, {self.games[0].names[agent]}, ", self._steps)
