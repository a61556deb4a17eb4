"""What a run says as it starts, and when it ends."""

from __future__ import annotations

import logging
import textwrap
from dataclasses import replace

from upslope.envs.task import Task
from upslope.evaluation.against import verdict
from upslope.evaluation.requirements import explained
from upslope.evaluation.scoring import Comparison
from upslope.evaluation.stats import of_episodes
from upslope.formatting import format_duration, format_number
from upslope.interfaces import Needs
from upslope.policy.core import PolicyCore
from upslope.settings.disturbances import as_flags
from upslope.training.action_range import narrowed_ranges
from upslope.training.config import Config
from upslope.training.entities import in_words
from upslope.training.resolve import choose_engine, memory_for
from upslope.training.run import Run

log = logging.getLogger("upslope")

STOP_REASONS = {
    "steps": "Finished",
    "target_return": "Reached the target return",
    "max_seconds": "Ran out of time",
    "callback": "Stopped by on_iteration",
    "interrupted": "Interrupted",
    "terminated": "Terminated",
    "diverged": "Diverged",
}


def announce(config: Config, task: Task, policy: PolicyCore, resumed: bool) -> None:
    options = config.options
    log.info("%s on %s: %s steps, seed %d", config.settings.name.upper(), task.name, f"{options.steps:,}", options.seed)
    log.info(
        "  engine   %s (%s; %s weights)", config.engine, _engine_reason(config, policy), f"{policy.weights.size:,}"
    )
    if options.device == "cuda":
        log.info("  device   %s", policy.actor.weights.device)
    log.info("  backend  %s (%s)", task.backend, task.reason)
    log.info("  preset   %s", "as saved" if resumed else _preset(config, task))
    if flags := as_flags(replace(options, rate_limit=policy.rate_limit)):
        log.info("  under   %s", flags)
    if policy.entities:
        log.info("  entities %s", ("\n" + 11 * " ").join(in_words(policy, bool(memory_for(options)))))
    if config.preset == "tuned" and "observe_action" in config.from_preset and not resumed:
        log.info("  memory   frame_stack=%d observe_action=true", config.settings.frame_stack)
    for text in options.require or ():
        log.info("  require  %s", text)
    if narrowed := narrowed_ranges(policy.actions):
        log.info("  actions  narrowed to %s", narrowed)
    for coupling in config.couplings:
        log.info("  coupled  %s", coupling)


def _engine_reason(config: Config, policy: PolicyCore) -> str:
    if config.engine == "torch":
        return choose_engine(config.options, config.network)[1] or "as asked"
    settings, shape = config.settings, "-".join(map(str, config.settings.hidden))
    kind = "Deep Sets network" if policy.entities else "MLP"
    words = f"a {shape} {settings.activation} {kind}" if shape else "a linear policy"
    return words + (f" after a GRU of {width}" if (width := settings.memory()["recurrent"]) else "")


def _preset(config: Config, task: Task) -> str:
    if config.preset != "automatic":
        return task.name if config.preset else "none: the defaults, or complete settings"
    stored, _ = config.storable()
    values = [f"{name}={stored[name]}".replace(" ", "").lower() for name in config.from_preset]
    return ("\n" + 11 * " ").join(textwrap.wrap(f"automatic: {', '.join(values)}", 89, break_on_hyphens=False))


def headline(run: Run) -> str:
    return f"{STOP_REASONS[run.stop_reason or 'steps']} after {run.steps:,} steps in {format_duration(run.seconds)}"


def summary(run: Run, needs: Needs) -> str:
    metrics, seconds = run.metrics, max(run.seconds, 1e-9)
    phases = ", ".join(f"{name} {metrics[f'{name}_seconds'] / seconds:.0%}" for name in ("collect", "update", "eval"))
    lines = [headline(run), f"  speed    {metrics['steps_per_second']:,.0f} steps/s ({phases})"]
    if needs.sample_efficient and (spent := int(metrics.get("eval_steps", 0))):
        lines.append(f"  spent    {run.steps + spent:,} steps in all, {spent:,} of them in evaluation")
    if run.certificate_seconds and run.evaluation:
        lines.append(f"  tested   in {format_duration(run.certificate_seconds)} more, on the Python simulator")
    if result := run.evaluation:
        lines.append(f"  return   {of_episodes(result.returns)}")
        if result.success_rate is not None:
            lines.append(f"  success  {result.success_rate:.0%}")
        if result.action_travel is not None:
            lines.append(f"  travel   {format_number(result.action_travel)} action ranges an episode")
        if (step := run.policy.origin.steps) != run.steps:
            lines.append(f"  policy   the best, from step {step:,}")
        elif run.best_return is not None and run.best_return > result.mean_return:
            step = run.best_policy.origin.steps
            lines.append(f"  best     {format_number(run.best_return)}, from step {step:,}, but not clearly ahead")
    if run.out:
        lines.append(f"  saved    {run.out}")
    said = [explained(each) for each in result.requirements] if result else []
    said += [verdict(result)] if isinstance(result, Comparison) else []
    return "\n".join(lines + [textwrap.fill(text, 100, break_on_hyphens=False) for text in said + run.diagnosis])
