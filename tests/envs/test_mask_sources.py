"""A mask is used wherever an environment offers it."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation
from pettingzoo import ParallelEnv
from stable_baselines3.common.vec_env import DummyVecEnv
from toys import UNIT, Toy, bits, one, small, train

import upslope
from upslope import DQN, UsageError

WAYS = ["action_mask", "action_masks", "step only", "observed"]


class Offering(Toy):
    """Shuts one of three doors, which only the mask shows. A higher door pays more."""

    action_space = spaces.Discrete(3)

    def __init__(self, way, chance=1.0):
        self.way, self.chance = way, chance
        if way == "observed":
            self.observation_space = spaces.Dict(x=UNIT, action_mask=spaces.Box(0, 1, (3,)))

    def reset(self, **options):
        super().reset(**options)
        return self.show(self.way != "step only")

    def advance(self, action):
        assert action != self.shut, "a forbidden action was taken"
        obs, info = self.show(self.np_random.random() < self.chance)
        return obs, float(action), False, self.t == 5, info

    def show(self, shutting):
        self.shut = self.np_random.integers(3) if shutting else None
        mask = np.float32(np.arange(3) != self.shut)
        if self.way == "observed":
            return {"x": one(), "action_mask": mask}, {}
        return one(), {"action_masks" if self.way == "action_masks" else "action_mask": mask} if shutting else {}


class Pair(ParallelEnv):
    possible_agents, metadata = ["a", "b"], {}

    def __init__(self, make):
        self.each = {"a": make(), "b": make()}

    def observation_space(self, agent):
        return self.each[agent].observation_space

    def action_space(self, agent):
        return self.each[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = ["a", "b"]
        return self.joined(env.reset(seed=seed + n) for n, env in enumerate(self.each.values()))

    def step(self, actions):
        results = self.joined(env.step(actions[name]) for name, env in self.each.items())
        self.agents = [] if results[3]["a"] else self.agents
        return results

    def joined(self, results):
        return tuple(dict(zip("ab", field, strict=True)) for field in zip(*results, strict=True))


FORMS = {
    "single": lambda make: make(),
    "next step": lambda make: SyncVectorEnv([make] * 2),
    "filler step": lambda make: type("Own", (SyncVectorEnv,), {})([make] * 2),
    "same step": lambda make: SyncVectorEnv([make] * 2, autoreset_mode="SameStep"),
    "sb3": lambda make: DummyVecEnv([make] * 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FORMS.values(), Pair], ids=[*FORMS, "pettingzoo"])
@pytest.mark.parametrize("way", WAYS)
def test_a_forbidden_action_is_never_taken(way, form, caplog):
    make = partial(form, partial(Offering, way))
    for algorithm in ("ppo", "es"):
        policy = train(make, algorithm, steps=300, eval_episodes=2).policy
        assert policy._core.masked
    upslope.evaluate(policy, make, 4, against="random")
    assert caplog.messages == []


class Holding(Offering):
    """Its mask is in an attribute, which reset is the first to set."""

    def show(self, shutting):
        obs, info = super().show(True)
        setattr(self, self.way, info.popitem()[1])
        return obs, {}


class Nested(Offering):
    def __init__(self):
        super().__init__("observed")
        self.observation_space = spaces.Dict(agent=self.observation_space)

    def show(self, shutting):
        return {"agent": super().show(shutting)[0]}, {}


def holding(**members):
    return partial(type("Holder", (Holding,), members), "flags")


OWN = {
    "attribute": partial(Holding, "action_mask"),
    "plural attribute": partial(Holding, "action_masks"),
    "property": holding(action_mask=property(lambda self: self.flags)),
    "plural property": holding(action_masks=property(lambda self: self.flags)),
    "method": holding(action_mask=lambda self: self.flags),
    "nested": Nested,
}


@pytest.mark.slow
@pytest.mark.parametrize("form", [*FORMS.values(), lambda make: AsyncVectorEnv([make])], ids=[*FORMS, "async"])
@pytest.mark.parametrize("make", OWN.values(), ids=OWN)
def test_a_mask_in_an_attribute_or_deep_in_the_observation_is_used(make, form):
    if make is Nested and form is FORMS["sb3"]:
        pytest.skip("Stable-Baselines3 takes no nested spaces")
    assert train(partial(form, make), steps=100, eval_episodes=2).policy._core.masked


def test_a_policy_finds_a_nested_mask_by_itself():
    policy = train(Nested, steps=50).policy
    assert [policy.predict({"agent": {"x": one(), "action_mask": row}}) for row in np.eye(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: FlattenObservation(Offering("observed")), "FlattenObservation hides observation.'action_mask'"),
        (lambda: SyncVectorEnv([lambda: FlattenObservation(Nested())] * 2), "FlattenObservation hides"),
        (holding(action_mask=lambda self, state: self.flags), "Holder.action_mask takes arguments"),
        (lambda: type("Game", (Pair,), {"action_masks": {}})(holding()), "Game.action_masks does not say"),
    ],
)
@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_a_mask_that_cannot_be_read_is_refused(make, words, algorithm):
    with pytest.raises(UsageError, match=f"{words}.*--skip-check mask"):
        train(make, algorithm, steps=50)


@pytest.mark.slow
def test_a_compiled_class_does_not_ignore_a_mask_in_an_attribute():
    class Held(Toy):
        action_mask = (True, False)

        def advance(self, action):
            return one(), 0.0, True, False, {}

    assert train(Held, steps=50, env_backend="native").policy._core.masked


@pytest.mark.parametrize("name", ["action_mask", "action_masks", "info.action_mask"])
def test_imitating_a_log_with_masks_gives_a_policy_that_needs_one(name):
    np.savez("log.npz", obs=np.zeros((50, 1)), action=np.ones(50), **{name: np.tile([0, 1, 1], (50, 1))})
    upslope.imitate("log.npz", partial(Offering, "action_mask"), updates=2, eval_episodes=0, out="a", progress=False)
    with pytest.raises(UsageError, match="trained with action masks"):
        upslope.load("a").predict(one())


@pytest.mark.slow
def test_a_mask_that_first_comes_late_gives_the_same_bits_with_workers_and_a_pause():
    make = partial(Offering, "step only", 0.004)
    small(make, "ppo", out="a", workers=2, on_iteration=lambda run: run.steps >= 1500)
    resumed, whole = upslope.resume("a", env=make, progress=False), small(make, "ppo")
    assert bits(resumed) == bits(whole)
    assert whole.policy._core.masked


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "memory"), [("ppo", {}), ("dqn", {}), ("ppo", {"frame_stack": 2})])
def test_a_policy_that_trained_with_masks_does_not_act_without_one(algorithm, memory):
    train(partial(Offering, "action_mask"), algorithm, steps=50, **memory).policy.save("p.safetensors")
    session = (policy := upslope.load("p.safetensors")).session()
    calls = [session.predict, session.sample, *[session.value] * (algorithm == "dqn")]
    calls += [] if memory else [policy.predict, lambda obs: policy.predict_batch([obs, obs], [[1, 1, 1], None])]
    calls += [] if memory else [policy.sample, lambda obs: policy.predict_batch([obs])]
    for call in calls:
        with pytest.raises(UsageError, match="trained with action masks"):
            call(one())
    assert session.predict(one(), [0, 1, 0]) == 1
    assert algorithm == "dqn" or np.isfinite(session.value(one()))  # a critic's estimate does not depend on it


def test_a_mask_in_the_observation_need_not_be_passed_again():
    policy = train(partial(Offering, "observed"), "ppo", steps=50).policy
    each = [{"x": one(), "action_mask": mask} for mask in np.eye(3)]
    assert [policy.predict(obs) for obs in each] == [policy.sample(obs) for obs in each] == [0, 1, 2]
    assert policy.predict_batch(each).tolist() == [0, 1, 2]
    assert policy.predict_batch({"x": np.zeros((3, 1)), "action_mask": np.eye(3)}).tolist() == [0, 1, 2]
    assert policy.export("p.onnx")["inputs"][-1] == "action_mask"


def offering(at_reset, at_step, space=UNIT):
    class Fixed(Toy):
        observation_space = space

        def reset(self, **options):
            return super().reset(**options) and (space.sample(), at_reset)

        def advance(self, action):
            return space.sample(), 0.0, self.t == 5, False, at_step

    return Fixed


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (offering({"action_mask": [1, 0]}, {}), "step does not"),
        (offering({}, {"action_mask": [0, 0]}), "all false"),
        (offering({}, {"action_mask": [1, 2]}), "other than 0 and 1"),
        (offering({}, {}, spaces.Dict(action_mask=spaces.MultiBinary(3))), "one flag for each of the 2"),
    ],
)
def test_a_mask_that_cannot_be_used_as_it_stands_is_refused(env, said):
    with pytest.raises(UsageError, match=f"{said}.*--skip-check mask"):
        train(env, "a2c", steps=200)
    train(env, "a2c", steps=200, skip_check="mask")


# States 0 and 1 take turns, and state s allows only action s. State 0 pays 10, and each episode is cut after one step.
# So Q(0) = 10 + Q(1) / 2 and Q(1) = Q(0) / 2.
VALUES = [40 / 3, 20 / 3]
LEARNING = DQN(gamma=0.5, learning_rate=3e-3, target_update_interval=50, train_freq=1)


class Turnstile(Toy):
    observation_space = spaces.Discrete(2)

    def start(self):
        self.s = int(self.np_random.integers(2))
        return self.s

    def advance(self, action):
        reward, self.s = 10.0 * (self.s == 0), 1 - self.s
        return self.s, reward, False, True, {}


class ByMethod(Turnstile):
    def action_masks(self):
        return np.arange(2) == self.s


class ByInfo(Turnstile):
    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": np.arange(2) == self.s}

    def step(self, action):
        return *super().step(action)[:4], {"action_mask": np.arange(2) == self.s}


def native():
    def reset(state, params, rng):
        state[0] = rng.random() < 0.5

    def step(state, action, params, rng):
        state[0] = 1 - state[0]
        return 10 * state[0], False

    def observe(state, obs, params):
        obs[int(state[0])] = 1

    def mask(state, allowed, params):
        allowed[1 - int(state[0])] = False

    two = {"observation_space": spaces.Discrete(2), "action_space": spaces.Discrete(2)}
    return upslope.NativeEnv(reset, step, observe, state_size=1, mask=mask, max_episode_steps=1, **two)


def values(policy):
    return [policy.value(s, mask=np.arange(2) == s) for s in (0, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("env", [ByInfo, ByMethod])
def test_dqn_bootstraps_over_the_mask_that_came_with_the_last_step(env, form):
    assert values(train(partial(FORMS[form], env), LEARNING, steps=3000).policy) == pytest.approx(VALUES, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize(("env", "options"), [(native, {}), (ByInfo, {"workers": 1})], ids=["native", "workers"])
def test_the_last_mask_elsewhere_and_through_a_checkpoint(env, options):
    train(env, LEARNING, steps=3000, out="a", on_iteration=lambda run: run.steps >= 500, **options)
    assert values(upslope.resume("a", env=env, progress=False).policy) == pytest.approx(VALUES, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("last", [lambda: [0, 0], lambda: None, lambda: [][0]], ids=["all false", "none", "raises"])
def test_a_last_mask_that_is_no_use_leaves_the_one_before(last):
    class Over(Toy):
        def action_masks(self):
            return last() if self.t else [0, 1]

        def advance(self, action):
            return one(), -1.0, False, True, {}

    assert train(Over, LEARNING, steps=2000).policy.value(one(), [0, 1]) == pytest.approx(-2, abs=0.1)


def test_dqn_is_refused_where_the_last_mask_is_out_of_reach():
    with pytest.raises(UsageError, match="DQN needs the mask"):
        train(lambda: AsyncVectorEnv([ByMethod], autoreset_mode="SameStep"), LEARNING, steps=20)


LATE = partial(Offering, "step only", 0.05)


@pytest.mark.slow
def test_a_recording_and_a_student_have_a_mask_that_first_comes_late():
    teacher = train(LATE, "ppo", steps=500).policy
    upslope.evaluate(teacher, LATE, 30, record="steps.npz")
    masks = np.load("steps.npz")["action_mask"]
    assert masks[0].all()
    assert not masks.all()
    assert upslope.imitate(teacher, LATE, steps=200, updates=10, eval_episodes=0, progress=False).policy._core.masked


@pytest.mark.slow
def test_a_mask_in_the_observation_outlasts_a_resume_and_must_be_exported():
    env = partial(Offering, "observed")
    train(env, "ppo", steps=50, out="a")
    policy = upslope.resume("a", env=env, progress=False).policy
    assert [policy.predict({"x": [0], "action_mask": mask}) for mask in np.eye(3)] == [0, 1, 2]
    with pytest.raises(upslope.UsageError, match="export it with them"):
        policy.export("p.onnx", masks=False)


@pytest.mark.slow
def test_a_compiled_class_gives_its_last_mask_and_a_number_in_an_array():
    Path("sim.py").write_text("""
import gymnasium, numpy as np
class Turnstile(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.s = int(self.np_random.integers(2))
        return self.s, {}
    def step(self, action):
        reward, self.s = 10.0 * (self.s == 0), 1 - self.s
        return self.s, reward, False, True, {"is_success": np.array([True]), "pair": np.ones(2)}
    def action_masks(self):
        return np.arange(2) == self.s
""")
    run = train("sim.py:Turnstile", LEARNING, steps=3000, env_backend="native")
    assert values(run.policy) == pytest.approx(VALUES, abs=0.3)
    assert {name: x for name, x in run.metrics.items() if name.startswith("info/")} == {"info/is_success": 1}
