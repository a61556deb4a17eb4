"""Python's meaning, construct by construct. Each body runs in both forms, and Python's numbers are expected."""

import numpy as np
import pytest
from bodies import assert_alike, compiled, made, written

from upslope.compiler.refusal import LimitError
from upslope.compiler.translate.entry import translate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BODIES = {
    "negative powers": "r = 2 ** -t, 2**n, (-2) ** n, x**2, abs(x) ** 0.5, n**2, 10.0**n, (-1) ** t, np.int64(t) ** 3",
    "floor division": "r = n // 2, n % 3, -7 // t, -7 % t, t % -3, x // 0.3, x % 0.3, x % -0.3, divmod(n, -2), n / t",
    "numpy divides by zero": """
        with np.errstate(all='ignore'):
            r = np.float64(x) / n, np.int64(7) // n, np.int64(7) % n, v / n, v // n, np.float64(x) % n
    """,
    "bits": """
        r = n & 6, n | t, n ^ 5, ~n, t << 3, n >> 1, (x > 0) & (n > 0), ~np.bool_(x > 0), ~int(x > 0), t.bit_length()
    """,
    "narrow integers wrap": """
        a, b = np.int8(100) + np.int8(t * 9), np.uint8(3) - np.uint8(t)
        r = a, b, a * 3, np.array([t * 20], np.uint8) * 7, np.int32(2**30) * t, np.True_ + (v[0] > 0), True + (x > 0)
    """,
    "float32 stays float32": {
        "reset": "self.soc = 0.5",
        "step": """
        self.soc += np.float32(0.1) if n else 0.1
        r = self.soc >= 1.0, self.soc == 0.7, (self.soc - 0.6) * 1e9, (action[0] * 0.1 - v[0] * 0.1) * 1e9
        """,
    },
    "a field drifts between int and float": {
        "reset": "self.cash = 10",
        "step": """
        self.cash = max(0, self.cash - x * 9) if n else 3
        grid = np.array([self.cash, 1])
        grid[1] = 2.5
        r = self.cash // 2, isinstance(self.cash, int), grid, [4, 5, 6, 7][self.cash] if not n else None
        """,
    },
    "a field drifts between None, tuple and array": {
        "reset": "self.pos = None",
        "step": """
        r = 0 if self.pos is None else self.pos[0] + len(self.pos)
        self.pos = (x, n) if n > 0 else v * 2 if n < 0 else None
        """,
    },
    "rounding": """
        r = round(x * 5), round(t + 0.5), round(x, 2), round(t * 0.005 + 0.28, 2), round(v[0], 1), int(-x * 3)
        r += round(n, 1),
    """,
    "min and max keep their argument": """
        r = min(n, 0.5), max(x, 0, n), min([t, 3]), max(v), max((), default=4), min(range(3), key=lambda i: v[i])
    """,
    "short circuits": """
        r = n and x, n or x, not n, 0 < n < 3, (n and 1 / n) or 9, x if n else None, n in (1, 2), n not in [0, t]
    """,
    "aliased arrays": {
        "reset": "self.q = np.zeros(3)",
        "step": """
        old, copied, part = self.q, self.q.copy(), self.q[1:]
        if n > 0:
            self.q += v
        else:
            self.q = self.q + v
        part *= 2
        r = old, copied, self.q
        """,
    },
    "aliases made in __init__": {
        "init": "self.state = np.zeros(4); self.speed = self.state[2:]; self.a = self.b = [0]",
        "reset": "self.state[:] = 0; self.a[0] = 0",
        "step": "self.speed += x; self.a[0] += 1; r = self.state, self.b",
    },
    "a constant that is changed later": """
        a, b, c = [0] * 3, np.array([1.0, 2.0]), [[0] * 2] * 2
        same = a
        a[t % 3] += t
        b[t % 2] = x
        c[0][1] = n
        r = same, b, c
    """,
    "overlapping slices": """
        a = np.arange(5.0) * x; a[1:] = a[:-1]; b = a.copy(); b[:-1] += b[1:]; b[::-1] = b; r = a, b
    """,
    "a float stored in an int array": "a = np.zeros(3, int); a[0] = x * 5; a[1:] = v[1:] * 5; r = a",
    "loops": """
        r = []
        for i in range(n, t, 2):
            if i == 3:
                continue
            if i > 7:
                break
            r.append(i)
        else:
            r.append(-1)
        k = t
        while k != 1:
            k = k // 2 if k % 2 == 0 else 3 * k + 1
            last = k
        r += [j for j in range(t, n, -3)] + [last if t > 1 else 0]
    """,
    "comprehensions and generators": {
        "module": "def evens(top):\n    for i in range(top):\n        if i % 2 == 0:\n            yield i",
        "step": """
        r = [[i * j for j in range(i)] for i in range(t % 4)], sum(y * y for y in v if y > 0), list(evens(t))
        r += any(y > 0.5 for y in v), next((i for i, y in enumerate(v) if y > 0), -1)
        r += [a * b for a, b in zip(v, [1, n])],
        r += list(reversed(range(t % 3))), list(map(abs, v)), list(filter(None, [n, 0, t])), tuple(i for i in range(n))
        """,
    },
    "a loop reads what its body has changed": """
        fields, table, q = {'a': t, 'b': 1}, {n: t, 9: 1}, [1, 2, t]
        for i, y in enumerate(fields.values()):
            fields['b'] += y
        for key, y in table.items():
            table[9] += y
        for y in reversed(q):
            q[0] += y
        r = max(*fields.values()), len(fields.items()), dict(fields)['b'], table[9], q
        r += list(itertools.islice((rng.random() for _ in range(5)), 1, t % 5, 2)), rng.random()
        r += list(zip(v, (abs(y) for y in q), reversed(q))),
    """,
    "unpacking": "a, (b, c), *d = t, v[:2], x, n; *e, f = [1] * t; a, b = b, a; r = a, b, c, d, e, f, (*v, *d)",
    "closures": """
        total = 0
        def add(amount, times=2):
            nonlocal total
            total += amount * times
        for y in v:
            add(y)
        add(times=n, amount=1)
        r = total, (lambda z: z + total)(1), (w := n * 2) + w
        hit = last = 0
        r += any((hit := y) > 0 for y in v), hit, [last := last + i for i in range(t % 4)], last
    """,
    "try": """
        try:
            try:
                r = 1 / n + [1, 2][n]
            except Exception:
                raise
        except ZeroDivisionError:
            r = -1
        except (KeyError, IndexError):
            r = -2
    """,
    "match": """
        match n:
            case 0:
                r = 5
            case 1 | 2 if x > 0:
                r = 6
            case other:
                r = other
    """,
    "strings as state": {
        "reset": "self.mode = 'idle'",
        "module": "COSTS = {'idle': 0, 'heat': 2.5, 'cool': 1}\nMAP = ['S.#', '..G']",
        "step": """
        self.mode = ['idle', 'heat', 'cool'][n % 3]
        r = self.mode == 'heat', COSTS[self.mode], self.mode.startswith('c'), self.mode in ('idle', 'cool')
        r += MAP[t % 2][n % 3] == '#', len(f'{self.mode}_x'), MAP[t % 2][t % 3] in 'SG'
        """,
    },
    "enums": {
        "module": """
        class Move(enum.Enum):
            UP = 0
            DOWN = 1
        class Gear(enum.IntEnum):
            LOW = 1
            HIGH = 2
        """,
        "reset": "self.move, self.gear = Move.UP, Gear.LOW",
        "step": """
        r = self.move is Move.UP, self.move.value, self.gear * 2, self.gear == t, {Move.UP: 3, Move.DOWN: 4}[self.move]
        r += [5, 6, 7][self.gear], int(self.gear), self.move == Move.DOWN, len(Move), Gear.HIGH == n
        self.move, self.gear = Move(n % 2), Gear(t % 2 + 1)
        """,
    },
    "nested objects": {
        "module": """
        class Tank:
            LIMIT = 3
            def __init__(self, rate):
                self.rate, self.__level = rate, 0
            @property
            def level(self):
                return self.__level
            @level.setter
            def level(self, value):
                self.__level = min(value, self.LIMIT)
            @staticmethod
            def leak(level):
                return level * 0.9
        class Heated(Tank):
            def __init__(self, env):
                super().__init__(2)
                self.env = env
            def leak(self, level):
                return super().leak(level) - self.env.t * 0.01
        """,
        "init": "self.main, self.tanks = Tank(1), [Tank(0.5), Heated(self), Tank(3)]",
        "reset": "for tank in [self.main, *self.tanks]:\n    tank.level = 0",
        "step": """
        tank = self.tanks[n % 3]
        tank.level = tank.leak(tank.level) + tank.rate
        self.main.level += x
        r = [own.level for own in self.tanks], self.main.level, tank is self.tanks[0], isinstance(tank, Heated)
        """,
    },
    "dataclasses and named tuples": {
        "module": """
        @dataclasses.dataclass
        class Job:
            work: float
            due: int = 3
            seen: list = dataclasses.field(default_factory=list)
        @dataclasses.dataclass(frozen=True)
        class Config:
            rate: float = 0.4
        Point = collections.namedtuple('Point', 'x y')
        """,
        "init": "self.config = Config()",
        "reset": "self.jobs, self.at = [], Point(0, 0)",
        "step": """
        self.jobs.append(Job(abs(x), due=t + n))
        self.jobs.sort(key=lambda job: job.due)
        for job in self.jobs[:]:
            job.work -= self.config.rate / len(self.jobs)
            job.seen.append(t)
            if job.work <= 0:
                self.jobs.remove(job)
        self.at = self.at._replace(x=self.at.x + n)
        twin = copy.deepcopy(self.jobs)
        for job in twin:
            job.seen.clear()
        r = [(job.work, job.due, len(job.seen)) for job in self.jobs], self.at, self.at == (0, 0), len(twin)
        """,
    },
    "a class's own operators": {
        "module": """
        class V(collections.namedtuple('V', 'x y')):
            __add__ = lambda a, b: V(a.x + b.x, a.y + b.y)
        @dataclasses.dataclass
        class Job:
            id: int
            left: float
            def __eq__(self, other):
                return self.id == other.id if isinstance(other, Job) else NotImplemented
            __iadd__ = __add__ = lambda self, other: NotImplemented
        class Rest:
            __radd__ = lambda self, other: other.id
        """,
        "step": """
        job = Job(n, x)
        r = V(x, 1) + V(n, t), job == Job(1, 0.0), job != None, [None, Job(n, 0.0)].index(job)
        job += Rest()
        r += job,
        """,
    },
    "dicts of fields": {
        "init": "self.config = {'rates': {'a': 1.5, 'b': 2}, 'noise': None}",
        "reset": "self.state = {'level': 0, 'pos': np.zeros(2)}; self.stock = {k: 0 for k in self.config['rates']}",
        "step": """
        self.state['level'] += x
        self.state['pos'][t % 2] += 1
        if n > 0:
            self.state['bonus'] = t
        for key, rate in self.config['rates'].items():
            self.stock[key] += rate
        self.stock['ab'[n % 2]] -= 1
        parts = {f'p{i}': v[i] for i in range(3)}
        r = self.state['level'], self.state['pos'], self.state.get('bonus', -1), 'bonus' in self.state
        r += list(self.stock.values()), sum(parts.values()), self.config.get('missing', 4), {**parts, 'z': 1}['p1']
        """,
    },
    "attributes that come later": {
        "step": """
            r = getattr(self, 'gain', 1), hasattr(self, 'nothing'), getattr(self, 'nothing', n)
            r += [getattr(self, k) for k in ('t', 'size')],
        """,
    },
    "methods kept in a table": {
        "module": "def double(y):\n    return 2 * y",
        "init": "self.rules = {0: double, 1: lambda y: y - self.gain}; self.scale = functools.partial(max, 0.1)",
        "step": "r = self.rules[t % 2](x), self.scale(x), (double if n else abs)(x)",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_a_body_means_what_it_does_in_python(name):
    assert_alike(written(**BODIES[name]) if isinstance(BODIES[name], dict) else written(BODIES[name]))


def _later(line):
    """A line that the comparison before training does not reach."""
    task = compiled(written(f"if x == 0.5:\n    {line}"))
    envs = task.open(1)
    envs.reset([0])
    return envs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("r = 10 // n", ZeroDivisionError),
        ("r = x / n", ZeroDivisionError),
        ("r = n ** -1", ZeroDivisionError),
        ("r = math.sqrt(-x)", ValueError),
        ("r = math.exp(x * 1e4)", OverflowError),
        ("r = np.int64(2) ** (n - 1)", ValueError),
        ("r = sum(range(0, 6, n))", ValueError),
        ("r = v[t + 2]", IndexError),
        ("r = [1, 2][x]", TypeError),
        ("r = {1: 2}[n]", KeyError),
        ("r = v + v[:2]", ValueError),
        ("r = np.int8(1) + t * 500", OverflowError),
        ("assert n, 'no'", AssertionError),
        ("raise NotImplementedError('later')", NotImplementedError),
        ("r = (t << 40) * (t << 40)", LimitError),
        ("r = (-x) ** 0.5", LimitError),
    ],
)
def test_what_raises_in_python_raises_compiled_with_its_line(line, error):
    with pytest.raises(Exception, match=r"body.py, line \d+") as caught:
        _later(line).step(np.array([[0.5, 0, 0]]), np.zeros(1), np.zeros(1, np.int8))
    assert type(caught.value).__name__ == ("RunError" if error is LimitError else error.__name__)
    assert line in str(caught.value)


def test_what_training_never_reads_is_dropped():
    env = made(
        init="self.log, self.calls = [], 0",
        step="""
        self.log.append({'when': time.time(), 'note': f'step {t}', 'spectrum': np.fft.fft(v)})
        self.calls += 1
        self.label = str(x)
        print(self.label)
        logging.getLogger('a').info('%s', x)
        self.render_frame()
        """,
    )
    type(env).render_frame = lambda self: np.fft.fft(self.table * self.t)
    assert set(translate(env).dropped) == {"self.log", "self.calls"}


def test_other_data_gives_the_same_code():
    step = "r = self.table[t % self.size] * self.gain + len(self.table) + self.table.max()"
    texts = {
        translate(made(step, init=init)).text
        for init in ("", "self.gain, self.size, self.table = 2.0, 9, np.ones((50, 3))")
    }
    assert len(texts) == 1
