"""Whether a policy can play a task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.policy.core import PolicyCore
from upslope.spaces.actions import Actions
from upslope.spaces.description import describe
from upslope.spaces.observations import Observations
from upslope.spaces.resizing import size_of
from upslope.spaces.tree import Leaf, Space, leaves


def _layout(description: Any) -> Any:
    """A space's description without what a policy can shrug off: an observation's bounds and dtype."""
    if isinstance(description, dict):
        return {key: _layout(part) for key, part in description.items() if key not in ("low", "high", "dtype", "stack")}
    return [_layout(part) for part in description] if isinstance(description, list) else description


def check_fit(policy: PolicyCore, task: Task) -> None:
    Observations(task.observation_space), Actions(task.action_space)  # these refuse an unknown space
    sized, theirs = fitted(policy, task), task.observation_space
    if _layout(describe(sized.observation_space)) != _layout(describe(theirs)):
        hint = ". Only the number of its rows may differ" * bool(policy.entities)
        raise UsageError(f"the policy observes {policy.observation_space}, but {task.name} gives {theirs}{hint}")
    if task.multi_agent and policy.rate_limit:
        raise UsageError("a policy with a rate limit cannot play a PettingZoo environment")
    if task.multi_agent and policy.has_memory:
        raise UsageError("a policy with memory cannot play a PettingZoo environment: stack frames in a wrapper of it")
    if describe(sized.action_space) != describe(task.action_space):
        raise UsageError(f"the policy acts in {sized.action_space}, but {task.name} takes {task.action_space}")
    if policy.entities:
        check_noise(task.source.sensor_noise, theirs, policy.entities.leaf)


def check_noise(sigmas: Sequence[float] | None, space: Space, rows: Leaf) -> None:
    observations = Observations(space)
    span = observations.span_of(rows)
    if np.resize(sigmas or 0, observations.size)[span].any():
        raise UsageError(
            f"sensor_noise would turn the padding of {rows.name('observation')} into rows. Give one for each of the"
            f" {observations.size} features, with 0 for places {span.start} to {span.stop - 1}."
        )


def fitted(policy: PolicyCore, task: Task) -> PolicyCore:
    """The policy itself, or if it has entities, its form for the task's number of rows."""
    if not (ours := policy.entities):
        return policy
    rows, theirs = size_of(ours), leaves(task.observation_space)[ours.index : ours.index + 1]
    if not ours.leaf.is_sequence:
        rows = next((leaf.space.shape[0] for leaf in theirs if len(leaf.space.shape or ()) == 2), rows)
    elif ours.choice is not None and len(sizes := Actions(task.action_space).sizes) > ours.choice:
        rows += int(sizes[ours.choice]) - ours.options
    return policy if rows == size_of(ours) else policy.resized(rows)
