"""The preset that is worked out for a task that has no tuned one."""

from __future__ import annotations

import textwrap
from typing import Any

from upslope.algorithms.base import TaskSpec
from upslope.envs.task import Task
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.training.config import Config


def outline(config: Config, task: Task) -> TaskSpec:
    options, given = config.options, config.settings.values()
    return TaskSpec(
        steps=options.schedule_steps or options.steps,
        features=Observations(task.observation_space).size,
        continuous=Actions(task.action_space).n_continuous,
        n_envs=task.fixed_count or (given["n_envs"] if "n_envs" in config.chosen else None),
        refining=options.init is not None,
        agents=task.agents,
        recurrent=bool(config.memory["recurrent"]),
        imitated=config.imitated,
    )


def automatic_values(config: Config, task: Task) -> dict[str, Any]:
    """The algorithm's own choices, less those that the user has made."""
    values = config.algorithm.automatic(outline(config, task))
    return {
        field.name: values[field.name]
        for field in config.settings.fields()
        if field.name in values and config.chosen.isdisjoint([field.name, *field.metadata["yields_to"]])
    }


def described(config: Config, task: Task) -> str:
    """What the preset decided, in a few lines."""
    stored, _ = config.storable()
    values = [f"{name}={stored[name]}".replace(" ", "").lower() for name in automatic_values(config, task)]
    return textwrap.fill(f"automatic: {', '.join(values)}", 89, break_on_hyphens=False)
