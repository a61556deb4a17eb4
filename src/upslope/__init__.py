"""Fast, reproducible reinforcement learning for control: PPO, A2C, SAC, DQN and evolution strategies."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from upslope.errors import RunError, UsageError
from upslope.settings import A2C, DQN, ES, PPO, SAC
from upslope.settings.common import Settings

if TYPE_CHECKING:
    from upslope.api import resume, solve, train, tune
    from upslope.envs.adapters.simulation import from_simulation
    from upslope.envs.fmu.env import from_fmu
    from upslope.envs.native.env import NativeEnv
    from upslope.evaluation.evaluate import evaluate
    from upslope.evaluation.requirements import RequirementResult
    from upslope.evaluation.scoring import Comparison, Evaluation
    from upslope.evaluation.stats import Difference
    from upslope.evaluation.stress.result import StressTest
    from upslope.evaluation.stress.run import stress
    from upslope.imitation.run import imitate
    from upslope.policy.origin import Origin
    from upslope.policy.policy import Policy, load
    from upslope.policy.sb3 import from_sb3
    from upslope.policy.session import Session
    from upslope.search.results import Study, TrialResult, Verdict
    from upslope.settings.imitation import Imitation
    from upslope.solver.results import Candidate, Solution
    from upslope.training.presets import preset
    from upslope.training.run import Run

__version__ = "0.2.0"
__all__ = [
    "A2C",
    "DQN",
    "ES",
    "PPO",
    "SAC",
    "Candidate",
    "Comparison",
    "Difference",
    "Evaluation",
    "Imitation",
    "NativeEnv",
    "Origin",
    "Policy",
    "RequirementResult",
    "Run",
    "RunError",
    "Session",
    "Settings",
    "Solution",
    "StressTest",
    "Study",
    "TrialResult",
    "UsageError",
    "Verdict",
    "evaluate",
    "from_fmu",
    "from_sb3",
    "from_simulation",
    "imitate",
    "load",
    "preset",
    "resume",
    "solve",
    "stress",
    "train",
    "tune",
]

# These bring in Numba, so they load on first use and `upslope --help` stays instant.
_HOMES = {
    "Comparison": "evaluation.scoring",
    "Difference": "evaluation.stats",
    "RequirementResult": "evaluation.requirements",
    "Origin": "policy.origin",
    "Session": "policy.session",
    "Study": "search.results",
    "TrialResult": "search.results",
    "Verdict": "search.results",
    "Imitation": "settings.imitation",
    "Evaluation": "evaluation.scoring",
    "NativeEnv": "envs.native.env",
    "Policy": "policy.policy",
    "Run": "training.run",
    "evaluate": "evaluation.evaluate",
    "stress": "evaluation.stress.run",
    "StressTest": "evaluation.stress.result",
    "imitate": "imitation.run",
    "from_fmu": "envs.fmu.env",
    "from_simulation": "envs.adapters.simulation",
    "from_sb3": "policy.sb3",
    "load": "policy.policy",
    "preset": "training.presets",
    "resume": "api",
    "solve": "api",
    "Candidate": "solver.results",
    "Solution": "solver.results",
    "train": "api",
    "tune": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'upslope' has no attribute {name!r}")
        return getattr(importlib.import_module(f"upslope.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
