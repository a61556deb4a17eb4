"""The allow-list: all that translation may run. Anything else is compiled or refused.

A function here reads no file, clock or global setting that a simulator would change, changes nothing, and calls none of
its arguments. It is run only on plain data, and only if the cost under which it is listed is within bounds.
"""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import math
import operator
import sys
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from upslope.compiler import costs, hooks, registry
from upslope.compiler.costs import Call, Cost
from upslope.compiler.plain_data import TABLES, Survey, known_name

_Names = dict[Cost, str]

_REDUCTIONS = "sum prod mean std var min max all any argmin argmax cumsum cumprod"
_OF_SETS = "copy union intersection difference symmetric_difference issubset issuperset isdisjoint"
_OF_WINDOWS: _Names = {costs.slow: "sum mean std var min max median count first last", costs.indexed: "__getitem__"}
_OF_DATES = "weekday isoweekday isocalendar isoformat strftime toordinal timestamp date time replace total_seconds"
_OF_TABLES: _Names = {
    costs.linear: f"""{_REDUCTIONS} abs astype copy to_numpy tolist to_list to_dict head tail diff pct_change
        dropna fillna ffill bfill isna notna isnull notnull count idxmax idxmin clip round reset_index set_index drop
        cummax cummin keys get item get_loc between searchsorted rolling expanding ewm""",
    costs.slow: "median quantile unique nunique sort_values sort_index isin groupby rank value_counts",
    costs.counted: "shift",
}
_OF_ARRAYS: _Names = {
    costs.linear: f"""{_REDUCTIONS} astype copy flatten ravel reshape squeeze transpose swapaxes diagonal trace nonzero
        round searchsorted argsort tobytes is_integer""",
    costs.slow: "tolist",
    costs.free: "item",
    costs.broadcast: "clip",
    costs.multiplied: "dot",
    costs.repeated: "repeat",
    costs.product: "take",
}

