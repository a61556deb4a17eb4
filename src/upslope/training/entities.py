"""Whether a new policy takes a set of rows, which choice points at one, and what cannot go with that."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

import numpy as np

from upslope.envs.checks.random_play import play, quietly
from upslope.envs.fit import check_noise
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.interfaces import PLAIN
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings
from upslope.settings.options import Options
from upslope.spaces import entities
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import Leaf, Space, leaves

_PROBED_STEPS = 200


def rows_of(options: Options, space: Space, start: PolicyCore | None) -> Leaf | None:
    """The part of the observation that the run takes as a set."""
    if options.model is not None and not options.entities:  # the user's own module gets a Sequence padded
        return None
    asked = entities.find(space, options.entities)
    if not start:
        return asked
    kept = start.entities.leaf if start.entities else None
    if options.entities and asked and (not kept or kept.path != asked.path):
        raise UsageError(f"entities: the init policy does not take {asked.name('observation')} as a set of rows")
    return kept


def check_settings(name: str, head: str, settings: Settings, options: Options, space: Space, leaf: Leaf) -> None:
    check_noise(options.sensor_noise, space, leaf)
    what = f"{leaf.name('observation')} as a set of rows (entities)"
    if head != PLAIN:
        raise UsageError(f"{name} does not take {what}: train with ppo, a2c or es")
    if options.model is not None:
        raise UsageError("entities chooses upslope's own network, so it cannot go with your model")
    if not settings.hidden:
        raise UsageError(f"a linear policy cannot take {what}: give hidden at least one width")
    for setting, value in settings.memory().items():
        if value != (1 if setting == "frame_stack" else False) and value is not None:
            raise UsageError(
                f"{setting} does not work with {what}, since a row's place may change between steps. Put what must"
                " be remembered in the observation."
            )


def described(task: Task, leaf: Leaf) -> dict[str, Any]:
    """As a policy's network records it."""
    rows = _longest(task, leaf) if leaf.is_sequence else leaf.space.shape[0]
    choice = entities.pointing_choice(task.action_space, rows)
    pointed = 0 if choice is None else min(rows, int(Actions(task.action_space).sizes[choice]))
    index = [each.path for each in leaves(task.observation_space)].index(leaf.path)
    return {"leaf": index, "choice": choice, "pointed": int(pointed)}


def _longest(task: Task, leaf: Leaf) -> int:
    """A Sequence states no length, so random play shows it. A mask that follows the rows shows how many may come."""
    actions, observations = Actions(task.action_space), Observations(task.observation_space)
    if not actions.n_logits:
        return 0
    span = observations.span_of(leaf)
    with quietly(), contextlib.closing(task.open_real(1)) as envs:
        moments = [next(playing := play(envs, actions, 0))]
        with contextlib.suppress(Exception):  # it may reject an option that has no row, which no policy would take
            moments += itertools.islice(playing, _PROBED_STEPS)
    lengths = [int(moment.obs[0, span].reshape(leaf.space.shape)[:, -1].sum()) for moment in moments]
    masks = [(m.masks[0], n) for m, n in zip(moments, lengths, strict=True) if m.masks.size and n and not m.outcomes[0]]
    if len(actions.sizes) == 1 and masks:
        with_no_row = [n + option for mask, n in masks for option in np.flatnonzero(mask[n:])[:1].tolist()]
        if (rows := min(with_no_row, default=actions.n_logits)) >= max(lengths):
            return min(rows, leaf.space.shape[0])
    return max(lengths)


def in_words(policy: PolicyCore) -> list[str]:
    """What the policy takes as a set, and what its actions have to do with it."""
    assert policy.entities
    of, layout, observations = policy.entities, policy.entities.layout, policy.observations
    size = f"up to {layout.rows}" if of.leaf.is_sequence else layout.rows
    lines = [f"{of.leaf.name('observation')}: {size} rows of {layout.width - of.leaf.is_sequence} features"]
    if of.choice is None:
        lines.append("no action points at a row, so the pooled rows decide")
    else:
        first, more = int(policy.actions.mapping[0, of.choice]), of.options - layout.pointed
        others = f", and {more} more {'stands' if more == 1 else 'stand'} alone" * bool(more)
        lines.append(f"options {first} to {first + layout.pointed - 1} point at a row{others}")
    for leaf, span in zip(observations.leaves, observations.spans, strict=True):
        is_apart = leaf.path != of.leaf.path and not span.start <= layout.flags < span.stop
        if is_apart and layout.pointed > 2 and leaf.space.shape[:1] in ((layout.rows,), (layout.pointed,)):
            lines.append(f"{leaf.name('observation')} is not part of the set. If it describes the rows, move it there")
    return lines
