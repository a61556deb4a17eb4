"""The winner under the delays and the noise that `upslope stress` tries by default, as one line."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, NamedTuple

from upslope.envs.checks.random_play import quietly
from upslope.envs.task import Task
from upslope.errors import EndlessEpisodeError
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.controllers import NamedController
from upslope.evaluation.field import Field
from upslope.evaluation.scoring import Evaluation
from upslope.evaluation.stress import findings, sweeps
from upslope.evaluation.stress.playing import Bench, Swept
from upslope.solver.budget import Allowance, Meter, compile_seconds
from upslope.solver.orders import Done
from upslope.solver.playing import SpentError, player

SHARES = 0.03, 0.1  # of the budget: as a rule, and at most for the sake of the fewest episodes
FEWEST_EPISODES, MOST_EPISODES = 4, 50  # of each case
UNCOVERED = "The budget did not cover a stress test. Before you ship the winner, run upslope stress."


class Order(NamedTuple):
    setup: Setup
    players: list[NamedController]  # the winner, and any rule
    allowance: Allowance
    key: int
    episodes: int


def cases(delay: tuple[int, int] | None) -> int:
    return len(sweeps.of_delays(None, delay).cases) + len(sweeps.SPREAD_SHARES)


def stress(order: Order) -> Done:
    """In a worker. Its result is the line, which is empty if neither delay nor noise applies."""
    compiled, meter, swept, line = compile_seconds(), Meter(order.allowance), list[Swept](), UNCOVERED
    spent = False

    def play(who: NamedController, envs: Any, task: Task) -> Evaluation:
        nonlocal spent
        try:
            return player(who, envs, task, meter)(order.key, order.episodes, 0)
        except SpentError:
            spent = True
            raise

    options = order.setup.options
    setup = order.setup._replace(options=replace(options, skip_check=(*(options.skip_check or ()), "observation")))
    field = Field(order.players, order.players[0], {who.name: setup for who in order.players})
    with quietly(), contextlib.suppress(SpentError, EndlessEpisodeError):
        bench = Bench(field, play)
        plan = bench.usual_sweeps(options)
        swept = [each for each in map(bench.run, plan) if not spent]
        line = _line(bench, swept, order.episodes) if swept else UNCOVERED * bool(plan)
    return Done(line, meter.steps, meter.seconds, compile_seconds() - compiled, None, ())


def _line(bench: Bench, swept: list[Swept], episodes: int) -> str:
    """The gravest weakness that the nominal case does not have."""
    found = [each for each in findings.weaknesses(bench.nominal, swept) if not each.at_nominal]
    grounds = f"Stress test, on {episodes} episodes of each case:"
    if found:
        return f"{grounds} the winner {findings.told(found[0], swept)}. See upslope stress."
    tried = " or ".join(sweep.label(max(sweep.cases)) for sweep, _ in swept)
    return f"{grounds} no weakness showed in the winner up to {tried}."
