"""Environments that draw from generators which `reset`'s seed does not reach."""

import random
import sys
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from plants import Flat
from scipy import stats
from toys import Constant, Toy, bits, one, small, train

import upslope
from upslope import A2C, UsageError
from upslope.envs.checks import randomness
from upslope.envs.generator_state import global_generators

MODULE_RNG = np.random.default_rng(0)


def drawing(draw):
    class Drawing(Toy):
        """Action 1 draws twice, so two controllers leave a generator in different states."""

        observation_space, action_space = spaces.Box(-9, 9), spaces.Discrete(2)

        def __init__(self):
            self.own, self.legacy, self.pythons = np.random.default_rng(), np.random.RandomState(1), random.Random()

        def start(self):
            self.first = float(draw(self))
            return one(self.first)

        def advance(self, action):
            seen = sum(float(draw(self)) for _ in range(1 + action))
            return one(seen / 2), self.first, self.t == 11, False, {}

    return Drawing


def sample(env):
    return env.action_space.sample()


DRAWS = {
    "np.random": lambda env: np.random.normal(),
    "random": lambda env: random.gauss(0, 1),
    "torch": lambda env: sys.modules["torch"].rand(1).item(),
    "scipy": lambda env: stats.norm.rvs(),
    "its own": lambda env: env.own.random() + env.legacy.rand() + env.pythons.random(),
    "a module's": lambda env: MODULE_RNG.random(),
    "a space's": sample,
}


def test_a_spaces_generator_is_followed_only_if_the_class_may_draw_from_it():
    class Idle(Toy):
        action_space = spaces.Discrete(2, seed=0)

        def start(self):
            return one(self.np_random.random())

    class Direct(Idle):
        def start(self):
            return one(self.action_space.np_random.random())

    followed = [Idle.action_space.np_random in randomness.held_by(kind()).values() for kind in (Idle, Direct)]
    assert followed == [False, True]


def global_states():
    torch = sys.modules.get("torch")
    states = np.random.get_state(legacy=False), random.getstate(), MODULE_RNG.bit_generator.state
    return str(states), torch and torch.get_rng_state().tolist()


@pytest.mark.slow
@pytest.mark.parametrize("source", DRAWS)
def test_a_seed_repeats_and_the_users_generators_stay_as_they_were(source, caplog):
    if source == "torch":
        pytest.importorskip("torch").rand(1)
    np.random.normal()  # which leaves a second one cached
    env, before = drawing(DRAWS[source]), global_states()
    first = train(env, A2C(n_envs=2), steps=400, eval_episodes=2, eval_every=100)
    assert global_states() == before
    DRAWS[source](env())
    assert bits(train(env, A2C(n_envs=2), steps=400)) == bits(first)
    assert bits(train(env, A2C(n_envs=2), steps=400, seed=1))["obs_stats"] != bits(first)["obs_stats"]
    assert caplog.messages == []


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize("source", ["np.random", "its own", "a module's"])
def test_two_controllers_get_the_same_episodes(source, vector):
    env = partial(SyncVectorEnv, [drawing(DRAWS[source])] * 2) if vector else drawing(DRAWS[source])
    result = upslope.evaluate(lambda obs: 0, env, 6, against={"other": lambda obs: 1})
    assert result.returns == result.against["other"].returns
    assert len(set(result.returns)) == 6


class Rare(Toy):
    """Draws as it is made, and then in one step of some hundreds, long after the first steps."""

    observation_space = spaces.Box(-9, 9)

    def __init__(self):
        self.level = np.random.rand()

    def advance(self, action):
        shock = random.random() + np.random.rand() if self.np_random.random() < 0.004 else 0
        return one(self.level + shock), shock * action, self.t == 40, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "es"])
def test_workers_and_a_pause_change_nothing(algorithm, caplog):
    small(Rare, algorithm, out="a", workers=2, on_iteration=lambda run: run.steps >= 1500)
    assert bits(upslope.resume("a", env=Rare, progress=False)) == bits(small(Rare, algorithm))
    assert "could not restore" not in caplog.text


