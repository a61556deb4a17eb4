"""What A2C and PPO do with a rollout before and after they learn from it."""

from __future__ import annotations

import math

import numpy as np

from upslope.interfaces import Array, Batch, Iteration, Metrics, Rollout, State, Workers
from upslope.jit.clock import clock
from upslope.jit.compiling import steady
from upslope.kernels import moments, returns, rollouts
from upslope.policy.normalizer import Normalizer
from upslope.settings.actor_critic import ActorCritic


class Experience:
    def __init__(self, settings: ActorCritic, normalizer: Normalizer, workers: Workers) -> None:
        self.settings, self.normalizer, self.workers = settings, normalizer, workers
        self.rollouts = 0
        self.running = np.zeros((settings.n_envs, 3))  # each episode in progress: see rollouts.tally
        size = settings.n_steps * settings.n_envs
        self._rows, self._finished = np.zeros(size, np.int64), np.zeros((2, size))
        self._rollout: Rollout | None = None
        self._tally, self._gae = steady(rollouts.tally), steady(returns.gae)

    def gather(self) -> tuple[Batch, Array]:
        """The next rollout with its advantages and value targets, and the rows that are real transitions."""
        settings, began = self.settings, clock()
        rollout, self._infos = self.workers.collect(self.rollouts * settings.n_steps)
        self._seconds = clock() - began
        self.rollouts += 1
        if rollout is not self._rollout:  # workers refill one rollout, so its views are made once
            size = len(self._rows)
            obs, masks, actions = (x.reshape(size, x.shape[2]) for x in (rollout.obs, rollout.masks, rollout.actions))
            advantages, targets = np.zeros((2, size), np.float32)
            self._batch = Batch(obs, masks, actions, rollout.log_probs.ravel(), advantages, targets)
            self._rollout = rollout

        limit = settings.clip_reward or math.inf
        self._real, self._ended, squares = self._tally(
            rollout.rewards,
            rollout.outcomes,
            rollout.restarted,
            limit,
            settings.gamma,
            self.running,
            self._finished,
            self._rows,
        )
        if settings.normalize_reward:
            self.normalizer.see_returns(self._real, squares)
        batch, scale = self._batch, self.normalizer.reward_scale
        steps = rollout.rewards, rollout.outcomes, rollout.values, rollout.final_values
        self._gae(*steps, limit, scale, settings.gamma, settings.gae_lambda, batch.advantages, batch.targets)
        return batch, self._rows[: self._real]

    def finish(self, metrics: Metrics) -> Iteration:
        """Close the iteration. Only now may the normaliser move: the update had to see what the actors saw."""
        batch, rows = self._batch, self._rows[: self._real]
        if self._real:
            metrics["explained_variance"] = moments.explained_variance(batch.advantages, batch.targets, rows)
            if self.settings.normalize_obs:
                self.normalizer.see_rows(batch.obs, rows)
        episode_returns, lengths = self._finished[:, : self._ended].tolist() if self._ended else ([], [])
        return Iteration(self._real, episode_returns, lengths, self._infos, metrics, self._seconds)

    def state(self) -> State:
        return {"rollouts": self.rollouts, "running": self.running}

    def restore(self, state: State) -> None:
        self.rollouts, self.running[:] = state["rollouts"], state["running"]
