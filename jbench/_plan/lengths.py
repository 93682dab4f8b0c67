"""A later stage: the baseline at other lengths, which says what an effect is worth in training."""

from collections.abc import Sequence

import numpy as np

from jbench._backends.protocol import Tested, TrackBackend
from jbench._runs.table import OtherLengths, PairedRuns

_SHORTER, _LONGER = (0.5, 0.25), (1.5, 3)  # times the baseline's steps
MOST_LENGTHS = len(_SHORTER) + len(_LONGER)


def other_lengths(backend: TrackBackend, runs: PairedRuns, baseline: Tested) -> OtherLengths | None:
    """Train the baseline for shorter or for longer, at each seed's rate, until that brackets the idea."""
    work, budget, ends = runs.baseline.details.work, runs.task.budget, runs.test.ci95
    steps = work.n_steps if work else 0
    if not budget.fresh_data or steps != budget.steps or ends is None:
        return None
    gains = [-runs.task.sign * end for end in ends]
    sides: dict[str, Sequence[float]] = {}
    if min(gains) < 0:
        sides["low"] = _SHORTER
    if max(gains) > 0:
        sides["high"] = _LONGER
    scores, lengths = {steps: runs.baseline.scores.tolist()}, None
    for end, factors in sides.items():
        for factor in factors:
            length = max(1, round(factor * steps))
            found = backend.test_at_length(baseline.trials, length)
            if not np.isfinite(found).all():
                break
            scores[length] = found.tolist()
            lengths = OtherLengths(sorted(scores), [scores[tried] for tried in sorted(scores)])
            if getattr(lengths.equivalent_to(runs), end) is not None:
                break
    return lengths
