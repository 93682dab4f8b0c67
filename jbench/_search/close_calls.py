"""Whether further tuning of an arm could change a verdict, as far as validation scores show it."""

import math

import numpy as np

from jbench._search.runs import RateSearch
from jbench._stats.power import t_factor

MARGIN_OF_SAFETY = 1.5  # times a possible gain, since that is measured with noise
# In standard errors of the difference between the arms:
_PROMISING = 1.3  # a difference that better tuning may well make significant
_SMALL_GAIN = 1  # a possible gain that is not worth a refinement even then
_LARGE_GAIN = 20  # one that is worth it in any close call
_SAME_METHOD = 0.01  # of the noise of a run: arms that never differ by more compute the same


def is_worth_refining(search: RateSearch, deficits: np.ndarray, is_pooled: bool) -> bool:
    """An arm is left alone if it is clearly ahead, or too far behind to catch up.

    Args:
        deficits: By seed, its validation error less the other arm's.
        is_pooled: Whether a study will use the effect, even if that is too small for a verdict.
    """
    deficits = deficits[np.isfinite(deficits)]
    if len(deficits) < 2 or np.abs(deficits).max() <= _SAME_METHOD * search.curve().noise:
        return False
    deficit, error = deficits.mean(), deficits.std(ddof=1) / math.sqrt(len(deficits))
    significant = t_factor(len(deficits)) * error
    is_promising = is_pooled or abs(deficit) > _PROMISING * error
    worthwhile = (_SMALL_GAIN if is_promising else _LARGE_GAIN) * error
    gain = MARGIN_OF_SAFETY * search.possible_gain().bound
    return bool(gain > worthwhile and -significant < deficit < significant + gain)
