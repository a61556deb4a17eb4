"""How a run's settings are decided."""

import copy
import dataclasses
import pickle
import tomllib
from functools import cache, partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_models import Shared
from toys import Aim, Gates, Sign, bits, resolved, train

import upslope
from upslope import DQN, ES, PPO, SAC, UsageError
from upslope.envs.task import EnvSpec
from upslope.registry import ALGORITHMS, settings_class
from upslope.training.request import read_request
from upslope.training.resolve import resolve

pendulum, cartpole = partial(gymnasium.make, "Pendulum-v1"), partial(gymnasium.make, "CartPole-v1")
PRESETS = tomllib.loads((Path(upslope.__file__).parent / "training/presets.toml").read_text())


def run(env, algorithm, **options):
    return upslope.train(env, algorithm, **{"steps": 300, "progress": False, "eval_episodes": 0} | options)


def toy_for(algorithm):
    return Sign if algorithm == "dqn" else Aim


@cache
def trained(algorithm):
    return run(toy_for(algorithm), algorithm, hidden=[7]).policy


@cache
def student(env):
    teacher = (lambda obs: 0) if env is Sign else (lambda obs: [1.0])
    return upslope.imitate(teacher, env, steps=50, updates=10, eval_episodes=0, progress=False).policy


@st.composite
def situations(draw):
    """An algorithm, and a function from further flags to the config that its run would have."""
    algorithm = draw(st.sampled_from(list(ALGORITHMS)))
    toy, plain = toy_for(algorithm), algorithm in ("a2c", "ppo", "es")
    toy = draw(st.sampled_from([Aim, Sign])) if plain else toy
    env = draw(st.sampled_from(["Untuned-v0", *(name for name in PRESETS if algorithm in PRESETS[name])]))
    starts = [None, trained(algorithm) if toy is toy_for(algorithm) else None, student(toy) if plain else None]
    flags = {"steps": draw(st.sampled_from([500, 30_000, 10**6])), "init": draw(st.sampled_from(starts))}
    flags |= draw(st.sampled_from([{}, {}, {"no_preset": True}, {"optimizer": "sgd"}, {"plateau_patience": 2}]))
    spec = EnvSpec(toy().observation_space, toy().action_space, fixed_count=draw(st.sampled_from([None, None, 3])))
    start = flags["init"] and flags["init"]._core
    return algorithm, lambda how, **more: resolve(read_request(env, how, flags | more), spec, start)


@pytest.mark.slow
@settings(max_examples=150)
@given(situations())
def test_passing_the_value_that_the_run_would_have_had_changes_nothing(situation):
    algorithm, config_for = situation
    before = config_for(algorithm)
    for name, value in before.settings.values().items():
        after = config_for(algorithm, **{name: value})
        changed = {key for key, now in after.settings.values().items() if now != getattr(before.settings, key)}
        assert changed == {coupling.split()[0] for coupling in after.couplings} <= {"horizon"}, name
        assert (after.options, after.engine) == (before.options, before.engine)
    assert config_for(before.settings).settings == before.settings


@pytest.mark.slow
@given(situations(), st.data())
def test_an_override_changes_one_value_or_says_what_else(situation, data):
    algorithm, config_for = situation
    others = {"learning_rate": 0.123, "weight_decay": 0.3, "gamma": 0.7, "tau": 0.5, "n_envs": 2, "train_freq": 9}
    others |= {"target_update_interval": 77, "top_k": 2, "recurrent": 6, "optimizer": "rmsprop", "sigma": 0.77}
    name = data.draw(st.sampled_from([name for name in others if name in settings_class(algorithm).names()]))
    before = config_for(algorithm)
    try:
        after = config_for(algorithm, **{name: others[name]})
    except UsageError as error:
        assert "decides it" in str(error)  # noqa: PT017 (only some situations refuse)
        return
    changed = {key for key, now in after.settings.values().items() if now != getattr(before.settings, key)}
    assert changed - {name} == {coupling.split()[0] for coupling in after.couplings}
    assert getattr(after.settings, name) == others[name]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_name_an_empty_object_and_a_runs_own_settings_train_the_same_weights(algorithm):
    env = cartpole if algorithm == "dqn" else pendulum
    by_name = run(env, algorithm)
    assert bits(run(env, settings_class(algorithm)())) == bits(by_name) == bits(run(env, by_name.settings))
    assert bits(run(env, algorithm, no_preset=True)) != bits(by_name)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_same_holds_from_a_trained_policy(algorithm):
    """The preset's log_std_init and first temperature must not reset what was learned, even when passed back."""
    first = run(toy_for(algorithm), algorithm, init=trained(algorithm))
    again = run(toy_for(algorithm), algorithm, init=trained(algorithm), **first.settings.values())
    assert bits(again) == bits(first)


