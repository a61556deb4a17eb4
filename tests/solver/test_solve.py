"""`solve`, with its worker in this process."""

import functools
import json
import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
from control import Counted, Dials, Line, Slow, Track, exact, line
from searching import in_this_process, journal, solve
from toys import Constant, Cue, Endless, Faulty, Gates, bits

import upslope
from upslope.evaluation.controllers import load_controller
from upslope.settings.options import Options
from upslope.solver import jobs, making, race, runner
from upslope.solver.budget import Allowance
from upslope.solver.commands import commands
from upslope.solver.journal import RaceJournal
from upslope.solver.orders import Job, Made, Match, Simulator
from upslope.solver.probe import Probe
from upslope.solver.problem import Problem
from upslope.solver.recipes import recipes

pytestmark = pytest.mark.slow

ALL_ROUNDS = 90_000  # steps


@pytest.fixture(autouse=True)
def quick_worker(monkeypatch):
    """Short runs count for a round, and off-policy learning, which is slow, gets only those."""
    in_this_process(monkeypatch)
    monkeypatch.setattr(jobs, "_kept", [])
    monkeypatch.setattr(race, "_SHORTEST", 2000)
    monkeypatch.setattr(race, "_MOST_OFF_POLICY", 2500)


def test_the_winner_is_measured_beside_the_rule_and_the_baselines(cli):
    result = cli("solve", "control:Track", "--steps", 40_000, "--against", "control:line", "--workers", 1, "--json")
    found, out = result.json, result.json["out"]
    others = {other["name"]: other["mean_return"] for other in found["evaluation"]["against"]}
    # Five steps of E[(1.5x + 1)^2], of Var(2x), and of Var(a) + Var(2x) + 1.
    assert others == pytest.approx({"control:line": -8.75, "constant": -20 / 3, "random": -115 / 3}, rel=0.2)
    assert found["evaluation"]["mean_return"] > -0.5
    assert (result.code, found["improved"], "The winner beats your rule" in result.err) == (0, True, True)

    assert cli("eval", out, "--json").json["mean_return"] > -0.5
    assert cli("export", out, "policy.c").code == 0
    algorithm = upslope.load(out).origin.algorithm.replace("imitate", "ppo")
    assert cli("train", algorithm, "control:Track", "--init", out, "--steps", 100).code == 0
    assert cli("train", "ppo", "control:Track", "--out", out).code == 2


def test_a_budget_too_small_to_screen_still_trains_on_from_the_rule():
    solution = solve(Track, steps=20_000, against=line)
    student = next(each for each in solution.candidates if each.recipe == "ppo-from-rule")
    assert student.name in [each.start for each in solution.candidates]
    assert solution.improved


def test_it_says_when_the_rule_is_still_better(capsys):
    solution = solve(Track, steps=20_000, against=exact, progress=True)
    assert solution.evaluation.against["exact"].mean_return == pytest.approx(0, abs=1e-9)
    assert not solution.improved
    assert "Your rule is still better" in capsys.readouterr().err


def test_where_no_policy_can_matter_it_claims_nothing(capsys):
    solution = solve(Constant, steps=10_000, progress=True)
    assert (solution.improved, solution.evaluation.mean_return) == (False, 3)
    assert "is not shown to be better" in capsys.readouterr().err


def test_the_report_shares_no_episode_with_the_choice():
    solution = solve(Track, steps=20_000)
    assert len(solution.evaluation.returns) >= 10
    assert set(solution.evaluation.returns).isdisjoint(solution.winner.returns)


@pytest.mark.parametrize(
    ("steps", "more"), [(1000, {}), (30_000, {"against": Line}), (60_000, {"against": line, "search": "slope=0:3"})]
)
def test_the_simulator_takes_no_more_steps_than_the_budget(steps, more, tmp_path):
    solution = solve(Counted, env_kwargs={"path": str(tmp_path / "steps")}, steps=steps, out="a", **more)
    assert 0.7 * steps < (tmp_path / "steps").stat().st_size <= steps
    assert solution.policy


