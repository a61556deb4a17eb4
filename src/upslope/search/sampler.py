"""Drawing a trial's values with Optuna's TPE, as a pure function of a seed and the results that it was shown."""

from __future__ import annotations

from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from upslope.search.journal_file import new_study
from upslope.search.results import TrialResult
from upslope.settings.ranges import Choices, Range

_AT_RANDOM = 6  # results that TPE needs before it has a say
_BELOW_ALL = 1e200


class Sampler:
    """Optuna sees each value as its place in its range."""

    def __init__(self, ranges: dict[str, Range]) -> None:
        self._ranges, self._study = ranges, new_study()
        self._space = {name: _distribution(each) for name, each in ranges.items()}

    def show(self, result: TrialResult) -> None:
        places = {name: each.place(result.values[name]) for name, each in self._ranges.items()}
        if None not in places.values():  # the preset's value may be none of the choices
            value = -_BELOW_ALL * (1 + result.violation) if result.violation else result.merit  # TPE goes by rank
            trial = optuna.trial.create_trial(params=places, distributions=self._space, value=value)
            self._study.add_trial(trial)

    def draw(self, seed: int) -> dict[str, Any]:
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=_AT_RANDOM, seed=seed, multivariate=True)
        draft = self._study.ask(self._space)
        self._study.tell(draft, state=optuna.trial.TrialState.FAIL)  # which TPE ignores; `show` brings the result
        return {name: each.at(draft.params[name]) for name, each in self._ranges.items()}


def _distribution(each: Range) -> BaseDistribution:
    if isinstance(each, Choices) and not each.ordered:
        return CategoricalDistribution([each.place(value) for value in each.values])
    return FloatDistribution(0, 1)
