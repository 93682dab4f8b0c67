"""Train arms at many learning rates on many seeds, and keep their scores in `curves/`.

    python benchmarks/record_curves.py NAME...

Each file has `lrs`, and `scores` as (validation, test) × learning rates × seeds.
"""

import argparse
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import HERE

import jbench
from jbench._backends.choice import open_backend
from jbench._backends.protocol import Backend, Trial

FIRST_SEED = 2000


class Recording(NamedTuple):
    """Learning rates are powers of 2: these `exponents`, and `per_octave` finer ones around the best."""

    track: Callable[[], jbench.Track]
    idea: Any = None
    n_seeds: int = 48
    exponents: range = range(-16, 6)
    per_octave: int = 6


class OneHiddenLayer(nn.Module):
    activation: Callable[[jax.Array], jax.Array] = nn.tanh

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.Dense(1)(self.activation(nn.Dense(48)(x)))


def product() -> jbench.Track:
    def generate(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
        x = jax.random.normal(key, (n, 3))
        return x, x[:, :1] * x[:, 1:2] + jnp.sin(x[:, 2:])

    sizes = {"n_train": 512, "n_val": 256, "n_test": 256, "epochs": 20, "batch_size": 64}
    return jbench.Track("product", generate, jbench.Recipe(OneHiddenLayer()), **sizes)


def shrunk(name: str, width: int, steps: int) -> jbench.Track:
    track = jbench.get_track(name)
    return track.replace(baseline=track.baseline.swap(width=width), steps=steps, n_val=1000, n_test=2000)


def sgd(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(clip=None, optimizer=functools.partial(optax.sgd, momentum=0.9))


tabular = functools.partial(shrunk, "tabular", 48, 192)
dynamics = functools.partial(shrunk, "dynamics", 12, 96)
RECORDINGS = {
    "product_tanh": Recording(product),
    "product_gelu": Recording(product, lambda base: OneHiddenLayer(nn.gelu)),
    "tabular_adam": Recording(tabular),
    "tabular_sgd": Recording(tabular, sgd),
    "tabular_constant": Recording(tabular, lambda base: base.replace(schedule=lambda progress: 1.0)),
    "tabular_lion": Recording(tabular, lambda base: base.replace(optimizer=optax.lion)),
    "dynamics_adam": Recording(dynamics),
    "dynamics_sgd": Recording(dynamics, sgd),
    "dynamics_rmsprop": Recording(dynamics, lambda base: base.replace(optimizer=optax.rmsprop)),
    "radial_adam": Recording(functools.partial(shrunk, "binary_symmetric_power_regression", 32, 400)),
    "language_adam": Recording(
        functools.partial(jbench.get_track, "language"), n_seeds=20, exponents=range(-15, 2, 2), per_octave=4
    ),
}


def scores_at(backend: Backend, idea: Any, exponents: Sequence[float], n_seeds: int) -> np.ndarray:
    arm = backend.arm("idea", idea, {"lr": [2.0**exponent for exponent in exponents]}, metric_only=True)
    seeds = range(FIRST_SEED, FIRST_SEED + n_seeds)
    by_rate = []
    for config in arm.space.configs:
        trials = [Trial(arm, seed, config) for seed in seeds]
        validation = [found.score for found in backend.validate(trials)]
        test = [found.by_metric[backend.task.metric] for found in backend.test(trials)]
        by_rate.append([validation, test])
    return np.array(by_rate, np.float32).swapaxes(0, 1)


def record(name: str) -> None:
    track, idea, n_seeds, exponents, per_octave = RECORDINGS[name]
    with open_backend(track(), {"cache": False, "progress": False}) as backend:
        validation = scores_at(backend, idea, exponents, n_seeds // 8)[0]
        best = exponents[np.nan_to_num(np.median(validation, axis=1), nan=np.inf).argmin()]
        reach = round(2.5 * per_octave)
        fine = best + np.arange(-reach, reach + 1) / per_octave
        chosen = np.unique(np.round([*exponents, *fine], 4))
        scores = scores_at(backend, idea, chosen.tolist(), n_seeds)
    np.savez_compressed(HERE / "curves" / name, lrs=2.0**chosen, scores=scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=RECORDINGS)
    for name in parser.parse_args().names:
        record(name)
        print(f"recorded {name}", flush=True)