@pytest.mark.parametrize("backend", ["gymnasium", "auto"])
def test_commands_train_each_kind_of_candidate_again_bit_for_bit(backend, cli):
    flags = {
        "steps": ALL_ROUNDS * (1 + 4 * (backend == "auto")),
        "against": "control:Line(slope=1.5)",
        "out": "my race",
    }
    solution = solve("control:Track", env_backend=backend, **flags)
    assert Path("my race/commands.txt").read_text().splitlines() == solution.commands
    assert RaceJournal(Path("my race")).state.backend[0] == backend.replace("auto", "native")
    assert {each.round for each in solution.candidates} == {1, 2, 3, 4}

    problem, record, done = Problem("control:Track", flags), RaceJournal(Path("my race")), set()
    problem.rule = load_controller(flags["against"])
    for candidate in {each.recipe: each for each in solution.candidates if each.recipe != "constant"}.values():
        for command in commands(problem, record, candidate.name):
            assert command in done or cli(*shlex.split(command)[1:]).code == 0
            done.add(command)
        again, first = upslope.load(f"my race/retrained/{candidate.name}"), record.policy(candidate.name)
        assert again.weights.tobytes() == first.weights.tobytes(), candidate.name


@pytest.mark.parametrize("recipe", ["ppo", "sac", "es"])
def test_a_run_that_the_clock_cuts_short_is_repeated_by_its_config(recipe, monkeypatch):
    """On a clock by which each iteration takes a second."""
    ticks = iter(range(10**6))
    monkeypatch.setattr(making, "clock", lambda: next(ticks))
    monkeypatch.setattr(making, "_ON_TIME", (0, np.inf))
    options = Options(eval_episodes=0, env_backend="gymnasium")
    simulator = Simulator("control:Track", Track, options, None, None, 0, np.inf, Probe(1e-4, 5, 0, 5), 5)
    made = jobs.make(Job(simulator, Allowance(seconds=6), 1, 2, recipes()[recipe], step_seconds=5e-4)).result
    assert made.config.options.steps < made.config.options.schedule_steps / 2
    Path("cut.toml").write_text(made.config.to_toml())
    again = upslope.train(Track, made.config.settings.name, config="cut.toml", progress=False)
    assert again.policy.weights.tobytes() == made.policy.weights.tobytes()


def test_a_run_far_from_its_pace_starts_again(monkeypatch):
    """Its schedules must end with it. The first guess is 40 times too quick."""
    options = Options(eval_episodes=0, env_backend="gymnasium")
    monkeypatch.setattr(making, "clock", lambda: 2e-3 * Path("steps").stat().st_size)
    Path("steps").touch()
    simulator = Simulator(None, lambda: Counted("steps"), options, None, None, 0, np.inf, Probe(5e-5, 5, 0, 5), 5)
    made = jobs.make(Job(simulator, Allowance(seconds=20), 1, 2, recipes()["ppo"])).result
    assert made.step_seconds == pytest.approx(2e-3)
    assert 7000 < (made.config.options.schedule_steps or made.config.options.steps) < 10_000


def test_an_episode_stops_when_the_time_is_spent():
    options = Options(eval_episodes=0, env_backend="gymnasium")
    simulator = Simulator(None, Endless, options, None, None, 0, np.inf, Probe(1e-5, 5, 0, 5), 5)
    who = load_controller("random")
    done = jobs.play(Match(simulator, Allowance(seconds=0.05), who, 0, 10, real=(Endless, options)))
    assert (done.result, 0 < done.steps < 1_000_000) == ([], True)


def test_a_budget_of_seconds_gives_a_policy_however_small():
    assert solve(Slow, seconds=0.01).policy.predict([0.0]).shape == (1,)


