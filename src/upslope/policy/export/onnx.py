"""Writing a policy as one ONNX file, which is checked before it is written."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from upslope.errors import RunError, UsageError, require
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.policy.export import ports, verification
from upslope.policy.export.verification import EPISODE
from upslope.policy.networks.mlp import MlpNetwork
from upslope.storage import outputs

CHECKED = 256  # observations


def export(policy: PolicyCore, path: Path, masks: bool | None) -> dict[str, list[str]]:
    """Gives the names of the graph's inputs and outputs."""
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"the file to export to must end in .onnx, .c or .fmu, not {path.name}")
    outputs.claim(path, "ONNX export")
    masked = verification.is_masked(policy, masks)
    is_mlp = isinstance(policy.network, MlpNetwork)
    for module in ("onnx", "onnxruntime", *(() if is_mlp else ("onnxscript",))):
        require(module, "export", "onnx")

    feed = _feed(policy, tried := verification.examples(policy, masked, CHECKED))
    if is_mlp:
        from upslope.policy.export import graph

        model = graph.build(policy, masked)
    else:
        from upslope.policy.export import module as torch_module

        model = torch_module.to_onnx(policy, feed)
    model.producer_name, model.doc_string = outputs.ONNX_PRODUCER, outputs.CHECKSUM
    data = model.SerializeToString()
    *actions, valid = _played(policy, data, feed)
    verification.check(policy, tried, actions, "the exported graph")
    if not valid.all():
        raise RunError("the exported graph disagrees with the policy on which rows are valid, so it was not written")
    outputs.write(path, "ONNX export", data)
    return {"inputs": list(feed), "outputs": ports.output_names(policy)}


def _feed(policy: PolicyCore, tried: verification.Examples) -> dict[str, Array]:
    feed = dict(zip(ports.inputs(policy), tried.batches, strict=True))
    if tried.masks is not None:
        feed[ports.MASK] = tried.masks
    if policy.has_memory:
        feed[ports.STATE] = np.zeros((CHECKED, sum(ports.state_sizes(policy))), np.float32)
    return feed


def _played(policy: PolicyCore, data: bytes, feed: dict[str, Array]) -> list[Array]:
    """The graph's actions, and `valid`. With memory, the state goes from each row to the next of its episode."""
    import onnxruntime

    graph = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    if not policy.has_memory:
        return list(graph.run(None, feed))
    steps, state = [], feed[ports.STATE][::EPISODE]
    for t in range(EPISODE):
        *actions, state, valid = graph.run(
            None, {name: x[t::EPISODE] for name, x in feed.items()} | {ports.STATE: state}
        )
        steps.append([*actions, valid])
    return [np.stack(part, 1) for part in zip(*steps, strict=True)]
