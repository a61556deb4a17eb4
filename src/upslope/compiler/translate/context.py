"""The state of one pass of translation, and how it stops: by a refusal now, or by a failure at run time."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from upslope.compiler import coverage, heap, registry
from upslope.compiler.facts import Facts, Slot
from upslope.compiler.refusal import Failure, LimitError, Place, RefusalError
from upslope.compiler.translate.code import Bit, Block, Code
from upslope.compiler.translate.values import NONE, Const, Feed, Frame, Lazy, Unknown, Value
from upslope.compiler.types import MISSING, Cell, Type

MOST_INSTRUCTIONS = 200_000
MOST_VISITS = 400_000  # of nodes, since a loop over constants is unrolled and may leave no instructions
STUMBLES = (AttributeError, TypeError, ValueError, LookupError, AssertionError, ArithmeticError, RecursionError)


class UnreachableError(Exception):
    """Control does not get past this point: it has returned, jumped or failed."""


class RestartError(Exception):
    """A dict turned out to need hashing, which outdates the facts so far."""


class Arm(NamedTuple):
    """A path that has yet to join others. Its block is still open."""

    block: Block
    variables: dict[Any, Value]
    done: frozenset[Any]
    value: Value


class Routines(NamedTuple):
    """What the library writes for the passes, where Python has syntax or a protocol and no function to replace."""

    table: type  # a dict whose keys are not constants
    view: type  # a dict's items or values
    keys: type
    drained: Callable[..., Any]
    listed: Callable[..., Any]
    search: Callable[..., Any]
    item_of_text: Callable[..., Any]
    take: Callable[..., Any]
    put: Callable[..., Any]
    member_of: Callable[..., Any]
    deepcopy: Callable[..., Any]
    on_table: Callable[..., Any]


class Context:
    """The passes import only downward. Where the language recurses, they go up through these; see `Translator`."""

    routines: Routines

    def evaluate(self, node: ast.expr) -> Value:
        raise NotImplementedError

    def run(self, body: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def call(self, callee: Value, args: Sequence[Value], keywords: Mapping[str, Value] = {}) -> Value:
        raise NotImplementedError

    def inside(self, whole: Const, part: Any) -> Value:
        raise NotImplementedError

    def invoke(self, function: Any, *args: Value) -> Value:
        return self.call(Const(function), args)

    def __init__(self, facts: Facts, env: Any) -> None:
        self.facts, self.env = facts, env
        # What the pass leaves for the program as a whole.
        self.constants: list[tuple[Any, Type]] = []
        self.constant_words = 0
        self.offsets: dict[Slot, int] = {}
        self.state_words = 0
        self.layouts: dict[str, int] = {"": 0}
        self.failures: dict[Failure, int] = {}
        self.declarations: dict[str, None] = {}
        self.dropped: dict[str, None] = {}
        self.changes = 0  # how many writes to what was already there have been translated
        self.visits, self.arms = 0, coverage.Arms()
        self.altered: list[tuple[Cell, Place]] = []  # what is changed in place, and where
        self.stale: list[tuple[Slot, Value, int]] = []  # arrays fetched with their old contents, and when
        self.cached: list[Cell] = []  # what functions under `lru_cache` give
        self.rough = False  # whether it has float32 results that NumPy may round otherwise
        self.solver_tolerance = 0.0, 0.0  # the loosest rtol and atol of an ODE solver whose steps are not SciPy's
        self.by_design: dict[str, Place] = {}  # where compiled code is known not to do just what Python does, and why
        self.viewed: list[tuple[Cell, Place]] = []  # arrays of which it takes a view of no dimensions
        self.transposes = False  # whether NumPy may hold some array in another order than by rows
        self.flat_write: Place | None = None  # where it writes through what `ravel` or `reshape` gave
        self.allocations = 0
        self.copies = 1  # how many times the open loops that are unrolled repeat this line
        self.gaps: list[tuple[Block, RefusalError]] = []
        self.steady: dict[int, bool] = {}  # which of the census's objects hold nothing that changes
        self.from_reset: frozenset[Any] = frozenset()  # the slots that reset is certain to assign
        self.begin("")

    def begin(self, name: str) -> None:
        """Start a function."""
        self.code = Code(self.declarations)
        self.variables: dict[Any, Value] = {}
        self.done: frozenset[Any] = frozenset()  # what is certain to have happened, such as a slot's assignment
        self.inherited: dict[Slot, None] = {}  # the slots that it may read before it assigns them
        self.written: dict[Slot, None] = {}
        self.frames: dict[int, Frame] = {}
        self.frame: Frame = None  # type: ignore[assignment]
        self.handlers: list[tuple[Any, list[Arm]]] = []
        self.tries = 0  # how many of the user's `try` statements are open
        self.handling: Value = Const(RuntimeError)  # the class that a bare `raise` raises
        self.formatting: set[type] = set()  # the classes whose `__str__` or the like is being checked
        self.reshaped: dict[tuple[str, ...], int] = {}  # for such a result's words, the dimensions of its source
        self.building: list[str] = []  # the records whose constructors are running
        self.path, self.loops, self.depth = self.facts.site(name), 0, 0
        self.node: ast.AST | None = None

    @property
    def users(self) -> bool:
        """Whether the line that is being translated is the user's own."""
        return bool(self.frame and self.frame.users)

    def site(self, label: Hashable = None) -> int:
        return self.facts.site(self.path, self.node, label)

    @contextlib.contextmanager
    def within(self, label: Hashable) -> Iterator[None]:
        """Give what is translated inside sites of its own."""
        outer = self.path, self.node, self.facts.place
        self.path = self.site(label)
        if self.code.count > MOST_INSTRUCTIONS or self.visits > MOST_VISITS:
            self.overflow()
        try:
            yield
        finally:
            self.path, self.node, self.facts.place = outer

    def overflow(self) -> NoReturn:
        """Give up this pass for its size. The next, if there is one, unrolls no loop that it can keep."""
        self.facts.learned |= not self.facts.rolled
        self.facts.rolled = True
        reason = "the code grows too large once every call is inlined"
        self.refuse(reason, "Call large helpers from fewer places, and work out constants in __init__")

    def arm(self, value: Value = NONE) -> Arm:
        return Arm(self.code.block, self.variables, self.done, value)

    def leave(self, arms: list[Arm], value: Value = NONE) -> NoReturn:
        """Jump to wherever `arms` will be merged."""
        self.code.advance()
        arms.append(self.arm(value))
        raise UnreachableError

    def refuse(self, reason: str, advice: str) -> NoReturn:
        raise RefusalError(self.facts.place, reason, advice)

    def puzzled(self, error: Exception) -> NoReturn:
        """Refuse a line that translation itself stumbled on."""
        if isinstance(error, RefusalError):
            raise error
        if isinstance(error, RecursionError):
            self.refuse("the lists or tuples here are nested thousands deep", "Keep them in one flat list")
        reason = f"the compiler cannot follow this line ({type(error).__name__}: {error!s:.80})"
        raise RefusalError(self.facts.place, reason, "Write it with plainer Python") from error

    def unknown(self, reason: str, advice: str, cls: type[RefusalError] = RefusalError) -> Unknown:
        return Unknown(cls(self.facts.place, reason, advice))

    def lazy(self, feed: Feed, in_any_order: Feed | None = None) -> Lazy:
        """A new iterator. It is in `done` for as long as it is certain not to have been used."""
        iterator = Lazy(feed, self.loops, in_any_order)
        self.done |= {iterator}
        return iterator

    def use(self, iterator: Lazy) -> None:
        if iterator not in self.done or iterator.loops != self.loops:
            self.refuse("an iterator is used more than once", "Make a list of it")
        self.done -= {iterator}

    def gap(self, reason: str, advice: str) -> NoReturn:
        """Refuse this path, but go on with the others, which may yet show that it is never taken as it is now."""
        self.gaps.append((self.code.advance(), RefusalError(self.facts.place, reason, advice)))
        self.fail(LimitError, reason)

    def refuse_gaps(self) -> None:
        for block, refusal in self.gaps:
            if block.live:
                raise refusal

    def mismatch(self, error: type[Exception], message: str, cls: type) -> NoReturn:
        """A value of the wrong class. Python raises for the user's own line, but may take what the library does not."""
        in_library = self.frame and str(self.frame.function.__module__).startswith(registry.LIBRARY)
        if cls in (type(None), type(MISSING)) or not in_library:
            self.fail(error, message)
        reason = f"compiled code does not take a {registry.ORIGINALS.get(cls, cls).__name__} here ({message})"
        if self.tries and self.catches(error):
            self.refuse(reason, "Test for it with isinstance")
        self.gap(reason, "Convert it first, as with int(...), float(...) or np.array(...)")

    def catches(self, error: type[BaseException]) -> bool:
        return any(issubclass(error, caught) for caught, _ in self.handlers)

    def fail(self, error: type[BaseException], message: str) -> NoReturn:
        """Raise at run time."""
        for caught, arms in reversed(self.handlers):
            if issubclass(error, caught) and not issubclass(error, LimitError | MemoryError):
                self.leave(arms, Const(error))
        code = self.failures.setdefault(Failure(error, message, self.facts.place), len(self.failures) + 1)
        self.code.emit(f"ret i64 {code}")
        raise UnreachableError

    def check(self, wrong: Bit, error: type[BaseException], message: str) -> None:
        """Raise at run time if `wrong`."""
        if isinstance(wrong, bool):
            return self.fail(error, message) if wrong else None
        self.code.block, onward = self.code.fork(wrong)
        variables, self.variables = self.variables, dict(self.variables) if self.handlers else self.variables
        with contextlib.suppress(UnreachableError):
            self.fail(error, message)
        self.code.block, self.variables = onward, variables

    def constant(self, thing: Any, kind: Type) -> list[str]:
        """Put an object in the table of constants, and read its words from there."""
        self.constants.append((thing, kind))
        self.constant_words += len(kind.words)
        return self.code.load_words("constants", "%constants", self.constant_words - len(kind.words), kind.words)

    def layout(self, words: str) -> int:
        """Where the collector finds which of these words are addresses."""
        key = words.replace("f", "i") if "p" in words else ""
        return self.layouts.setdefault(key, sum(len(known) + 1 for known in self.layouts))

    def allocate(self, count: str, words: str = "") -> str:
        """The address of `count` new words, in which the pattern `words` repeats. Addresses in it must be set.

        `count` is at least 1, since a header of zero would mark a constant.
        """
        self.allocations += 1
        address = self.code.op(f"call i64 @allocate(i64 %heap, i64 {count}, i64 {self.layout(words)})")
        self.check(self.code.compare("eq", address, 0), MemoryError, "the compiled environment ran out of memory")
        return address


