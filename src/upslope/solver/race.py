"""Successive halving (Jamieson and Talwalkar, 2016) over recipes. Each round trains fewer of them, afresh, for longer.

With a budget of steps, all that it does follows from the seed and the results.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from upslope.errors import UsageError
from upslope.evaluation import certificate
from upslope.evaluation.requirements import enough_episodes
from upslope.evaluation.stats import ENOUGH_EPISODES
from upslope.imitation.trainer import ROUNDS
from upslope.interfaces import PLAIN
from upslope.kernels import keys
from upslope.registry import algorithm_class, settings_class
from upslope.solver import jobs, stressing
from upslope.solver.budget import Allowance
from upslope.solver.orders import Job
from upslope.solver.recipes import Recipe, recipes, suggested_entities
from upslope.solver.results import CONSTANT, Candidate
from upslope.solver.runner import Runner
from upslope.solver.standings import promoted, ranked
from upslope.spaces.actions import Actions
from upslope.training.request import read_request
from upslope.training.resolve import resolve

SELECTION, REPORT, _SEEDS = -31, -32, -33  # what the seed is folded with, beside the purposes of a run and a search
_SHORTEST, _FEWEST_EPISODES = 8000, 8  # the steps and episodes from which a run's score means something
_DEAR = 40_000  # steps of PPO in a screening run, below which off-policy learning goes first
_MOST_OFF_POLICY, _LEAST_OFF_POLICY = 100_000, 0.1  # its steps under a budget of steps; else as a share of PPO's
_CONSTANT_SHARE, _IMITATION_SHARE = 0.04, 0.12  # of the race, where there is no screening for them to be part of
_CONSTANT_EPISODES = 4  # the fewest with which one is searched for
_PLAYOFF_SHARE, _REPORT_SHARE = 0.025, (0.05, 0.35)  # of the race; the second at least and at most
_TEST_SHARE, _LIKELY_TEST = 0.3, 3  # of the race at most; and times the episodes that choosing a policy takes
_WATCHING = 0.05  # seconds that the checks add to a job
REPORT_EPISODES, _SLACK = 1000, 5  # at most; and how many times dearer than their steps they may be, with resets
_MARGIN, _STRESS_MARGIN = 1.06, 1.4  # on the cost of an episode
_MAKES = 15  # a run is worth at least so many times the making of a simulator
_TO_CLOSE, _UNCOUNTED = 0.3, 200  # the seconds to save and exit, and the steps that the checks take
_BY_CHANCE = 8  # options, up to which a table may match them by chance
_RESCREEN = 3  # an extension screens again if it is this many times what has been spent


class Round(NamedTuple):
    kind: str
    runs: int
    share: float  # of the race


_ROUNDS = (
    Round("screening", 10, 0.24),
    Round("semifinal", 4, 0.24),
    Round("final", 2, 0.39),
    Round("refining", 2, 0.13),
)


class Race:
    """One race, or one extension."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.problem, self.journal, self.budget = runner, runner.problem, runner.journal, runner.budget
        began, result, total = self.journal.state.began, self.journal.state.result, self.budget.total
        assert began is not None
        self.end = total - (min(_TO_CLOSE, total / 20) if self.budget.by_time else _UNCOUNTED + total / 100)
        self.size = max(self.end - began, 0)
        self.round = result.rounds if result else 0  # how many have been run
        self.final = self.round + [each.kind for each in _ROUNDS].index("final") + 1
        self._is_short_extension = bool(result) and self.size < _RESCREEN * began
        self.kind, self.probe = "starting", runner.simulator.probe

    @property
    def reserve(self) -> float:
        """For measuring the winner: enough for a verdict, unless that would leave too little to train."""
        episodes, players = self.problem.options.eval_episodes or ENOUGH_EPISODES, 3 + bool(self.problem.rule)
        slowest = self.probe.played_seconds + self.probe.rule_seconds
        each, setting_up = self.budget.cost(_MARGIN * self.length, slowest, players), self.to_set_up(players)
        usual = min(_REPORT_SHARE[0] * self.size, _SLACK * REPORT_EPISODES * each + setting_up)
        most = _REPORT_SHARE[1] * self.size
        episodes = min(episodes, math.floor((most - setting_up) / each))
        return (
            (max(episodes * each + setting_up, usual) if episodes > 0 else most)
            + self.for_certificate
            + self.for_stress[0]
        )

    @property
    def for_stress(self) -> tuple[float, int]:
        """What the stress test takes, and its episodes of each case. Nothing, unless that covers a few."""
        plays = stressing.cases(self.problem.options.delay) * (1 + bool(self.problem.rule))
        step = self.probe.played_seconds + self.probe.rule_seconds / 2
        each, setting_up = self.budget.cost(_STRESS_MARGIN * plays * self.length, step, 1), plays * self.to_set_up(1)
        usual, most = (math.floor((share * self.size - setting_up) / each) for share in stressing.SHARES)
        episodes = min(max(usual, stressing.FEWEST_EPISODES), stressing.MOST_EPISODES)
        return (episodes * each + setting_up, episodes) if episodes <= most else (0, 0)

    @property
    def for_certificate(self) -> float:
        """What the test of any requirements is likely to take."""
        if not (require := self.problem.options.require):
            return 0
        episodes = _LIKELY_TEST * max(enough_episodes(require), certificate.FEWEST_EPISODES)
        width = self.budget.width if self.budget.by_time else 1
        cost = self.budget.cost(_MARGIN * episodes * self.length / width, self.probe.played_seconds, 1)
        return min(cost + self.to_set_up(width), _TEST_SHARE * self.size)

    @property
    def for_playoff(self) -> float:
        """Nothing, if that would not cover an episode for each finalist."""
        amount = _PLAYOFF_SHARE * self.size
        return amount * (self.budget.each(amount, 2).buys(self.step_seconds) >= self.length)

    def to_set_up(self, jobs: int) -> float:
        """What it costs so many jobs to make the simulator, and to watch its first steps."""
        return self.budget.cost(1, self.probe.make_seconds + _WATCHING, jobs) if self.budget.by_time else 0

    @property
    def candidates(self) -> list[Candidate]:
        """Those of the rounds so far. After a resume, the journal may hold later ones."""
        return sorted(each for each in self.journal.candidates.values() if each.round <= self.round)

    @property
    def step_seconds(self) -> float:
        """As candidates are scored."""
        return self.probe.step_seconds * (jobs.NATIVE_STEP if self.is_native else 1)

    @property
    def is_native(self) -> bool:
        return (self.journal.state.backend or ("",))[0] == "native"

    @property
    def length(self) -> float:
        """Of an episode: learning to survive makes it longer."""
        return max([self.probe.length, *(each.length for each in ranked(self.candidates)[:1])])

    def run(self) -> None:
        for index, (kind, runs, _) in enumerate(_ROUNDS):
            ahead = self._affordable(_ROUNDS[index:])
            self.kind, self.runner.simulator = kind, self.runner.simulator._replace(length=self.length)
            if kind in ahead:
                share = ahead[kind].share / sum(each.share for each in ahead.values())
                self._run_round(kind, self.budget.filling(min(runs, ahead[kind].runs)), share)
            elif not self.candidates and kind == "screening":
                self._run_baselines()
            else:
                self.round += 1
            self.budget.steps += sum(each.spent for each in self.candidates if each.round == self.round)

    def _affordable(self, rounds: tuple[Round, ...]) -> dict[str, Round]:
        """Those that are worth running, with as many runs as can each be long enough. The final always is."""
        found, ppo = {}, next(iter(recipes().values()))
        shortest = max(_SHORTEST, _FEWEST_EPISODES * self.length)
        for each in rounds:
            pooled = self.budget.pooled(each.share * self.size)
            making = 0 if self.is_native else _MAKES * self.probe.make_seconds
            runs = int(min(self._steps(ppo, pooled) / shortest, pooled.seconds / max(making, 1e-9), each.runs))
            if each.kind == "final":
                found[each.kind] = each._replace(runs=max(runs, 2))
            elif each.kind == "refining":
                found |= {each.kind: each} if runs == each.runs and self._refiners() else {}
            elif runs >= 4 and not self._is_short_extension:
                found[each.kind] = each._replace(runs=runs)
        return found

    def _run_round(self, kind: str, runs: int, share: float) -> None:
        """It takes this `share` of what is left. The search for a constant action is one of the race's first runs."""
        amount = share * (self.end - self.reserve - self.for_playoff - self.budget.spent)
        allowance, with_constant = self.budget.each(amount, runs), kind == "screening" and not self.candidates
        entrants = itertools.islice(itertools.cycle(self._entrants(kind, runs, allowance)), runs - with_constant)
        is_late = amount <= 0 and any(each.recipe != CONSTANT for each in ranked(self.candidates))
        self._make([] if is_late else [(recipe, allowance) for recipe in [*[None] * with_constant, *entrants]])

    def _run_baselines(self) -> None:
        """In place of a screening: a constant action, and the imitation that the final can go on from."""
        for_constant, for_rule = (
            self.budget.each(share * self.size, 1) for share in (_CONSTANT_SHARE, _IMITATION_SHARE)
        )
        work: list[tuple[Recipe | None, Allowance]] = [(each, for_rule) for each in self._fit(for_rule) if each.start]
        if for_constant.buys(self.step_seconds) >= _CONSTANT_EPISODES * self.length:
            work.insert(0, (None, for_constant))
        self._make(work)

    def _make(self, work: list[tuple[Recipe | None, Allowance]]) -> None:
        """The next round, but for those of its runs that the journal has."""
        earlier, self.round = self.candidates, self.round + 1
        done = {each.slot for each in self.candidates if each.round == self.round}
        orders = [(self._order(slot, recipe, earlier), allowance) for slot, (recipe, allowance) in enumerate(work, 1)]
        self.runner.make(
            [(each, self._job(each, allowance, earlier)) for each, allowance in orders if each.slot not in done]
        )

    def _entrants(self, kind: str, runs: int, allowance: Allowance) -> list[Recipe]:
        """The first refiner is tried early as well, so that it can win a place in the final."""
        earlier, fit = self.candidates, self._fit(allowance)
        if kind == "refining":
            return self._refiners()
        if kind == "final" and not student(earlier):  # the rule's recipe would only imitate
            fit = [each for each in fit if not each.start]
        if all(each.recipe == CONSTANT or each is student(earlier) for each in ranked(earlier)):
            return fit
        refiner = [each for each in self._refiners()[:1] if each.algorithm == "es"]
        if kind == "semifinal":
            return promoted(earlier, fit, runs - len(refiner), False, self.probe.length) + refiner
        return promoted(earlier, fit + refiner, runs, kind == "final", self.probe.length)

    def _order(self, slot: int, recipe: Recipe | None, earlier: list[Candidate]) -> Candidate:
        if not recipe:
            return Candidate(self.round, slot, CONSTANT, self._seed(slot))
        start = ranked(earlier)[0] if recipe.start == "leader" else student(earlier) if recipe.start else None
        return Candidate(self.round, slot, recipe.name, self._seed(slot), start and start.name)

    def _job(self, order: Candidate, allowance: Allowance, earlier: list[Candidate]) -> Job:
        recipe, episodes = recipes().get(order.recipe), keys.fold(self.problem.options.seed, SELECTION)
        rule = self.problem.rule if recipe and recipe.start == "rule" else None
        start = self.journal.policy(order.start) if order.start else rule
        timed = [each.step_seconds for each in earlier if each.recipe == order.recipe and each.step_seconds]
        thorough = self.kind == "final" and order.slot == 1
        step_seconds = timed[-1] if timed else None
        return Job(self.runner.simulator, allowance, order.seed, episodes, recipe, start, step_seconds, thorough)

    def _seed(self, slot: int) -> int:
        return keys.reset_seed(keys.fold(keys.fold(keys.fold(self.problem.options.seed, _SEEDS), self.round), slot))

    def _steps(self, recipe: Recipe, allowance: Allowance) -> float:
        return allowance.buys(self.step_seconds + recipe.learning_seconds(self.problem.spec))

    def _fit(self, allowance: Allowance) -> list[Recipe]:
        """The recipes that suit the task and a run of this size, in order of priority."""
        ppo, *others = recipes().values()
        steps, has_start = self._steps(ppo, allowance), {None: True, "rule": bool(self.problem.rule)}
        fit = [ppo] + [each for each in others if has_start.get(each.start) and self._suits(each, allowance, None)]
        if steps < _DEAR:
            is_sure = Actions(self.problem.spec.action_space).n_logits > _BY_CHANCE
            fit.sort(key=lambda each: (each.start != "rule" and not (each.entities and is_sure), not _replays(each)))
        return fit

    def _refiners(self) -> list[Recipe]:
        """Before there is a leader, it is taken to be one that they can refine."""
        leader = next(iter(ranked(self.candidates)), None)
        if self.round >= self.final and not leader:
            return []
        allowance = self.budget.each(_ROUNDS[-1].share * self.size, _ROUNDS[-1].runs)
        return [each for each in recipes().values() if each.start == "leader" and self._suits(each, allowance, leader)]

    def _suits(self, recipe: Recipe, allowance: Allowance, start: Candidate | None) -> bool:
        problem, steps = self.problem, self._steps(recipe, allowance)
        if steps < recipe.episodes * self.length or (start and start.recipe == CONSTANT):
            return False
        if recipe.entities and (problem.options.entities or not suggested_entities(problem.spec)):
            return False
        if recipe.start == "rule" and not student(self.candidates):  # each round of imitation finishes an episode
            return (
                allowance.buys(self.probe.played_seconds + self.probe.rule_seconds) >= 2 * ROUNDS * self.probe.longest
            )
        if _replays(recipe):  # whose updates would take most of the time
            ppo_steps = self._steps(next(iter(recipes().values())), allowance)
            if steps < _LEAST_OFF_POLICY * ppo_steps if math.isinf(allowance.steps) else steps > _MOST_OFF_POLICY:
                return False
        try:
            shared = {name: getattr(problem.options, name) for name in ("require", "entities", "sensor_noise")}
            request = read_request(problem.env, recipe.algorithm, shared | recipe.flags(problem.spec))
            settings = resolve(request, problem.spec, start and self.journal.policy(start.name)).settings
        except UsageError:  # as for SAC with discrete actions
            return False
        return not (problem.spec.multi_agent and (settings.frame_stack > 1 or settings.memory()["recurrent"]))


def _replays(recipe: Recipe) -> bool:
    return algorithm_class(recipe.algorithm).needs(settings_class(recipe.algorithm)()).head != PLAIN


def student(candidates: list[Candidate]) -> Candidate | None:
    """The best imitation of the rule, which is what that recipe's first run makes."""
    from_rule = {name for name, recipe in recipes().items() if recipe.start == "rule"}
    return next((each for each in ranked(candidates) if each.recipe in from_rule and not each.start), None)
