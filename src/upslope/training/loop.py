"""The one training loop, which knows no algorithm."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable

from upslope.errors import DivergedError
from upslope.evaluation.evaluate import CAP_ADVICE, CAPPED, Evaluation
from upslope.jit.clock import clock
from upslope.kernels import optimizers
from upslope.training import signals
from upslope.training.recorder import FINISHED, Recorder
from upslope.training.run import Run

log = logging.getLogger("upslope")


class Loop:
    """Each of `watchers` sees the run after every iteration, and may return True to stop it."""

    def __init__(self, recorder: Recorder, watchers: list[Callable[[Run], object]]) -> None:
        self.recorder, self.run, self.history, self.watchers = recorder, recorder.run, recorder.history, watchers
        self.components, self.options = recorder.components, recorder.components.config.options
        critics = recorder.policy.critics
        self._live = [*recorder.policy.changing(), *([critics.weights, critics.log_alpha] if critics else [])]
        self._trying, self._proven = ([array.copy() for array in self._live] for _ in range(2))
        self._told_of_cap = False

    def train(self) -> None:
        run, recorder = self.run, self.recorder
        self.history.stopwatch.start()
        with signals.deferred() as received:
            try:
                self._until_stopped(received)
                self._conclude(evaluate=not received)
            except DivergedError as error:
                run.stop_reason = "diverged"
                for array, copy in zip(self._live, self._proven, strict=True):
                    array[...] = copy
                advice = "The last good policy is kept; try a lower learning rate."
                log.warning("Training diverged after %s steps: %s. %s", f"{run.steps:,}", error, advice)
            except KeyboardInterrupt:
                run.stop_reason = received[0] if received else "interrupted"
            finally:
                self.history.stopwatch.stop()
                if self.history.pending:
                    recorder.log({})
                recorder.save_policy()

    def _until_stopped(self, received: list[str]) -> None:
        run, options = self.run, self.options
        deadline = clock() + (options.max_seconds or math.inf)
        while run.steps < options.steps and not run.stop_reason:
            self._iterate()
            self._review()
            if any([watch(run) for watch in self.watchers]):  # noqa: C419 (every watcher must be called)
                run.stop_reason = run.stop_reason or "callback"
            if self.history.means.sums and not self.history.pending:  # a watcher added to a row that is closed
                self.recorder.log({})
            if clock() >= deadline:
                run.stop_reason = run.stop_reason or "max_seconds"
            if received:
                run.stop_reason = received[0]
            if not run.stop_reason:
                self.recorder.checkpoint_if_due()
        run.stop_reason = run.stop_reason or "steps"

    def _iterate(self) -> None:
        for copy, array in zip(self._trying, self._live, strict=True):
            copy[...] = array
        began = clock()
        scheduled = self.components.apply_env_schedule(self.run.steps)
        iteration = self.components.iterate(self.run.steps)
        iteration.metrics.update(scheduled)
        # Weights are proven good once they have played, and given a finite gradient.
        self._trying, self._proven = self._proven, self._trying
        self.history.add(iteration, clock() - began)
        if not math.isfinite(optimizers.norm(self.recorder.policy.weights)):
            raise DivergedError("the weights are not finite")
        if iteration.metrics.get("capped_fraction"):
            self._tell_of_cap()

    def _review(self) -> None:
        """Evaluate and log, if it is time."""
        run, target, evaluator = self.run, self.options.target_return, self.components.evaluator
        steps, lengths, rate = run.steps, self.history.lengths, self.components.algorithm.optimizer.learning_rate
        evaluator.episode_length = lengths[-1] if lengths else None
        if steps >= self.options.steps:
            run.stop_reason = "steps"
        else:
            self.components.compiled_check.review(steps)
        # The final evaluation stands in for a last periodic one, unless that would feed the plateau rule.
        if (not run.stop_reason or rate.plateau) and evaluator.due(steps):
            result = self._evaluate(lambda: evaluator.periodic(steps))
            rate.see_return(result.mean_return, steps)
            self.recorder.evaluated(result)
            if target is not None and result.mean_return >= target:
                final = self._evaluate(evaluator.final)  # one lucky evaluation, or a twin's, is not enough
                if final.mean_return >= target:
                    run.stop_reason, run.evaluation = "target_return", final
        elif run.stop_reason or self.history.due():
            self.recorder.log({})

    def _conclude(self, evaluate: bool) -> None:
        run, recorder = self.run, self.recorder
        if run.stop_reason not in FINISHED:  # first, so that what follows leaves no trace on a resumed run
            recorder.checkpoint()
        if evaluate:
            self.components.compiled_check.conclude(run.steps)
        if evaluate and not run.evaluation and self.options.eval_episodes:
            run.evaluation = self._evaluate(self.components.evaluator.final)
            recorder.evaluated(run.evaluation)
        if run.stop_reason in FINISHED:
            recorder.save_policy()  # a checkpoint that says "finished" vouches for the policy file
            recorder.checkpoint()

    def _evaluate(self, how: Callable[[], Evaluation]) -> Evaluation:
        began = clock()
        result = how()
        self.history.totals["eval_seconds"] += clock() - began
        if result.capped:
            self._tell_of_cap()
        return result

    def _tell_of_cap(self) -> None:
        if not self._told_of_cap:
            self._told_of_cap = True
            log.warning("Some episodes %s. %s", CAPPED, CAP_ADVICE)
