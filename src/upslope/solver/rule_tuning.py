"""Tuning the user's rule before the race, within a share of the budget, so that beating it means something."""

from __future__ import annotations

import logging
import math
from dataclasses import replace

from upslope.errors import UsageError
from upslope.search import rule_study, stages
from upslope.search import runner as search_runner
from upslope.search.journal import Journal
from upslope.search.progress import row
from upslope.search.rule_plan import RulePlan
from upslope.solver.budget import Budget
from upslope.solver.runner import Runner

log = logging.getLogger("upslope")

_SHARE = 0.2
_A_RUN = 0.015  # seconds that the search adds to each of its runs
_NOT_TUNED = "Your rule was NOT tuned, since the time did not cover a search and its verdict. It plays as you gave it."


def check_affordable(plan: RulePlan, budget: Budget) -> None:
    """With a budget of steps, this is known before anything has been spent."""
    if budget.total < (least := math.ceil((2 + stages.most_after(2)) * plan.length / _SHARE)):
        raise UsageError(f"steps: tuning the rule first takes a budget of at least {least:,}")


def tune(runner: Runner) -> None:
    problem, budget, plan = runner.problem, runner.budget, runner.problem.rule_plan
    assert plan
    values, conclusion, steps = plan.first, _NOT_TUNED, plan.first_length
    if _fit(plan, runner):
        (record := Journal(None)).begin(plan.about(), plan.ranges)
        search = stages.Search(search_runner.Runner(plan, record, runner.pool, runner.received))
        rule_study.conclude(plan, search)
        steps += sum(search.runner.steps[result.key] for result in search.results())
        if search.verdict or not budget.by_time:
            values, conclusion = (
                rule_study.winning_values(plan, record),
                f"Your rule was tuned first. {record.standing.conclusion}",
            )
    problem.use_rule(values)
    runner.journal.note(rule={"values": values, "conclusion": conclusion, "steps": steps})
    runner.journal.tick(budget.seconds)
    log.info(row("rule", f"{plan.spelt(values)}, {'not ' * (conclusion == _NOT_TUNED)}tuned"))


def _fit(plan: RulePlan, runner: Runner) -> bool:
    """Shrink the sets of episodes, and then the number of trials. False if not even a verdict fits."""
    budget, probe, most = runner.budget, runner.simulator.probe, plan.options.most_trials
    whole, step_seconds = budget.pooled(_SHARE * budget.total), probe.played_seconds + probe.rule_seconds
    after = stages.runs_after if budget.by_time else stages.most_after  # under the clock, the search stops itself

    def fits(trials: int, episodes: int) -> bool:
        runs, steps = trials + after(trials), episodes * plan.length
        return (
            runs * steps <= whole.steps and runs * (steps * step_seconds + probe.make_seconds + _A_RUN) <= whole.seconds
        )

    plan.episodes = max((n for n in range(1, plan.episodes + 1) if fits(most, n)), default=1)
    if trials := max((n for n in range(2, most + 1) if fits(n, plan.episodes)), default=0):
        plan.options = replace(
            plan.options, trials=trials, tune_seconds=_SHARE * budget.total if budget.by_time else None
        )
    return bool(trials)
