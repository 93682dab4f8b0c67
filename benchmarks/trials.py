"""One simulated comparison of each kind. Tuning, tests and warnings are the product's own code."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pools import SEEDS, WIDTHS, Pool, nearest_decay, nearest_lr
from simulated import Simulated

from jbench._campaign import promotions, second_round
from jbench._evidence.evidence import Evidence, assemble
from jbench._evidence.study import Row, StudyEvidence
from jbench._plan.seeds import Seeds, choose_seeds
from jbench._runs.table import ArmRuns, PairedRuns, Protocol, RunTable
from jbench._runs.task import Task
from jbench._stats import sequential
from jbench._stats.paired import BETTER, NO_WIN, judge
from jbench._stats.rows import SharedRows

START = (0.003, 0.01, 0.03)
WARNINGS = (
    "skewed",
    "grid_edge",
    "coarse_tuning",
    "unequal_tuning",
    "implausible_gap",
    "underpowered",
    "diverged",
)
REAL_GAINS = {50: 0.1, 100: 0.2, 150: 0.3}  # by their place in a loop
EFFECTS = (0.05, 0.1, 0.2)
Rng = np.random.Generator
Score = Callable[[int, int, dict[str, Any]], float]  # (0 for validation or 1 for test, seed, configuration)


class Idea(NamedTuple):
    """The baseline, with its rate multiplied, another initialisation, an ignored grid, or a true gain."""

    factor: float = 1.0
    reinit: bool = False
    ignored: int = 1
    gain: float = 0.0


def compare(
    scores: Sequence[Score],
    seeds: list[int],
    n: int,
    settings: int,
    shared: SharedRows | None = None,
) -> tuple[Evidence, float]:
    """The evidence, and the runs trained for each arm. The first `n` seeds test, and the rest are pilots."""
    grids = {"idea": {"k": list(range(settings))}}
    extras = ["weight_decay"] if settings > 1 and not shared else []
    backend = Simulated(lrs=START, has_pilots=not shared, shared=shared, open_to_tuning=extras)
    arms = [
        lambda seed, config, score=score: [score(part, seed, config) for part in (0, 1)] for score in scores
    ]
    found = backend.compare(*arms, Seeds(seeds[:n], {n: 1.0}, seeds[n:]), grids=grids)
    return found, len(backend.runs) / 2


def evidence(
    baseline: ArmRuns, idea: ArmRuns, protocol: Protocol, shared: SharedRows | None = None
) -> Evidence:
    return assemble(RunTable(PairedRuns(Task("lower"), baseline, idea, protocol, shared_rows=shared)))


def draw(rng: Rng, count: int) -> dict[int, int]:
    """Different seeds of the pool under new numbers, so that their first rates are shifted afresh."""
    return dict(zip(rng.integers(2**40, size=count).tolist(), rng.permutation(SEEDS).tolist(), strict=False))


def played(rng: Rng, pool: Pool, idea: Idea, seeds: dict[int, int], n: int) -> tuple[Evidence, float]:
    # By the pool's seed, so that neither is the better, and alike wherever `rng` is in the same state.
    swapped = rng.random(SEEDS) < 0.5 * idea.reinit

    def arm(factor: float, reinit: bool, gain: float) -> Score:
        def score(part: int, seed: int, config: dict[str, Any]) -> float:
            recipe = "reinit" if reinit != swapped[seeds[seed]] else "adam"
            layer = pool[recipe, nearest_decay(config.get("weight_decay", 0))]
            return (1 - gain) * layer[part, nearest_lr(factor * config["lr"]), seeds[seed]]

        return score

    arms = arm(1.0, False, 0.0), arm(idea.factor, idea.reinit, idea.gain)
    return compare(arms, list(seeds), n, idea.ignored)


def warnings(rng: Rng, pool: Pool, idea: Idea, n: int) -> list[float]:
    """Whether each of `WARNINGS` is raised."""
    found, _ = played(rng, pool, idea, draw(rng, n + len(choose_seeds(n).tuning)), n)
    codes = {warning.code for warning in found.conclusion.warnings}
    return [code in codes for code in WARNINGS]


def at_best_rate(pool: Pool) -> np.ndarray:
    """Test scores, initialisations × seeds."""
    both = np.stack([pool["adam", 0], pool["reinit", 0]])
    return both[:, 1, np.nanargmin(both[:, 0].mean((0, 2)))]


def shifted(rng: Rng, scores: np.ndarray, n: int, shift: float, auto: bool = False) -> list[float]:
    """With the rate fixed: significant, a win, whether the interval holds the true shift, and the seeds."""
    baseline, idea = rng.permuted(scores[:, rng.permutation(SEEDS)[:n]], axis=0)
    for k, share in (sequential.shares(n) if auto else {n: 1.0}).items():
        test = judge(baseline[:k], idea[:k] - shift, "lower", alpha_share=share)
        if test.verdict != NO_WIN:
            break
    return [
        test.verdict != NO_WIN,
        test.verdict == BETTER,
        test.ci95[0] <= -shift <= test.ci95[1],
        test.n_pairs,
    ]


def scaled(rng: Rng, scores: np.ndarray, n: int, margin: float) -> list[float]:
    """For an idea that is worse by just the margin: whether `ratio_ci95` holds that, and `non_inferior`."""
    baseline, idea = rng.permuted(scores[:, rng.permutation(SEEDS)[:n]], axis=0)
    test = judge(baseline, (1 + margin) * idea, "lower", margin)
    return [test.ratio_ci95[0] <= 1 + margin <= test.ratio_ci95[1], test.non_inferior]


def skew(rng: Rng, baseline: np.ndarray, idea: np.ndarray, n: int) -> list[float]:
    """Whether it is a win, whether `skewed` is raised, and whether it is a win with no such warning."""
    drawn = rng.integers(len(idea), size=n)
    found = evidence(ArmRuns("baseline", "", baseline[drawn]), ArmRuns("idea", "", idea[drawn]), Protocol([]))
    won, warned = (
        found.verdict == BETTER,
        any(warning.code == "skewed" for warning in found.conclusion.warnings),
    )
    return [won, warned, won and not warned]


def ablation(rng: Rng, pool: Pool, n: int) -> list[float]:
    """Eight rate factors and two other initialisations: any false win, with and without the correction."""
    seeds, swapped = draw(rng, n), rng.random(SEEDS) < 0.5
    ideas = [Idea(3 ** (k / 4)) for k in (-4, -3, -2, -1, 1, 2, 3, 4)]
    ideas += [Idea(reinit=True), Idea(3**0.5, reinit=True)]
    both = np.stack([pool["adam", 0], pool["reinit", 0]])
    own = dict(zip((("adam", 0), ("reinit", 0)), np.where(swapped, both[::-1], both), strict=True))

    def arm(idea: Idea) -> Score:
        layer = own["reinit" if idea.reinit else "adam", 0]
        return lambda part, seed, config: layer[part, nearest_lr(idea.factor * config["lr"]), seeds[seed]]

    found = [compare((arm(Idea()), arm(idea)), list(seeds), n, 1)[0] for idea in ideas]
    study = StudyEvidence("ablation", [Row(str(i), own) for i, own in enumerate(found)])
    return [bool(study.where(BETTER)), any(own.verdict == BETTER for own in found)]


def across(rng: Rng, pools: Sequence[Pool], idea: Idea, n: int) -> list[float]:
    """One idea on several pools, with the same seeds: a pooled win, and a significant trend."""
    seeds, swaps = draw(rng, n), rng.integers(2**32)
    found = [played(np.random.default_rng(swaps), pool, idea, seeds, n)[0] for pool in pools]
    study = StudyEvidence(
        "scale", [Row(str(size), own, size=size) for size, own in zip(WIDTHS, found, strict=False)]
    )
    return [
        study.pooled.verdict == BETTER,
        bool(study.trend and study.trend.direction),
    ]


class Field:
    """Any number of ideas on the same seeds.

    An arm's scores on a seed are that seed's mean over initialisations times the residuals of a random
    other seed, so ideas are independent given the seeds. Every win counts as trusted.
    """

    def __init__(self, rng: Rng, pool: Pool) -> None:
        logs = np.log(np.stack([pool["adam", 0], pool["reinit", 0]]))
        self.level, self.residuals = (
            np.exp(logs.mean(0)),
            np.exp(np.concatenate(logs - logs.mean(0), -1) * 2**0.5),
        )
        self.rng, self.fresh = rng, len(second_round.fresh_seeds(choose_seeds(8)).test)
        self.screening, self.second = draw(rng, 8), draw(rng, self.fresh)

    def arm(self, error: float) -> Callable[[dict[int, int]], Score]:
        own = collections.defaultdict(lambda: self.rng.integers(2 * SEEDS))

        def score(seeds: dict[int, int], part: int, seed: int, config: dict[str, Any]) -> float:
            at = part, nearest_lr(config["lr"])
            return error * self.level[at][seeds[seed]] * self.residuals[at][own[seed]]

        return lambda seeds: functools.partial(score, seeds)

    def play(self, baseline: Any, idea: Any, seeds: dict[int, int]) -> Evidence:
        return compare((baseline(seeds), idea(seeds)), list(seeds), len(seeds), 1)[0]


def campaign(rng: Rng, pool: Pool) -> list[float]:
    """500 useless ideas and 3 real ones against one shared baseline, through both rounds."""
    field, gains = Field(rng, pool), [*EFFECTS, *[0.0] * 500]
    baseline, arms = field.arm(1), [field.arm(1 - gain) for gain in gains]
    passed = [i for i, arm in enumerate(arms) if field.play(baseline, arm, field.screening).verdict == BETTER]
    again = [field.play(baseline, arms[i], field.second) for i in passed]
    outcomes = second_round.confirm([e.test.p_value for e in again], [e.verdict == BETTER for e in again])
    confirmed = {i for i, (_, stands) in zip(passed, outcomes, strict=True) if stands}
    lucky = sum(gains[i] == 0 for i in passed), any(gains[i] == 0 for i in confirmed)
    return [*lucky, *(i in found for i in range(3) for found in (passed, confirmed))]


def loop(rng: Rng, pool: Pool, gains: dict[int, float]) -> list[float]:
    """200 campaigns of one idea each: whether a useless one was promoted, and then whether each real one was.

    Each idea overwrites the last one's files, so that Holm's correction never counts an earlier one.
    """
    field, error, failures, promoted = Field(rng, pool), 1.0, 0, set()
    baseline = field.arm(error)
    for place in range(200 + len(gains)):
        idea = field.arm(error * (1 - gains.get(place, 0)))
        if all(
            field.play(baseline, idea, seeds).verdict == BETTER for seeds in (field.screening, field.second)
        ):
            last = field.play(baseline, idea, draw(rng, field.fresh))
            failures += 1
            if last.verdict == BETTER and last.test.p_value < promotions.level(failures - 1):
                baseline, error, failures = idea, error * (1 - gains.get(place, 0)), 0
                promoted.add(place)
    return [bool(promoted - gains.keys()), *(place in promoted for place in gains)]
