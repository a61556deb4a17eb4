"""Whole episodes, for evaluation and for the members of evolution strategies."""

from __future__ import annotations

import numpy as np

from upslope.engines.collector import NOT_FINITE
from upslope.envs.adapters.memory import seen_by
from upslope.envs.episodes import Act, play_episodes
from upslope.errors import DivergedError, EndlessEpisodeError
from upslope.interfaces import Array, Envs, Members, Metrics, Scores
from upslope.jit.compiling import steady
from upslope.kernels.distributions import greedy, sample
from upslope.policy.core import PolicyCore


def blank_scores(members: Members, features: int, envs: Envs) -> Scores:
    shape = members.episodes.shape
    figures, sums = (
        np.zeros((*shape, len(envs.gauges.sources) if envs.gauges else 0)),
        np.zeros((shape[0], 2, features)),
    )
    return Scores(np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape, bool), np.zeros(shape), figures, sums)


class Player:
    """Plays members in waves, one to an environment. Every episode is assigned before any is played.

    `cap` ends episodes that go on that long, which is an error if `strict`. `observing` gathers the moments of the
    observations. Actions are greedy, or with `sampling` drawn from each episode's key.
    """

    def __init__(
        self,
        policy: PolicyCore,
        envs: Envs,
        cap: int | None,
        observing: bool,
        sampling: bool = False,
        *,
        strict: bool = False,
    ) -> None:
        self.policy, self.envs, self.cap, self.sampling = policy, seen_by(policy, envs), cap, sampling
        self.strict = strict
        self.features = policy.normalizer.sums.shape[1] if observing else 0
        self._twins = [policy.actor.twin() for _ in envs.obs]
        self._greedy, self._inverse_ranges = steady(greedy), policy.actions.inverse_ranges()

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        scores, count = blank_scores(members, self.features, self.envs), len(members.noise)
        infos: list[Metrics] = []
        for first in range(0, count, len(self._twins)):
            wave = range(first, min(first + len(self._twins), count))
            for twin, m in zip(self._twins, wave, strict=False):
                twin.weights[:] = self.policy.actor.weights
                if members.scales[m]:
                    twin.perturb(members.noise[m : m + 1], members.scales[m : m + 1])
            for episode in range(members.episodes.shape[1]):
                keys = members.episodes[wave, episode]
                act = self._actor(keys, scores.moments[first:])
                results = play_episodes(self.envs, keys, act, self.cap, self._inverse_ranges)
                if self.strict and any(result.capped for result in results):
                    raise EndlessEpisodeError.after(max(result.length for result in results))
                for m, result in zip(wave, results, strict=True):
                    scores.returns[m, episode], scores.lengths[m, episode], scores.capped[m, episode] = result[:3]
                    scores.travel[m, episode], scores.figures[m, episode] = result.travel, result.figures
                    infos += [result.info] if result.info else []
        return scores, infos

    def _actor(self, keys: Array, sums: Array) -> Act:
        """For one episode of each of a wave's members. `sums` takes the moments of what each observes."""
        envs, heads, twins, slots = self.envs, self.policy.heads, self._twins, len(self._twins)
        accumulate, only_row = self.policy.normalizer.accumulate, np.zeros(1, np.int64)
        outputs = np.zeros((slots, self.policy.actions.n_outputs), np.float32)
        controls = np.zeros((slots, self.policy.actions.size))
        hidden_states = np.zeros((slots, 1, self.policy.actor.hidden_state_size), np.float32)
        rows = [(envs.obs[n : n + 1], outputs[n : n + 1], hidden_states[n]) for n in range(slots)]
        # The reset draws from the key itself, and its complement starts an unrelated stream.
        action_keys, unused = (
            ~np.resize(keys, slots),
            (np.empty(controls.shape, np.float32), np.empty(slots, np.float32)),
        )

        def act(live: list[int], age: int) -> Array:
            if len(live) < slots:
                outputs[:] = 0  # idle environments still step, and old masks must not linger in their rows
            for n in live:
                obs, out, hidden_state = rows[n]
                twins[n].outputs(obs, out, None, hidden_state)
                if self.features:
                    accumulate(obs, only_row, sums[n])
            if self.sampling:
                finite = sample(heads, outputs, envs.masks, action_keys, age, *unused, controls)
            else:
                finite = self._greedy(heads, outputs, envs.masks, controls)
            if not finite:
                raise DivergedError(NOT_FINITE)
            return controls

        return act
