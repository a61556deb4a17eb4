"""Writing a policy as an FMI 2.0 co-simulation FMU, which is checked before it is written."""

from __future__ import annotations

import contextlib
import io
import itertools
import logging
import subprocess
import tempfile
import uuid
import zipfile
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from upslope.errors import RunError, require
from upslope.policy.core import PolicyCore
from upslope.policy.export import verification
from upslope.policy.export.c import export as c
from upslope.policy.export.c.interface import Interface, identifier
from upslope.policy.export.c.source import Source
from upslope.policy.export.fmu.description import SOURCE, Ports, model_description, ports_of
from upslope.storage import outputs

log = logging.getLogger("upslope")

CHECKED = 256  # observations
_KIND = "FMU export"


def export(policy: PolicyCore, path: Path, masks: bool | None) -> dict[str, Any]:
    """Gives the names of its inputs and outputs, and the compiler and platform of its binary, if it has one."""
    require("fmpy", "export to an FMU", "fmu")
    import fmpy

    c.check_exportable(policy, "an FMU")
    outputs.claim(path, _KIND)
    interface, name = Interface(policy, "policy", verification.is_masked(policy, masks)), identifier(path.stem)
    wired, source = ports_of(policy, interface.masked), Source(policy, interface).text().replace(outputs.CHECKSUM, "")
    guid = str(uuid.uuid5(uuid.NAMESPACE_OID, source + repr(wired)))
    files = {
        "modelDescription.xml": model_description(name, guid, wired),
        "sources/policy.c": source.encode("ascii"),
        f"sources/{SOURCE}": _wrapper(interface, guid, wired).encode("ascii"),
    }
    with outputs.writing(path), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        binary = f"binaries/{fmpy.platform}/{name}{fmpy.sharedLibraryExtension}"
        if compiler := _build(Path(scratch), files, binary):
            _check(policy, wired, scratch)
            files[binary] = Path(scratch, binary).read_bytes()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for file, content in files.items():
            archive.writestr(zipfile.ZipInfo(file), content, zipfile.ZIP_DEFLATED)
        archive.comment = f"{outputs.C_MARK} {outputs.CHECKSUM}".encode()
    outputs.write(path, _KIND, buffer.getvalue())
    inputs, results = ([port.name for port in side] for side in (wired.inputs + wired.flags, wired.outputs))
    return {"inputs": inputs, "outputs": results, "compiler": compiler, "platform": compiler and fmpy.platform}


def _wrapper(interface: Interface, guid: str, wired: Ports) -> str:
    text, memory = (resources.files(__package__) / "wrapper.c").read_text("ascii"), interface.policy.has_memory
    values = dict(zip(("INPUTS", "FLAGS", "OUTPUTS"), map(len, wired), strict=True)) | {
        "GUID": guid,
        "MEMORY": int(memory),
        "KIND": interface.kind,
        "COUNTS": ", ".join(str(port.options) for port in wired.inputs),
        "FIRSTS": ", ".join(str(port.start) for port in wired.inputs),
        "ARGUMENTS": ", ".join(["state"] * memory + ["self->obs"] + ["mask"] * interface.masked + ["action"]),
    }
    for key, value in values.items():
        text = text.replace(f"@{key}@", str(value))
    return text


def _build(folder: Path, files: dict[str, bytes], binary: str) -> str | None:
    """The standard leaves its headers to whoever builds an FMU, so these are FMPy's."""
    if not (compiler := c.find_compiler("the FMU has only its sources, and is not checked")):
        return None
    for file, content in (files | {binary: b""}).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content)
    flags = ["-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{resources.files('fmpy') / 'c-code'}"]
    command = [compiler, *flags, f"sources/{SOURCE}", "-o", binary, "-lm"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if built.returncode:
        log.warning("%s cannot build it, so the FMU has only its sources:\n%.1000s", compiler, built.stderr.strip())
    return None if built.returncode else compiler


def _check(policy: PolicyCore, wired: Ports, folder: str) -> None:
    import fmpy

    tried, played = verification.examples(policy, bool(wired.flags), CHECKED), []
    parts = [*tried.batches, *([] if tried.masks is None else [tried.masks])]
    rows = np.hstack([part.reshape(CHECKED, -1).astype(float) for part in parts])
    slave = fmpy.instantiate_fmu(folder, fmpy.read_model_description(folder))
    with contextlib.ExitStack() as stack:
        stack.callback(slave.freeInstance)
        try:
            for index, row in enumerate(rows.tolist()):
                if not index % verification.EPISODE:
                    slave.reset()
                slave.setReal(range(len(row)), row)  # the wrapper keeps every type as a real number
                slave.doStep(index, 1)
                played.append(slave.getReal(range(len(row), len(row) + len(wired.outputs))))
        except fmpy.fmi1.FMICallException as error:
            raise RunError("the exported FMU failed on an observation, so it was not written") from error
    actions = np.array(played, np.float32 if policy.actions.n_continuous else np.int64)
    edges = itertools.accumulate(span.stop - span.start for span in policy.actions.spans[:-1])
    verification.check(policy, tried, np.split(actions, list(edges), 1), "the exported FMU")
