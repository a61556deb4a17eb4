"""Writing a policy as one ONNX file, which is checked before it is written."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import numpy as np

from upslope.errors import RunError, UsageError, require
from upslope.interfaces import Array
from upslope.policy import file
from upslope.policy.controller import Controller
from upslope.policy.export import ports
from upslope.policy.networks.mlp import MlpNetwork
from upslope.spaces.tree import nest

CHECKED, _EPISODE = 256, 8  # observations; with memory, they make episodes of this many steps


def export(policy: Controller, path: Path, masks: bool | None) -> dict[str, list[str]]:
    """Gives the names of the graph's inputs and outputs."""
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"the file to export to must end in .onnx, not {path.name}")
    masked = policy.masked if masks is None else masks
    if masked and not policy.actions.n_logits:
        raise UsageError(f"there is nothing to mask in {policy.action_space}")
    perceptron = isinstance(policy.network, MlpNetwork)
    for module in ("onnx", "onnxruntime", *(() if perceptron else ("onnxscript",))):
        require(module, "export", "onnx")

    observations, feed = _examples(policy, masked)
    if perceptron:
        from upslope.policy.export import graph

        model = graph.build(policy, masked)
    else:
        from upslope.policy.export import module as torch_module

        model = torch_module.to_onnx(policy, feed)
    data = model.SerializeToString()
    _check(policy, data, observations, feed)
    try:
        file.write_atomically(path, data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return {"inputs": list(feed), "outputs": ports.output_names(policy)}


def _examples(policy: Controller, masked: bool) -> tuple[list[Any], dict[str, Array]]:
    """Observations, half of them like those seen in training where that is known, and the same as a batch."""
    space, rng, inputs = (
        copy.deepcopy(policy.observation_space),
        np.random.default_rng(0),
        ports.inputs(policy),
    )
    space.seed(0)
    samples = [space.sample() for _ in range(CHECKED)]
    feed = {}
    for (name, leaf), span, stacked in zip(
        inputs.items(), policy.observations.spans, policy.inputs.spans, strict=False
    ):
        batch = feed[name] = np.array([leaf.pick(sample) for sample in samples], leaf.space.dtype)
        if policy.normalizer.normalizes_obs and batch.dtype.kind == "f":
            mean, variance = policy.normalizer.stats[:, stacked.stop - (span.stop - span.start) : stacked.stop]
            batch[::2] = rng.normal(mean, np.sqrt(variance), (CHECKED // 2, len(mean))).reshape(batch[::2].shape)
    observations = [nest(space, (batch[row] for batch in feed.values())) for row in range(CHECKED)]
    if masked:
        sizes = policy.actions.sizes
        feed[ports.MASK] = np.hstack(
            [rng.permuted(np.arange(n) <= rng.integers(n, size=(CHECKED, 1)), axis=1) for n in sizes]
        )
    if policy.has_memory:
        feed[ports.STATE] = np.zeros((CHECKED, sum(ports.state_sizes(policy))), np.float32)
    return observations, feed


def _played(policy: Controller, data: bytes, feed: dict[str, Array]) -> list[Array]:
    """The graph's actions. With memory, the state goes from each row to the next of its episode."""
    import onnxruntime

    graph = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    if not policy.has_memory:
        return list(graph.run(None, feed))
    steps, state = [], feed[ports.STATE][::_EPISODE]
    for t in range(_EPISODE):
        *actions, state = graph.run(None, {name: x[t::_EPISODE] for name, x in feed.items()} | {ports.STATE: state})
        steps.append(actions)
    return [np.stack(part, 1) for part in zip(*steps, strict=True)]


def _check(policy: Controller, data: bytes, observations: list[Any], feed: dict[str, Array]) -> None:
    masks, sessions = feed.get(ports.MASK, [None] * CHECKED), [policy.session() for _ in observations[::_EPISODE]]
    expected = [sessions[i // _EPISODE].predict(obs, masks[i]) for i, obs in enumerate(observations)]
    outputs, played = ports.outputs(policy.action_space), _played(policy, data, feed)
    for (name, leaf), span, found in zip(outputs.items(), policy.actions.spans, played, strict=True):
        wanted = np.array([leaf.pick(action) for action in expected], float).reshape(CHECKED, -1)
        real = leaf.space.dtype.kind == "f"
        tolerance = (
            max(1e-4, np.finfo(leaf.space.dtype).eps) * (policy.actions.mapping[1, span] + np.abs(wanted))
            if real
            else 0
        )
        wrong = ~(np.abs(found.reshape(CHECKED, -1) - wanted) <= tolerance)
        # Rounding can tip a choice between two options that all but tie.
        if wrong.sum() > (0 if real else wrong.size // 100):
            raise RunError(f"the exported graph disagrees with the policy on {name}, so it was not written")
