"""Judging a script that reports no test score.

The best of several runs on a seed owes some of its score to luck, and the arm with more runs has more luck.
So the verdict is tested again, with runs that their own scores did not choose.
"""

import collections
import math
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from jbench._backends.protocol import Trial
from jbench._backends.script.agreement import RunScores
from jbench._runs.table import ResultWarning
from jbench._spec.signature import identity_of, without_lr
from jbench._stats.paired import BETTER, WORSE, judge

Tried = Sequence[tuple[Trial, RunScores]]


def warning(tested: Sequence[Tried], tried: Sequence[Tried], direction: str) -> ResultWarning:
    """From the baseline's and the idea's chosen runs, and all their runs. A loser keeps its luck."""
    chosen = [_scores(result for _, result in arm) for arm in tested]
    unbiased = [_chosen_by_other_seeds(*arm) for arm in zip(tested, tried, strict=True)]
    verdict = judge(chosen[0], chosen[1], direction).verdict
    baseline = chosen[0] if verdict == BETTER else unbiased[0]
    idea = chosen[1] if verdict == WORSE else unbiased[1]
    start = "The script reports no test score, so these are validation scores, which flatter a tuned arm."
    if judge(baseline, idea, direction).verdict == verdict:
        return ResultWarning(
            "no_test_score",
            f"{start} The verdict also holds for runs that their own scores did not choose, but the effect "
            "may be smaller on new data.",
        )
    return ResultWarning(
        "no_test_score",
        f"{start} The verdict does not hold for runs that their own scores did not choose. Report a test "
        "score, or run each arm at one configuration on new seeds.",
        True,
    )


def _chosen_by_other_seeds(tested: Tried, tried: Tried) -> np.ndarray:
    """On each seed, the score of the run that is nearest to what the other seeds chose."""
    by_seed = collections.defaultdict(list)
    for trial, result in tried:
        by_seed[trial.seed].append((trial, result))
    votes = collections.Counter(_setting(trial) for trial, _ in tested)
    log_lrs = np.array([_log_lr(trial) for trial, _ in tested])
    found = []
    for index, (chosen, _) in enumerate(tested):
        usual = np.median(np.delete(log_lrs, index)) if len(tested) > 1 else log_lrs[0]
        votes[_setting(chosen)] -= 1
        runs = by_seed[chosen.seed]
        distances = [(-votes[_setting(trial)], abs(_log_lr(trial) - usual)) for trial, _ in runs]
        found.append(runs[distances.index(min(distances))][1])
        votes[_setting(chosen)] += 1
    return _scores(found)


def _setting(trial: Trial) -> Hashable:
    return identity_of(without_lr(trial.config))


def _log_lr(trial: Trial) -> float:
    return math.log(trial.config["lr"])


def _scores(results: Iterable[RunScores]) -> np.ndarray:
    return np.array([result["val"] for result in results], float)
