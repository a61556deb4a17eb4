"""What compiled code reports of each call: which arms of the user's branches it took, and how much work it did.

The report is a word for its WORK, one for its OPERATIONS, and from ARMS on a bit for each arm. Work is counted in turns
of loops. An operation is a nest of the library's loops, for which Python would make about one call to NumPy.
"""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from upslope.compiler.refusal import Place

if TYPE_CHECKING:
    from upslope.compiler.translate.code import Block, Code

WORK, OPERATIONS, ARMS = range(3)
_BITS = 63  # to a word, so that none is negative
_CALL_WORK = 10  # of a function such as `exp`, where a turn of a loop is 1
_CALL = re.compile(r"= call (?:double|float) @(?!llvm\.(?:fabs|floor|ceil|trunc|rint|copysign|sqrt|m..num|m..imum|fma))")

ROUTINES = """
define internal void @reach(i64* %word, i64 %bit) alwaysinline nounwind {
  %old = load i64, i64* %word
  %new = or i64 %old, %bit
  store i64 %new, i64* %word
  ret void
}
define internal void @count(i64* %word, i64 %work) alwaysinline nounwind {
  %old = load i64, i64* %word
  %new = add i64 %old, %work
  store i64 %new, i64* %word
  ret void
}
"""


class Arms:
    """An arm is a place in the source, however many times it is inlined."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self._numbers: dict[int, tuple[int, Any]] = {}  # by the id of what begins the arm, which is kept

    @property
    def words(self) -> int:
        return len(self.places) // _BITS + 1

    def visit(self, code: Code, function: ast.AST, node: ast.AST, place: Place) -> None:
        """Flag the arm that `node` begins, if it begins one."""
        if node in _beginnings(function):
            self.flag(code, node, place)

    def flag(self, code: Code, arm: object, place: Place) -> None:
        number, _ = self._numbers.setdefault(id(arm), (len(self.places), arm))
        self.places += [place] * (number == len(self.places))
        line = f"call void @reach(i64* %arms{number // _BITS}, i64 {1 << number % _BITS})"
        if line not in code.block.lines[-8:]:  # a loop over constants is unrolled
            code.emit(line)

    def among(self, words: Sequence[int]) -> set[int]:
        return {n for n in range(len(self.places)) if words[n // _BITS] >> n % _BITS & 1}

    def as_words(self, arms: set[int]) -> list[int]:
        return [sum(1 << n % _BITS for n in arms if n // _BITS == word) for word in range(self.words)]

    def report(self, code: Code) -> None:
        """Write the report, as a function returns. It has only the words of the arms that are known so far."""
        for place, name in enumerate(self._locals()):
            code.store("heap", "%report", 8 * place, code.op(f"load i64, i64* {name}"))

    def finish(self, code: Code) -> None:
        """Give a whole function its counters, which LLVM keeps in registers."""
        blocks, order = code.blocks, {f"br label %{block.label}": n for n, block in enumerate(code.blocks)}
        jumps = {n: order[block.lines[-1]] for n, block in enumerate(blocks) if block.lines and block.lines[-1] in order}
        loops = sorted((head, end) for end, head in jumps.items() if head <= end)
        users = [0, *itertools.accumulate(any("@reach" in line for line in block.lines) for block in blocks)]
        operations, inside = set(), -1
        for head, end in loops:
            if head > inside and users[head] == users[end + 1]:
                operations.add(head)
                inside = end
        for n, block in enumerate(blocks):
            calls = sum(1 for line in block.lines if _CALL.search(line))
            _count(block, "%work", (jumps.get(n, n + 1) <= n) + _CALL_WORK * calls)
            _count(block, "%operations", jumps.get(n) in operations and jumps[n] > n)
        code.blocks[0].lines[:0] = [f"{name} = alloca i64\nstore i64 0, i64* {name}" for name in self._locals()]

    def _locals(self) -> list[str]:
        return ["%work", "%operations", *(f"%arms{word}" for word in range(self.words))]


def _count(block: Block, counter: str, amount: int) -> None:
    if amount:
        first = next(place for place, line in enumerate(block.lines) if " = phi " not in line)
        block.lines.insert(first, f"call void @count(i64* {counter}, i64 {int(amount)})")


@functools.lru_cache(4096)
def _beginnings(function: ast.AST) -> frozenset[ast.AST]:
    """A function's own first line counts too, since which function is called may be chosen at run time."""
    return frozenset(first for node in ast.walk(function) for first in _arms_of(node))


def _arms_of(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.IfExp():
            yield from (node.body, node.orelse)
        case ast.BoolOp():
            yield from node.values[1:]
        case ast.Compare():
            yield from node.comparators[1:]
        case ast.comprehension():
            yield from (node.iter, *node.ifs)
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            yield node.elt
        case ast.DictComp():
            yield node.key
        case ast.Lambda():
            yield node.body
        case ast.match_case(guard=ast.expr() as guard):
            yield guard
    for body in (getattr(node, name, None) for name in ("body", "orelse", "finalbody")):
        yield from body[:1] if isinstance(body, list) else ()
