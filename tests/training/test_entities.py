"""Training with `entities`, alone and with the other features."""

import logging

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from sets import Crowd, GuardedShelf, ListedShelf, Shelf, best_item
from toy_models import Shared

import upslope
from upslope.errors import UsageError
from upslope.spaces.entities import pointing_choice


def train(env=Shelf, algorithm="ppo", **keywords):
    return upslope.train(env, algorithm, **{"entities": "items", "steps": 3000, "progress": False} | keywords)


def share_of_best(policy, env, **keywords):
    """Between random play and the best there is."""
    result = upslope.evaluate(policy, env, against={"best": best_item, "random": "random"}, **keywords)
    best, floor = (each.mean_return for each in result.against.values())
    return (result.mean_return - floor) / (best - floor)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "engine"), [("ppo", "auto"), ("a2c", "auto"), ("es", "auto"), ("ppo", "torch")])
def test_it_learns_unscaled_rows_and_acts_on_five_times_as_many(algorithm, engine):
    policy = train(algorithm=algorithm, engine=engine, steps=20_000).policy
    assert share_of_best(policy, Shelf) > 0.95
    assert share_of_best(policy, Shelf, env_kwargs={"items": 40}) > 0.95


@pytest.mark.slow
def test_pooled_rows_feed_a_continuous_action():
    assert train(Crowd, entities=True, steps=30_000).evaluation.mean_return > -0.05  # no response gets -0.29


@pytest.mark.slow
def test_a_sequence_is_taken_without_being_told(caplog):
    caplog.set_level(logging.INFO, "upslope")
    run = train(ListedShelf, entities=None, steps=20_000, out="run", env_kwargs={"strict": True})
    assert "options 0 to 7 point at a row" in caplog.text
    policy = upslope.load("run")
    assert policy.observation_space == ListedShelf().observation_space
    assert share_of_best(policy, ListedShelf) > 0.95
    larger = upslope.evaluate(policy, ListedShelf, env_kwargs={"items": 40}, against={"p": policy.resized(40).predict})
    assert larger.returns == larger.against["p"].returns
    rows = [(1000, 0.9), (2000, 0.1), (1200, 0.9)]
    assert [policy.predict(rows), policy.predict(np.array(rows)), *policy.predict_batch([rows, rows[1:]])] == [
        1,
        1,
        1,
        0,
    ]
    assert policy.predict([(0, 0)], np.arange(8) < 5) == 0  # a member that is all zeros is no padding
    assert policy.predict([rows[0]] * 30 + rows, [True] * 33) == 31
    with pytest.raises(UsageError, match="257 members, and a Sequence may have 256"):
        policy.predict(rows[:1] * 257)
    assert run.policy.export("p.onnx")["inputs"] == ["observation"]
    upslope.evaluate(best_item, ListedShelf, 30, record="log.npz")
    assert upslope.imitate("log.npz", ListedShelf, updates=500, progress=False).metrics["held_out_error"] < 0.4


class Queue(gymnasium.Env):
    """Up to three are waiting. The mask has a place for each of `places`, and perhaps one more, to wait."""

    observation_space = spaces.Dict(queue=spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True))

    def __init__(self, options, places):
        self.action_space, self.places = spaces.Discrete(options), places

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[::4]

    def step(self, action):
        count, options = self.np_random.integers(4), np.arange(self.action_space.n)
        info = {"action_mask": (options < max(count, 1)) | (options >= self.places)} if self.places else {}
        return {"queue": self.np_random.random((count, 2), np.float32)}, 0.0, False, count == 3, info


@pytest.mark.parametrize(
    ("options", "places", "said"),
    [
        (20, 20, "options 0 to 19 point at a row\n"),
        (21, 20, "options 0 to 19 point at a row, and 1 more"),
        (4, None, "options 0 to 2 point at a row, and 1 more"),
        (2, None, "no action points"),
        (9, None, "no action points"),
    ],
)
def test_play_shows_which_options_stand_for_the_members_of_a_sequence(options, places, said, caplog):
    caplog.set_level(logging.INFO, "upslope")
    train(Queue, entities=None, env_kwargs={"options": options, "places": places}, steps=10, eval_episodes=0)
    assert said in caplog.text


