"""Arms that replay the real runs in `curves/`, scaled so that the true effect is known."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from simulated import LRS, Config, Train

FOLDER = Path(__file__).with_name("curves")
SMOOTHING = 0.1  # in the logarithm of the learning rate, so that no lucky one counts as the best


class Pair(NamedTuple):
    """`ratio` is that of the idea's error to the baseline's, when the idea has a real gain."""

    baseline: str
    idea: str
    ratio: float


# At the best learning rates, 8 seeds find each of these gains about half of the time, or more.
PAIRS = [
    Pair("product_tanh", "product_gelu", 0.6),
    Pair("product_gelu", "product_tanh", 0.6),
    Pair("tabular_sgd", "tabular_adam", 0.88),
    Pair("tabular_adam", "tabular_sgd", 0.88),
    Pair("tabular_constant", "tabular_adam", 0.92),
    Pair("dynamics_sgd", "dynamics_adam", 0.85),
    Pair("dynamics_adam", "dynamics_sgd", 0.85),
]
# One curve in both arms, each with its best learning rate in another place.
SELF_PAIRS = [Pair("language_adam", "language_adam", 0.995), Pair("radial_adam", "radial_adam", 0.85)]
# The search was designed without the curves of Lion and RMSProp.
UNSEEN_PAIRS = [
    Pair("tabular_lion", "tabular_adam", 0.88),
    Pair("tabular_adam", "tabular_lion", 0.88),
    Pair("dynamics_rmsprop", "dynamics_adam", 0.85),
    Pair("dynamics_adam", "dynamics_rmsprop", 0.85),
]


class Curve(NamedTuple):
    """`distances` are logarithms of learning rates less that of the best, where the mean test score is 1."""

    distances: np.ndarray
    scores: np.ndarray


@functools.cache
def load(name: str) -> Curve:
    with np.load(FOLDER / f"{name}.npz") as file:
        logs, scores = np.log(file["lrs"]), file["scores"].astype(float)
    means = np.nan_to_num(scores[1], nan=1e6, posinf=1e6).mean(axis=1)
    weights = np.exp(-(((logs[:, None] - logs[None]) / SMOOTHING) ** 2) / 2)
    weights[weights < 0.05] = 0
    smoothed = weights @ means / weights.sum(axis=1)
    return Curve(logs - logs[smoothed.argmin()], scores / smoothed.min())


def arm(name: str, best_lr: float, factor: float, seeds: np.ndarray) -> Train:
    """A run gets the scores of the recorded one that is nearest to its learning rate."""
    distances, scores = load(name)

    def train(seed: int, config: Config) -> np.ndarray:
        nearest = np.abs(distances - math.log(config["lr"] / best_lr)).argmin()
        return factor * scores[:, nearest, seeds[seed % len(seeds)]]

    return train


def arms(rng: np.random.Generator, pair: Pair) -> list[Train]:
    """On the same recorded seeds. Each best learning rate lies within a factor of 2.7 of the usual one."""
    seeds = rng.permutation(load(pair.baseline).scores.shape[-1])
    best_lrs = LRS[1] * np.exp(rng.uniform(-1, 1, 2))
    return [arm(pair.baseline, best_lrs[0], 1, seeds), arm(pair.idea, best_lrs[1], pair.ratio, seeds)]
