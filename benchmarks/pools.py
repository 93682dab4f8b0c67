"""Pools of real training runs, from which `calibration.py` draws comparisons.

A pool has a track's validation and test scores for 64 seeds × 29 rates.
Its layers are the baseline and the same with another initialisation, with and without weight decay.
The first track also has pools at other widths. Each track is made small, so that
a pool trains in minutes: its baseline is 64 wide, and runs for 192 steps.
"""

import functools
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jbench

TRACKS = ("tabular", "binary_symmetric_power_regression")
STEPS = 192
LRS = 0.01 * 3.0 ** (np.arange(-8, 21) / 4)
DECAYS = (0, 0.2)
SEEDS = 64
WIDTHS = (4, 16, 64)  # the last is the baseline's own
Pool = dict[tuple[str, float], np.ndarray]  # (recipe, decay) -> validation or test × rate × seed


def reinit(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(init=lambda key, params, train: base.model.init(key, train.x[:2])["params"])


RECIPES: dict[str, Callable[..., Any] | None] = {"adam": None, "reinit": reinit}


def small(name: str, width: int = WIDTHS[-1]) -> jbench.Track:
    track = jbench.get_track(name)
    return track.replace(baseline=track.baseline.swap(width=width), steps=STEPS, n_val=1000, n_test=2000)


@functools.cache
def pool(track: str, folder: Path) -> Pool:
    """Each layer is read from `folder`, or trained and kept there."""
    found = {}
    for name, decay in itertools.product(RECIPES, DECAYS):
        if not (file := folder / f"{track}-{name}-{decay}.npy").exists():
            np.save(file, _train(small(track), RECIPES[name], {"weight_decay": decay} if decay else {}))
        found[name, decay] = np.load(file)
    return found


def at_widths(folder: Path) -> list[Pool]:
    found: list[Pool] = []
    for width in WIDTHS[:-1]:
        track = small(TRACKS[0], width)
        found.append({})
        for name in ("adam", "reinit"):
            if not (file := folder / f"width-{width}-{name}.npy").exists():
                np.save(file, _train(track, RECIPES[name], {}))
            found[-1][name, 0] = np.load(file)
    return [*found, pool(TRACKS[0], folder)]


@functools.cache
def nearest_lr(lr: float) -> int:
    return min(max(round(4 * math.log(lr / LRS[0], 3)), 0), len(LRS) - 1)


def nearest_decay(decay: float) -> float:
    return DECAYS[decay >= 0.05]


def _train(track: Any, idea: Any, setting: dict[str, float]) -> np.ndarray:
    from jbench._backends.jax.backend import JaxBackend
    from jbench._backends.jax.engine.runner import column
    from jbench._backends.protocol import Trial

    with JaxBackend(track, cache=False) as runs:
        arm = runs.arm("idea", idea, {"lr": LRS, **setting}, metric_only=True)
        trials = [Trial(arm, seed, config) for config in arm.space.configs for seed in range(SEEDS)]
        found = runs.trainer.outputs(
            trials, lambda arm, pipeline: {"val": pipeline.val, "test": pipeline.test}
        )
    return np.stack([column(found, part) for part in ("val", "test")]).reshape(2, len(LRS), SEEDS)
