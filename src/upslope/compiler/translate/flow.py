"""Branches and loops: where paths split, and how their variables are merged when they meet again."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from upslope.compiler import heap
from upslope.compiler.translate import convert, numbers
from upslope.compiler.translate.code import WORD, Bit, Block
from upslope.compiler.translate.context import Arm, Context, UnreachableError
from upslope.compiler.translate.values import ABSENT, NONE, Const, Items, Run, Value
from upslope.compiler.types import NOTHING, Number, Type, Union, kind_of, number

Path = Callable[[], Value | None]
_MOST_WIDENINGS = 40


def follow(c: Context, path: Path, arms: list[Arm]) -> None:
    """Translate a path, and add it to `arms` if it has an end."""
    with contextlib.suppress(UnreachableError):
        value = path()
        arms.append(c.arm(value or NONE))


def split(c: Context, paths: Sequence[tuple[Block, Path]]) -> list[Arm]:
    arms: list[Arm] = []
    variables, done = c.variables, c.done
    c.depth += 1
    try:
        for block, path in paths:
            c.code.block, c.variables, c.done = block, dict(variables), done
            follow(c, path, arms)
    finally:
        c.depth -= 1
    return arms


def branch(c: Context, condition: Bit, yes: Path, no: Path = lambda: NONE) -> Value:
    if isinstance(condition, bool):
        return (yes if condition else no)() or NONE
    return merge(c, split(c, list(zip(c.code.fork(condition), (yes, no), strict=True))))


def is_union(value: Value) -> bool:
    return isinstance(value, Run) and isinstance(value.type, Union)


def may_be_number(value: Value) -> bool:
    """Whether a value is a union with a number among its options."""
    return is_union(value) and any(isinstance(option, Number) for option in value.type.options)  # type: ignore[attr-defined]


def cases(c: Context, value: Value, path: Callable[[Value], Value | None]) -> Value:
    """Translate `path` once for each option of a union."""
    if not (isinstance(value, Run) and isinstance(value.type, Union)):
        return path(value) or NONE

    def case(option: Type, words: Sequence[str]) -> Value | None:
        with c.within(option.family):
            return path(convert.unpack(c, option, words))

    paths = [(c.code.new_block(), functools.partial(case, *part)) for part in convert.options(value)]
    targets = [
        f"i64 {c.facts.tag(option)}, label %{block.label}"
        for option, (block, _) in zip(value.type.options, paths, strict=True)
    ]
    c.code.emit(f"switch i64 {value.words[0]}, label %{paths[0][0].label} [{' '.join(targets[1:])}]")
    return one_of(c, lambda: merge(c, split(c, paths)))


def one_of(c: Context, options: Callable[[], Value]) -> Value:
    """Types are wider than the truth, as for the items of `[name, size]`. A line need take only some of the options."""
    before, place = len(c.gaps), c.facts.place
    result = options()
    c.gaps[before:] = [gap for gap in c.gaps[before:] if gap[1].place != place]
    return result


def catching(c: Context, error: type[Exception], path: Path, otherwise: Path) -> Value:
    """For where Python itself catches an exception, as `hasattr` does."""
    ends, raised, outer = list[Arm](), list[Arm](), c.handlers
    c.handlers = [*outer, (error, raised)]
    try:
        follow(c, path, ends)
    finally:
        c.handlers = outer
    follow(c, lambda: merge(c, raised) and otherwise(), ends)
    return merge(c, ends)


def all_cases(c: Context, values: Sequence[Value], path: Callable[..., Value | None]) -> Value:
    """Translate `path` for each combination of options."""
    for index, value in enumerate(values):
        if isinstance(value, Run) and isinstance(value.type, Union):
            before, after = values[:index], values[index + 1 :]
            return cases(c, value, lambda one: all_cases(c, [*before, one, *after], path))  # noqa: B023
    return path(*values) or NONE


def _same(a: Value, b: Value) -> bool:
    if a is b or not (isinstance(a, Const) and isinstance(b, Const)):
        return a is b
    if kind_of(a.value):  # whether two parameters happen to be equal must not shape the code
        return a.literal and b.literal and type(a.value) is type(b.value) and repr(a.value) == repr(b.value)
    return a.value is b.value


def _is_live(c: Context, key: tuple[int, str]) -> bool:
    frame = c.frames.get(key[0])
    return frame is not None and (frame.live is None or key[1] in frame.live)


def merge(c: Context, arms: list[Arm]) -> Value:
    """Go on from where all of `arms` meet, and give their value."""
    arms = [arm for arm in arms if arm.block.live]
    if not arms:
        raise UnreachableError
    first = arms[0]
    c.code.block, c.variables, c.done = first.block, first.variables, first.done
    if len(arms) == 1:
        return first.value
    c.done = frozenset.intersection(*(arm.done for arm in arms))
    ends, meeting = [arm.block for arm in arms], c.code.new_block()

    def combine(values: list[Value]) -> Value:
        if all(_same(values[0], value) for value in values[1:]):
            return values[0]
        tuples = [value for value in values if isinstance(value, Items) and value.cls is not list]
        if len(tuples) == len(values) and len({(value.cls, len(value.items)) for value in tuples}) == 1:
            columns = zip(*(value.items for value in tuples), strict=True)
            return Items(tuples[0].cls, [combine(list(column)) for column in columns])
        kind = functools.reduce(c.facts.join, (convert.type_of(c, value) for value in values))
        rows = []
        for index, value in enumerate(values):
            c.code.block = ends[index]
            try:
                rows.append(convert.words(c, value, kind))
            except UnreachableError:  # which would take the other arms with it
                c.refuse("these branches give values that one variable cannot hold", "Give them one type")
            ends[index] = c.code.block
        c.code.block = meeting
        phis = [c.code.name() for _ in kind.words]
        pending.extend(zip(phis, kind.words, zip(*rows, strict=True), strict=True))
        return convert.unpack(c, kind, phis)

    pending: list[tuple[str, str, Sequence[str]]] = []
    variables = dict(first.variables)
    for key in _changed(first.variables, arms[1:]):
        if _is_live(c, key):
            variables[key] = combine([arm.variables.get(key, ABSENT) for arm in arms])
        else:
            variables.pop(key, None)
    value = combine([arm.value for arm in arms])
    for end in ends:
        end.lines.append(f"br label %{meeting.label}")
    meeting.lines = [_phi(name, word, operands, ends) for name, word, operands in pending]
    c.code.block, c.variables = meeting, variables
    return value


def _changed(before: dict[Any, Value], arms: list[Arm]) -> dict[Any, None]:
    keys: dict[Any, None] = {}
    for arm in arms:
        if arm.variables != before:
            keys |= {key: None for key in before | arm.variables if arm.variables.get(key) is not before.get(key)}
    return keys


def _phi(name: str, word: str, operands: Sequence[str], blocks: Sequence[Block]) -> str:
    pairs = (f"[{operand}, %{block.label}]" for operand, block in zip(operands, blocks, strict=True))
    return f"{name} = phi {WORD[word]} {', '.join(pairs)}"


def loop(c: Context, body: Callable[[str, list[Arm]], object], exits: list[Arm]) -> None:
    """Repeat `body` until it leaves by `exits`. It is given the number of turns so far.

    The variables that a loop carries, and their types, are found by translating it again until they hold still.
    """
    code, carried = c.code, c.facts.loops.setdefault(c.site(("loop", c.loops)), {})
    entry, done, start = c.variables, c.done, code.advance()
    c.loops, c.depth, allocations = c.loops + 1, c.depth + 1, c.allocations
    try:
        for _ in range(_MOST_WIDENINGS):
            kinds = {key: kind for key, kind in carried.items() if _is_live(c, key)}
            for key in kinds:
                kinds[key] = carried[key] = c.facts.join(kinds[key], convert.type_of(c, entry.get(key, ABSENT)))
            first = _hidden_state(c, entry, kinds)
            before, head = code.block, code.advance()
            names = {key: [code.name() for _ in kind.words] for key, kind in kinds.items()}
            top = entry | {key: convert.unpack(c, kind, names[key]) for key, kind in kinds.items()}
            c.variables, c.done, turn = dict(top), done, code.name()
            ends: list[Arm] = []
            code.advance()
            follow(c, lambda: body(turn, exits) and None, ends)  # type: ignore[arg-type,return-value]  # noqa: B023
            if not _widen(c, carried, top, ends):
                break
            code.discard_from(start)
        else:
            c.refuse("a value here keeps growing into new shapes", "Keep each variable to one shape, such as a list")
    finally:
        c.loops, c.depth = c.loops - 1, c.depth - 1
    rows, blocks = [[*first, "0"]], [before]
    words = "".join(kind.words for kind in kinds.values())
    if ends:
        last = _hidden_state(c, c.variables, kinds)
        if c.allocations != allocations:
            last = _free_temporaries(c, before, words, last)
        rows.append([*last, code.add(turn, 1)])
        blocks.append(code.block)
        code.jump(head)
    phis = [name for group in names.values() for name in group] + [turn]
    head.lines[:0] = [_phi(*phi, blocks) for phi in zip(phis, words + "i", zip(*rows, strict=True), strict=True)]


def _free_temporaries(c: Context, before: Block, words: str, carried: list[str]) -> list[str]:
    """End a turn of the loop that follows `before`, and give the words that it carries, whose addresses may move."""
    code, end, moving = c.code, c.code.block, [index for index, word in enumerate(words) if word == "p"]
    room, size = code.name(), len(moving) + 1
    code.blocks[0].lines.insert(0, f"{room} = alloca i64, i64 {size}")
    code.block, jump = before, before.lines.pop()
    held, mark = code.op(f"ptrtoint i64* {room} to i64"), code.load("heap", "%heap", 8 * heap.TOP)
    code.store("heap", held, 0, "0")
    before.lines.append(jump)
    code.block = end
    piled = code.compare("ugt", code.sub(code.load("heap", "%heap", 8 * heap.TOP), mark), heap.SLACK)
    code.block, onward = code.fork(str(piled))
    code.store_words("heap", held, 1, "p" * len(moving), [carried[index] for index in moving])
    code.emit(f"call void @reclaim(i64 %heap, i64 {mark}, i64 {held}, i64 {len(moving)}, i64 {c.layout('p')})")
    moved, freed, result = code.load_words("heap", held, 1, "p" * len(moving)), code.block, list(carried)
    code.jump(onward)
    code.block = onward
    for index, word in zip(moving, moved, strict=True):
        result[index] = code.name()
        code.emit(_phi(result[index], "p", [carried[index], word], [end, freed]))
    return result


def _hidden_state(c: Context, variables: dict[Any, Value], kinds: dict[Any, Type]) -> list[str]:
    return [word for key, kind in kinds.items() for word in convert.words(c, variables.get(key, ABSENT), kind)]


def _widen(c: Context, carried: dict[Any, Type], top: dict[Any, Value], ends: list[Arm]) -> bool:
    """Take in what the end of a loop's body holds, and say if that was news."""
    news = False
    for key in _changed(top, ends):
        last = ends[0].variables.get(key, ABSENT)
        if _is_live(c, key) and not _same(last, top.get(key, ABSENT)):
            known = carried.get(key, NOTHING)
            carried[key] = c.facts.join(known, convert.type_of(c, last))
            news |= carried[key] is not known
    return news


