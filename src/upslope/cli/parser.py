"""The command line's commands and their flags."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

from upslope.cli.argparsing import Parser
from upslope.registry import ALGORITHMS, settings_class
from upslope.settings import imitation
from upslope.settings.options import EnvOptions, Options
from upslope.settings.search import RULE_OPTIONS, UNFIT, SearchOptions, is_rule
from upslope.settings.solve import RUN_OPTIONS, SolveOptions

_ENV = "a Gymnasium id, module:Id-v0, or file.py:callable"
_POLICY = "a policy file, or a run folder"
_LIMIT = "a time limit to replace the environment's"
_JSON = "print the result on stdout as one JSON object"

# What a run's options mean in a search, where that is something else.
_IN_A_SEARCH = {
    "steps": "environment steps in each trial (default: as in train)",
    "seed": "with --trials, the same seed gives the same winner (default: 0)",
    "out": "the search's folder; by default under runs/, where the same command finds it again",
    "eval_env": "score the trials on this environment instead",
    "eval_every": "steps between the evaluations that feed the plateau rule",
    "eval_episodes": "episodes that score a run (default: as many as are cheap, and at least 8)",
    "workers": "runs at a time, each in a process (default: one for each core)",
    "worker_timeout": "replace a worker that takes longer for one run (default: no limit)",
    "against": "your rule, or a policy, to compare the winner with",
}
_OF_A_RULE = {
    "search": "the parameters to tune, as in kp=4:25 ki=0:2 or mode=eco,boost",
    "trials": "sets of parameters to try (default: 40, and 40 more for each parameter)",
    "out": "the search's folder, in which the same command goes on after a stop (default: none)",
    "eval_episodes": "episodes that score a trial (default: about 2,000 steps of them)",
}
_IN_SOLVE = {
    "against": "your rule, as FILE.py:callable, or a policy: to start from, and to compare the winner with",
    "search": "tune these parameters of the rule first, as in kp=4:25 ki=0:2",
    "seed": "random seed (default: 0)",
    "out": "the race's folder, where a larger budget extends it; by default a new one under runs/",
    "eval_env": "report the winner on this environment instead; it has no part in choosing",
    "eval_episodes": "the most fresh episodes to report the winner on (default: 1,000)",
    "max_episode_steps": _LIMIT,
}
_IN_STRESS = {
    "vary": "move these attributes through their ranges, as in mass=0.3:6",
    "sensor_noise": "go up to this standard deviation: one for all, or one for each feature",
    "delay": "try these steps between an action and its effect",
    "require": "constraints to follow through the cases (default: the policy's own)",
}
RULE = "RULE"  # stands where an algorithm's name does


def with_rule_marked(words: Sequence[str]) -> list[str]:
    """argparse chooses a subcommand only by a fixed name."""
    words = list(words)
    return [words[0], RULE, *words[1:]] if words[:1] == ["tune"] and words[1:] and is_rule(words[1]) else words


def build() -> argparse.ArgumentParser:
    parser = Parser(
        prog="upslope",
        description="Reinforcement learning: train control policies for Gymnasium environments.",
        epilog="Try: upslope solve CartPole-v1 --seconds 10",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for add in (_check, _solve, _train, _tune, _resume, _imitate, _eval, _stress, _export, _report):
        add(commands)
    return parser


def _check(commands: Any) -> None:
    command = commands.add_parser(
        "check",
        help="try a new environment for a few seconds",
        usage="%(prog)s ENV [flags]",
        description="Play at random, and report what would spoil training. Exits with 1 if there are findings.",
    )
    command.add_argument("env", metavar="ENV", help=_ENV)
    command.add_fields(
        [field for field in EnvOptions.fields() if field.name in ("env_kwargs", "wrapper", "skip_check")]
    )
    command.add_argument("--max-episode-steps", metavar="N", help=_LIMIT)
    command.add_argument("--json", action="store_true", help=_JSON)


def _solve(commands: Any) -> None:
    command = commands.add_parser(
        "solve",
        help="find the best policy within a time budget",
        usage="%(prog)s ENV [--seconds S] [--against RULE] [flags]",
        description="Race several algorithms and settings on every core, and compare the winner with your rule.",
    )
    command.add_help_all()
    command.add_argument("env", metavar="ENV", help=_ENV)
    fields = [*SolveOptions.fields(), *(field for field in Options.fields() if field.name in RUN_OPTIONS)]
    command.add_fields(fields, **{name: text for name, text in _IN_A_SEARCH.items() if name != "steps"} | _IN_SOLVE)
    command.add_argument("--json", action="store_true", help=_JSON)


def _train(commands: Any) -> None:
    train = commands.add_parser("train", help="train a policy", epilog="upslope train ppo --help lists the flags.")
    algorithms = train.add_subparsers(dest="algorithm", required=True)
    for name in ALGORITHMS:
        kind = settings_class(name)
        command = algorithms.add_parser(
            name,
            help=kind.__doc__,
            description=f"{kind.__doc__} The preset chooses every setting that you leave out, and the run prints it.",
            usage="%(prog)s ENV [flags]",
            epilog="A schedule is linear:1e-3, linear:1e-3:1e-5, cosine:1e-3:1e-5 or piecewise:0=0.01,1e6=0.001.",
        )
        command.add_help_all()
        command.add_argument("env", metavar="ENV", help=_ENV)
        group = command.add_argument_group("the run")
        steps = f"environment steps to train for (default: a tuned preset's, or {Options.defaults()['steps']:,})"
        command.add_fields(Options.fields(), group, steps=steps)
        group.add_argument("--seeds", metavar="N", help="train N seeds in parallel, into one folder")
        group.add_argument(
            "--config", metavar="FILE", help="a .toml with flags as keys, such as n_steps = 32, or an RL Zoo .yml"
        )
        group.add_argument("--no-preset", action="store_true", help="start from the plain defaults, not the preset")
        group.add_argument("--json", action="store_true", help=_JSON)
        group = command.add_argument_group("settings (hyperparameters); each overrides the preset's")
        command.add_fields(kind.fields(stored=True), group, "with no preset")


def _tune(commands: Any) -> None:
    tune = commands.add_parser(
        "tune",
        help="search for better hyperparameters, or for your own rule's parameters",
        epilog="upslope tune ppo --help and upslope tune RULE --help list the flags.",
    )
    algorithms = tune.add_subparsers(dest="algorithm", required=True)
    for name in ALGORITHMS:
        kind = settings_class(name)
        command = algorithms.add_parser(
            name,
            help=kind.__doc__,
            description="Try settings around the preset, race the best, and test the winner on unseen seeds.",
            usage="%(prog)s ENV [flags]",
            epilog="A range is LOW:HIGH, on a log scale if positive, or A,B,C. A schedule keeps its shape.",
        )
        command.add_help_all()
        command.add_argument("env", metavar="ENV", help=_ENV)
        command.add_fields(SearchOptions.fields(), command.add_argument_group("the search"))
        group = command.add_argument_group("its runs")
        command.add_fields([field for field in Options.fields() if field.name not in UNFIT], group, **_IN_A_SEARCH)
        group.add_argument("--config", metavar="FILE.toml", help="flags of a run as keys, such as n_steps = 32")
        group.add_argument("--no-preset", action="store_true", help="start from the plain defaults, not the preset")
        group.add_argument("--json", action="store_true", help=_JSON)
        group = command.add_argument_group("settings; one that is given is held, and the preset chooses the rest")
        command.add_fields(kind.fields(stored=True), group, default=None)
    _tune_rule(algorithms)


def _tune_rule(algorithms: Any) -> None:
    command = algorithms.add_parser(
        RULE,
        help="Your own controller, as FILE.py:callable.",
        description="Tune your controller's parameters on shared episodes, and test the best on fresh ones.",
        usage="%(prog)s ENV --search NAME=RANGE ... [flags]",
        epilog="A range is LOW:HIGH, on a log scale if positive, or A,B,C.",
    )
    command.add_argument(
        "rule", metavar=RULE, help="a class such as PID(kp=1.0), or a function such as rule(obs, kp=1.0)"
    )
    command.add_argument("env", metavar="ENV", help=_ENV)
    fields = [*SearchOptions.fields(), *(field for field in Options.fields() if field.name in RULE_OPTIONS)]
    command.add_fields(fields, **_IN_A_SEARCH | _OF_A_RULE)
    command.add_argument("--max-episode-steps", metavar="N", help=_LIMIT)
    command.add_argument("--json", action="store_true", help=_JSON)


def _resume(commands: Any) -> None:
    command = commands.add_parser(
        "resume",
        help="continue a run",
        usage="%(prog)s DIR [flags]",
        description="Flags default to what the run had. A higher --steps extends it; its schedules keep their length.",
    )
    command.add_argument("out", metavar="DIR", help="the run folder")
    command.add_fields(Options.fields(on_resume="free"), default=None)
    command.add_argument("--json", action="store_true", help=_JSON)


def _imitate(commands: Any) -> None:
    command = commands.add_parser(
        "imitate",
        help="fit a policy to a rule, another policy or a log",
        usage="%(prog)s TEACHER ENV [flags]",
        description="Imitation learning. Then improve on the teacher with: upslope train ppo ENV --init DIR",
    )
    teacher = "FILE.py:callable, a policy file or run folder, or recorded episodes as .csv or .npz"
    command.add_argument("teacher", metavar="TEACHER", help=teacher)
    command.add_argument("env", metavar="ENV", help=_ENV)
    helps = {"steps": "times to ask the teacher", "eval_episodes": "episodes that student and teacher are compared on"}
    helps = {name: f"{text} (default: {imitation.DEFAULTS[name]})" for name, text in helps.items()}
    command.add_fields([field for field in Options.fields() if field.name in imitation.OPTIONS], **helps)
    command.add_fields([field for field in imitation.Imitation.fields() if field.name in imitation.SETTINGS])
    command.add_argument("--json", action="store_true", help=_JSON)


def _eval(commands: Any) -> None:
    command = commands.add_parser("eval", help="measure a policy or a rule", usage="%(prog)s POLICY [flags]")
    command.add_argument("policy", metavar="POLICY", help=f"{_POLICY}; a rule, as FILE.py:callable; or random")
    against = "others to play the same episodes"
    command.add_argument("--against", metavar="OTHER", nargs="+", action="extend", help=against)
    command.add_argument("--record", metavar="FILE", help="write every step as .csv or .npz, or draw them as .html")
    command.add_argument("--env", help=f"{_ENV} (default: the one it was trained on)")
    command.add_argument(
        "--episodes",
        metavar="N",
        help="episodes to play (default: 100; with --require, as many as a pilot finds are needed)",
    )
    command.add_argument("--seed", metavar="N", help="chooses the episodes (default: 0)")
    command.add_argument("--max-episode-steps", metavar="N", help=_LIMIT)
    command.add_fields(EnvOptions.fields())
    command.add_argument("--sample", action="store_true", help="draw actions as in training, not greedily")
    command.add_argument("--video", metavar="FILE", help="film the first episode into an .mp4 or .gif")
    command.add_argument("--json", action="store_true", help=_JSON)


def _stress(commands: Any) -> None:
    command = commands.add_parser(
        "stress",
        help="test a policy's robustness to delay, noise and other parameters",
        usage="%(prog)s POLICY [--against RULE] [flags]",
        description="Move one thing at a time from the nominal case. With no --vary, --sensor-noise or --delay, try two"
        " more steps of delay, noise in proportion to each feature's spread, and beyond each range that it trained on.",
    )
    command.add_argument("policy", metavar="POLICY", help=f"{_POLICY}; or a rule, as FILE.py:callable")
    against = "your rule, or others, to play the same episodes"
    command.add_argument("--against", metavar="OTHER", nargs="+", action="extend", help=against)
    command.add_argument("--out", metavar="FILE.html", help="default: stress.html, inside POLICY if that is a folder")
    command.add_argument("--env", help=f"{_ENV} (default: the one it was trained on)")
    command.add_argument("--episodes", metavar="N", help="episodes of each case (default: 100)")
    command.add_argument("--seed", metavar="N", help="chooses the episodes (default: 0)")
    command.add_argument("--max-episode-steps", metavar="N", help=_LIMIT)
    command.add_fields(EnvOptions.fields(), **_IN_STRESS)
    command.add_argument("--json", action="store_true", help=_JSON)


def _export(commands: Any) -> None:
    command = commands.add_parser("export", help="write a policy as an ONNX graph, as C, or as an FMU")
    command.add_argument("policy", metavar="POLICY", help=_POLICY)
    command.add_argument("path", metavar="FILE", help="NAME.onnx, NAME.fmu, or NAME.c, which comes with NAME.h")
    masks = "take an action mask (default: if it trained with masks)"
    command.add_argument("--masks", action=argparse.BooleanOptionalAction, help=masks)
    command.add_fields([field for field in EnvOptions.fields() if field.name == "model"])
    command.add_argument("--json", action="store_true", help=_JSON)


def _report(commands: Any) -> None:
    command = commands.add_parser("report", help="chart and compare runs on one HTML page")
    command.add_argument("folders", metavar="DIR", nargs="+", help="run folders, or folders that hold some")
    command.add_argument("--out", metavar="FILE.html", help="default: report.html, inside DIR if there is just one")
    command.add_argument("--json", action="store_true", help=_JSON)
