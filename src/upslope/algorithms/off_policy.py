"""What SAC and DQN share: play a few steps into the replay buffer, then learn from batches drawn from it."""

from __future__ import annotations

import abc
import math
from typing import Any, Protocol, TypeVar

import numpy as np

from upslope.algorithms.base import Algorithm, RunContext, Sizes, TaskSpec
from upslope.algorithms.hindsight import Hindsight
from upslope.algorithms.horizon import Horizon
from upslope.algorithms.replay_buffer import ReplayBuffer
from upslope.algorithms.shaping import Shaping
from upslope.averaging import RunningMeans
from upslope.interfaces import RUNNING, TERMINATED, TRUNCATED, Iteration, Metrics, Needs, Rollouts, State
from upslope.jit.clock import clock
from upslope.jit.compiling import steady
from upslope.kernels import keys, rollouts
from upslope.kernels.replay import Targets, Transitions
from upslope.optim.flat import Optimizer
from upslope.settings.common import Settings
from upslope.settings.off_policy import OffPolicySettings
from upslope.settings.ranges import around, times

S = TypeVar("S", bound=OffPolicySettings)

_ITERATION = 64  # steps, at least: a single one is too little to repay the run's bookkeeping
_RESOLUTION = 1e-6  # differences under this share of the reward are rounding, and must not be scaled up
_REFILL = 5000  # steps that a trained policy plays before it learns, if the budget is ten times that


