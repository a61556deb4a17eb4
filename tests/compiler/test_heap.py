import numpy as np
import pytest
from bodies import assert_alike, compiled, written

from upslope.compiler import heap

STEP = """
self.pairs.append({'row': np.full(50, x), 'before': self.pairs[-1], 'table': self.table[t % 4]})
self.view = self.pairs[n % len(self.pairs)]['row'][t:]
self.view += np.ones(3000).sum()
r = [pair['row'][20] + pair['before']['row'][30] + pair['table'][1] for pair in self.pairs]
"""
RESET = "self.pairs = [{'row': np.zeros(50), 'table': self.table[0]}]\nself.pairs[0]['before'] = self.pairs[0]"


def test_collections_keep_cycles_views_and_constants():
    assert_alike(written(STEP, RESET), count=9, steps=60)


def test_state_that_points_to_a_constant_shares_it():
    init = "self.days = [[i * 0.5 + day for i in range(5000)] for day in range(3)]"
    task = assert_alike(written("r = self.day[t]", "self.day = self.days[self.np_random.integers(3)]", init))
    program = task.comparison.program
    assert len(program.image(program.translation.live)[0].words) < 100


@pytest.mark.slow
def test_the_heap_stays_small_however_much_is_allocated():
    envs = compiled(written(STEP, RESET)).open(4)
    envs.reset([1, 2, 3, 4])
    for _ in range(3000):  # about 300 MB in all
        if envs.step(np.zeros((4, 3)), np.zeros(4), np.zeros(4, np.int8)):
            envs.restart()
    words = envs.home._words
    assert words[heap.RETIRED] + words[heap.END] - words[heap.CHUNK] < 4e6


LOOP = """
u, rows, last = np.full(2000, x), [], None
for k in range(60):
    u = u * 0.5 + self.field[::-1] * 0.25
    for row in self.kept[-2:]:
        row += (u * 2)[:3]
    self.field = self.field * 0.9 + 0.1 * u + k
    self.parts[k % 2]['last'] = (u + 1)[5:9]
    if k % 7 == 0:
        rows.append({'view': u[k:], 'before': last})
        last = rows[-1]
        self.kept.append(u[:3] * 2)
r = u[7], self.field[3], [row['view'][1] for row in rows], last['before']['view'][0], self.kept[-4:]
r = r, self.parts[0]['last'], self.parts[1]['last']
"""
FIELDS = "self.field, self.kept = np.arange(2000.0), []", "self.parts = [{'last': np.zeros(4)}, {'last': np.ones(4)}]"


@pytest.mark.slow
def test_a_loop_frees_its_temporaries_and_keeps_what_is_in_use():
    envs = assert_alike(written(LOOP, *FIELDS), count=3, steps=14).open(1)
    envs.reset([1])
    envs.step(np.zeros((1, 3)), np.zeros(1), np.zeros(1, np.int8))
    words = envs.home._words
    assert words[heap.RETIRED] + words[heap.TOP] - words[heap.CHUNK] < 2.5e6  # of 9 MB that it allocates
