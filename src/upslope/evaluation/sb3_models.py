"""The preprocessing that a Stable-Baselines3 model keeps outside itself, in the VecEnv that it trained on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from upslope.errors import UsageError
from upslope.gym_wrappers import preprocessing

# These leave observations and actions alone, or `predict` repeats what they do.
_HARMLESS = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecTransposeImage", "SB3VecEnvWrapper")


def _model(controller: Any) -> Any:
    """The model, if `controller` is one or its `predict`."""
    model = getattr(controller, "__self__", controller)
    return model if any(kind.__name__ == "BaseAlgorithm" for kind in type(model).__mro__) else None


def normalizer(controller: Any, name: str) -> Callable[[Any], Any] | None:
    """What its VecNormalize does to an observation, if it has one. Any other preprocessing there is refused."""
    if (model := _model(controller)) is None:
        return None
    env, normalizing = model.get_env(), model.get_vec_normalize_env()
    while hasattr(env, "venv"):
        if env is not normalizing and type(env).__name__ not in _HARMLESS:
            raise UsageError(
                f"{name} was trained behind a {type(env).__name__}, which upslope cannot repeat: pass a function of the"
                " observation that does so, and then calls predict"
            )
        env = env.venv
    if normalizing is None and model._last_original_obs is not None:
        raise UsageError(
            f"{name} was trained inside a VecNormalize, and acts wrongly without it. Load both:"
            ' PPO.load("model.zip", env=VecNormalize.load("vecnormalize.pkl", make_vec_env(env_id)))'
        )
    return normalizing and normalizing.normalize_obs  # type: ignore[no-any-return]


def trained_preprocessing(controller: Any) -> list[str] | None:
    """That of its Gymnasium environment, where the model still has one in this process."""
    env = (model := _model(controller)) and model.get_env()
    return preprocessing(env.unwrapped.envs[0]) if env and "envs" in vars(env.unwrapped) else None
