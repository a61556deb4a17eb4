"""Writing a policy as one C file and its header, which are checked before they are written."""

from __future__ import annotations

import logging
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from upslope.errors import RunError, UsageError
from upslope.interfaces import Array
from upslope.policy.core import PolicyCore
from upslope.policy.export import verification
from upslope.policy.export.c.interface import Interface
from upslope.policy.export.c.source import Source
from upslope.policy.networks.mlp import MlpNetwork
from upslope.storage import outputs

log = logging.getLogger("upslope")

CHECKED = 1000  # observations
MOST_WEIGHTS = 4_000_000
_COMPILERS = ("cc", "gcc", "clang")  # not $CC, which may well be the device's

_DRIVER = """
#include <stdio.h>
#include "exported.h"

int main(void)
{{
    static float obs[{observations}];
    static unsigned char mask[{flags} + 1];
    static {kind} action[{actions}];
    FILE *in = fopen("given", "rb"), *out = fopen("played", "wb");
    {state}
    for (int step = 0; fread(obs, sizeof obs, 1, in) && fread(mask, sizeof mask, 1, in); step++) {{
        {reset}
        if ({name}_act({arguments}) || !fwrite(action, sizeof action, 1, out))
            return 1;
    }}
    return fclose(out);
}}
"""


def export(policy: PolicyCore, path: Path, masks: bool | None) -> dict[str, Any]:
    """Gives the header's path, the function's prototype, the bytes that it needs, and the compiler that checked it."""
    check_exportable(policy, "C")
    header = path.with_suffix(".h")
    interface = Interface(policy, path.stem, verification.is_masked(policy, masks))
    source = Source(policy, interface)
    texts = {header: interface.header(), path: source.text()}
    for target in texts:
        outputs.claim(target, "C export")
    with outputs.writing(path):
        compiler = _check(policy, interface, *texts.values())
    for target, text in texts.items():
        outputs.write(target, "C export", text.encode("ascii"))
    sizes = {"flash": source.flash, "stack": source.stack, "state": interface.state_bytes}
    return {"header": str(header), "function": interface.act, **sizes, "compiler": compiler}


def check_exportable(policy: PolicyCore, form: str) -> None:
    if not isinstance(policy.network, MlpNetwork):
        raise UsageError(f"only upslope's MLPs export to {form}: export the CNN or your own model to .onnx")
    if (size := policy.network.actor_size) > MOST_WEIGHTS:
        raise UsageError(f"{form} takes up to {MOST_WEIGHTS:,} weights, not {size:,}: export to .onnx")


def find_compiler(otherwise: str) -> str | None:
    if not (compiler := next(filter(shutil.which, _COMPILERS), None)):
        log.warning("There is no C compiler here (%s), so %s.", ", ".join(_COMPILERS), otherwise)
    return compiler


def _check(policy: PolicyCore, interface: Interface, header: str, source: str) -> str | None:
    if not (compiler := find_compiler("the C is not checked")):
        return None
    tried = verification.examples(policy, interface.masked, CHECKED)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, text in {"exported.h": header, "exported.c": source, "main.c": _driver(interface)}.items():
            (folder / name).write_text(text)
        (folder / "given").write_bytes(_given(policy, tried).tobytes())
        command = [compiler, "-std=c99", "-O1", "main.c", "exported.c", "-o", "main.exe", "-lm"]
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if built.returncode:
            log.warning("%s cannot build the check, so the C is not checked:\n%.1000s", compiler, built.stderr.strip())
            return None
        if subprocess.run([folder / "main.exe"], cwd=folder).returncode:
            raise RunError("the exported C failed on an observation, so it was not written")
        played = np.fromfile(folder / "played", np.float32 if interface.kind == "float" else np.intc).reshape(
            CHECKED, -1
        )
    verification.check(policy, tried, [played[:, span] for span in interface.spans], "the exported C")
    return compiler


def _given(policy: PolicyCore, tried: verification.Examples) -> Array:
    """A row of bytes for each step: the observation, the mask, and one more, since C has no empty array."""
    rows = np.zeros((CHECKED, policy.observations.size), np.float32)
    for obs, row in zip(tried.observations, rows, strict=True):
        policy.observations.write(obs, row)
    masks = [] if tried.masks is None else [tried.masks]
    return np.hstack([rows.view(np.uint8), *masks, np.zeros((CHECKED, 1), np.uint8)])


def _driver(interface: Interface) -> str:
    name, policy = interface.name, interface.policy
    return _DRIVER.format(
        name=name,
        kind=interface.kind,
        observations=policy.observations.size,
        flags=interface.masked * policy.actions.n_logits,
        actions=policy.actions.size,
        state=f"static {name}_state state;" * policy.has_memory,
        reset=f"if (step % {verification.EPISODE} == 0) {name}_reset(&state);" * policy.has_memory,
        arguments=", ".join(["&state"] * policy.has_memory + ["obs"] + ["mask"] * interface.masked + ["action"]),
    )
