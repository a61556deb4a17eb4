"""The text of one LLVM function, written an instruction at a time.

An operand is its name or its digits. Addresses are plain integers. A Bit is an operand of one bit, or a known truth.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

Bit = str | bool
WORD = {"f": "double", "i": "i64", "p": "i64"}
ZERO = {"f": "0.0", "i": "0", "p": "0"}

# Kinds of memory that never overlap, which LLVM is told so that it keeps values in registers.
REGIONS = ("constants", "state", "heap", "lists", "items", "records", "arrays")
METADATA = '!0 = !{!"memory"}\n' + "".join(
    f'!{2 * n + 1} = !{{!"{name}", !0, i64 0}}\n!{2 * n + 2} = !{{!{2 * n + 1}, !{2 * n + 1}, i64 0}}\n'
    for n, name in enumerate(REGIONS)
)
_TAG = {name: f", !tbaa !{2 * n + 2}" for n, name in enumerate(REGIONS)}


def double(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


class Block:
    def __init__(self, label: str) -> None:
        self.label, self.live = label, True
        self.lines: list[str] = []


class Code:
    def __init__(self, declarations: dict[str, None]) -> None:
        self.count, self.declarations = 0, declarations
        self.blocks: list[Block] = []
        self.block = self.new_block()

    def text(self) -> str:
        return "\n".join(f"{block.label}:\n" + "\n".join(block.lines) for block in self.blocks)

    def name(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def new_block(self) -> Block:
        self.count += 1
        self.blocks.append(Block(f"b{self.count}"))
        return self.blocks[-1]

    def discard_from(self, block: Block) -> None:
        """Empty a block, and drop all that were made after it."""
        while self.blocks[-1] is not block:
            self.blocks.pop().live = False
        self.block, block.lines = block, []

    def emit(self, line: str) -> None:
        self.block.lines.append(line)

    def op(self, text: str) -> str:
        self.count += 1
        name = f"%v{self.count}"
        self.block.lines.append(f"{name} = {text}")
        return name

    def jump(self, target: Block) -> None:
        self.emit(f"br label %{target.label}")

    def advance(self) -> Block:
        """Go on in a new block."""
        block = self.new_block()
        self.jump(block)
        self.block = block
        return block

    def fork(self, condition: str) -> tuple[Block, Block]:
        yes, no = self.new_block(), self.new_block()
        self.emit(f"br i1 {condition}, label %{yes.label}, label %{no.label}")
        return yes, no

    def add(self, a: str, b: str | int) -> str:
        return a if b in (0, "0") else str(b) if a == "0" else self.op(f"add i64 {a}, {b}")

    def sub(self, a: str, b: str | int) -> str:
        return a if b in (0, "0") else self.op(f"sub i64 {a}, {b}")

    def mul(self, a: str, b: str | int) -> str:
        return a if b in (1, "1") or a == "0" else str(b) if a == "1" else self.op(f"mul i64 {a}, {b}")

    def compare(self, how: str, a: str, b: str | int) -> Bit:
        if how in ("eq", "ne") and (a == str(b) or (a[0] != "%" and str(b)[0] != "%")):
            return (a == str(b)) == (how == "eq")
        return self.op(f"icmp {how} i64 {a}, {b}")

    def both(self, a: Bit, b: Bit) -> Bit:
        return (
            False if a is False or b is False else b if a is True else a if b is True else self.op(f"and i1 {a}, {b}")
        )

    def either(self, a: Bit, b: Bit) -> Bit:
        return True if a is True or b is True else b if a is False else a if b is False else self.op(f"or i1 {a}, {b}")

    def any(self, bits: Iterable[Bit]) -> Bit:
        result: Bit = False
        for one in bits:
            result = self.either(result, one)
        return result

    def negate(self, a: Bit) -> Bit:
        return not a if isinstance(a, bool) else self.op(f"xor i1 {a}, true")

    def select(self, condition: Bit, a: str, b: str, word: str = "i64") -> str:
        if isinstance(condition, bool) or a == b:
            return a if condition else b
        return self.op(f"select i1 {condition}, {word} {a}, {word} {b}")

    def call(self, returns: str, function: str, *args: tuple[str, str], pure: bool = False) -> str:
        """Call a function from outside the module. Each argument is a type and an operand."""
        kinds, attributes = ", ".join(kind for kind, _ in args), " nounwind" + " readnone willreturn" * pure
        self.declarations[f"declare {returns} @{function}({kinds}){attributes}"] = None
        text = f"call {returns} @{function}({', '.join(f'{kind} {operand}' for kind, operand in args)})"
        if returns == "void":
            self.emit(text)
            return ""
        return self.op(text)

    def math(self, function: str, *args: str) -> str:
        return self.call("double", function, *(("double", arg) for arg in args), pure=True)

    def move(self, target: str, source: str | None, size: str) -> None:
        """Copy bytes, or with no source clear them."""
        given = ("i8*", self.pointer(source, "i8", 0)) if source else ("i8", "0")
        name = "llvm.memmove.p0i8.p0i8.i64" if source else "llvm.memset.p0i8.i64"
        self.call("void", name, ("i8*", self.pointer(target, "i8", 0)), given, ("i64", size), ("i1", "false"))

    def pointer(self, address: str, element: str, offset: str | int) -> str:
        """`offset` bytes past an address."""
        if offset in (0, "0"):
            return self.op(f"inttoptr i64 {address} to {element}*")
        start = self.op(f"inttoptr i64 {address} to i8*")
        return self.op(f"bitcast i8* {self.op(f'getelementptr i8, i8* {start}, i64 {offset}')} to {element}*")

    def load(self, region: str, address: str, offset: str | int = 0, element: str = "i64") -> str:
        return self.op(f"load {element}, {element}* {self.pointer(address, element, offset)}{_TAG[region]}")

    def store(self, region: str, address: str, offset: str | int, operand: str, element: str = "i64") -> None:
        self.emit(f"store {element} {operand}, {element}* {self.pointer(address, element, offset)}{_TAG[region]}")

    def load_words(self, region: str, address: str, first: int, words: str) -> list[str]:
        return [self.load(region, address, 8 * (first + n), WORD[word]) for n, word in enumerate(words)]

    def store_words(self, region: str, address: str, first: int, words: str, operands: Sequence[str]) -> None:
        for n, (word, operand) in enumerate(zip(words, operands, strict=True)):
            self.store(region, address, 8 * (first + n), operand, WORD[word])
