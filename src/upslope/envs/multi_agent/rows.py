"""Games for rollouts: a row to each possible agent, whose steps are fillers while it is away."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from upslope.envs.adapters.masks import Masks, in_info
from upslope.envs.checks import faults, findings
from upslope.envs.checks.monitor import FIRST_COPIES, FIRST_STEPS, THEN_EVERY, Monitor
from upslope.envs.generators import Generators, Streams
from upslope.envs.multi_agent.game import MultiAgentEnv
from upslope.interfaces import FILLER, RUNNING, TERMINATED, Array, Metrics
from upslope.kernels import keys
from upslope.kernels.moments import all_finite
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations


class AgentRows:
    """A game's episode has the key of its first row. `first` is the run's index of the first game."""

    replayable, gauges = True, None

    def __init__(self, games: list[MultiAgentEnv], first: int, owned: bool, generators: Generators) -> None:
        self.games, self._first, self._owned, self.agents = games, first, owned, len(games[0].names)
        refuse, count = findings.refuser(), len(games) * self.agents
        self._observations = Observations(games[0].observation_space, refuse)
        self._actions = Actions(games[0].action_space, refuse)
        self._decode = self._actions.each_decoder()
        self.obs = np.zeros((count, self._observations.size), self._observations.dtype)
        self._masks = Masks(games[0].env, games[0].observation_space, self._actions, count, refuse)
        self._streams = [Streams(generators, game.env) for game in games]
        self._watch = Monitor([game.env for game in games], games[0].observation_space)
        self.infos: list[Metrics] = [{}] * count
        self.endings = np.zeros(count, np.int8)  # the last step's outcome for each row's whole game
        self._keys, self._steps = np.zeros(len(games), np.int64), 0

    @property
    def masks(self) -> Array:
        return self._masks.rows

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
        one.obs, one.infos, one.endings = self.obs[span], self.infos[span], self.endings[span]
        one._masks, one._streams = self._masks.part(span), [self._streams[game]]
        one.games, one._keys, one._first = [self.games[game]], self._keys[game : game + 1], self._first + game
        return one

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # which closes the rest even if one raises
            for game in self.games if self._owned else ():
                stack.callback(game.env.close)
            for streams in self._streams:
                streams.close()
            self._watch.conclude()

    def _reset(self, index: int, key: int) -> None:
        game, top, seed = self.games[index], index * self.agents, keys.reset_seed(key)
        with self._watch.looking(game.env, "reset"):
            self._streams[index].reset(functools.partial(game.reset, seed), seed)
        self._keys[index], self.obs[top : top + self.agents] = key, 0
        self._read(game, top, game.present, "reset")

    def _step(self, index: int, actions: Array, rewards: Array, outcomes: Array) -> None:
        game, top, streams = self.games[index], index * self.agents, self._streams[index]
        chosen, sampled = {agent: actions[top + agent] for agent in game.present}, not self._steps % THEN_EVERY
        if watched := sampled or (self._steps <= FIRST_STEPS and index < FIRST_COPIES):
            with self._watch.looking(game.env, "step"):
                results = streams.step(lambda: game.step(chosen), sampled)
        else:
            results = streams.step(lambda: game.step(chosen)) if streams.needed else game.step(chosen)
        for agent, result in results.items():
            rewards[top + agent], outcomes[top + agent] = result
            if result.outcome not in (RUNNING, FILLER):
                self.infos[top + agent] = faults.numbers_in(game.info(agent))
        self.endings[top : top + self.agents] = RUNNING if game.present else TERMINATED
        self._read(game, top, {*chosen, *game.present}, "step")
        if watched:
            self._watch.see([(game.obs(agent), results[agent].reward) for agent in chosen])

    def _read(self, game: MultiAgentEnv, top: int, seen: Iterable[int], call: str) -> None:
        for agent in seen:
            self._observations.write(game.obs(agent), self.obs[top + agent])
        if self._masks.offered_by:
            self._masks.allow_all(slice(top, top + self.agents))
        for agent in game.present if self._actions.n_logits else ():
            info = game.info(agent)
            if call == "reset" or self._masks.offered_by or in_info(info) is not None:
                self._masks.read(top + agent, call, game.obs(agent), info, None)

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
