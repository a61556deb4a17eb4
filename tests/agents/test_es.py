import copy
import os
import random
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from upslope import ES, UsageError
from upslope.agents import ESAgent, SamplingKey

EXAMPLES = Path(__file__).parents[2] / "examples"
SGD = ES(optimizer="sgd", learning_rate=2.0, sigma=0.5, mirrored=False, max_staleness=1)


class Bare(nn.Module):
    """Returns its own weights, so that a member can be seen."""

    def __init__(self, *sizes, dtype=torch.float32):
        super().__init__()
        self.parts = nn.ParameterList(torch.ones(size, dtype=dtype) for size in sizes or (3, 6))

    def forward(self, x):
        return torch.cat([part.flatten() for part in self.parts])


def draw(agent, count):
    """Keys, and each one's member minus the weights."""
    keys, steps = [], []
    for _ in range(count):
        keys.append(agent.add_noise())
        steps.append(agent.predict(None) - agent.predict(None, is_eval=True))
    return keys, torch.stack(steps)


def test_one_update_by_hand():
    model = Bare()
    agent = ESAgent(model, SGD, seed=0)
    keys, steps = draw(agent, 3)
    agent.update([*keys, keys[0]], [0.0, 9.0, 2.0, 10.0])  # the first key averages 5, so it ranks in the middle
    torch.testing.assert_close(model(None), 1 + 2.0 * (0.5 * steps[1] - 0.5 * steps[2]) / 3)
    assert (agent.version, agent.param_size) == (1, 9)


def test_order_and_agent_do_not_matter():
    sampler, models = ESAgent(Bare(), seed=0), [Bare(), Bare()]
    rows = [(sampler.add_noise().to_json(), random.Random(i).random()) for i in range(9)]
    for model, order in zip(models, (rows, rows[::-1]), strict=True):
        ESAgent(model).update(*zip(*order, strict=True))
    assert torch.equal(models[0](None), models[1](None))
    assert (models[0](None) != 1).all()


def test_late_rewards_are_ranked_within_their_version_or_dropped():
    model = Bare()
    agent = ESAgent(model, SGD, seed=0)
    drawn = []
    for _ in range(2):
        drawn.append(draw(agent, 2))
        agent.update(drawn[-1][0], [0, 0])
    (ancient, _), (old, old_steps), (new, new_steps) = *drawn, draw(agent, 2)
    with pytest.warns(UserWarning, match="dropped 2 of 6"):
        agent.update([*ancient, *old, *new], [5, 6, 1, 0, 100, 101])
    expected = 1 + 2.0 * 0.5 * (old_steps[0] - old_steps[1] - new_steps[0] + new_steps[1]) / 4
    torch.testing.assert_close(model(None), expected)
    assert agent.dropped == 2


def test_a_bad_update_changes_nothing():
    model = Bare()
    agent = ESAgent(model, seed=0)
    keys, _ = draw(agent, 3)
    future = SamplingKey(7, 1, 1, 0.1)
    for bad in [(keys, [1, 2]), (keys[:1], [1]), ([], []), ([keys[0]] * 2, [1, 2]), ([*keys, future], [1, 2, 3, 4])]:
        with pytest.raises(UsageError):
            agent.update(*bad)
    assert (agent.version, model(None).tolist()) == (0, [1] * 9)


def test_noise_is_one_stream_however_the_weights_are_cut():
    key = SamplingKey(0, 2026, -1, 1.0)
    members = []
    for model in (Bare(20), Bare(1, 1, 5, (2, 3), 7), Bare(3, 17, dtype=torch.float64)):
        agent = ESAgent(model)
        agent.apply(key)
        members.append(agent.predict(None).float())
    assert torch.equal(members[0], members[1])
    torch.testing.assert_close(members[0], members[2])
    assert len(members[0].unique()) == 20  # so two layers of one shape get different noise


def test_keys_logged_under_format_1_still_replay():
    agent = ESAgent(Bare(2))
    agent.apply('{"version":0,"noise":0,"sign":1,"sigma":1.0,"format":1}')
    # Box-Muller of 0x6627e8d5 and 0xe169c58d, the published first words of Philox for a zero key.
    radius, angle = np.sqrt(-2 * np.log(0x6627E8D5 / 2**32)), 2 * np.pi * 0xE169C58D / 2**32
    assert agent.predict(None).tolist() == pytest.approx(
        [1 + radius * np.cos(angle), 1 + radius * np.sin(angle)], abs=1e-6
    )


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"format":2}', '{"version":0,"noise":1,"sign":0,"sigma":1,"format":1}']
)
def test_a_bad_key_is_refused(text):
    with pytest.raises(UsageError, match="sampling key"):
        SamplingKey.from_json(text)


