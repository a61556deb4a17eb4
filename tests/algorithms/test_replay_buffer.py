"""The buffer against a plain list of episodes."""

import numpy as np
import pytest
from gymnasium import spaces

from upslope.algorithms import replay_buffer
from upslope.algorithms.off_policy import value_units
from upslope.algorithms.replay_buffer import ReplayBuffer
from upslope.interfaces import FILLER, RUNNING, TERMINATED, TRUNCATED, Rollout
from upslope.kernels.replay import Targets
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations

NUMBERS, STACK = spaces.Box(0, 1e6, (2,)), spaces.Box(0, 255, (3, 36, 36), np.uint8)
SPACES = {"numbers": (NUMBERS, 1), "stack": (STACK, 3), "mixed": (spaces.Tuple([NUMBERS, STACK, STACK]), 3)}
ENVS, OPTIONS = 3, 1000


class World:
    """Random episodes. A step's action is its own number, so that a sample says which step it is."""

    def __init__(self, kind, capacity, masked=False, sliding=True):
        space, frames = SPACES[kind]
        self.observations, self.rng = Observations(space), np.random.default_rng(0)
        self.make = lambda: ReplayBuffer(self.observations, Actions(spaces.Discrete(OPTIONS)), frames, capacity, ENVS)
        self.buffer, self.masked, self.sliding = self.make(), masked, sliding
        self.obs, self.last, self.steps = [self.after(None) for _ in range(ENVS)], [None] * ENVS, []

    def after(self, last):
        row = self.rng.integers(256, size=self.observations.size).astype(self.observations.dtype)
        for span in self.observations.spans:
            if span.stop - span.start > 2 and last is not None and self.sliding:
                row[span][: -36 * 36] = last[span][36 * 36 :]
        return row

    def play(self, rounds):
        for _ in range(rounds):
            outcomes = self.rng.choice([RUNNING, TERMINATED, TRUNCATED, FILLER], (1, ENVS), p=[0.7, 0.1, 0.1, 0.1])
            restarted, rewards = self.rng.random(ENVS) < 0.05, self.rng.normal(size=(1, ENVS))
            masks, actions = self.rng.random((1, ENVS, OPTIONS * self.masked)) < 0.5, np.zeros((1, ENVS, 1), "f")
            for n in np.flatnonzero(restarted):
                self.obs[n], self.last[n] = self.after(None), None
            obs = np.array([self.obs])
            final, final_masks = np.zeros_like(obs), self.rng.random(masks.shape) < 0.5
            for n in np.flatnonzero(outcomes[0] != FILLER):
                actions[0, n], final[0, n] = len(self.steps), self.after(self.obs[n])
                step = {"obs": obs[0, n], "mask": masks[0, n], "reward": rewards[0, n], "outcome": outcomes[0, n]}
                self.steps.append(step := step | {"final": final[0, n], "final_mask": final_masks[0, n], "next": None})
                if self.last[n]:
                    self.last[n]["next"] = step
                going = outcomes[0, n] == RUNNING
                self.obs[n], self.last[n] = (final[0, n], step) if going else (self.after(None), None)
            given = {"obs": obs, "masks": masks, "actions": actions, "rewards": rewards, "final_obs": final}
            given |= {"outcomes": outcomes.astype(np.int8), "restarted": restarted, "final_masks": final_masks}
            self.buffer.add(Rollout(**dict.fromkeys(Rollout._fields, np.zeros(0)) | given), np.inf)

    def expected(self, step, targets):
        """The return, the discount and what is bootstrapped from; or None if nothing is known."""
        total, discount, result = 0.0, 1.0, None
        for _ in range(targets.n_steps):
            total, discount = total + discount * step["reward"], discount * targets.gamma
            if step["outcome"] == TERMINATED or (step["outcome"] == TRUNCATED and targets.deadline):
                return total, 0.0, None
            if step["outcome"] == TRUNCATED:
                return total, discount, {"obs": step["final"], "mask": step["final_mask"]}
            if not (step := step["next"]):
                break
            result = total, discount, step
        return result

    def check(self, targets, rows=1500):
        """Gives the numbers of the steps that were drawn."""
        batch = self.buffer.blank_batch(rows)
        assert self.buffer.sample(targets, 7, batch)
        for obs, action, value, discount, next_obs, next_mask in zip(*batch, strict=True):
            step = self.steps[int(action[0])]
            total, left, following = self.expected(step, targets)
            assert np.array_equal(obs, step["obs"])
            assert abs(discount - left) < 1e-6
            assert abs(value * targets.scale + targets.offset * (1 - left) - total) < 1e-5
            assert not following or np.array_equal(next_obs, following["obs"])
            assert not following or np.array_equal(next_mask, following["mask"] if self.masked else np.ones(OPTIONS))
        return batch.actions[:, 0].astype(int)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize(("n_steps", "deadline", "masked"), [(1, False, False), (4, False, True), (3, True, False)])
