"""Learn CartPole with an ESAgent, scoring each member of the population in a thread with its own clone."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import torch

from upslope.agents import ESAgent

POPULATION, UPDATES = 10, 1000


def play(agent, env, seed, is_eval=False):
    obs, _ = env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(int(agent.predict(obs, is_eval).argmax()))
        total, done = total + reward, terminated or truncated
    return total


def main(seed=None):
    model = torch.nn.Sequential(torch.nn.Linear(4, 20), torch.nn.Tanh(), torch.nn.Linear(20, 2))
    agent = ESAgent(model, Path(__file__).with_name("evokit_cartpole.prototxt"), seed)
    clones = [agent.clone() for _ in range(POPULATION)]
    envs = [gymnasium.make("CartPole-v1") for _ in clones]

    with ThreadPoolExecutor(2) as pool:
        for update in range(1, UPDATES + 1):
            keys = [clone.add_noise() for clone in clones]
            agent.update(keys, pool.map(play, clones, envs, [update] * POPULATION))
            if update % 10 == 0:
                score = sum(play(agent, envs[0], 1000 + episode, is_eval=True) for episode in range(10)) / 10
                print(f"update {update}: return {score:.0f}")
                if score >= 475:
                    break
    return score


if __name__ == "__main__":
    main()
