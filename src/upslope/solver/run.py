"""Starting a race in its folder, or taking up the one that is there."""

from __future__ import annotations

import contextlib
import functools
import logging
from pathlib import Path

from upslope.console import log_to_stderr
from upslope.errors import RunError, UsageError
from upslope.evaluation import certificate
from upslope.evaluation.scoring import Comparison
from upslope.formatting import format_duration, format_number
from upslope.jit import ahead
from upslope.policy.policy import Policy
from upslope.search import runner as search_runner
from upslope.search.progress import first_difference, summary
from upslope.solver import finish, jobs, messages, rule_tuning, stressing
from upslope.solver.budget import Budget, compile_seconds
from upslope.solver.commands import commands
from upslope.solver.journal import COMMANDS, RaceJournal, Result
from upslope.solver.problem import Problem
from upslope.solver.race import Race
from upslope.solver.results import Solution
from upslope.solver.runner import Runner
from upslope.solver.standings import ranked
from upslope.storage import run_folder
from upslope.training import identity, signals
from upslope.workers.job_pool import start_pool

log = logging.getLogger("upslope")

_WORTH_TELLING, _LATE = 0.02, 1.1  # of the budget: in compiling, and in all


def execute(problem: Problem, out: Path | None, progress: bool, began: float) -> Solution:
    """`began` is when the user's time began, on the clock of `budget.now`."""
    with signals.watched(), log_to_stderr() if progress else contextlib.nullcontext(), contextlib.ExitStack() as stack:
        budget, pool = Budget(problem.asked.budget, not problem.asked.steps, began), start_pool(stack, problem.options)
        for _ in range(pool.size):  # they start while the simulator is checked here
            pool.submit(jobs.warm_up, None)
        compiled = compile_seconds()
        ahead.plan("upslope.training.warm_up", "ppo")
        problem.open(stack)
        if problem.rule_plan and not budget.by_time:
            rule_tuning.check_affordable(problem.rule_plan, budget)
        journal = _open(problem, out, budget, stack)
        if journal.state.rule:
            problem.use_rule(journal.state.rule["values"])
        budget.width, budget.earlier = pool.size, journal.seconds
        if (result := journal.state.result) and budget.total <= result.budget:
            return _solution(problem, journal, out, "This race has finished. A larger budget extends it.")

        messages.announce(problem, journal, pool)
        with signals.deferred() as received:
            try:
                _race(Runner(problem, journal, budget, pool, received), progress)
            except search_runner.StoppedError:
                journal.tick(budget.seconds)
                return _stopped(problem, journal, out, received[0])
        headline = f"Finished {len(journal.candidates)} runs in {format_duration(journal.seconds)}"
        if (compiled := budget.compiled + compile_seconds() - compiled) > _WORTH_TELLING * journal.seconds:
            headline += f", and {format_duration(compiled)} on top to compile, which later runs reuse"
        if budget.by_time and journal.seconds > _LATE * budget.total:
            headline += ". Starting, or the shortest run, took longer than the budget allowed"
        return _solution(problem, journal, out, headline)


def unfinished(problem: Problem, folders: list[Path]) -> Path | None:
    """The first of these in which this race was begun, and can be taken up."""
    journals: dict[Path, RaceJournal] = {}
    for path in folders:
        with contextlib.suppress(UsageError):
            journals |= {} if (journal := RaceJournal(path)).state.result else {path: journal}
    with contextlib.ExitStack() as stack:
        if journals:
            problem.open(stack)
        for path in (path for path, journal in journals.items() if journal.about == problem.about()):
            with contextlib.suppress(UsageError):
                identity.check_unedited(path, problem.identities, problem.options)
                run_folder.RunFolder(path, stack).claim()
                return path
    return None


def _open(problem: Problem, out: Path | None, budget: Budget, stack: contextlib.ExitStack) -> RaceJournal:
    """A new folder is made only once the simulator has played, so that bad input leaves nothing behind."""
    known = out and (out / run_folder.JOURNAL).exists()
    probe = None if known else problem.probe(budget.each(budget.total, 1))
    folder = run_folder.RunFolder(out, stack) if out else None
    if folder:
        folder.claim()
    journal, about = RaceJournal(out, folder), problem.about()
    journal.check_folder()
    if journal.about and (other := first_difference(journal.about, about)):
        raise UsageError(f"{out} holds another race: {other}. Choose another folder.")
    if folder:
        if identity.check_unedited(folder.path, problem.identities, problem.options) and journal.candidates:
            raise UsageError(f"scores from two simulators cannot race. {run_folder.way_on(folder.path)}")
        identity.write(folder, problem.identities)
    journal.begin(about)
    if not journal.state.probe:
        journal.note(probe=probe or problem.probe(budget.each(budget.total, 1)))
    return journal


