"""SciPy's `solve_ivp`. Its explicit methods take SciPy's own steps, and call the function at the same points."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from upslope.compiler import costs
from upslope.compiler.library import primitives, roots, runge_kutta, stiff
from upslope.compiler.library.runge_kutta import EPSILON
from upslope.compiler.object_graph import package
from upslope.compiler.registry import described, folded, replaces
from upslope.compiler.translate import functions

_EXPLICIT, _IMPLICIT = ("RK45", "RK23", "DOP853"), ("LSODA", "BDF", "Radau")
_MESSAGES = (  # by status
    "The solver successfully reached the end of the integration interval.",
    "A termination event occurred.",
    "Required step size is less than spacing between numbers.",
)


@described("solve_ivp's result", "Read its fields, such as y and success")
class Result(NamedTuple):
    t: Any
    y: Any
    status: Any
    nfev: Any
    njev: Any = 0
    nlu: Any = 0
    sol: Any = None
    t_events: Any = None
    y_events: Any = None

    @property
    def success(self) -> Any:
        return self.status >= 0

    @property
    def message(self) -> Any:
        return _MESSAGES[self.status]

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, name)


def _not_the_last() -> Any:
    functions.refuse(
        "this solver's steps are not SciPy's, so only the last, as in y[:, -1], can be read", "Pass t_eval for others"
    )


@described("the steps of LSODA, BDF or Radau", "Read the last, as in y[:, -1], or pass t_eval")
class Steps(NamedTuple):
    """An array of a solver's steps, of which only the last is known."""

    last: Any
    layout: Any  # "rows" or "columns"

    @property
    def T(self) -> Any:
        return Steps(self.last, "rows" if self.layout == "columns" else "columns")

    def __getitem__(self, key: Any) -> Any:
        if self.layout == "columns" and not isinstance(key, tuple):
            return Steps(self.last[key], "rows") if functions.is_number(key) else _not_the_last()
        step, rest = (key, None) if not isinstance(key, tuple) else key[::-1] if self.layout == "columns" else key
        if not (functions.is_number(step) and functions.is_constant(step) and step == -1):
            _not_the_last()
        return self.last if rest is None else self.last[rest]


class Curve:
    """What `dense_output` gives: the polynomial of every step."""

    def __init__(self, direction: Any, alternating: Any) -> None:
        self.direction, self.alternating = direction, alternating
        self.pieces: Any = []

    def _at(self, time: Any) -> Any:
        index = len(self.pieces) - 1
        while index and self.direction * (time - self.pieces[index][0]) <= 0:
            index -= 1
        return runge_kutta.value_at(time, self.alternating, *self.pieces[index])

    def __call__(self, t: Any) -> Any:
        return self._at(t) if functions.is_number(t) else np.array([self._at(time) for time in t]).T

    def __getattr__(self, name: Any) -> Any:
        functions.refuse("a dense output is compiled only as a function of time", "Call it")


@folded(costs.free)
def _name_of(method: Any) -> Any:
    return method.__name__ if isinstance(method, type) and package(method) == "scipy" else method


def _checked_times(t_eval: Any, start: Any, end: Any) -> Any:
    times = np.asarray(t_eval)
    if times.ndim != 1 or np.any(times < min(start, end)) or np.any(times > max(start, end)):
        raise ValueError("t_eval must be one row of times within t_span")
    if end != start and np.any((times[1:] <= times[:-1]) if end > start else (times[1:] >= times[:-1])):
        raise ValueError("t_eval must be sorted")
    return times if end != start else times[:0]


