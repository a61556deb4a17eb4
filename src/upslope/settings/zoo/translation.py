"""A Zoo entry in upslope's terms. What it leaves out has Stable-Baselines3's default."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import Any

from upslope.errors import UsageError, did_you_mean, require
from upslope.settings.common import Settings
from upslope.settings.fields import CLOSE, boolean, integer, number, read_as, several
from upslope.settings.literals import DOTTED, literal
from upslope.settings.options import EnvOptions

log = logging.getLogger("upslope")

SUFFIXES = (".yml", ".yaml")

# Only where they are not upslope's defaults too.
_UNNORMALIZED = {"n_envs": 1, "normalize_obs": False, "normalize_reward": False}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "a2c": {"log_std_init": 0},
    "ppo": {"n_steps": 2048, "log_std_init": 0},
    "sac": {},
    "dqn": {},
}
_LSTM_DEFAULTS = {"n_steps": 128, "batch_size": 128, "recurrent": 256}
_FILES = {"ppo_lstm": "ppo"} | {
    name: name for name in (*_DEFAULTS, "ars", "crossq", "ddpg", "qrdqn", "td3", "tqc", "trpo")
}
_POLICIES = [f"{inputs}{lstm}Policy" for inputs in ("Mlp", "Cnn", "MultiInput") for lstm in ("", "Lstm")]
_OPTIMIZERS = {"Adam": "adam", "RMSprop": "rmsprop", "RMSpropTFLike": "rmsprop-tf", "SGD": "sgd"}

# Keys with no counterpart: the value that asks for nothing, and what happens instead.
_INSTEAD: dict[str, tuple[Any, str]] = {
    "use_sde": (False, "the noise is an ordinary Gaussian of the default size; --noise-persistence makes it last"),
    "sde_sample_freq": (-1, "noise is drawn at every step"),
    "use_sde_at_warmup": (False, "the first steps are uniformly random"),
    "use_expln": (False, "the deviation is a plain exponential"),
    "ortho_init": (True, "weights start orthogonal"),
    "clip_range_vf": (None, "the value loss is not clipped"),
    "clip_obs": (10, "normalised observations are clipped to 10"),
    "enable_critic_lstm": (True, "the critic has memory too"),
    "shared_lstm": (False, "actor and critic each have their own"),
    "n_lstm_layers": (1, "there is one layer"),
    "n_critics": (2, "there are two"),
    "optimize_memory_usage": (False, "each observation is stored once anyway"),
    "monitor_kwargs": (None, "every number in an episode's last info is recorded"),
}
_INSTEAD_IN_NORMALIZE = {"gamma": "the algorithm's own is used", "clip_reward": "scaled rewards are not clipped"}
# Without these it would be another task or another method, so they are refused.
_REFUSED = dict.fromkeys(("replay_buffer_class", "replay_buffer_kwargs"), "upslope has no hindsight replay")
_REFUSED |= dict.fromkeys(("noise_type", "noise_std"), "upslope adds no further noise to actions")
_REFUSED |= dict.fromkeys(("features_extractor_class", "features_extractor_kwargs"), "pass your own --model")
_REFUSED |= {"callback": "pass on_iteration= to upslope.train", "vec_env_wrapper": "use env_wrapper"}


def read_zoo(
    path: str | os.PathLike[str], env: Any, kind: type[Settings], wrapped: bool, skip_check: Any = None
) -> dict[str, Any]:
    """The keys of a config file. `log_std_init` is in the action's own units. `wrapped`: a flag names wrappers too."""
    require("yaml", "a Zoo file", "zoo")
    from upslope.settings.zoo.file import entry

    if kind.name not in _DEFAULTS:
        raise UsageError(f"a Zoo file can set up {', '.join(_DEFAULTS)}, but not {kind.name}: use a TOML config")
    if (written_for := _FILES.get(Path(path).stem, kind.name)) != kind.name:
        raise UsageError(f"{path} is for {written_for}, not {kind.name}")
    env_id = env.rpartition(":")[2] if isinstance(env, str) else None
    atari = env_id is not None and (env.startswith(("ALE/", "ale_py:")) or "NoFrameskip" in env_id)
    heading, given = entry(path, kind.name, env_id, atari, EnvOptions(skip_check=skip_check).skip_check or ())
    translation = _Translation(kind)
    try:
        translation.take(dict(given), env_id if atari else None, wrapped)
    except UsageError as error:
        raise UsageError(f"{path}, under {heading}: {error}" if heading else f"{path}: {error}") from None
    for key, instead in translation.notes.items():
        log.warning("%s: %s has no counterpart, so %s.", Path(path).name, key, instead)
    return translation.values


def _table(value: Any) -> dict[Any, Any]:
    table = literal(value, names=True) if isinstance(value, str) else value
    if not isinstance(table, dict):
        raise UsageError(f"expected something like dict(name=value), not {value!r:.200}")
    return dict(table)


def _class_name(value: Any) -> str:
    if not (isinstance(value, str) and DOTTED.fullmatch(value)):
        raise UsageError(f"expected the name of a class, not {value!r:.200}")
    return value.rpartition(".")[2]


def _wrapper(given: Any) -> str:
    """A name, or a table of one name and its arguments."""
    name, arguments = next(iter(given.items())) if isinstance(given, dict) and len(given) == 1 else (given, None)
    _class_name(name)
    arguments = {} if arguments is None else _table(arguments)
    if not all(isinstance(key, str) and key.isidentifier() for key in arguments):
        raise UsageError(f"the arguments of {name} must have plain names")
    written = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"{name}({written})" if written else str(name)


