"""The one kind of worker, whether it lives in this process, in another, or on another machine."""

from __future__ import annotations

import contextlib

from upslope.engines import choice
from upslope.envs.adapters.memory import seen_by
from upslope.envs.fit import fitted
from upslope.envs.task import Task
from upslope.interfaces import Array, Envs, Job, Members, Metrics, Rollout, Rollouts, Scores
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.workers.episode_log import Episode, bring_back


class Worker:
    """Plays `policy` in the run's rows `share`, which are environments or their agents, from where `episodes` stand.

    Each episode starts with the scheduled values that `scheduled` holds at the time.
    """

    def __init__(
        self,
        task: Task,
        policy: PolicyCore,
        job: Job,
        seed: int,
        share: range,
        episodes: list[Episode],
        scheduled: Array,
    ) -> None:
        first_key = episodes[0].key if episodes else keys.fold(keys.fold(seed, keys.RESETS), share.start)
        first = share.start if isinstance(job, Rollouts) else 0  # any worker may get an episode, so all are alike
        self.envs: Envs = (
            task.open_agents(share)
            if task.multi_agent and isinstance(job, Rollouts)
            else task.open(len(share), first, keys.reset_seed(first_key) // 2, scheduled)
        )
        self._policy = policy
        self.restarts = 0  # episodes that could not be brought back
        with contextlib.ExitStack() as unless_ready:
            unless_ready.callback(self.envs.close)
            if isinstance(job, Rollouts):
                if job.final_obs and hasattr(self.envs, "need_final_masks"):  # a vector environment, perhaps wrapped
                    self.envs.need_final_masks()
                self.envs = seen_by(policy, self.envs)
                restarted = bring_back(self.envs, episodes, policy.actions, scheduled, task.agents)
                self.restarts = int(restarted.sum())
                action_keys = keys.spawn(keys.fold(seed, keys.ACTIONS), len(share), share.start)
                self._collector = choice.collector(
                    policy, self.envs, job.n_steps, action_keys, job.persistence, job.final_obs
                )
                self._collector.rollout.restarted[:] = restarted
                for hidden_state, episode, lost in zip(
                    self._collector.rollout.next_hidden_state, episodes, restarted, strict=True
                ):
                    hidden_state[:] = 0 if lost else episode.hidden_state
            else:
                self._player = choice.player(fitted(policy, task), self.envs, task.limit, job.observing)
            unless_ready.pop_all()
        self._collected = False

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        if self._collected and self.restarts:
            self._collector.rollout.restarted[:], self.restarts = False, 0
        self._collected, result = True, self._collector.collect(start)
        self._policy.masked |= bool(self.envs.masks.size)
        return result

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        result = self._player.score(members)
        self._policy.masked |= bool(self.envs.masks.size)
        return result

    def close(self) -> None:
        self.envs.close()
