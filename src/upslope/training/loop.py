"""The one training loop, which knows no algorithm."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable, Iterator

from upslope.errors import DivergedError, EndlessEpisodeError
from upslope.evaluation import certificate, visited
from upslope.evaluation.behaviour import WatchedEnvs
from upslope.evaluation.requirements import violation
from upslope.evaluation.scoring import Evaluation
from upslope.jit.clock import clock
from upslope.kernels import keys, optimizers
from upslope.training import signals
from upslope.training.diagnosis import diagnose
from upslope.training.fallback import Fallback
from upslope.training.recorder import FINISHED, Recorder
from upslope.training.run import Run

log = logging.getLogger("upslope")


class Loop:
    """Each of `watchers` sees the run after every iteration, and may return True to stop it.

    If the run is `meddled` with, one is the user's, and may change what the environment reads.
    """

    def __init__(self, recorder: Recorder, watchers: list[Callable[[Run], object]], meddled: bool = False) -> None:
        self.recorder, self.run, self.history, self.watchers = recorder, recorder.run, recorder.history, watchers
        self.components, self.options = recorder.components, recorder.components.config.options
        critics = recorder.policy.critics
        self._live = [*recorder.policy.changing(), *([critics.weights, critics.log_alpha] if critics else [])]
        self._trying, self._proven = ([array.copy() for array in self._live] for _ in range(2))
        self.components.evaluator.lengths = self.history.lengths
        self._fallback, self._meddled = Fallback(recorder), meddled

    def train(self) -> None:
        run, recorder = self.run, self.recorder
        self.history.stopwatch.start()
        with signals.deferred() as received:
            try:
                self._train(received)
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

    def _train(self, received: list[str]) -> None:
        deadline = clock() + (self.options.max_seconds or math.inf)
        self._fallback.keep()
        while True:
            try:
                self._until_stopped(received, deadline)
                return self._conclude(evaluate=not received)
            except Exception as error:
                if not self._fallback.recovers_from(error):
                    raise

    def _until_stopped(self, received: list[str], deadline: float) -> None:
        run, options = self.run, self.options
        while run.steps < options.steps and not run.stop_reason:
            self._iterate()
            self._review()
            if any([watch(run) for watch in self.watchers]):  # noqa: C419 (every watcher must be called)
                run.stop_reason = run.stop_reason or "callback"
            if self.history.means.sums and not self.history.pending:  # a watcher added to a row that is closed
                self.recorder.log({})
            if self._meddled:
                self._fallback.follow_changes()
            if clock() >= deadline:
                run.stop_reason = run.stop_reason or "max_seconds"
            if received:
                run.stop_reason = received[0]
            if not run.stop_reason:
                if self.components.compiled_check.review(run.steps):
                    self._fallback.keep()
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

    def _review(self) -> None:
        """Evaluate and log, if it is time."""
        run, evaluator = self.run, self.components.evaluator
        steps, rate = run.steps, self.components.algorithm.optimizer.learning_rate
        if steps >= self.options.steps:
            run.stop_reason = "steps"
        if self.components.multipliers:
            with self._evaluating():
                self.history.note(self.components.multipliers.review(self.recorder.policy, steps))
        if self.recorder.selection.wants(steps):
            self.recorder.stamp()
            self.recorder.selection.keep()
        self.components.compiled_check.compare_branches(steps)
        # The final evaluation stands in for a last periodic one, unless that would feed the plateau rule.
        if (not run.stop_reason or rate.plateau) and evaluator.due(steps):
            with self._evaluating():
                result = evaluator.periodic(self.recorder.policy, steps)
            if result:
                rate.see_return(result.mean_return, steps)
                with self._evaluating():
                    beside = self._beside_rival(result, keys.fold(self.options.seed, keys.PERIODIC))
                self.recorder.log_evaluation(beside)
                with self._evaluating():
                    self.recorder.offer_as_best(result)
                    run.stop_reason = "target_return" if self._is_at_target(result) else run.stop_reason
                return
        if run.stop_reason or self.history.due():
            self.recorder.log({})

    def _beside_rival(self, result: Evaluation, key: int) -> Evaluation:
        rival = self.components.rival
        return rival.beside(result, key) if rival else result

    def _is_at_target(self, periodic: Evaluation) -> bool:
        """Some evaluation of many is lucky. So new episodes must show it beyond doubt."""
        target, evaluator, steps = self.options.target_return, self.components.evaluator, self.run.steps
        if target is None or periodic.mean_return < target or violation(periodic.figures):
            return False
        fresh = evaluator.fresh(self.recorder.policy, steps, evaluator.affordable(steps))
        return (
            fresh is not None and min(fresh.interval or [fresh.mean_return]) >= target and not violation(fresh.figures)
        )

    def _conclude(self, evaluate: bool) -> None:
        run, recorder = self.run, self.recorder
        if run.stop_reason not in FINISHED:  # first, so that what follows leaves no trace on a resumed run
            recorder.checkpoint()
        self.components.algorithm.conclude()
        if evaluate:
            self.components.compiled_check.conclude(run.steps)
            with self._evaluating():
                if (enabled := self.components.evaluator.enabled) or run.require:
                    self._choose()
            with self._certifying() if run.require else self._evaluating():
                run.diagnosis += diagnose(recorder, self._score() if enabled else None)
                if run.evaluation:
                    run.evaluation = self._beside_rival(run.evaluation, self.components.evaluator.final_key(run.steps))
            if run.evaluation:
                recorder.log_evaluation(run.evaluation)
        if run.stop_reason in FINISHED:
            recorder.save_policy()  # a checkpoint that says "finished" vouches for the policy file
            recorder.checkpoint()

    def _choose(self) -> None:
        """The policy to hand over. Only then are the episodes of its reported return played."""
        run, selection, evaluator = self.run, self.recorder.selection, self.components.evaluator
        self.recorder.stamp()
        if run.stop_reason == "target_return":  # it has just been confirmed, whatever an earlier one scored
            selection.best = selection.latest.copy()
            selection.one_series = evaluator.replays_one_series(selection.best)
            if run.require:
                return self.recorder.publish()
        selection.conclude(run.steps, [row["eval_return"] for row in run.history if "eval_return" in row])
        self.recorder.publish()

    def _score(self) -> WatchedEnvs | None:
        run, selection, evaluator = self.run, self.recorder.selection, self.components.evaluator
        try:
            run.evaluation, watched = evaluator.final(selection.chosen, run.steps)
            if self.recorder.folder:
                visited.save(self.recorder.folder, watched.visited(selection.chosen))
            same = selection.fell or selection.best.origin.steps == run.steps
            for policy in (selection.chosen, selection.best)[: 1 + same]:
                certificate.record_in(policy, run.evaluation)
            if selection.fell or not selection.one_series:
                best = run.evaluation if same else evaluator.final(selection.best, run.steps)[0]
                run.best_return = best.mean_return
        except EndlessEpisodeError as error:
            run.diagnosis.append(f"In evaluation, {str(error).rstrip('.')}.")
            return None
        return watched

    @contextlib.contextmanager
    def _certifying(self) -> Iterator[None]:
        """Its length has nothing to do with the training's, so it has a clock of its own."""
        began = clock()
        self.history.stopwatch.stop()
        try:
            yield
        finally:
            self.run.certificate_seconds = clock() - began
            self.history.stopwatch.start()

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        began = clock()
        yield
        self.history.totals["eval_seconds"] += clock() - began
