"""What A2C and PPO do with a rollout before and after they learn from it."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from upslope import schedules
from upslope.algorithms.advantage_floor import AdvantageFloor
from upslope.algorithms.base import Algorithm, RunContext, Sizes, TaskSpec
from upslope.algorithms.centering import Centering
from upslope.algorithms.horizon import Horizon
from upslope.algorithms.kl_control import KLControl
from upslope.algorithms.rollback import Rollback
from upslope.algorithms.shaping import Shaping
from upslope.errors import UsageError
from upslope.interfaces import Array, Batch, Iteration, Learner, Metrics, Needs, Rollout, Rollouts, Sequences, State
from upslope.jit.clock import clock
from upslope.jit.compiling import steady
from upslope.kernels import keys, moments, returns, rollouts, sequences
from upslope.policy.core import PolicyCore
from upslope.policy.networks.mlp import MlpNetwork
from upslope.settings.actor_critic import ActorCritic
from upslope.settings.ranges import around, peak, times

S = TypeVar("S", bound=ActorCritic)


class OnPolicy(Algorithm[S]):
    @staticmethod
    def needs(settings: S) -> Needs:
        job = Rollouts(settings.n_envs, settings.n_steps, settings.noise_persistence)
        own: dict[str, Any] = {"log_std": settings.log_std_init, "centered": settings.center_values}
        return Needs(job, learner=True, critic=True, preserves_imitation=False, constrained=True, **own)

    @staticmethod
    def warm_start(preset: dict[str, Any], policy: PolicyCore) -> dict[str, Any]:
        """ES trains no `log_std`, so there is none to keep after it."""
        return {"log_std_init": None} if policy.network.has_critic and policy.actions.n_continuous else {}

    @staticmethod
    def ram_usage(settings: S, sizes: Sizes) -> dict[str, float]:
        return {"n_envs or n_steps": settings.n_envs * (sizes.env_bytes + settings.n_steps * sizes.step_bytes)}

    @staticmethod
    def safeguards(task: TaskSpec) -> dict[str, Any]:
        values = {"horizon": round(min(task.between(1 / 3, 1 / 2), 1), 2), "advantage_floor": True}
        values |= {"scale_outliers": True, "novelty_bonus": not task.refining}
        on_means = {"bound_coef": 1, "mean_coef": task.bonus(0.3, until=0.5)} if task.continuous else {}
        return Algorithm.safeguards(task) | values | on_means

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        """What A2C and PPO share. docs/algorithms.md says why each is here."""
        values = {"activation": "relu", "gamma": 0.998, "gae_lambda": 0.92, "beta2": 0.99, "center_values": True}
        return values | {"noise_persistence": 0.15} | ({"log_std_init": -0.7} if task.continuous else {})

    @staticmethod
    def ranges(settings: S, task: TaskSpec) -> dict[str, str]:
        ranges = {
            "learning_rate": around(settings.learning_rate, 3),
            "n_steps": times(settings.n_steps, 1 / 2, 1, 2),
            "gamma": "0.97:0.9995",
            "gae_lambda": "0.65:0.98",
            "ent_coef": around(settings.ent_coef, 4) if peak(settings.ent_coef) else "1e-5:0.02",
        }
        ranges |= {"horizon": around(settings.horizon, 3)} if settings.horizon else {}
        return ranges | ({"log_std_init": "-1.7:0"} if task.continuous and not task.refining else {})

    def __init__(self, settings: S, context: RunContext) -> None:
        assert context.learner
        if settings.center_values and not isinstance(context.policy.network, MlpNetwork):
            raise UsageError("center_values rescales an MLP's last layer, so it cannot serve a CNN or your model")
        self.settings, self.policy, self.workers = settings, context.policy, context.workers
        self.learner: Learner = context.learner
        self.optimizer = self.learner.optimizer(settings, context.steps)
        self.ent_coef = schedules.over(settings.ent_coef, context.steps)
        self.centering = Centering(context.policy) if settings.center_values else None
        self.horizon = Horizon(settings.horizon, settings.gamma) if settings.horizon else None
        self.shaping = Shaping(settings, context, can_undo=True)
        self.advantage_floor = AdvantageFloor() if settings.advantage_floor and settings.normalize_advantage else None
        self.standardizes_batches = settings.normalize_advantage and not self.advantage_floor
        self.gamma, self.mean_coef = settings.gamma, schedules.over(settings.mean_coef, context.steps)
        self.kl_control: KLControl | None = None
        sums = [part.sums for part in (self.centering, self.advantage_floor) if part]
        self.rollback = Rollback(self.shaping.novelty, self.policy, sums) if self.shaping.novelty else None
        self.lagrangian, self.rollouts = context.lagrangian, 0
        self.running = np.zeros((settings.n_envs * context.agents, 3))  # each episode in progress: see rollouts.tally
        size = settings.n_steps * len(self.running)
        self._rows, self._finished = np.zeros(size, np.int64), np.zeros((2, size))
        self._rollout: Any = None
        self._sequences: Sequences | None = None
        self._tally, self._gae = steady(rollouts.tally), steady(returns.gae)

    def gather(self, step: int) -> Array:
        """Give the learner the next rollout, with advantages and value targets. The rows are its real steps."""
        if self.rollback:
            self.rollback.follow()
        settings, normalizer, began = self.settings, self.policy.normalizer, clock()
        rollout, self._infos = self.workers.collect(self.rollouts * settings.n_steps)
        self._seconds = clock() - began
        self.rollouts += 1
        if rollout is not self._rollout:  # workers refill one rollout, so its views are made once
            size = len(self._rows)
            obs, masks, actions = (x.reshape(size, x.shape[2]) for x in (rollout.obs, rollout.masks, rollout.actions))
            advantages, targets = np.zeros((2, size), np.float32)
            self._batch = Batch(obs, masks, actions, rollout.log_probs.ravel(), advantages, targets)
            self._rollout = rollout
            if rollout.hidden_states.size:
                self._sequences = Sequences(rollout.hidden_states.reshape(size, -1), np.zeros(size, np.int64))

        learned = self._learned_rewards(rollout, step)
        steps = rollout.rewards, learned, rollout.outcomes, rollout.restarted
        self._real, self._ended, squares = self._tally(*steps, self.gamma, self.running, self._finished, self._rows)
        rows = self._rows[: self._real]
        if learned is not rollout.rewards:
            rollout.rewards[:] = learned
        if self.shaping.time_limit:
            self.shaping.time_limit.see(rollout, rows, self._finished[1, : self._ended])
        if self.horizon:
            self.gamma = self.horizon.gamma(rollout, self.shaping.time_limit)
        if self.centering and len(rows):
            if settings.normalize_obs and not normalizer.normalizes_obs:
                normalizer.see_rows(self._batch.obs, rows)  # a new network's outputs are zero, so it acted the same
            self.centering.fit_offset(rollout, self.gamma, step)
            if settings.normalize_reward:
                self._estimate()
                self.centering.fit_scale(rollout, self._batch.targets[rows])
        elif settings.normalize_reward:
            normalizer.see_returns(self._real, squares)
        if self.kl_control and len(rows):
            self._estimate(1.0)
            explained = moments.explained_variance(self._batch.advantages, self._batch.targets, rows)
            self._estimate(self.kl_control.begin(step, explained))
        else:
            self._estimate()
        if len(rows):
            self._explained = moments.explained_variance(self._batch.advantages, self._batch.targets, rows)
        if self.advantage_floor and len(rows) > 1:
            self.advantage_floor.standardize(self._batch.advantages, rows, normalizer.reward_scale, step)
        self.learner.load(self._batch, self._sequences)
        return sequences.link(rollout.outcomes, rows, self._sequences.previous) if self._sequences else rows

    def _learned_rewards(self, rollout: Rollout, step: int) -> Array:
        rewards, limit = rollout.rewards, self.settings.clip_reward
        outliers, novelty = self.shaping.outliers, self.shaping.novelty
        self.shaping.see_rewards(rollout, step)
        if limit:
            rewards = rewards.clip(-limit, limit)
        if outliers:
            outliers.fit(self.gamma, step)
            rewards = outliers.scaled(rewards)
        if novelty and novelty.unit:
            rewards = rewards.copy()
            novelty.add_bonus(self._batch.obs, rewards.reshape(-1))
        return self.lagrangian.penalized_rewards(rollout, rewards) if self.lagrangian else rewards

    def shuffle(self, rows: Array, key: int) -> None:
        """In place. For a recurrent network, the steps of an episode stay together and in order."""
        if self._sequences:
            sequences.shuffle(rows, key, self._sequences.previous)
        else:
            keys.shuffle(rows, key)

    def _estimate(self, gae_lambda: float | None = None) -> None:
        rollout, batch, normalizer = self._rollout, self._batch, self.policy.normalizer
        steps = rollout.rewards, rollout.outcomes, rollout.values, rollout.final_values
        units = normalizer.value_offset.item(), normalizer.reward_scale
        gae_lambda = self.settings.gae_lambda if gae_lambda is None else gae_lambda
        self._gae(*steps, *units, self.gamma, gae_lambda, batch.advantages, batch.targets)

    def finish(self, metrics: Metrics) -> Iteration:
        """Close the iteration. Only now may the normaliser move: the update had to see what the actors saw."""
        batch, rows = self._batch, self._rows[: self._real]
        if self._real:
            metrics["explained_variance"] = self._explained
            if self.settings.normalize_obs and not (self.kl_control and self.kl_control.frozen_statistics):
                packing = self.policy.packing
                self.policy.normalizer.see_rows(packing.rows(batch.obs) if packing else batch.obs, rows)
        if self.horizon:
            metrics["gamma"] = self.gamma
        metrics |= self.shaping.metrics()
        episode_returns, lengths = self._finished[:, : self._ended].tolist() if self._ended else ([], [])
        return Iteration(self._real, episode_returns, lengths, self._infos, metrics, self._seconds)

    def conclude(self) -> None:
        if self.rollback:
            self.rollback.undo()

    def remarks(self) -> list[str]:
        return self.shaping.remarks()

    def state(self) -> State:
        state: State = {"rollouts": self.rollouts, "running": self.running}
        state |= {"horizon": self.horizon.sums, "gamma": self.gamma} if self.horizon else {}
        state |= self.shaping.state() | ({"rollback": self.rollback.state()} if self.rollback else {})
        state |= {"advantage_floor": self.advantage_floor.sums} if self.advantage_floor else {}
        state |= self.kl_control.state() if self.kl_control else {}
        return state | ({"centering": self.centering.sums} if self.centering else {})

    def restore(self, state: State) -> None:
        self.rollouts, self.running[:] = state["rollouts"], state["running"]
        if self.horizon:
            self.horizon.sums[:], self.gamma = state["horizon"], state["gamma"]
        self.shaping.restore(state)
        if self.rollback:
            self.rollback.restore(state["rollback"])
        if self.advantage_floor:
            self.advantage_floor.sums[:] = state["advantage_floor"]
        if self.kl_control:
            self.kl_control.restore(state)
        if self.centering:
            self.centering.sums[:] = state["centering"]
