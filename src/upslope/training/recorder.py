"""Keeping what a run produces: its history, its best policy, and its files."""

from __future__ import annotations

import contextlib
import dataclasses
import logging

from upslope.evaluation import certificate
from upslope.evaluation.scoring import Comparison, Evaluation, restored
from upslope.interfaces import Metrics, State
from upslope.jit.clock import clock
from upslope.policy.policy import Policy
from upslope.storage import run_folder
from upslope.storage.validation import conform_each
from upslope.training.build import Components
from upslope.training.history import History
from upslope.training.run import Run
from upslope.training.selection import Selection
from upslope.training.shortlist import Shortlist
from upslope.training.tensorboard import Events

log = logging.getLogger("upslope")

FINISHED = ("steps", "target_return")  # a run that stopped for any other reason can go on


class Recorder:
    def __init__(self, components: Components, folder: run_folder.RunFolder | None, saved: State | None) -> None:
        self.components, self.folder, self.history = components, folder, History(components.config.options.steps)
        self.run = run = Run(
            Policy(components.policy),
            components.config.settings,
            self.history,
            components.config.engine,
            components.task.backend,
        )
        run.out, run.require = folder.path if folder else None, components.config.options.require or ()
        self.policy, run.evaluates = components.policy, components.evaluator.enabled
        self._selecting = Shortlist if components.task.figures else Selection
        keep_start = components.config.options.init is not None and not saved
        self.selection = self._selecting(self.policy, components.evaluator, keep_start)
        self._events: Events | None = None
        self._checkpointed = clock()
        self._checkpoint_steps: int | None = None
        if saved and folder:
            folder.blocks = saved.get("stamps", {})
            self._restore(saved, run_folder.read_metrics(folder.path))

    def _restore(self, saved: State, rows: list[Metrics]) -> None:
        run = self.run
        self.history.restore(saved["history"], rows)
        if (lost := saved["history"]["count"] - len(run.history)) > 0:
            log.warning("%s lacks %d of the run's rows, so its history has a gap.", run_folder.METRICS, lost)
        self._checkpoint_steps, self.history.stopwatch.earlier = run.steps, saved["seconds"]
        self.stamp()
        run.stop_reason, run.best_return = saved["stop_reason"], saved["best_return"]
        conform_each([saved["seconds"], 0.0 if run.best_return is None else run.best_return], 0.0, "seconds and best")
        if run.stop_reason not in (None, *FINISHED) or saved["seconds"] < 0:
            raise ValueError(f"no run stops for {run.stop_reason!r} after {saved['seconds']} seconds")
        run.diagnosis = [str(text) for text in saved["diagnosis"]]
        self.selection.restore(saved)
        self.publish()
        if saved["evaluation"] is not None:
            run.evaluation = restored(saved["evaluation"])
            certificate.record_in(self.selection.chosen, run.evaluation)

    def rewind(self, saved: State, rows: list[Metrics]) -> None:
        """Go back to an earlier `state` of this process, at which the components have just restarted."""
        history, self.run.env_backend = self.history, self.components.task.backend
        history.clear()
        self.selection = self._selecting(self.policy, self.components.evaluator, keep_start=False)
        self._restore(saved | {"seconds": history.stopwatch.earlier}, rows)
        self.reopen()
        if folder := self.folder:
            kept = saved["algorithm"].get("blocks", {})
            folder.blocks = {name: stamp for name, stamp in folder.blocks.items() if name in kept}
            folder.begin(None, history.rows)
            self.checkpoint()
            self.save_policy()
            if self._events:
                self._events.close()
                self.add_tensorboard(self._stack)

    def stamp(self) -> None:
        """Note the step in the latest policy."""
        self.policy.origin = dataclasses.replace(self.policy.origin, steps=self.run.steps)

    def publish(self) -> None:
        """Show the caller the policies as they are now chosen."""
        best, last_steps = self.selection.best, self.run.steps if self.selection.fell else None
        best.origin = dataclasses.replace(best.origin, last_steps=last_steps)
        self.run.best_policy = Policy(best)
        self.run.policy = self.run.best_policy if self.selection.fell else self.run.last_policy

    def reopen(self) -> None:
        """Take back what the run's end decided, since it goes on."""
        self.run.stop_reason = self.run.evaluation = self.run.best_return = None
        self.run.diagnosis, self.selection.fell = [], False
        for policy in (self.policy, self.selection.best):
            certificate.record_in(policy, None)
        self.publish()

    def forget_scores(self) -> None:
        """They came from another simulator. The best policy is scored again, and stays the best only if it still is."""
        self.selection.score = None
        if plateau := self.components.algorithm.optimizer.learning_rate.plateau:
            plateau.best = None

    def rewind_best(self) -> None:
        """The file may be from after the checkpoint: from a pause's last evaluation, or from just before a crash."""
        if self.folder and self._checkpoint_steps is not None:
            self.folder.save(self.selection.best, run_folder.BEST)

    def replace_missing(self) -> None:
        """A finished run's checkpoint holds both of its policies."""
        for name, policy in ((run_folder.POLICY, self.selection.chosen), (run_folder.BEST, self.selection.best)):
            if self.folder and not (self.folder.path / name).exists():
                self.folder.save(policy, name)
                log.warning("%s was missing, and is restored from the checkpoint.", self.folder.path / name)

    def add_tensorboard(self, stack: contextlib.ExitStack) -> None:
        """Write the history so far as TensorBoard events, and each row from now on."""
        assert self.folder
        self._stack: contextlib.ExitStack = stack
        with self.folder.writing():
            self._events = Events(self.folder.path, self.components.config.algorithm.sb3_tags, self.folder.resumed)
        stack.callback(self._events.close)
        for row in self.run.history:
            self._events.log(row)

    def log(self, extra: Metrics) -> None:
        if (rate := self.components.algorithm.optimizer.learning_rate).plateau:
            extra = extra | {"plateau_cuts": rate.cuts}
        row = self.history.log(extra)
        if self.folder:
            self.folder.log(row)
        if self._events:
            self._events.log(row)

    def log_evaluation(self, result: Evaluation) -> None:
        other = next(iter(result.against.values())) if isinstance(result, Comparison) else None
        self.log(
            {"eval_return": result.mean_return, "eval_length": sum(result.lengths) / len(result.lengths)}
            | ({"against_return": other.mean_return} if other else {})
            | {"eval_steps": self.components.evaluator.spent}
            | {f"eval_info/{name}": value for name, value in result.info.items()}
        )

    def offer_as_best(self, result: Evaluation) -> None:
        self.stamp()
        if self.selection.offer(result, self.run.steps):
            self.publish()
            if self.folder:
                self.folder.save(self.selection.best, run_folder.BEST)

    def checkpoint_if_due(self) -> None:
        if self.folder and clock() - self._checkpointed >= self.components.config.options.checkpoint_seconds:
            self.checkpoint()
            self.save_policy()

    def checkpoint(self) -> None:
        if self.folder:
            if self.folder.checkpoint(self.state()):
                self._checkpoint_steps = self.run.steps
            self._checkpointed = clock()

    def state(self) -> State:
        """Only between iterations, where every part agrees on the step."""
        run = self.run
        finished = run.stop_reason in FINISHED
        return self.components.state() | {
            "history": self.history.state(),
            "seconds": run.seconds,
            "stop_reason": run.stop_reason if finished else None,
            "evaluation": _own_part(run.evaluation) if finished and run.evaluation else None,
            "best_return": run.best_return,
            "diagnosis": run.diagnosis if finished else [],
            **self.selection.state(),
        }

    def save_policy(self) -> None:
        self.stamp()
        if folder := self.folder:
            # Without the mark, resuming would take the checkpoint at this step for lost.
            cut_short = self.run.steps != self._checkpoint_steps and not self.selection.fell
            folder.save(self.policy, run_folder.POLICY, cut_short)
            folder.save(self.selection.best, run_folder.BEST)
            if self.selection.fell:
                folder.keep(run_folder.POLICY, self.run.steps)
                folder.save(self.selection.best, run_folder.POLICY)


def _own_part(result: Evaluation) -> State:
    """A checkpoint holds nothing of the rule that the run was held against."""
    return {field.name: getattr(result, field.name) for field in dataclasses.fields(Evaluation)}
