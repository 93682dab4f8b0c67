"""Made-up scores of a ladder with the noise and the slope of `language`'s, for the error rates of a trend."""

from collections.abc import Sequence

import numpy as np

from jbench._evidence.study import Corrected
from jbench._stats import trend
from jbench._stats.paired import judge

FLOORS, COMPUTES = (1.758, 1.905, 2.098), (1, 3.9, 22.6)
ABOVE_FLOOR, EXPONENT = 0.35, 0.4
SEED_SD, RUN_SD = 0.06, 0.015  # in nats: what a seed's runs share, and what they do not
N_SEEDS = 8
MULTIPLIERS = {
    "1 on each rung: no gain": (1, 1, 1),
    "1.15, 1.07, 1: a small gain falls to 0": (1.15, 1.07, 1),
    "2, 1.4, 1: a large one does": (2, 1.4, 1),
    "1.15, 1, 0.87: it reverses": (1.15, 1, 0.87),
    "1.15 on each": (1.15, 1.15, 1.15),
    "1.5 on each": (1.5, 1.5, 1.5),
    "2, 1.6, 1.25": (2, 1.6, 1.25),
    "1.25, 1.6, 2": (1.25, 1.6, 2),
}
WORDS = (trend.HOLDS, trend.GROWS, trend.FADES, trend.REVERSES, trend.NO_GAIN, trend.UNDECIDED)


def trial(rng: np.random.Generator, multipliers: Sequence[float]) -> list[bool]:
    """Which of `WORDS` is said."""
    rungs = []
    for index, (floor, compute, multiplier) in enumerate(zip(FLOORS, COMPUTES, multipliers, strict=True)):
        beside = COMPUTES[abs(index - 1)]
        times = np.array([[1], [multiplier], [beside / compute]])
        noise = SEED_SD * rng.normal(size=N_SEEDS) + RUN_SD * rng.normal(size=(3, N_SEEDS))
        baseline, idea, neighbour = floor + ABOVE_FLOOR * times**-EXPONENT + noise
        rungs.append(trend.Rung(compute, floor, baseline, idea, beside, neighbour))
    tests = Corrected.family([judge(rung.baseline, rung.idea, "lower") for rung in rungs])
    said = trend.word(trend.of(rungs), [test.verdict for test in tests])
    return [said == word for word in WORDS]