def test_every_known_transition_is_drawn_right_and_evenly(kind, n_steps, deadline, masked):
    world, targets = World(kind, 1000, masked), Targets(n_steps, 0.9, deadline, 2.0, 3.0)
    world.play(20)
    counts = np.bincount(world.check(targets), minlength=len(world.steps))
    known = np.array([world.expected(step, targets) is not None for step in world.steps])
    assert np.array_equal(counts > 0, known)
    assert counts[known].var() < 2 * counts[known].mean()  # as in a Poisson law


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize("sliding", [True, False])
def test_a_full_ring_drops_the_oldest(kind, sliding):
    world = World(kind, 50, sliding=sliding)
    for _ in range(8):
        world.play(17)
        assert world.check(Targets(3, 0.9, False, 0.0, 1.0), 100).min() >= len(world.steps) - 50


def test_each_frame_is_kept_once_as_bytes():
    world = World("mixed", 1000)
    world.play(50)
    rows, count = world.buffer.ring.rows, world.buffer.ring.written[0]
    assert (rows.pixels.dtype, rows.pixels.shape[1], rows.numbers.shape[1]) == (np.uint8, 2 * 36 * 36, 2)
    assert len(np.unique(rows.pixels[:count], axis=0)) == count


def test_nothing_is_drawn_before_a_transition_is_whole():
    buffer = World("numbers", 50).buffer
    assert not buffer.sample(Targets(1, 0.9, False, 0.0, 1.0), 0, buffer.blank_batch(4))


@pytest.mark.parametrize("rounds", [0, 5, 100])
def test_a_restored_buffer_draws_the_same(rounds, monkeypatch):
    monkeypatch.setattr(replay_buffer, "BLOCK_BYTES", 20_000)
    world, twin, written = World("stack", 50), World("stack", 50), {}
    for _ in range(rounds):  # blocks are written as they fill, and lose rows later
        world.play(1), twin.play(1)
        written = {name: written.get(name) or take() for name, take in world.buffer.state()["blocks"].items()}
    state, world.buffer = world.buffer.state(), world.make()
    world.buffer.restore(state | {"blocks": {name: block.copy for name, block in written.items()}})
    world.play(3), twin.play(3)
    targets = Targets(3, 0.9, False, 0.0, 1.0)
    assert np.array_equal(world.check(targets, 200), twin.check(targets, 200))


@pytest.mark.parametrize(("name", "value"), [("actions", OPTIONS), ("actions", np.nan), ("before", 99), ("behind", 99)])
def test_rows_that_would_lead_the_kernels_astray_are_refused(name, value):
    world = World("numbers", 50)
    world.play(5)
    state = world.buffer.state()
    state["last_block"][name][3] = value
    with pytest.raises(ValueError, match="no run takes"):
        world.make().restore(state)


def test_the_units_of_values_leave_errors_of_mean_zero():
    rng, gamma = np.random.default_rng(0), 0.9
    rewards, ends = rng.normal(5, 2, 1000), rng.random(1000) < 0.1
    offset, scale = value_units(*([len(x), x.sum(), x @ x] for x in (rewards, rewards[ends])), gamma)
    errors = rewards + gamma * offset * ~ends - offset
    assert errors.mean() == pytest.approx(0, abs=1e-9)
    assert scale**2 == pytest.approx(errors.var() / (1 - gamma * (1 - ends.mean())))
