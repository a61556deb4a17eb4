"""What each command does."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from upslope.cli import check as checking
from upslope.cli import compare
from upslope.cli.new_folder import new_folder
from upslope.cli.quoting import quote, quote_json
from upslope.console import log_to_stderr
from upslope.envs.checks import env_checker
from upslope.errors import require
from upslope.evaluation import evaluate as evaluation
from upslope.evaluation import stats
from upslope.evaluation.controllers import open_policy
from upslope.imitation import run as imitation
from upslope.search.seeds import execute_seeds
from upslope.settings.fields import integer, optional, read_as
from upslope.settings.options import EnvOptions
from upslope.training import config, launch
from upslope.training.resume import stored_config
from upslope.training.run import Run

_EXIT_CODES = {"diverged": 1, "interrupted": 130, "terminated": 143}


class Outcome(NamedTuple):
    data: dict[str, Any]  # printed with --json
    text: str = ""  # printed without
    code: int = 0


def check(env: str, max_episode_steps: str | None = None, **flags: Any) -> Outcome:
    options, limit = EnvOptions(**flags), read_as("max_episode_steps", optional(integer(1)), max_episode_steps)
    found = env_checker.check(env, options, limit)
    shown = env, found, checking.train_command(env, options, limit, found)
    return Outcome(checking.as_data(*shown), checking.as_text(*shown), 1 if found.findings else 0)


def train(algorithm: str, env: str, seeds: str | None = None, **flags: Any) -> Outcome:
    chosen = config.resolve(env, algorithm, flags)
    if chosen.options.out is not None or chosen.options.resume:
        return _train(chosen, seeds)
    with new_folder(algorithm, env) as out:
        return _train(chosen.with_options(out=str(out)), seeds)


def _train(chosen: config.Config, seeds: str | None) -> Outcome:
    if seeds is None:
        return _conclude(launch.execute(chosen, progress=True))

    runs, out = execute_seeds(chosen, seeds, progress=True), str(chosen.options.out)
    _suggest(f"report {_word(out)}")
    scores = [run.mean_return for run in runs if run.mean_return is not None]
    interval = stats.interval(scores, stats.iqm).tolist() if len(set(scores)) > 1 else None
    data = {"iqm": stats.iqm(scores) if scores else None, "interval": interval, "out": out}
    return Outcome(data | {"runs": [run.summary() for run in runs]}, code=max(map(_exit_code, runs), default=130))


def _exit_code(run: Run) -> int:
    return _EXIT_CODES.get(run.stop_reason or "", 0)


def _word(path: str) -> str:
    return quote(f"./{path}" if path.startswith("-") else path)


def _suggest(*commands: str) -> None:
    print("Next:", *(f"  upslope {command}" for command in commands), sep="\n", file=sys.stderr)


def tune(algorithm: str, env: str, **flags: Any) -> Outcome:
    require("optuna", "tune", "tune")
    from upslope.cli import searching

    study = searching.search(algorithm, env, flags)
    _suggest(*searching.next_commands(study, env, _word))
    return Outcome(study.summary(), code=_EXIT_CODES.get(study.stop_reason, 0))


def resume(out: str, **flags: Any) -> Outcome:
    return _conclude(launch.execute(stored_config(Path(out), None, flags), progress=True))


def _conclude(run: Run) -> Outcome:
    out = _word(str(run.out))
    commands = [f"eval {out}", f"report {out}", f"export {out} policy.onnx"]
    if run.stop_reason in ("interrupted", "terminated", "max_seconds"):
        commands.append(f"resume {out}")
    _suggest(*commands)
    return Outcome(run.summary(), code=_exit_code(run))


def imitate(teacher: str, env: str, **flags: Any) -> Outcome:
    with contextlib.nullcontext(flags["out"]) if "out" in flags else new_folder("imitate", env) as out:
        run = imitation.imitate(teacher, env, progress=True, **flags | {"out": out})
    folder, again = _word(str(out)), ""
    again += f" --env-kwargs {quote_json(run.policy.origin.env_kwargs)}" if "env_kwargs" in flags else ""
    again += f" --wrapper {' '.join(map(quote, flags['wrapper']))}" if "wrapper" in flags else ""
    again += f" --max-episode-steps {limit}" if (limit := run.settings.max_episode_steps) else ""
    _suggest(f"train ppo {quote(env)} --init {folder}{again}", f"eval {folder} --record episode.html")
    figures = {name: run.metrics.get(name) for name in ("teacher_return", "held_out_error")}
    return Outcome(run.summary() | figures)


def evaluate(policy: str, **flags: Any) -> Outcome:
    with log_to_stderr():
        result = evaluation.evaluate(policy, **flags)
    lines = [compare.as_text(result)]
    lines += [f"VideoEnvs the first episode in {flags['video']}"] if "video" in flags else []
    lines += [f"Recorded in {flags['record']}"] if "record" in flags else []
    return Outcome(compare.as_data(result), "\n".join(lines))


def export(policy: str, path: str, masks: bool | None = None, model: str | None = None) -> Outcome:
    with log_to_stderr():
        made = open_policy(policy, model)[0].export(path, masks=masks)
    if "header" not in made:
        ports = "".join(f"\n  {side:8} {', '.join(made[side])}" for side in made)
        return Outcome({"path": path, **made}, f"Wrote {path}, and checked it against onnxruntime.{ports}")
    checked = f", and checked them against predict with {made['compiler']}" if made["compiler"] else ""
    state = f", and {made['state']:,} for each state" if made["state"] else ""
    lines = [
        f"Wrote {path} and {made['header']}{checked}.",
        f"  call     {made['function']}",
        f"  flash    about {made['flash']:,} bytes",
        f"  RAM      about {made['stack']:,} bytes of stack{state}",
    ]
    return Outcome({"path": path, **made}, "\n".join(lines))


def report(folders: list[str], out: str | None = None) -> Outcome:
    for module in ("matplotlib", "jinja2"):
        require(module, "a report", "report")
    from upslope.reports import page

    path = Path(out or Path(folders[0] if len(folders) == 1 else "", "report.html"))
    count = page.write(folders, path)
    return Outcome({"path": str(path), "runs": count}, f"Wrote {path} ({count} run{'s' * (count != 1)}).")


COMMANDS: dict[str, Callable[..., Outcome]] = {
    "check": check,
    "train": train,
    "tune": tune,
    "resume": resume,
    "imitate": imitate,
    "eval": evaluate,
    "export": export,
    "report": report,
}
