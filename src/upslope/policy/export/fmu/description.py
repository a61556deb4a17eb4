"""The ports of an exported FMU, and its modelDescription.xml."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from gymnasium import spaces

from upslope.policy.core import PolicyCore
from upslope.policy.export import ports
from upslope.spaces.names import by_leaf, distinct
from upslope.spaces.tree import Leaf, Space, choices

GENERATOR, SOURCE = "upslope", "controller.c"


class Port(NamedTuple):
    name: str
    type: str
    options: int = 0  # of a category
    start: int = 0


class Ports(NamedTuple):
    """In the order of their value references."""

    inputs: list[Port]
    flags: list[Port]
    outputs: list[Port]


def ports_of(policy: PolicyCore, masked: bool) -> Ports:
    origin = policy.origin
    inputs = _numbers(ports.inputs(policy), policy.observation_space, origin.observation_names, inputs=True)
    flags = [Port(f"{ports.MASK}[{i + 1}]", "Boolean", start=1) for i in range(policy.actions.n_logits * masked)]
    outputs = _numbers(ports.outputs(policy.action_space), policy.action_space, origin.action_names, inputs=False)
    types = origin.signal_types or {}
    inputs, outputs = ([_typed(port, types.get(port.name)) for port in side] for side in (inputs, outputs))
    names = iter(distinct(port.name for port in (*outputs, *flags, *inputs)))
    return Ports(*[[port._replace(name=next(names)) for port in side] for side in (outputs, flags, inputs)][::-1])


def _typed(port: Port, declared: str | None) -> Port:
    """So that it can be wired to the plant's variable."""
    return port._replace(type=declared) if declared in ("Integer", "Boolean") else port


def _numbers(leaves: dict[str, Leaf], space: Space, given: object, inputs: bool) -> list[Port]:
    """Places count from 1, as is usual in FMI."""
    found = []
    for (stem, leaf), names in zip(leaves.items(), by_leaf(space, given), strict=True):
        shape, is_real = leaf.space.shape, isinstance(leaf.space, spaces.Box)
        places = (f"[{','.join(str(i + 1) for i in index)}]" * (math.prod(shape) > 1) for index in np.ndindex(shape))
        is_hot = inputs and isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)
        options = choices(leaf.space) if is_hot else itertools.repeat((0, 0))
        each = zip(names or [stem + place for place in places], options, strict=False)
        found += [Port(name, "Real" if is_real else "Integer", *option) for name, option in each]
    return found


def model_description(name: str, guid: str, wired: Ports) -> bytes:
    root = Element("fmiModelDescription", fmiVersion="2.0", modelName=name, guid=guid, generationTool=GENERATOR)
    root.set("description", "A policy exported by upslope. Each communication step is one decision.")
    abilities = dict.fromkeys(("canHandleVariableCommunicationStepSize", "canNotUseMemoryManagementFunctions"), "true")
    interface = SubElement(root, "CoSimulation", abilities, modelIdentifier=name)
    SubElement(SubElement(interface, "SourceFiles"), "File", name=SOURCE)
    variables, count = SubElement(root, "ModelVariables"), len(wired.inputs) + len(wired.flags)
    for reference, port in enumerate(itertools.chain(*wired)):
        causality, variability = (
            "input" if reference < count else "output",
            "continuous" if port.type == "Real" else "discrete",
        )
        traits = {
            "name": port.name,
            "valueReference": str(reference),
            "causality": causality,
            "variability": variability,
        }
        start = (
            {"start": str(bool(port.start) if port.type == "Boolean" else port.start).lower()}
            if reference < count
            else {}
        )
        SubElement(SubElement(variables, "ScalarVariable", traits), port.type, start)
    structure = SubElement(root, "ModelStructure")
    for unknowns in SubElement(structure, "Outputs"), SubElement(structure, "InitialUnknowns"):
        for index in range(len(wired.outputs)):
            SubElement(unknowns, "Unknown", index=str(count + index + 1))
    indent(root)
    return bytes(tostring(root, "UTF-8", xml_declaration=True))