def test_dqn_with_its_presets_own_tau_keeps_its_target_interval():
    for env in ("Untuned-v0", "CartPole-v1"):
        used = resolved(env, "dqn", {"tau": 0.04, "steps": 30_000}, Sign()).settings
        assert (used.tau, used.target_update_interval) == (0.04, 4)


def test_an_object_is_the_preset_plus_what_it_was_given():
    tuned = PRESETS["CartPole-v1"]["ppo"]
    config = resolved("CartPole-v1", PPO(n_epochs=10), {})  # the class's own default, and not the preset's
    assert (config.settings.n_epochs, config.settings.n_envs) == (10, tuned["n_envs"])
    assert config.options.steps == tuned["steps"]
    plain = resolved("CartPole-v1", PPO(n_epochs=3), {"no_preset": True}).settings
    assert plain == PPO(n_epochs=3, normalize_obs=True)


@pytest.mark.parametrize(
    "copied", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), dataclasses.replace]
)
def test_a_copy_remembers_what_was_given(copied):
    changed = dataclasses.replace(copied(PPO(gamma=0.9)), n_epochs=10)
    assert repr(changed) == "PPO(gamma=0.9, n_epochs=10)"
    used = resolved("CartPole-v1", changed, {}).settings
    assert (used.gamma, used.n_epochs, used.n_envs) == (0.9, 10, 16)

    whole = dataclasses.replace(copied(upslope.preset("Acrobot-v1", "ppo")), gamma=0.98)
    assert resolved("CartPole-v1", whole, {}).settings.values() == whole.values() | {"normalize_obs": True}


def test_couplings_are_printed(cli):
    result = cli("train", "ppo", "toys:Gates", "--steps", 100, "--gamma", 0.9, "--n-envs", 2, "--eval-episodes", 0)
    assert "coupled  horizon is off, because gamma is set" in result.err
    assert "coupled  n_steps is 128, to suit n_envs" in result.err  # a rollout of 256 steps


