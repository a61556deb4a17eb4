"""Whether a policy can play a task."""

from __future__ import annotations

from typing import Any

from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.policy.core import PolicyCore
from upslope.spaces.actions import Actions
from upslope.spaces.description import describe
from upslope.spaces.observations import Observations


def _layout(description: Any) -> Any:
    """A space's description without what a policy can shrug off: an observation's bounds and dtype."""
    if isinstance(description, dict):
        return {key: _layout(part) for key, part in description.items() if key not in ("low", "high", "dtype")}
    return [_layout(part) for part in description] if isinstance(description, list) else description


def check_fit(policy: PolicyCore, task: Task) -> None:
    Observations(task.observation_space), Actions(task.action_space)  # these refuse an unknown space
    ours, theirs = policy.observation_space, task.observation_space
    if _layout(describe(ours)) != _layout(describe(theirs)):
        raise UsageError(f"the policy observes {ours}, but {task.name} gives {theirs}")
    if task.multi_agent and policy.rate_limit:
        raise UsageError("a policy with a rate limit cannot play a PettingZoo environment")
    if task.multi_agent and policy.has_memory:
        raise UsageError("a policy with memory cannot play a PettingZoo environment: stack frames in a wrapper of it")
    if describe(policy.action_space) != describe(task.action_space):
        raise UsageError(f"the policy acts in {policy.action_space}, but {task.name} takes {task.action_space}")
