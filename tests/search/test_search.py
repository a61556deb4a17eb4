import dataclasses
import shutil
import tomllib
from pathlib import Path

import gymnasium
import optuna
import pytest
from searching import POOR, flags, in_this_process, journal, tune
from toys import Aim, Constant, Faulty, Sign, Walk, bits, train

import upslope
from upslope.envs.native import compiled_class
from upslope.registry import ALGORITHMS
from upslope.search import runner, trial
from upslope.search.plan import Plan
from upslope.training.presets import _presets
from upslope.workers.server import WorkerLostError


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    in_this_process(monkeypatch)


@pytest.mark.slow
def test_it_finds_a_rate_and_its_config_trains_the_same_policy(cli):
    result = cli("tune", "a2c", "toys:Aim", *flags(POOR), "--trials", 8, "--workers", 1, "--out", "a", "--json")
    assert result.code == 0
    assert "is better than the preset" in result.err
    verdict, runs = result.json["verdict"], journal("a")
    assert verdict["preset_return"] == pytest.approx(-(1.5**2), abs=0.1)  # untrained, it aims at the middle
    assert 0 < verdict["low"] < verdict["mean_return"] - verdict["preset_return"] < verdict["high"]
    assert 3e-3 <= result.json["settings"]["learning_rate"] <= 3e-2

    seeds = {stage: [run["seed"] for run in runs if run["stage"] == stage] for stage in ("trial", "race", "verdict")}
    assert len(set(seeds["trial"])) == 8
    assert len(set().union(*seeds.values())) == 8 + 2 + verdict["seeds"]
    best_two = sorted(runs[1:8], key=lambda run: -run["score"])[:2]
    assert {run["trial"] for run in runs if run["stage"] == "race"} == {run["trial"] for run in best_two}

    best = max(run["score"] for run in runs if run["trial"] == verdict["trial"])
    assert cli("eval", "a", "--episodes", 2, "--json").json["mean_return"] == best
    assert cli("train", "a2c", "toys:Aim", "--config", "a/best.toml", "--out", "b").code == 0
    assert upslope.load("b").weights.tobytes() == upslope.load("a").weights.tobytes()

    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("a/search.jsonl"))
    assert optuna.load_study(study_name=None, storage=storage).trials[1].params == runs[1]["values"]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_where_settings_cannot_matter_it_keeps_the_preset(algorithm, capsys):
    def make():
        env = Constant()
        env.action_space = gymnasium.spaces.Box(-1, 1, (1,)) if algorithm == "sac" else env.action_space
        return env

    study = tune(lambda: make(), algorithm, steps=60, hidden=[4], out="a", progress=True)
    assert not study.improved
    assert "The preset is kept" in capsys.readouterr().err
    assert [(each.failure, each.score) for each in study.trials] == [(None, 3)] * 3
    seed = tomllib.loads(Path("a/best.toml").read_text())["seed"]
    plain = upslope.train(make, algorithm, steps=60, hidden=[4], seed=seed, progress=False)
    assert study.settings == plain.settings
    assert bits(study) == bits(plain) == bits(train(make, algorithm, config="a/best.toml"))


@pytest.mark.slow
def test_what_is_given_is_held_and_a_range_is_added():
    study = tune(Sign, "ppo", steps=50, gae_lambda=0.5, search=["gamma=0.8:0.9", "hidden=4,5-6"], trials=4)
    first, *others = (each.values for each in study.trials)
    assert (first["gamma"], first["hidden"]) == (0.998, (64, 64))
    assert all(0.8 <= values["gamma"] <= 0.9 and values["hidden"] in [(4,), (5, 6)] for values in others)
    assert {"learning_rate", "n_epochs"} <= set(first)
    assert not {"gae_lambda", "horizon", "log_std_init"} & set(first)  # held; would lower gamma; no continuous actions
    assert study.settings.gae_lambda == 0.5

    exact = tune(Sign, upslope.A2C(gamma=0.7), no_preset=True, steps=50, trials=2)
    assert "gamma" not in exact.trials[1].values
    assert exact.trials[0].values["learning_rate"] == 7e-4


@pytest.mark.slow
def test_it_scores_on_the_evaluation_environment():
    study = tune(Constant, steps=50, eval_env=lambda: Constant(length=4, reward=10.0))
    assert {each.score for each in study.trials} == {study.verdict.mean_return} == {40}


@pytest.mark.slow
def test_the_verdict_plays_episodes_that_the_search_never_saw():
    class Lottery(Constant):
        def advance(self, action):
            return self.start(), self.np_random.random(), True, False, {}

    tune(Lottery, steps=50, eval_episodes=1, out="a")
    assert len({run["score"] for run in journal("a")}) == 1
    pairs = [run["unseen"] for run in journal("a") if run["stage"] == "verdict"]
    assert pairs[::2] == pairs[1::2]
    assert len({*pairs, journal("a")[0]["score"]}) == 7


