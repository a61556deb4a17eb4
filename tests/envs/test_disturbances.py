"""vary, sensor_noise and delay."""

import re

import gymnasium
import numpy as np
import pandas
import pytest
from gymnasium import spaces
from rigs import Cart, Derived, Echo, calm
from scipy import stats
from toys import Gates, bits, resolved, train

import upslope
from upslope import A2C, ES, PPO, SAC, UsageError

ALL = {"vary": {"mass": (0.5, 3)}, "sensor_noise": [0.01, 0.05], "delay": (0, 3)}


def seen(env=Echo, episodes=200, **options):
    """(episode, step, feature): what a rule observes that sends 1, 2, 3 and so on."""
    rows = []

    def counting(obs):
        rows.append(np.array(obs))
        return [(len(rows) - 1) % 8 + 1]

    upslope.evaluate(counting, env, episodes, **options)
    return np.reshape(rows, (episodes, 8, -1))


def test_an_action_arrives_after_its_delay_and_before_that_the_one_nearest_zero():
    assert seen(episodes=2, delay=3)[:, 1:, 1].tolist() == [[0.5, 0.5, 0.5, 1, 2, 3, 4]] * 2


def test_each_episode_draws_its_delay_evenly():
    delays = 7 - seen(episodes=600, delay=(1, 3))[:, -1, 1]
    values, counts = np.unique(delays, return_counts=True)
    assert values.tolist() == [1, 2, 3]
    assert stats.chisquare(counts).pvalue > 0.001


def test_noise_is_gaussian_in_the_units_of_each_feature_and_leaves_the_plant_alone():
    errors = (seen(sensor_noise=[0.5, 0, 0.01]) - seen()).reshape(-1, 3)
    assert not errors[:, 1].any()
    assert min(stats.kstest(errors[:, j] / sigma, "norm").pvalue for j, sigma in ((0, 0.5), (2, 0.01))) > 0.001
    assert abs(np.corrcoef([errors[1:, 0], errors[:-1, 0], errors[1:, 2]])[0, 1:]).max() < 0.1
    assert upslope.evaluate(lambda obs: [2], Echo, 3, sensor_noise=5).returns == [16] * 3


def test_a_parameter_is_uniform_and_holds_for_an_episode():
    gains = seen(vary={"gain": (1, 3)})[..., 2]
    assert (gains == gains[:, :1]).all()
    assert stats.kstest(gains[:, 0], "uniform", (1, 2)).pvalue > 0.001


class Counted(Echo):
    def step(self, action):
        range(self.gain)
        return super().step(action)


def test_a_number_that_must_be_whole_is_drawn_whole():
    assert set(seen(Counted, 60, vary="gain=-1:2")[..., 2].ravel()) == {-1, 0, 1, 2}


def test_a_rule_gets_the_very_disturbances_of_a_policy():
    policy = train(Cart, steps=300, **ALL).policy
    result = upslope.evaluate(policy, Cart, 5, against={"rule": policy.session()}, **ALL)
    assert result.returns == result.against["rule"].returns
    assert result.returns != upslope.evaluate(policy, Cart, 5).returns


def test_noise_reaches_the_parts_of_a_dict_that_are_numbers():
    class Mixed(Echo):
        def __init__(self):
            super().__init__()
            self.observation_space = spaces.Dict(mode=spaces.Discrete(2), x=self.observation_space)

        def reset(self, **options):
            return {"mode": 1, "x": super().reset(**options)[0]}, {}

        def step(self, action):
            obs, *rest = super().step(action)
            return {"mode": 1, "x": obs}, *rest

    upslope.evaluate(lambda obs: [obs["mode"]], Mixed, 2, sensor_noise=[0, 0, 0, 0, 1], record="steps.csv")
    steps = pandas.read_csv("steps.csv")
    assert (steps["action"] == 1).all()
    assert steps.filter(like="observation.x").std().iloc[2] > 0.3
    with pytest.raises(UsageError, match=r"observation\['mode'\] is categorical.*0 for its places 0 to 1"):
        upslope.evaluate("random", Mixed, sensor_noise=0.1)


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_a_vector_environment_gets_the_same_noise_and_delay(mode):
    options, vector = ALL | {"vary": None}, gymnasium.vector.SyncVectorEnv([Cart] * 3, autoreset_mode=mode)
    assert upslope.evaluate(calm, vector, 7, **options).returns == upslope.evaluate(calm, Cart, 7, **options).returns
    assert train(vector, steps=600, **options).steps >= 600