@replaces("scipy.solve_ivp")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = np.inf,
    first_step: Any = None,
    jac: Any = None,
) -> Any:
    extra = () if args is None else args

    def function(t: Any, y: Any) -> Any:
        return np.ravel(fun(t, y[:, None], *extra)) if vectorized else fun(t, y, *extra)

    if not functions.is_constant(method) or _name_of(method) not in _EXPLICIT + _IMPLICIT:
        functions.refuse("the method must be one of SciPy's own, and the same at every step", "Name one")
    start, end = t_span
    start, end, y = float(start), float(end), np.asarray(y0, float)
    if y.ndim != 1 or not np.all(np.isfinite(y)):
        raise ValueError("y0 must be one row of finite numbers")
    if max_step <= 0 or np.any(np.less(atol, 0)) or (np.ndim(atol) and np.shape(atol) != y.shape):
        raise ValueError("max_step and atol must be positive, and atol one number or one for each variable")
    if first_step is not None and not 0 < first_step <= abs(end - start):
        raise ValueError("first_step must be positive, and within t_span")
    times = None if t_eval is None else _checked_times(t_eval, start, end)
    if _name_of(method) in _EXPLICIT:
        tolerances = np.maximum(np.full(len(y), rtol, float), 100 * EPSILON), np.full(len(y), atol, float)
        watched = None if events is None else events if isinstance(events, (list, tuple)) else (events,)
        own = runge_kutta.method_called(_name_of(method))
        return _explicit(
            own, function, start, end, y, times, dense_output, watched, extra, *tolerances, max_step, first_step
        )
    if events is not None or dense_output:
        functions.refuse("events and dense_output are compiled only for RK45, RK23 and DOP853", "Use one of those")
    if not (jac is None or isinstance(jac, (np.ndarray, list, tuple))):  # it only guides SciPy's steps
        primitives.without_effects(lambda t, point: jac(t, point, *extra), start, y)
    wanted = np.array([end]) if times is None else np.asarray(times, float)
    rows = stiff.states_at(function, start, y.copy(), wanted, rtol, atol, float(max_step))
    count = functions.unknown("this counts the steps of a solver whose steps are not SciPy's", "Use RK45")
    if times is None:
        return Result(Steps(wanted[0], "rows"), Steps(rows[0], "columns"), 0, count, count, count)
    return Result(times.copy(), rows.T, 0, count, count, count)


def _event_values(events: Any, t: Any, y: Any, extra: Any) -> Any:
    return np.array([float(event(t, y, *extra)) for event in events])


def _crossings(events: Any, before: Any, after: Any) -> Any:
    """The events whose functions reached zero in a step, going the way that each asks for."""
    found: Any = []
    for index, event in enumerate(events):
        direction = getattr(event, "direction", 0)
        up, down = before[index] <= 0 <= after[index], before[index] >= 0 >= after[index]
        if (up and direction >= 0) or (down and direction <= 0):
            found.append(index)
    return found


def _locate(events: Any, crossed: Any, extra: Any, at: Any, t: Any, reached: Any, found: Any) -> Any:
    """Add the time and state of each crossing to `found`, in order, until one is terminal. Give its time, or NaN."""
    moments, limits = np.zeros(len(events)), np.zeros(len(events))
    for index, event in enumerate(events):
        limits[index] = getattr(event, "terminal", None) or np.inf
        if index in crossed:
            moments[index] = roots.brentq(
                lambda time, event=event: event(time, at(time), *extra), t, reached, (), 4 * EPSILON, 4 * EPSILON
            )
    for index in sorted(crossed, key=lambda own: moments[own] * np.sign(reached - t)):
        found[index].append((moments[index], at(moments[index])))
        if len(found[index]) >= limits[index]:
            return moments[index]
    return np.float64(np.nan)


