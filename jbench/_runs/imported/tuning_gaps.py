"""What better learning rates could still give a method, from its finished runs."""

import collections
import math
import statistics
from collections.abc import Hashable, Sequence

import numpy as np

from jbench._runs.imported.rows import ImportedRun
from jbench._runs.imported.trackers import UNFINISHED
from jbench._runs.tuning import Config, PossibleGain, lr_of
from jbench._spec.signature import identity_of, without_lr
from jbench._stats import tuning_curve
from jbench._stats.paired import rank
from jbench._stats.tuning_curve import Errors, TuningCurve


def of(
    runs: Sequence[ImportedRun], chosen: Sequence[Config], sign: int, is_by_seed: bool
) -> PossibleGain | None:
    """`chosen` has each sample's configuration."""
    if not all(map(lr_of, chosen)):
        return None
    runs = [run for run in runs if run.state != UNFINISHED and lr_of(run.config)]
    errors = np.nan_to_num(sign * _scores(runs), nan=math.inf, posinf=math.inf, neginf=math.inf).tolist()
    by_setting: dict[Hashable, dict[float, dict[Hashable, float]]] = collections.defaultdict(dict)
    for run, error in zip(runs, errors, strict=True):
        by_seed = by_setting[identity_of(without_lr(run.config))].setdefault(run.config["lr"], {})
        by_seed[(run.repeat, run.seed) if is_by_seed else run.row] = error
    commonest = statistics.mode(identity_of(without_lr(config)) for config in chosen)
    if len(by_setting[commonest]) < 3 and len(by_setting) > 1:  # the settings came with their own rates
        return PossibleGain.of(tuning_curve.pooled(list(by_setting.values())))
    curve, least_error = _curve(by_setting.pop(commonest))
    found = [PossibleGain.of(curve)]
    for other, error in map(_curve, by_setting.values()):
        found.append(PossibleGain.of_other_setting(other, error - least_error))
    return max(found, key=lambda possible_gain: possible_gain.bound)


def _scores(runs: Sequence[ImportedRun]) -> np.ndarray:
    """In the units of the test score, against which a gain is held. Validation may use another metric."""
    val, test = np.array([(run.val, run.test) for run in runs], float).T
    has_both = np.isfinite(val) & np.isfinite(test)
    if np.array_equal(has_both, np.isfinite(val)):
        return test
    if not has_both.any():
        return val
    by_spread = has_both.sum() > 2 and val[has_both].std() > 0
    units = [
        scores.std() if by_spread else np.abs(scores).mean() for scores in (val[has_both], test[has_both])
    ]
    return val * (units[1] / units[0] if all(units) else 1)


def _curve(errors: Errors) -> tuple[TuningCurve, float]:
    """With the mean error at its best learning rate, which is infinite if every run diverged."""
    ranks = {}
    for lr, by_seed in errors.items():
        n_diverged, mean = rank(np.array(list(by_seed.values())), "lower")
        ranks[lr] = n_diverged / len(by_seed), mean
    best = min(ranks, key=ranks.__getitem__)
    share_diverged, mean = ranks[best]
    return TuningCurve.of(errors, best), mean if share_diverged < 1 else math.inf