PATHS = {
    "motor.gain": lambda env: env.motor.update(gain=2.0),
    "motor['gain']": lambda env: env.motor.update(gain=2.0),
    "slopes[1, 0]": lambda env: env.slopes.put(2, 2),
    "slopes[1][0]": lambda env: env.slopes.put(2, 2),
    "spring.rate": lambda env: setattr(env, "spring", type(env.spring)(2.0)),
    "brake.drag": lambda env: setattr(env, "brake", type(env.brake)(2.0)),
}


@pytest.mark.parametrize("path", PATHS)
def test_a_path_sets_what_a_user_would_by_hand(path):
    PATHS[path](by_hand := Cart())
    expected, instance = upslope.evaluate(calm, by_hand, 3).returns, Cart()
    assert upslope.evaluate(calm, instance, 3, vary={path: 2}).returns == expected
    assert upslope.evaluate(calm, instance, 3).returns == upslope.evaluate(calm, Cart, 3).returns != expected


def test_a_mujoco_model_takes_a_path():
    pytest.importorskip("mujoco")
    (by_hand := gymnasium.make("InvertedPendulum-v5")).unwrapped.model.body_mass[1] = 90
    result = upslope.evaluate("random", "InvertedPendulum-v5", 5, vary="model.body_mass[1]=90")
    assert result.lengths == upslope.evaluate("random", by_hand, 5).lengths


class HalfDerived(Derived):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward - self.load, *rest


class Restored(Cart):
    def __init__(self, load=0.0):
        super().__init__()
        self.load = self.first_load = load

    def reset(self, **options):
        self.load = self.first_load
        self.mass = 1 + self.load
        return super().reset(**options)


@pytest.mark.parametrize("env", [Derived, HalfDerived, Restored, lambda load=0.0: Derived(2 * load)])
def test_what_the_constructor_derives_from_goes_through_it(env):
    expected = upslope.evaluate(calm, env, 3, env_kwargs={"load": 2}).returns
    assert upslope.evaluate(calm, env, 3, vary={"load": 2}).returns == expected


def test_an_episode_that_is_made_anew_has_the_draw_that_an_attribute_would():
    expected = upslope.evaluate(calm, Cart, 6, vary={"mass": (1, 3)}).returns
    assert upslope.evaluate(calm, Derived, 6, vary={"load": (0, 2)}).returns == pytest.approx(expected, rel=1e-6)


def test_a_new_environment_gets_the_attributes_that_are_set_too():
    expected = upslope.evaluate(calm, Cart, 6, vary={"motor.gain": (1, 3), "mass": (1, 3)}).returns
    result = upslope.evaluate(calm, Derived, 6, vary={"motor.gain": (1, 3), "load": (0, 2)})
    assert result.returns == pytest.approx(expected, rel=1e-6)


def test_a_derived_value_that_random_play_never_meets_goes_through_the_constructor():
    class Guarded(Cart):
        def __init__(self, mass=1.0):
            super().__init__()
            self.mass, self.fastest = mass, 100 / mass

        def step(self, action):
            return *super().step(action)[:4], {"fastest": self.fastest}

    assert upslope.evaluate(calm, Guarded, 2, vary={"mass": 4}).info == {"fastest": 25}


def test_a_whole_argument_with_no_default_is_drawn_whole():
    def make(parts=None):
        (env := Echo()).gain = len(range(parts or 0))
        return env

    assert set(seen(make, 60, vary="parts=1:4")[..., 2].ravel()) == {1, 2, 3, 4}


class Days(Derived):
    """Each episode starts on the next day of its data."""

    day, unused = 0, 1.0

    def reset(self, **options):
        self.day += 1
        return super().reset(**options)[0] + self.day, {}