def leave_if(c: Context, condition: Bit, exits: list[Arm]) -> None:
    if condition is True:
        c.leave(exits)
    if isinstance(condition, str):
        out, c.code.block = c.code.fork(condition)
        exits.append(Arm(out, dict(c.variables), c.done, NONE))


def repeat(c: Context, count: str | Callable[[], str], body: Callable[[str], object]) -> None:
    """Translate `body` for each index below `count`, which is asked again at each turn if it is a function."""

    def turn(index: str, exits: list[Arm]) -> None:
        leave_if(c, c.code.compare("sge", index, count if isinstance(count, str) else count()), exits)
        body(index)

    exits: list[Arm] = []
    loop(c, turn, exits)
    merge(c, exits)


def by_kind(c: Context, x: Any, groups: Sequence[Sequence[type]], path: Callable[[Run], Value]) -> Value:
    """Translate `path` once for each group of the kinds that a number may have."""

    def first() -> Value:
        kind = number(*groups[0])
        with c.within(kind.kinds):
            return path(
                Run(kind, [x.words[0] if kind.real else numbers.whole(c, x), numbers.tag(x)][: len(kind.words)])
            )

    if len(groups) == 1:
        return first()
    is_first = numbers.is_kind(c, x, groups[0])
    return one_of(c, lambda: branch(c, is_first, first, lambda: by_kind(c, x, groups[1:], path)))


def merge_after(c: Context, node: ast.stmt, arms: list[Arm]) -> None:
    c.frame.live = c.frame.scope.after.get(node)
    merge(c, arms)


def either(c: Context, node: ast.stmt, condition: Bit, yes: Path, no: Path) -> None:
    if isinstance(condition, bool):
        (yes if condition else no)()
    else:
        merge_after(c, node, split(c, list(zip(c.code.fork(condition), (yes, no), strict=True))))