@pytest.mark.parametrize(
    ("algorithm", "options", "said"),
    [
        ("a2c", {"optimizer": "sgd", "max_grad_norm": None, "search": {"learning_rate": [1e38, 1e39]}}, "diverged"),
        ("a2c", {"search": {"n_steps": [10**13, 10**14]}}, "memory"),
        ("es", {"search": {"population": [5, 7]}}, "must be even"),
    ],
)
def test_a_trial_that_cannot_train_scores_worst(algorithm, options, said):
    study = tune(Aim, algorithm, steps=200, **options)
    assert [said in (each.failure or "") for each in study.trials] == [False, True, True]
    assert (study.improved, study.verdict, study.stop_reason) == (False, None, "finished")


@pytest.mark.slow
def test_a_preset_that_diverges_is_replaced():
    wild = {"optimizer": "sgd", "max_grad_norm": None, "learning_rate": 1e39}
    assert tune(Aim, **POOR | wild).improved
    with pytest.raises(upslope.RunError, match="diverged"):
        tune(Aim, **POOR | wild | {"search": {"gamma": "0.5:0.9"}})


@pytest.mark.slow
def test_an_exception_in_the_environment_stops_it(cli):
    result = cli("tune", "a2c", "toys:Faulty", "--steps", 2000, "--workers", 1)
    assert result.code == 1
    assert 'raise ZeroDivisionError("the simulator broke")' in result.err
    with pytest.raises(upslope.RunError):
        tune(lambda: Faulty("obs"), steps=2000)


@pytest.mark.slow
def test_a_class_is_compiled_once_in_a_worker(monkeypatch):
    translated, translate = [], compiled_class.translate
    monkeypatch.setattr(compiled_class, "translate", lambda env, *more: translated.append(env) or translate(env, *more))
    study = tune(Walk, steps=200, env_backend="native", out="a")
    assert len(translated) == 2  # and once to check the input
    assert bits(study) == bits(train(Walk, "a2c", config="a/best.toml"))


@pytest.mark.slow
def test_it_goes_on_from_a_policy_as_train_does():
    train(Aim, "a2c", steps=200, log_std_init=-3, hidden=[4], out="first")
    study = tune("toys:Aim", steps=80, init="first", search={"n_steps": [10**13, 10**14]}, out="a")
    plain = train(Aim, "a2c", steps=80, init="first", seed=study.trials[0].seed)
    assert bits(study) == bits(plain) == bits(train(Aim, "a2c", config="a/best.toml"))
    assert study.policy.origin.env == "toys:Aim"
    with pytest.raises(upslope.UsageError, match="the init policy decides"):
        tune(Aim, init="first", search="hidden=4,8")
    assert "log_std_init" in Plan(Aim, "a2c", {"init": "first", "search": "log_std_init=-3:-1"}).ranges


@pytest.mark.slow
def test_it_tunes_a_model_of_ones_own():
    model = "toy_models:Shared"
    options = {"steps": 40, "model": model, "out": "a", "trials": 2}
    assert bits(tune(Aim, **options)) == bits(tune(Aim, **options)) == bits(train(Aim, "a2c", config="a/best.toml"))
    with pytest.raises(upslope.UsageError, match=r"hidden cannot be searched.*your own model"):
        tune(Aim, model=model, search="hidden=4,8")


@pytest.mark.slow
def test_the_time_bounds_it(monkeypatch):
    """On a clock by which each run takes a second."""
    now, run = [0.0], trial._attempt
    monkeypatch.setattr(trial, "_attempt", lambda *args: now.append(now[-1] + 1) or run(*args))
    monkeypatch.setattr(trial, "clock", lambda: now[-1])
    monkeypatch.setattr(runner, "monotonic", lambda: now[-1])

    study = tune(Aim, **POOR, trials=None, tune_seconds=32, out="a")
    assert study.improved
    assert 5 < len(study.trials) < study.runs <= 32
    before = len(now)
    assert tune(Aim, **POOR, trials=None, tune_seconds=32, out="a").settings == study.settings
    assert len(now) == before

    hurried = tune(Aim, **POOR, trials=None, tune_seconds=0.5)
    assert (hurried.verdict, hurried.settings.learning_rate) == (None, 1e-7)
    assert hurried.policy
    assert hurried.runs < 6


@pytest.mark.slow
def test_a_finished_search_is_left_alone_or_extended():
    first = tune(Aim, **POOR, out="a")
    before = {path: path.read_bytes() for path in Path("a").iterdir()}
    again = tune(Aim, **POOR, out="a")
    assert (dataclasses.replace(again, policy=first.policy), bits(again)) == (first, bits(first))
    assert {path: path.read_bytes() for path in Path("a").iterdir()} == before

    earlier = journal("a")
    more = tune(Aim, **POOR, out="a", trials=5)
    assert more.trials[:3] == first.trials
    assert len(more.trials) == 5
    assert not {run["seed"] for run in earlier} & {run["seed"] for run in journal("a")[len(earlier) :]}
    with pytest.raises(upslope.UsageError, match="its steps is 400, not 500"):
        tune(Aim, **POOR | {"steps": 500}, out="a")


