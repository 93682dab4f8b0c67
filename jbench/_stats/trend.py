"""Whether a gain lasts up a ladder of sizes, by its compute multiplier.

The multiplier says how many times its compute the baseline needs to match the idea. Near a rung, the
baseline's error above the floor is taken to fall as a power of compute (Hoffmann et al. 2022). The exponent
comes from that rung and its neighbour on the ladder. Intervals come from a jackknife over the seeds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jbench._stats.paired import ALPHA, BETTER, NO_WIN, WORSE, Interval, judge
from jbench._stats.rows import SharedRows

GROWS, HOLDS, FADES = "grows", "holds", "fades"
REVERSES, NO_GAIN, UNDECIDED = "reverses", "no gain", "undecided"
_BASELINE, _IDEA = 0, 1
_GAPS = np.geomspace(0.01, 1000, 2000)  # to try, below the baseline's least error, in units of its range
_FURTHEST = 200  # a logarithm beyond which a factor would overflow
_DIGITS = 6  # any further ones are rounding


class Rung(NamedTuple):
    """Errors by seed, where lower is better.

    Attributes:
        compute: Of the baseline's run, in any unit that all rungs share.
        floor: The least possible error, if it is known.
        neighbour: The baseline's errors on this rung's task at `neighbour_compute`, or NaN if it has none.
        shared_rows: How the seeds share test rows, if they are known to.
    """

    compute: float
    floor: float | None
    baseline: np.ndarray
    idea: np.ndarray
    neighbour_compute: float
    neighbour: np.ndarray
    shared_rows: SharedRows | None = None


class Estimate(NamedTuple):
    """A figure, its 95% interval, and the p-value of its being 0."""

    value: float
    ci95: Interval | None
    p_value: float


class Trend(NamedTuple):
    """What the rungs show together.

    Attributes:
        multipliers: Their logarithms by rung. There are none unless the baseline clearly gains from compute.
        change: The top rung's less the lowest rung's. Without multipliers, it is that of the idea's gain in
            the logarithm of the error above the floor.
        has_floor: Whether the floor is known, or could be fitted.
    """

    multipliers: Sequence[Estimate]
    change: Estimate
    has_floor: bool

    @property
    def direction(self) -> int:
        """1 if the idea clearly gains on the baseline up the ladder, -1 if it clearly falls back, else 0."""
        return int(np.sign(self.change.value)) if self.change.p_value < ALPHA else 0


def word(trend: Trend | None, verdicts: Sequence[str]) -> str:
    """From the rungs' verdicts, lowest first."""
    *lower, top = verdicts
    if top != NO_WIN and (WORSE if top == BETTER else BETTER) in lower:
        return REVERSES
    if BETTER not in verdicts:
        return NO_GAIN
    if trend is None:
        return UNDECIDED
    if trend.direction < 0:
        # Above a floor that is unknown, even a gain of constant worth is an ever smaller share.
        return FADES if trend.has_floor or top != BETTER else UNDECIDED
    if top != BETTER:
        return UNDECIDED
    return GROWS if trend.direction > 0 else HOLDS


def of(rungs: Sequence[Rung]) -> Trend | None:
    """None if a run diverged, or an arm is not above the floor."""
    computes = np.array([rung.compute for rung in rungs])
    steps = np.log([rung.neighbour_compute for rung in rungs]) - np.log(computes)
    is_known = all(rung.floor is not None for rung in rungs)
    is_one_task = all(
        np.array_equal(rung.neighbour, rungs[abs(i - 1)].baseline) for i, rung in enumerate(rungs)
    )
    is_fitted = not is_known and is_one_task and len(rungs) > 2

    def log_errors(means: np.ndarray) -> np.ndarray:
        floors = np.array([[rung.floor or 0.0] for rung in rungs])
        return np.log(means - (_fitted_floor(computes, means) if is_fitted else floors)).T

    def gains(means: np.ndarray) -> np.ndarray:
        baseline, idea, _ = log_errors(means)
        return baseline - idea

    def exponents(means: np.ndarray) -> np.ndarray:
        baseline, _, neighbour = log_errors(means)
        return (baseline - neighbour) / steps

    def multipliers(means: np.ndarray) -> np.ndarray:
        return gains(means) / exponents(means)

    gains_from_compute = all(found.ci95 and found.ci95[0] > 0 for found in _jackknife(exponents, rungs))
    worth = multipliers if gains_from_compute else gains
    [change] = _jackknife(lambda means: np.diff(worth(means)[[0, -1]]), rungs)
    by_rung = _jackknife(multipliers, rungs) if gains_from_compute else []
    return Trend(by_rung, change, is_known or is_fitted) if change.ci95 else None


def as_factor(logarithm: Estimate) -> Estimate:
    value, *ends = np.exp(np.clip([logarithm.value, *(logarithm.ci95 or ())], -_FURTHEST, _FURTHEST)).tolist()
    return Estimate(value, (ends[0], ends[1]) if ends else None, logarithm.p_value)


def slopes(sizes: Sequence[float], rungs: Sequence[Rung]) -> list[Estimate]:
    """The baseline's and the idea's, of log error against log size."""
    centred = np.log(sizes) - np.log(sizes).mean()
    return _jackknife(lambda means: centred @ np.log(means[:, : _IDEA + 1]) / (centred @ centred), rungs)


@np.errstate(all="ignore")
def _jackknife(figures: Callable[[np.ndarray], np.ndarray], rungs: Sequence[Rung]) -> list[Estimate]:
    """Of figures that follow from the mean errors, rungs × (baseline, idea, neighbour).

    Each seed's influence on a figure stands for its value, and goes through the test of any verdict.
    """
    errors = np.array([[rung.baseline, rung.idea, rung.neighbour] for rung in rungs])
    n, means = errors.shape[-1], errors.mean(axis=-1)
    values = figures(means)
    left_out = np.array([figures((n * means - errors[..., seed]) / (n - 1)) for seed in range(n)])
    by_seed = (values + (n - 1) * (left_out.mean(axis=0) - left_out)).round(_DIGITS).T
    from_rows = np.zeros_like(values)  # at most the sum of each rung's part
    for index, rung in enumerate(rungs):
        if rung.shared_rows and rung.shared_rows.row_sd:
            shifted = means.copy()
            shifted[index, _IDEA] += rung.shared_rows.row_sd
            from_rows += np.abs(figures(shifted) - values)
    estimates, shared = [], rungs[0].shared_rows
    for value, samples, row_sd in zip(values.tolist(), by_seed, from_rows.tolist(), strict=True):
        rows = shared._replace(row_sd=row_sd) if shared and shared.row_sd else shared
        test = judge(np.zeros(n), samples, "higher", shared=rows)
        estimates.append(Estimate(value, test.ci95, test.p_value))
    return estimates


def _fitted_floor(computes: np.ndarray, means: np.ndarray) -> float:
    """The one above which the baseline's errors come nearest to a power of compute."""
    least, baseline = means.min(), means[:, _BASELINE]
    floors = least - _GAPS * np.ptp(baseline)
    if least > 0:
        floors = floors.clip(min=0)
    logs = np.log(baseline[:, None] - floors[None])
    logs -= logs.mean(axis=0)
    centred = np.log(computes) - np.log(computes).mean()
    straightness = (centred @ logs) ** 2 / (logs**2).sum(axis=0)
    return float(floors[straightness.argmax()])
