"""An ESAgent's settings: from an object, a TOML file, or a config of PARL's EvoKit."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from upslope.errors import UsageError, require
from upslope.settings import ES
from upslope.settings.common import SettingsContext
from upslope.settings.config_file import BOOKKEEPING, read_text, read_toml
from upslope.settings.fields import choice, read_as
from upslope.settings.options import Options

# EvoKit's messages: each field with its default. A list marks a repeated field.
_EVOKIT: dict[str, Any] = {
    "seed": 18,
    "buffer_size": 100_000,
    "gaussian_sampling": {"std": 1.0, "cached": False, "cache_size": 100_000},
    "optimizer": {"type": "SGD", "base_lr": 1e-3, "momentum": 0.9, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8},
    "async_es": {"model_warehouse": "", "model_md5": [""], "max_to_keep": 5, "model_iter_id": 0},
}


def read(config: ES | str | os.PathLike[str] | None) -> tuple[ES, dict[str, Any]]:
    """The settings, and the `seed` and `steps` if a file gives them."""
    if config is None or isinstance(config, ES):
        return _checked(config or ES()), {}
    if not isinstance(config, str | os.PathLike):
        raise UsageError(f"config is an upslope.ES, a TOML file or an EvoKit .prototxt, not {config!r}")
    if Path(config).suffix.lower() in (".prototxt", ".pbtxt"):
        return _from_evokit(config)
    values = read_toml(config)
    read_as("algorithm", choice("es"), values.pop("algorithm", "es"))
    of_a_run = {name: values.pop(name) for name in (*Options.names(), "env", *BOOKKEEPING) if name in values}
    return ES.complete(**values) if "no_preset" in of_a_run else _checked(ES(**values)), of_a_run


def _checked(settings: ES) -> ES:
    settings.refuse_unused(settings.given().keys() - {"max_staleness"}, ES.defaults(), SettingsContext())
    return settings


def _from_evokit(path: str | os.PathLike[str]) -> tuple[ES, dict[str, Any]]:
    require("google.protobuf", "an EvoKit config", "torch")
    from google.protobuf import text_format

    try:
        message = text_format.Merge(read_text(path), _blank_message())
    except text_format.ParseError as error:
        raise UsageError(f"{path} is not a valid EvoKit config: {error}") from error
    optimizer = message.optimizer
    kind = read_as("optimizer.type", choice("sgd", "adam"), optimizer.type)
    momentum = optimizer.momentum if kind == "sgd" else 0.0
    settings = ES.complete(
        sigma=message.gaussian_sampling.std,
        mirrored=False,
        optimizer=kind,
        learning_rate=optimizer.base_lr,
        momentum=momentum,
        dampening=momentum,  # EvoKit's momentum is a moving average
        beta1=optimizer.beta1,
        beta2=optimizer.beta2,
        eps=optimizer.epsilon,
        max_staleness=max(message.async_es.max_to_keep - 1, 0),
    )
    return settings, {"seed": message.seed}


def _blank_message() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    kinds = {bool: field.TYPE_BOOL, int: field.TYPE_INT64, float: field.TYPE_DOUBLE, str: field.TYPE_STRING}
    file = descriptor_pb2.FileDescriptorProto(name="evokit.proto")

    def declare(name: str, defaults: dict[str, Any]) -> str:
        message = file.message_type.add(name=name)
        for number, (key, default) in enumerate(defaults.items(), 1):
            entry = message.field.add(name=key, number=number, label=field.LABEL_OPTIONAL)
            if isinstance(default, dict):
                entry.type, entry.type_name = field.TYPE_MESSAGE, declare(key.title(), default)
            elif isinstance(default, list):
                entry.type, entry.label = kinds[type(default[0])], field.LABEL_REPEATED
            else:
                entry.type, entry.default_value = kinds[type(default)], str(default).lower()
        return name

    top, pool = declare("EvoKitConfig", _EVOKIT), descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(top))()
