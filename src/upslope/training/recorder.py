"""Keeping what a run produces: its history, its best policy, and its files."""

from __future__ import annotations

import copy
import dataclasses

from upslope.evaluation.evaluate import Evaluation
from upslope.interfaces import Metrics, State
from upslope.jit.clock import clock
from upslope.policy.policy import Policy
from upslope.records import folder as files
from upslope.records.history import History
from upslope.training.build import Parts
from upslope.training.run import Run

FINISHED = ("steps", "target_return")  # a run that stopped for any other reason can go on


class Recorder:
    def __init__(self, parts: Parts, folder: files.Folder | None, saved: State | None) -> None:
        self.parts, self.folder, self.history = parts, folder, History(parts.config.options.steps)
        self.run = run = Run(parts.policy, parts.config.settings, self.history, parts.engine, parts.task.backend)
        run.out = folder.path if folder else None
        self._checkpointed = clock()
        if saved and folder:
            self.history.restore(saved["history"], files.read_metrics(folder.path))
            self.history.stopwatch.earlier = saved["seconds"]
            run.stop_reason, run.best_return = saved["stop_reason"], saved["best_return"]
            if saved["best"]:
                run.best_policy = Policy.restore(**saved["best"], model=copy.deepcopy(parts.policy.model))
            run.evaluation = saved["evaluation"] and Evaluation(**saved["evaluation"])

    def log(self, extra: Metrics) -> None:
        if (rate := self.parts.algorithm.optimizer.learning_rate).plateau:
            extra = extra | {"plateau_cuts": rate.cuts}
        row = self.history.log(extra)
        if self.folder:
            self.folder.log(row)

    def evaluated(self, result: Evaluation) -> None:
        run = self.run
        self.log(
            {"eval_return": result.mean_return, "eval_length": sum(result.lengths) / len(result.lengths)}
            | {f"eval_info/{name}": value for name, value in result.info.items()}
        )
        if run.best_return is None or result.mean_return >= run.best_return:
            run.policy.info["steps"] = run.steps
            run.best_return, run.best_policy = result.mean_return, run.policy.copy()
            if self.folder:
                self.folder.save(run.best_policy, files.BEST)

    def checkpoint_if_due(self) -> None:
        if self.folder and clock() - self._checkpointed >= self.parts.config.options.checkpoint_seconds:
            self.checkpoint()
            self.save_policy()

    def checkpoint(self) -> None:
        """Only between iterations, where every part agrees on the step."""
        if not self.folder:
            return
        run = self.run
        finished = run.stop_reason in FINISHED
        outcome = {
            "history": self.history.state(),
            "seconds": run.seconds,
            "stop_reason": run.stop_reason if finished else None,
            "evaluation": dataclasses.asdict(run.evaluation) if finished and run.evaluation else None,
            "best_return": run.best_return,
            "best": None if run.best_policy is run.policy else run.best_policy.state(),
        }
        self.folder.checkpoint(self.parts.state() | outcome)
        self._checkpointed = clock()

    def save_policy(self) -> None:
        run = self.run
        run.policy.info["steps"] = run.steps
        if self.folder:
            self.folder.save(run.policy, files.POLICY)
            if run.best_return is None:
                self.folder.save(run.policy, files.BEST)
