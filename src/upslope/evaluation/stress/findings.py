"""Where the first controller does badly, in words, and the options that would train against that."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from upslope.evaluation.scoring import Evaluation
from upslope.evaluation.stress.playing import Results, Swept
from upslope.evaluation.stress.sweeps import DELAY, NOISE
from upslope.settings.disturbances import ranges
from upslope.settings.options import EnvOptions

_DROP, _TRAVEL = 0.1, 3  # what is worth telling: a share of the nominal return, and a factor on the action travel
_ROUNDING = 1e-9  # of a return
_FAILS = "cannot finish its episodes"
_LOSES = "loses over a tenth of its return"
_ALL_LOSE, _MAY_LOSE = (
    f"{_LOSES}, and is not alone in that,",
    "may lose over a tenth of its return (too few episodes to tell)",
)

_Test = Callable[[Evaluation, Results], bool]  # of the first controller's result, among all those of a case


class Weakness(NamedTuple):
    what: str  # such as "falls behind rule"
    values: list[list[float]]  # at which it does, in each sweep
    at_nominal: bool


def is_behind(ours: Evaluation, theirs: Evaluation, margin: float = 0.0) -> bool:
    gap = ours.minus(theirs)
    return (gap.interval or (0, gap.mean))[1] < -_ROUNDING * max(map(abs, ours.returns)) and gap.mean < -margin


def _has_broken(text: str, ours: Evaluation, case: Results) -> bool:
    return text in ours.broken


def _trails(rival: str, ours: Evaluation, case: Results) -> bool:
    """A rival that breaks a requirement which is kept does not lead, whatever its return."""
    theirs = case[rival]
    return isinstance(theirs, Evaluation) and bool(ours.broken or not theirs.broken) and is_behind(ours, theirs)


def _loss(nominal: Results, ours: Evaluation, case: Results) -> str | None:
    """How it is to be told, if the return has fallen."""
    pairs = [(nominal[name], case[name]) for name in nominal]
    (base, _), *rivals = [(x, y) for x, y in pairs if isinstance(x, Evaluation) and isinstance(y, Evaluation)]
    loss, margin = base.mean_return - ours.mean_return, _DROP * abs(base.mean_return)
    if not is_behind(ours, base, margin):
        return _MAY_LOSE if loss > max(margin, _ROUNDING) else None
    alike = bool(rivals) and all(then.mean_return - now.mean_return >= loss / 2 for then, now in rivals)
    return _ALL_LOSE if alike else _LOSES


def _loses(what: str, nominal: Results, ours: Evaluation, case: Results) -> bool:
    return _loss(nominal, ours, case) == what


def weaknesses(nominal: Results, swept: list[Swept]) -> list[Weakness]:
    """Those that show in any case, the gravest first."""
    (name, base), *rivals = nominal.items()
    assert isinstance(base, Evaluation)
    tests: dict[str, _Test] = {f"breaks {text}": functools.partial(_has_broken, text) for text in base.figures}
    tests |= {f"falls behind {rival}": functools.partial(_trails, rival) for rival, _ in rivals}
    tests |= {what: functools.partial(_loses, what, nominal) for what in (_LOSES, _ALL_LOSE, _MAY_LOSE)}
    if most := _TRAVEL * (base.action_travel or 0):
        tests[f"moves its actions over {_TRAVEL} times as much"] = lambda ours, _: (ours.action_travel or 0) > most

    def holds(what: str, case: Results) -> bool:
        ours = case[name]
        return what == _FAILS if isinstance(ours, str) else what in tests and tests[what](ours, case)

    found = []
    for what in (_FAILS, *tests):
        values = [
            [x for x, case in each.results.items() if case is not nominal and holds(what, case)] for each in swept
        ]
        found.append(Weakness(what, values, holds(what, nominal)))
    return [each for each in found if each.at_nominal or any(each.values)]


def told(weakness: Weakness, swept: list[Swept]) -> str:
    places = [each.sweep.label(*values) for each, values in zip(swept, weakness.values, strict=True) if values]
    return f"{weakness.what} at {'; '.join(['nominal'] * weakness.at_nominal + places)}"


def remedy(found: list[Weakness], swept: list[Swept], trained: EnvOptions) -> dict[str, Any]:
    """What it was trained under, widened to hold each case in which it is weak. Empty if that changes nothing.

    They cure no weakness that the nominal case has too, and a case in which the simulator fails would stop the run.
    """
    vary, noise, delay = ranges(trained.vary), trained.sensor_noise, trained.delay
    curable = [each for each in found if not each.at_nominal and each.what not in (_FAILS, _MAY_LOSE)]
    for place, (sweep, _) in enumerate(swept):
        if not (weak := [value for each in curable for value in each.values[place]]):
            continue
        changes = sweep.cases[max(weak)]
        if DELAY in changes:
            delay = 0, int(max(*weak, *delay or [0]))
        elif NOISE in changes:
            wanted = EnvOptions.read(NOISE, changes[NOISE])
            count = max(len(wanted), len(noise := noise or (0.0,)))
            noise = tuple(max(wanted[n % len(wanted)], noise[n % len(noise)]) for n in range(count))
        else:
            held = [*weak, *vary.get(sweep.name, [] if sweep.nominal is None else [sweep.nominal])]
            vary[sweep.name] = min(held), max(held)
    if (vary, noise, delay) == (ranges(trained.vary), trained.sensor_noise, trained.delay):
        return {}
    return {name: value for name, value in (("vary", vary), (NOISE, noise), (DELAY, delay)) if value}
