import re

import gymnasium
import pytest
from bodies import made, written

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate
from upslope.envs.native.compiled_class import looks_compilable

MODULE = """
import datetime, json
SEEN, COUNT = [], 0
def depth(k):
    return 0 if k <= 0 else 1 + depth(k - 1)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("r = np.fft.fft(v)[0].real", "`numpy.fft` is not compiled. Work it out in __init__"),
        ("r = json.loads('1')", "`json.loads` is not compiled"),
        ("open('log.txt', 'a').write('x')", "open` is not compiled"),
        ("r = time.time() > 0", "reads the clock or the system. Count steps"),
        ("r = {'1': 2}[str(n)]", "`str` is not compiled"),
        ("r = {'a1': 2}[f'a{n}']", "builds a string"),
        ("SEEN.append(x); r = SEEN[0]", "may change SEEN, which every copy of the environment shares. Give each"),
        ("global COUNT; COUNT += 1", "`COUNT` is shared by every copy"),
        ("Env.count = t", "`Env.count` is shared by every copy"),
        ("r = list({n, t})[0]", "order of a set is not kept in compiled code. Write sorted"),
        ("r = np.random.default_rng().random()", "Draw from self.np_random"),
        ("r = np.full(t, 'a')[0] == 'a'", "bools, integers, float32 or float64"),
        ("r = 2**70 + n", "more than 64 bits"),
        ("r = np.sum(v, initial=1)", "compiled only for the min or max"),
        ("r = v.view(int)[0]", "no ndarray.view"),
        ("it = (y for y in v); r = next(it) + next(it)", "iterator is used more than once"),
        ("r = len(collections.Counter([t]) - collections.Counter([n]))", "no sub of a Counter and a Counter"),
        ("r = len(collections.Counter([t]) | collections.Counter([n]))", "no union of Counters"),
        ("r = len({'a': t}.keys() & {'b': t}.keys())", "`and` of a dict's keys, values or items is not compiled"),
        ("r = (v + range(t))[0]", "no add of a ndarray and a range"),
        ("r = copy.deepcopy({'a': v, 'b': v})['a']", "one object in two places"),
        ("with np.errstate(divide='raise'): r = v / n", "neither raises nor records warnings"),
        ("return 0 if k <= 0 else 1 + depth(k - 1)", "calls itself. Write it as a loop"),
    ],
)
def test_a_refusal_gives_the_line_and_a_rewrite(line, advice):
    env = made("r = depth(n)" if "depth" in line else line, module=MODULE, init="self.day = datetime.date.today()")
    with pytest.raises(RefusalError, match=rf"body.py, line \d+:\n    {re.escape(line)}\n.*{re.escape(advice)}"):
        translate(env)
    assert not looks_compilable(env)


def test_except_cannot_hide_what_the_library_lacks():
    step = "try:\n    r = len(range(0, t, One()))\nexcept Exception:\n    pass"
    with pytest.raises(RefusalError, match="needs a number here, not a One"):
        translate(made(step, module="class One:\n    __index__ = lambda self: 1"))


def test_a_line_that_these_settings_never_reach_is_no_obstacle():
    step = "if self.verbose > 0:\n    open('log.txt')"
    assert looks_compilable(made(step, init="self.verbose = 0"))
    assert not looks_compilable(made(step, init="self.verbose = 1"))


def test_asking_leaves_the_environment_alone():
    env = gymnasium.make("FrozenLake-v1")
    env.reset(seed=1)
    before = env.unwrapped.s, env.np_random.bit_generator.state
    assert looks_compilable(env)
    assert (env.unwrapped.s, env.np_random.bit_generator.state) == before


def test_a_class_with_no_source_is_refused():
    names = {}
    exec("class Env(Base):\n    def step(self, action): ...", {"Base": type(made(""))}, names)
    with pytest.raises(RefusalError, match=r"source of Env\.step cannot be found\. Define it in a file"):
        translate(names["Env"]())


def test_the_command_exits_2_and_leaves_no_run(cli, tmp_path):
    result = cli("train", "ppo", written("r = np.fft.fft(v)[0].real"), "--env-backend", "native")
    assert (result.code, "Traceback" in result.err, "body.py, line" in result.err) == (2, False, True)
    assert not (tmp_path / "runs").exists()


def test_a_line_inside_a_package_is_put_down_to_the_users_call():
    pytest.importorskip("Box2D")
    with pytest.raises(RefusalError, match=r"body.py, line \d+:\n\s+r = Box2D.b2World"):
        translate(made("r = Box2D.b2World(gravity=(0, x)).bodyCount", module="import Box2D"))
