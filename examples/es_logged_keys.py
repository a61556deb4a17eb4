"""Tune a ranking model for clicks on its top result, a metric with no gradient, from a log of keys.

Serving and learning share nothing but two files, so each could be a short-lived process of its own.
"""

import json
import tempfile
from pathlib import Path

import torch

import upslope
from upslope.agents import ESAgent, SamplingKey

FEATURES, BUCKETS = 8, 32
TASTE = torch.linspace(-1, 1, FEATURES)  # what the simulated visitors like, which the model never sees


def new_agent():
    return ESAgent(torch.nn.Linear(FEATURES, 1), upslope.ES(sigma=0.2, learning_rate=0.05))


def click_rate(agent, visits, is_eval=False):
    results = torch.randn(visits, 10, FEATURES)
    shown = agent.predict(results, is_eval)[..., 0].argmax(1)
    return (shown == (results @ TASTE).argmax(1)).float().mean().item()


def serve(saved, log):
    agent = new_agent()
    agent.load(saved)
    with log.open("w") as lines:
        for bucket in range(BUCKETS):
            key = agent.add_noise(member=bucket)  # every server gives this bucket the same model
            print(json.dumps({"key": key.to_json(), "clicks": click_rate(agent, 100)}), file=lines)


def learn(saved, log):
    agent = new_agent()
    agent.load(saved)
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    agent.update([SamplingKey.from_json(row["key"]) for row in rows], [row["clicks"] for row in rows])
    agent.save(saved)
    return click_rate(agent, 2000, is_eval=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        saved, log = Path(folder, "ranker.safetensors"), Path(folder, "served.jsonl")
        new_agent().save(saved)
        for day in range(1, 61):
            serve(saved, log)
            rate = learn(saved, log)
            if day % 10 == 1 or day == 60:
                print(f"day {day}: the top result is clicked on {rate:.0%} of visits")
    return rate


if __name__ == "__main__":
    main()
