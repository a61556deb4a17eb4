"""PettingZoo's parallel environments."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test
from toys import bits, small, train, untimed, workers

import upslope
from upslope import RunError, UsageError

ALGORITHMS = ["a2c", "ppo", "es"]


class Relay(ParallelEnv):
    """Each agent sees who it is, and earns 1 a round. `first` terminates after round 1, as `second` comes.

    That one is truncated after round 2, when `third` comes, who terminates after round 4 and also sees the round.
    """

    possible_agents, metadata = ["first", "second", "third"], {}
    seen, done = spaces.Discrete(4), spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.done

    def reset(self, seed=None, options=None):
        self.agents, self.round = ["first"], 0
        return {"first": 0}, {"first": {}}

    def step(self, actions):
        assert list(actions) == self.agents
        self.round += 1
        self.agents = [["second"], ["third"], ["third"], []][self.round - 1]
        obs = {name: min(self.possible_agents.index(name) + (self.round > 2), 3) for name in {*actions, *self.agents}}
        flags = {name: name == "second" and name in actions for name in obs}
        ended = {name: name not in self.agents and not flags[name] for name in obs}
        return obs, {name: float(name in actions) for name in obs}, ended, flags, {name: {} for name in obs}


class Doors(ParallelEnv):
    """Agents come and go at random, and each is paid for the door that it is shown. One other is shut."""

    possible_agents, metadata, done = ["a", "b", "c"], {}, spaces.Discrete(3)

    def __init__(self, masks="obs"):
        self.masks = masks
        self.seen = (
            spaces.Dict(observation=self.done, action_mask=spaces.MultiBinary(3)) if masks == "obs" else self.done
        )

    observation_space, action_space = Relay.observation_space, Relay.action_space

    def reset(self, seed=None, options=None):
        self.rng, self.agents, self.waiting = np.random.default_rng(seed), ["a", "b"], ["c"]
        return self.show(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(actions[name] != (self.doors[name] + 1) % 3 for name in actions)
        rewards = {name: float(actions[name] == self.doors[name]) for name in actions}
        leaving = {name: self.rng.random() < 0.15 for name in actions}
        self.agents = [name for name in actions if not leaving[name]]
        if self.rng.random() < 0.3:
            self.agents, self.waiting = self.agents + self.waiting, []
        obs, infos = self.show(sorted({*actions, *self.agents}))
        return obs, rewards, leaving, dict.fromkeys(obs, False), infos

    def show(self, names):
        self.doors = {name: self.rng.integers(3) for name in names}
        masks = {name: {"action_mask": np.int8(np.arange(3) != (door + 1) % 3)} for name, door in self.doors.items()}
        if self.masks == "info":
            return dict(self.doors), masks
        return {name: {"observation": self.doors[name], **masks[name]} for name in names}, {name: {} for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_agents_that_come_and_leave_learn_their_known_values(algorithm):
    """Only `second` bootstraps, from what it sees itself: 1 / (1 - gamma)."""
    parallel_api_test(Relay())
    options = {"gamma": 0.5, "n_steps": 5, "learning_rate": "linear:0.01", "optimizer": "adam", "no_preset": True}
    run = train(Relay, algorithm, steps=10_000, eval_episodes=2, **options)
    assert [run.policy.value(obs) for obs in range(4)] == pytest.approx([1, 2, 1.5, 1], abs=0.03)
    assert run.policy._core.normalizer.stats[0] == pytest.approx([0.25] * 4, abs=0.01)  # nobody's absence was seen
    assert run.steps == 8 * 5 * run.metrics["iterations"]  # one agent acts in each round
    assert (run.evaluation.returns, run.evaluation.lengths) == (pytest.approx([4 / 3] * 2), [4, 4])
    assert run.metrics["episode_return"] == pytest.approx(4 / 3, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "masks"), [("a2c", "info"), ("ppo", "obs"), ("es", "obs")])
def test_masks_are_used_and_the_shared_policy_learns(algorithm, masks):
    policy = train(partial(Doors, masks), algorithm, steps=8000).policy
    result = upslope.evaluate(policy, partial(Doors, masks), 20)
    assert result.returns == pytest.approx(np.array(result.lengths) / 3)  # every turn was paid
    assert policy.export("p.onnx")["inputs"][-1] == "action_mask"


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_workers_a_lost_one_and_a_pause_change_nothing(algorithm, caplog):
    def pause(run):
        if run.metrics["iterations"] == 2:
            workers()[0].kill()
        return run.steps >= 1500

    small(Doors, algorithm, out="a", workers=3, on_iteration=pause)
    resumed, whole = upslope.resume("a", env=Doors, progress=False), small(Doors, algorithm)
    assert bits(resumed) == bits(whole)
    assert untimed(resumed.history) == untimed(whole.history)
    assert "could not restore" not in caplog.text


@pytest.mark.slow
def test_the_command_line_on_a_real_one(cli):
    env = "mpe2.simple_spread_v4:parallel_env"
    assert cli("check", env, "--json").json["findings"] == []
    flags = ["--steps", 300, "--max-episode-steps", 7, "--eval-episodes", 2, "--env-kwargs", '{"N": 2}']
    assert "2 agents share the policy" in cli("train", "ppo", env, *flags, "--out", "a").err
    result = cli("eval", "a", "--episodes", 2, "--against", "random", "--video", "a.gif", "--json")
    assert result.json["lengths"] == [2 * 7] * 2
    assert Path("a.gif").exists()


@pytest.mark.parametrize(
    ("env", "options", "said"),
    [
        (simple_spread_v4.env, {}, "turn-based.*parallel_env"),
        (simple_speaker_listener_v4.parallel_env, {}, "must be alike.*speaker_0.*listener_0"),
        (Relay, {"recurrent": 4}, "memory cannot play"),
        (Relay, {"algorithm": "dqn"}, "trains one agent"),
        (Relay, {"env_backend": "native"}, "cannot use the native backend"),
        (Relay, {"env_schedule": "round=linear:1:2"}, "does not reach"),
    ],
)
def test_what_is_refused(env, options, said):
    with pytest.raises(UsageError, match=said):
        train(env, steps=10, **options)


def test_a_reward_that_is_not_finite_names_its_agent():
    class Broken(Relay):
        def step(self, actions):
            obs, rewards, *rest = super().step(actions)
            return obs, rewards | {"second": np.nan}, *rest

    with pytest.raises(RunError, match="environment 0, second, step 2: the reward is nan"):
        train(Broken, steps=100)


def test_a_reward_may_be_an_array_of_one_number():
    class Boxed(Relay):
        def step(self, actions):
            obs, rewards, *rest = super().step(actions)
            return obs, {name: np.array([reward]) for name, reward in rewards.items()}, *rest

    assert train(Boxed, steps=100, eval_episodes=1).evaluation.returns == pytest.approx([4 / 3])


def test_copies_that_share_a_game_are_refused():
    clock = [0]

    class Shared(Relay):
        round = property(lambda self: clock[0] % 4, lambda self, now: clock.__setitem__(0, now))

    with pytest.raises(UsageError, match="not separate"):
        train(Shared, upslope.A2C(n_envs=2), steps=100)


def test_supersuits_vec_env_is_refused():
    supersuit = pytest.importorskip("supersuit")
    vector = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    with pytest.raises(UsageError, match="pass the function that makes the parallel environment"):
        train(supersuit.concat_vec_envs_v1(vector, 2, base_class="stable_baselines3"), steps=10)
