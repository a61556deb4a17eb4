"""Each controller is measured on the right data, with the preprocessing that it learned under."""

import shutil
from functools import partial
from pathlib import Path

import gymnasium
import pytest
import stable_baselines3
from plants import Double, Flat, Flip, Guess
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from toys import train

import upslope
from upslope import UsageError

evaluate = partial(upslope.evaluate, episodes=10)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    for name, wrapper in {"plain": None, "flip": "plants:Flip", "double": "plants:Double"}.items():
        train("plants:Guess", steps=1500, wrapper=wrapper, out=root / name)
    return root


@pytest.fixture
def runs(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("policy", ["a", "a/policy.safetensors"])
@pytest.mark.parametrize(
    ("held_out", "expected"),
    [({"eval_env_kwargs": {"pay": 2}}, 2 * 7), ({"eval_env": "Flat-v0", "eval_env_kwargs": {"pay": 2}}, 2 * 5)],
)
def test_eval_plays_the_runs_evaluation_environment(policy, held_out, expected):
    run = train("Flat-v0", steps=64, env_kwargs={"pay": 10, "length": 7}, eval_episodes=2, out="a", **held_out)
    assert evaluate(policy).mean_return == run.mean_return == expected
    assert evaluate(policy, env_kwargs={"pay": 10, "length": 7}).mean_return == 70


def test_a_held_out_environment_that_was_an_object_is_asked_for():
    train("Flat-v0", steps=64, eval_env=partial(Flat, pay=3), out="a")
    with pytest.raises(UsageError, match="evaluated on an environment given as a Python object"):
        evaluate("a")
    assert evaluate("a", "Flat-v0").mean_return == 5


@pytest.mark.parametrize(("first", "rival"), [("plain", "flip"), ("flip", "plain")])
def test_a_rival_plays_under_its_own_wrappers(runs, first, rival, caplog):
    result = evaluate(first, against=[rival], record="steps.csv")
    assert (result.mean_return, result.against[rival].mean_return) == (5, 5)
    assert "began differently" not in caplog.text


def test_a_wrapper_that_is_named_again_is_not_forced_on_a_rival(runs):
    result = evaluate("flip/policy.safetensors", "plants:Guess", wrapper="plants:Flip", against=["plain"])
    assert (result.mean_return, result.against["plain"].mean_return) == (5, 5)


@pytest.mark.parametrize(
    ("rival", "cause"), [("double", "may change the rewards"), ("flip/policy.safetensors", "name its run folder")]
)
def test_a_rival_that_cannot_be_played_as_it_was_trained_is_refused(runs, rival, cause):
    with pytest.raises(UsageError, match=cause):
        evaluate("plain", against=[rival])
    assert evaluate("plain", against=[rival], skip_check="observation").mean_return == 5


def test_wrappers_that_were_objects_are_missed_too(runs):
    plain, flip = upslope.load("plain"), train(Guess, steps=1500, wrapper=[Flip]).policy
    inside = train(lambda: Flip(Guess()), steps=64).policy
    for first, rivals in ((flip, None), (plain, [flip]), (plain, [inside])):
        with pytest.raises(UsageError, match="trained with the wrapper Flip"):
            evaluate(first, Guess, against=rivals)
    with pytest.raises(UsageError, match="trained without the wrapper Flip"):
        evaluate(inside, lambda: Flip(Guess()), against=[plain])
    assert evaluate(flip, Guess, wrapper=[Flip]).mean_return == evaluate(flip, lambda: Flip(Guess())).mean_return == 5


def test_a_teacher_is_asked_under_its_own_wrappers_or_not_at_all(runs):
    options = {"steps": 100, "updates": 100, "eval_episodes": 10, "progress": False}
    with pytest.raises(UsageError, match="add it with --wrapper"):
        upslope.imitate("flip", "plants:Guess", **options)
    with pytest.raises(UsageError, match="trained without the wrapper Flip"):
        upslope.imitate("plain", "plants:Guess", wrapper="plants:Flip", **options)
    assert upslope.imitate("flip", "plants:Guess", wrapper="plants:Flip", **options).metrics["teacher_return"] == 5


def above_the_mean(env):
    """An SB3 model that is set by hand to take action 1 where what it is shown is positive."""
    model = stable_baselines3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(128)
    for layer in model.policy.modules():
        if hasattr(layer, "weight"):
            layer.weight.data.fill_(0.1), layer.bias.data.zero_()
    model.policy.action_net.weight.data[0] *= -1
    return model


def test_an_sb3_model_sees_through_its_vec_normalize():
    hot = partial(Guess, offset=350)
    model = above_the_mean(VecNormalize(DummyVecEnv([hot])))
    assert evaluate(model, hot).mean_return == evaluate(model.predict, hot).mean_return == 5
    assert upslope.imitate(model, hot, steps=100, updates=100, progress=False).metrics["teacher_return"] == 5
    model.save("model.zip")
    with pytest.raises(UsageError, match="inside a VecNormalize"):
        evaluate(stable_baselines3.PPO.load("model.zip"), hot)


def test_other_preprocessing_of_an_sb3_model_is_refused():
    with pytest.raises(UsageError, match="VecFrameStack"):
        evaluate(above_the_mean(VecFrameStack(DummyVecEnv([Guess]), 2)), Guess)
    with pytest.raises(UsageError, match="trained with the wrapper Flip"):
        evaluate(above_the_mean(DummyVecEnv([lambda: Flip(Guess())])), Guess)


@pytest.mark.parametrize(
    "command", [["export", "plain", "p.c"], ["eval", "plain", "--episodes", 1], ["resume", "plain"]]
)
def test_a_folder_runs_no_code_that_its_network_does_not_need(runs, cli, command):
    Path("extra.py").write_text("open('ran', 'w').close()\nNet = None\n")
    Path("plain/config.toml").write_text('model = "extra.py:Net"\n' + Path("plain/config.toml").read_text())
    assert cli(*command).code == (2 if command[0] == "resume" else 0)
    assert not Path("ran").exists()


def test_eval_alone_shows_the_info_figures(runs, cli):
    assert ["info/cost", "2.5"] in map(str.split, cli("eval", "plain").out.splitlines())


class Scale(gymnasium.Wrapper):
    def __init__(self, env, by=-1):
        super().__init__(env)
        self.by = by

    def step(self, action):
        obs, *rest = self.env.step(action)
        return self.by * obs, *rest


class Swap(gymnasium.Wrapper):
    def step(self, action):
        action = 1 - action
        return super().step(action)


class InPlace(gymnasium.Wrapper):
    def reset(self, **options):
        obs, info = self.env.reset(**options)
        obs[0] = 0
        return obs, info


class Logging(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        info["seen"] = float(obs[0])
        return obs, reward - 1, terminated, truncated, info


class Shaping(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result[0], result[1] + 1, *result[2:]


@pytest.mark.parametrize("wrap", [Flip, Scale, Swap, InPlace])
def test_a_wrapper_inside_a_factory_is_missed_by_eval_and_init(wrap):
    policy = train(lambda: wrap(Guess()), steps=64).policy
    for call in (partial(evaluate, policy, Guess), partial(train, Guess, steps=64, init=policy)):
        with pytest.raises(UsageError, match=f"trained with the wrapper {wrap.__name__}"):
            call()
        call(skip_check="observation")


@pytest.mark.parametrize("wrap", [Logging, Shaping, Monitor, gymnasium.wrappers.RecordEpisodeStatistics, Double])
def test_a_wrapper_that_leaves_observations_and_actions_alone_is_not(wrap):
    assert train(lambda: wrap(Guess()), steps=64).policy.origin.preprocessing == []


def test_a_rival_is_not_played_under_other_numbers():
    ours, theirs = (train(lambda by=by: Scale(Guess(), by), steps=64).policy for by in (1, -1))
    with pytest.raises(UsageError, match=r"Scale\(by=-1\)"):
        evaluate(ours, lambda: Scale(Guess(), 1), against=[theirs])
    assert len(evaluate(ours, lambda: Scale(Guess(), 2)).returns) == 10


def test_changing_one_argument_keeps_the_held_out_data():
    Path("sim.py").write_text("from plants import Flat\n")
    train("sim.py:Flat", steps=64, eval_env_kwargs={"pay": 2, "db_url": "test"}, eval_episodes=2, out="a")
    assert evaluate("a", env_kwargs={"length": 7}).mean_return == 2 * 7
    assert evaluate("a", f"{Path('sim.py').resolve()}:Flat").mean_return == 2 * 5
    with pytest.raises(UsageError, match="evaluated with eval_env_kwargs that its file does not hold"):
        evaluate("a/policy.safetensors", "sim.py:Flat")
