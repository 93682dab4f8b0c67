"""Forecasting fractionally integrated noise, ARFIMA(0, 0.4, 0), whose correlations decay as lag^(−0.2).

The input is 32 values and the target is the mean of the next 8, which leans on the far past more than
a single step does. `long_mse` gives the same model 128 values.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import jbench

MEMORY = 0.4
CONTEXT, LONG_CONTEXT, HORIZON = 32, 128, 8


def covariance(length: int) -> np.ndarray:
    """At unit variance, from the recursion ρ(k) = ρ(k−1)·(k − 1 + d) / (k − d)."""
    lags = np.arange(length)
    correlation = np.cumprod(np.where(lags > 0, (lags - 1 + MEMORY) / (lags - MEMORY), 1.0))
    return correlation[np.abs(lags[:, None] - lags[None, :])]


def generate(key: jax.Array, n: int, context: int = CONTEXT) -> tuple[jax.Array, jax.Array]:
    length = context + HORIZON
    series = jax.random.normal(key, (n, length)) @ jnp.asarray(np.linalg.cholesky(covariance(length)).T)
    return series[:, :context, None], series[:, context:].mean(axis=1, keepdims=True)


track = jbench.Track(
    name="sequence",
    generate=generate,
    baseline=jbench.Recipe(jbench.models.Recurrent(1, name="rnn_small")),
    metrics=(jbench.metrics.mse, jbench.Metric("long_mse", jbench.metrics.mse.fn, on="long")),
    extra_tests={"long": functools.partial(generate, context=LONG_CONTEXT)},
    domain="time series",
    structure="long memory: correlations decay as a power law",
)
