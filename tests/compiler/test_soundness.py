"""Lines that a compiler could get quietly wrong. Each gives Python's numbers, or is refused for its true reason."""

import re

import pytest
from bodies import assert_alike, made, written

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate

MODULE = """
import fractions, types, weakref
from collections import Counter, OrderedDict, defaultdict
class Part:
    def __init__(self, size=0): self.size = size
    def cost(self): return 1.0
    def other(self): return 2.0
    def replace(self): self.size += 1
    def __repr__(self): return f'Part({self.size})'
    @property
    def missing(self): return self.absent
    @property
    def fixed(self): return 1
class Dear(Part):
    def __init__(self):
        self.size, self.plain = 0, super().cost
    def cost(self): return 5.0
class Lenient(Part):
    def __getattr__(self, name):
        if name != 'missing':
            raise AttributeError(name)
        return 3.0
class Counted:
    reads = 0
    def __str__(self):
        self.reads += 1
        return 'counted'
    def __radd__(self, other):
        self.reads += 1
        return other
    def __index__(self): return 0
class Watched:
    def __getattribute__(self, name): return object.__getattribute__(self, name)
    def __add__(self, other): return 1
class Mortal:
    def __del__(self): pass
class Indexed:
    def __getitem__(self, k): return [1, 2][k]
class Sink:
    def write(self, text): pass
class Slotted:
    __slots__ = ('size',)
class Money:
    def __add__(self, other): return 1
    def __radd__(self, other): return 2
    def __rmul__(self, other): return 4
    def __eq__(self, other): return isinstance(other, (tuple, list, dict, set))
class Coin(Money):
    def __radd__(self, other): return 3
class Sized:
    @functools.cache
    def __len__(self): return 0
class Pair(collections.namedtuple('Pair', 'a b')):
    def __add__(self, other): return 7
    def __iadd__(self, other): return 8
    @property
    def b(self): return 9
class Couple(Pair): pass
class Ring(enum.IntEnum):
    ONE = 1
    def __add__(self, other): return 0
class Share(float, enum.Enum):
    HALF = 0.5
class Alarm(enum.IntFlag):
    HOT = 1
class Stop(Exception):
    def __init__(self, why):
        super().__init__(f'stopped: {why}')
        self.why = why
class Costly(Exception):
    def __init__(self, env): env.t += 1
class lazy:
    def __init__(self, function): functools.update_wrapper(self, function)
    def __get__(self, own, cls): return lambda: 2
    def __call__(self, own): return 1
class Lazy:
    @lazy
    def value(self): return 0
@dataclasses.dataclass
class Job:
    work: float
    rate: dataclasses.InitVar[float] = 2.0
    def __post_init__(self, rate): self.work *= rate
@dataclasses.dataclass(frozen=True)
class Spot:
    x: int
@functools.cache
def price(env, day): return env.np_random.random()
@functools.cache
def size_of(part): return part.size
class Restored(Part):
    def __setstate__(self, state): self.size = 3
class Summed(Indexed):
    def sum(self, **named): return 11
class Keyed(Indexed):
    def keys(self): return [0]
    def __contains__(self, key): return 5
class Log(list): pass
class Mode(str, enum.Enum):
    FIRST = 'a'
@functools.singledispatch
def weight(thing): return 0
weight.register(float, lambda thing: 1)
weight.register(Part, lambda thing: 2)
def draws(rng):
    yield rng.random()
    yield rng.random()
"""
INIT = """
self.part, self.dear, self.counted, self.watched = Part(), Dear(), Counted(), Watched()
self.parts, self.rows, self.ordered = [Part(), Part()], [[1], [2]], OrderedDict(a=1, b=2)
self.ab, self.ba, self.line, self.walls = {'a': 1, 'b': 2}, {'b': 2, 'a': 1}, deque([1, 2]), {1, 2}
self.cube, self.tally, self.cost = np.arange(24.0).reshape(2, 3, 4), defaultdict(int), self.part.cost
self.values, self.held = self.ab.values(), [self.ab.keys()]
self.logger = logging.Logger("plant", logging.INFO)
self.log, self.proxy = Log(), weakref.proxy(self.part)
self.boxes = np.empty(2, object); self.boxes[:] = self.rows
"""


