import pytest
import torch
from toys import train

import upslope
from upslope import A2C, PPO
from upslope.policy.networks.torch.precision import full_precision

CUDNN = torch.backends.cudnn


@pytest.mark.parametrize(
    "settings",
    [PPO(n_steps=8, n_epochs=2, kl_step=1e-7), PPO(n_steps=8, n_epochs=2, target_kl=0.01, critic_warmup=64), A2C()],
)
def test_what_an_algorithm_keeps_of_its_metrics_can_be_saved(gpu, settings):
    options = {"env": "CartPole-v1", "algorithm": settings, "steps": 300, "engine": "torch"}
    with gpu:
        train(**options, device="cuda", out="a", on_iteration=lambda run: run.steps > 150)
        run = upslope.resume("a", device="cuda", progress=False)
    assert run.policy.weights == pytest.approx(train(**options).policy.weights, abs=1e-3)


def test_a_run_turns_tf32_off_for_its_own_passes_only(gpu):
    passes, between = [], set()

    class Net(torch.nn.Linear):
        def forward(self, obs):
            passes.append((self, torch.is_grad_enabled(), CUDNN.allow_tf32))
            return super().forward(obs).split([2, 1], 1)

    def after_iteration(run):
        if not between:
            passes.clear()  # the model is first tried on the CPU
        between.add(CUDNN.allow_tf32)

    with gpu:
        options = {"model": lambda *_: Net(4, 3), "on_iteration": after_iteration, "eval_episodes": 1}
        train("CartPole-v1", A2C(), steps=200, device="cuda", **options)
    learners = {model for model, learns, _ in passes if learns}  # a copy of the best policy plays on the CPU
    inside = {allowed for model, _, allowed in passes if model in learners}
    assert (inside, between, CUDNN.allow_tf32) == ({False}, {True}, True)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(CUDNN, "conv"), reason="this PyTorch has only allow_tf32")
def test_the_users_own_switches_come_back(python):
    script = """
import torch
from upslope.policy.networks.torch.precision import full_precision
c = torch.backends.cudnn
now = lambda: (c.conv.fp32_precision, c.rnn.fp32_precision)
for setting in ("", "c.allow_tf32 = False", "c.conv.fp32_precision = 'tf32'", "torch.backends.fp32_precision = 'tf32'"):
    exec(setting)
    before = now()
    with full_precision:
        assert now() == ("ieee", "ieee"), setting
    assert now() == before, setting
"""
    python(script)


def test_the_last_to_leave_puts_the_flag_back():
    with full_precision:
        with full_precision:
            pass
        assert not CUDNN.allow_tf32
    assert CUDNN.allow_tf32