def test_a_number_of_a_config_that_the_constructor_reads_gets_a_warning(caplog):
    class Configured(Cart):
        def __init__(self):
            super().__init__()
            self.top_speed = self.motor["gain"] / self.brake.drag

    upslope.evaluate(calm, Configured, 2, vary={"motor.gain": 2, "brake.drag": 2, "spring.rate": 2})
    assert re.findall(r"__init__ reads (\S+),", caplog.text) == ["motor.gain", "brake.drag"]


def test_an_attribute_that_the_constructor_reads_too_gets_a_warning(caplog):
    upslope.evaluate("random", "CartPole-v1", 2, vary={"length": (0.3, 1)})
    assert "__init__ reads length" in caplog.text


class Shared(Cart):
    table = {"gain": 10.0}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.motor = self.table


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        (Cart, {"vary": "mas=1:3"}, "no attribute 'mas'.*Did you mean 'mass'"),
        (Cart, {"vary": "motor.gian=1:3"}, "no motor.gian.*Did you mean 'gain'"),
        (Cart, {"vary": "slopes[5, 0]=1:3"}, "out of bounds"),
        (Cart, {"vary": "slopes=1:3"}, r"one number, such as slopes\[0, 0\]"),
        (Cart, {"vary": "mass=3:1"}, "reversed: write 1:3"),
        (Cart, {"vary": "mass"}, "NAME=LOW:HIGH"),
        (Cart, {"vary": "mass=1:nan"}, "finite"),
        (Cart, {"vary": ["mass=1:2", "mass=2:3"]}, "two ranges"),
        (Cart, {"vary": "__class__.x=1:2"}, "expected an attribute"),
        (Cart, {"vary": "slopes[print(1)]=1:2"}, "expected an attribute"),
        (Cart, {"vary": "mass=1:2", "env_schedule": "mass=2"}, "both"),
        (lambda: Restored(), {"vary": "load=1:3"}, "vary: reset changes load"),
        (lambda: Derived(), {"vary": "load=1:3"}, "identical episodes.*--skip-check vary"),
        (lambda unused=0: Cart(), {"vary": "unused=1:3"}, "identical episodes"),
        (Days, {"vary": "load=1:3"}, "keeps something between episodes"),
        (Days, {"vary": "unused=1:3"}, "identical episodes"),
        (Cart, {"vary": "mass[{[]}]=1"}, "expected an attribute"),
        (Shared, {"vary": "motor.gain=1:3"}, "every copy of the environment shares the dict"),
        (gymnasium.vector.SyncVectorEnv([Cart]), {"vary": "mass=1:3"}, "vector environment"),
        (Cart, {"delay": "2:1"}, "reversed"),
        (Cart, {"delay": 0.5}, "delay"),
        (Cart, {"delay": 10**9}, "at most 1,000"),
        (Gates, {"delay": 1}, "action masks"),
        (Cart, {"sensor_noise": "0,05"}, "expected a finite number"),  # and not 0 and 5, for its two features
        (Cart, {"sensor_noise": -1}, "at least 0"),
        (Cart, {"sensor_noise": [1, 1, 1]}, "2 features, not 3"),
        ("FrozenLake-v1", {"sensor_noise": 0.1}, "categorical"),
    ],
)
def test_what_cannot_be_disturbed_is_refused(env, options, cause):
    with pytest.raises(UsageError, match=cause):
        train(env, steps=100, **options)
    assert Shared.table == {"gain": 10}


def test_a_run_is_evaluated_under_them_and_so_is_its_policy_later(caplog):
    run = train("rigs:Echo", steps=200, vary={"gain": (100, 300)}, delay=8, eval_episodes=20, out="a")
    assert 400 < min(run.evaluation.returns) < max(run.evaluation.returns) < 1200  # eight steps at rest, of 0.5
    assert upslope.evaluate("a", episodes=20).returns == run.evaluation.returns
    assert upslope.evaluate(run.policy, "rigs:Echo", 20).returns == run.evaluation.returns
    assert upslope.evaluate("a", episodes=2, vary=["none"]).returns == [4, 4]
    assert "Playing without" not in caplog.text
    assert upslope.evaluate(run.policy, Echo, 2, delay=8).returns == [4, 4]
    assert 'Playing without --vary "gain=100:300", which' in caplog.text


