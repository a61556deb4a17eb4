"""One running copy of an FMU. FMPy loads and starts it. Steps call its C directly, with arrays that are made once."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from upslope.envs.fmu.model import Model, Variable, checksum
from upslope.errors import RunError, UsageError

_WARNING, _DISCARD, _FATAL = 1, 2, 4  # of the statuses that both versions share
_LAST_SUCCESSFUL_TIME, _TERMINATED = 2, 3  # what FMI 2's status functions are asked
_TRIAL_STEPS = 3
_TYPES: dict[str, Any] = {"Real": ctypes.c_double, "Float64": ctypes.c_double, "Float32": ctypes.c_float}
_TYPES |= {"Integer": ctypes.c_int, "Boolean": ctypes.c_bool}  # in FMI 2, a Boolean is an int


class _Port:
    """Variables of one type, which one call gets or sets. `places` are theirs in the caller's list."""

    def __init__(self, verb: str, version: int, variables: dict[int, Variable], has_all: bool) -> None:
        kind, count, self.places = next(iter(variables.values())).type, len(variables), list(variables)
        element = _TYPES.get("Integer" if (kind, version) == ("Boolean", 2) else kind)
        self.values = ((element or getattr(ctypes, f"c_{kind.lower()}")) * count)()
        references = (ctypes.c_uint * count)(*(each.reference for each in variables.values()))
        self.name, size = f"fmi{version}{verb}{kind}", ctypes.c_size_t.from_param(count)
        self.arguments = (ctypes.byref(references), size, ctypes.byref(self.values), size)[: version + 1]
        layout, self.has_all = struct.Struct(f"{count}{self.values._type_._type_}"), has_all
        self.pack = functools.partial(layout.pack_into, memoryview(self.values), 0)
        self.unpack = functools.partial(layout.unpack, memoryview(self.values))
        self.call: Callable[[], int]


def _ports(verb: str, version: int, variables: Sequence[Variable]) -> list[_Port]:
    kinds = dict.fromkeys(each.type for each in variables)
    groups = ({place: each for place, each in enumerate(variables) if each.type == kind} for kind in kinds)
    return [_Port(verb, version, group, len(kinds) == 1) for group in groups]