class ReplayLearner(Protocol):
    """The part of an engine that differentiates. A gradient is valid until the next call."""

    def optimizer(self, settings: Settings, total_steps: int) -> Optimizer:
        """A new optimizer over the policy's weights, wherever they lie."""

    def load(self, batch: Transitions) -> None:
        """Take the batch to learn from. Call this again whenever its contents change."""

    def follow(self, tau: float) -> None:
        """Move the target network this share of the way to the live one."""

    def settle(self) -> None:
        """Bring the policy's own arrays up to date."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def replay_needs(settings: OffPolicySettings, head: str) -> Needs:
    return Needs(
        Rollouts(settings.n_envs, settings.train_freq, settings.noise_persistence, final_obs=True),
        learner=True,
        head=head,
        warmup_steps=settings.learning_starts,
        sample_efficient=True,
        eval_share=settings.eval_share,
    )


def pace(task: TaskSpec, at_30k: float) -> dict[str, int]:
    """Updates for each step: `at_30k`, up to twice that for a smaller budget, and half for each tenfold larger one."""
    each_round = (task.n_envs or 4) * task.between(at_30k, at_30k / 2) * min(max(3e4 / task.steps, 1), 2)
    return {"train_freq": max(round(1 / each_round), 1), "gradient_steps": max(round(each_round), 1)}


class OffPolicy(Algorithm[S]):
    learner: ReplayLearner

    @staticmethod
    def safeguards(task: TaskSpec) -> dict[str, Any]:
        sparse = {"her": True} if task.goals else {"novelty_bonus": not task.refining}
        return Algorithm.safeguards(task) | sparse | {"scale_outliers": True, "horizon": 0.5}

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        """What SAC and DQN share. docs/algorithms.md says why each is here."""
        values: dict[str, Any] = {"n_envs": task.n_envs or 4, "learning_starts": min(task.steps // 30, 5000)}
        values |= {"hidden": (128, 128) if task.steps >= 3e5 or task.continuous > 3 else (64, 64), "batch_size": 128}
        return values | {"gamma": 0.995, "n_steps": 3, "noise_persistence": 0.3, "eval_share": 0.1}

    @staticmethod
    def ranges(settings: S, task: TaskSpec) -> dict[str, str]:
        ranges = {
            "learning_rate": around(settings.learning_rate, 4),
            "batch_size": times(settings.batch_size, 1 / 2, 1, 2),
            "gamma": "0.95:0.999",
            "n_steps": "1,2,3,5,8",
        }
        return ranges | ({"horizon": around(settings.horizon, 4)} if settings.horizon else {})

    @staticmethod
    def ram_usage(settings: S, sizes: Sizes) -> dict[str, float]:
        return {
            "buffer_size": min(settings.buffer_size, sizes.steps) * sizes.replay_bytes,
            "batch_size": 2 * settings.batch_size * sizes.step_bytes,
            "n_envs or train_freq": settings.n_envs * (sizes.env_bytes + 2 * settings.train_freq * sizes.step_bytes),
        }

    def __init__(self, settings: S, context: RunContext) -> None:
        self.settings, self.policy, self.workers, self.context = settings, context.policy, context.workers, context
        self.learner = context.learner
        self.optimizer = self.learner.optimizer(settings, context.steps)
        size = settings.n_envs * settings.train_freq
        self.replay = self._buffer_for(context.budget + size)
        self.batch = self.replay.blank_batch(settings.batch_size)
        self.horizon = Horizon(settings.horizon, settings.gamma) if settings.horizon else None
        self.gamma, self.deadline, self.limit = settings.gamma, False, settings.clip_reward or math.inf
        self.shaping, self.hindsight = Shaping(settings, context), None
        if settings.her and context.compute_reward and not self.policy.frame_stack:
            self.hindsight = Hindsight(self.policy.inputs, context.compute_reward, settings.batch_size, self.limit)
        self.key = keys.fold(context.seed, keys.SHUFFLE)
        self.refining = context.refining  # whether the run began from a trained policy
        self.rounds, self._rounds_each = 0, math.ceil(_ITERATION / size)
        self.running = np.zeros((settings.n_envs, 3))  # each episode in progress: see rollouts.tally
        self._rows, self._finished = np.zeros(size, np.int64), np.zeros((2, size))
        self._tally = steady(rollouts.tally)

    def _buffer_for(self, steps: int) -> ReplayBuffer:
        """A step takes a row, or at the very most two stacks of frames. So rows are dropped only at `buffer_size`."""
        capacity = min(self.settings.buffer_size, 2 * self.context.frames * steps)
        return ReplayBuffer(
            self.policy.inputs, self.policy.actions, self.context.frames, capacity, self.settings.n_envs
        )

    @abc.abstractmethod
    def update(self, step: int, lr: float, key: int) -> Metrics:
        """Learn from the batch that the learner holds."""

    def epsilon(self, step: int) -> float:
        """The chance of a uniformly random action, once the warm-up is over."""
        return 0.0

    def one_step_rows(self) -> int:
        """How many of the run's first rows give one-step targets, whatever `n_steps` is."""
        return 0

    def played(self, before: int, after: int) -> None:
        """The run has gone from one count of steps to another, and is about to learn."""

    def iterate(self, step: int) -> Iteration:
        settings, first, means = self.settings, step, RunningMeans()
        wait = max(settings.learning_starts, min(_REFILL, self.context.steps // 10) * self.refining)
        self._episodes: tuple[list[float], list[float], list[Metrics]] = [], [], []
        self._seconds, targets = 0.0, self._targets()
        while True:
            self.policy.epsilon[0] = 1.0 if step < wait and not self.refining else self.epsilon(step)
            played = self._play(step)
            step += played
            if self.rounds % self._rounds_each == 0 or not self.optimizer.updates:
                self._fit(step)
                targets = self._targets()
            lr = self.optimizer.learning_rate(step - played)
            if step > wait:
                self.played(step - played, step)
                for _ in range(played if settings.gradient_steps < 0 else settings.gradient_steps):
                    key = keys.fold(self.key, self.optimizer.updates)
                    if self._draw(targets, key):
                        self.learner.load(self.batch)
                        means.add(self.update(step, lr, ~key))
                self.learner.settle()
            if self.rounds % self._rounds_each == 0 or step >= self.context.budget:
                break
        self.policy.epsilon[0] = self.epsilon(step)
        metrics = means.take() | {"learning_rate": lr} | self.shaping.metrics()
        if "q_value" in metrics:
            metrics["q_value"] = targets.offset + targets.scale * metrics["q_value"]
        metrics |= {"gamma": self.gamma} if self.horizon else {}
        return Iteration(step - first, *self._episodes, metrics, self._seconds)

    def _draw(self, targets: Targets, key: int) -> bool:
        """Fill the batch, unless no transition is whole yet. A bonus goes by the visits up to now."""
        if not self.replay.sample(targets, key, self.batch):
            return False
        if self.hindsight and not self.hindsight.relabel(self.replay.ring, targets, keys.fold(key, -1), self.batch):
            return False
        if (novelty := self.shaping.novelty) and novelty.unit:
            novelty.add_bonus(self.batch.next_obs, self.batch.returns, targets.scale)
        return True

    def _play(self, step: int) -> int:
        """Add one rollout to the buffer, and count its steps."""
        began = clock()
        rollout, infos = self.workers.collect(self.rounds * self.settings.train_freq)
        self._seconds += clock() - began
        self.rounds += 1
        steps = rollout.rewards, rollout.rewards, rollout.outcomes, rollout.restarted
        played, ended, _ = self._tally(*steps, self.gamma, self.running, self._finished, self._rows)
        if ended:
            for kept, new in zip(self._episodes, (*self._finished[:, :ended].tolist(), infos), strict=True):
                kept.extend(new)  # type: ignore[attr-defined]
        if self.shaping.time_limit:
            self.shaping.time_limit.see(rollout, self._rows[:played], self._finished[1, :ended])
        self.replay.add(rollout, self.limit)
        self.shaping.see_rewards(rollout, step)
        if self.settings.normalize_obs and played:
            self.policy.normalizer.see_rows(rollout.obs.reshape(len(self._rows), -1), self._rows[:played])
        return played

    def _fit(self, step: int) -> None:
        """Fit the discount, and the units of values, to all the rewards so far."""
        sums, outliers, novelty = self.replay.ring.sums, self.shaping.outliers, self.shaping.novelty
        if outliers:
            outliers.fit(self.gamma, step)
            sums = outliers.sums() if outliers.factor < 1 else sums
        if self.horizon:
            self.horizon.sums[:] = sums[TRUNCATED], sums[RUNNING] + sums[TERMINATED]
            limit = self.shaping.time_limit
            self.gamma, self.deadline = self.horizon.fitted(limit), self.horizon.is_final(limit)
        if self.settings.normalize_reward and not self.refining:  # a trained critic keeps the units that it has
            ends = sums[TERMINATED] + sums[TRUNCATED] * self.deadline
            steps = sums.sum(0)
            if self.hindsight and self.hindsight.trusted:
                steps = steps + self.hindsight.sums * steps[0] / max(self.hindsight.sums[0], 1)
            offset, scale = value_units(steps.tolist(), ends.tolist(), self.gamma)
            scale = max(scale, novelty.unit if novelty else 0)
            self.policy.normalizer.value_offset[0] = offset
            self.policy.normalizer.see_returns(1, scale**2, kept=0.0)

    def _targets(self) -> Targets:
        units = self.policy.normalizer.value_offset.item(), self.policy.normalizer.reward_scale
        outliers = self.shaping.outliers
        scaling = (outliers.threshold, outliers.factor) if outliers else (-math.inf, 1.0)
        return Targets(self.settings.n_steps, self.gamma, self.deadline, *units, *scaling, self.one_step_rows())

    def remarks(self) -> list[str]:
        return self.shaping.remarks()

    def state(self) -> State:
        state = {"rounds": self.rounds, "running": self.running, "refining": self.refining}
        state |= self.shaping.state() | ({"hindsight": self.hindsight.state()} if self.hindsight else {})
        return state | {"gamma": self.gamma, "deadline": self.deadline} | self.learner.state() | self.replay.state()

    def restore(self, state: State) -> None:
        self.rounds, self.running[:], self.refining = state["rounds"], state["running"], state["refining"]
        self.gamma, self.deadline = float(state["gamma"]), state["deadline"]
        self.learner.restore(state)
        self.shaping.restore(state)
        if self.hindsight:
            self.hindsight.restore(state["hindsight"])
        size = len(self._rows)  # the budget may have been lowered
        self.replay = self._buffer_for(max(self.context.budget, self.rounds * size) + size)
        self.replay.restore(state)


def value_units(steps: list[float], ends: list[float], gamma: float) -> tuple[float, float]:
    """The offset and the scale of values, from the (count, sum, sum of squares) of all rewards and of final ones.

    The offset is the one value for all states that makes the mean temporal-difference error zero. The scale is
    the deviation that a return would have if those errors were independent.
    """
    (count, total, squares), (end_count, end_total, _) = steps, ends
    chances = max((1 - gamma) * count + gamma * end_count, 1)  # how many of the steps, in effect, were last ones
    offset = total / chances
    level = offset * (1 - gamma)
    errors = squares - level * (2 * (total - end_total) - level * (count - end_count))
    errors -= offset * (2 * end_total - offset * end_count)
    return offset, math.sqrt((errors if errors > _RESOLUTION**2 * squares else squares) / chances)