def caught(line, error="Exception"):
    return f"try:\n    {line}\nexcept {error}:\n    r = r, -1"


AGREE = {
    "views of constant dicts": (
        "r = self.ab.items() == self.ba.items(), len(self.ab.items() - {('a', 1)}), isinstance(self.ab.values(), list)",
        "r = [k * t for k in self.ab.values()], max(self.ab.values()), n in self.ab.values(), len(self.ab.items())",
    ),
    "stand-ins beside constants": (
        "r = deque([1, n]) == self.line, self.line == deque([n, 2]), Counter({1: n}) == Counter()",
        "s, q = (self.walls, self.line) if n else ({t}, deque([t]))\nr = s is self.walls, self.line is q",
    ),
    "what a stand-in has and lacks": (
        "q = deque([t])\nr = hasattr(q, 'items'), hasattr(x, 'item'), hasattr(v[0], 'item'), hasattr(v, '__iter__')",
        "r = getattr(x if n else v[0], 'ndim', -1), hasattr({t: 1}, 'members'), hasattr([t], '_replace')",
        caught("r = x.item()", "AttributeError"),
        caught("iter(x)", "TypeError"),
        caught("r = deque([t])[:1]", "TypeError"),
        caught("r = [t] < (1,)", "TypeError"),
    ),
    "reflected operators": (
        "m = Money()\nr = m + Coin(), Coin() + m, [t] + m, (t,) + m, x + m",
        "m = Money()\nr = (t, 1) == m, [t] != m, {t: 1} == m, {t} == m",
        "p = q = Couple(t, 1)\nq += p\nr = p + p, q, p.b",
    ),
    "methods as values": (
        "f = self.part.cost if n else self.part.other\nr = f == self.part.cost, f != self.part.other, f()",
        "r = self.dear.plain(), self.dear.cost(), self.cost == self.part.cost",
    ),
    "attributes that raise": (
        "r = hasattr(Part(t), 'missing'), getattr(Part(t), 'missing', 4), Lenient().missing, hasattr(Lenient(), 'y')",
        caught("self.part.fixed = t", "AttributeError"),
        caught("Spot(t).x = 1", "dataclasses.FrozenInstanceError"),
        caught("Slotted().other = t", "AttributeError"),
        "if n: y = 1\n" + caught("r = y is None", "NameError"),
    ),
    "lists within an array": ("self.rows[0].append(t); r = np.concatenate(self.boxes)[-3:]",),
    "a view that is kept": ("r = sum(self.values) * t, n in self.values, len(self.held[t % 1])",),
    "sets": (
        "s = same = {t, n, 1}\nr = s > {1}, s >= {1, 2}, {n} < s, sorted(s ^ {1, 2})\ns ^= {2, 3}\nr = r, sorted(same)",
    ),
    "protocols": (
        "r = dict(Keyed())[0], t in Keyed(), {t: 1, 'a': 2}[Mode.FIRST], weight(x if n else t), weight(Dear())",
        "r = callable(v), callable(lambda: 1), isinstance(draws(rng), collections.abc.Iterator)",
    ),
    "ranges": ("r = range(t)[-1], range(2, 30, t)[1::2].step, list(range(t)[::-2]), math.floor(2**55 + t) - 2**55",),
    "outputs": ("w = abs(v); np.sqrt(w, w); np.add(w, 1, out=(w,)); np.float64(w)[0] = t; r = np.abs(w, out=None)",),
    "a tally's operand": ("self.dear.size += self.counted; r = self.counted.reads",),
    "errors of containers": (
        caught("defaultdict(int).pop(t)", "KeyError") + "\ncounts = Counter([t]); del counts[n]; r = r, len(counts)",
        caught("a, *b, c = [t] * (t % 3)", "ValueError") + "\n" + caught("r = r, float(v)", "TypeError"),
        caught("a, b = (rng.random() for _ in range(5))", "ValueError") + "\nr = rng.random()",
        "r = ({1: 2} | defaultdict(int))[t], [v].index(v), (v, 1) == (v, 1), len(2 * Couple(t, 1))",
    ),
    "a log's level": ("r = self.logger.isEnabledFor(logging.DEBUG), self.logger.isEnabledFor(logging.ERROR)",),
    "InitVar": ("r = Job(x).work, Job(x, t).work, Job(rate=3, work=t).work",),
    "what is raised is made": (
        caught("raise Stop(rng.random())") + "\nr = rng.random()",
        caught("assert n, rng.random()") + "\nr = rng.random()",
        "try:\n    raise SystemExit\nexcept:\n    r = 1",
    ),
    "the order of evaluation": (
        "r = [*draws(rng), rng.random()]\nrow = [1] * t\nr = r, [*row, row.pop()]",
        "y = 5\nmatch n:\n    case 1 as y: r = 1\n    case z if z > 1: r = z\nr = r, y",
    ),
    "a generator that is only joined": (
        "f'{x}'.join(str(k) for k in draws(rng)); sum(draws(rng), time.time()); r = rng.random()",
        "it = iter([str(1)] * t); ','.join(it); r = len(list(it))",
    ),
    "harmless formatting": ("print(self.part, self.parts, self, Spot(t)); note = f'{Part(t)}' + '%s' % Job(x); r = t",),
    "None in an array": (
        "v[0] = None if n else x\nr = v, np.array([x, None], np.float32), np.float64(None)",
        "v[0] = '1.5'; r = v, rng.binomial(t * 1.0, 0.5)",
    ),
    "a tuple that names fewer axes": ("at = [1, t % 3]\nif n: at.append(2)\nr = self.cube[tuple(at)]",),
    "a huge integer in a branch that is not taken": (
        "r = 2**62 if t > 99 else x",
        "y = np.int8(t) if n > 0 else t if n else v[0]; r = np.clip(y, -1, y)",
    ),
    "a list of mixed items": ("row = ['a', x, [1]]\nrow[1] += 1\nr = np.clip(row[1], 0, 1), abs(row[1])",),
}


