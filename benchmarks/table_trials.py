"""Simulated comparisons on one finite data set, between least-squares models that are equally good."""

import functools
import math
from typing import Any

import numpy as np
import trials
from scipy import signal
from sklearn import metrics
from trials import Rng

import jbench
from jbench._stats import rows
from jbench._stats.paired import BETTER, NO_WIN, WORSE, judge

ROWS, GROUPS = 600, 60
RARE_ROWS, POSITIVES = 2000, 60
Splits = tuple[list[list[np.ndarray]], rows.SharedRows]  # each seed's three parts, and how they overlap


def verdict(errors: Any, shared: rows.SharedRows | None) -> str:
    """Scores below zero give the same verdict, and spare the search for the interval of their ratio."""
    baseline, idea = errors
    return judge(-baseline, -idea, "higher", shared=shared).verdict


def one_data_set(rng: Rng, n: int, test_rows: int, fixed: bool, task: str, lead: float) -> list[float]:
    """Two least-squares models on 600 rows, each given half of the columns: significant, with and without
    allowing for the rows. With `lead`, the idea's columns weigh that much more in the target."""
    size, width = 600, 20 if task == "20 columns" else 1
    x = rng.normal(size=(2, size, width))
    y = (x[0].sum(1) + (1 + lead) * x[1].sum(1)) / width**0.5 + 0.5 * rng.normal(size=size)
    n_folds, errors = rows.n_folds(size, test_rows), np.zeros((2, n, test_rows))
    folds = [0 if fixed else seed % n_folds for seed in range(n)]
    for seed, fold in enumerate(folds):
        order = np.roll(np.arange(size), -fold * (size // n_folds))
        test, train = order[:test_rows], rng.permutation(order[test_rows:])[90:]
        for arm in (0, 1):
            design = np.c_[x[arm], np.ones(size)]
            fit = design[test] @ np.linalg.solve(design[train].T @ design[train], design[train].T @ y[train])
            errors[arm, seed] = fit * y[test] < 0 if task == "error rate" else (fit - y[test]) ** 2
    shared = rows.SharedRows(size, test_rows, folds)
    if fixed:
        blocks, diffs = rows.MAX_BLOCKS, errors[1] - errors[0]
        cut = diffs[:, : test_rows // blocks * blocks].reshape(n, blocks, -1)
        left_out = (diffs.sum(1, keepdims=True) - cut.sum(2)) / (test_rows - cut.shape[2])
        shared = rows.SharedRows(test_rows, test_rows, None, blocks, rows.row_sd(left_out, test_rows))
    return [verdict(errors.mean(2), how) != NO_WIN for how in (shared, None)]


@functools.cache
def splits(kind: str, n: int) -> Splits:
    """The rows that jbench gives to each of `n` seeds. Integer inputs reach a model unchanged."""
    place = np.arange(RARE_ROWS if kind == "rare" else ROWS)
    kinds = {
        "groups": {"groups": place % GROUPS},
        "time": {"time": place},
        "rare": {"task": "classification"},
    }
    target = (place < POSITIVES).astype(int) if kind == "rare" else np.sin(place)
    model = jbench.Model(lambda key, x: {}, lambda params, x, key: 1.0 * x.repeat(1 + (kind == "rare"), 1))
    track = jbench.Track.from_arrays(place[:, None], target, model=model, **kinds.get(kind, {}))
    parts = [[np.asarray(part.x)[:, 0] for part in track.data(seed)] for seed in range(n)]
    return parts, track._shared_rows(range(n))


def predictions(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    design = np.c_[x, np.ones(len(x))]
    return design @ np.linalg.solve(design[train].T @ design[train], design[train].T @ y[train])


def columns(rng: Rng, kind: str, count: int) -> np.ndarray:
    """Half of a column's variance is its group's, or neighbours in time are correlated by 0.7."""
    x = rng.normal(size=(ROWS, count))
    if kind == "groups":
        return (x + rng.normal(size=(GROUPS, count))[np.arange(ROWS) % GROUPS]) / 2**0.5
    return signal.lfilter([(1 - 0.7**2) ** 0.5], [1, -0.7], x, axis=0) if kind == "time" else x


def equal_settings(rng: Rng, kind: str, n: int, settings: int = 32) -> list[float]:
    """A win and a loss. The baseline sees one column, and each setting of the idea another like it."""
    parts, shared = splits(kind, n)
    x = columns(rng, kind, settings + 2)
    y = x.sum(1)

    @functools.cache
    def errors(seed: int, column: int) -> list[float]:
        squares = (predictions(x[:, column], y, parts[seed][0]) - y) ** 2
        return [squares[held_out].mean() for held_out in parts[seed][1:]]

    def score(part: int, seed: int, config: dict[str, Any]) -> float:
        mistuned = 1 + math.log(config["lr"] / 0.005) ** 2 if part == 0 else 1
        return mistuned * errors(seed, config.get("k", settings))[part]

    found, _ = trials.compare([score, score], list(range(n)), n, settings, shared)
    return [found.verdict == BETTER, found.verdict == WORSE]


def nested(rng: Rng, n: int, extra: int, common: int = 5) -> list[float]:
    """Whether the larger model wins, or loses. Its extra columns explain just what it costs to fit them."""
    parts, shared = splits("independent", n)
    freedom = len(parts[0][0]) - common - 2
    weight = math.sqrt((freedom / (freedom - extra) - 1) / extra)
    x = rng.normal(size=(ROWS, common + extra))
    y = x[:, :common].sum(1) + weight * x[:, common:].sum(1) + rng.normal(size=ROWS)
    errors = [
        np.array([np.mean((predictions(own, y, train) - y)[test] ** 2) for train, _, test in parts])
        for own in (x[:, :common], x)
    ]
    found = verdict(errors, shared)
    return [found == BETTER, found == WORSE]


def rare_class(rng: Rng, n: int) -> list[float]:
    """Whether two classifiers differ, in AUROC and in average precision, with 3% positives."""
    parts, shared = splits("rare", n)
    y = (np.arange(RARE_ROWS) < POSITIVES).astype(float)
    arms = rng.normal(size=(2, RARE_ROWS, 5)) + 0.5 * y[:, None]

    def differ(metric: Any) -> bool:
        scores = [[metric(y[test], predictions(x, y, train)[test]) for train, _, test in parts] for x in arms]
        return verdict(1 - np.array(scores), shared) != NO_WIN

    return [differ(metrics.roc_auc_score), differ(metrics.average_precision_score)]