# For each module or class, the names of its functions by their cost. A name that this version lacks is passed over.
_ALLOWED: dict[str, _Names] = {
    "builtins": {
        costs.free: "callable isinstance issubclass len range slice",
        costs.linear: "abs all any bin bool chr complex dict float frozenset hex int list max min ord set sorted tuple",
        costs.slow: "repr str",
        costs.broadcast: "divmod",
        costs.formatted: "format",
        costs.power: "pow",
        costs.rounded: "round",
        costs.summed: "sum",
        costs.never: "type",
    },
    "builtins:str": {
        costs.slow: """capitalize casefold count endswith find index isalnum isalpha isdigit islower isnumeric isspace
            isupper lower lstrip partition removeprefix removesuffix rfind rpartition rsplit rstrip split splitlines
            startswith strip swapcase title upper encode""",
        costs.counted: "center ljust rjust zfill",
        costs.product: "join replace",
        costs.formatted: "format",
    },
    "builtins:bytes": {costs.linear: "count decode endswith find index startswith"},
    "builtins:int": {costs.linear: "bit_length bit_count is_integer"},
    "builtins:float": {costs.linear: "is_integer as_integer_ratio"},
    **{f"builtins:{name}": {costs.linear: "copy count index"} for name in ("list", "tuple", "range")},
    **{f"builtins:{name}": {costs.linear: _OF_SETS} for name in ("set", "frozenset")},
    "builtins:dict": {costs.linear: "copy keys values items", costs.free: "get"},
    "collections:OrderedDict": {costs.linear: "copy keys values items"},
    "collections:Counter": {costs.linear: "copy most_common total"},
    "collections:deque": {costs.linear: "copy count index"},
    "copy": {costs.linear: "copy deepcopy"},
    "operator": {
        costs.linear: "abs neg pos invert not_ truth index contains",
        costs.broadcast: "add sub truediv floordiv and_ or_ xor rshift eq ne lt le gt ge",
        costs.times: "mul",
        costs.modulo: "mod",
        costs.power: "pow",
        costs.digits: "lshift",
        costs.multiplied: "matmul",
        costs.indexed: "getitem",
    },
    "math": {
        costs.linear: """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh degrees dist erf erfc exp
            exp2 expm1 fabs floor fmod frexp fsum gamma gcd hypot isclose isfinite isinf isnan isqrt lcm ldexp lgamma
            log log10 log1p log2 modf nextafter pow radians remainder sin sinh sqrt tan tanh trunc ulp""",
        costs.digits: "comb factorial perm",
        costs.quadratic: "prod",
    },
    "statistics": {costs.slow: "fmean mean median mode pstdev pvariance stdev variance NormalDist"},
    "statistics:NormalDist": {costs.linear: "cdf inv_cdf pdf zscore"},
    "datetime": {costs.linear: "date datetime time timedelta"},
    **{f"datetime:{name}": {costs.slow: _OF_DATES} for name in ("date", "datetime", "timedelta")},
    "numpy": {
        costs.free: "can_cast dtype finfo iinfo isscalar issubdtype promote_types result_type",
        costs.linear: f"""{_REDUCTIONS} amax amin append argsort argpartition argwhere around array array_equal
            asanyarray asarray ascontiguousarray atleast_1d atleast_2d atleast_3d average column_stack concatenate copy
            count_nonzero delete diagonal digitize dstack ediff1d expand_dims fix flatnonzero flip fliplr flipud
            fromiter gradient hstack imag interp lexsort median moveaxis nan_to_num nanargmax nanargmin nancumsum nanmax
            nanmean nanmedian nanmin nanprod nanstd nansum nanvar ndim nonzero partition ptp ravel real reshape roll
            rot90 round searchsorted shape sinc size sort squeeze stack swapaxes trace transpose trapezoid unique
            unravel_index ravel_multi_index unwrap vdot vstack isin setdiff1d intersect1d union1d angle hsplit vsplit
            bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 intc intp timedelta64""",
        costs.broadcast: "allclose clip cross isclose where",
        costs.product: """convolve correlate inner insert ix_ kron meshgrid nanpercentile nanquantile outer percentile
            polyval quantile select take take_along_axis""",
        costs.quadratic: "corrcoef cov diag diagflat tril triu roots",
        costs.counted: "array_split broadcast_to diff histogram polyfit resize split tile",
        costs.square: "eye identity tri tril_indices triu_indices hanning hamming",
        costs.multiplied: "dot matmul",
        costs.arange: "arange",
        costs.spaced: "geomspace linspace logspace",
        costs.repeated: "repeat",
        costs.binned: "bincount",
        costs.padded: "pad",
        costs.dated: "datetime64",
        # The first are made to be written to, and the rest give iterators or have no bound that is simple to find.
        costs.never: """empty empty_like full full_like ones ones_like zeros zeros_like ndenumerate ndindex einsum
            tensordot array2string array_str""",
    },
    "numpy:ndarray": _OF_ARRAYS,
    "numpy:generic": _OF_ARRAYS,
    "numpy:poly1d": {costs.product: "__call__"},
    "numpy.linalg": {
        costs.factorised: """cholesky cond det eig eigh eigvals eigvalsh inv lstsq matrix_power matrix_rank norm pinv qr
            slogdet solve svd"""
    },
    "numpy.fft": {costs.counted: "fft ifft rfft irfft", costs.square: "fftfreq rfftfreq"},
    "scipy.linalg": {
        costs.factorised: "cholesky det expm inv pinv solve solve_continuous_are solve_discrete_are sqrtm"
    },
    "scipy.special": {
        costs.broadcast: """beta betaln binom erf erfc erfcinv erfinv expit gamma gammainc gammaln i0 i1 j0 j1 log_ndtr
            logit logsumexp ndtr ndtri softmax xlogy"""
    },
    "scipy.stats:norm": {costs.broadcast: "cdf isf logcdf logpdf pdf ppf sf"},
    **{
        f"scipy.interpolate:{name}": {costs.slow: "__call__"}
        for name in ("interp1d", "CubicSpline", "PchipInterpolator", "RegularGridInterpolator")
    },
    "pandas": {
        costs.linear: "concat isna isnull notna notnull Index Series Timedelta to_numeric",
        costs.product: "DataFrame",
        costs.dated: "Timestamp to_datetime",
    },
    **{f"pandas:{name}": _OF_TABLES for name in ("DataFrame", "Series", "Index", "RangeIndex", "DatetimeIndex")},
    **{f"pandas:{name}": {costs.slow: _OF_DATES} for name in ("Timestamp", "Timedelta")},
    **{f"pandas.core.window:{name}": _OF_WINDOWS for name in ("Rolling", "Expanding", "ExponentialMovingWindow")},
    **{f"pandas.core.groupby:{name}": _OF_WINDOWS for name in ("DataFrameGroupBy", "SeriesGroupBy")},
    "gymnasium.spaces": {
        costs.space: "Box",
        costs.linear: "Discrete MultiDiscrete Dict Tuple flatdim",
        costs.square: "MultiBinary",
    },
    **{
        f"gymnasium.spaces:{name}": {costs.linear: "contains keys values items"}
        for name in ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
    },
}

# A `reset` or `step` may import these for the first time.
_IMPORTABLE = "bisect collections copy dataclasses datetime enum functools heapq itertools logging math numpy operator"
_IMPORTABLE += " pandas random scipy statistics time warnings"

_TABLE_VIEWS = "shape size ndim empty dtype dtypes name index columns"
_TABLE_COPIES = "values T dt year month day hour minute second dayofweek day_of_week weekday dayofyear quarter days"

