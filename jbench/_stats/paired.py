"""The paired test behind every verdict."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import special

from jbench._stats import power, signflip
from jbench._stats.rows import SharedRows, spread
from jbench._support.alignment import require_aligned
from jbench._support.errors import InputError, is_number, one_of

ALPHA = 0.05
MIN_EFFECT = 1e-4
MAX_SEEDS = 10_000
BETTER, WORSE, NO_WIN = "idea better (significant)", "idea worse (significant)", "no significant win"
Interval = tuple[float, float]
_ROUNDING = 1e-4  # of the mean difference
_OF_SHARED_ROWS = ("shared_rows", "standard_error", "variance_from_rows")


@dataclasses.dataclass(frozen=True, repr=False)
class PairedTest:
    """The `comparison` of a report. Differences are idea minus baseline; what is undefined is None.

    docs/reference/statistics.md defines each field.
    """

    verdict: str
    system_worked: bool
    p_value: float
    n_pairs: int
    idea_wins: int
    ties: int
    baseline_diverged: int
    idea_diverged: int
    per_seed_diffs: list[float | None]
    win_probability: float
    win_probability_ci95: Interval
    test: str
    smallest_p: float
    min_effect: float
    alpha_share: float
    min_seeds: int = power.MIN_SEEDS
    equivalence: dict[str, Any] | None = None
    delta_mean: float | None = None
    delta_rel_pct: float | None = None
    ci95: Interval | None = None
    ci95_rel_pct: Interval | None = None
    sd_diff: float | None = None
    mde: float | None = None
    mde_rel_pct: float | None = None
    mde_80: float | None = None
    mde_80_rel_pct: float | None = None
    seeds_needed: int | None = None
    shared_rows: SharedRows | None = None
    standard_error: float | None = None
    variance_from_rows: float | None = None
    ratio_ci95: Interval | None = None
    non_inferior: bool | None = None

    @property
    def is_paired(self) -> bool:
        """False for runs from a table whose arms had different seeds."""
        return bool(self.per_seed_diffs)

    @property
    def equivalent(self) -> bool | None:
        """Whether the whole interval lies within the margin. None without a margin or an interval."""
        return self.equivalence["equivalent"] if self.equivalence else None

    @property
    def is_rounding(self) -> bool:
        """Whether the mean difference is too small to count, whatever its p-value."""
        return self.delta_rel_pct is not None and abs(self.delta_rel_pct) < 100 * self.min_effect

    @property
    def makes_a_claim(self) -> bool:
        """Whether it finds a winner, a tie, or that the idea is no worse than the margin."""
        return self.verdict != NO_WIN or bool(self.equivalent or self.non_inferior)

    @property
    def narrows_with_seeds(self) -> bool:
        """Whether more seeds would narrow the interval much. Where seeds share test rows, they may not."""
        if self.shared_rows is None:
            return True
        return self.variance_from_rows is not None and self.variance_from_rows <= 0.5

    @property
    def is_underpowered(self) -> bool:
        """Whether no outcome of these seeds, with their ties, could have been significant."""
        return self.smallest_p >= ALPHA

    def seeds_for(self, effect: float) -> int | None:
        """The seeds that find a difference of this size 80% of the time. None if no number is known to."""
        if self.shared_rows is None:
            return None if self.sd_diff is None else power.seeds_needed(effect, self.sd_diff)
        if not self.standard_error or self.mde_80 is None or self.variance_from_rows is None:
            return None
        left = min(abs(effect) / self.mde_80, 1e9) ** 2 - self.variance_from_rows
        needed = self.n_pairs * (1 - self.variance_from_rows) / left if left > 1e-9 else None
        return None if needed is None else max(power.MIN_SEEDS, math.ceil(needed))

    def to_dict(self) -> dict[str, Any]:
        found = {name: list(v) if type(v) is tuple else v for name, v in vars(self).items()}
        if self.shared_rows is None:
            return {name: value for name, value in found.items() if name not in _OF_SHARED_ROWS}
        return found | {"shared_rows": self.shared_rows._asdict()}

    def __repr__(self) -> str:
        return (
            f"PairedTest({self.verdict!r}, delta_mean={self.delta_mean}, p_value={self.p_value:.4g}, "
            f"idea_wins={self.idea_wins}/{self.n_pairs})"
        )


def paired_test(
    baseline: Any,
    idea: Any,
    *,
    direction: str = "lower",
    margin: float | None = None,
    min_effect: float = MIN_EFFECT,
) -> PairedTest:
    """Judge paired scores from anywhere, with the two-sided sign-flip test, or for 3 to 5 pairs a t-test.

    Args:
        baseline, idea: One score per seed, in the same order. NaN, infinity, None and masked mean diverged.
        direction: `"lower"` or `"higher"`, whichever is better.
        margin: Also test that the arms differ by no more than this fraction of the baseline's mean, and
            that the idea is no worse than that.
        min_effect: A mean difference below this fraction of the baseline's mean is rounding.

    Example:
        >>> jbench.paired_test([5, 6, 7, 5, 6, 7], [4, 4, 5, 3, 5, 6]).p_value
        0.03125
    """
    one_of("direction", direction, ("lower", "higher"))
    check_thresholds(margin, min_effect)
    require_aligned(baseline=baseline, idea=idea)
    first, second = _scores("baseline", baseline), _scores("idea", idea)
    if len(first) != len(second):
        raise InputError(f"Scores must be paired: the baseline has {len(first)} and the idea {len(second)}.")
    return judge(first, second, direction, margin, min_effect)


def check_thresholds(margin: Any, min_effect: Any) -> None:
    if margin is not None and not (is_number(margin) and 0 < margin <= 1):
        raise InputError(f"margin is a fraction of the baseline's mean, such as 0.05 for 5%; got {margin!r}.")
    if not (is_number(min_effect) and 0 <= min_effect < math.inf):
        raise InputError(f"min_effect is a fraction of the baseline's mean, 0 or more; got {min_effect!r}.")


def judge(
    baseline: np.ndarray,
    idea: np.ndarray,
    direction: str,
    margin: float | None = None,
    min_effect: float = MIN_EFFECT,
    alpha_share: float = 1.0,
    shared: SharedRows | None = None,
    min_seeds: int = power.MIN_SEEDS_OF_T_TEST,
) -> PairedTest:
    """`paired_test` on checked arrays.

    Args:
        alpha_share: The share of the 5% to spend; see `sequential`.
        min_seeds: The fewest that can give a verdict. Below 6, that takes a t-test.
    """
    n, good = len(baseline), -1.0 if direction == "lower" else 1.0
    baseline_ok, idea_ok = np.isfinite(baseline), np.isfinite(idea)
    both = baseline_ok & idea_ok
    with np.errstate(all="ignore"):
        diffs = np.where(both, idea - baseline, np.nan)
    signs = outcomes(baseline, idea, direction)
    wins, losses = int((signs > 0).sum()), int((signs < 0).sum())
    diverged = n - int(baseline_ok.sum()), n - int(idea_ok.sum())
    floor = signflip.smallest_p(n if both.all() else 0, wins + losses)
    if both.all():
        test = _name_of_test(n, shared, min_seeds)
        p, lead, figures = _mean_test(baseline, idea, ALPHA * alpha_share, min_effect, shared, min_seeds)
        lead, floor = lead * good, figures.pop("floor", floor)
    else:
        p = 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5))
        p, lead, figures, test = max(p, math.ulp(0.0)), wins - losses, {}, "sign, exact"
        if (lead > 0 and (diverged[1] > diverged[0] or diverged[0] == n)) or (
            lead < 0 and diverged[0] > diverged[1]
        ):
            lead = 0
    p = min(1.0, p / alpha_share)
    verdict = NO_WIN if p >= ALPHA or lead == 0 else BETTER if lead > 0 else WORSE
    ties = n - wins - losses
    figures |= margin_findings(figures, direction, margin)
    found = PairedTest(
        verdict=verdict,
        system_worked=verdict == BETTER,
        p_value=p,
        n_pairs=n,
        idea_wins=wins,
        ties=ties,
        baseline_diverged=diverged[0],
        idea_diverged=diverged[1],
        per_seed_diffs=[d if math.isfinite(d) else None for d in diffs.tolist()],
        win_probability=(wins + ties / 2) / n,
        win_probability_ci95=power.proportion_interval(wins + ties / 2, losses + ties / 2),
        test=test,
        smallest_p=min(1.0, floor / alpha_share),
        min_effect=float(min_effect),
        alpha_share=alpha_share,
        min_seeds=min_seeds,
        shared_rows=shared,
        **figures,
    )
    return dataclasses.replace(found, seeds_needed=found.seeds_for(found.delta_mean or 0.0))


def margin_findings(figures: dict[str, Any], direction: str, margin: float | None) -> dict[str, Any]:
    """Whether the intervals show the arms to be within the margin, and the idea no worse than it."""
    if margin is None:
        return {}
    relative, ratios = figures.get("ci95_rel_pct"), figures.get("ratio_ci95")
    within = None if relative is None else max(map(abs, relative)) <= 100 * margin
    changes = [ratio - 1 for ratio in ratios] if ratios else [end / 100 for end in relative or ()]
    cost = max((change if direction == "lower" else -change for change in changes), default=None)
    equivalence = {"margin": float(margin), "equivalent": within}
    return {"equivalence": equivalence, "non_inferior": None if cost is None else cost <= margin}


def outcomes(baseline: np.ndarray, idea: np.ndarray, direction: str) -> np.ndarray:
    """1 where the idea wins, -1 where it loses and 0 for a tie. A score that is not finite loses."""
    first, second = (
        np.where(np.isfinite(s), s if direction == "lower" else -s, np.inf) for s in (baseline, idea)
    )
    return (second < first).astype(int) - (second > first)


def mean_and_std(scores: np.ndarray) -> tuple[float | None, float | None]:
    """The mean and the population standard deviation, or None if any score is not finite."""
    if not np.isfinite(scores).all():
        return None, None
    scale = _unit(scores)
    return float(np.mean(scores / scale)) * scale, float(np.std(scores / scale)) * scale


def rank(scores: np.ndarray, direction: str) -> tuple[int, float]:
    """Smaller for better scores: the fewest diverged, and then the best mean."""
    finite = scores[np.isfinite(scores)]
    mean = float(finite.mean()) if len(finite) else 0.0
    return len(scores) - len(finite), mean if direction == "lower" else -mean


def outliers(diffs: np.ndarray) -> np.ndarray:
    """Each difference's distance from the median if that is over five robust standard deviations, else 0."""
    if len(diffs) < power.MIN_SEEDS or not np.isfinite(diffs).all():
        return np.zeros(len(diffs))
    deviations = diffs - np.median(diffs)
    typical = np.quantile(np.abs(deviations), 0.7) / 1.036  # 1 for a standard normal
    return np.where((np.abs(deviations) > 5 * typical) & (typical > 0), deviations, 0.0)


