"""What an FMU's file says of it. Nothing here runs its code."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from upslope.errors import UsageError, did_you_mean

_MOST_LISTED = 40


class Variable(NamedTuple):
    name: str
    reference: int
    type: str  # as in the names of the functions that get and set it
    causality: str
    start: Any  # None unless it can be set before a run
    unit: str | None
    is_array: bool
    low: float  # as it is declared, and as its type can hold
    high: float

    @property
    def is_real(self) -> bool:
        return self.type in ("Real", "Float32", "Float64")

    @property
    def is_number(self) -> bool:
        return self.type not in ("String", "Binary", "Clock") and not self.is_array

    def converted(self, value: Any) -> Any:
        """To the variable's own type, if nothing is lost."""
        if isinstance(x := self._cast(value), str) or self.low <= x <= self.high:
            return x
        raise UsageError(f"{self.name} runs from {self.low:g} to {self.high:g}, and cannot be {value}")

    def _cast(self, value: Any) -> Any:
        try:
            if self.type == "String" and isinstance(value, str | Path):
                return str(value)
            if self.is_number and self.is_real and abs(float(value)) < float("inf"):
                return float(value)
            if self.is_number and value == int(value) and (self.type != "Boolean" or value in (0, 1)):
                return bool(value) if self.type == "Boolean" else int(value)
        except (TypeError, ValueError, OverflowError):
            pass
        raise UsageError(f"{self.name} is of the type {self.type}, and cannot be {value!r:.100}")


def _variable(theirs: Any, version: int) -> Variable:
    kind = ("Integer" if version == 2 else "Int64") if theirs.type == "Enumeration" else theirs.type
    unit = theirs.unit or (theirs.declaredType and theirs.declaredType.unit)
    is_array, limits = bool(theirs.dimensions), _limits(theirs, kind)
    ours = Variable(theirs.name, theirs.valueReference, kind, theirs.causality, None, unit, is_array, *limits)
    is_fixed = theirs.variability == "constant" or theirs.causality == "structuralParameter"
    if theirs.start is None or is_fixed or not (ours.is_number or kind == "String"):
        return ours
    readers: dict[str, Any] = {"String": str, "Boolean": lambda text: text in ("true", "1")}
    return ours._replace(start=readers.get(kind, float if ours.is_real else int)(theirs.start))


def _limits(theirs: Any, kind: str) -> tuple[float, float]:
    declared = theirs.declaredType or theirs
    pairs = [(float(theirs.min or declared.min or "-inf"), float(theirs.max or declared.max or "inf"))]
    if items := [int(item.value) for item in getattr(declared, "items", None) or ()]:
        pairs.append((min(items), max(items)))
    if "Int" in kind:
        held = np.iinfo("int32" if kind == "Integer" else kind.lower())
        pairs.append((held.min, held.max))
    return max(low for low, _ in pairs), min(high for _, high in pairs)


def checksum(path: Path) -> int:
    """Of the files in it, whose own checksums the archive lists."""
    with zipfile.ZipFile(path) as archive:
        return zlib.crc32(repr(sorted((each.filename, each.CRC) for each in archive.infolist())).encode())


class Model:
    def __init__(self, path: Path) -> None:
        import fmpy

        if not path.is_file():
            raise UsageError(f"there is no file {path}")
        try:
            description = fmpy.read_model_description(path, validate=False)  # exporters often bend the schema
            self.path, self.checksum, self.version = path.resolve(), checksum(path), int(description.fmiVersion[0])
            self.variables = {each.name: _variable(each, self.version) for each in description.modelVariables}
            with zipfile.ZipFile(path) as archive:
                files = list(map(PurePosixPath, archive.namelist()))
        except Exception as error:
            raise UsageError(f"{path} is not an FMU that can be read: {error}") from error
        if self.version not in (2, 3):
            raise UsageError(f"{path} is for FMI {description.fmiVersion}: export it for FMI 2 or 3")
        if not (interface := description.coSimulation):
            kind = "model exchange" if description.modelExchange else "scheduled execution"
            raise UsageError(f"{path} is for {kind} only, so it has no solver: export it for co-simulation")
        self.guid, self.identifier = description.guid, interface.modelIdentifier
        self.once_per_process: bool = interface.canBeInstantiatedOnlyOncePerProcess

        here = fmpy.platform if self.version == 2 else fmpy.platform_tuple
        self.library = PurePosixPath("binaries", here, self.identifier + fmpy.sharedLibraryExtension)
        code = (file for file in files if file.parts[0] == "resources" or file.parent == self.library.parent)
        self.has_more_code = any(
            file != self.library and {".py", fmpy.sharedLibraryExtension} & {*file.suffixes} for file in code
        )
        if self.library not in files or ".." in self.library.parts:
            others = sorted({file.parts[1] for file in files if len(file.parts) > 2 and file.parts[0] == "binaries"})
            has_sources = any(file.parts[0] == "sources" and file.suffix == ".c" for file in files)
            fix = "build its sources with `fmpy compile`" if has_sources else "export it for this one"
            only = f", only for {' and '.join(others)}" if others else ""
            raise UsageError(f"{path} has no binary for this platform, {here}{only}: {fix}")

    def find(self, option: str, name: Any, among: Iterable[Variable], what: str) -> Variable:
        """`what` says what those `among` which it must be are."""
        known = {each.name: each for each in among}
        if not (isinstance(name, str) and name in known):
            raise UsageError(f"{option}: {self.lacks(name, known.values(), what)}")
        return known[name]

    def lacks(self, name: Any, among: Iterable[Variable], what: str) -> str:
        known = {each.name: each for each in among}
        if other := self.variables.get(str(name)) or self.variables.get(str(name).partition("[")[0]):
            kind = "an array" if other.is_array else f"of the type {other.type} and the causality {other.causality}"
            fault = f"{other.name} is {kind}, so it is not among the {what} that upslope takes from {self.path.name}."
        else:
            fault = f"{self.path.name} has no variable {name!r}.{did_you_mean(str(name), known)}"
        listed = sorted(known.values(), key=lambda each: each.causality not in ("output", "parameter"))[:_MOST_LISTED]
        shown = ", ".join(each.name + (f" [{each.unit}]" if each.unit else "") for each in listed)
        more = f" and {len(known) - _MOST_LISTED:,} more" if len(known) > _MOST_LISTED else ""
        return f"{fault} Its {what} are {shown}{more}." if known else f"{fault} It has no {what}."
