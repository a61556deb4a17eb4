"""All of the work in this process."""

from __future__ import annotations

from upslope.interfaces import Members, Metrics, Rollout, Scores
from upslope.workers.episode_log import EpisodeLog
from upslope.workers.worker import Worker


class LocalWorkers:
    """`log` is kept up if there is one, for a checkpoint's sake."""

    def __init__(self, worker: Worker, log: EpisodeLog | None) -> None:
        self.worker, self.log = worker, log

    def collect(self, start: int) -> tuple[Rollout, list[Metrics]]:
        rollout, infos = self.worker.collect(start)
        if self.log:
            self.log.record(rollout)
        return rollout, infos

    def score(self, members: Members) -> tuple[Scores, list[Metrics]]:
        return self.worker.score(members)

    def close(self) -> None:
        self.worker.close()
