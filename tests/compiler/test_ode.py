"""The ODE solvers against SciPy's."""

import os
from pathlib import Path

import numpy as np
import pytest
from bodies import assert_alike, compiled, played, written

from upslope import UsageError
from upslope.envs.native.batch import NativeEnvs
from upslope.envs.native.compiled_class import ClassProgram
from upslope.envs.task import Task
from upslope.settings.options import EnvOptions

pytest.importorskip("scipy")
pytestmark = pytest.mark.filterwarnings("ignore")

REACTOR = Path(__file__).parents[2] / "examples" / "hot_reactor.py"
MODULE = """
from scipy.integrate import RK23, ode, odeint, solve_ivp
from scipy.optimize import brentq

def swing(t, y, push=0.0):
    return [y[1], push * np.cos(t) - np.sin(y[0]) - 0.1 * y[1]]

def robertson(t, y, rate):
    return [1e4 * y[1] * y[2] - rate * y[0], rate * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2, 3e7 * y[1] ** 2]

def van_der_pol(t, y, mu):
    out = np.zeros(2)
    out[0], out[1] = y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]
    return out

def forced(t, y, rate):
    return -1e6 * (y - math.sin(rate * t)) + rate * math.cos(rate * t)

def level(t, y, *args):
    return y[0]

def turn(t, y, *args):
    return y[1]

turn.terminal, turn.direction = 2, -1
"""
SHOWN = "\nr = s.t, s.y, s.nfev, s.status, s.success, len(s.message)"

STEP_FOR_STEP = {
    "defaults": "s = solve_ivp(swing, (0, t), v[:2], args=(x,))",
    "RK23": "s = solve_ivp(swing, [1, 1 + t / 3], [x, n], RK23, t_eval=np.linspace(1, 1 + t / 3, 5))",
    "DOP853": "s = solve_ivp(swing, (0, t), [x, 1], method='DOP853', t_eval=[t / 7, t / 2], rtol=1e-7, atol=1e-9)",
    "backwards": "s = solve_ivp(swing, (t, 0), action[:2], t_eval=[t, 0.5, 0], atol=[1e-3, 1e-8], rtol=1e-5)",
    "bounded steps": "s = solve_ivp(lambda t, y: x - y[0], (0, 2), [n], max_step=0.3, first_step=0.01 * t)",
    "no time": "s = solve_ivp(swing, (1, t % 2), [x, 0])",
    "at rest": "s = solve_ivp(lambda t, y: [0 * action[:1]], (0, t), [n], vectorized=True)",
    "rejected steps": "s = solve_ivp(van_der_pol, (0, 3), [2, x], args=[t])",
    "it blows up": "s = solve_ivp(lambda t, y: y * y, (0, 2), [1 + x * x]); r = s.status, s.success, s.t[-1]  #",
    "a function with effects": """
def noisy(_, y):
    self.t_seen += 1
    y[0] = max(y[0], 0.0)
    return [rng.normal(0, 1e-4) - 1, y[0]]
self.t_seen = 0
s = solve_ivp(noisy, (0, 1), v[:2]); r = s.y, s['t'], v, self.t_seen, rng.random()  #""",
    "dense output": """
s = solve_ivp(swing, (0, n + 0.5), [x, 1], dense_output=True, method='DOP853')
r = s.sol(0.2), s.sol([0, n, n / 3]), s.nfev  #""",
    "events": """
s = solve_ivp(swing, (0, 2 * t), [1, x], events=[level, turn], args=(x,))
r = s.t_events, s.y_events[0].size, s.y_events[1][-1] if len(s.t_events[1]) else 0, s.status, s.t, s.y[:, -1]  #""",
    "one event": "s = solve_ivp(swing, (0, 14), [1, x], events=turn, t_eval=np.arange(14.0))",
    "brentq": "seen = []; r = brentq(lambda y, a: seen.append(y) or y**3 + y - a, -2, 3, args=(x,)), seen  #",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STEP_FOR_STEP)
def test_an_explicit_method_takes_scipys_own_steps(name):
    body = STEP_FOR_STEP[name]
    task = assert_alike(written(body if body.endswith("#") else body + SHOWN, module=MODULE))
    assert task.comparison.program.context.solver_tolerance == (0, 0)


