"""What can be wrong with an environment: faults in what it returns, and what the checks find."""

from upslope.envs.checks.faults import blame, first_nonfinite

__all__ = ["blame", "first_nonfinite"]