def test_copies_that_draw_as_they_are_made_still_differ():
    levels = []
    train(lambda: levels.append(np.random.rand()) or Constant(), A2C(n_envs=4), steps=1)
    assert len(set(levels)) == 4


@pytest.mark.parametrize("module", [np.random, random])
def test_one_that_seeds_a_global_generator_itself_keeps_its_stream(module):
    class Seeding(Toy):
        def start(self):
            module.seed(7)
            return one()

        def advance(self, action):
            return one(), module.random(), self.t == 5, False, {}

    module.seed(7)
    expected = sum(module.random() for _ in range(5))
    assert upslope.evaluate("random", Seeding, 2).returns == [expected] * 2


def test_a_reset_that_drops_its_seed_repeats():
    class Forgetful(drawing(lambda env: env.np_random.random())):
        def reset(self, seed=None, options=None):
            return super().reset()

    assert upslope.evaluate("random", Forgetful, 3).returns == upslope.evaluate("random", Forgetful, 3).returns


def test_one_that_never_draws_is_soon_stepped_directly(monkeypatch):
    seeds = []
    monkeypatch.setattr(np.random, "seed", seeds.append)
    run = train(partial(Constant, 100), A2C(n_envs=4), steps=8000)
    assert len(seeds) < 0.01 * run.steps


def test_draws_that_show_too_late_are_refused():
    class Hidden(Constant):
        age = 0

        def advance(self, action):
            self.age += 1
            if self.age > 300:
                vars(sys.modules["numpy.random"])["rand"]()
            return super().advance(action)

    with pytest.raises(UsageError, match=r"too late.*--skip-check randomness"):
        train(Hidden, A2C(n_envs=1), steps=3000)
    train(Hidden, A2C(n_envs=1), steps=3000, skip_check="randomness")


def test_scratch_names_differ_between_copies_and_runs():
    names = []
    for _ in range(2):
        train(lambda: names.append(random.getrandbits(60)) or Constant(), A2C(n_envs=2), steps=1, eval_episodes=1)
    assert len(set(names)) == len(names) == 6


@pytest.mark.parametrize("module", [np.random, random])
def test_two_controllers_get_one_plant_that_was_drawn_as_it_was_made(module):
    result = upslope.evaluate("random", lambda: Flat(pay=module.random()), 2, against=[lambda obs: 0])
    assert result.returns == result.against["<lambda>"].returns


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_plant_that_the_first_reset_builds_is_the_one_that_the_user_seeded(make):
    class Lazy(Flat):
        def __init__(self):
            super().__init__(pay=None, length=1)
            self.rng = make(42)

        def start(self):
            self.pay = self.pay or self.rng.random()
            return one()

    expected = make(42).random()
    assert upslope.evaluate("random", Lazy, 3).returns == [expected] * 3
    assert train(Lazy, steps=64, eval_episodes=2).mean_return == expected


def test_a_space_that_reset_makes_anew_is_no_finding(caplog):
    class Anew(Flat):
        def start(self):
            self.action_space = spaces.Discrete(2)
            self.action_space.seed()
            return one()

    train(Anew, steps=64)
    assert caplog.messages == []


@pytest.mark.parametrize(("name", "draw"), [("np.random", np.random.normal), ("random", partial(random.gauss, 0, 1))])
@pytest.mark.parametrize("before", [0, 1, 701])
def test_a_copied_state_goes_on_as_the_generator_would(name, draw, before):
    generator = global_generators()[name]
    generator.seed(5)
    expected = [draw() for _ in range(before + 700)][before:]
    generator.seed(5)
    [draw() for _ in range(before)]
    state = generator.get()
    generator.seed(6), draw()
    generator.set(state)
    assert [draw() for _ in range(700)] == expected


def test_another_bit_generator_behind_np_random_is_put_back():
    usual = np.random.get_bit_generator()
    try:
        np.random.set_bit_generator(np.random.PCG64(3))
        upslope.evaluate("random", drawing(DRAWS["np.random"]), 2)
        assert np.random.rand() == np.random.RandomState(np.random.PCG64(3)).rand()
    finally:
        np.random.set_bit_generator(usual)
