"""SciPy's `ode` object with `dopri5`, which takes SciPy's own steps.

The control of the step is that of Hairer, Norsett and Wanner, Solving Ordinary Differential Equations I, section II.4,
with the stabilisation of volume II, section IV.2. The other integrators carry a history from one call to the next.
"""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import runge_kutta
from upslope.compiler.refusal import LimitError
from upslope.compiler.registry import folded, stands_for
from upslope.compiler.translate import functions

_OPTIONS = ("rtol", "atol", "nsteps", "max_step", "first_step", "safety", "ifactor", "dfactor", "beta")
_MOST_ACCEPTED = 1000  # after which SciPy tests for stiffness
_ROUNDING = 2.3e-16


@folded(costs.free)
def _works_in_place() -> Any:
    """Whether this version of SciPy writes the new state over the old."""
    own = importlib.import_module("scipy.integrate").ode(lambda t, y: 0.0).set_integrator("dopri5")
    before = own.set_initial_value(0.0).y
    return bool(np.shares_memory(before, own.integrate(1.0)))


def _norm(values: Any, scale: Any) -> Any:
    return runge_kutta.root_mean_square(values, scale) * math.sqrt(len(values))


def _first_size(rate: Any, t: Any, y: Any, f: Any, direction: Any, largest: Any, rtol: Any, atol: Any) -> Any:
    scale = atol + rtol * np.abs(y)
    size, slope = _norm(y, scale), _norm(f, scale)
    trial = np.minimum(1e-6 if size <= 1e-5 or slope <= 1e-5 else size / slope * 0.01, largest)
    bend = np.fmax(_norm(rate(t + trial * direction, y + trial * direction * f) - f, scale) / trial, slope)
    wanted = np.maximum(1e-6, trial * 1e-3) if bend <= 1e-15 else (0.01 / bend) ** 0.2
    return np.fmin(np.fmin(100 * trial, wanted), largest)


@stands_for("scipy.integrate.ode")
class Ode:
    f: Any
    f_params: Any
    options: Any
    t: Any
    state: Any
    success: Any

    @staticmethod
    def of(original: Any) -> Any:
        integrator = vars(original).get("_integrator")
        if type(integrator).__name__ != "dopri5" or integrator.solout is not None:
            return None
        own = Ode()
        own.f, own.f_params, own.t, own.state = original.f, original.f_params, original.t, original.y
        own.options, own.success = tuple(getattr(integrator, name) for name in _OPTIONS), integrator.success == 1
        return own

    @property
    def y(self) -> Any:
        return self.state

    def __getattr__(self, name: Any) -> Any:
        functions.refuse("this part of SciPy's ode is not compiled", "Set it up in __init__, or use solve_ivp")

    def set_initial_value(self, y: Any, t: Any = 0.0) -> Any:
        self.state, self.t, self.success = np.array(y, float, ndmin=1), t, True
        return self

    def set_f_params(self, *args: Any) -> Any:
        self.f_params = args
        return self

    def set_jac_params(self, *args: Any) -> Any:
        """An explicit method has no use for them."""
        return self

    def successful(self) -> Any:
        return self.success

    def integrate(self, t: Any) -> Any:
        reached, y, success = functions.split(self._run, self.f_params, np.float64(self.t), np.float64(t))
        if _works_in_place():
            self.state[:] = y
        else:
            self.state = y
        self.t, self.success = float(reached), self.success and success
        return self.state

    def _run(self, extra: Any, t: Any, end: Any) -> Any:
        """Where it stopped, the state there, and whether that is the end."""

        def rate(time: Any, point: Any) -> Any:
            rates = np.array(self.f(float(time), point, *extra), float, ndmin=1).ravel()
            if len(rates) != len(point):
                raise LimitError("the function of an ode must return one rate for each variable")
            return rates

        rtol, atol, most, largest, size, safety, growth, shrinkage, beta = self.options
        y, method, direction = self.state.copy(), runge_kutta.method_called("RK45"), -1.0 if end < t else 1.0
        rtol, atol, k = np.full(len(y), rtol, float), np.full(len(y), atol, float), np.empty((7, len(y)))
        largest, beta, f = np.float64(abs(largest or end - t)), max(beta or 0.04, 0.0), rate(t, y)
        h = np.float64(size) if size else direction * _first_size(rate, t, y, f, direction, largest, rtol, atol)
        earlier, rejected, accepted = np.float64(1e-4), False, 0
        for _ in range(most + 1):
            if 0.1 * abs(h) <= abs(t) * _ROUNDING:
                break
            last = (t + 1.01 * h - end) * direction > 0
            h = end - t if last else h
            reached, slope, error = runge_kutta.attempt(method, rate, t, y, f, h, k, rtol, atol)
            excess = error ** (0.2 - 0.75 * beta)
            if not error <= 1:
                h, rejected = h / np.fmin(1 / shrinkage, excess / safety), True
                continue
            t, y, f, accepted = t + h, reached, slope, accepted + 1
            if accepted == _MOST_ACCEPTED:
                raise LimitError("dopri5 took a thousand steps in one call, and its test for stiffness is not compiled")
            if last:
                return t, y, True
            wanted = np.minimum(abs(h) / np.clip(excess / earlier**beta / safety, 1 / growth, 1 / shrinkage), largest)
            h = direction * (np.minimum(wanted, abs(h)) if rejected else wanted)
            earlier, rejected = np.maximum(error, 1e-4), False
        return t, y, False
