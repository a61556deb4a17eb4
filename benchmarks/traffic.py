"""What an iteration sends and what it cannot share out, from which the limit of scaling is projected."""

import pickle

import upslope
from upslope.workers.connections import process

CASES = {
    "A2C HalfCheetah-v5, 8 x 5": ("HalfCheetah-v5", upslope.A2C(), 20_000),
    "PPO HalfCheetah-v5, 8 x 256": ("HalfCheetah-v5", upslope.PPO(), 20_480),
    "ES Swimmer-v5, 32 linear members": ("Swimmer-v5", upslope.ES(hidden=()), 64_000),
}


def traffic(repeats):
    sizes, call = [], process.ProcessConnection.call

    def counted(link, request, timeout):
        answer = call(link, request, timeout)
        if pickle.loads(request)[0] == "work":
            sizes.append((len(request), len(answer)))
        return answer

    process.ProcessConnection.call = counted
    for label, (env, settings, steps) in CASES.items():
        sizes.clear()
        alone, shared = (
            upslope.train(env, settings, steps=steps, no_preset=True, workers=workers, progress=False, eval_episodes=0)
            for workers in (None, 2)
        )
        count = alone.metrics["iterations"]
        work, serial = (alone.metrics[f"{phase}_seconds"] / count for phase in ("collect", "update"))
        overhead = max(shared.metrics["collect_seconds"] / count - work / 2, 0)
        sent, received = (sum(side) / count / 1000 for side in zip(*sizes, strict=True))
        print(
            f"{label}: with two workers {sent:.1f} kB out and {received:.1f} kB back; {1000 * work:.1f} ms to share,"
            f" {1000 * serial:.2f} ms of update, and {1000 * overhead:.2f} ms lost to messages and waiting"
        )