def _race(runner: Runner, progress: bool) -> None:
    problem, journal, budget = runner.problem, runner.journal, runner.budget
    if problem.rule_plan and not journal.state.rule:
        rule_tuning.tune(runner)
    idle = runner.watch
    with messages.Starting() if progress else contextlib.nullcontext(idle) as runner.watch:
        runner.prepare()
    state = journal.state
    assert state.probe
    budget.steps = state.result.steps if state.result else state.probe.steps + (state.rule or {}).get("steps", 0)
    if state.began is None:
        journal.note(began=budget.spent)
    race = Race(runner)
    holder = state.result and journal.candidates[state.result.winner]
    runner.on_candidate = functools.partial(_publish_leader, problem, journal)
    with messages.Progress(race) if progress else contextlib.nullcontext(idle) as runner.watch:
        race.run()
        if not ranked(race.candidates):
            raise RunError(f"no run gave a policy: {race.candidates[0].failure}")
        race.kind = "playoff"
        winner, still_improving = finish.choose(race, holder)
        race.kind = "measuring the winner"
        evaluation = finish.measure(race, winner)
        race.kind = "stress test"
        stress = finish.stress(race, winner)
    if state.result and state.result.winner == winner.name:  # a small extension measures it on fewer episodes
        evaluation = max(evaluation, state.result.evaluation, key=_weight)
        stress = state.result.stress or stress if stress == stressing.UNCOVERED else stress
    certificate.record_in(journal.policy(winner.name), evaluation)
    _publish(problem, journal, winner.name, again=bool(problem.options.require))
    journal.tick(budget.seconds)
    result = Result(budget.total, winner.name, evaluation, still_improving, race.round, budget.steps, stress)
    journal.note(began=None, result=result)


def _weight(evaluation: Comparison | None) -> tuple[bool, int]:
    """More episodes count for more, but no other test outweighs one that found a requirement broken."""
    if not evaluation:
        return False, 0
    episodes = [each.episodes for each in evaluation.requirements] or [len(evaluation.returns)]
    return bool(evaluation.broken), max(episodes)


def _publish_leader(problem: Problem, journal: RaceJournal) -> None:
    """So that the folder holds a policy, however the race ends. An earlier winner stays until it has been beaten."""
    if not journal.state.result and (order := ranked(list(journal.candidates.values()))):
        _publish(problem, journal, order[0].name)


def _publish(problem: Problem, journal: RaceJournal, name: str, again: bool = False) -> None:
    journal.publish(name, problem.config().to_toml(), again)
    journal.write(COMMANDS, "".join(f"{command}\n" for command in commands(problem, journal, name)))


def _solution(problem: Problem, journal: RaceJournal, out: Path | None, headline: str) -> Solution:
    result, rule = journal.state.result, journal.state.rule
    assert result
    evaluation, again = result.evaluation, commands(problem, journal, result.winner)
    spent = problem.asked.steps and f"{result.steps:,} steps"
    log.info(
        messages.summary(headline, journal, result, rule=problem.rule and problem.rule.name, spent=spent, saved=out)
    )
    ahead = {name: finish.standing(evaluation, name) > 0 for name in evaluation.against} if evaluation else {}
    improved = bool(ahead) and all(ahead.values()) and (not problem.rule or problem.rule.name in ahead)
    improved &= not problem.options.require or bool(evaluation and evaluation.certified)
    certificate.record_in(policy := journal.policy(result.winner), evaluation)
    return Solution(
        Policy(policy),
        evaluation,
        journal.candidates[result.winner],
        sorted(journal.candidates.values()),
        improved,
        result.still_improving,
        rule and rule["values"],
        again,
        result.steps,
        journal.seconds,
        "finished",
        out,
        result.stress,
        messages.verdicts(journal, result),
    )


def _stopped(problem: Problem, journal: RaceJournal, out: Path | None, reason: str) -> Solution:
    candidates, (*_, rule, _, result) = sorted(journal.candidates.values()), journal.state
    best = journal.candidates[result.winner] if result else next(iter(ranked(candidates)), None)
    text = "No run had finished." if not best else f"The earlier winner, {best.name}, stands." if result else ""
    if best and not result:
        score = "" if best.score is None else f" Its score of {format_number(best.score)} chose it, and so flatters it."
        text = f"The best so far is {messages.described(best)}.{score}"
    text += " The same command goes on from here." if out else " With out=, a race can be taken up again."
    log.info(summary(f"{reason.capitalize()} after {len(candidates)} runs", text, saved=out))
    policy, again = (Policy(journal.policy(best.name)), commands(problem, journal, best.name)) if best else (None, [])
    steps, values = sum(each.spent for each in candidates), rule and rule["values"]
    return Solution(policy, None, best, candidates, False, None, values, again, steps, journal.seconds, reason, out)
