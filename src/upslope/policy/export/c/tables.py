"""The exported constants, which stay in flash on every processor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_LARGEST = float(np.finfo(np.float32).max)
MOST_FLOATS = 8191  # in one array, where an object can have 32,767 bytes

MACROS = """
/* An AVR copies ordinary constants to RAM. Its flash takes other instructions to read, and others again past 64 kB. */
#ifdef __AVR_ARCH__
#include <avr/pgmspace.h>
#define IN_FLASH PROGMEM
#else
#define IN_FLASH
#endif

#if defined(__AVR_ARCH__) && FLASHEND > 0xFFFF
#define FLOATS uint_farptr_t
#define ADDRESS(table) (__extension__ pgm_get_far_address(table))
#define READ(type, unit, address, i) ((type)pgm_read_##unit##_far((address) + sizeof(type) * (uint_farptr_t)(i)))
#else
#define FLOATS const float *
#define ADDRESS(table) (table)
#ifdef __AVR_ARCH__
#define READ(type, unit, address, i) ((type)pgm_read_##unit((address) + (i)))
#else
#define READ(type, unit, address, i) ((address)[i])
#endif
#endif

#define FLOAT_AT(table, i) READ(float, float, ADDRESS(table), i)
#define SHORT_AT(table, i) READ(short, word, ADDRESS(table), i)
#define LONG_AT(table, i) READ(long, dword, ADDRESS(table), i)
""".strip()


class Table(NamedTuple):
    name: str
    kind: str
    size: int  # in bytes
    text: str

    def at(self, index: str = "i") -> str:
        return f"{self.kind.upper()}_AT({self.name}, {index})"


def table(name: str, values: Any) -> Table:
    values = np.ravel(values)
    if values.dtype.kind == "f":
        kind, size = "float", 4
        words = [f"{text}f" for text in values.clip(-_LARGEST, _LARGEST).astype(np.float32).astype(str).tolist()]
    else:
        kind, size = ("short", 2) if np.abs(values).max() < 2**15 else ("long", 4)
        words = list(map(str, values.tolist()))
    rows = "".join(f"    {', '.join(words[at : at + 7])},\n" for at in range(0, len(words), 7))
    return Table(name, kind, size * len(words), f"static const {kind} {name}[{len(words)}] IN_FLASH = {{\n{rows}}};")
