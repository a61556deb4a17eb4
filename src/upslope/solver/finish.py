"""The end of a race: a playoff chooses the winner, and fresh episodes in the real simulator then measure it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from upslope.envs import lookup
from upslope.evaluation import certificate, requirements, stats
from upslope.evaluation.as_trained import Setup
from upslope.evaluation.controllers import RANDOM, NamedController
from upslope.evaluation.scoring import Comparison, Evaluation, joined
from upslope.kernels import keys
from upslope.settings.options import EnvOptions
from upslope.solver import stressing
from upslope.solver.orders import Match
from upslope.solver.race import REPORT, REPORT_EPISODES, SELECTION, Race, student
from upslope.solver.results import CONSTANT, Candidate
from upslope.solver.standings import CLEAR_FROM, champion, lead, ranked
from upslope.workers.remote import shares

WINNER = "the winner"
_FINALISTS, _PLAYOFF_EPISODES = 4, 20_000  # at most
_WHEN_LATE = 0.04  # of the time, which is better than no report
_ROUNDING = 1e-9  # of a return
_MATTERS = 0.01  # of the winner's gain over a constant action


def choose(race: Race, holder: Candidate | None) -> tuple[Candidate, bool | None]:
    """The winner, and whether the longest runs beat the shorter ones. `holder` won before this extension."""
    order = ranked(race.candidates)
    trained = [each for each in order if each.recipe != CONSTANT and each is not student(race.candidates)]
    shorter = next((each for each in trained if each.round < race.final), None)
    finalists = list(dict.fromkeys([*filter(None, (holder, shorter)), *order]))[:_FINALISTS]
    finalists = list(dict.fromkeys([order[0], *finalists]))
    if len(finalists) > 1:
        finalists = _play_on(race, finalists)
    by_name = {each.name: each for each in finalists}
    winner = champion(finalists, holder and by_name[holder.name])
    longer = any(each.round == race.final and each.returns for each in trained) and winner.recipe != CONSTANT
    if (
        not (shorter and longer)
        or winner.violation != by_name[shorter.name].violation
        or min(len(winner.returns), len(by_name[shorter.name].returns)) < CLEAR_FROM
    ):
        return winner, None
    floor = next((each for each in order if each.recipe == CONSTANT and each.returns), None)
    gap, error = lead(winner.returns, by_name[shorter.name].returns)
    return winner, gap > max(2 * error, _MATTERS * lead(winner.returns, floor.returns)[0] if floor else 0)


def _play_on(race: Race, finalists: list[Candidate]) -> list[Candidate]:
    """Each goes on through the series that scored it."""
    budget, key = race.budget, keys.fold(race.problem.options.seed, SELECTION)
    allowance = budget.each(min(race.for_playoff, race.end - race.reserve - budget.spent), len(finalists))
    if allowance.buys(race.step_seconds) < race.length:
        return finalists
    players = [NamedController(each.name, race.journal.policy(each.name), {}) for each in finalists]
    matches = [
        Match(race.runner.simulator, allowance, who, key, _PLAYOFF_EPISODES, len(each.returns))
        for who, each in zip(players, finalists, strict=True)
    ]
    return [each.after(joined(new)) for each, new in zip(finalists, race.runner.play(matches), strict=True)]


def _real(race: Race) -> tuple[Any, EnvOptions]:
    env, made_by = race.problem.options.for_evaluation(race.problem.portable)
    return lookup.portable(env), replace(made_by, wrapper=race.runner.simulator.options.wrapper)


def stress(race: Race, winner: Candidate) -> str:
    """One line on how it fares under delay and noise."""
    (amount, episodes), problem = race.for_stress, race.problem
    if not episodes or (not race.budget.by_time and race.budget.spent + amount > race.end):
        return stressing.UNCOVERED
    players = [NamedController(WINNER, race.journal.policy(winner.name), {})]
    players += [problem.rule._replace(name="your rule")] if problem.rule else []
    setup, key = Setup(*_real(race), problem.limit), keys.fold(problem.options.seed, REPORT)
    return race.runner.stress(stressing.Order(setup, players, race.budget.each(amount, 1), key, episodes))


def measure(race: Race, winner: Candidate) -> Comparison | None:
    """Beside the rule and the baselines, or as many of them as can play an episode. None if the winner cannot."""
    problem, budget, journal = race.problem, race.budget, race.journal
    field = [NamedController(WINNER, journal.policy(winner.name), {}), *filter(None, [problem.rule])]
    real = _real(race)
    tested = _test(race, winner, field[0], real) if problem.options.require else None
    constant = next((each for each in race.candidates if each.recipe == CONSTANT and not each.failure), None)
    field += [NamedController(CONSTANT, journal.policy(constant.name), {})] if constant else []
    field.append(NamedController(RANDOM, RANDOM, {}))
    field, amounts = _shared_out(race, field, {WINNER: winner.length, CONSTANT: constant.length if constant else 0})

    most, key = problem.options.eval_episodes or REPORT_EPISODES, keys.fold(problem.options.seed, REPORT)
    order = sorted(range(len(field)), key=lambda index: -amounts[index])
    simulator = race.runner.simulator
    matches = [Match(simulator, budget.each(amounts[n], 1), field[n], key, most, 0, real, n == 0) for n in order]
    played = [batches for _, batches in sorted(zip(order, race.runner.play(matches), strict=True))]
    if not played[0]:
        return Comparison(**vars(tested), name=WINNER, against={}) if tested else None
    common = min(len(batches) for batches in played if batches)
    results = {who.name: joined(batches[:common]) for who, batches in zip(field, played, strict=True) if batches}
    own = replace(results.pop(WINNER), requirements=tested.requirements if tested else [])
    identical = any(each.identical for each in own.requirements)
    results = {
        name: replace(other, requirements=requirements.judge(other.figures, identical and not other.interval))
        for name, other in results.items()
    }
    return Comparison(**vars(own), name=WINNER, against=results)


def _test(race: Race, winner: Candidate, who: NamedController, real: tuple[Any, EnvOptions]) -> Evaluation | None:
    """Its certificate, on episodes of its own: as many as it needs, or as the budget has left."""
    budget, count = race.budget, certificate.episodes_after(dict(winner.figures))  # whose episodes are the pilot
    left = race.end - budget.spent - (race.reserve - race.for_certificate)
    parts, key = (
        budget.width if budget.by_time else 1,
        keys.fold(keys.fold(race.problem.options.seed, certificate.TEST), race.round),
    )
    allowance = budget.each(max(left, _WHEN_LATE * race.size * budget.by_time), parts)
    matches = [
        Match(race.runner.simulator, allowance, who, key, part.stop, part.start, real) for part in shares(count, parts)
    ]
    if not (batches := [batch for played in race.runner.play(matches) for batch in played]):
        return None
    return race.problem.judged(joined(batches), who)


def _shared_out(
    race: Race, field: list[NamedController], lengths: dict[str, float]
) -> tuple[list[NamedController], list[float]]:
    """Those who can play, and each one's part of what is left. All need the same episodes, which cost some more."""
    budget, rule, lengths = race.budget, race.problem.rule, lengths | {RANDOM: race.probe.length}
    width, left = (
        budget.width if budget.by_time else 1,
        race.end - budget.spent - race.to_set_up(len(field)) - race.for_stress[0],
    )
    left = max(left, _WHEN_LATE * race.size) if budget.by_time else left

    def cost(who: NamedController) -> float:
        length = lengths.get(who.name) or lengths[WINNER] or race.length
        return budget.cost(length, race.probe.played_seconds + race.probe.rule_seconds * (who is rule), 1)

    field = [who for who in field if who is not rule or cost(who) <= left]  # or it would take the baselines with it
    while len(field) > 1 and _longest_load([*map(cost, field)], width) > left:
        field.pop()
    costs = [*map(cost, field)]
    weights = [max(each, max(costs) / 4) for each in costs]  # the lengths are guesses
    spare = (left - _longest_load(costs, width)) / _longest_load(weights, width)
    return field, [each + spare * weight for each, weight in zip(costs, weights, strict=True)]


def _longest_load(jobs: list[float], workers: int) -> float:
    """That of the busiest worker, if each takes the largest job left as it comes free."""
    loads = [0.0] * workers
    for job in sorted(jobs, reverse=True):
        loads[loads.index(min(loads))] += job
    return max(loads)


def standing(evaluation: Comparison, name: str) -> int:
    """1 if the winner is shown to be ahead of this rival, -1 if behind, and otherwise 0. Requirements come first."""
    ours, theirs = (bool(each.broken) for each in (evaluation, evaluation.against[name]))
    if ours != theirs:
        return -1 if ours else int(bool(evaluation.certified))
    gap, rounding = evaluation.minus(evaluation.against[name]), _ROUNDING * max(map(abs, evaluation.returns))
    low, high = gap.interval or (gap.mean, gap.mean)
    return (low > rounding) - (high < -rounding) if gap.episodes >= stats.ENOUGH_EPISODES else 0
