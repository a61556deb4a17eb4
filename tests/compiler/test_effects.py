"""What is left out is judged by what it does, whatever it is called."""

import pytest
from bodies import assert_alike, made, written

from upslope.compiler.refusal import RefusalError
from upslope.compiler.translate.entry import translate

RESET = "self.health, self.stock = 1.0, [1]"
SHOWN = "\nr = self.health, self.stock, rng.random()"


def _method(name, lines):
    return {"module": f"def method(self, v):\n    {lines}", "init": f"Env.{name} = method"}


@pytest.mark.parametrize("name", ["render", "draw_card", "settle"])
def test_a_method_that_cannot_compile_is_refused_whatever_its_name(name):
    with pytest.raises(RefusalError, match="open` is not compiled"):
        translate(made(f"self.{name}(v)", **_method(name, "open('log')")))


DRAWING = """import matplotlib.figure
    axes = matplotlib.figure.Figure().add_subplot() if self.t == 3 else None
    if axes is not None:
        line, = axes.plot(v, [self.health, 1, 2], label=f'{self.t}')
        line.figure.axes[0].set_title('a')
        self.health -= self.np_random.random()
    self.stock.append(self.t)"""


def test_drawing_is_left_out_and_all_around_it_is_kept():
    pytest.importorskip("matplotlib")
    task = assert_alike(written("self.settle(v)" + SHOWN, RESET, **_method("settle", DRAWING)), count=1, steps=14)
    translation = task.comparison.program.translation
    assert "drawing" in translation.dropped
    assert list(translation.context.by_design) == ["it draws, which compiled code does not"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("if plt.waitforbuttonpress(): self.health = 0", "what a drawing package gives"),
        ("[self.stock, [0]][plt.gcf().number].append(1)", "what a drawing package gives"),
        ("max(self.stock, plt.gcf()).append(1)", "what a drawing package gives"),
        ("plt.connect('draw_event', self.close)", "code that it may run"),
        ("plt.plot([self])", "code that it may run"),
        ("plt.plot(self.stock.pop() for _ in v)", "code that it may run"),
    ],
)
def test_nothing_may_depend_on_drawing(line, reason):
    pytest.importorskip("matplotlib")
    with pytest.raises(RefusalError, match=reason):
        translate(made(line + SHOWN, RESET, module="import matplotlib.pyplot as plt"))


def test_an_assert_of_what_is_not_computed_keeps_its_effects():
    parts = _method("spectrum", "self.stock.append(2); return np.fft.fft(v)[0].real")
    step = "assert self.spectrum(v) < 9 and self.stock.pop(0) and not self.spectrum(v) > 9"
    assert_alike(written(step + SHOWN, RESET, **parts))
    with pytest.raises(RefusalError, match="fft` is not compiled"):
        translate(made(f"try:\n    {step}\nexcept AssertionError:\n    pass", RESET, **parts))


def test_what_is_not_computed_may_be_none():
    with pytest.raises(RefusalError, match="builds a string"):
        translate(made("y = [None, 1][f'{x}'.count('1') % 2] if n else 2; r = y is None"))
