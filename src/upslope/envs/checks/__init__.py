"""What can be wrong with an environment: faults, which stop a run, and findings, which it is warned of."""

from upslope.envs.checks.faults import blame, first_nonfinite

__all__ = ["blame", "first_nonfinite"]
