"""Metrics, averaged down to about a thousand rows a run."""

from __future__ import annotations

import collections
import math
import statistics

from upslope.averaging import RunningMeans
from upslope.interfaces import Iteration, Metrics, State
from upslope.jit.clock import Stopwatch
from upslope.storage.validation import check_row, conform, conform_each

ROWS = 1000
RECENT = 100  # episodes behind the recent return


class History:
    def __init__(self, total_steps: int) -> None:
        self.total_steps = total_steps
        self.stopwatch = Stopwatch()
        self.clear()

    def clear(self) -> None:
        self.rows: list[Metrics] = []
        self.totals: Metrics = {
            "steps": 0,
            "iterations": 0,
            "episodes": 0,
            "collect_seconds": 0.0,
            "update_seconds": 0.0,
            "eval_seconds": 0.0,
        }
        self.returns: collections.deque[float] = collections.deque(maxlen=RECENT)
        self.lengths: collections.deque[float] = collections.deque(maxlen=RECENT)
        self.means = RunningMeans()
        self._latest: Metrics = {}
        self._logged_steps = 0.0

    def add(self, iteration: Iteration, seconds: float) -> None:
        totals = self.totals
        totals["steps"] += iteration.steps
        totals["iterations"] += 1
        totals["collect_seconds"] += iteration.collect_seconds
        totals["update_seconds"] += seconds - iteration.collect_seconds
        self.note(iteration.metrics)
        if count := len(iteration.returns):
            totals["episodes"] += count
            self.returns.extend(iteration.returns)
            self.lengths.extend(iteration.lengths)
            episodes = {
                "episode_return": sum(iteration.returns) / count,
                "episode_length": sum(iteration.lengths) / count,
            }
            self.means.add(episodes, count)
            for info in iteration.infos:
                self.means.add({f"info/{name}": value for name, value in info.items()})

    def note(self, metrics: Metrics) -> None:
        self.means.add(metrics)
        self._latest.update(metrics)

    @property
    def pending(self) -> bool:
        return self.totals["steps"] > self._logged_steps

    def due(self) -> bool:
        """Rows come closer early on, so that a run that stops long before its total still has a curve."""
        steps = self.totals["steps"]
        return steps - self._logged_steps >= min(self.total_steps / ROWS, steps / 10)

    def log(self, extra: Metrics) -> Metrics:
        """Close a row. One with no steps of its own, such as a last evaluation, joins the row before."""
        row = {} if self.pending or not self.rows else self.rows.pop()
        row |= self._timed_totals()
        row |= {name: value for name, value in (self.means.take() | extra).items() if math.isfinite(value)}
        self.rows.append(row)
        self._latest |= extra | {name: row[name] for name in row if name.startswith("info/")}
        self._logged_steps = self.totals["steps"]
        return row

    def latest(self) -> Metrics:
        metrics = self._latest | self._timed_totals()
        if self.returns:
            metrics["episode_return"] = statistics.fmean(self.returns)
            metrics["episode_length"] = statistics.fmean(self.lengths)
        return metrics

    def _timed_totals(self) -> Metrics:
        seconds = self.stopwatch.seconds
        return self.totals | {"seconds": seconds, "steps_per_second": self.totals["steps"] / max(seconds, 1e-9)}

    def state(self) -> State:
        """Earlier rows are in metrics.jsonl. The last is kept here, since the file's may be rewritten."""
        rows = {"count": len(self.rows), "last": self.rows[-1:], "logged_steps": self._logged_steps}
        recent = {"returns": list(self.returns), "lengths": list(self.lengths), "latest": self._latest}
        return {"totals": self.totals, "sums": self.means.sums, **rows, **recent}

    def restore(self, state: State, rows: list[Metrics]) -> None:
        """`rows` are the folder's, and may go on past the checkpoint."""
        conform(state, self.state(), "history")
        conform_each(state["returns"] + state["lengths"], 0.0, "history/returns")
        conform_each(state["latest"], math.nan, "history/latest")
        conform_each(state["sums"], [math.nan, 0.0], "history/sums")
        if not all(count >= 1 for _, count in state["sums"].values()):
            raise ValueError("history/sums has a mean of nothing")
        for last in state["last"][-1:]:
            check_row(last)
            # The time spent collecting is as good as a fingerprint, and a row that is rewritten keeps it.
            spent = [row.get("collect_seconds") for row in rows if row["steps"] == last["steps"]]
            if any(spent) and last["collect_seconds"] not in spent:
                raise ValueError("it is not from the run that wrote metrics.jsonl")
            self.rows[:] = [*(row for row in rows if row["steps"] < last["steps"]), last]
        self.totals, self.means.sums = {name: state["totals"][name] for name in self.totals}, state["sums"]
        self._latest, self._logged_steps = {**state["latest"]}, state["logged_steps"]
        self.returns.extend(state["returns"])
        self.lengths.extend(state["lengths"])