class _Translation:
    def __init__(self, kind: type[Settings]) -> None:
        self.kind = kind
        self.values: dict[str, Any] = _UNNORMALIZED | _DEFAULTS[kind.name] | {"no_preset": True}
        self.notes: dict[str, str] = {}

    def take(self, given: dict[Any, Any], game: str | None, wrapped: bool) -> None:
        policy = read_as("policy", _class_name, given.pop("policy", "MlpPolicy"))
        if policy not in _POLICIES:
            raise UsageError(f"policy: {policy} is not one of {', '.join(_POLICIES)}; pass your own as --model")
        if "Lstm" in policy:
            self.values |= _LSTM_DEFAULTS
            self.notes["an LSTM"] = "the memory is a GRU of the same width"
        network = read_as("policy_kwargs", _table, given.pop("policy_kwargs", None) or {})
        if read_as("use_sde", boolean, given.get("use_sde", False)):
            network.pop("log_std_init", None)  # there it is the deviation of each weight
        self._take_each(given | network)
        if self.values.get("optimizer", "").startswith("rmsprop") and "optimizer_class" in network:
            self.values.setdefault("eps", 1e-8)  # the class's own, not the algorithm's
        wrappers = self.values.get("wrapper") or []
        if game and any(name.partition("(")[0].endswith(".AtariWrapper") for name in wrappers):
            if wrapped or len(wrappers) > 1 or not game.startswith("ALE/"):
                raise UsageError(
                    "env_wrapper: ale-py's own preprocessing replaces AtariWrapper, and it needs an id such as"
                    " ALE/Pong-v5 with no other wrapper"
                )
            self.notes["AtariWrapper"] = (
                "ale-py's vector environment prepares four frames, and lives do not end episodes"
            )
            if arguments := wrappers[0].partition("(")[2].removesuffix(")"):
                self.notes[f"AtariWrapper's {arguments}"] = "it is left out; --env-kwargs reaches ale-py's options"
            self.values |= {"wrapper": None, "frame_stack": 1, "clip_reward": 1}

    def _take_each(self, given: dict[Any, Any]) -> None:
        for key, value in given.items():
            if key in _INSTEAD:
                self.notes |= {} if value == _INSTEAD[key][0] else {key: _INSTEAD[key][1]}
            elif key in _REFUSED:
                raise UsageError(f"{key} has no counterpart: {_REFUSED[key]}, or take it out")
            else:
                self.values |= read_as(key, lambda value, key=key: self._translated(key, value), value)  # type: ignore[misc]

    def _translated(self, key: Any, value: Any) -> dict[str, Any]:
        match key:
            case "n_timesteps":
                return {"steps": integer(1)(value)}
            case "learning_rate" | "clip_range" if isinstance(value, str) and value.startswith("lin_"):
                return self._translated(key, f"linear:{number(0)(value.removeprefix('lin_'))!r}")
            case "vf_coef" if key in self.kind.names():
                return {key: 2 * number(0)(value)}  # our value loss has the factor 0.5
            case "use_rms_prop":
                return {} if boolean(value) else {"optimizer": "adam"}
            case "normalize":
                partly = isinstance(value, dict) or (isinstance(value, str) and value.rstrip().endswith((")", "}")))
                self.values |= dict.fromkeys(("normalize_obs", "normalize_reward"), partly or boolean(value))
                table = _table(value) if partly else {}
                for name, instead in _INSTEAD_IN_NORMALIZE.items():
                    if table.pop(name, None) is not None:
                        self.notes[f"normalize's {name}"] = instead
                if others := [k for k in table if k not in ("norm_obs", "norm_reward", "clip_obs")]:
                    raise UsageError(f"{others[0]} has no counterpart: take it out")
                self._take_each(table)
                return {}
            case "norm_obs" | "norm_reward":
                return {key.replace("norm", "normalize"): boolean(value)}
            case "env_wrapper":
                return {"wrapper": None if value is None else list(several(_wrapper)(value))}
            case "env_kwargs":
                return {key: _table(value)}
            case "net_arch":
                return {"hidden": self._widths(value)}
            case "activation_fn":
                if (name := _class_name(value)) not in ("Tanh", "ReLU"):
                    self.notes[f"activation_fn {name}"] = "it is ReLU"
                return {"activation": "tanh" if name == "Tanh" else "relu"}
            case "lstm_hidden_size":
                return self._translated("recurrent", value)
            case "optimizer_class":
                if (name := _class_name(value)) not in _OPTIMIZERS:
                    raise UsageError(f"{name} is not one of {', '.join(_OPTIMIZERS)}")
                return {"optimizer": _OPTIMIZERS[name]}
            case "optimizer_kwargs":
                self._take_each(_table(value))
                return {}
            case "rms_prop_eps":
                return self._translated("eps", value)
            case "betas" if isinstance(value, list | tuple) and len(value) == 2:
                return self._translated("beta1", value[0]) | self._translated("beta2", value[1])
        for field in self.kind.fields():
            if field.name == key:  # it means the same here
                return {key: None if value is None and field.default is None else field.metadata["read"](value)}
        raise UsageError(f"{self.kind.name} has no such setting.{did_you_mean(str(key), self.kind.names(), CLOSE)}")

    def _widths(self, value: Any) -> tuple[int, ...]:
        """A list for both networks, or a dict of each one's, which older files put in a list."""
        value = value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) else value
        towers = value if isinstance(value, dict) else {"pi": value}
        actor: tuple[int, ...] = several(integer(1))(towers.get("pi", []))
        if any(several(integer(1))(widths) != actor for widths in towers.values()):
            self.notes["a net_arch that differs for the critic"] = "both have the actor's widths"
        return actor
