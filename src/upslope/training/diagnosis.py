"""What is wrong with a run's policy, that its return alone would not show."""

from __future__ import annotations

import contextlib
import statistics

import numpy as np

from upslope.envs.checks.findings import Findings
from upslope.envs.multi_agent.zero_sum import rewards_cancel
from upslope.evaluation import stats
from upslope.evaluation.behaviour import WatchedEnvs, constant_controls, play_constant
from upslope.evaluation.periodic import FEWEST
from upslope.evaluation.scoring import Evaluation, play
from upslope.formatting import format_number
from upslope.interfaces import SQUASHED, Array
from upslope.kernels import keys
from upslope.policy.core import PolicyCore
from upslope.spaces.entities import ZERO_ROWS
from upslope.training import learning_curve
from upslope.training.action_range import is_narrowed, narrowed_ranges
from upslope.training.recorder import Recorder

_SAME = 0.005  # of half its range, within which a continuous action counts as constant
_LEAST_STEPS = 10  # that show an action to be constant
_ONE_SERIES = (
    "The evaluation environment replays one episode, which helped to choose this policy, so its return there is too"
    " high. Measure it on other data, with eval --env-kwargs."
)
_ZERO_SUM = (
    "The agents' rewards cancel, as in a zero-sum game, so their mean return stays the same however well they play."
    " Judge the policy against a fixed opponent."
)


def diagnose(recorder: Recorder, watched: WatchedEnvs | None) -> list[str]:
    """`watched` saw the final evaluation, if there was one."""
    run, components, found = recorder.run, recorder.components, list[str | None]()
    if rewards_cancel(components.task):  # so no return says anything of the policy
        constant = _constant_action(recorder.selection.chosen, watched) if watched and watched.endings else None
        return [*filter(None, [constant]), _ZERO_SUM]
    if watched and watched.allowed_padding:
        found.append(f"The action mask allows options whose rows are all zeros. {ZERO_ROWS}")
    if run.require:
        return [text for text in found + _under_requirements(recorder, watched) if text]
    if recorder.selection.fell:
        found.append(_fall(recorder))
    if watched and watched.endings and (result := run.evaluation):
        policy = recorder.selection.chosen
        poor = _constant_action(policy, watched) or _no_better_than_constant(recorder, watched, result)
        found += [poor, _too_narrow(policy, watched, bool(poor)), _ends_on_purpose(recorder, watched, result)]
        found += [_below_training(recorder, result), _short_of_target(recorder, result)]
    if recorder.selection.one_series and (recorder.selection.fell or run.stop_reason == "target_return"):
        found.append(_ONE_SERIES)
    found += components.algorithm.remarks()
    if not recorder.selection.fell:
        evaluated = any("eval_return" in row for row in run.history)
        found.append(learning_curve.advice(run, recorder.history, components.config, evaluated))
    return [text for text in found if text]


def _under_requirements(recorder: Recorder, watched: WatchedEnvs | None) -> list[str | None]:
    """A return that falls, or that a constant action matches, may be the price of the limits."""
    result = recorder.run.evaluation
    found: list[str | None] = [*recorder.components.algorithm.remarks()]
    if not (watched and result):
        return [*found, "There was no final evaluation, so the requirements are not certified. Use eval --require."]
    if result.broken:
        found.append("Training did not bring it within its limits. If any policy can keep them, try more --steps.")
    if watched.endings:
        found += [_constant_action(recorder.selection.chosen, watched), _ends_on_purpose(recorder, watched, result)]
    return found


def _fall(recorder: Recorder) -> str:
    selection, step = recorder.selection, recorder.selection.best.origin.steps
    returns = (
        "{} against {}".format(*map(format_number, selection.contest[::-1])) if selection.contest else "it is stuck"
    )
    return (
        f"The last policy fell clearly below the best ({returns}), so the run gives the best: "
        f"{f'that of step {step:,}' if step else 'the one that it started from'}."
        f" To hold on to a gain, try {learning_curve.gentler(recorder.run)}."
    )


def _shown(policy: PolicyCore, control: Array) -> str:
    with np.printoptions(precision=3, threshold=8, suppress=True):
        return " ".join(str(policy.decode(control.copy())).split())


def _constant_action(policy: PolicyCore, watched: WatchedEnvs) -> str | None:
    (low, high), steps = watched.action_range(), sum(ending.length for ending in watched.endings)
    scale = np.where(np.arange(len(low)) < len(policy.actions.sizes), 0, policy.actions.mapping[1])
    # Bounds may be far wider than the useful range, so a small action that changes sign is still a response.
    if (
        steps < _LEAST_STEPS
        or not watched.obs_varied
        or (high - low > _SAME * np.minimum(scale, abs(high + low))).any()
    ):
        return None
    return (
        f"It always takes the same action, {_shown(policy, low)}, whatever it observes: in all {steps:,} steps that"
        " were watched. Unless that is the best there is, try more --steps, more exploration, or another algorithm."
    )


def _too_narrow(policy: PolicyCore, watched: WatchedEnvs, poor: bool) -> str | None:
    """A policy is `poor` if it is constant, or no better than a constant."""
    (offset, scale, low, high), (least, greatest) = policy.actions.mapping, watched.action_range()
    below = (least <= offset - 0.9 * scale) & (offset - scale > low)
    above = (greatest >= offset + 0.9 * scale) & (offset + scale < high)
    narrowed = is_narrowed(policy.actions)
    at_edge = policy.head == SQUASHED and ((below | above) & narrowed).any()
    if not (at_edge or (poor and narrowed.any())):
        return None
    edge = ". They reach its edge, which SAC cannot pass" if at_edge else ""
    ranges = narrowed_ranges(policy.actions)
    return f"Its actions were narrowed to {ranges}{edge}. If larger ones pay, pass --no-narrow-actions."