class Instance:
    """It has its own copy of the files, so the globals of the FMU's library are its own too."""

    def __init__(self, model: Model, inputs: Sequence[Variable], outputs: Sequence[Variable], step: float) -> None:
        import fmpy

        if not model.path.is_file() or checksum(model.path) != model.checksum:
            raise UsageError(f"{model.path} is missing here, or has changed since from_fmu read it")
        self._model, self._running, self.is_open = model, False, True
        self._slave: Any = None
        self._folder = tempfile.TemporaryDirectory(prefix="upslope-fmu-", ignore_cleanup_errors=True)
        fmpy.extract(model.path, self._folder.name)
        self._setters, self._getters = _ports("Set", model.version, inputs), _ports("Get", model.version, outputs)
        self._resets, self._restarts = not model.once_per_process, 0
        self._time, self._step, self._reached = ctypes.c_double(), ctypes.c_double(step), ctypes.c_double()
        self._paths: set[str] = set()  # that an FMU which is written in Python has added to sys.path
        self._wants_to_end = ctypes.c_int()  # FMI 3 writes a bool into its first byte

    def start(self, parameters: Mapping[Variable, Any]) -> None:
        """By a reset, while that does what a new instance does. Many an FMU refuses one, or keeps something."""
        if self._resets and self._running:
            self._restarts += 1
            if self._restarts.bit_count() == 1:
                traces = self.trial(parameters, anew=False), self.trial(parameters, anew=True)
                self._resets = traces[0] == traces[1] and None not in traces[0]
            with contextlib.suppress(RunError):
                if self._resets:
                    return self._start(parameters, anew=False)
        return self._start(parameters, anew=True)

    def trial(
        self, parameters: Mapping[Variable, Any], anew: bool, meanwhile: Callable[[], object] = bool
    ) -> list[bytes | None]:
        """Every number of the model, at the start and over a few steps. None stands for a failure."""
        trace: list[bytes | None] = []
        ports = _ports("Get", self._model.version, [each for each in self._model.variables.values() if each.is_number])
        try:
            self._start(parameters, anew)
            self._bind(ports)
            for age in range(_TRIAL_STEPS + 1):
                meanwhile()
                trace += [bytes(port.values) if port.call() <= _WARNING else None for port in ports]
                self._time.value = age * self._step.value
                if age < _TRIAL_STEPS and (self._do_step() > _WARNING or self._wants_to_end):
                    break
        except RunError:
            trace.append(None)
        return trace

    def _start(self, parameters: Mapping[Variable, Any], anew: bool) -> None:
        if anew:
            self._stop(unload=self._model.once_per_process)
        path = sys.path[:]
        try:
            slave = self._slave = self._slave or self._load()
            slave.instantiate() if anew else slave.reset()
            if self._model.version == 2:
                slave.setupExperiment(startTime=0.0)
            for variable, value in parameters.items():
                getattr(slave, f"set{variable.type}")([variable.reference], [value])
            slave.enterInitializationMode()
            slave.exitInitializationMode()
        except UsageError:
            raise
        except Exception as error:
            self._running = False
            raise RunError(f"{self._model.path.name} did not start: {error}") from error
        finally:
            added = [entry for entry in dict.fromkeys(sys.path) if entry not in path]
            sys.path[:] = added + path  # each only once
            self._paths.update(added)
        self._running, self._wants_to_end.value = True, 0
        self._bind([*self._setters, *self._getters])

    def _load(self) -> Any:
        from fmpy import fmi2, fmi3

        model, folder = self._model, self._folder.name
        try:
            with contextlib.chdir(os.getcwd()):  # FMPy stays in the library's folder if it fails
                return (fmi2.FMU2Slave if model.version == 2 else fmi3.FMU3Slave)(
                    guid=model.guid,
                    modelIdentifier=model.identifier,
                    unzipDirectory=folder,
                    libraryPath=os.path.join(folder, *model.library.parts),
                )
        except Exception as error:
            raise UsageError(f"the binary in {model.path.name} cannot be loaded here: {error}") from error

    def _bind(self, ports: list[_Port]) -> None:
        """Indexing the library gives functions with no declared types, which take arguments that are ready made."""
        library, version = self._slave.dll, self._model.version
        component = ctypes.c_void_p.from_param(self._slave.component)
        for port in ports:
            port.call = functools.partial(library[port.name], component, *port.arguments)
        unused, step = ctypes.byref(ctypes.c_double()), ctypes.c_double.from_param(self._step.value)
        results = (unused, ctypes.byref(self._wants_to_end), unused, ctypes.byref(self._reached))[: 4 * (version == 3)]
        self._do_step = functools.partial(library[f"fmi{version}DoStep"], component, self._time, step, 1, *results)

    def step(self, time: float, inputs: list[Any]) -> bool:
        """Says whether the model has ended its run."""
        self._time.value = time
        for port in self._setters:
            port.pack(*(inputs if port.has_all else map(inputs.__getitem__, port.places)))
            if status := port.call():
                self._check(port.name, status)
        if status := self._do_step():
            if status == _DISCARD and self._has_terminated():
                return True
            self._check("its step", status)
        return self._wants_to_end.value != 0

    def end_time(self) -> float:
        """Of a run that the model has ended, which may be within a step."""
        start, reached = self._time.value, self._reached.value
        with contextlib.suppress(Exception):
            reached = self._slave.getRealStatus(_LAST_SUCCESSFUL_TIME) if self._model.version == 2 else reached
        return float(reached if start < reached < start + self._step.value else start + self._step.value)

    def read(self) -> Sequence[Any]:
        for port in self._getters:
            if status := port.call():
                self._check(port.name, status)
            if port.has_all:
                return port.unpack()
        found = {place: x for port in self._getters for place, x in zip(port.places, port.unpack(), strict=True)}
        return [found[place] for place in range(len(found))]

    def close(self) -> None:
        self.is_open = False
        self._stop(unload=True)
        sys.path[:] = [entry for entry in sys.path if entry not in self._paths]
        self._folder.cleanup()

    def _has_terminated(self) -> bool:
        with contextlib.suppress(Exception):
            return bool(self._slave.getBooleanStatus(_TERMINATED) if self._model.version == 2 else self._wants_to_end)
        return False

    def _check(self, call: str, status: int) -> None:
        if status == _WARNING:  # which FMPy has printed
            return
        self._running = False
        if status == _FATAL:  # after which it may not even be freed
            self._slave = None
        word = {_DISCARD: "Discard", _FATAL: "Fatal"}.get(status, "Error")
        raise RunError(f"in {self._model.path.name}, {call} failed at time {self._time.value:g} with the status {word}")

    def _stop(self, unload: bool) -> None:
        """Unloading its library is what clears an FMU's globals."""
        if (slave := self._slave) and slave.component:
            with contextlib.suppress(Exception):
                if self._running:
                    slave.terminate()
            getattr(slave, f"fmi{self._model.version}FreeInstance")(slave.component)
            slave.component, self._running = None, False
        if slave and unload:
            slave.freeLibrary()
            self._slave = None