def test_memory_is_found_without_being_asked_for():
    solution = solve(Cue, env_kwargs={"wait": 2}, steps=ALL_ROUNDS)
    assert solution.evaluation.mean_return > 0.95
    assert solution.policy._core.has_memory


def test_the_best_constant_action_is_found_within_wide_bounds():
    solution = solve(Dials, steps=30_000, out="a")
    action = upslope.load(f"a/candidates/{solution.candidates[0].name}.safetensors").predict([0.0])
    assert (action["option"], action["order"][0]) == (3, pytest.approx(12, abs=1))
    assert solution.evaluation.mean_return >= solution.evaluation.against["constant"].mean_return
    assert upslope.evaluate("a", Dials, episodes=1).mean_return == solution.evaluation.mean_return


def test_masks_are_kept_by_every_candidate_and_baseline():
    solution = solve(Gates, steps=30_000)  # which raises at a forbidden action
    assert solution.improved


def test_the_rule_is_tuned_first():
    solution = solve(Track, steps=100_000, against=line, search={"slope": (0, 4), "offset": (-2, 2)})
    assert solution.rule_settings == pytest.approx({"slope": 2, "offset": 1}, abs=0.25)
    name, tuned = next(iter(solution.evaluation.against.items()))
    assert (name.startswith("line(slope="), tuned.mean_return > -0.5) == (True, True)


def test_eval_env_reports_and_has_no_part_in_choosing():
    plain, held_out = solve(Constant, steps=5000), solve(Constant, steps=5000, eval_env_kwargs={"reward": 2})
    assert (bits(plain), plain.evaluation.mean_return, held_out.evaluation.mean_return) == (bits(held_out), 3, 6)


def test_a_larger_budget_extends_it_and_a_smaller_one_changes_nothing(monkeypatch):
    first = solve(Track, steps=20_000, out="a")
    kept = journal("a")
    for steps in (20_000, 5000):
        again = solve(Track, steps=steps, out="a")
        assert (bits(again), again.evaluation, journal("a")) == (bits(first), first.evaluation, kept)

    with monkeypatch.context() as patch:  # an extension in which every run fails
        patch.setattr(jobs, "_make", lambda *_: Made(failure="it diverged"))
        assert bits(solve(Track, steps=30_000, out="a")) == bits(first)
    longer = solve(Track, steps=150_000, out="a")
    assert journal("a")[: len(kept)] == kept
    assert longer.evaluation.mean_return >= first.evaluation.mean_return
    assert (
        upslope.load(f"a/candidates/{first.winner.name}.safetensors").weights.tobytes()
        == first.policy.weights.tobytes()
    )


