"""Evolution strategies (Salimans et al., 2017), and with `top_k` Augmented Random Search (Mania et al., 2018)."""

from __future__ import annotations

from typing import Any

import numpy as np

from upslope import schedules
from upslope.algorithms.base import Algorithm, RunContext, Sizes, TaskSpec
from upslope.errors import EndlessEpisodeError
from upslope.interfaces import Episodes, Iteration, Members, Needs
from upslope.jit.clock import clock
from upslope.kernels import fitness, keys
from upslope.optim.flat import Optimizer
from upslope.settings import ES
from upslope.settings.ranges import around, times


class ESAlgorithm(Algorithm[ES]):
    """It keeps no state: everything follows from the seed and the optimizer's count of updates."""

    @staticmethod
    def needs(settings: ES) -> Needs:
        return Needs(Episodes(settings.population, observing=bool(settings.normalize_obs)), constrained=True)

    @staticmethod
    def ram_usage(settings: ES, sizes: Sizes) -> dict[str, float]:
        member = 16 * sizes.features + 100 * settings.episodes_per_member
        return {"population or episodes_per_member": settings.population * member}

    @staticmethod
    def automatic(task: TaskSpec) -> dict[str, Any]:
        """Episodes are few, so it takes many small steps, with no momentum to carry their noise."""
        sigma = 0.02 if task.refining else 0.08
        return {
            "population": 2 * round(max(task.between(3, 6), 4)),
            "sigma": f"linear:{sigma}:{sigma / 3:.2g}",
            "learning_rate": task.rate(0.03),
            "beta1": 0,
            "beta2": 0.9,
            "weight_decay": 0 if task.refining else 0.1,
            "decoupled_decay": True,
        }

    @staticmethod
    def ranges(settings: ES, task: TaskSpec) -> dict[str, str]:
        """A population must stay even, and hold `top_k` pairs."""
        halves = settings.population % 4 == 0 and 4 * (settings.top_k or 1) <= settings.population
        return {
            "learning_rate": around(settings.learning_rate, 5),
            "sigma": around(settings.sigma, 5),
            "population": times(settings.population, *[1 / 2] * halves, 1, 2, 4),
        }

    def __init__(self, settings: ES, context: RunContext) -> None:
        self.settings, self.normalizer, self.workers, self.seed = (
            settings,
            context.policy.normalizer,
            context.workers,
            context.seed,
        )
        self.optimizer = Optimizer(settings, context.policy.weights[: context.policy.network.actor_size], context.steps)
        self.sigma, self.lagrangian = schedules.over(settings.sigma, context.steps), context.lagrangian
        self._grad = np.zeros_like(self.optimizer.weights)

    def iterate(self, step: int) -> Iteration:
        settings, lr, sigma = self.settings, self.optimizer.learning_rate(step), self.sigma(step)

        members, began = self._members(self.optimizer.updates, sigma), clock()
        scores, infos = self.workers.score(members)
        seconds = clock() - began
        if scores.capped.any():
            raise EndlessEpisodeError.after(int(scores.lengths.max()))
        rewards = scores.returns + settings.alive_bonus_offset * scores.lengths
        if self.lagrangian:
            rewards = self.lagrangian.penalized_returns(rewards, scores.figures)
        rewards = rewards.mean(axis=1)

        kept = fitness.best_members(rewards, members.noise, settings.top_k)
        utilities = fitness.TRANSFORMS[settings.fitness_transform](rewards[kept])
        fitness.gradient(utilities, members.noise[kept], members.scales[kept], self._grad)
        grad_norm = self.optimizer.descend(self._grad, lr)

        steps = int(scores.lengths.sum())
        if settings.normalize_obs:
            self.normalizer.see_sums(scores.moments.sum(axis=0), steps)
        metrics = {
            "fitness_min": float(rewards.min()),
            "fitness_mean": float(rewards.mean()),
            "fitness_max": float(rewards.max()),
            "fitness_std": float(rewards.std()),
            "grad_norm": grad_norm,
            "learning_rate": lr,
            "sigma": sigma,
        }
        returns, lengths = scores.returns.ravel().tolist(), scores.lengths.ravel().tolist()
        return Iteration(steps, returns, lengths, infos, metrics, seconds)

    def _members(self, generation: int, sigma: float) -> Members:
        """A mirrored pair is +eps and -eps of one key, and plays the same episodes."""
        signs = [1.0, -1.0] if self.settings.mirrored else [1.0]
        count, each = self.settings.population // len(signs), self.settings.episodes_per_member
        noise = keys.spawn(keys.fold(self.seed, keys.NOISE), count, generation * count)
        episodes = keys.spawn(keys.fold(self.seed, keys.RESETS), count * each, generation * count * each)
        return Members(
            noise.repeat(len(signs)),
            sigma * np.tile(signs, count),
            episodes.reshape(count, each).repeat(len(signs), axis=0),
        )