def _name_of_test(n: int, shared: SharedRows | None, min_seeds: int) -> str:
    if shared:
        return "t, over folds" if shared.folds else "t, over seeds and rows"
    if min_seeds <= n < power.MIN_SEEDS:
        return "t, over seeds"
    return "sign-flip, exact" if n <= signflip.MAX_EXACT else "sign-flip, sampled"


def _mean_test(
    baseline: np.ndarray,
    idea: np.ndarray,
    level: float,
    min_effect: float,
    shared: SharedRows | None,
    min_seeds: int,
) -> tuple[float, float, dict[str, Any]]:
    """The p-value, the mean difference (0 if it is rounding) and the effect's figures."""
    n, scale = len(baseline), max(_unit(baseline), _unit(idea))
    baseline, idea = baseline / scale, idea / scale
    diffs = idea - baseline
    delta, size = math.fsum(diffs) / n, abs(math.fsum(baseline) / n)
    sd = float(np.std(diffs, ddof=1)) if n > 1 else None
    extra: dict[str, Any] = {}
    is_positive = baseline.min() > 0 and idea.min() >= 0
    if _name_of_test(n, shared, min_seeds).startswith("sign-flip"):
        # Scores usually come from float32. The cap keeps a large common offset from hiding real differences.
        is_float32 = all((scores.astype(np.float32) == scores).all() for scores in (baseline, idea))
        cap = 1e-2 if is_float32 else 1e-4
        slack = np.minimum(2.0**-23 * (np.abs(baseline) + np.abs(idea)), cap * np.abs(diffs))
        p, interval = signflip.sign_flip(diffs, slack, level, np.ones(n))
        changes = signflip.sign_flip(diffs, slack, level, baseline)[1] if is_positive else None
        error, freedom = None if sd is None else sd / math.sqrt(n), n - 1.0
    else:
        rescaled = shared and shared._replace(row_sd=shared.row_sd and shared.row_sd / scale)
        error, freedom, samples, from_rows = spread(diffs, rescaled)
        p, interval, floor = _t_test(delta, error, freedom, samples, level, min_seeds)
        changes = _relative_changes(baseline, idea, rescaled, level, interval) if is_positive else None
        extra = {"floor": floor, "variance_from_rows": from_rows}
        extra["standard_error"] = error * scale if math.isfinite(error * scale) else None
    if changes and math.isfinite(changes[1]):
        extra["ratio_ci95"] = max(0.0, 1 + changes[0]), 1 + changes[1]

    def scaled(value: Any, factor: float) -> Any:
        if isinstance(value, tuple):
            ends = tuple(scaled(end, factor) for end in value)
            return None if None in ends else ends
        return value * factor + 0.0 if value is not None and math.isfinite(value * factor) else None

    figures: dict[str, Any] = {"delta": delta, "ci95": interval}
    if error is not None:
        figures |= {
            "mde": power.t_factor(freedom + 1) * error,
            "mde_80": power.power_factor(freedom + 1) * error,
        }
    found = {name.replace("delta", "delta_mean"): scaled(value, scale) for name, value in figures.items()}
    if size:
        found |= {f"{name}_rel_pct": scaled(value, 100 / size) for name, value in figures.items()}
    lead = delta if abs(delta) >= min_effect * size else 0.0
    return p, lead, found | extra | {"sd_diff": scaled(sd, scale)}


