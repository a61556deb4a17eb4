"""Whether a challenger is better than the preset: a paired test over seeds, looked at up to three times."""

from __future__ import annotations

import statistics

import numpy as np

from upslope.search.results import TrialResult, Verdict

# The seeds at each look. One look would take noise for a gain once in forty times at most, and the three together do
# so about once in twenty (Pocock, 1977).
LOOKS = (6, 12, 18)


def interval(gaps: list[float]) -> tuple[float, float]:
    """The 95% interval that a test by flipping signs gives: the middle of the subsets' means (Hartigan, 1969).

    It is exact for few seeds, and unlike Student's is not blinded by a preset that now and then fails badly.
    """
    sums, counts = np.zeros(1), np.zeros(1)
    for gap in gaps:
        sums, counts = np.concatenate([sums, sums + gap]), np.concatenate([counts, counts + 1])
    tail = len(sums) // 40
    means = np.partition(sums[1:] / counts[1:], [tail - 1, -tail])
    return float(means[tail - 1]), float(means[-tail])


def judge(challenger: list[TrialResult], preset: list[TrialResult], worst: float) -> Verdict:
    """The runs are paired by seed. One that failed counts as the worst return that was seen, here or as `worst`."""
    worst = min([worst, *(run.unseen for run in challenger + preset if run.unseen is not None)])
    ours, theirs = ([worst if run.unseen is None else run.unseen for run in side] for side in (challenger, preset))
    low, high = interval([a - b for a, b in zip(ours, theirs, strict=True)])
    rescue = all(run.failure for run in preset) and not all(run.failure for run in challenger)
    means = statistics.fmean(ours), statistics.fmean(theirs)
    gain, kept = low > 0 or rescue, [0, 0]
    if any(run.violation for run in challenger + preset):  # keeping the requirements comes first
        kept = [sum(not (run.violation or run.failure) for run in side) for side in (challenger, preset)]
        gain = kept[0] > kept[1] or (gain and kept[0] == kept[1] > 0) or rescue
    return Verdict(challenger[0].trial, len(ours), *means, low, high, gain, *kept)


def is_final(verdict: Verdict) -> bool:
    """More seeds are worth their time only while the challenger is ahead, and not yet clearly."""
    return verdict.gain or verdict.kept < verdict.preset_kept or verdict.mean_return <= verdict.preset_return