_WRITTEN = frozenset(("out", "inplace", "overwrite_input", "overwrite_a", "overwrite_b"))
_POSITIONAL = {"dot": 2, "concatenate": 2}  # before `out`; older NumPy has no signature for these
_FORMATTING = (str, repr, format, str.format, operator.mod, copy.copy, copy.deepcopy)
# These hold or compare a function or a class that they are given, and never call it.
_HOLDING = (operator.eq, operator.ne, operator.contains, operator.add, operator.or_, dict.get, dict.items, dict.keys)
_HOLDING += (dict.values, isinstance, issubclass, len, list, tuple, set, frozenset, dict)  # type: ignore[assignment]

_listed: dict[int, tuple[Any, Cost]] = {}  # by id, since hashing what is not listed could run its code
_waiting = dict(_ALLOWED)


def _list_what_is_imported() -> None:
    for title in [title for title in _waiting if title.partition(":")[0] in sys.modules]:
        module, _, name = title.partition(":")
        if hooks.is_known(module):
            holder = getattr(sys.modules[module], name, None) if name else sys.modules[module]
            holder = type(holder) if name and not isinstance(holder, type) else holder
            for cost, names in _ALLOWED[title].items():
                found = (getattr(holder, name, None) for name in names.split())
                _listed.update({id(function): (function, cost) for function in found if callable(function)})
        _waiting.pop(title, None)


def cost_of(function: Any) -> Cost | None:
    """None unless it is known to be pure."""
    if id(function) not in _listed:
        _list_what_is_imported()
    if id(function) in _listed:
        return _listed[id(function)][1]
    if type(function) is np.ufunc and function is vars(np).get(function.__name__):  # not one made by `frompyfunc`
        return costs.product if getattr(function, "signature", None) else costs.broadcast
    if type(function) is enum.EnumType and len(function) and "_missing_" not in hooks.hooks_of(function):
        return costs.linear
    return registry.FOLDED.get(id(function))


def _attribute(call: Call) -> float:
    thing, name = call.things
    if not _is_of_table(thing) or name in _TABLE_VIEWS.split():
        return 0
    return costs.linear(call) if name in _TABLE_COPIES.split() or is_label(thing, name) else math.inf


def _is_of_table(thing: Any) -> bool:
    name = known_name(type(thing))
    return name in TABLES or name.endswith(("Properties", "GroupBy", "Rolling", "Expanding", "Window"))


def is_label(thing: Any, name: str) -> bool:
    """Whether pandas would take this attribute for a column or a row."""
    cls = known_name(type(thing))
    labels = thing.columns if cls == "DataFrame" else thing.index if cls == "Series" else ()
    return name in labels and not hasattr(type(thing), name)


@functools.lru_cache(1024)
def _parameters(function: Any) -> Sequence[str]:
    """The names of the positional ones. An array's method takes those of NumPy's function."""
    name = function.__name__
    if isinstance(function, np.ufunc) or name in _POSITIONAL:
        return [""] * _POSITIONAL.get(name, getattr(function, "nin", 0)) + ["out"]
    if getattr(function, "__objclass__", None) in (np.ndarray, np.generic):
        function = vars(np).get(name, function)
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ()
    return [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]


def is_pure(function: Any, count: int, keywords: Collection[str]) -> bool:
    """Whether a call with `count` positional arguments does nothing but give a result."""
    if not cost_of(function):
        return False
    given = {*keywords, *(_parameters(function)[:count] if count > 1 else ())}
    return not (given & _WRITTEN or (function is np.nan_to_num and "copy" in given))


def bound(function: Any, things: Sequence[Any], keywords: Sequence[str]) -> float:
    """The most that a call on constants could cost. It is infinite for one that must not be run."""
    if function is callable or function is hooks.stored:
        return 0
    cost = _attribute if function is getattr else cost_of(function)
    if not cost or (cost is not _attribute and not is_pure(function, len(things) - len(keywords), keywords)):
        return math.inf
    survey = Survey()
    sizes = [survey.size(thing) for thing in things]
    holds = cost is _attribute or id(function) in registry.FOLDED or function in _HOLDING
    if math.inf in sizes or (survey.callables and (survey.tables or not holds)):
        return math.inf
    if survey.text_hooks and function in _FORMATTING:
        return math.inf
    try:
        return cost(Call(things, keywords, sizes))
    except (ValueError, TypeError, ArithmeticError, LookupError):  # arguments that the bound was not written for
        return math.inf


def may_import(module: str) -> bool:
    """Importing a module runs it, unless that has been done."""
    package = module.partition(".")[0]
    return module in sys.modules or (package in _IMPORTABLE.split() and hooks.is_known(package))
