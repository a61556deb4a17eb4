"""What a run says when it ends."""

from __future__ import annotations

import math
import textwrap

from upslope.evaluation.stats import of_episodes
from upslope.formatting import format_duration, format_number
from upslope.policy.policy import core_of
from upslope.settings.off_policy import OffPolicySettings
from upslope.training.run import Run

STOP_REASONS = {
    "steps": "Finished",
    "target_return": "Reached the target return",
    "max_seconds": "Ran out of time",
    "callback": "Stopped by on_iteration",
    "interrupted": "Interrupted",
    "terminated": "Terminated",
    "diverged": "Diverged",
}


def headline(run: Run) -> str:
    return f"{STOP_REASONS[run.stop_reason or 'steps']} after {run.steps:,} steps in {format_duration(run.seconds)}"


def summary(run: Run, advice: str | None) -> str:
    metrics, seconds = run.metrics, max(run.seconds, 1e-9)
    phases = ", ".join(f"{name} {metrics[f'{name}_seconds'] / seconds:.0%}" for name in ("collect", "update", "eval"))
    lines = [headline(run), f"  speed    {metrics['steps_per_second']:,.0f} steps/s ({phases})"]
    if isinstance(run.settings, OffPolicySettings) and (
        spent := int(metrics.get("eval_steps", 0))
    ):  # whose steps are expensive
        lines.append(f"  spent    {run.steps + spent:,} steps in all, {spent:,} of them in evaluation")
    if result := run.evaluation:
        lines.append(f"  return   {of_episodes(result.returns)}")
        sampled = metrics.get("episode_return", -math.inf) if core_of(run.policy).samples else -math.inf
        if sampled > result.mean_return + max(result.std_return / 2, abs(result.mean_return) / 4):
            lines.append(
                f"  sampled  {format_number(sampled)} in training: greedy play may be stuck, so try eval --sample"
            )
        if result.success_rate is not None:
            lines.append(f"  success  {result.success_rate:.0%}")
        if run.best_return is not None and run.best_return > result.mean_return + result.std_return:
            at = max((row["steps"] for row in run.history if row.get("eval_return") == run.best_return), default=None)
            lines.append(f"  best     {format_number(run.best_return)}" + (f", at step {at:,.0f}" if at else ""))
    if run.out:
        lines.append(f"  saved    {run.out}")
    if advice:
        lines.append(textwrap.fill(advice, 100, break_on_hyphens=False))
    return "\n".join(lines)
