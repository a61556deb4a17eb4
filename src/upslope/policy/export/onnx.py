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

CHECKED = 256  # observations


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
    return {"inputs": list(feed), "outputs": list(ports.outputs(policy.action_space))}


def _examples(policy: Controller, masked: bool) -> tuple[list[Any], dict[str, Array]]:
    """Observations, half of them like those seen in training where that is known, and the same as a batch."""
    space, rng, inputs = (
        copy.deepcopy(policy.observation_space),
        np.random.default_rng(0),
        ports.inputs(policy.observation_space),
    )
    space.seed(0)
    samples = [space.sample() for _ in range(CHECKED)]
    feed = {}
    for (name, leaf), span in zip(inputs.items(), policy.observations.spans, strict=True):
        batch = feed[name] = np.array([leaf.pick(sample) for sample in samples], leaf.space.dtype)
        if policy.normalizer.normalizes_obs and batch.dtype.kind == "f":
            mean, variance = policy.normalizer.stats[:, span]
            batch[::2] = rng.normal(mean, np.sqrt(variance), (CHECKED // 2, len(mean))).reshape(batch[::2].shape)
    observations = [nest(space, (batch[row] for batch in feed.values())) for row in range(CHECKED)]
    if masked:
        sizes = policy.actions.sizes
        feed[ports.MASK] = np.hstack(
            [rng.permuted(np.arange(n) <= rng.integers(n, size=(CHECKED, 1)), axis=1) for n in sizes]
        )
    return observations, feed


def _check(policy: Controller, data: bytes, observations: list[Any], feed: dict[str, Array]) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    masks = feed.get(ports.MASK, [None] * CHECKED)
    expected = [policy.predict(obs, mask) for obs, mask in zip(observations, masks, strict=True)]
    outputs = ports.outputs(policy.action_space)
    for (name, leaf), span, found in zip(outputs.items(), policy.actions.spans, session.run(None, feed), strict=True):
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
