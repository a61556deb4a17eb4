"""What a stress test comes to."""

from __future__ import annotations

from typing import Any

from upslope import notebook
from upslope.evaluation.requirements import shown
from upslope.evaluation.scoring import Evaluation
from upslope.evaluation.stress import findings
from upslope.evaluation.stress.playing import Results, Swept
from upslope.formatting import aligned, format_number
from upslope.settings.options import EnvOptions
from upslope.settings.requirements import parse


class StressTest:
    """The result of `stress`. `print` gives its table and its verdicts."""

    #: for each controller in each case: its `controller`, `name`, `value`, `unit`, `mean_return`, `interval`,
    #: `action_travel`, `requirements` and any `failure`. With a `unit`, the value is a share of that.
    rows: list[dict[str, Any]]
    verdicts: list[str]  #: where the policy is weak, in words
    train_with: dict[str, Any]  #: keywords for `train` or `solve` that cover the cases in which it is weak

    def __init__(self, nominal: Results, swept: list[Swept], trained: EnvOptions) -> None:
        self._nominal, self._swept, found = nominal, swept, findings.weaknesses(nominal, swept)
        self.rows = [
            {"controller": name, "name": sweep.name, "value": value, "unit": sweep.unit, **_fields(result)}
            for sweep, results in swept
            for value, case in results.items()
            for name, result in case.items()
        ]
        first, *rivals = nominal
        self.verdicts = [f"{first} {findings.told(each, swept)}." for each in found]
        behind = {each.what for each in found}
        if kept := [rival for rival in rivals if f"falls behind {rival}" not in behind]:
            self.verdicts.append(f"{first} is not shown to be behind {' or '.join(kept)} in any case.")
        self.verdicts = self.verdicts or [f"{first} keeps nine tenths of its return in every case."]
        failures = (f"{row['controller']} failed with {row['failure']}" for row in self.rows if row["failure"])
        self.verdicts += list(failures)[:1]
        self.verdicts += [f"{sweep.name} is a share {sweep.unit}." for sweep, _ in swept if sweep.unit]
        self.train_with = findings.remedy(found, swept, trained)

    def __str__(self) -> str:
        return "\n".join([*aligned(self._table()), "", *self.verdicts])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return notebook.table(self._table(), headings=2) + notebook.paragraphs(self.verdicts)

    def _table(self) -> list[list[str]]:
        """Two rows of headings, and one for each case."""
        base = next(iter(self._nominal.values()))
        assert isinstance(base, Evaluation)
        measures = ["return", *["action travel"] * (base.action_travel is not None), *base.figures]
        cases = [("nominal", self._nominal)]
        for sweep, results in self._swept:
            low, high = sweep.trained or (1, 0)
            for value, case in results.items():
                cases += [(sweep.label(value) + " (trained)" * (low <= value <= high), case)] * bool(sweep.cases[value])
        columns = [(measure, name) for measure in measures for name in self._nominal]
        return [
            ["", *(measure * (name == columns[0][1]) for measure, name in columns)],
            ["", *(name for _, name in columns)],
            *([label, *(_cell(case[name], measure) for measure, name in columns)] for label, case in cases),
        ]


def _fields(result: Evaluation | str) -> dict[str, Any]:
    names = "mean_return", "interval", "action_travel"
    if isinstance(result, str):
        return dict.fromkeys(names) | {"requirements": [], "failure": result}
    tested = [each._asdict() for each in result.requirements]
    return {name: getattr(result, name) for name in names} | {"requirements": tested, "failure": None}


def _cell(result: Evaluation | str, measure: str) -> str:
    if isinstance(result, str):
        return "failed"
    for each in (each for each in result.requirements if each.text == measure):
        return "broken: " * (each.met is False) + shown(parse(measure), each.value)
    value = result.mean_return if measure == "return" else result.action_travel
    return "-" if value is None else format_number(value)
