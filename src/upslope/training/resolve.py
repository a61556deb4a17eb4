"""Deciding every setting of a run, once. Each layer overrides those before it:

    defaults  <  the preset, or a complete set of settings  <  what the user gave

The environment and the starting policy then dictate a few, and a choice that contradicts them is refused.
"""

from __future__ import annotations

import math
import statistics
from typing import Any, Literal

from upslope.algorithms.base import ENTITY_NETWORK, TaskSpec
from upslope.envs.task import EnvSpec
from upslope.errors import UsageError
from upslope.interfaces import PLAIN, Q_VALUES, SQUASHED, Needs
from upslope.policy.core import PolicyCore
from upslope.registry import algorithm_class
from upslope.settings.common import SettingsContext
from upslope.settings.disturbances import ranges
from upslope.settings.options import Options
from upslope.spaces.actions import Actions
from upslope.spaces.images import is_image
from upslope.spaces.observations import Observations
from upslope.spaces.tree import leaves
from upslope.training import entities
from upslope.training.action_range import has_wide_bounds
from upslope.training.config import Config
from upslope.training.presets import tuned_preset
from upslope.training.request import Request

_TRAINERS = {PLAIN: "ppo, a2c or es", SQUASHED: "sac", Q_VALUES: "dqn"}
_TAKES = {SQUASHED: "Box actions with finite bounds", Q_VALUES: "one Discrete action"}
_SHAPE_THE_PRESET = ("n_envs", "recurrent", "frame_stack", "observe_action")  # the settings that it reads
_FRAMES = 4, 32  # the fewest and the most that it stacks


def resolve(request: Request, env: EnvSpec, start: PolicyCore | None = None, resumed: bool = False) -> Config:
    """The config of a run that begins from the policy `start`, if any, which is its own if it is `resumed`.

    This is a pure function: it makes nothing, changes nothing and prints nothing.
    """
    kind, options, algorithm = request.kind, request.options, algorithm_class(request.kind.name)
    _check_fits(kind.name.upper(), algorithm.needs(kind()), options, env, start)
    network, warm_start = _network(options, env, start), start is not None and not resumed
    pinned, given = (_decided(values, request) for values in (request.pinned, request.given))
    if request.log_std_in_action_units:
        pinned["log_std_init"] = _in_half_ranges(pinned["log_std_init"], env)
    unusual = {name: value for name, value in pinned.items() if value != kind.defaults()[name]}
    dictated = _dictated_by_policy(request, unusual | given, start, resumed) if start else {}
    dictated |= _dictated_by_env(request, given, env)

    preset, from_preset, couplings = _preset(request, env, start, network, given, dictated)
    rows = entities.rows_of(options, env.observation_space, start)
    takes_no_stack = start or rows or env.multi_agent or (pinned | given).get("recurrent")
    if request.use_preset and network == "mlp" and not takes_no_stack:
        from_preset |= {} if env.goals and kind.name in ("sac", "dqn") else memory_for(options)  # HER takes none
    otherwise = kind.defaults() | {"normalize_obs": network == "mlp"} | from_preset
    otherwise |= algorithm.warm_start(otherwise, start) if start else {}
    from_preset = {name: value for name, value in from_preset.items() if otherwise[name] == value}
    otherwise |= pinned | dictated
    settings = kind.complete(**otherwise | given)
    if rows:
        head = algorithm.needs(settings).head
        entities.check_settings(kind.name.upper(), head, settings, options, env.observation_space, rows)

    continuous = Actions(env.action_space).n_continuous > 0
    context = SettingsContext(network == "mlp", continuous, warm_start, _has_wide_bounds(env), env.goals)
    settings.refuse_unused(given, otherwise, context)

    warnings = []
    if warm_start and _is_student(start) and not algorithm.needs(settings).preserves_imitation:
        warnings.append("The init policy is an imitation, which these settings may wreck. PPO with its preset is safe.")
    if "n_envs" in dictated and env.single_instance and (pinned | given).get("n_envs") != 1:
        warnings.append("Training in the one environment given. For more, pass a function that makes one.")
    return Config(
        request.env,
        settings,
        options,
        network,
        choose_engine(options, network)[0],
        preset,
        tuple(name for name in kind.names() if name in from_preset.keys() - given.keys() - dictated.keys()),
        request.chosen,
        tuple(couplings),
        tuple(warnings if not resumed else ()),
    )


