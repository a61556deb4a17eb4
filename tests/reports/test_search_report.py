import json
import random
from pathlib import Path

import numpy as np
import pytest
from searching import POOR, in_this_process, tune
from toys import Aim, Sign, train

from upslope.reports.influence import influences
from upslope.search.results import TrialResult
from upslope.settings.ranges import Choices, Span

RANGES = {"slope": Span(-1.0, 1.0), "peak": Span(1e-4, 1e-2), "kind": Choices(("a", "b")), "idle": Span(-1.0, 1.0)}


def trials(count, score, seed=0):
    rng = np.random.default_rng(seed)
    drawn = [{name: each.at(rng.random()) for name, each in RANGES.items()} for _ in range(count)]
    return [TrialResult("trial", i, i, values, score(**values) + rng.normal(0, 0.1)) for i, values in enumerate(drawn)]


def test_the_settings_that_mattered_are_found():
    def score(slope, peak, kind, idle):
        return 0.8 * slope - 1.5 * (np.log10(peak) + 3) ** 2 + (kind == "b")

    found = influences(RANGES, trials(100, score))
    assert {each.name for each in found if each.evident} == {"slope", "peak", "kind"}
    assert found[-1].share < 0.05


def test_noise_is_seldom_put_down_to_a_setting():
    searches = [influences(RANGES, trials(24, lambda **values: 0, seed)) for seed in range(60)]
    assert sum(any(each.evident for each in found) for found in searches) <= 12


@pytest.fixture
def searched(monkeypatch):
    in_this_process(monkeypatch)
    return tune(Aim, **POOR | {"steps": 200}, trials=8, out="runs/a&b")


@pytest.mark.slow
def test_a_search_is_drawn_finished_or_not(searched, cli):
    train(Sign, "a2c", steps=80, out="runs/b")
    assert cli("report", "runs", "--json").json["runs"] == searched.runs + 1
    page = Path("runs/report.html").read_text(encoding="utf-8")
    for expected in ("Score by trial", "The verdict", "Which settings mattered", "0.003:0.03", "Return against time"):
        assert expected in page
    assert f"Trial {searched.verdict.trial} is better than the preset" in page
    assert "runs/a&amp;b" in page
    assert page.count("<b>clearly</b>") <= 1  # of six settings, eight trials cannot show more

    path = searched.out / "search.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(cut := b"".join(lines[:5]) + lines[5][:40])
    assert cli("report", searched.out).code == 0
    assert "has not finished" in (searched.out / "report.html").read_text(encoding="utf-8")
    assert path.read_bytes() == cut


@pytest.mark.slow
def test_an_edited_journal_is_read_or_refused(searched, cli, monkeypatch):
    from upslope.reports import searches

    def places(value):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value) if type(value) is list else ():
            yield value, key
            yield from places(part)

    monkeypatch.setattr(searches, "to_svg", lambda axes, label: "")  # most of the time
    path, rng = searched.out / "search.jsonl", random.Random(0)
    lines, codes = path.read_text().splitlines(), set()
    for _ in range(20):
        entries = list(map(json.loads, lines))
        owner, key = rng.choice(list(places(entries[rng.choice([0, 1, 4, -2, -1])])))
        owner[key] = rng.choice([None, "text", -1, [], {}, 1e308, [[1]]])
        path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
        result = cli("report", searched.out)
        assert result.code in (0, 2), (key, owner[key], result.err)
        codes.add(result.code)
    assert codes == {0, 2}


@pytest.mark.slow
def test_only_upslopes_own_report_is_replaced(cli):
    train(Sign, "a2c", steps=80, out="a", on_iteration=lambda run: run.log({"<i>stock": 3}))
    Path("a/report.html").write_text("<p>My report</p>")
    result = cli("report", "a")
    assert (result.code, "is there already" in result.err) == (2, True)
    assert Path("a/report.html").read_text() == "<p>My report</p>"

    Path("a/report.html").write_text("")
    assert cli("report", "a").code == cli("report", "a").code == 0
    assert "<b>&lt;i&gt;stock</b>" in Path("a/report.html").read_text(encoding="utf-8")
