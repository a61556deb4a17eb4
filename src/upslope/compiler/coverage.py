"""What compiled code reports of each call: which arms of the user's branches it took, and how much work it did.

The report is a word for the WORK, in turns of loops, and from ARMS on a bit for each arm. In Python, a set of arms is
those words as one integer.
"""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from upslope.compiler.refusal import Place

if TYPE_CHECKING:
    from upslope.compiler.translate.code import Code

WORK, ARMS = range(2)
_CALL_WORK = 10  # of a function such as `exp`
_CALL = re.compile(r"= call (?:double|float) @(?!llvm\.(?:fabs|floor|ceil|trunc|rint|copysign|sqrt|m..num|m..imum))")
_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise)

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
        self._numbers: dict[ast.AST, int] = {}

    @property
    def words(self) -> int:
        return len(self.places) // 64 + 1

    def visit(self, code: Code, function: ast.AST, node: ast.AST, place: Place) -> None:
        """Flag the arm that `node` begins, if it begins one."""
        if node in _beginnings(function):
            number = self._numbers.setdefault(node, len(self.places))
            self.places += [place] * (number == len(self.places))
            line = f"call void @reach(i64* %arms{number // 64}, i64 {1 << number % 64})"
            if line not in code.block.lines[-8:]:  # a loop over constants is unrolled
                code.emit(line)

    def report(self, code: Code) -> None:
        """Write the report, as a function returns. It has only the words of the arms that are known so far."""
        for place, name in enumerate(self._locals()):
            code.store("heap", "%report", 8 * place, code.op(f"load i64, i64* {name}"))

    def finish(self, code: Code) -> None:
        """Give a whole function its counters, which LLVM keeps in registers."""
        earlier: set[str] = set()
        for block in code.blocks:
            earlier.add(f"br label %{block.label}")
            calls = sum(1 for line in block.lines if _CALL.search(line))
            if work := len(earlier.intersection(block.lines[-1:])) + _CALL_WORK * calls:
                first = next(place for place, line in enumerate(block.lines) if " = phi " not in line)
                block.lines.insert(first, f"call void @count(i64* %work, i64 {work})")
        code.blocks[0].lines[:0] = [f"{name} = alloca i64\nstore i64 0, i64* {name}" for name in self._locals()]

    def _locals(self) -> list[str]:
        return ["%work", *(f"%arms{word}" for word in range(self.words))]


def numbers_in(arms: int) -> list[int]:
    return [number for number in range(arms.bit_length()) if arms >> number & 1]


@functools.lru_cache(4096)
def _beginnings(function: ast.AST) -> frozenset[ast.AST]:
    """A function's own first line counts too, since which function is called may be chosen at run time."""
    return frozenset(_first_operand(first) for node in ast.walk(function) for first in _arms_of(node))


def _first_operand(node: ast.AST) -> ast.AST:
    return _first_operand(node.values[0]) if isinstance(node, ast.BoolOp) else node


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
        if isinstance(body, list):
            yield from body[:1]
            for before, after in itertools.pairwise(body):  # what follows an early return is an `else` in effect
                yield from [after] * any(isinstance(part, _JUMPS) for part in ast.walk(before))
