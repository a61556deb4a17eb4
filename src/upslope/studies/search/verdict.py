"""Whether a challenger is better than the preset: a paired t-test over seeds, looked at up to three times."""

from __future__ import annotations

import math
import statistics

from upslope.records.outcomes import Result, Verdict

# The seeds at each look, and the 97.5th percentile of Student's t for them. One look would take noise for a gain once
# in forty times; the three together do so about once in twenty (Pocock, 1977).
LOOKS = {6: 2.571, 12: 2.201, 18: 2.110}


def judge(challenger: list[Result], preset: list[Result], worst: float) -> Verdict:
    """The runs are paired by seed. One that failed counts as the worst return that was seen, here or as `worst`."""
    worst = min([worst, *(run.unseen for run in challenger + preset if run.unseen is not None)])
    ours, theirs = ([worst if run.unseen is None else run.unseen for run in side] for side in (challenger, preset))
    gaps = [a - b for a, b in zip(ours, theirs, strict=True)]
    gap, doubt = statistics.fmean(gaps), LOOKS[len(gaps)] * statistics.stdev(gaps) / math.sqrt(len(gaps))
    rescue = all(run.failure for run in preset) and not all(run.failure for run in challenger)
    means = statistics.fmean(ours), statistics.fmean(theirs)
    return Verdict(challenger[0].trial, len(gaps), *means, gap - doubt, gap + doubt, gap > doubt or rescue)


def is_final(verdict: Verdict) -> bool:
    """More seeds are worth their time only while the challenger is ahead, and not yet clearly."""
    return verdict.gain or verdict.mean_return <= verdict.preset_return