@pytest.mark.parametrize("name", ["best.toml", "policy.safetensors", "search.jsonl"])
def test_a_file_that_it_did_not_write_is_left_alone(name):
    Path("a").mkdir()
    Path("a", name).write_text("mine")
    with pytest.raises(upslope.UsageError, match=name):
        tune(Sign, steps=50, out="a")
    assert Path("a", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--search gama=0.9:0.99", "Did you mean 'gamma'"),
        ("--search sigma=0.1:1", "setting of es"),
        ("--search steps=10:100", "belongs to the run"),
        ("--search gamma", "NAME=RANGE"),
        ("--search gamma=0.1:0.2 --search gamma=0.3:0.4", "two ranges"),
        ("--search max-episode-steps=5:9", "do not compare"),
        ("--trials 1", "at least 2"),
        ("--trials 1e9", "at most"),
        ("--tune-seconds 0", "above 0"),
        ("--eval-episodes 0", "at least 1"),
        ("--workers 1e9", "lower workers"),
        ("--config limits.toml", "tune_seconds"),
        ("--hidden 1e9 1e9", "memory"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(cli, words, said):
    Path("limits.toml").write_text("max_seconds = 5")
    result = cli("tune", "a2c", "CartPole-v1", *words.split())
    assert (result.code, said in result.err) == (2, True)
    assert not Path("runs").exists()


def test_with_every_setting_held_there_is_nothing_to_search():
    train(Sign, "a2c", steps=40, no_preset=True, eval_episodes=1, out="a")
    with pytest.raises(upslope.UsageError, match="--search"):
        tune(Sign, config="a/config.toml")


def test_the_ranges_reach_every_tuned_preset():
    for env, algorithms in _presets().items():
        for algorithm in algorithms if env.startswith(("CartPole", "Pendulum", "MountainCar", "Acrobot")) else ():
            plan = Plan(env, algorithm, {})
            for name, each in plan.ranges.items():
                value = -1 if plan.first[name] == "auto" else plan.first[name]  # SAC's entropy, with one action
                assert not value or each.at(each.place(value)) == pytest.approx(value, rel=0.05), (env, algorithm, name)


@pytest.mark.slow
def test_a_lost_worker_is_replaced_a_few_times(monkeypatch, caplog):
    fates, attempt = ["lost", "fine", "lost", "lost"], trial._attempt

    def fragile(*args):
        if fates and fates.pop(0) == "lost":
            raise WorkerLostError("died with code -9")
        return attempt(*args)

    monkeypatch.setattr(trial, "_attempt", fragile)
    study = tune(Sign, steps=40, max_restarts=1)
    assert [each.failure for each in study.trials] == [None, "its worker died with code -9", None]
    assert "Replacing it" in caplog.text
    fates += ["lost", "lost"]
    with pytest.raises(upslope.RunError, match="after 1 restarts"):
        tune(Sign, steps=40, max_restarts=1)


@pytest.mark.slow
def test_a_stored_search_opens_and_goes_on():
    """Never regenerate the fixture."""
    shutil.copytree(Path(__file__).parents[1] / "fixtures/search1", "a")
    options = POOR | {"n_steps": 5, "gamma": 0.99, "gae_lambda": 1, "ent_coef": 0, "log_std_init": -1, "out": "a"}
    study, runs = tune("toys:Aim", **options, trials=2), journal("a")
    assert (study.improved, study.runs, len(runs)) == (True, 14, 14)
    assert study.settings.learning_rate == tomllib.loads(Path("a/best.toml").read_text())["learning_rate"]
    assert tune("toys:Aim", **options, trials=3).trials[:2] == study.trials


@pytest.mark.slow
def test_it_starts_from_a_zoo_file_with_a_wrapper_that_has_arguments():
    Path("zoo.yml").write_text("Pendulum-v1:\n  n_timesteps: 40\n  policy_kwargs: dict(log_std_init=-1)\n")
    options = {"config": "zoo.yml", "wrapper": "gymnasium.wrappers.ClipReward(min_reward=1)", "max_episode_steps": 5}
    study = tune("Pendulum-v1", **options, trials=2, out="a")
    assert {each.score for each in study.trials} == {5}
    assert study.settings.log_std_init == pytest.approx(-1.6931)  # half of the action's range is 2
    seed = tomllib.loads(Path("a/best.toml").read_text())["seed"]
    assert bits(study) == bits(train("Pendulum-v1", "a2c", **options, seed=seed))