def _advance(method: Any, rate: Any, t: Any, end: Any, y: Any, f: Any, size: Any, k: Any, rtol: Any, atol: Any) -> Any:
    """Shrink a step until its error is small enough. Give its end, the state and rate there, and the next size.

    The end is NaN if no step is small enough.
    """
    direction, growth = np.sign(end - t), 10.0
    while size >= runge_kutta.smallest_size(t, direction):
        reached = t + size * direction
        reached = np.float64(end) if direction * (reached - end) > 0 else reached
        state, slope, error = runge_kutta.attempt(method, rate, t, y, f, reached - t, k, rtol, atol)
        factor = 0.9 * error ** (-1 / (method.order + 1))
        if error < 1:
            return reached, state, slope, abs(reached - t) * np.minimum(growth, factor)
        size, growth = abs(reached - t) * (factor if factor > 0.2 else np.float64(0.2)), 1.0
    return np.float64(np.nan), y, f, size


def _explicit(
    method: Any,
    function: Any,
    start: Any,
    end: Any,
    y: Any,
    times: Any,
    dense_output: Any,
    events: Any,
    extra: Any,
    rtol: Any,
    atol: Any,
    max_step: Any,
    first_step: Any,
) -> Any:
    def rate(time: Any, point: Any) -> Any:
        calls[0] += 1
        return runge_kutta.as_rates(function(time, point), len(point))

    calls, t, direction = np.zeros(1, int), np.float64(start), -1.0 if end < start else 1.0
    idle, alternating, status = start == end or not len(y), method.rough_error is not None, 0
    f, k = rate(start, y), np.zeros((len(method.weights), len(y)))
    if first_step is not None:
        size = np.float64(first_step)
    else:
        size = t if idle else runge_kutta.first_size(rate, t, end, y, f, method.order, rtol, atol)
    visited, states = ([t], [y]) if times is None else ([], [])
    curve = Curve(direction, alternating) if dense_output else None
    if events is not None:
        values, found = _event_values(events, start, y, extra), [[] for _ in range(len(events))]  # type: ignore[var-annotated]
    while True:
        reached, state = np.float64(end), y
        if not idle:
            size = (
                np.float64(max_step) if size > max_step else np.maximum(size, runge_kutta.smallest_size(t, direction))
            )
            reached, state, f, size = _advance(method, rate, t, end, y, f, size, k, rtol, atol)
        if reached != reached:
            status = -1
            break
        h, terms, crossed = reached - t, k[:0], []
        if events is not None:
            before, values = values, _event_values(events, reached, state, extra)
            crossed = _crossings(events, before, values)
        if dense_output or events is not None or times is not None:
            due = times is not None and _is_due(times, len(states), reached, direction)
            if (dense_output or crossed or due) and not idle:
                terms = runge_kutta.polynomial(method, rate, t, y, state, h, k)
        piece = t, h, y, terms
        if curve is not None:
            curve.pieces.append(piece)
        if events is not None and crossed:
            at: Any = lambda time, piece=piece: runge_kutta.value_at(time, alternating, *piece)  # noqa: E731
            stop = _locate(events, crossed, extra, at, t, reached, found)
            if stop == stop:
                status, reached, state = 1, stop, at(stop)
        if times is not None:
            while _is_due(times, len(states), reached, direction):
                states.append(runge_kutta.value_at(times[len(states)], alternating, *piece))
        elif not (dense_output and len(visited) > 1 and visited[-1] == reached):
            visited.append(reached)
            states.append(state)
        if status or reached == end:
            break
        t, y = reached, state
    moments = np.array(visited) if times is None else times[: len(states)].copy()
    if events is None:
        return Result(moments, _rows(states).T, status, int(calls[0]), sol=curve)
    t_events = [np.array([time for time, _ in own], float) for own in found]
    y_events = [_rows([point for _, point in own]) for own in found]
    return Result(moments, _rows(states).T, status, int(calls[0]), 0, 0, curve, t_events, y_events)


def _is_due(times: Any, done: Any, reached: Any, direction: Any) -> Any:
    return done < len(times) and bool(direction * (times[done] - reached) <= 0)


def _rows(states: Any) -> Any:
    out = np.empty((len(states), len(states[0]) if states else 0))
    for index, state in enumerate(states):
        out[index] = state
    return out