def test_frozen_tied_batchnorm_and_dropout():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 4), nn.Linear(4, 4))
    model[3].weight = model[0].weight
    frozen = model[4].requires_grad_(False).weight.clone()
    agent, x = ESAgent(model, ES(sigma=1e-9), seed=0), torch.randn(16, 4)
    clone = agent.clone()
    keys = [clone.add_noise() for _ in range(2)]
    assert agent.param_size == 16 + 4 + 8 + 4

    model(3 * x + 1)  # the parent's statistics move after the copy was made
    expected, mean = copy.deepcopy(model).eval()(x), model[1].running_mean.clone()
    torch.testing.assert_close(clone.predict(x), expected)
    torch.testing.assert_close(clone.predict(x.double().numpy(), is_eval=True), expected)
    agent.update(keys, [0, 1])
    assert model.training
    assert model[3].weight is model[0].weight
    assert torch.equal(model[4].weight, frozen)
    assert torch.equal(model[1].running_mean, mean)


def test_clones_in_threads_never_share_a_key_or_a_copy():
    agent = ESAgent(Bare(), seed=0)
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda clone: draw(clone, 100), [agent.clone() for _ in range(4)]))
    assert len({key for keys, _ in drawn for key in keys}) == 400
    for keys, steps in drawn:
        for key, step in zip(keys, steps, strict=True):
            agent.apply(key)
            assert torch.equal(agent.predict(None) - 1, step)


def test_seeds_and_members(monkeypatch):
    agents = [ESAgent(Bare(), seed=seed) for seed in (0, 1, None, None)]
    assert len({agent.add_noise().noise for agent in agents}) == 4
    assert ESAgent(Bare(), seed=5).add_noise() == ESAgent(Bare(), seed=5).add_noise()
    assert len({agent.add_noise(member=7) for agent in agents}) == 1
    _, steps = draw(ESAgent(Bare()), 2)
    torch.testing.assert_close(steps[0], -steps[1])

    before = agents[3].add_noise(), agents[3].add_noise()
    agents[3]._family.issued -= 2  # as in a forked child, which starts from the same count
    monkeypatch.setattr(os, "getpid", lambda: 1)
    assert agents[3].add_noise() not in before


def test_saving_and_loading_changes_nothing():
    def step(agent):
        keys, steps = draw(agent, 4)
        agent.update(keys, steps.sum(1))
        return keys

    settings = ES(learning_rate="linear:0.1", sigma="piecewise:0=0.1,2=0.3")
    whole = ESAgent(Bare(), settings, seed=3, steps=5)
    ESAgent(Bare(), settings, seed=3, steps=5).save("agent.safetensors")
    for sigma in (0.1, 0.1, 0.3, 0.3):
        brief = ESAgent(Bare(), settings, seed=3, steps=5)
        brief.load("agent.safetensors")
        keys = step(brief)
        assert (keys, keys[0].sigma) == (step(whole), sigma)
        brief.save("agent.safetensors")
    assert torch.equal(brief.model(None), whole.model(None))
    with pytest.raises(UsageError, match=r"another model.*parts\.1"):
        ESAgent(Bare(3, 7)).load("agent.safetensors")
    with pytest.raises(UsageError, match="version 3 of the weights"):
        whole.apply(keys[0])


def test_a_schedule_needs_a_length():
    with pytest.raises(UsageError, match="steps="):
        ESAgent(Bare(), ES(sigma="linear:1"))


def test_configs():
    Path("a.toml").write_text("sigma = 0.25\nseed = 4")
    assert ESAgent(Bare(), "a.toml").add_noise() == ESAgent(Bare(), ES(sigma=0.25), seed=4).add_noise()
    Path("b.prototxt").write_bytes(
        b'\xef\xbb\xbfseed : 1024 # mine\r\noptimizer { type: "aDam", base_lr: 0.05, },\r\n'
        b'async_es { model_md5: "a" model_md5: "b" max_to_keep: 3 }'
    )
    expected = ES(sigma=1, mirrored=False, learning_rate=0.05, max_staleness=2)
    assert ESAgent(Bare(), "b.prototxt").add_noise() == ESAgent(Bare(), expected, seed=1024).add_noise()
    assert ESAgent(Bare(), "b.prototxt").settings == expected
    Path("c.prototxt").write_text("\noptimizer { base_rl: 1 }")
    with pytest.raises(UsageError, match=r"2:13.*base_rl"):
        ESAgent(Bare(), "c.prototxt")


def test_evokits_momentum_is_a_moving_average():
    Path("empty.prototxt").touch()
    model = Bare()
    agent = ESAgent(model, "empty.prototxt")
    keys, steps = draw(agent, 2)
    agent.update(keys, [0, 1])
    agent.update(draw(agent, 2)[0], [1, 1])
    ascent = (steps[1] - steps[0]) / 4
    torch.testing.assert_close(model(None) - 1, 1e-3 * (0.1 + 0.09) * ascent, atol=2e-7, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(("example", "floor"), [("es_threads.py", 475), ("es_logged_keys.py", 0.85)])
def test_the_examples_learn(example, floor):
    assert runpy.run_path(str(EXAMPLES / example))["main"]() >= floor
