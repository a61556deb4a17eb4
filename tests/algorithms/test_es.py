from functools import partial

import numpy as np
import pytest
from toys import Aim, Constant, Sign, Toy, one, train

import upslope
from upslope import ES, PPO, UsageError


class Recording(Aim):
    """With a linear policy and an observation of zero, the action is the member's bias."""

    def __init__(self, log):
        super().__init__(-np.inf, np.inf, 4.0)
        self.log = log

    def advance(self, action):
        self.log.append((float(action[0]), self.np_random_seed))
        return super().advance(action)


def one_generation(**settings):
    log = []
    plain = {"hidden": (), "optimizer": "sgd", "learning_rate": 2.0, "sigma": 0.5, "population": 8}
    run = train(partial(Recording, log), ES(**plain | settings), steps=1)
    members, seeds = zip(*log, strict=True)
    return np.array(members), seeds, run.policy.predict(one())[0]


@pytest.mark.parametrize("mirrored", [True, False])
def test_one_update_by_hand(mirrored):
    x, _, theta = one_generation(mirrored=mirrored)
    u = np.argsort(np.argsort(x)) / 7 - 0.5  # every member falls short of the target, so further is better
    assert theta == pytest.approx(2.0 * np.mean(u * x), rel=1e-5)


def test_one_update_of_augmented_random_search_by_hand():
    x, _, theta = one_generation(top_k=2, fitness_transform="z-score")
    x = x[np.argsort(-np.abs(x))[:4]]
    rewards = -((x - 4) ** 2)
    assert theta == pytest.approx(2.0 * np.mean((rewards - rewards.mean()) / rewards.std() * x), rel=1e-5)


def test_a_mirrored_pair_shares_its_episodes():
    x, seeds, _ = one_generation(episodes_per_member=2)
    x, seeds = x.reshape(4, 2, 2), np.reshape(seeds, (4, 2, 2))
    assert np.array_equal(x[:, 0], -x[:, 1])
    assert np.array_equal(seeds[:, 0], seeds[:, 1])
    assert len(np.unique(seeds)) == 8


def test_equal_scores_leave_only_weight_decay():
    def weights(**settings):
        return train(Constant, ES(optimizer="sgd", learning_rate=0.5, **settings), steps=1).policy.weights

    np.testing.assert_allclose(weights(weight_decay=0.2), 0.9 * weights(), rtol=1e-6)


def test_the_alive_bonus_offset_changes_fitness_but_not_returns():
    metrics = train(Constant, ES(alive_bonus_offset=-1), steps=1).metrics
    assert (metrics["episode_return"], metrics["fitness_mean"]) == (3, 0)


def test_sigma_follows_its_schedule():
    run = train(Sign, ES(population=10, sigma="linear:1:0.5"), steps=20)
    assert [row["sigma"] for row in run.history] == [1, 0.75]


def test_the_normaliser_sees_every_observation_acted_on():
    class Count(Toy):
        def advance(self, action):
            return one(self.t), 0.0, self.t == 4, False, {}

    normalizer = train(Count, ES(), steps=300).policy._core.normalizer
    assert normalizer.stats[:, 0] == pytest.approx([1.5, 1.25])  # of 0, 1, 2 and 3


def test_an_es_policy_has_no_value():
    with pytest.raises(UsageError, match="no critic"):
        train(Sign, "es", steps=1).policy.value(one())


@pytest.mark.slow
@pytest.mark.parametrize("first", ["a2c", "ppo", "es"])
@pytest.mark.parametrize("second", ["a2c", "ppo", "es"])
def test_any_algorithm_starts_from_any_policy(first, second):
    env = partial(Sign, 1e-3, 50.0)  # which only the first policy's normaliser makes visible
    source = train(env, first, steps=6000, hidden=[9], activation="relu", learning_rate=0.02, out="first").policy
    run = train(env, second, steps=1, init="first", learning_rate=0, eval_episodes=30)
    assert (run.settings.hidden, run.settings.activation, run.mean_return) == ((9,), "relu", 1)
    assert np.array_equal(run.policy._core.tensors()["actor.0.weight"], source._core.tensors()["actor.0.weight"])
    if "es" not in (first, second):
        assert run.policy.value(one(50.001)) == pytest.approx(source.value(one(50.001)), rel=0.1)


def test_es_refines_a_ppo_policy():
    rough = train("CartPole-v1", PPO(n_steps=8, n_epochs=1), steps=1, eval_episodes=20)
    assert rough.mean_return < 400
    assert train("CartPole-v1", ES(), init=rough.policy, steps=300_000, eval_episodes=20).mean_return > 475


def test_init_must_fit():
    policy = train("CartPole-v1", "a2c", steps=1).policy
    with pytest.raises(UsageError, match=r"observes Box.*but Acrobot-v1 gives"):
        train("Acrobot-v1", "es", init=policy)
    with pytest.raises(UsageError, match=r"hidden must be \(64, 64\).*init policy"):
        train("CartPole-v1", "es", init=policy, hidden=[5])
    with pytest.raises(UsageError, match="acts in"):
        upslope.evaluate(train(Aim, "a2c", steps=1).policy, partial(Aim, 0, 9))
