"""The one training loop, which knows no algorithm."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable
from pathlib import Path

from upslope.errors import DivergedError
from upslope.interfaces import Metrics
from upslope.kernels import steps as optimizer_steps
from upslope.kernels.jit import clock
from upslope.run import display, folder, signals
from upslope.run.assembly import Parts
from upslope.run.evaluation import CAP_ADVICE, CAPPED, Evaluation
from upslope.run.history import History
from upslope.run.result import Run

log = logging.getLogger("upslope")


class Loop:
    def __init__(self, parts: Parts, stack: contextlib.ExitStack, progress: bool) -> None:
        self.parts, self.options, self.policy = parts, parts.config.options, parts.policy
        self.history = History(self.options.steps)
        self.run = Run(self.policy, parts.config.settings, self.history, parts.engine, parts.task.backend)
        self.folder = self.progress = None
        if self.options.out is not None:
            self.run.out = Path(self.options.out)
            self.folder = stack.enter_context(contextlib.closing(folder.Folder(self.run.out, parts.config.to_toml())))
        if progress:
            bar = display.Progress(self.options.steps, self.options.max_seconds)
            self.progress = stack.enter_context(contextlib.closing(bar))
        self._live = self.policy.changing()
        self._trying, self._proven = ([array.copy() for array in self._live] for _ in range(2))
        self._told_of_cap = False

    def train(self, on_iteration: Callable[[Run], object] | None) -> Run:
        run = self.run
        with signals.deferred() as received:
            try:
                while not run.stop_reason:
                    self._iterate()
                    self._review(received)
                    if on_iteration and on_iteration(run):
                        run.stop_reason = run.stop_reason or "callback"
                    if self.progress:
                        self.progress.update(run)
                if not received and not run.evaluation and self.options.eval_episodes:
                    run.evaluation = self._evaluate(self.parts.examiner.final)
                    self._record(run.evaluation)
            except DivergedError as error:
                run.stop_reason = "diverged"
                self._fall_back()
                log.warning(
                    "Training diverged after %s steps: %s. The last good policy is kept; try a lower learning rate.",
                    f"{run.steps:,}",
                    error,
                )
            except KeyboardInterrupt:
                run.stop_reason = received[0] if received else "interrupted"
            except Exception as error:
                error.run = run  # type: ignore[attr-defined]  # with no folder, the only way to the policy
                raise
            finally:
                self._close()
        return run

    def _iterate(self) -> None:
        for copy, array in zip(self._trying, self._live, strict=True):
            copy[...] = array
        began = clock()
        iteration = self.parts.algorithm.iterate(self.run.steps)
        # Weights are proven good once they have played, and given a finite gradient.
        self._trying, self._proven = self._proven, self._trying
        self.history.add(iteration, clock() - began)
        if not math.isfinite(optimizer_steps.norm(self.policy.weights)):
            raise DivergedError("the weights are not finite")
        if iteration.metrics.get("capped_fraction"):
            self._tell_of_cap()

    def _review(self, received: list[str]) -> None:
        """Decide whether to stop, and evaluate and log if it is time."""
        run, options, examiner, lengths = self.run, self.options, self.parts.examiner, self.history.lengths
        steps = run.steps
        if steps >= options.steps:
            run.stop_reason = "steps"
        elif examiner.due(steps, lengths[-1] if lengths else None):
            result = self._evaluate(lambda: examiner.examine(steps))
            self.parts.optimizer.learning_rate.see_return(result.mean_return, steps)
            self._record(result)
            if options.target_return is not None and result.mean_return >= options.target_return:
                final = self._evaluate(examiner.final)  # one lucky evaluation, or a twin's, is not enough
                if final.mean_return >= options.target_return:
                    run.stop_reason, run.evaluation = "target_return", final
        elif self.history.due():
            self._log({})
        if received:
            run.stop_reason = received[0]
        elif options.max_seconds and run.seconds >= options.max_seconds:
            run.stop_reason = run.stop_reason or "max_seconds"

    def _evaluate(self, how: Callable[[], Evaluation]) -> Evaluation:
        began = clock()
        result = how()
        self.history.totals["eval_seconds"] += clock() - began
        if result.capped:
            self._tell_of_cap()
        return result

    def _record(self, result: Evaluation) -> None:
        run = self.run
        self._log(
            {"eval_return": result.mean_return, "eval_length": sum(result.lengths) / len(result.lengths)}
            | {f"eval_info/{name}": value for name, value in result.info.items()}
        )
        if run.best_return is None or result.mean_return >= run.best_return:
            self.policy.info["steps"] = run.steps
            run.best_return, run._best = result.mean_return, self.policy.copy()
            if run.out:
                run.best_policy.save(run.out / folder.BEST)

    def _log(self, extra: Metrics) -> None:
        if (rate := self.parts.optimizer.learning_rate).plateau:
            extra = extra | {"plateau_cuts": rate.cuts}
        row = self.history.log(self.run.seconds, extra)
        if self.folder:
            self.folder.log(row)

    def _fall_back(self) -> None:
        for array, copy in zip(self._live, self._proven, strict=True):
            array[...] = copy

    def _tell_of_cap(self) -> None:
        if not self._told_of_cap:
            self._told_of_cap = True
            log.warning("Some episodes %s. %s", CAPPED, CAP_ADVICE)

    def _close(self) -> None:
        run = self.run
        self.policy.info["steps"] = run.steps
        if run.steps:
            self._log({})
        run._ended = clock()
        if run.out:
            self.policy.save(run.out / folder.POLICY)
            if run.best_return is None:
                self.policy.save(run.out / folder.BEST)
        if self.progress and run.stop_reason:
            self.progress.show(run)
