"""Our own problems are sound, cover what they should, and are scored as they say."""

import functools

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from traps import TwoShots

from benchmarks.problems import KEPT_OUT, TRAPS, TUNING, Problem, scoring

PROBLEMS = TUNING | KEPT_OUT
each_problem = pytest.mark.parametrize("problem", (PROBLEMS | TRAPS).values(), ids=PROBLEMS | TRAPS)


def play(env, act, seed):
    """Each step's action, observation, reward and whether it terminated."""
    (obs, info), steps, ended = env.reset(seed=seed), [], [False]
    while not any(ended):
        mask = scoring.mask_of(env, info)
        action = act(obs, mask)
        assert action in env.action_space
        if mask is not None:
            starts = np.cumsum([0, *getattr(env.action_space, "nvec", [0])[:-1]])
            assert np.asarray(mask)[starts + action].all()
        obs, reward, *ended, info = env.step(action)
        assert obs in env.observation_space
        steps.append((action, obs, reward, ended[0]))
    return steps


@functools.cache
def traits(problem):
    """What can be seen of a problem from outside, in an expert's episode and a few random ones."""
    env = problem.env()
    space = env.action_space
    actions, observations, rewards, terminated = zip(*play(env, scoring.expert_policy(problem), 0), strict=True)
    first_paid = np.flatnonzero(rewards)[0] + 1
    paid_once = first_paid == len(rewards)
    readings = spaces.flatten(env.observation_space, observations[0])
    seen = {
        type(space).__name__: True,
        "Dict": isinstance(env.observation_space, spaces.Dict),
        "mask method": hasattr(env, "action_masks"),
        "mask in info": "action_mask" in env.reset(seed=0)[1],
        "20 steps": len(rewards) == 20 and terminated[-1],
        "500 steps": len(rewards) == 500,
        "late payoff": 80 <= first_paid <= 170,
        "sparse": paid_once and 0 < np.mean(scoring.returns(problem, scoring.random_policy(space), 60) != 0) < 0.35,
        "large constant": np.mean(rewards) > 100 * np.std(rewards),
        "huge readings": np.abs(readings).max() > 1e4,
        "tiny rewards": np.abs(rewards).mean() < 1e-3,
        "small share": isinstance(space, spaces.Box) and np.ptp(actions) < 0.2 * (space.high - space.low).max(),
        "terminates" if problem.terminates else "never terminates": True,
    }
    return {trait for trait, holds in seen.items() if holds}


@each_problem
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized", "ignore:.*infinity")  # real units are the point
def test_it_passes_gymnasiums_checks(problem):
    check_env(problem.env(), skip_render_check=True)


@each_problem
def test_an_episode_repeats_from_its_seed_whatever_came_before(problem):
    used = problem.env()
    first, other, again = (play(used, scoring.random_policy(used.action_space), seed) for seed in (1, 2, 1))
    assert data_equivalence(first, again, exact=True)
    assert not data_equivalence(first, other)


@each_problem
def test_it_terminates_only_if_it_says_so(problem):
    env = problem.env()
    policies = scoring.expert_policy(problem), scoring.random_policy(env.action_space)
    assert any(play(env, act, seed)[-1][-1] for act in policies for seed in range(2)) == problem.terminates


@pytest.mark.slow
@each_problem
def test_the_expert_clearly_beats_the_baseline(problem):
    baseline, expert = scoring.anchor_returns(problem._replace(episodes=32))
    gaps = expert - baseline
    assert gaps.mean() > 3 * gaps.std(ddof=1) / np.sqrt(len(gaps))


def test_both_halves_cover_the_difficulties():
    assert (len(TUNING), len(KEPT_OUT), len(PROBLEMS)) == (10, 5, 15)
    both = {"Discrete", "Box", "Dict", "mask in info", "late payoff", "sparse", "large constant", "small share"}
    both |= {"huge readings", "tiny rewards", "terminates", "never terminates"}
    tuning, kept_out = (set().union(*map(traits, half.values())) for half in (TUNING, KEPT_OUT))
    assert both <= kept_out
    assert both | {"MultiDiscrete", "mask method", "20 steps", "500 steps"} <= tuning


AIM = Problem(TwoShots, lambda obs: obs, terminates=False, episodes=20)


def test_a_score_runs_from_the_best_constant_to_the_expert():
    assert scoring.anchors(AIM) == (-2, 0)
    assert [scoring.score(AIM, lambda obs, mask, off=off: obs + off) for off in (0, 0.5, 1, 2)] == [1, 0.75, 0, -3]
