"""The comparison finds what the compiler could not know: here, a global that is changed behind its back."""

import sys

import pytest
from bodies import compiled, written
from toys import train

import upslope
from upslope import A2C, ES, RunError, UsageError
from upslope.envs.native.equivalence import DifferenceError, random_play

MODULE = "GAIN = 1"


def _change_gain(task):
    sys.modules[type(task.first).__module__].GAIN = 2


def _compare(task):
    with task.comparison.comparing():
        random_play(task.comparison, task.action_space)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("r = 0, GAIN * (t > 2)", r"at step 3 of an episode, observation\[2\] is 2.0 in Python, but 1.0 compiled"),
        ("self.a['k'][1] += GAIN * 1e-6 * (t > 1)", r"at step 2 of an episode, self.a\['k'\]\[1\] is 2e-06 in Python"),
        ("self.b.add(GAIN); r = len(self.b)", r"at step 1 of an episode, self.b is \{2\} in Python"),
        ("return np.zeros(160), GAIN, False, False, {}", "the reward is 2.0 in Python, but 1.0 compiled"),
        ("return np.zeros(160), 0, GAIN > 1, False, {}", "the episode is terminated in Python, but goes on compiled"),
        ("return np.zeros(160), 0, True, False, {'a': GAIN}", r"info\['a'\] is 2.0 in Python"),
    ],
)
def test_a_difference_names_the_step_and_the_field(step, message):
    task = compiled(written(step, "self.a, self.b = {'k': np.zeros(2)}, set()", module=MODULE + f"  # {len(step)}"))
    _change_gain(task)
    with pytest.raises(DifferenceError, match=message):
        random_play(task.comparison, task.action_space)


def test_a_difference_before_training_is_bad_usage():
    env = written("for k in {t + 1, t}:\n    self.t = k")  # a set's order
    with pytest.raises(UsageError, match=r"differs from its Python form: at step 1 of an episode, self\.t is 2"):
        compiled(env)


@pytest.mark.parametrize(("settings", "changed_at"), [(A2C(), 1000), (ES(population=8), 1000), (A2C(), 3990)])
def test_a_difference_in_training_stops_the_run_and_keeps_the_policy(settings, changed_at):
    env = written("r = GAIN", module=MODULE)
    module = sys.modules[type(compiled(env).first).__module__]

    def meddle(run):
        module.GAIN = 1 + (run.steps >= changed_at)

    with pytest.raises(RunError, match=r"differs from its Python form: at step 1 of an episode, observation\[0\]"):
        train(env, settings, steps=4000, env_backend="native", out="run", on_iteration=meddle)
    stopped = upslope.load("run").origin.steps
    assert changed_at <= stopped < changed_at + 1200


def test_chaos_is_no_difference():
    step = (
        "self.z = np.sin(self.z * np.float32(40)) * np.cos(self.z)\nreturn np.full(160, self.z[0]), 0, False, False, {}"
    )
    assert compiled(written(step, "self.z = np.full(20, 0.3, np.float32)")).backend == "native"


@pytest.mark.slow
@pytest.mark.parametrize("cash", ["1e6", "np.float32(1e6)"])
@pytest.mark.parametrize(
    ("shown", "message"),
    [
        ("return np.zeros(160), gain + wrong, False, t > 9, {}", "the reward is"),
        ("r = self.cash, gain + wrong", r"observation\[2\] is"),
        ("self.pair = self.pair * [1, 0.5] + [0, gain + wrong]", r"self.pair\[1\] is"),
    ],
)
def test_a_large_number_in_the_state_does_not_widen_another_values_tolerance(cash, shown, message):
    step = f"""
gain = float(np.dot(action, np.full(3, 1e-3, np.float32)))
self.cash *= 1 + gain
wrong = (GAIN - 1) * 1e-4 * (self.cash > 0)
{shown}
"""
    task = compiled(written(step, f"self.cash, self.pair = {cash}, np.array([1e6, 0])", module=MODULE))
    _change_gain(task)
    with pytest.raises(DifferenceError, match=f"at step 1 of an episode, {message}"):
        _compare(task)


@pytest.mark.parametrize("size", [3, 300])
def test_compiled_code_has_its_own_copy_of_a_constant_array(size):
    task = compiled(written("r = self.prices[t % 3]", init=f"self.prices = np.ones({size})"))
    task.comparison.program.env.prices[1] = 5
    with pytest.raises(DifferenceError, match=r"observation\[0\] is 5.0 in Python, but 1.0 compiled"):
        _compare(task)


def test_a_change_to_a_constant_array_is_found_where_no_step_read_it():
    task = compiled(written("r = self.prices[t]", init="self.prices = np.ones(300)"))
    task.comparison.program.env.prices[299] = 5
    with pytest.raises(DifferenceError, match=r"self\.prices has changed"):
        _compare(task)


@pytest.mark.slow
def test_a_difference_at_the_far_end_of_a_long_chain_is_found():
    reset = "self.head = Link(None, GAIN)\nfor k in range(self.size * 1000):\n    self.head = Link(self.head, 0)"
    module = f"{MODULE}\nclass Link:\n    def __init__(self, rest, mark):\n        self.rest, self.mark = rest, mark"
    task = compiled(written("self.head = self.head.rest; r = self.head.mark", reset, module=module))
    _change_gain(task)
    with pytest.raises(DifferenceError, match=r"mark is 2 in Python, but 1 compiled"):
        _compare(task)


@pytest.mark.parametrize("before", ["self.worth", "float(self.held @ self.prices[t - 1]) + self.cash"])
def test_a_reward_that_is_the_difference_of_large_numbers_is_no_difference(before):
    init = "self.prices = np.random.default_rng(0).normal(100, 1, (20, 30)).astype(np.float32)"
    reset = (
        "self.held, self.cash = np.full(30, 300, np.float32), 1e6\nself.worth = float(self.held @ self.prices[0]) + 1e6"
    )
    step = f"""
self.held[t] += action[0]
before, self.worth = {before}, float(self.held @ self.prices[t]) + self.cash
return np.zeros(160), self.worth - before, False, t > 15, {{}}
"""
    assert compiled(written(step, reset, init)).backend == "native"


def test_a_constant_set_assigned_in_reset_is_no_difference():
    assert compiled(written("r = (t, t) in self.walls", "self.walls = {(1, 1), (2, 2)}")).backend == "native"


def test_what_only_reset_reads_survives_a_difference_in_rounding():
    init = "self.matrix, self.visits = np.random.default_rng(0).normal(size=(8, 8)) / 4, {0: 1}"
    reset = "key = int(self.np_random.integers(3))\nself.visits[key] = self.visits.get(key, 0) + 1\n"
    reset += "self.z = np.full(8, 1 / self.visits[key])"
    assert compiled(written("self.z = self.matrix @ self.z + x; r = self.z", reset, init)).backend == "native"


def test_the_square_of_a_float32_may_round_otherwise():
    """NumPy takes a scalar's through powf, which now and then differs from a product."""
    _compare(
        compiled(written("self.a = [np.float32(self.np_random.random()) ** 2 for _ in range(500)]", "self.a = []"))
    )
