"""What A2C and PPO do with a rollout before and after they learn from it."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from upslope import schedules
from upslope.algorithms.base import Algorithm, Kit, Sizes
from upslope.interfaces import Array, Batch, Iteration, Metrics, Needs, Rollout, Rollouts, State
from upslope.jit.clock import clock
from upslope.jit.compiling import steady
from upslope.kernels import moments, returns, rollouts
from upslope.settings.actor_critic import ActorCritic

S = TypeVar("S", bound=ActorCritic)


class OnPolicy(Algorithm[S]):
    @staticmethod
    def needs(settings: S) -> Needs:
        job = Rollouts(settings.n_envs, settings.n_steps)
        return Needs(job, learner=True, critic=True, log_std=settings.log_std_init)

    @staticmethod
    def memory(settings: S, sizes: Sizes) -> dict[str, float]:
        return {"n_envs or n_steps": settings.n_envs * (sizes.env_bytes + settings.n_steps * sizes.step_bytes)}

    def __init__(self, settings: S, kit: Kit) -> None:
        assert kit.learner
        self.settings, self.normalizer, self.workers = settings, kit.policy.normalizer, kit.workers
        self.learner, self.optimizer = kit.learner, kit.learner.optimizer(settings, kit.steps)
        self.ent_coef = schedules.over(settings.ent_coef, kit.steps)
        self.rollouts = 0
        self.running = np.zeros((settings.n_envs, 3))  # each episode in progress: see rollouts.tally
        size = settings.n_steps * settings.n_envs
        self._rows, self._finished = np.zeros(size, np.int64), np.zeros((2, size))
        self._rollout: Rollout | None = None
        self._tally, self._gae = steady(rollouts.tally), steady(returns.gae)

    def gather(self) -> Array:
        """Give the learner the next rollout, with advantages and value targets. The rows are its real steps."""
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
        self.learner.load(batch)
        return self._rows[: self._real]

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