DOPRI5 = {
    "defaults": ("swing", ""),
    "rejected steps": ("van_der_pol", ", rtol=1e-4, atol=1e-7"),
    "options": ("swing", ", max_step=0.4, first_step=0.3, safety=0.8, ifactor=3, dfactor=0.5, beta=0.1"),
    "too few steps": ("van_der_pol", ", nsteps=14, beta=-1.0"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DOPRI5)
def test_an_ode_object_takes_scipys_own_steps(name):
    if name in ("defaults", "too few steps") and os.name == "nt":
        pytest.xfail("SciPy's Windows build chooses steps that differ by about 1e-9")
    function, options = DOPRI5[name]
    module = (
        MODULE
        + f"""
class Plant:
    def __init__(self):
        self.solver = ode(self.rates).set_integrator('dopri5'{options})

    def rates(self, t, y, push):
        self.calls, self.times = self.calls + 1, self.times + t
        return {function}(t, y, push)
"""
    )
    reset = "self.plant.solver.set_initial_value([2, seed % 2], 1); self.plant.calls = self.plant.times = 0"
    step = """
    plant, solver, before = self.plant, self.plant.solver, self.plant.solver.y
    y = solver.set_f_params(3 + x).integrate(solver.t + (-0.2 if t == 9 and 'defaults' == {!r} else t / 8))
    r = y, before, solver.t, solver.successful(), plant.calls, plant.times
    """
    assert_alike(written(step.format(name), reset, "self.plant = Plant()", module))


def test_an_ode_object_with_a_history_is_refused():
    init = "self.solver = ode(swing).set_integrator('lsoda').set_initial_value([1, 0])"
    with pytest.raises(UsageError, match="integrate` is not compiled"):
        compiled(written("r = self.solver.integrate(t)", init=init, module=MODULE))


# Each with its tolerance, and the same problem solved far more finely.
FINE = "method='Radau', rtol=1e-10, atol=1e-13"
WITHIN_TOLERANCE = {
    "odeint": (
        "r = odeint(lambda y, t, u: swing(t, y, u), action[:2], [0, 0, 0.5, t], args=(x,))[1:]",
        "r = solve_ivp(swing, (0, t), action[:2], 'DOP853', [0, 0.5, t], args=(x,), rtol=1e-12, atol=1e-13).y.T",
        (1.49012e-8, 1.49012e-8),
    ),
    "odeint backwards": (
        "r = odeint(lambda t, y: t * y, x, [1, -t / 9], tfirst=True, rtol=1e-6, atol=1e-7, hmax=0.5)[-1, 0]",
        "r = x * math.exp((t * t / 81 - 1) / 2)",
        (1e-6, 1e-7),
    ),
    "Robertson's reactions": (
        "r = solve_ivp(robertson, (0, 10.0**t / 1e7), [1, 0, 0], 'BDF', args=(0.05 + x / 50,), atol=1e-9).y[:, -1]",
        f"r = solve_ivp(robertson, (0, 10.0**t / 1e7), [1, 0, 0], args=(0.05 + x / 50,), {FINE}).y[:, -1]",
        (1e-3, 1e-9),
    ),
    "van der Pol's oscillator": (
        "r = solve_ivp(van_der_pol, (0, 9 * t), [2, x], 'Radau', [t, 9 * t], args=(100,), rtol=1e-6).y",
        "r = odeint(van_der_pol, [2, x], [0, t, 9 * t], (100,), rtol=1e-12, atol=1e-12, mxstep=10**5, tfirst=1)[1:].T",
        (1e-6, 1e-6),
    ),
    "a stiff plant driven by time": (
        "s = solve_ivp(forced, (0, 1), [x], 'LSODA', args=(t,), rtol=1e-6); r = s.y[0][-1], s.y.T[-1, 0], s.t[-1]",
        "r = math.sin(t), math.sin(t), 1",
        (1e-6, 1e-6),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WITHIN_TOLERANCE)
def test_another_method_is_within_its_tolerance_of_the_true_solution(name):
    body, fine, (rtol, atol) = WITHIN_TOLERANCE[name]
    task = Task(written(fine, module=MODULE), EnvOptions())
    true = played(task.open_real(1), task.action_space, 12)[0]
    program = ClassProgram(Task(written(body, module=MODULE), EnvOptions()).first)
    ours = played(NativeEnvs(program, None, 1), task.action_space, 12)[0]
    np.testing.assert_allclose(ours, true, rtol=max(rtol, 2e-7), atol=atol)  # an observation is float32
    assert program.context.solver_tolerance == (rtol, atol)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["odeint backwards", "Robertson's reactions", "a stiff plant driven by time"])
def test_the_comparison_allows_for_scipys_own_error(name):
    assert compiled(written(WITHIN_TOLERANCE[name][0], module=MODULE)).backend == "native"


@pytest.mark.slow
def test_a_plant_stepped_by_odeint_follows_python():
    step = "r = self.y = odeint(lambda y, t, u: swing(t, y, u), self.y, [0, 0.1], args=(x,))[-1]"
    assert_alike(written(step, reset="self.y = self.np_random.uniform(-1, 1, 2)", module=MODULE))


@pytest.mark.slow
def test_a_class_is_refused_where_scipys_own_error_grows_far_past_its_tolerance():
    with pytest.raises(UsageError, match="differs from its Python form"):
        compiled(written(WITHIN_TOLERANCE["van der Pol's oscillator"][0], module=MODULE))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("r = solve_ivp(swing, (0, 1), v[:2], 'BDF').y[0].max()", "steps of LSODA, BDF or Radau"),
        ("r = solve_ivp(swing, (0, 1), v[:2], 'BDF').y[:, 1]", "only the last"),
        ("r = solve_ivp(swing, (0, 1), v[:2], 'LSODA').nfev", "counts the steps"),
        ("r = solve_ivp(swing, (0, 1), v[:2], 'Radau', events=turn).y[0, -1]", "only for RK45"),
        ("r = odeint(lambda y, t: rng.normal() - y, x, [0, 1])", "changes something or draws"),
        ("r = odeint(lambda y, t: np.clip(y, 0, 1, out=y), x, [0, 1])", "changes something or draws"),
        ("r = odeint(lambda y, t: -y, x, [0, 1], full_output=True)[0]", "full_output"),
        ("r = odeint(lambda y, t: -y, x, [0, 1], rtol=1e-5 * t)", "only known at run time"),
    ],
)
def test_what_depends_on_steps_that_are_not_scipys_is_refused(body, reason):
    with pytest.raises(UsageError, match=f"(?i){reason}"):
        compiled(written(body, module=MODULE))


@pytest.mark.slow
def test_the_reactor_compiles_unchanged():
    task = assert_alike(f"{REACTOR}:Reactor", count=1, steps=410, tolerance=1e-6)
    assert task.comparison.program.info_names == ["temperature"]
