"""Where a student's lessons come from: a teacher that can be asked, or a recording."""

from __future__ import annotations

import contextlib
import logging
import math
from typing import cast

import numpy as np

from upslope.engines import choice
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.recording import columns
from upslope.evaluation.rules import RuleController
from upslope.evaluation.scoring import play
from upslope.formatting import format_number
from upslope.imitation import student
from upslope.imitation.labeling import LabelingEnvs
from upslope.imitation.logs import Recording
from upslope.imitation.student import Demonstrations, Student
from upslope.interfaces import Array, Envs, Iteration
from upslope.jit.clock import clock
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.settings.imitation import Imitation
from upslope.spaces.entities import ZERO_ROWS
from upslope.spaces.masks import widened
from upslope.training.history import History

log = logging.getLogger("upslope")

ROUNDS = 5
HELD_OUT = 10  # one in so many of a recording's episodes
_LEAST_STEPS, _SELDOM = 20, 0.02


class ImitationTrainer:
    def __init__(self, policy: PolicyCore, settings: Imitation, seed: int, history: History) -> None:
        self.policy, self.updates, self.seed, self.history = policy, settings.updates, seed, history
        self.student = Student(policy, choice.learner("compiled", policy, None, 0), settings, seed)

    def ask(self, who: NamedController, task: Task, steps: int) -> None:
        """DAgger (Ross, Gordon and Bagnell, 2011). The teacher plays the first round, and the student the rest.

        So the student learns what to do in the states that its own mistakes, and its exploration, lead to.
        """
        teacher = who.controller.session() if isinstance(who.controller, PolicyCore) else who.controller
        parts: list[Demonstrations] = []
        key, against = keys.fold(self.seed, keys.RESETS), 0
        with contextlib.closing(task.open_real(1, learning=True)) as envs:
            asking = LabelingEnvs(envs, RuleController(teacher, who.name, task.action_space, len(envs.obs)))
            for done in range(ROUNDS):
                began, asking.obeying = clock(), not done
                returns: list[float] = []
                lengths: list[float] = []
                while sum(lengths) < steps / ROUNDS:
                    key = keys.fold(key, keys.NEXT)
                    played = play(self.policy, cast(Envs, asking), task, key, len(envs.obs), sample=True)
                    returns, lengths = returns + played.returns, [*lengths, *played.lengths]
                parts.append(new := Demonstrations.of(self.policy, *asking.take()))
                against, seconds = against + student.allow_taught(self.policy, new), clock() - began
                metrics = {"held_out_error": self._overall(self.student.errors(new), new)} if done else {}
                self._see(new)
                masks = widened([part.masks for part in parts])
                parts = [part._replace(masks=mask) for part, mask in zip(parts, masks, strict=True)]
                demos, last = student.joined(parts), done == ROUNDS - 1
                for _ in self.student.fit(demos, math.ceil(self.updates / (2 if last else 2 * (ROUNDS - 1)))):
                    pass
                self.student.loosen(demos)
                self.history.add(Iteration(len(new.starts), returns, lengths, [], metrics, seconds), clock() - began)
                self.history.log({})
                player = (
                    f"student, with exploration, {format_number(float(np.mean(returns)))}"
                    if done
                    else f"teacher {format_number(float(np.mean(returns)))}"
                )
                log.info("  round %d  %s steps; %s", done + 1, f"{len(demos.starts):,}", player)
        self._tell_of_masks(against)

    def study(self, recording: Recording) -> None:
        """Behaviour cloning. The weights that are kept are those that did best on episodes held out."""
        began, count = clock(), len(recording.starts)
        if count < _LEAST_STEPS:
            raise UsageError(f"the recording has {count} steps, and imitation needs {_LEAST_STEPS} at the very least")
        obs, masks, controls, starts = recording
        demos = Demonstrations.of(self.policy, obs, masks, controls, controls, starts)
        self._tell_of_masks(student.allow_taught(self.policy, demos))
        # Neighbouring steps are alike, so steps held out one by one would flatter the student.
        whole = starts.sum() >= HELD_OUT
        held = starts.cumsum() % HELD_OUT == 0 if whole else np.arange(count) >= count - count // HELD_OUT
        taught, unseen = demos.take(np.flatnonzero(~held)), demos.take(np.flatnonzero(held))
        self._see(taught)
        fits = (
            (self.student.errors(unseen), self.policy.weights.copy()) for _ in self.student.fit(taught, self.updates)
        )
        errors, self.policy.weights[:] = min(reversed(list(fits)), key=lambda fit: self._overall(fit[0], demos))
        self.student.loosen(taught)
        metrics = {"held_out_error": self._overall(errors, demos)}
        self.history.add(Iteration(count, [], [], [], metrics, 0.0), clock() - began)
        self.history.log({})
        where = f"every {HELD_OUT}th episode" if whole else "the end of the recording"
        log.info("  held out %s of %s steps, from %s", f"{held.sum():,}", f"{count:,}", where)
        self._tell_of_errors(errors, demos)

    def _see(self, demos: Demonstrations) -> None:
        if (entities := self.policy.entities) and entities.choice is not None:
            picked, padding = demos.actions[:, entities.choice] - entities.lead, entities.padding(demos.inputs)
            is_lost = (padding & (picked[:, None] == np.arange(padding.shape[1]))).any(1) & ~padding.all(1)
            if is_lost.mean() > _SELDOM:
                raise UsageError(f"in {is_lost.mean():.0%} of its steps, the teacher picks a row of zeros. {ZERO_ROWS}")
        self.policy.normalizer.see_rows(demos.inputs, np.arange(len(demos.starts)))
        self.policy.masked = bool(demos.masks.size or self.policy.mask_key)

    def _spreads(self, demos: Demonstrations) -> Array:
        """Of the teacher's continuous actions, in the environment's units."""
        return np.asarray(self.policy.actions.mapping[1] * demos.actions.std(axis=0, dtype=float))

    def _overall(self, errors: Array, demos: Demonstrations) -> float:
        """The mean over an action's parts, with each real error as a share of the teacher's spread."""
        units = np.maximum(self._spreads(demos), 1e-3 * self.policy.actions.mapping[1] + 1e-30)
        units[: len(self.policy.actions.sizes)] = 1
        return float(np.mean(errors / units))

    def _tell_of_errors(self, errors: Array, demos: Demonstrations) -> None:
        actions, spreads, lines = self.policy.actions, self._spreads(demos), []
        named = columns.named(actions.space, "action", self.policy.origin.action_names)
        for (field, leaf), span in zip(columns.fields(actions.space, "action").items(), actions.spans, strict=True):
            for part, name in enumerate(named.get(field) or columns.numbered(field, leaf.space.shape), span.start):
                if part < len(actions.sizes):
                    lines.append(f"{name} differs in {errors[part]:.1%} of them")
                else:
                    error, spread = format_number(errors[part]), format_number(spreads[part])
                    lines.append(f"{name} is off by {error} (RMS), and varies by {spread}")
        log.info(
            "  error    %s", ("\n" + 11 * " ").join(lines[:12] + [f"and {len(lines) - 12} more"] * (len(lines) > 12))
        )

    def _tell_of_masks(self, count: int) -> None:
        if count:
            log.warning(
                "In %d steps the teacher's action is one that the mask forbids. The student never takes those.", count
            )
