"""How often `jbench judge` keeps an edit, and in how many runs, on noise from the real runs in `curves/`.

    python benchmarks/judge.py [--design] [--share 0.1]

A night is up to 100 edits in a row against one baseline, whose stored runs they all share. The plan's seeds
and its threshold were chosen with `--design`, which has other curves and other draws.
"""

import argparse
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import recorded_curves
from common import table
from simulated import LRS, Config, Simulated, Train

from jbench._api.judge import judged
from jbench._plan.edits import confirming_seeds
from jbench._plan.plan import Plan
from jbench._runs.task import Edit
from jbench._stats.power import t_factor

DESIGN = [("tabular_adam", "tabular_sgd"), ("product_tanh", "product_gelu")]
FRESH = [
    ("dynamics_adam", "dynamics_sgd"),
    ("dynamics_sgd", "dynamics_rmsprop"),
    ("dynamics_rmsprop", "dynamics_adam"),
    ("tabular_lion", "tabular_constant"),
    ("tabular_constant", "tabular_lion"),
]
NEARBY = 3  # learning rates around the best, whose recorded runs all stand for the best one's
SCREENING_SEEDS = 3

Versions = tuple[Train, Callable[[], Train]]  # a baseline, and what makes each edit of it


class Judged(NamedTuple):
    keep: bool
    runs: int


@functools.cache
def noise(curve: str) -> np.ndarray:
    """Validation scores by learning rate and recorded seed. Each row's mean is 1."""
    distances, scores = recorded_curves.load(curve)
    rows = scores[0][np.argsort(np.abs(distances))[:NEARBY]]
    rows = rows[np.isfinite(rows).all(axis=1)]
    return rows / rows.mean(axis=1, keepdims=True)


def drawn(rng: np.random.Generator, count: int) -> Callable[[int], int]:
    """For each seed, a number below `count` that stays the same."""
    return functools.cache(lambda seed: int(rng.integers(count)))


def replay(scores: np.ndarray, place: Callable[[int], int], gain: float = 0) -> Train:
    """A script that reports one score, as most do."""
    return lambda seed, config: [scores.flat[place(seed)] - gain] * 2


def reseeded(rng: np.random.Generator, curves: Sequence[str], gain: float, luck: int = 0) -> Versions:
    """The edit changes what each seed does. With `luck`, the screening seeds are the best or worst of all."""
    scores = noise(curves[0])
    extremes, place = np.argsort(luck * scores.ravel()), drawn(rng, scores.size)
    baseline = replay(scores, lambda seed: extremes[seed] if luck and seed < SCREENING_SEEDS else place(seed))
    return baseline, lambda: replay(scores, drawn(rng, scores.size), gain * math.sqrt(2) * scores.std())


def same_seeds(rng: np.random.Generator, curves: Sequence[str], gain: float) -> Versions:
    """The edit is another optimizer or schedule, with the run that was recorded on the same seed."""
    first, second = map(noise, curves)
    n_seeds = first.shape[1]
    place, spread = drawn(rng, n_seeds), (second - first[0]).std()

    def edit() -> Train:
        row = drawn(rng, len(second))
        return replay(second, lambda seed: row(seed) * n_seeds + place(seed), gain * spread)

    return replay(first, place), edit


def tuned(rng: np.random.Generator, curves: Sequence[str], gain: float) -> Versions:
    """The command has {lr}. The edit changes what each seed does, and moves the best learning rate."""
    spread = math.sqrt(2) * noise(curves[0]).std()

    def version(shift: float) -> Train:
        best_lr = LRS[1] * math.exp(rng.uniform(-1, 1))
        train = recorded_curves.arm(curves[0], best_lr, 1, rng.integers(48, size=10_007))

        def validation_only(seed: int, config: Config) -> list[float]:
            return [train(seed, config)[0] - shift] * 2

        return validation_only

    return version(0), lambda: version(gain * spread)


def night(rng: np.random.Generator, versions: Versions, has_lr: bool) -> Iterator[Judged]:
    """The runs are those that are not stored, and the one with which a script's stored runs are checked."""
    (baseline, new_edit), stored = versions, set()
    while True:
        backend = Simulated(has_pilots=False)
        plan = Plan({"edit": new_edit()}, confirming_seeds(str(rng.random())), baseline, tuned=not has_lr)
        edit = judged(backend, plan, Edit("", "", "")).provenance.environment.edit
        yield Judged(edit.keep, len(backend.runs.keys() - stored) + bool(stored))
        stored |= {run for run in backend.runs if run[0] == "baseline"}


class Case(NamedTuple):
    """The `gain` is in standard deviations of a paired difference. A real one soon replaces its baseline."""

    versions: Callable[..., Versions]
    gain: float
    n_nights: int
    n_edits: int


CASES = {
    "useless": Case(reseeded, 0, 300, 100),
    "useless, on the same seeds": Case(same_seeds, 0, 150, 100),
    "useless, unluckiest baseline": Case(functools.partial(reseeded, luck=-1), 0, 100, 100),
    "useless, with {lr}": Case(tuned, 0, 200, 20),
    **{f"gain of {gain}": Case(reseeded, gain, 1000, 2) for gain in (1, 2, 3)},
    "gain of 3, on the same seeds": Case(same_seeds, 3, 1000, 2),
    "gain of 3, luckiest baseline": Case(functools.partial(reseeded, luck=1), 3, 1000, 2),
    "gain of 3, with {lr}": Case(tuned, 3, 250, 2),
}


def mean_of_nights(values: np.ndarray) -> str:
    """With its 95% interval. The edits of a night share their luck, so the nights are the samples."""
    means = values.mean(axis=1)
    return f"{means.mean():.2f} ± {t_factor(len(means)) * means.std(ddof=1) / math.sqrt(len(means)):.2f}"


def row(name: str, pairs: Sequence[Sequence[str]], share: float, draw: int) -> list[str]:
    case, rng = CASES[name], np.random.default_rng([draw, list(CASES).index(name)])
    nights = []
    for curves in itertools.islice(itertools.cycle(pairs), round(share * case.n_nights)):
        edits = night(rng, case.versions(rng, curves, case.gain), has_lr=case.versions is tuned)
        nights.append(list(itertools.islice(edits, case.n_edits)))
    kept, runs = np.moveaxis(np.array(nights), -1, 0)
    by_curve = [100 * kept[first :: len(pairs)].mean() for first in range(len(pairs))]
    return [
        name,
        f"{kept.size:,}",
        mean_of_nights(100 * kept),
        f"{min(by_curve):.2f} to {max(by_curve):.2f}",
        mean_of_nights(runs),
        f"{runs[:, 0].mean():.1f}",
        str(runs[kept == 1].max(initial=0)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--design", action="store_true")
    parser.add_argument("--share", type=float, default=1, help="of the nights, for a quicker look")
    arguments = parser.parse_args()
    pairs, draw = (DESIGN, 0) if arguments.design else (FRESH, 1)
    table(
        ["edit", "edits", "% kept", "by curve", "runs", "with nothing stored", "most if kept"],
        (row(name, pairs, arguments.share, draw) for name in CASES),
    )
