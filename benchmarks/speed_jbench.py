"""jbench's side of `speed.py`: each measurement is a function, run in a process of its own."""

import json
import sys
import time
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
import stock

import jbench


def weight_penalty(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(loss=lambda step: base.loss(step) + 1e-6 * optax.tree.norm(step.params, squared=True))


def output_penalty(base: jbench.Recipe, strength: float = 1e-4) -> jbench.Recipe:
    return base.replace(loss=lambda step: base.loss(step) + strength * jnp.mean(step.prediction**2))


def export(model: str, path: str) -> None:
    """Save eight seeds' data for the peers."""
    track = stock.track(model)
    splits = [track.data(seed) for seed in range(8)]
    parts = {"x": (0, 0), "y": (0, 1), "x_test": (2, 0), "y_test": (2, 1)}
    arrays = {name: np.stack([split[i][j] for split in splits]) for name, (i, j) in parts.items()}
    np.savez(path, **arrays, budget=[stock.STEPS, track.batch_size])


def sweep(model: str, steps: int | str = stock.STEPS) -> dict[str, Any]:
    """24 runs, with their tracing, data and scoring. A short sweep has compiled the programs."""
    track = stock.track(model)
    jbench.sweep(None, track, seeds=range(8, 16), steps=4, cache=False)
    start = time.perf_counter()
    scores = jbench.sweep(None, track, steps=int(steps), cache=False).scores
    return {"seconds": time.perf_counter() - start, "scores": scores.mean(1).tolist()}


def bits(model: str) -> list[str]:
    """The exact scores and losses of a run at each rate, with the cache off."""
    found = jbench.sweep(None, stock.track(model), seeds=1, curves=True, cache=False)
    return [array.tobytes().hex() for array in (found.scores, found.curves)]


def scaled(seeds: str, steps: str, rows: str) -> dict[str, Any]:
    """A sweep of the MLP: its compilations, and its time when repeated on other seeds."""
    track = stock.track("MLP").replace(n_train=int(rows), steps=int(steps), lrs=[0.003])
    compilations = jbench.sweep(None, track, seeds=int(seeds), cache=False).timings["compilations"]
    start = time.perf_counter()
    jbench.sweep(None, track, seeds=range(int(seeds), 2 * int(seeds)), cache=False)
    return {"seconds": time.perf_counter() - start, "compilations": compilations}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
