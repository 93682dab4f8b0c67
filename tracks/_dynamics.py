"""A damped pendulum that is pushed sideways: θ'' = −4·sin θ − 0.3·θ' + u·cos θ + f.

The input is 8 rows of (angle, angular velocity, push), 0.1 s apart, and the target is the angle and angular
velocity one step after the last, measured with noise. Each push is drawn afresh and held for its step. So is
the force f, a sum of 128 waves in the last two rows, which each seed draws, and whose sizes fall as a power
law.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import jbench
from jbench import analytic
from jbench.tracks import _shared

VERSION = 3
GRAVITY, DAMPING, DT = 4.0, 0.3, 0.1
WINDOW, HORIZON = 8, 16
WAVES, FORCE, NOISE = 128, 3.0, 0.02


def advance(state: jax.Array, push: jax.Array, force: jax.Array) -> jax.Array:
    """One classical Runge–Kutta step of `(..., 2)` states."""

    def rate(s: jax.Array) -> jax.Array:
        angle, velocity = s[..., 0], s[..., 1]
        torque = push * jnp.cos(angle) + force
        return jnp.stack([velocity, torque - GRAVITY * jnp.sin(angle) - DAMPING * velocity], axis=-1)

    return analytic.runge_kutta_step(rate, state, DT)


def simulate(task: jax.Array, key: jax.Array, n: int, steps: int) -> jax.Array:
    """`n` trajectories of `steps` rows, with the force that `task` fixes.

    The start and the pushes are uniform on ±1.5. Before the first row there is one of zeros.
    """
    directions, phases = jnp.split(jax.random.normal(task, (7, WAVES)), [6])
    directions /= jnp.linalg.norm(directions, axis=0, keepdims=True)
    sizes = jnp.asarray(FORCE * _shared.power_law(WAVES, 0.3), phases.dtype)
    draws = jax.random.uniform(key, (n, steps + 2), minval=-1.5, maxval=1.5)

    def step(past: tuple[jax.Array, jax.Array], push: jax.Array) -> tuple[Any, jax.Array]:
        state, last_row = past
        row = jnp.concatenate([state, push[:, None]], axis=-1)
        force = jnp.sin(2.5 * jnp.concatenate([last_row, row], axis=-1) @ directions + 3 * phases) @ sizes
        return (advance(state, push, force), row), row

    return jax.lax.scan(step, (draws[:, :2], jnp.zeros((n, 3))), draws[:, 2:].T)[1].swapaxes(0, 1)


def generate(key: jax.Array, n: int, epoch: Any = 0) -> tuple[jax.Array, jax.Array]:
    task, examples = _shared.task_and_examples(key, epoch)
    rows = simulate(task, examples, n, WINDOW + 1)
    noise = NOISE * jax.random.normal(jax.random.fold_in(examples, 1), (n, 2))
    return rows[:, :WINDOW], rows[:, WINDOW, :2] + noise


def generate_futures(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    """Windows, and the whole rows that follow them."""
    rows = simulate(*_shared.task_and_examples(key, 0), n, WINDOW + HORIZON)
    return rows[:, :WINDOW], rows[:, WINDOW:]


def rollout_mse(predict: Callable[[jax.Array], jax.Array], batch: jbench.Batch, key: jax.Array) -> jax.Array:
    """The error over 16 steps when the model is fed its own predictions and the true pushes."""

    def step(window: jax.Array, truth: jax.Array) -> tuple[jax.Array, jax.Array]:
        state = predict(window)
        row = jnp.concatenate([state, truth[:, 2:]], axis=-1)
        return jnp.concatenate([window[:, 1:], row[:, None]], axis=1), jnp.mean((state - truth[:, :2]) ** 2)

    return jax.lax.scan(step, batch.x, batch.y.swapaxes(0, 1))[1].mean()


def track() -> jbench.Track:
    return jbench.Track(
        name="dynamics",
        generate=generate,
        extra_tests={"futures": generate_futures},
        baseline=jbench.models.Recurrent(2, width=80, cell=_shared.gru, name="rnn_small"),
        metrics=(jbench.metrics.mse, jbench.Metric("rollout_mse", rollout_mse, on="futures")),
        floors={"mse": NOISE**2},
        fresh_data=True,
        n_train=500 * 32,
        n_val=2000,
        n_test=4000,
        steps=500,
        batch_size=32,
        domain="dynamics and control",
        structure="a short history of a smooth, stable system with a control input",
    )