def test_a_signal_gives_the_best_so_far_and_the_race_goes_on_to_the_same_end(monkeypatch):
    whole, add = solve(Track, steps=ALL_ROUNDS), runner.RaceJournal.add
    with monkeypatch.context() as patch:

        def then_interrupt(self, *args):
            add(self, *args)
            if len(self.candidates) == 12:
                signal.raise_signal(signal.SIGINT)

        patch.setattr(runner.RaceJournal, "add", then_interrupt)
        stopped = solve(Track, steps=ALL_ROUNDS, out="a")
    assert (stopped.stop_reason, stopped.evaluation) == ("interrupted", None)
    assert upslope.evaluate(stopped.policy, Track).mean_return > -1
    assert upslope.load("a").weights.tobytes() == stopped.policy.weights.tobytes()
    resumed = solve(Track, steps=ALL_ROUNDS, out="a")
    assert (bits(resumed), resumed.evaluation, resumed.steps) == (bits(whole), whole.evaluation, whole.steps)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seconds": 1, "steps": 5000}, "not both"),
        ({"steps": 10}, "at least 1000"),
        ({"gamma": 0.9}, "upslope train does"),
        ({"second": 5}, "Did you mean 'seconds'"),
        ({"search": "slope=0:1"}, "name it with against"),
        ({"against": "random"}, "random play anyway"),
        ({"against": lambda: 0}, "cannot call"),
        ({"against": lambda obs: "left"}, "no action"),
        ({"against": line, "search": "slope=0:1", "steps": 1000, "max_episode_steps": 50}, "at least"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(options, message):
    with pytest.raises(upslope.UsageError, match=message):
        solve(Track, **options, out="a")
    assert not Path("a").exists()


def test_a_folder_holds_one_race():
    solve(Track, steps=2000, out="a")
    for env, options in ((Track, {"seed": 1}), (Track, {"against": line}), (Track, {"steps": None}), (Slow, {})):
        with pytest.raises(upslope.UsageError, match="holds another race"):
            solve(env, **{"steps": 4000} | options, out="a")
    with pytest.raises(upslope.UsageError, match="another kind of search"):
        upslope.tune(Track, line, search="slope=0:1", out="a")


def test_a_journal_cannot_name_a_file_outside_its_folder():
    recipe = solve(Track, steps=2000, out="a").winner.recipe
    path = Path("a/search.jsonl")
    path.write_text(path.read_text().replace(json.dumps(recipe), '"x/../../y"'))
    with pytest.raises(upslope.UsageError, match="damaged"):
        solve(Track, steps=2000, out="a")


def test_an_exception_in_the_simulator_stops_it():
    with pytest.raises(ZeroDivisionError):
        solve(lambda: Faulty(at=700), steps=20_000)


def test_the_report_draws_the_race(cli):
    solution = solve("control:Track", steps=20_000, against="control:Line(mode='<b>')", out="a")
    assert cli("report", "a").code == 0
    page = Path("a/report.html").read_text()
    assert (page.count("<svg"), "The winner beats your rule" in page) == (3, True)  # the race, the lead, the action
    assert all(each.name in page for each in solution.candidates)


def test_a_folder_tells_rules_of_one_name_apart():
    pairs = [
        (functools.partial(line, slope=1.0), functools.partial(line, slope=2.0)),
        (Line(slope=1.0), Line(slope=2.0)),
        tuple(solve(Track, steps=1000, seed=seed).policy for seed in (0, 1)),
    ]
    for index, (rule, other) in enumerate(pairs):
        assert bits(solve(Track, steps=1000, against=rule, out=f"{index}")) == bits(
            solve(Track, steps=1000, against=rule, out=f"{index}")
        )
        with pytest.raises(upslope.UsageError, match="its against is"):
            solve(Track, steps=1000, against=other, out=f"{index}")


def test_a_rule_named_like_a_baseline_is_not_lost():
    def constant(obs):
        return exact(obs)

    solution = solve(Track, steps=10_000, against=constant)
    assert (list(solution.evaluation.against), solution.improved) == (["your constant", "constant", "random"], False)


def test_a_small_extension_keeps_the_verdict():
    first = solve(Track, steps=30_000, against=line, out="a")
    assert solve(Track, steps=30_500, against=line, out="a").evaluation == first.evaluation


def test_it_says_when_there_was_no_time_to_tune_the_rule(capsys):
    solution = solve(Slow, seconds=0.5, against=line, search="slope=0:4", progress=True)
    assert (solution.rule_settings, "NOT tuned" in capsys.readouterr().err) == ({"slope": 0.5}, True)


def test_one_round_shows_no_trend():
    assert solve(Track, steps=10_000, against=line).still_improving is None


def test_rollouts_shrink_to_fit_a_small_budget():
    solution = solve("Pendulum-v1", steps=3000)
    assert solution.steps <= 3000
    assert solution.evaluation


def test_several_agents_get_no_recipe_with_memory():
    spread = pytest.importorskip("mpe2.simple_spread_v4")
    solution = solve(lambda: spread.parallel_env(max_cycles=5), steps=ALL_ROUNDS // 2 + 25_000)
    assert {"ppo-wide", "ppo-exploring"} & {each.recipe for each in solution.candidates}
    assert not [each for each in solution.candidates if each.failure]