def task_spec(options: Options, env: EnvSpec, start: PolicyCore | None, known: dict[str, Any]) -> TaskSpec:
    """`known` has the settings that were decided before the preset."""
    return TaskSpec(
        steps=options.schedule_steps or options.steps,
        features=Observations(env.observation_space).size,
        continuous=Actions(env.action_space).n_continuous,
        n_envs=known.get("n_envs"),
        refining=start is not None,
        agents=env.agents,
        recurrent=bool(known.get("recurrent")),
        wide_bounds=_has_wide_bounds(env),
        goals=env.goals and known.get("frame_stack", 1) == 1 and not known.get("observe_action"),
        imitated=_is_student(start),
        entities=bool(entities.rows_of(options, env.observation_space, start)),
    )


def memory_for(options: Options) -> dict[str, Any]:
    """What a policy must remember: the actions still on their way, and enough of the response to tell a parameter."""
    delay = options.delay[1] if options.delay else 0
    if delay or any(low < high for low, high in ranges(options.vary).values()):
        return {"frame_stack": min(max(delay + 2, _FRAMES[0]), _FRAMES[1]), "observe_action": True}
    return {"observe_action": True} if options.rate_limit else {}


def choose_engine(options: Options, network: str) -> tuple[str, str | None]:
    """The engine, and for PyTorch's what calls for it."""
    need = {"custom": "your model", "cnn": "the Nature CNN, for images"}.get(network)
    need = need or ("your loss" if options.loss is not None else None)
    need = need or ("training on cuda" if options.device == "cuda" else None)
    if need and options.engine == "compiled":
        raise UsageError(f"the compiled engine does not cover {need}; leave the engine to auto")
    return ("torch", need) if need or options.engine == "torch" else ("compiled", None)


def _decided(values: dict[str, Any], request: Request) -> dict[str, Any]:
    """Without those that leave the choice to the run."""
    open_to_choice = request.kind.names(automatic=True)
    return {name: value for name, value in values.items() if value is not None or name not in open_to_choice}


def _has_wide_bounds(env: EnvSpec) -> bool:
    return not env.multi_agent and has_wide_bounds(Actions(env.action_space))


def _is_student(start: PolicyCore | None) -> bool:
    return start is not None and start.origin.algorithm == "imitate"


def _network(options: Options, env: EnvSpec, start: PolicyCore | None) -> str:
    if start:
        return str(start.network.describe()["type"])
    images = any(is_image(leaf.space) for leaf in leaves(env.observation_space))
    return "custom" if options.model is not None else "cnn" if images and options.engine != "compiled" else "mlp"


