"""How large an effect some seeds can find, and how many seeds an effect needs, from t distributions."""

import functools
import math

from scipy import special

MIN_SEEDS = 6  # with fewer, no sign-flip test reaches p < 0.05
MIN_SEEDS_OF_T_TEST = 3
_LARGE = 10_000


@functools.lru_cache(maxsize=1024)
def t_factor(n: float) -> float:
    """Standard errors in the half-width of a 95% t-interval."""
    return float(special.stdtrit(n - 1, 0.975))


@functools.lru_cache(maxsize=1024)
def power_factor(n: float) -> float:
    """Standard errors in the effect that a two-sided 5% test finds 80% of the time."""
    return float(special.nctdtrinc(min(n, _LARGE) - 1, 0.2, t_factor(min(n, _LARGE))))


def seeds_needed(effect: float, sd: float) -> int | None:
    """The fewest paired seeds that find `effect` 80% of the time. None for no effect, or past a billion."""
    if effect == 0 or not sd < 1e4 * abs(effect):
        return None
    ratio = sd / abs(effect)
    n = max(MIN_SEEDS, math.ceil((power_factor(_LARGE) * ratio) ** 2))
    while power_factor(min(n, _LARGE)) * ratio > math.sqrt(n):
        n += 1
    return n


def proportion_interval(successes: float, failures: float) -> tuple[float, float]:
    """The Clopper–Pearson 95% interval."""
    low = special.betaincinv(successes, failures + 1, 0.025) if successes else 0.0
    high = special.betaincinv(successes + 1, failures, 0.975) if failures else 1.0
    return float(low), float(high)


def unseen_failure_rate(n: int) -> float:
    """The most frequent failure that `n` seeds would all miss 5% of the time."""
    return 1 - 0.05 ** (1 / n)