@pytest.mark.slow
@pytest.mark.parametrize("step", [pytest.param(step, id=name) for name, steps in AGREE.items() for step in steps])
def test_it_is_as_in_python(step):
    assert_alike(written(step, init=INIT, module=MODULE), count=1, steps=24)


def _assert_refused(step, reason):
    with pytest.raises(RefusalError, match=rf"body.py, line \d+:\n.*\n.*{re.escape(reason)}"):
        translate(made(step, init=INIT, module=MODULE))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("r = x == np.float16(0)", "cannot compare a float with a float16"),
        ("r = n == 0j", "cannot compare a int with a complex"),
        ("r = x == Share.HALF", "cannot compare a float with a Share"),
        ("r = x == fractions.Fraction(1, 2)", "Fraction"),
        ("r = types.SimpleNamespace(a=t) == types.SimpleNamespace(a=t)", "cannot compare a SimpleNamespace"),
        ("r = OrderedDict(a=t, b=1) == OrderedDict(b=1, a=t)", "OrderedDicts"),
        ("self.ordered.move_to_end('a')", "move_to_end"),
        ("d = OrderedDict(); d[t] = 1; d.move_to_end(t)", "move_to_end"),
        ("r = isinstance(defaultdict(int), defaultdict)", "one kind of dict from another"),
        ("r = len({t: 1}.items() - {(1, 1)})", "a dict's keys, values or items"),
        ("self.ab['a'] = t; r = sum(self.values)", "a dict or an array that changes"),
        ("self.ab['c'] = t; r = len(self.held[t % 1])", "a dict or an array that changes"),
        ("r = np.array({t: 1}.values()).ndim", "for one element"),
        ("self.log.append(t)", "changes a Log"),
        ("r = (Alarm.HOT & n).value", "makes a flag"),
    ],
)
def test_a_stand_in_takes_no_other_types_meaning(step, reason):
    _assert_refused(step, reason)


@pytest.mark.slow
def test_numpy_leaves_a_window_to_pandas():
    pytest.importorskip("pandas")
    parts = {"module": "import pandas as pd", "init": "self.s = pd.Series([*range(5), np.nan, *range(9)])"}
    window = "w = self.s.iloc[t : t + 3]; "
    assert_alike(written(window + "r = np.sqrt(w)[t], np.clip(w, 1, n).sum(), np.std(w), np.argmax(w)", **parts))
    for line, reason in {"r = np.cumsum(w).values": "hands this over to pandas", "w += 1": "in place"}.items():
        with pytest.raises(RefusalError, match=reason):
            translate(made(window + line, **parts))


