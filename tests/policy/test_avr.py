"""The exported C on an 8-bit AVR, whose int has 16 bits and whose constants would go to RAM."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from upslope import Policy
from upslope.policy.core import PolicyCore
from upslope.spaces.tree import leaves

pytestmark = pytest.mark.skipif(not shutil.which("avr-gcc"), reason="needs avr-gcc")

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wconversion"]
BOX, STEPS = spaces.Box(-3, 3, (3,)), 6
MIXED = spaces.Tuple([spaces.Box(0, 1000, (2,), np.int32), spaces.Discrete(3), spaces.Box(-2, 2, (1,))])
CASES = {
    "tanh": ("atmega328p", BOX, {"hidden": [64, 64]}),
    "squashed": ("atmega328p", BOX, {"head": "squashed", "critic": False, "activation": "relu"}),
    "memory": ("atmega328p", MIXED, {"recurrent": 8, "frame_stack": 2, "observe_action": True}),
    "past a 16-bit int": ("atmega328p", spaces.MultiDiscrete([4, 3], start=[32766, -70000]), {}),
    "past 64 kB": ("atmega2560", MIXED, {"hidden": [128, 128, 32]}),
    "memory, far": ("atmega2560", MIXED, {"recurrent": 8, "frame_stack": 2, "observe_action": True}),
}

# Prints each action's bytes, and then how deep the stack went: the free RAM is filled first.
MAIN = """
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include "p.h"

static const float rows[] PROGMEM = {{{rows}}};
extern unsigned char __heap_start;

static void put(char c) {{ while (!(UCSR0A & 1 << UDRE0)); UDR0 = c; }}
static void digit(int x) {{ put(x < 10 ? '0' + x : 'a' + x - 10); }}
static void show(const void *bytes, int count)
{{
    put('<');
    for (const unsigned char *at = bytes; count--; at++) digit(*at >> 4), digit(*at & 15);
    put('>'), put('\\n');
}}

int main(void)
{{
    static float obs[3];
    static {kind} action[P_ACTION_SIZE];
    {state}
    unsigned char *top = (unsigned char *)SP, *at;
    UCSR0B = 1 << TXEN0;
    for (at = &__heap_start; at < top; at++) *(volatile unsigned char *)at = 0xa5;
    for (unsigned step = 0; step < {steps}; step++) {{
        for (int i = 0; i < 3; i++) obs[i] = READ_ROWS(3 * step + i);
        if (!p_act({argument}obs, action)) show(action, sizeof action);
    }}
    for (at = &__heap_start; *(volatile unsigned char *)at == 0xa5; at++);
    long depth = top - at + 1;
    show(&depth, 4);
    sleep_mode();
}}
"""


def exported(case):
    _, done, network = CASES[case]
    core = PolicyCore(BOX, done, {"hidden": [12, 9], "activation": "tanh", "critic": True} | network)
    rng = np.random.default_rng(0)
    core.weights[:] = rng.normal(0, max(core.mlp.hidden) ** -0.5, core.weights.size)
    core.normalizer.see_rows(rng.normal(0.5, 1, (50, core.inputs.size)).astype("f"), np.arange(50))
    return Policy(core), Policy(core).export("p.c"), rng.uniform(-3, 3, (STEPS, 3)).astype("f")


def link(case, made, rows):
    """Gives the type of an action's numbers."""
    chip, kind = f"-mmcu={CASES[case][0]}", re.search(r"(\w+) \*action", made["function"])[1]
    state = {"state": "static p_state state; p_reset(&state);", "argument": "&state, "}
    fields = state if made["state"] else dict.fromkeys(state, "")
    main = MAIN.format(rows=", ".join(map(str, rows.ravel())), kind=kind, steps=STEPS, **fields)
    Path("main.c").write_text(main)
    far = "pgm_read_float_far(pgm_get_far_address(rows) + 4 * (i))"
    read = f"-DREAD_ROWS(i)={far if chip.endswith('2560') else 'pgm_read_float(rows + (i))'}"
    subprocess.run(["avr-gcc", chip, *STRICT, "-Os", "-c", "p.c"], check=True)
    subprocess.run(["avr-gcc", chip, read, "-std=gnu99", "-Os", "main.c", "p.o", "-o", "p.elf", "-lm"], check=True)
    return "<f4" if kind == "float" else "<i4"


@pytest.mark.parametrize("case", CASES)
def test_it_links_with_nothing_in_ram(case):
    _, made, rows = exported(case)
    link(case, made, rows)
    sections = subprocess.check_output(["avr-size", "-A", "p.o"], text=True)
    sizes = {name: int(size) for name, size in re.findall(r"^(\.\S+) +(\d+)", sections, re.MULTILINE)}
    assert not any(size for name, size in sizes.items() if name.startswith((".data", ".bss", ".rodata")))
    assert sizes[".progmem.data"] <= made["flash"] <= sizes[".progmem.data"] + sizes[".text"] + 500


@pytest.mark.skipif(not shutil.which("simavr"), reason="needs simavr")
@pytest.mark.parametrize("case", CASES)
def test_it_acts_as_predict_does_within_the_stack_that_it_states(case):
    policy, made, rows = exported(case)
    dtype = link(case, made, rows)
    done = subprocess.run(["simavr", "-m", CASES[case][0], "p.elf"], capture_output=True, text=True, timeout=120)
    *actions, depth = map(bytes.fromhex, re.findall(r"<(\w+)>", done.stdout + done.stderr))
    session, parts = policy.session(), leaves(policy.action_space)
    wanted = [np.concatenate([np.ravel(part.pick(x)) for part in parts]) for x in map(session.predict, rows)]
    np.testing.assert_allclose([np.frombuffer(x, dtype) for x in actions], wanted, rtol=0, atol=1e-4)
    assert 0.6 * made["stack"] <= int.from_bytes(depth, "little") <= made["stack"]