def _preset(
    request: Request,
    env: EnvSpec,
    start: PolicyCore | None,
    network: str,
    given: dict[str, Any],
    dictated: dict[str, Any],
) -> tuple[Literal["tuned", "automatic"] | None, dict[str, Any], list[str]]:
    """Which preset applies, its values, and in words each that changed because the user set another setting."""
    kind, algorithm = request.kind, algorithm_class(request.kind.name)
    tuned = {name: value for name, value in tuned_preset(request.env, kind).items() if name in kind.names()}

    def automatic(known: dict[str, Any]) -> dict[str, Any]:
        task = task_spec(request.options, env, start, known)
        values = algorithm.safeguards(task) | (algorithm.automatic(task) if network == "mlp" else {})
        values |= ENTITY_NETWORK if task.entities else {}
        return {name: kind.read(name, value) for name, value in values.items()}

    if not request.use_preset:
        return None, {}, []
    is_unusual = (_is_student(start) and algorithm.handles_imitation) or request.options.entities
    if tuned and not is_unusual:  # a tuned one is for an MLP that starts from nothing
        return "tuned", {name: kind.read(name, value) for name, value in tuned.items()}, []

    known = given | dictated
    values, couplings = automatic(known), []
    for cause in (name for name in _SHAPE_THE_PRESET if name in given and name not in dictated):
        without = automatic({name: value for name, value in known.items() if name != cause})
        changed = [name for name in kind.names() if name not in known and values.get(name) != without.get(name)]
        couplings += [f"{name} is {values.get(name, kind.defaults()[name])}, to suit {cause}" for name in changed]
    for field in kind.fields():
        causes = [name for name in field.metadata["turned_off_by"] if name in request.chosen]
        if causes and field.name not in known and values.pop(field.name, None) is not None:
            couplings.append(f"{field.name} is off, because {causes[0]} is set")
    return "automatic" if values else None, values, couplings


def _dictated_by_policy(request: Request, chosen: dict[str, Any], start: PolicyCore, resumed: bool) -> dict[str, Any]:
    kind, network = request.kind, start.network.describe()
    if start.network.recurrent and "recurrent" not in kind.names():
        raise UsageError(f"{kind.name.upper()} trains no recurrent network, and the init policy is one")
    values = start.memory() | {name: network[name] for name in ("hidden", "activation") if name in network}
    if not resumed:  # a run may be saved before its normaliser has seen anything
        values["normalize_obs"] = start.normalizer.normalizes_obs
    values = {name: kind.read(name, value) for name, value in values.items() if name in kind.names()}
    _refuse_other(values, chosen, f"the {'saved' if resumed else 'init'} policy decides it")
    return values


def _dictated_by_env(request: Request, given: dict[str, Any], env: EnvSpec) -> dict[str, Any]:
    values = {"n_envs": env.fixed_count} if env.fixed_count and "n_envs" in request.kind.names() else {}
    _refuse_other(values, given, "the environment that was passed decides it. For more, pass a function that makes one")
    return values


def _refuse_other(dictated: dict[str, Any], chosen: dict[str, Any], why: str) -> None:
    for name, value in dictated.items():
        if chosen.get(name, value) != value:
            raise UsageError(f"{name} must be {value}, not {chosen[name]}: {why}")


def _in_half_ranges(log_std: float, env: EnvSpec) -> float:
    actions = Actions(env.action_space)
    scales = [scale for scale in actions.mapping[1, len(actions.sizes) :] if scale > 0]
    return round(log_std - math.log(statistics.geometric_mean(scales or [1])), 4)


def _check_fits(name: str, needs: Needs, options: Options, env: EnvSpec, start: PolicyCore | None) -> None:
    head, suited = needs.head, Actions(env.action_space).suited_head()
    if head not in (PLAIN, suited):
        others = _TRAINERS[PLAIN] if suited == PLAIN else f"{_TRAINERS[suited]}, {_TRAINERS[PLAIN]}"
        raise UsageError(f"{name} takes {_TAKES[head]}, not {env.action_space}: train with {others}")
    if env.multi_agent and head != PLAIN:
        raise UsageError(f"{name} trains one agent: train a PettingZoo environment with {_TRAINERS[PLAIN]}")
    if options.rate_limit:
        Actions(env.action_space).limited_steps(options.rate_limit)
    if options.require and not needs.constrained:
        raise UsageError(f"{name} does not train under requirements: train with {_TRAINERS[PLAIN]}, which do")
    if start and start.head != head:
        raise UsageError(
            f"{name} cannot start from this policy, whose network has another kind of outputs:"
            f" train it further with {_TRAINERS[start.head]}"
        )
    if options.loss is not None and head != PLAIN:
        raise UsageError(f"your own loss replaces that of A2C or PPO, not {name}'s")
    if options.loss is not None and not needs.learner:
        raise UsageError(f"{name} takes no gradients, so it has no loss to replace")
