import json
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import Sign, small

import upslope


@pytest.mark.slow
def test_tensorboard_reads_the_events_of_a_resumed_run():
    small(Sign, "ppo", out="a", tensorboard=True, on_iteration=lambda run: run.steps > 1000)
    upslope.resume("a", env=Sign, progress=False)
    rows = [json.loads(line) for line in Path("a/metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator("a").Reload()
    for tag, name, factor in [
        ("rollout/ep_rew_mean", "episode_return", 1),
        ("rollout/success_rate", "info/is_success", 1),
        ("eval/mean_reward", "eval_return", 1),
        ("train/entropy_loss", "entropy", -1),
        ("train/policy_gradient_loss", "policy_loss", 1),
        ("train/approx_kl", "approx_kl", 1),
    ]:
        expected = [(row["steps"], factor * row[name]) for row in rows if name in row]
        np.testing.assert_allclose([(event.step, event.value) for event in events.Scalars(tag)], expected, rtol=1e-6)
