import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import upslope

ENV_FILE = """
import gymnasium
def make(limit=20):
    print("chatter")
    return gymnasium.make("CartPole-v1", max_episode_steps=limit)
def broken():
    return gymnasium.wrappers.TransformReward(make(), lambda reward: 1 / 0)
def double(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)
gymnasium.register("Short-v0", make)
"""


def test_train_then_eval(cli):
    ten = ["--eval-episodes", 10, "--json"]
    trained = cli("train", "ppo", "CartPole-v1", "--steps", "2e3", "--hidden", 8, 8, "--no-normalize-obs", *ten)
    assert trained.code == 0
    expected = {"steps": 2048, "engine": "compiled", "env_backend": "native", "stop_reason": "steps"}
    assert trained.json.items() >= expected.items()
    assert "preset   CartPole-v1" in trained.err
    assert "\x1b" not in trained.err
    policy = upslope.load(trained.json["out"])
    assert (policy._core.network.hidden, policy._core.normalizer.normalizes_obs) == ((8, 8), False)

    suggested = shlex.split(trained.err.split("Next:\n")[1].splitlines()[0], posix=os.name == "posix")
    evaluated = cli(*suggested[1:], "--episodes", 10, "--json").json
    assert evaluated["mean_return"] == trained.json["mean_return"] == sum(evaluated["returns"]) / 10
    assert "over 100 episodes" in cli("eval", Path(trained.json["out"], "best.safetensors")).out


def test_each_run_gets_a_new_folder(cli):
    outs = {cli("train", "a2c", "CartPole-v1", "--steps", 1, "--json").json["out"] for _ in range(2)}
    assert {Path(out).parent.name for out in outs} == {"runs"}
    assert len(outs) == 2


def test_commands_at_the_same_moment_get_a_folder_each(cli):
    """The second starts while the first is still making its environment."""
    Path("nested.py").write_text(
        "import gymnasium, upslope.cli\n"
        "assert upslope.cli.main(['train', 'a2c', 'inner/nested.py:make', '--steps', '1']) == 0\n"
        "make = lambda: gymnasium.make('CartPole-v1')"
    )
    Path("inner").mkdir()
    Path("inner/nested.py").write_text("import gymnasium\nmake = lambda: gymnasium.make('CartPole-v1')")
    assert cli("train", "a2c", "nested.py:make", "--steps", 1).code == 0
    assert len(list(Path("runs").glob("*/policy.safetensors"))) == 2


def test_suggested_commands_use_the_quotes_that_every_shell_knows(cli):
    assert 'upslope eval "my run"' in cli("train", "a2c", "CartPole-v1", "--steps", 1, "--out", "my run").err


@pytest.mark.parametrize("env", ["mine.py:make", "mine:make", "mine:Short-v0"])
def test_every_way_of_naming_an_environment(cli, env):
    Path("mine.py").write_text(ENV_FILE)
    flags = ["--env-kwargs", '{"limit": 5}', "--wrapper", "mine.py:double"]
    assert cli("train", "a2c", env, *flags, "--steps", 1, "--out", "a", "--json").json["mean_return"] == 10
    assert cli("eval", "a", "--episodes", 2, "--json").json["returns"] == [10, 10]
    assert cli("eval", "a/best.safetensors", "--env", env, *flags, "--json").json["mean_return"] == 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train ppo CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("train ppo LunarLander-v2", "Did you mean 'LunarLander-v3'"),
        ("train ppo nowhere:Env-v0", "no module named 'nowhere'"),
        ("train ppo nowhere.py:make", "no file nowhere.py"),
        (r"train ppo 'C:\sim\env.py:make'", r"no file C:\sim\env.py"),
        ("train ppo env.py", "env.py:make_env"),
        ("train ppo ''", "no environment"),
        ("train td3 CartPole-v1", "invalid choice"),
        ("train ppo", "ENV"),
        ("train ppo CartPole-v1 --n-step 3", "Did you mean '--n-steps'"),
        ("train a2c CartPole-v1 --n-epochs 3", "setting of ppo"),
        ("train ppo CartPole-v1 --gamma 2", "at most 1"),
        ("train ppo CartPole-v1 --steps -1e3", "at least 1"),
        ("train ppo CartPole-v1 --learning-rate exp:1", "not a number or a schedule"),
        ("train ppo CartPole-v1 --n-envs 1e9", "GB of memory"),
        ("train ppo LunarLander-v3 --n-envs 1e8 --n-steps 1", "GB of memory"),
        ("train ppo CartPole-v1 --hidden 1e6 1e6", "lower hidden"),
        ("train es CartPole-v1 --population 1e12", "lower population"),
        ("train ppo CartPole-v1 --env-kwargs {a:1}", "JSON object"),
        ("""train ppo CartPole-v1 --env-kwargs '{"colour": 1}'""", "colour"),
        ("train ppo CartPole-v1 --wrapper gymnasium.wrappers:ClipActon", "Did you mean 'ClipAction'"),
        ("train ppo CartPole-v1 --wrapper gymnasium.wrappers:TimeLimit", "max_episode_steps"),
        ("train ppo LunarLander-v3 --env-backend native", "no native version"),
        ("train ppo CartPole-v1 --eval-env Acrobot-v1", "observes"),
        ("train ppo CartPole-v1 --config none.toml", "cannot read none.toml"),
        ("train ppo CartPole-v1 --init nothing", "no policy file"),
        ("eval none", "no policy file"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, line, message):
    result = cli(*shlex.split(line))
    assert (result.code, result.out, os.listdir()) == (2, "", [])
    assert result.err.startswith("upslope: ")
    assert result.err.count("\n") == 1
    assert message in result.err


def test_a_fault_in_the_users_code_shows_their_traceback(cli):
    Path("mine.py").write_text(ENV_FILE)
    result = cli("train", "a2c", "mine.py:broken")
    assert result.code == 1
    assert "lambda reward: 1 / 0" in result.err
    assert "environment 0, step 1" in result.err


def test_divergence_exits_with_1(cli):
    result = cli("train", "a2c", "Pendulum-v1", "--learning-rate", "1e30", "--json")
    assert (result.code, result.json["stop_reason"]) == (1, "diverged")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="Windows cannot send a process these signals")
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_policy(number, code):
    command = [
        sys.executable,
        "-m",
        "upslope",
        "train",
        "a2c",
        "CartPole-v1",
        "--steps",
        "1e10",
        "--out",
        "a",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "left" in line)
        process.send_signal(number)
        assert process.wait(60) == code
    assert upslope.load("a").origin.steps > 0


@pytest.mark.slow
def test_the_command_still_collects_an_environments_garbage():
    Path("tidy.py").write_text(ENV_FILE + "import gc\nassert gc.isenabled()\n")
    subprocess.run([sys.executable, "-m", "upslope", "train", "a2c", "tidy.py:make", "--steps", "100"], check=True)


def test_help_loads_no_numerical_library(python):
    script = """
import contextlib, sys
from upslope.cli import main
with contextlib.suppress(SystemExit):
    main(["train", "ppo", "--help-all"])
print(sorted({"numpy", "numba", "gymnasium"} & set(sys.modules)))
"""
    printed = python(script)
    assert "--clip-range" in printed
    assert printed.endswith("[]")
