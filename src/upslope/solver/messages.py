"""What `solve` shows on stderr as it goes, and says when it ends."""

from __future__ import annotations

import logging
import textwrap
import time

from upslope.algorithms.safety_margin import headline
from upslope.evaluation import stats
from upslope.evaluation.requirements import beside_limit, explained
from upslope.formatting import aligned, format_duration, format_number
from upslope.search.progress import WaitingLine, row
from upslope.settings.disturbances import as_flags
from upslope.settings.requirements import parse
from upslope.solver.finish import standing
from upslope.solver.journal import RaceJournal, Result
from upslope.solver.problem import Problem
from upslope.solver.race import Race
from upslope.solver.results import CONSTANT, LABELS, Candidate, table
from upslope.solver.standings import ranked
from upslope.workers.job_pool import JobPool

log = logging.getLogger("upslope")

_LEADERS = 2
_TREND = {
    True: "More time was still helping: the longest runs beat the shorter ones.",
    False: "More time had stopped helping: the longest runs were not clearly better than the shorter ones.",
    None: "These runs do not show whether more time would help.",
}


class Starting(WaitingLine):
    def __init__(self) -> None:
        super().__init__()
        self._began = time.monotonic()

    def _status(self) -> tuple[float, None, str] | None:
        seconds = time.monotonic() - self._began
        return (0, None, f"starting the workers and compiling: {seconds:.0f} s so far") if seconds > 2 else None


class Progress(WaitingLine):
    def __init__(self, race: Race) -> None:
        super().__init__()
        self._race, budget = race, race.budget
        self._from = budget.seconds, budget.spent

    def _status(self) -> tuple[float, float, str] | None:
        race, budget = self._race, self._race.budget
        spent = budget.spent
        if not budget.by_time:  # a round's steps join the budget's when it ends
            spent = max(spent, sum(each.spent for each in race.candidates))
        if spent <= self._from[1]:
            return None
        leaders = [each for each in ranked(race.candidates) if each.returns]
        best = {each.recipe: each for each in reversed(leaders)}
        shown = [each for each in leaders if best[each.recipe] is each][:_LEADERS]
        line = (
            race.kind
            + ": " * bool(shown)
            + ", ".join(f"{each.recipe} {format_number(each.score or 0)}{figures(each)}" for each in shown)
        )
        pace = (budget.seconds - self._from[0]) / (spent - self._from[1])
        return min(spent / budget.total, 1), max(budget.total - spent, 0) * pace, line


def figures(candidate: Candidate) -> str:
    """Each against its limit."""
    shown = [
        f"{parse(text).figure} {beside_limit(parse(text), headline(parse(text), each))}"
        for text, each in candidate.figures
    ]
    return f" ({', '.join(shown)})" if shown else ""


def announce(problem: Problem, journal: RaceJournal, pool: JobPool) -> None:
    asked, probe = problem.asked, journal.state.probe
    assert probe
    budget = f"{asked.steps:,} steps" if asked.steps else format_duration(asked.budget)
    log.info("Solving %s in %s, seed %d", problem.name, budget, problem.options.seed)
    step, length = format_number(1000 * probe.step_seconds), f"{probe.length:,.0f}"
    log.info(row("a step", f"{step} ms in Python; about {length} to an episode of random play"))
    log.info(row("workers", f"{pool.size} ({pool.where})"))
    if flags := as_flags(problem.options):
        log.info(row("under", flags.strip()))
    for text in problem.options.require or ():
        log.info(row("require", text))
    if journal.candidates:
        log.info(row("resumed", f"after {len(journal.candidates)} runs and {format_duration(journal.seconds)}"))


def described(candidate: Candidate) -> str:
    if candidate.recipe == CONSTANT:
        return f"{candidate.name}: {LABELS[CONSTANT]}"
    origin = f" from {candidate.start}" if candidate.start else ""
    return f"{candidate.name}: {candidate.steps:,} steps{origin}"


def verdicts(journal: RaceJournal, result: Result) -> list[str]:
    """In plain words."""
    evaluation, winner = result.evaluation, journal.candidates[result.winner]
    said = [journal.state.rule["conclusion"]] if journal.state.rule else []
    said += map(explained, evaluation.requirements) if evaluation else []
    if journal.about.get("require") and not (evaluation and evaluation.requirements):
        said.append("The budget did not cover a test of the requirements, so they are not shown.")
    if not evaluation:
        endless = "" if winner.returns else " If episodes do not end, set --max-episode-steps."
        return [
            *said,
            f"The budget did not cover a fresh episode for the winner: measure it with upslope eval.{endless}",
        ]
    count, rule = len(evaluation.returns), next((name for name in evaluation.against if name not in LABELS), None)
    if evaluation.against and any(each.episodes != count for each in evaluation.requirements):
        said.append(f"The returns, and the others' verdicts, come from {count:,} other episodes.")
    if winner.recipe == CONSTANT:
        said.append("No run did better than a constant action, so the policy is that action.")
    if rule and (broken := evaluation.against[rule].broken):
        said.append(f"Your rule breaks {' and '.join(broken)}.")
    if evaluation.requirements and not evaluation.certified:
        said.append("So the winner is not certified: do not ship it as it stands.")
    elif rule and broken:
        said.append("The winner beats your rule, since it keeps the requirements.")
    elif count < stats.ENOUGH_EPISODES:
        said.append(f"A verdict takes {stats.ENOUGH_EPISODES} fresh episodes, and there were {count}.")
    elif rule and standing(evaluation, rule) < 0 and evaluation.certified and not evaluation.against[rule].certified:
        said.append(
            f"Your rule returns more than the winner, but its {count:,} fresh episodes do not show that it keeps the"
            " requirements. Before you keep it, test it with upslope eval --require."
        )
    elif rule and standing(evaluation, rule) < 0:
        said.append(f"Your rule is still better than the winner, on {count:,} fresh episodes. Keep the rule.")
    elif rule and standing(evaluation, rule) <= 0:
        said.append(f"These {count:,} fresh episodes do not tell the winner from your rule.")
    elif level := [
        label for name, label in LABELS.items() if name in evaluation.against and standing(evaluation, name) <= 0
    ]:
        beats = "The winner beats your rule, but" if rule else "The winner"
        said.append(f"{beats} is not shown to be better than {' or '.join(level)}, on {count:,} fresh episodes.")
    else:
        beaten = "your rule" if rule else " and ".join(map(LABELS.__getitem__, evaluation.against))
        said += [f"The winner beats {beaten}, on {count:,} fresh episodes."] if beaten else []
    if journal.about.get("against") and not rule:
        said.append("Your rule finished no episode within the budget.")
    return [*said, _TREND[result.still_improving], *filter(None, [result.stress])]


def summary(headline: str, journal: RaceJournal, result: Result, **rows: object) -> str:
    lines = [headline, row("winner", described(journal.candidates[result.winner]))]
    lines += [row(label, str(value)) for label, value in rows.items() if value]
    if result.evaluation:
        lines += ["", *(f"  {line}" for line in aligned(table(result.evaluation)))]
    return "\n".join(
        [*lines, "", *(textwrap.fill(text, 100, break_on_hyphens=False) for text in verdicts(journal, result))]
    )
