"""Bringing what an earlier release stored up to date, as it is loaded.

Each step changes its argument in place, and spells out the old names and values that it needs.
"""

from __future__ import annotations

import tomllib
from collections.abc import Collection
from importlib import resources
from typing import Any

import numpy as np

from upslope.errors import UsageError
from upslope.interfaces import Array, State
from upslope.registry import settings_class
from upslope.settings.private import with_digests

FORMAT = 6  # of policies, checkpoints, saved agents and configs. Formats 1 and 2 are subsets of 3, and 4 and 5 of 6.
JOURNAL_FORMAT = 4  # 3 added the searches of a rule and of `solve`, and 4 their requirements


def migrate_policy(format: int, tensors: dict[str, Array], description: dict[str, Any]) -> None:
    if format < 4:
        policy_3_to_4(tensors, description)


def migrate_state(format: int, kind: str, state: State) -> None:
    """Saved agents and the blocks of a replay buffer have not changed."""
    if format < 4 and kind == "checkpoint":
        _checkpoint_3_to_4(state)
    if kind == "checkpoint":
        state.setdefault("compiled", False)  # one that does not say is from when auto compiled no class
        state["algorithm"].setdefault("time_limit", None)  # which is then looked for from here on
    if format < 5 and kind == "checkpoint":
        state |= {"best_violation": 0.0, "multipliers": None}


def migrate_config(table: dict[str, Any], name: str) -> None:
    """Afterwards it has a `format` if upslope wrote it. Until format 4, only its other keys showed that."""
    if "format" not in table:
        if table.get("no_preset") is True and "algorithm" in table and {"env", "needed_again"} & table.keys():
            _fill_defaults_3(table, table.get("needed_again", []))
            table["format"] = FORMAT
    elif table["format"] in (4, 5):
        table["format"] = FORMAT
    elif table["format"] != FORMAT:
        raise UsageError(f"{name} has format {table['format']!r:.20}, and this upslope reads {FORMAT}: upgrade it")


def migrate_search(format: int, about: dict[str, Any]) -> None:
    """`about` is the journal's record of what is searched."""
    if format >= 3:
        return
    if format < 2:
        _fill_defaults_3(about, about["unnamed"])
        about |= {"env_backend": "auto", "engine": "auto", "seed": 0} | about
        about |= with_digests(about)
    about.setdefault("compiled", False)
    switches = "narrow_actions", "scale_outliers", "novelty_bonus", "advantage_floor", "her", "one_step_warmup"
    off = dict.fromkeys(switches, False)  # a journal that does not name one is from before it
    known = settings_class(about["algorithm"]).names()
    about |= {name: value for name, value in (off | {"mean_coef": 0.0}).items() if name in known} | about


def trial_resets(format: int, algorithm: str, asked: Collection[str]) -> dict[str, Any]:
    """Under format 1, a range that the user `asked` for put other values of the preset back to their defaults."""
    resets = {
        "optimizer": ("learning_rate", "weight_decay", "sigma"),
        "learning_rate": ("weight_decay",),
        "weight_decay": ("decoupled_decay",),
        "top_k": ("population",),
        "train_freq": ("gradient_steps",),
        "tau": ("target_update_interval",) if algorithm == "dqn" else (),
        "target_update_interval": ("tau",),
    }
    defaults: dict[str, Any] = {"algorithm": algorithm}
    _fill_defaults_3(defaults, [])
    names = [name for cause in asked if format < 2 for name in resets.get(cause, ())]
    return {name: defaults[name] for name in names if name in defaults and name not in asked}


def _fill_defaults_3(table: dict[str, Any], objects: list[str]) -> None:
    """`objects` names the options that were Python objects."""
    defaults = tomllib.loads((resources.files(__package__) / "defaults_3.toml").read_text(encoding="utf-8"))
    algorithm = table["algorithm"]
    omitted = defaults["all"] | defaults[algorithm] if isinstance(algorithm, str) and algorithm in defaults else {}
    if "init" in (*table, *objects):  # left out, it meant the init policy's own
        omitted.pop("log_std_init", None)
        table |= {"log_std_init": None} | table if algorithm in ("a2c", "ppo") else {}
    table |= omitted | table
    table.pop("max_staleness", None)  # no run ever read it


def policy_3_to_4(tensors: dict[str, Array], description: dict[str, Any]) -> None:
    tensors.setdefault("value_offset", np.zeros(1))
    omitted = {"head": "plain", "recurrent": None, "frame_stack": 1, "observe_action": False}
    description["network"] = omitted | description["network"]
    info = {**description.pop("info")}
    if str(info.get("algorithm")).startswith("Stable-Baselines3") and tensors["totals"][0]:
        tensors["totals"] = np.array([np.inf, *tensors["totals"][1:]])  # its VecNormalize is kept as it was
    description |= {"masked": info.get("masked", False), "cut_short": info.get("cut_short", False)}
    origin = ("algorithm", "steps", "env", "env_kwargs", "wrapper", "env_schedule", "max_episode_steps", "needed_again")
    description["origin"] = dict.fromkeys((*origin, "eval_env", "eval_env_kwargs", "preprocessing", "last_steps")) | {
        "steps": 0,
        "needed_again": [],
    }
    description["origin"] |= {name: info[name] for name in origin if name in info}


def _checkpoint_3_to_4(state: State) -> None:
    for policy in (state["policy"], *filter(None, [state["best"]])):
        policy_3_to_4(**policy)
    last_step, last_cost = state.pop("examiner")
    state["evaluator"] = {"last_step": last_step, "last_cost": last_cost, "steps": state.pop("eval_steps", 0)}
    state["evaluator"]["periodic_episodes"] = 0
    # Its best return was the highest of many, and its folder's policy always the latest.
    state |= {"best_score": state["best_return"], "best_return": None, "fell": False, "diagnosis": []}
    for old, new in (("carry", "hidden_state"), ("steered", "scheduled")):
        if old in (state["episodes"] or ()):
            state["episodes"][new] = state["episodes"].pop(old)
    state["algorithm"].pop("follows_mean", None)
    if "actor_share" in state["algorithm"]:  # such a run never moved its observation statistics
        state["algorithm"]["frozen_statistics"] = True