@pytest.mark.parametrize(
    ("space", "choice"),
    [
        (spaces.Discrete(20), 0),
        (spaces.Discrete(23), 0),
        (spaces.Discrete(19), 0),
        (spaces.Discrete(5), None),
        (spaces.Discrete(100), None),
        (spaces.MultiDiscrete([25, 20]), 1),
        (spaces.MultiDiscrete([20, 20]), None),
        (spaces.Box(0, 1, (20,)), None),
    ],
)
def test_which_choice_points_at_twenty_rows(space, choice):
    assert pointing_choice(space, 20) == choice


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "a2c", "es"])
def test_compiling_workers_and_a_pause_change_no_bit(algorithm):
    keywords = {"env": GuardedShelf, "algorithm": algorithm, "eval_episodes": 0}
    expected = train(**keywords, env_backend="gymnasium").policy
    assert "action_mask" in expected.export("p.onnx")["inputs"]
    train(**keywords, out="paused", on_iteration=lambda run: run.steps > 1000)
    for run in (
        train(**keywords, env_backend="native"),
        train(**keywords, workers=2),
        upslope.resume("paused", env=GuardedShelf, progress=False),
    ):
        np.testing.assert_equal(run.policy._core.tensors(), expected._core.tensors())


@pytest.mark.slow
def test_a_rule_is_imitated_and_then_trained_on_a_larger_plant():
    student = upslope.imitate(best_item, Shelf, entities="items", steps=3000, updates=2000, progress=False).policy
    assert share_of_best(student, Shelf) > 0.98
    run = train(entities=None, init=student, env_kwargs={"items": 20}, eval_env_kwargs={"items": 30})
    assert run.policy.action_space == spaces.Discrete(20)
    assert share_of_best(run.policy, Shelf) > 0.95


@pytest.mark.slow
def test_a_requirement_is_kept():
    free, run = train(steps=60_000), train(steps=60_000, require="sum(cost) <= 0.95")
    assert upslope.evaluate(free.policy, Shelf, require="sum(cost) <= 0.95").broken
    assert run.evaluation.certified


@pytest.mark.slow
def test_stress_leaves_the_rows_without_noise():
    policy = train().policy
    noisy = [row for row in upslope.stress(policy, Shelf, 20).rows if row["name"] == "sensor_noise"]
    assert len(noisy) == 3
    assert min(row["mean_return"] for row in noisy) > 0.9 * noisy[0]["mean_return"]
    with pytest.raises(UsageError, match="padding"):
        upslope.stress(policy, Shelf, sensor_noise=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("entities", [None, "items"])
def test_solve_races_it(entities):
    solution = upslope.solve(Shelf, steps=60_000, env_kwargs={"items": 30}, entities=entities, progress=False)
    assert share_of_best(solution.policy, Shelf, env_kwargs={"items": 50}) > 0.9


class Flipped(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(0, np.inf, (2, 8), np.float32)

    def observation(self, observation):
        return observation["items"].T


def test_check_suggests_it(cli):
    assert cli("check", "sets:Shelf", "--json").json["command"].endswith("--entities items")
    assert "transpose it" in cli("check", "sets:Shelf", "--wrapper", f"{__name__}:Flipped").out
    assert "--entities" not in cli("check", "sets:Crowd").out


def test_the_flag_alone_takes_the_only_table_and_is_stored(cli):
    assert not cli("train", "ppo", "sets:Shelf", "--entities", "--steps", 300, "--out", "run").code
    assert not cli("resume", "run", "--steps", 900).code
    assert not cli("eval", "run", "--env-kwargs", '{"items": 12}', "--episodes", 3).code


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"recurrent": 8}, "recurrent does not work with"),
        ({"recurrent": 1}, "recurrent does not work with"),
        ({"frame_stack": 2}, "frame_stack does not work with"),
        ({"observe_action": True}, "observe_action does not work with"),
        ({"algorithm": "dqn"}, "DQN does not take"),
        ({"algorithm": "dqn", "env": ListedShelf, "entities": None}, "DQN does not take"),
        ({"hidden": ()}, "at least one width"),
        ({"model": Shared}, "your model"),
        ({"sensor_noise": 0.1}, "0 for places 0 to 15"),
        ({"entities": "item"}, "Did you mean 'items'"),
        ({"entities": "left"}, "not a Box of"),
        ({"entities": ["items"]}, "expected a key"),
        ({"env": Crowd}, "Pass --entities alone"),
        ({"env": "CartPole-v1", "entities": True}, "no Box of"),
        ({"env": ListedShelf, "entities": None, "env_backend": "native"}, "Sequence is not compiled"),
    ],
)
def test_what_it_does_not_support_is_refused(keywords, message):
    with pytest.raises(UsageError, match=message):
        train(**keywords)