def test_a_frame_is_refused_if_its_numbers_change_beneath_it():
    pytest.importorskip("pandas")
    parts = {"module": "import pandas as pd", "init": "self.df = pd.DataFrame(self.table, copy=False)"}
    assert_alike(written("r = self.df.iloc[t % 4, 0] + self.table[0, 0]", **parts))
    with pytest.raises(RefusalError, match="an array that changes"):
        translate(made("self.table += 1; r = self.df.iloc[t % 4, 0]", **parts))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("Mortal()", "own __del__"),
        ("r = bool(Sized())", "__len__ is no plain method"),
        ("r = Lazy().value()", "a descriptor that is not compiled"),
        ("r = v * Money()", "take this Money for an element"),
        ("r = copy.deepcopy(Restored(t)).size", "own __setstate__"),
        ("r = [1, t][Counted()]", "needs a number here, not a Counted"),
        ("r = self.proxy.size", "size` is not compiled"),
        ("r = np.sum(Summed())", "own sum"),
        ("self.part.__class__ = Dear", "replaces an object's __class__"),
        ("r = sum(Indexed())", "no __iter__ for a Indexed"),
        ("r = n * Ring.ONE", "no mul of a int and a Ring"),
    ],
)
def test_a_hook_is_not_passed_over(step, reason):
    _assert_refused(step, reason)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("print(self.counted)", "__str__ changes something"),
        ("note = f'{[Counted(), t]}'", "__str__ changes something"),
        ("logging.getLogger().info('%s', self.counted)", "__str__ changes something"),
        ("note = '%s' % self.counted", "__str__ changes something"),
        ("'{0.fixed}'.format(self.part)", "`str.format` is not compiled"),
        ("print(t, file=Sink())", "whose `write` would not run"),
        ("r = logging.getLogger().isEnabledFor(50) and 1", "of a log or a stream"),
        ("self.watched.copy()", "own __getattribute__"),
        ("self.watched + 1", "own __getattribute__"),
        ("self.parts[int(time.time()) % 2].replace()", "reads the clock"),
        ("self.tally[f'{t}']", "builds a string"),
        ("row = self.rows[len(f'{t}') - 1]; row += [1]", "builds a string"),
        ("y = np.diagonal(self.cube * x); y += 1", "is not compiled"),
        ("np.fft.fft(self.cube * x).partition(1)", "is not compiled"),
        ("self.later = draws(rng); list(self.later)", "iterator is kept"),
        ("max(f'{t}', key=lambda k: rng.random())", "builds a string"),
        (caught("self.ab[f'{t}']"), "builds a string"),
        (caught("float(f'a{t}')"), "builds a string"),
        (caught("raise Costly(self)"), "own __init__"),
        ("r = price(self, t // 3)", "`price` is cached, but uses"),
        ("self.part.size += 1; r = size_of(self.part)", "`size_of` is cached, but uses"),
    ],
)
def test_what_is_left_out_could_have_done_nothing(step, reason):
    _assert_refused(step, reason)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("if t > 99: r = math.sqrt(v[:1] ** 2)", "needs a number here, not a ndarray"),
        ("if t > 99: r = np.array([v, v])[:, : t - 98].argmax(0).item(1.0)", "does not take a float here"),
        ("if t > 99: r = np.array([x, None])[0]", "would hold None"),
        ("def f(): yield (yield from draws(rng))\nr = list(f())", "what a generator returns"),
        ("if t > 99: draws(rng).close()", "no generator.close"),
        ("it = draws(rng)\nif n: next(it)\nr = next(it)", "used more than once"),
        ("r = [f() for f in [lambda: k for k in (1, 2)]]", "past its end"),
        (caught("r = v / n", "FloatingPointError"), "neither raises nor records warnings"),
        (caught("r = v / n", "(KeyError, RuntimeWarning)"), "neither raises nor records warnings"),
    ],
)
def test_a_gap_is_refused_before_training(step, reason):
    _assert_refused(step, reason)
