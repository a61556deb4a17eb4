import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from toys import Toy, bits, small, train, untimed, workers

import upslope
from upslope.schedules import Linear

SEEN = spaces.Box(-np.inf, np.inf, (2,), np.float32)


class Cart(Toy):
    """Pays its mass at each of ten steps, and shows it."""

    observation_space = SEEN

    def __init__(self, mass=7):
        self.mass, self.wheels, self.label = mass, 4, "cart"

    def start(self):
        self.at_start, self.x = self.mass, 0.0
        return np.float32([self.x, self.mass])

    def advance(self, action):
        self.x += self.np_random.normal() + action * self.mass
        info = {"first": self.at_start, "last": self.mass, "wheels": len(range(self.wheels))}
        return np.float32([self.x, self.mass]), self.mass, False, self.t == 10, info


def reset(state, params, rng):
    state[0] = params.mass


def step(state, action, params, rng):
    state[-1] += rng.normal() + action * params.mass
    return params.mass, False


def observe(state, obs, params):
    obs[0], obs[1] = state[-1], params.mass


def native():
    info = {"first": lambda state, params: state[0], "last": lambda state, params: params.mass}
    info["wheels"] = lambda state, params: len(range(params.wheels))
    spaces_ = {"observation_space": SEEN, "action_space": spaces.Discrete(2)}
    params = {"wheels": 4, "mass": 7}
    return upslope.NativeEnv(
        reset, step, observe, state_size=2, params=params, max_episode_steps=10, info=info, **spaces_
    )


SCHEDULES = ["mass=linear:1:3", "wheels=piecewise:0=2,100=3"]
FORMS = {"python": (Cart, "auto"), "native": (native, "native"), "native as python": (native, "gymnasium")}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_an_episode_keeps_the_value_of_the_step_that_it_began_at(form):
    env, backend = FORMS[form]
    options = {"steps": 200, "eval_episodes": 2, "eval_every": 50, "env_backend": backend}
    run = train(env, upslope.A2C(n_envs=1, n_steps=4), env_schedule=SCHEDULES, **options)
    assert [row["env/mass"] for row in run.history] == pytest.approx([1 + step / 100 for step in range(0, 200, 4)])
    ended = [row for row in run.history if "episode_return" in row]
    began = [0, *(4 * ((10 * episode - 1) // 4) for episode in range(1, 20))]  # the start of the rollout that reset it
    for name, times in {"info/first": 1, "info/last": 1, "episode_return": 10}.items():
        assert [row[name] for row in ended] == pytest.approx([times * (1 + step / 100) for step in began])
    assert [row["info/wheels"] for row in ended] == [2 + (step >= 100) for step in began]
    assert {row["eval_return"] for row in run.history if "eval_return" in row} == {30}


@pytest.mark.slow
@pytest.mark.parametrize("env", [Cart, native])
def test_evolution_strategies_follow_it(env):
    run = train(env, upslope.ES(population=10), steps=500, env_schedule={"mass": Linear(1, 3)})
    assert [row["episode_return"] for row in run.history] == pytest.approx([10, 14, 18, 22, 26])


@pytest.mark.slow
@pytest.mark.parametrize(("env", "algorithm"), [(Cart, "ppo"), (native, "a2c"), (native, "es")])
def test_workers_and_resume_keep_the_bits(env, algorithm, caplog):
    def upset(run):
        if run.metrics["iterations"] == 3 and algorithm == "ppo":
            workers()[1].kill()
        return run.metrics["iterations"] == 6

    whole = small(env, algorithm, env_schedule=SCHEDULES)
    small(env, algorithm, env_schedule=SCHEDULES, workers=2, on_iteration=upset, out="a")
    resumed = upslope.resume("a", env=env, progress=False)
    assert bits(resumed) == bits(whole) != bits(small(env, algorithm))
    assert untimed(resumed.history) == untimed(whole.history)
    assert "could not restore" not in caplog.text


def test_eval_takes_the_end_value(cli):
    words = "--steps", 100, "--env-schedule", "g=cosine:5:1", "--out", "a", "--json"
    assert cli("train", "a2c", "Pendulum-v1", *words).json["env_backend"] == "gymnasium"
    policy = upslope.load("a")
    light = upslope.evaluate(policy, lambda: gymnasium.make("Pendulum-v1", g=1), 2)
    assert cli("eval", "a", "--episodes", 2, "--json").json["returns"] == light.returns
    assert upslope.evaluate(policy, episodes=2) == light
    usual = upslope.evaluate(policy, lambda: gymnasium.make("Pendulum-v1"), 2)
    assert upslope.evaluate(policy, episodes=2, env_schedule="g=10") == usual != light


def test_evaluation_may_be_given_another_value():
    options = {"steps": 40, "eval_episodes": 1, "env_schedule": SCHEDULES}
    assert train(Cart, "a2c", eval_env_kwargs={"mass": 5}, **options).mean_return == 50
    assert train(Cart(), "a2c", **options).mean_return == 30


@pytest.mark.parametrize(
    ("env", "options", "said"),
    [
        (Cart, {"env_schedule": "mas=1"}, "no attribute 'mas'.*Did you mean 'mass'"),
        (native, {"env_schedule": "state=1"}, "no parameter 'state'.*wheels, mass"),
        (Cart, {"env_schedule": "label=1"}, "one number"),
        (Cart, {"env_schedule": "mass"}, "NAME=SCHEDULE"),
        (Cart, {"env_schedule": "mass=linear:1:nan"}, "finite"),
        (Cart, {"env_schedule": "mass=liner:1"}, "Did you mean 'linear'"),
        (Cart, {"env_schedule": ["mass=1", "mass=2"]}, "two schedules"),
        (Cart, {"env_schedule": {"mass": lambda step: 1}}, "cannot be saved"),
        (lambda: gymnasium.vector.SyncVectorEnv([Cart]), {"env_schedule": "mass=1"}, "vector environment"),
        (type("Resetting", (Cart,), {"t": 0}), {"env_schedule": "t=2"}, "reset changes t"),
        (type("Fixed", (Cart,), {"g": property(lambda self: 1)}), {"env_schedule": "g=2"}, "no setter"),
    ],
)
def test_what_cannot_be_scheduled(env, options, said):
    with pytest.raises(upslope.UsageError, match=said):
        train(env, "a2c", steps=10, **options)