@pytest.mark.parametrize(
    ("algorithm", "values", "env", "advice"),
    [
        ("sac", {"alpha": 0.2}, Aim, "Did you mean ent_coef"),
        ("ppo", {"momentum": 0.9}, Aim, "Did you mean beta1"),
        ("ppo", {"beta2": 0.9, "optimizer": "rmsprop-tf"}, Aim, "Did you mean alpha"),
        ("es", {"eps": 0.1, "optimizer": "sgd"}, Aim, "the optimizer is sgd"),
        ("a2c", {"plateau_factor": 0.5}, Aim, "Set plateau_patience"),
        ("ppo", {"decoupled_decay": True}, Aim, "weight_decay is 0"),
        ("ppo", {"log_std_init": 0}, Sign, "no action is continuous"),
        ("es", {"activation": "relu", "hidden": []}, Aim, "linear policy"),
        ("es", {"max_staleness": 1}, Aim, "ESAgent"),
        ("sac", {"target_entropy": -2, "ent_coef": 0.1}, Aim, "ent_coef is fixed"),
        ("dqn", {"exploration_fraction": 0.2, "epsilon": 0.1}, Sign, "epsilon takes its place"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(algorithm, values, env, advice):
    Path("mine.toml").write_text(
        "".join(f"{name} = {value!r}\n".replace("True", "true") for name, value in values.items())
    )
    ways = (algorithm, values), (settings_class(algorithm)(**values), {}), (algorithm, {"config": "mine.toml"})
    for how, options in ways:
        with pytest.raises(UsageError, match=f"^{next(iter(values))} would do nothing: .*{advice}"):
            run(env, how, out="a", **options)
    assert not Path("a").exists()


def test_it_is_refused_in_a_changed_copy_of_a_runs_settings_and_in_a_search():
    with pytest.raises(UsageError, match="momentum would do nothing"):
        run(Aim, dataclasses.replace(upslope.preset("Pendulum-v1", "ppo"), momentum=0.5))
    with pytest.raises(UsageError, match="momentum cannot be searched, since it would do nothing"):
        upslope.tune(Aim, "ppo", search={"momentum": (0.1, 0.9)})


def test_complete_settings_move_to_an_environment_that_uses_only_some():
    assert run(Gates, run(Aim, "ppo").settings).settings.bound_coef == 1


@pytest.mark.parametrize("options", [{"algorithm": "ppo", "hidden": (128, 128)}, {"algorithm": PPO(hidden=(128, 128))}])
def test_a_shape_that_the_run_cannot_have_is_refused(options):
    with pytest.raises(UsageError, match=r"hidden must be \(7,\), not \(128, 128\): the init policy decides it"):
        run(Aim, init=trained("ppo"), **options)
    with pytest.raises(UsageError, match="hidden would do nothing"):
        run(Aim, model=Shared, **options)


def test_a_number_of_environments_that_the_run_cannot_have_is_refused():
    with pytest.raises(UsageError, match="n_envs must be 1, not 4"):
        run(Aim(), SAC(n_envs=4))


@pytest.mark.parametrize("restraint", [{"critic_warmup": 100}, {"kl_step": 0.01}])
def test_a_held_back_actor_normalises_from_scratch(restraint):
    far = partial(Sign, scale=10, offset=1000)
    policy = train(far, PPO(n_steps=32, **restraint), steps=1000).policy
    np.testing.assert_allclose(policy._core.normalizer.stats[:, 0], [1000, 100], rtol=0.05)


def test_agents_refuse_it_too():
    torch = pytest.importorskip("torch")
    from upslope.agents import ESAgent

    with pytest.raises(UsageError, match="momentum would do nothing"):
        ESAgent(torch.nn.Linear(1, 1), ES(momentum=0.9))
    assert ESAgent(torch.nn.Linear(1, 1), ES(max_staleness=1)).settings.max_staleness == 1


def test_help_has_two_lengths(capsys):
    from upslope.cli import main

    texts = []
    for flag in ("--help", "--help-all"):
        with pytest.raises(SystemExit, match="0"):
            main(["train", "dqn", flag])
        texts.append(" ".join(capsys.readouterr().out.split()))
    flags = [f"--{name.replace('_', '-')} " for name in DQN.names()]
    assert all(flag in texts[1] or flag.replace(" ", ",") in texts[1] for flag in flags)
    assert 0 < sum(flag in texts[0] for flag in flags) < 8
    assert "The preset chooses every setting that you leave out" in texts[0]


def test_a_file_overrides_an_object_and_flags_override_both():
    run(Aim, "ppo", n_steps=32, out="a")
    assert resolved("x", PPO(n_steps=8), {"config": "a/config.toml"}).settings.n_steps == 32
    assert resolved("x", PPO(n_steps=8), {"config": "a/config.toml", "n_steps": 4}).settings.n_steps == 4


@pytest.mark.slow
def test_the_defaults_of_complete_settings_yield_to_an_init_policy():
    start = run(Aim, "ppo", hidden=[7], log_std_init=-3, learning_rate=0).policy
    again = run(Aim, upslope.preset("Untuned-v0", "ppo"), init=start, learning_rate=0)
    assert (again.settings.hidden, again.policy._core.heads.log_std) == ((7,), [-3])


def test_a_search_with_a_bad_model_begins_no_folder():
    with pytest.raises(UsageError):
        upslope.tune(Aim, "ppo", model=lambda *spaces: None, out="s")
    assert not Path("s").exists()