def _no_better_than_constant(recorder: Recorder, watched: WatchedEnvs, result: Evaluation) -> str | None:
    """Each constant plays the final episodes for as long as it keeps up, within one more evaluation's budget."""
    evaluator, policy = recorder.components.evaluator, recorder.selection.chosen
    if policy.masked or not watched.obs_varied or len(result.returns) < FEWEST or evaluator.task.vector:
        return None
    episodes = keys.spawn(keys.fold(evaluator.options.seed, keys.EVALUATION), len(result.returns)).tolist()
    controls, budget = constant_controls(policy.actions, watched.action_range()), evaluator.budget(recorder.run.steps)
    left, cap = max(budget, 2 * sum(result.lengths[:FEWEST]) * (not evaluator.share)), 10 * max(result.lengths)
    field: dict[int, list[float]] = {index: [] for index in range(len(controls))}
    while field and left > 0:
        # Each plays once, and from then on the one that is furthest ahead of the policy.
        index = max(field, key=lambda index: _lead(field[index], result) if field[index] else np.inf)
        returns, score, length = field[index], None, 0
        # No policy took this action, so the simulator may reject it, and what it then does is no finding.
        with contextlib.suppress(Exception), Findings(lambda finding: None), np.errstate(all="ignore"):
            score, length = play_constant(evaluator.envs, controls[index], episodes[len(returns)], cap)
        left, evaluator.spent = left - length, evaluator.spent + length
        returns += [] if score is None else [score]
        if score is None or _lead(returns, result) * len(returns) ** 0.5 < -2 * result.std_return - 1e-12:
            del field[index]
        elif len(returns) == len(episodes):
            break
        elif len(returns) >= FEWEST and min(stats.paired(result.returns[: len(returns)], returns).interval or [0]) > 0:
            del field[index]
    # Judged once, at the end: a verdict after each episode would sooner or later catch a run of luck.
    index, returns = max(field.items(), key=lambda item: len(item[1]), default=(0, []))
    if len(returns) < FEWEST:
        return None
    gap = stats.paired(result.returns[: len(returns)], returns)
    if gap.mean > 0 or max(gap.interval or [0]) > result.std_return / 4:
        return None
    ours, theirs = (format_number(statistics.fmean(x)) for x in (result.returns[: len(returns)], returns))
    return (
        f"It does no better than always taking the action {_shown(policy, controls[index])}: {ours} against"
        f" {theirs}, on the same {len(returns)} episodes. Try more --steps, or another algorithm."
    )


def _lead(returns: list[float], result: Evaluation) -> float:
    return statistics.fmean(returns) - statistics.fmean(result.returns[: len(returns)])


def _ends_on_purpose(recorder: Recorder, watched: WatchedEnvs, result: Evaluation) -> str | None:
    """A task with a goal also ends early under negative rewards, but there the last step is no worse than the rest."""
    endings = [ending for ending in watched.endings if ending.terminated]
    if (
        watched.highest_reward > 0
        or result.mean_return > 0
        or result.success_rate
        or len(endings) < 0.8 * len(watched.endings)
    ):
        return None
    length = statistics.fmean(ending.length for ending in endings)
    rows = [row["episode_length"] for row in recorder.run.history if "episode_length" in row]
    longest = max(rows, default=0)  # a time limit that no episode comes near says nothing
    failed = sum(ending.last_reward < 1.001 * ending.mean_reward < 0 for ending in endings)
    if not (length < 0.75 * longest and (failed > 0.8 * len(endings) or length < min(3, longest / 1.5))):
        return None
    return (
        f"It ends its episodes on purpose, after {format_number(length)} steps: no reward is positive, so stopping"
        " costs less than going on. Penalise the termination more, add a reward for each step survived, or"
        ' require a length, as in --require "length >= 500 in 99%".'
    )


def _below_training(recorder: Recorder, result: Evaluation) -> str | None:
    run, components, policy = recorder.run, recorder.components, recorder.selection.chosen
    options, task = components.config.options, components.task

    def far_above(score: float) -> bool:
        return score > result.mean_return + max(result.std_return / 2, abs(result.mean_return) / 4)

    if recorder.selection.fell or not far_above(trained := run.metrics.get("episode_return", -np.inf)):
        return None
    if options.holds_out:
        greedy = trained
        if task.copyable:  # which tells another environment from another way of acting
            with contextlib.suppress(Exception), contextlib.closing(task.open(1)) as envs:
                played = play(
                    policy, envs, task, keys.fold(options.seed, keys.EVALUATION), min(len(result.returns), FEWEST)
                )
                greedy, components.evaluator.spent = (
                    played.mean_return,
                    components.evaluator.spent + sum(played.lengths),
                )
        if far_above(greedy):
            return (
                f"It returns {format_number(greedy)} where it trained, but {format_number(result.mean_return)} in the"
                " evaluation environment. Unless that one is harder, it is overfitting: train on more varied data, or"
                " with a smaller --hidden."
            )
    if not policy.samples or options.env_schedule:
        return None
    return f"It returned {format_number(trained)} in training: greedy play may be stuck, so try eval --sample."


def _short_of_target(recorder: Recorder, result: Evaluation) -> str | None:
    target = recorder.components.config.options.target_return
    if recorder.run.stop_reason != "target_return" or target is None or result.mean_return >= target:
        return None
    return f"It met the target of {format_number(target)} on the episodes that stopped it, but not on the final ones."