@pytest.mark.parametrize(
    ("flags", "memory"),
    [
        ({"delay": (0, 5)}, (7, True)),
        ({"vary": "mass=1:2"}, (4, True)),
        ({"rate_limit": 0.1}, (1, True)),
        ({"vary": "mass=2", "delay": 0, "sensor_noise": 1}, (1, False)),
        ({"delay": 1, "recurrent": 8}, (1, False)),
        ({"delay": 1, "frame_stack": 2}, (2, True)),
        ({"delay": 1, "no_preset": True}, (1, False)),
    ],
)
@pytest.mark.parametrize("env", ["Pendulum-v1", Cart])
def test_the_preset_adds_memory(env, flags, memory):
    settings = resolved(env, "ppo", flags).settings
    assert (settings.frame_stack, settings.observe_action) == memory


MEMORY = {"frame_stack": 3, "observe_action": True, "hidden": [8]}
LEARNERS = [
    PPO(n_envs=4, n_steps=16, n_epochs=1, **MEMORY),
    A2C(n_envs=4, hidden=[8], recurrent=4),
    ES(population=8, **MEMORY),
    SAC(n_envs=2, learning_starts=900, batch_size=8, **MEMORY),
]


@pytest.mark.slow
@pytest.mark.parametrize("settings", LEARNERS, ids=lambda each: each.name)
def test_the_weights_are_the_same_compiled_with_workers_and_after_a_pause(settings):
    vary = {"mass": (0.5, 3), "motor.gain": (8, 12), "slopes[1, 0]": (-1, 1), "spring.rate": (0, 1)}
    vary["brake.drag"] = 0.1, 1
    options = ALL | {"vary": vary, "rate_limit": 0.2, "steps": 1500}
    expected = bits(train(Cart, settings, env_backend="gymnasium", **options))
    assert bits(train(Cart, settings, env_backend="native", **options)) == expected
    assert bits(train("rigs:Cart", settings, env_backend="gymnasium", workers=2, **options)) == expected
    for backend in ("native", "gymnasium"):
        train("rigs:Cart", settings, env_backend=backend, out=backend, on_iteration=lambda r: r.steps > 700, **options)
        assert bits(upslope.resume(backend, progress=False)) == expected


@pytest.mark.slow
def test_they_are_the_same_where_each_episode_is_made_anew():
    options = {"vary": "load=0:2", "steps": 1500}
    expected = bits(train(Derived, LEARNERS[0], **options))
    train("rigs:Derived", LEARNERS[0], workers=2, out="a", on_iteration=lambda run: run.steps > 700, **options)
    assert bits(upslope.resume("a", progress=False)) == expected
    with pytest.raises(UsageError, match="pass load to the constructor"):
        train(Derived, env_backend="native", **options)


def _reset(state, params, rng):
    state[0] = 5 * params.gain


def _step(state, action, params, rng):
    state[0] += params.gain * action[0]
    state[1] += params.gain
    return -abs(state[0]), state[1] > 2


def _observe(state, obs, params):
    obs[0] = state[0]


@pytest.mark.slow
def test_a_native_env_is_disturbed_as_its_python_form_is():
    """Its episodes end at different steps, so some rows are reset while others go on."""
    box, options = spaces.Box(-9, 9, (1,)), {"vary": "gain=0.1:0.3", "sensor_noise": 0.1, "delay": (0, 2), "steps": 900}
    env = upslope.NativeEnv(
        _reset, _step, _observe, state_size=2, params={"gain": 1}, observation_space=box, action_space=box
    )
    native, python = (train(env, LEARNERS[0], env_backend=each, **options) for each in ("native", "gymnasium"))
    assert native.policy.weights == pytest.approx(python.policy.weights, abs=1e-4)


@pytest.mark.slow
def test_a_rule_is_tuned_under_them():
    def rule(obs, gain=9.0):
        return [np.clip(-gain * (obs[0] + 0.4 * obs[1]), -1, 1)]

    options = {"search": {"gain": (0.1, 9)}, "trials": 15, "eval_episodes": 5, "workers": 1, "progress": False}
    assert upslope.tune(Cart, rule, delay=3, **options).settings["gain"] < 1.5
    assert upslope.tune(Cart, rule, **options).settings["gain"] > 1.5
