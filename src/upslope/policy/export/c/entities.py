"""The network of kernels.entities in C. It goes through the rows twice, so that its stack does not grow with them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from upslope.kernels.entities import PADDING
from upslope.policy.export.c.statements import block, each

if TYPE_CHECKING:
    from upslope.policy.export.c.source import Source


def steps(source: Source) -> list[list[str]]:
    """Fill `outputs`."""
    policy = source.policy
    assert policy.entities
    layout, context, (width, *hidden) = policy.entities.layout, policy.entities.context_size, policy.mlp.hidden
    features, others = policy.entities.row_size, policy.actions.n_outputs - layout.pointed
    sizes = {"x": features, "e": width, "shared": width, "summary": context + 2 * width}
    for name, size in (sizes | {"outputs": policy.actions.n_outputs}).items():
        source.local(name, size)
    names = ("obs_shift", "obs_scale", "obs_limit") if policy.normalizer.normalizes_obs else ()
    norm = list(map(source.table, names, policy.normalizer.norm))

    def normalized(raw: str, index: str) -> str:
        return "clip(({0} - {1}) * {2}, -{3}, {3})".format(raw, *(table.at(index) for table in norm)) if norm else raw

    def rows(count: int, *statements: str) -> str:
        found = f"const float *own = obs + {layout.start} + row * {layout.width};"
        padding = f"if (is_padding(own, {layout.width}))\n    continue;"
        return block(f"for (long row = 0; row < {count}; row++)", found, padding, *statements)

    flag = f"(row < {layout.pointed} ? obs[{layout.flags} + row] : 0.0f)"
    embed = [
        each(layout.width, f"x[i] = {normalized('own[i]', 'i')};"),
        *[f"x[{layout.width}] = {normalized(flag, str(layout.width))};"] * (layout.flags >= 0),
        source.dense("embed.0", "x", "e"),
        each(width, "e[i] += shared[i];", source.activated("e")),
    ]
    logs = source.table("log_counts", np.log1p(np.arange(layout.rows + 1)))
    gathering = ["long count = 0, pooled = 0;", rows(layout.rows, "count++;")]
    if context > 1:
        raw = f"obs[{source.table('others', layout.others).at()}]"
        gathering.append(each(context - 1, f"summary[i] = {normalized(raw, f'{features} + i')};"))
    gathering.append(f"summary[{context - 1}] = {normalized(logs.at('count'), str(features + context - 1))};")
    mean, most = f"summary[{context} + i]", f"summary[{context + width} + i]"
    pooled = each(width, f"{mean} += e[i] / (float)count;", f"if (!pooled || e[i] > {most})\n    {most} = e[i];")
    pooling = [
        source.dense("embed.1", "summary", "shared"),
        each(2 * width, f"summary[{context} + i] = 0.0f;"),
        rows(layout.rows, *embed, pooled, "pooled = 1;"),
    ]
    head, scoring = [], []
    if others:
        source.local("rest", others)
        place = f"i < {layout.first} ? i : i + {layout.pointed}"
        head = [*source.layers("", hidden, "summary", "rest"), each(others, f"outputs[{place}] = rest[i];")]
    if layout.pointed:
        source.local("mixed", (*hidden, 1)[0])
        logit = source.layers("scorer.", hidden, "e", f"(outputs + {layout.first} + row)", added="mixed")
        scoring = [
            source.dense("mix.0", "summary", "mixed"),
            each(layout.pointed, f"outputs[{layout.first} + i] = {PADDING}f;"),
            rows(layout.pointed, *embed, *logit),
        ]
    return [gathering, pooling, head, scoring]
