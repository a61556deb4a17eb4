import os
import random
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import psutil
import pytest
from toys import Faulty, Sign, Walk, bits, small, survivors, train, untimed, workers

from upslope import RunError, UsageError

ALGORITHMS = ["a2c", "ppo", "es"]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_any_number_of_workers_gives_the_same_run(algorithm):
    alone = small("LunarLander-v3", algorithm)
    for count in (1, 2, 3):
        shared = small("LunarLander-v3", algorithm, workers=count)
        assert bits(shared) == bits(alone)
        assert untimed(shared.history) == untimed(alone.history)
    assert not workers()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("env", ["Pendulum-v1", "Hopper-v5"])
def test_a_killed_worker_changes_nothing(algorithm, env, caplog):
    if env == "Hopper-v5":
        pytest.importorskip("mujoco")

    def kill(run):
        if run.metrics["iterations"] == 3:
            workers()[1].kill()

    options = {"population": 40, "steps": 5000} if algorithm == "es" else {}
    assert bits(small(env, algorithm, workers=2, on_iteration=kill, **options)) == bits(
        small(env, algorithm, **options)
    )
    assert f"died with code {15 if os.name == 'nt' else -9}" in caplog.text
    assert "could not restore" not in caplog.text


@pytest.mark.slow
def test_a_hung_worker_is_replaced(caplog):
    def freeze(run):
        if run.metrics["iterations"] == 2:
            workers()[0].suspend()

    assert bits(small(Walk, "a2c", workers=2, worker_timeout=2, on_iteration=freeze)) == bits(small(Walk, "a2c"))
    assert "no answer in 2 s" in caplog.text
    assert not workers()


@pytest.mark.slow
def test_restarts_are_bounded():
    class Fatal(Sign):
        def advance(self, action):
            os._exit(3)

    with pytest.raises(RunError, match="worker 0 died with code 3, after 1 restarts"):
        train(Fatal, "a2c", workers=1, max_restarts=1)
    assert not workers()


@pytest.mark.slow
def test_an_exception_is_shown_and_not_retried(caplog):
    with pytest.raises(ZeroDivisionError, match="the simulator broke") as caught:
        train(partial(Faulty, at=9), "a2c", workers=2)
    assert 'raise ZeroDivisionError("the simulator broke")' in str(caught.value.__cause__)
    assert caught.value.__notes__[0] in ("Raised in environment 0, step 9.", "Raised in environment 4, step 9.")
    assert "Replacing" not in caplog.text
    assert not workers()


def test_an_instance_cannot_be_shared_out():
    with pytest.raises(UsageError, match="workers make their own"):
        train(Sign(), "a2c", workers=2)


@pytest.mark.slow
def test_a_script_with_no_main_guard(python):
    script = """
import gymnasium, numpy as np, upslope
print("once")
class Mine(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        print("chatter that must not reach the parent's pipe", file=None) if self.spec is None else None
        return np.zeros(1, np.float32), float(action), True, False, {}
gymnasium.register("Mine-v0", "__main__:Mine")
for env in "Mine-v0", lambda: gymnasium.make("Mine-v0"), Mine:
    print(upslope.train(env, "a2c", steps=400, workers=1, progress=False, eval_episodes=0).policy.predict([0]))
"""
    assert python(script).split() == ["once", "1", "1", "1"]


@pytest.mark.slow
def test_a_file_need_not_be_where_the_worker_is():
    Path("sim.py").write_text("import gymnasium\ndef make():\n    return gymnasium.make('CartPole-v1')")

    def remove_and_kill(run):
        if run.metrics["iterations"] == 1:
            Path("sim.py").unlink()
            workers()[0].kill()

    shared = small("sim.py:make", "a2c", workers=1, on_iteration=remove_and_kill)
    assert bits(shared) == bits(small(lambda: gymnasium.make("CartPole-v1"), "a2c"))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["ppo", "es"])
def test_a_torch_model_on_workers(algorithm):
    import torch

    class Net(torch.nn.Linear):
        def forward(self, obs):
            return super().forward(obs).split([2, 1], 1)

    reach = {"sigma": 1.0, "learning_rate": 0.1} if algorithm == "es" else {"learning_rate": 0.05}  # to flip a choice
    run = train(Sign, algorithm, model=lambda *spaces: Net(1, 3), steps=4200, workers=2, eval_episodes=20, **reach)
    assert run.mean_return == 1
    assert run.metrics["episode_return"] > 0.8  # which the workers earn only if they get the new weights


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL and sleep")
def test_no_process_outlives_kill_9():
    Path("stuck.py").write_text(
        "import gymnasium, subprocess, time\n"
        "def stall(reward):\n"
        "    subprocess.Popen(['sleep', '600']); open('stalled', 'w').close(); time.sleep(600)\n"
        "def make():\n"
        "    return gymnasium.wrappers.TransformReward(gymnasium.make('CartPole-v1'), stall)\n"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "upslope", "train", "a2c", "stuck.py:make", "--workers", "2"]
    ) as parent:
        while not Path("stalled").exists():
            assert parent.poll() is None
            time.sleep(0.05)
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal.SIGKILL)
    assert len(family) >= 3
    assert survivors(family) == []


@pytest.mark.slow
def test_findings_on_workers_are_told_once(caplog):
    class Careless(Sign):
        def __init__(self, offset=0):
            super().__init__()
            self.offset, self.observation_space = offset, gymnasium.spaces.Box(0, 2 * offset + 0.5, (1,), float)

        def start(self):
            return super().start().astype(float) + self.offset + random.random()

        def advance(self, action):
            return self.start(), 0.0, True, False, {}

    train(Careless, "a2c", steps=200, workers=2, eval_episodes=0)
    (told,) = caplog.messages
    assert "but its space declares" in told
    with pytest.raises(UsageError, match="float32"):
        train(partial(Careless, 1.7e9), "a2c", steps=200, workers=2, eval_episodes=0)


def test_a_worker_whose_environment_has_another_size_is_refused():
    parent = os.getpid()

    class Local(Sign):
        def __init__(self):
            super().__init__()
            self.observation_space = gymnasium.spaces.Box(-1, 1, (1 if os.getpid() == parent else 2,))

        def start(self):
            return super().start().repeat(self.observation_space.shape[0])

    with pytest.raises(UsageError, match=r"not alike.*\(1,\).*\(2,\)"):
        train(Local, "es", steps=10, workers=1)


def test_a_workers_environments_are_closed_when_one_raises():
    closed = Path("closed").absolute()

    class Tidy(Faulty):
        def close(self):
            with closed.open("a") as file:
                file.write("x")

    with pytest.raises(ZeroDivisionError):
        train(partial(Tidy, at=1), "a2c", n_envs=2, workers=1, steps=100)
    assert closed.read_text() == "xxx"  # the third is this process's own
