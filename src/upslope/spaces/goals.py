"""Goal-conditioned observations, as Gymnasium-Robotics' GoalEnv lays them out."""

from __future__ import annotations

from gymnasium import spaces

from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Space

KEYS = "achieved_goal", "desired_goal"


def has_goals(space: Space) -> bool:
    """Whether it has both, as arrays of numbers of one shape."""
    goals = [space.spaces.get(key) for key in KEYS] if isinstance(space, spaces.Dict) else [None]
    arrays = [goal for goal in goals if isinstance(goal, spaces.Box | spaces.MultiBinary) and not is_image(goal)]
    return len(arrays) == 2 and arrays[0].shape == arrays[1].shape


def goal_spans(observations: Observations) -> list[slice]:
    """Where the achieved and the desired goal lie in a row."""
    spans = {leaf.path: span for leaf, span in zip(observations.leaves, observations.spans, strict=True)}
    return [spans[key,] for key in KEYS]
