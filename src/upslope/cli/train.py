"""`upslope train`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from upslope.cli.new_folder import new_folder
from upslope.cli.outcome import EXIT_CODES, Outcome, conclude, exit_code, suggest, ways_to_look
from upslope.evaluation import stats
from upslope.quoting import quote_path
from upslope.search import best_seed
from upslope.search.seeds import execute_seeds
from upslope.training import launch
from upslope.training.request import Request, read_request


def run(algorithm: str, env: str, seeds: str | None = None, **flags: Any) -> Outcome:
    request = read_request(env, algorithm, flags)
    if request.options.out is not None or request.options.resume:
        return _train(request, seeds)
    with new_folder(algorithm, env) as out:
        return _train(request.with_options(out=str(out)), seeds)


def _train(request: Request, seeds: str | None) -> Outcome:
    if seeds is None:
        return conclude(launch.execute(request, progress=True))

    runs, out = execute_seeds(request, seeds, progress=True), str(request.options.out)
    winner = best_seed.named_in(Path(out))
    won = [run for run in runs if run.out and run.out.name == f"seed-{winner}"]
    suggest(f"report {quote_path(out)}", *(ways_to_look(quote_path(out), run.require, run.evaluation) for run in won))
    scores = [run.mean_return for run in runs if run.mean_return is not None]
    interval = stats.interval(scores, trimmed=True).tolist() if len(set(scores)) > 1 else None
    data = {"iqm": stats.iqm(scores) if scores else None, "interval": interval, "winner": winner, "out": out}
    codes = [exit_code(run) for run in runs]
    if won and all(run.stop_reason not in EXIT_CODES for run in runs):  # its certificate is what counts
        codes = [exit_code(run) for run in won]
    return Outcome(data | {"runs": [run.summary() for run in runs]}, code=max(codes, default=0 if runs else 130))
