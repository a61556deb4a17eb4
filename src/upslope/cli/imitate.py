"""`upslope imitate`."""

from __future__ import annotations

import contextlib
from typing import Any

from upslope.cli.new_folder import new_folder
from upslope.cli.outcome import Outcome, env_flags, suggest
from upslope.imitation.run import imitate
from upslope.quoting import quote, quote_path
from upslope.settings.disturbances import as_flags


def run(teacher: str, env: str, **flags: Any) -> Outcome:
    with contextlib.nullcontext(flags["out"]) if "out" in flags else new_folder("imitate", env) as out:
        with_out: dict[str, Any] = flags | {"out": out}
        result = imitate(teacher, env, progress=True, **with_out)
    folder = quote_path(str(out))
    again = env_flags(result.policy.origin.env_kwargs, flags.get("wrapper"), result.settings.max_episode_steps)
    again += as_flags(result.policy.origin)
    suggest(f"train ppo {quote(env)} --init {folder}{again}", f"eval {folder} --record episode.html")
    figures = {name: result.metrics.get(name) for name in ("teacher_return", "held_out_error")}
    return Outcome(result.summary() | figures)
