"""Made-up tables of runs in which two methods are equally good, each at its best rate. See calibration.py."""

from typing import Any

import numpy as np

import jbench
from jbench._stats.paired import BETTER, WORSE

Rows = list[dict[str, Any]]
LRS = (0.001, 0.003, 0.01, 0.03, 0.1)
METHODS = ("old", "new")


def run(rng: np.random.Generator, lr: float = 0.01, steepness: float = 0.05, level: float = 1.0) -> dict:
    """Its loss is least at a rate of 0.01. Most of its luck is common to its two scores."""
    loss = level * (1 + steepness * (np.log10(lr) + 2) ** 2) * rng.lognormal(0, 0.05)
    return {"lr": lr, "val": loss * rng.lognormal(0, 0.01), "test": loss * rng.lognormal(0, 0.01)}


def paired(rng: np.random.Generator, level: float = 1.0) -> Rows:
    levels = level * rng.lognormal(0, 0.2, 8)
    return [
        {"method": method, "seed": seed, **run(rng, lr, level=seed_level)}
        for method in METHODS
        for seed, seed_level in enumerate(levels)
        for lr in LRS
    ]


def no_seeds(rng: np.random.Generator, counts: tuple[int, int], lrs: tuple[float, ...]) -> Rows:
    return [
        {"method": method, **run(rng, lr)}
        for method, count in zip(METHODS, counts, strict=True)
        for lr in lrs
        for _ in range(count)
    ]


def best_first(rng: np.random.Generator) -> Rows:
    return sorted(no_seeds(rng, (20, 10), LRS), key=lambda row: row["val"])


def separate_seeds(rng: np.random.Generator, steepness: tuple[float, float]) -> Rows:
    rows = [
        {"method": method, **run(rng, lr, method_steepness)}
        for method, method_steepness in zip(METHODS, steepness, strict=True)
        for lr in LRS
        for _ in range(8)
    ]
    return [row | {"seed": seed} for seed, row in enumerate(rows)]


def lost_seed(rng: np.random.Generator) -> Rows:
    """The idea fails on the seed on which it would have done worst."""
    rows = paired(rng)
    worst = max((row for row in rows if row["method"] == "new"), key=lambda row: row["test"])["seed"]
    return [row for row in rows if (row["method"], row["seed"]) != ("new", worst)]


def tasks(rng: np.random.Generator) -> Rows:
    return [row | {"dataset": f"set {level}"} for level in (0.1, 1, 10) for row in paired(rng, level)]


def folds(rng: np.random.Generator) -> Rows:
    """Each fold favours one method, on all of its seeds."""
    rows = []
    for fold in range(8):
        for method in METHODS:
            level = rng.lognormal(0, 0.1)
            rows += [{"method": method, "fold": fold, "seed": s, **run(rng, level=level)} for s in range(3)]
    return rows


DESIGNS: dict[str, tuple[Any, ...]] = {
    "8 paired seeds, 5 lrs": (paired,),
    "the same, and the idea has lost its worst seed": (lost_seed,),
    "the same, on three tasks, pooled": (tasks,),
    "8 folds of 3 seeds": (folds,),
    "no seeds, 20 runs against 10": (no_seeds, (20, 10), (0.01,)),
    "no seeds, 20 against 10 at each of 5 lrs": (no_seeds, (20, 10), LRS),
    "the same, sorted by score": (best_first,),
    "no seeds, 10 against 20 at each of 5 lrs": (no_seeds, (10, 20), LRS),
    "no seeds, 4 against 4 at each of 2 lrs": (no_seeds, (4, 4), (0.003, 0.033)),
    "a seed for each run, 8 at each of 5 lrs": (separate_seeds, (0.05, 0.05)),
    "the same, and only the baseline is sensitive to its rate": (separate_seeds, (0.5, 0.0)),
    "the same, and only the idea is": (separate_seeds, (0.0, 0.5)),
}


def trial(rng: np.random.Generator, design: str) -> tuple[bool, bool]:
    """Whether the idea wins, and whether it loses, trusted or not."""
    make, *arguments = DESIGNS[design]
    rows = make(rng, *arguments)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    repeat = "fold" if "fold" in columns else None
    verdict = jbench.from_runs(columns, baseline="old", direction="lower", repeat=repeat).verdict
    return verdict == BETTER, verdict == WORSE
