"""Fractionally integrated noise, ARFIMA(0, 0.4, 0), whose correlations decay as lag^(−0.2).

The input is 16 of its values, made uniform, and `long_mse` gives the same model 128. The target is a function
of four moving averages of them: a sum of 256 waves that each seed draws, whose sizes fall as a power law,
plus noise.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jbench
from jbench.tracks import _shared

VERSION = 3
MEMORY, WAVES, NOISE = 0.4, 256, 0.03
CONTEXT, LONG_CONTEXT = 16, 128
DECAYS = (0.0, 0.4, 0.65, 0.85)  # of the moving averages


def covariance(length: int) -> np.ndarray:
    """At unit variance, from the recursion ρ(k) = ρ(k−1)·(k − 1 + d) / (k − d)."""
    lags = np.arange(length)
    correlation = np.cumprod(np.where(lags > 0, (lags - 1 + MEMORY) / (lags - MEMORY), 1.0))
    return correlation[np.abs(lags[:, None] - lags[None, :])]


def averages(context: int) -> np.ndarray:
    """The weights of the moving averages, mixed so that over the usual context they are uncorrelated."""
    kernels = np.array(DECAYS)[None] ** np.arange(LONG_CONTEXT)[::-1, None]
    usual = kernels[-CONTEXT:]
    whitening = np.linalg.inv(np.linalg.cholesky(usual.T @ covariance(CONTEXT) @ usual)).T
    return kernels[-context:] @ whitening


def generate(key: jax.Array, n: int, epoch: Any = 0, context: int = CONTEXT) -> tuple[jax.Array, jax.Array]:
    task, examples = _shared.task_and_examples(key, epoch)
    draws = jax.random.normal(examples, (n, context + 1))
    gaussian = draws[:, 1:] @ jnp.asarray(np.linalg.cholesky(covariance(context)).T)
    series = 3**0.5 * jax.scipy.special.erf(gaussian / 2**0.5)
    directions, phases = jnp.split(jax.random.normal(task, (len(DECAYS) + 1, WAVES)), [len(DECAYS)])
    directions *= 1.5 / jnp.linalg.norm(directions, axis=0, keepdims=True)
    waves = jnp.sin(series @ jnp.asarray(averages(context)) @ directions + phases)
    sizes = jnp.asarray(1.25 * _shared.power_law(WAVES, 0.3)[:, None])
    return series[..., None], waves @ sizes + NOISE * draws[:, :1]


def track() -> jbench.Track:
    return jbench.Track(
        name="sequence",
        generate=generate,
        extra_tests={"long": functools.partial(generate, context=LONG_CONTEXT)},
        baseline=jbench.models.Recurrent(1, width=72, cell=_shared.gru, name="rnn_small"),
        metrics=(jbench.metrics.mse, jbench.Metric("long_mse", jbench.metrics.mse.fn, on="long")),
        floors={"mse": NOISE**2, "long_mse": NOISE**2},
        fresh_data=True,
        n_train=500 * 16,
        n_val=1000,
        n_test=4000,
        steps=500,
        batch_size=16,
        domain="time series",
        structure="long memory: correlations decay as a power law",
    )
