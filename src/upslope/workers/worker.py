"""The one kind of worker."""

from __future__ import annotations

from upslope.engines import choice
from upslope.envs.task import Task
from upslope.interfaces import Members, Metrics, Rollout, Scores
from upslope.kernels import keys
from upslope.policy.policy import Policy
from upslope.settings import ActorCritic, Settings


class Worker:
    """Plays `policy` in the environments whose indices in the run are `share`."""

    def __init__(self, task: Task, policy: Policy, settings: Settings, seed: int, share: range) -> None:
        self.envs = task.open(len(share), share.start, keys.reset_seed(keys.fold(seed, keys.RESETS)) // 2)
        if isinstance(settings, ActorCritic):
            resets, actions = (
                keys.spawn(keys.fold(seed, purpose), len(share), share.start) for purpose in (keys.RESETS, keys.ACTIONS)
            )
            self.envs.reset(resets.tolist())
            self._collector = choice.collector(policy, self.envs, settings.n_steps, actions)
        else:
            self._player = choice.player(policy, self.envs, task.limit, observing=bool(settings.normalize_obs))

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        return self._collector.collect(start)

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        return self._player.score(members)

    def close(self) -> None:
        self.envs.close()
