"""A game as an ordinary environment, for whatever plays whole episodes: evaluation, rules, checks and ES."""

from __future__ import annotations

from typing import Any

import gymnasium

from upslope.envs.multi_agent.game import MultiAgentEnv
from upslope.interfaces import TRUNCATED


class SequentialEnv(gymnasium.Env[Any, Any]):
    """Each step asks one agent, and the game moves once all have answered. The reward is the mean over all agents."""

    def __init__(self, game: MultiAgentEnv) -> None:
        self.game, self.observation_space, self.action_space = game, game.observation_space, game.action_space
        self.metadata, self.render_mode = getattr(game.env, "metadata", {}), getattr(game.env, "render_mode", None)
        self._chosen: dict[int, Any] = {}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game.reset(seed)
        self._chosen = {}
        return self._view(self.game.present[0])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game, reward, cut = self.game, 0.0, False
        self._chosen[agent := game.present[len(self._chosen)]] = action
        if len(self._chosen) == len(game.present):
            results, self._chosen = game.step(self._chosen).values(), {}
            reward = sum(result.reward for result in results) / len(game.names)
            cut = any(result.outcome == TRUNCATED for result in results)
        obs, info = self._view(game.present[len(self._chosen)] if game.present else agent)
        return obs, reward, not (game.present or cut), cut and not game.present, info

    def render(self) -> Any:
        return self.game.env.render()

    def close(self) -> None:
        self.game.env.close()

    def _view(self, agent: int) -> tuple[Any, dict[str, Any]]:
        return self.game.obs(agent), dict(self.game.info(agent))