def test_an_mlp_is_no_start_for_it():
    with pytest.raises(UsageError, match="init policy does not take"):
        train(init=train(entities=None, steps=10).policy)


class Numbered(Shelf):
    """Option 0 takes nothing, and option i takes item i - 1."""

    def __init__(self, listed):
        super().__init__()
        self.listed, self.action_space = listed, spaces.Discrete(9)
        if listed:
            self.observation_space = ListedShelf().observation_space

    def action_masks(self):
        there = self.rows[:, 0] > 0
        return np.append(True, np.arange(8) < there.sum() if self.listed else there)

    def step(self, action):
        if not action:
            return self.observe(), 0.0, True, False, {}
        return super().step(np.flatnonzero(self.rows[:, 0])[action - 1] if self.listed else action - 1)

    def observe(self):
        return ListedShelf.observe(self) if self.listed else super().observe()


@pytest.mark.slow
@pytest.mark.parametrize("listed", [False, True])
def test_the_mask_shows_that_an_option_comes_before_the_rows(listed):
    policy = train(Numbered, entities=True, env_kwargs={"listed": listed}, steps=20_000).policy
    result = upslope.evaluate(policy, Numbered, env_kwargs={"listed": listed}, against=[lambda obs: best_item(obs) + 1])
    assert result.mean_return > 0.97 * next(iter(result.against.values())).mean_return


class Bins(Shelf):
    def action_masks(self):
        return np.ones(self.items, bool)


def test_a_real_row_of_zeros_is_pointed_out(cli):
    assert "add a column of ones" in train(Bins, steps=100).diagnosis[0]
    assert not any("ones" in text for text in train(GuardedShelf, steps=100).diagnosis)
    checked = cli("check", f"{__name__}:Bins").out
    assert "first add a column of ones" in checked
    assert "--entities" not in checked.splitlines()[-1]
    with pytest.raises(UsageError, match="the teacher picks a row of zeros"):
        upslope.imitate(lambda obs: 0, Shelf, entities=True, steps=100, updates=10)


class Grid(gymnasium.Env):
    """Its four rows have nothing to do with its four moves."""

    observation_space, action_space = spaces.Box(0, 2, (4, 4), np.float32), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.ones((4, 4), np.float32)
        self.obs[tuple(self.np_random.integers(4, size=2))] = 2
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == column(self.obs)), True, False, {}


def column(obs):
    return int(obs.max(0).argmax())


@pytest.mark.slow
def test_solve_imitates_with_an_mlp_where_the_table_matches_by_chance():
    solution = upslope.solve(Grid, steps=30_000, against=column, progress=False)
    student = next(each for each in solution.candidates if each.recipe == "ppo-from-rule" and not each.start)
    assert student.score > 0.95