def _relative_changes(
    baseline: np.ndarray, idea: np.ndarray, shared: SharedRows | None, level: float, interval: Interval | None
) -> Interval | None:
    """Fieller's interval: each c at which the t-test cannot tell the idea from (1 + c) × the baseline."""
    if interval is None:
        return None

    def is_rejected(change: float) -> bool:
        diffs = idea - (1 + change) * baseline
        error, freedom, _, _ = spread(diffs, shared)
        return abs(diffs.mean()) > float(special.stdtrit(freedom, 1 - level / 2)) * error

    def end(inside: float, outside: float) -> float:
        for _ in range(50):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if is_rejected(middle) else (middle, outside)
        return inside

    change = float(idea.mean() / baseline.mean()) - 1
    far = 1000 * (change + 2)
    # Where the test rejects no change, the search stops at 0, so that both intervals agree about it.
    low = end(change, 0.0 if interval[0] > 0 else -1.0)
    high = end(change, 0.0 if interval[1] < 0 else far)
    if interval[1] >= 0 and not is_rejected(far):
        return None
    return (min(low, 0.0), max(high, 0.0)) if interval[0] <= 0 <= interval[1] else (low, high)


def _t_test(
    delta: float, error: float, freedom: float, samples: np.ndarray, level: float, min_seeds: int
) -> tuple[float, Interval | None, float]:
    """The p-value, the interval, and the smallest p-value allowed.

    A handful of samples that tie or are all equal, as accuracies may be, look more precise than they are.
    They get no smaller a p-value than their signs would, and then no interval that leaves out 0.
    """
    untied = int(np.count_nonzero(samples))
    has_ties = untied < min(len(samples), power.MIN_SEEDS)
    is_constant = error <= (_ROUNDING * abs(delta) if len(samples) < power.MIN_SEEDS else 0)
    floor = signflip.smallest_p(0, untied) if untied < min_seeds or has_ties or is_constant else math.ulp(0.0)
    p = max(floor, 2 * float(special.stdtr(freedom, -abs(delta) / error)) if error else 0.0)
    if len(samples) < min_seeds or not math.isfinite(error):
        return p, None, floor
    half = float(special.stdtrit(freedom, 1 - level / 2)) * error
    low, high = delta - half, delta + half
    return p, (min(low, 0.0), max(high, 0.0)) if p >= level else (low, high), floor


def _unit(values: np.ndarray) -> float:
    """A power of two near the largest value. Dividing by it is exact and prevents overflow."""
    return math.ldexp(0.5, math.frexp(float(np.abs(values).max()) or 1e-300)[1])


def _scores(name: str, values: Any) -> np.ndarray:
    try:
        scores = np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} scores must be a list of numbers: {error}.") from error
    if scores.ndim != 1 or not 0 < len(scores) <= MAX_SEEDS:
        raise InputError(
            f"The {name} needs one score per seed, 1 to {MAX_SEEDS:,} of them; got shape {scores.shape}."
        )
    return scores