ALLOCATE = f"""
declare i32 @upslope_grow(i64*, i8**, i64, i64) nounwind
define internal i64 @grow(i64 %heap, i64 %size) noinline cold nounwind {{
  %result = alloca i64
  %error = alloca i8*
  call i32 @upslope_grow(i64* %result, i8** %error, i64 %heap, i64 %size)
  %start = load i64, i64* %result
  ret i64 %start
}}
declare i32 @upslope_reclaim(i64*, i8**, i64, i64, i64, i64, i64) nounwind
define internal void @reclaim(i64 %heap, i64 %mark, i64 %held, i64 %count, i64 %layout) noinline cold nounwind {{
  %result = alloca i64
  %error = alloca i8*
  call i32 @upslope_reclaim(i64* %result, i8** %error, i64 %heap, i64 %mark, i64 %held, i64 %count, i64 %layout)
  ret void
}}
define internal i64 @allocate(i64 %heap, i64 %count, i64 %layout) alwaysinline nounwind {{
entry:
  %tops = inttoptr i64 %heap to i64*
  %ends = getelementptr i64, i64* %tops, i64 {heap.END}
  %top = load i64, i64* %tops, !tbaa !6
  %end = load i64, i64* %ends, !tbaa !6
  %bytes = shl i64 %count, 3
  %size = add i64 %bytes, 8
  %next = add i64 %top, %size
  %fits = icmp ule i64 %next, %end
  br i1 %fits, label %bump, label %full
bump:
  store i64 %next, i64* %tops, !tbaa !6
  br label %done
full:
  %grown = call i64 @grow(i64 %heap, i64 %size)
  %none = icmp eq i64 %grown, 0
  br i1 %none, label %out, label %done
out:
  ret i64 0
done:
  %start = phi i64 [%top, %bump], [%grown, %full]
  %shifted = shl i64 %count, {heap.SIZE_SHIFT}
  %header = or i64 %shifted, %layout
  %headers = inttoptr i64 %start to i64*
  store i64 %header, i64* %headers, !tbaa !6
  %block = add i64 %start, 8
  %valid = icmp ne i64 %block, 0
  call void @llvm.assume(i1 %valid)
  ret i64 %block
}}
declare void @llvm.assume(i1)
"""
