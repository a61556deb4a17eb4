"""Whether a new policy takes a set of rows, which choice points at one, and what cannot go with that."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from upslope.envs.checks.random_play import play, quietly
from upslope.envs.fit import check_noise
from upslope.envs.task import Task
from upslope.errors import UsageError
from upslope.interfaces import PLAIN, Array
from upslope.policy.core import PolicyCore
from upslope.settings.common import Settings
from upslope.settings.options import Options
from upslope.spaces import entities
from upslope.spaces.actions import Actions
from upslope.spaces.observations import Observations
from upslope.spaces.tree import LONGEST_SEQUENCE, Leaf, Space, leaves

_PROBED_STEPS, _FEW_OTHERS = 200, 2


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
    sizes, rows, lead = Actions(task.action_space).sizes, leaf.space.shape[0], 0
    if leaf.is_sequence:
        rows, lead = _of_sequence(list(_seen(task, leaf)), sizes) if len(sizes) else (0, 0)
    choice = entities.pointing_choice(task.action_space, rows)
    options = 0 if choice is None else int(sizes[choice])
    if options > rows and not leaf.is_sequence:
        lead = _lead(_seen(task, leaf), int(sizes[:choice].sum()), options - rows)
    index = [each.path for each in leaves(task.observation_space)].index(leaf.path)
    return {"leaf": index, "choice": choice, "pointed": int(min(rows, options)), "lead": lead * bool(options)}


def _seen(task: Task, leaf: Leaf) -> Iterator[tuple[Array, Array]]:
    """In random play, which rows are there, and the mask if any."""
    span, shape = Observations(task.observation_space).span_of(leaf), leaf.space.shape
    with quietly(), contextlib.closing(task.open_real(1)) as envs:
        playing = play(envs, Actions(task.action_space), 0)
        moments = itertools.chain([next(playing)], itertools.islice(playing, _PROBED_STEPS))
        with contextlib.suppress(Exception):  # it may reject an option that has no row, which no policy would take
            for moment in moments:
                if not moment.outcomes[0] and (present := moment.obs[0, span].reshape(shape).any(1)).any():
                    yield np.asarray(present), moment.masks[0]


def _lead(seen: Iterator[tuple[Array, Array]], first: int, spare: int) -> int:
    """How many options come before the rows': none, unless the mask would then allow padding, and otherwise not."""
    fitting = list(range(spare + 1))
    for present, mask in seen:
        fitting = [n for n in fitting if mask.size and not mask[first + n :][: len(present)][~present].any()]
        if len(fitting) < 2:
            break
    return min(fitting, default=0)


def _of_sequence(seen: list[tuple[Array, Array]], sizes: Array) -> tuple[int, int]:
    """Its rows, and the options before theirs. A mask that follows the members shows how many may come."""
    longest = max((int(present.sum()) for present, _ in seen), default=0)
    masked = [(int(present.sum()), mask) for present, mask in seen if mask.size]
    for lead in range(_FEW_OTHERS + 1 if masked and len(sizes) == 1 else 0):
        with_no_row = [n + option for n, mask in masked for option in np.flatnonzero(mask[lead + n :])[:1].tolist()]
        if (rows := min([*with_no_row, int(sizes[0]) - lead, LONGEST_SEQUENCE])) >= longest:
            return (rows if rows - longest > _FEW_OTHERS else longest), lead  # the last may be seldom allowed
    return longest, 0


def in_words(policy: PolicyCore, wants_memory: bool) -> list[str]:
    """What the policy takes as a set, and what its actions have to do with it."""
    assert policy.entities
    of, layout, observations = policy.entities, policy.entities.layout, policy.observations
    size = f"up to {layout.rows}" if of.leaf.is_sequence else layout.rows
    lines = [f"{of.leaf.name('observation')}: {size} rows of {layout.width - of.leaf.is_sequence} features"]
    if of.choice is None:
        lines.append("no action points at a row, so the pooled rows decide")
    else:
        first, more = int(policy.actions.mapping[0, of.choice]) + of.lead, of.options - layout.pointed
        others = f", and {more} more {'stands' if more == 1 else 'stand'} alone" * bool(more)
        lines.append(f"options {first} to {first + layout.pointed - 1} point at a row{others}")
    for leaf, span in zip(observations.leaves, observations.spans, strict=True):
        is_apart = leaf.path != of.leaf.path and not span.start <= layout.flags < span.stop
        if is_apart and layout.pointed > 2 and leaf.space.shape[:1] in ((layout.rows,), (layout.pointed,)):
            lines.append(f"{leaf.name('observation')} is not part of the set. If it describes the rows, move it there")
    return (
        lines + ["it has no memory, so observe what a delay, a rate limit or a varied value would hide"] * wants_memory
    )
