import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from toys import KINDS, MEMORIES, NESTED, train

import upslope
from upslope.policy.core import PolicyCore
from upslope.policy.export.c import source
from upslope.spaces.tree import leaves

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wconversion", "-Wdouble-promotion"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
BOX, STEPS = spaces.Box(-3, 3, (3,)), 1000


def policy_for(seen, done, **network):
    """Random weights and statistics, so that the action depends on what it sees."""
    policy = PolicyCore(seen, done, {"hidden": [12, 9, 7], "activation": "tanh", "critic": True} | network)
    rng = np.random.default_rng(0)
    policy.weights[:] = rng.normal(0, 0.4, policy.weights.size)
    policy.normalizer.see_rows(rng.normal(0.5, 0.3, (50, policy.inputs.size)).astype("f"), np.arange(50))
    return upslope.Policy(policy)


def built(path="p.c"):
    """The library, once the source has built with no warning here, and for a Cortex-M4 where its compiler is."""
    path = Path(path).absolute()
    subprocess.run(["gcc", *STRICT, "-I.", "-O1", "-shared", "-fPIC", path, "-o", "p.so", "-lm"], check=True)
    if shutil.which(CORTEX_M4[0]):
        subprocess.run([*CORTEX_M4, *STRICT, "-I.", "-Os", "-c", path, "-o", "p.o"], check=True)
    return ctypes.CDLL(str(Path("p.so").absolute()))


def address(array):
    return array.ctypes.data_as(ctypes.c_void_p)


def agrees(policy, masked=False):
    made = policy.export("p.c", masks=masked)
    library, session, rng = built(), policy.session(), np.random.default_rng(1)
    space, parts = policy.observation_space, leaves(policy.action_space)
    space.seed(1)
    real = any(isinstance(part.space, spaces.Box) for part in parts)
    found = np.zeros((STEPS, policy._core.actions.size), np.float32 if real else np.intc)
    state, wanted = [ctypes.create_string_buffer(b"\x7f" * made["state"])] if policy._core.has_memory else [], []
    for step, action in enumerate(found):
        if step % 100 == 0 and state:
            session.reset(), library.p_reset(*state)
        obs, mask = space.sample(), []
        if masked:
            mask = [np.concatenate([rng.permutation(n) <= rng.integers(n) for n in policy._core.actions.sizes])]
        flat = spaces.flatten(space, obs).astype(np.float32)
        assert library.p_act(*state, address(flat), *map(address, mask), address(action)) == 0
        expected = session.predict(obs, *mask)
        wanted.append(np.concatenate([np.ravel(part.pick(expected)) for part in parts]))
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-4)
    assert len(np.unique(found, axis=0)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_space(kind):
    agrees(policy_for(KINDS[kind], KINDS[kind], activation="relu" if kind == "box" else "tanh"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["discrete", "multi-binary", "nested"])
def test_masks(kind):
    agrees(policy_for(BOX, KINDS[kind], hidden=[]), masked=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "kind"), [*((name, "nested") for name in MEMORIES), ("all", "box"), ("all", "grid")]
)
def test_memory(memory, kind):
    agrees(policy_for(NESTED, KINDS[kind], hidden=[8], **MEMORIES[memory]), masked=kind == "nested")


@pytest.mark.parametrize("memory", [{}, {"frame_stack": 2, "observe_action": True}])
@pytest.mark.parametrize(("head", "done"), [("squashed", spaces.Box(2, 7, (2,))), ("q-values", KINDS["discrete"])])
def test_the_heads_of_sac_and_dqn(head, done, memory):
    agrees(policy_for(BOX, done, head=head, critic=False, **memory), masked=head == "q-values")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "env"), [("a2c", "Taxi-v4"), ("es", "Pendulum-v1"), ("sac", "Pendulum-v1"), ("dqn", "Taxi-v4")]
)
def test_a_trained_policy(algorithm, env):
    policy = train(env, algorithm, steps=400, hidden=[8], no_preset=True).policy
    agrees(policy, policy._core.masked)


def test_bad_input_is_refused_and_leaves_the_state_as_it_was():
    made = policy_for(BOX, KINDS["discrete"], **MEMORIES["all"]).export("p.c", masks=True)
    library, state, action = built(), ctypes.create_string_buffer(made["state"]), np.zeros(1, np.intc)
    obs, mask = np.ones(3, "f"), np.ones(5, bool)
    assert library.p_act(state, address(obs), address(mask), address(action)) == 0
    before, action[0] = state.raw, 99
    for bad in [(obs * np.nan, mask), (obs * np.inf, mask), (obs, ~mask)]:
        assert library.p_act(state, *map(address, bad), address(action)) == 1
    assert (state.raw, action[0]) == (before, 99)


KEYS = ["*/ #error /*", "a\\\nb", "??/", "int", "é", "a.b", "", '"']


@pytest.mark.parametrize(
    ("stem", "name"),
    [("math", "math"), ("2 fast-v1.0", "policy_2_fast_v1_0"), ("-é'", "policy"), ("_clip", "clip"), ("int", "int")],
)
def test_any_name_stays_valid(stem, name):
    space = spaces.Dict({key: spaces.Discrete(2) for key in KEYS} | {"a": spaces.Dict(b=BOX)})
    assert policy_for(space, space).export(f"{stem}.c", masks=True)["compiler"]
    assert hasattr(built(f"{stem}.c"), f"{name}_act")
    subprocess.run(["gcc", *STRICT, "-fsyntax-only", "-x", "c", f"./{stem}.h"], check=True)


def test_it_needs_no_heap_and_its_sizes_are_about_right(cli):
    policy_for(BOX, BOX, hidden=[64, 64], recurrent=16).save("a.safetensors")
    made = cli("export", "a.safetensors", "p.c", "--json").json
    assert made["function"] == "int p_act(p_state *state, const float *obs, float *action)"
    assert made["state"] == 4 * 16
    subprocess.run(["gcc", "-Os", "-fstack-usage", "-fno-stack-protector", "-c", "p.c"], check=True)
    assert re.findall(r" U _?([a-z]\w+)", subprocess.check_output(["nm", "p.o"], text=True)) == ["tanhf"]
    code, data, zeros = map(int, subprocess.check_output(["size", "p.o"], text=True).split()[6:9])
    assert (code, data, zeros) == (pytest.approx(made["flash"], rel=0.05), 0, 0)
    frames = [int(line.split("\t")[1]) for line in Path("p.su").read_text().splitlines()]
    assert max(frames) == pytest.approx(made["stack"], rel=0.2)
    assert f"flash    about {made['flash']:,} bytes" in cli("export", "a.safetensors", "p.c").out


def test_c_that_disagrees_is_not_written(monkeypatch):
    monkeypatch.setitem(source._HELPERS, "dense", source._HELPERS["dense"].replace("sum = READ", "sum = -READ"))
    with pytest.raises(upslope.RunError, match="disagrees"):
        policy_for(BOX, BOX).export("p.c")
    assert not list(Path().iterdir())


def test_with_no_compiler_it_says_that_nothing_was_checked(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    assert policy_for(BOX, BOX).export("p.c")["compiler"] is None
    assert "not checked" in caplog.text


def test_a_header_of_the_users_own_is_kept():
    Path("motor.h").write_text("void spin(void);")
    with pytest.raises(upslope.UsageError, match="no C export that upslope wrote"):
        policy_for(BOX, BOX).export("motor.c")
    assert [path.read_text() for path in Path().iterdir()] == ["void spin(void);"]
