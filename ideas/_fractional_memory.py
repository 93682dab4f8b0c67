"""A recurrent model whose memory fades as a power law.

The state is a bank of modes, h_k ← exp(−r_k)·(h_k + u), read as Σ w_k·h_k. An input of lag t therefore
counts Σ w_k·exp(−r_k·t), which the rates and weights make close to t^(−p).
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench import analytic

LAGS = 64  # the slope is fitted on lags 1 to 64

# The baseline GRU's initial weights, so that a verdict is about the memory and not the initialiser.
_uniform = functools.partial(nn.initializers.variance_scaling, 1 / 3, distribution="uniform")


class FractionalRNN(nn.Module):
    n_outputs: int
    width: int
    modes: int
    p: float
    min_rate: float
    max_rate: float
    learn_rates: bool
    learn_weights: bool

    def setup(self) -> None:
        rates, weights = analytic.exponential_sum(self.p, self.modes, self.min_rate, self.max_rate)
        if self.learn_rates:
            rates *= jnp.exp(self.param("log_rate_change", nn.initializers.zeros, (self.modes,)))
        if self.learn_weights:
            weights *= jnp.exp(self.param("log_weight_change", nn.initializers.zeros, (self.modes,)))
        self.rates, self.weights = rates, weights
        self.encode = nn.Dense(self.width, kernel_init=_uniform("fan_out"))
        self.feedback = self.param("feedback", _uniform("fan_in"), (self.width, self.width))
        self.hidden = nn.Dense(self.width, kernel_init=_uniform("fan_in"))
        self.out = nn.Dense(self.n_outputs, kernel_init=_uniform("fan_in"))

    def remember(self, bank: jax.Array, u: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Add `u`, of shape (batch, width), to every mode and let one step pass."""
        bank = jnp.exp(-self.rates)[:, None, None] * (bank + u[None])
        return bank, jnp.tensordot(self.weights, bank, 1)

    def kernel(self) -> jax.Array:
        """What the bank returns at lags 1 to 64 after a unit input."""
        impulse = jnp.zeros((LAGS, 1, 1)).at[0].set(1)
        return jax.lax.scan(self.remember, jnp.zeros((self.modes, 1, 1)), impulse)[1].ravel()

    def radius(self, dt: float) -> jax.Array:
        """The spectral radius of the bank's diagonal transition over a time `dt`."""
        return jnp.exp(-dt * self.rates.min())

    def __call__(self, x: jax.Array) -> jax.Array:
        drive = self.encode(x.swapaxes(0, 1))

        def step(carry: Any, inputs: jax.Array) -> tuple[Any, None]:
            bank, memory, _ = carry
            u = jnp.tanh(inputs + memory @ self.feedback)
            return (*self.remember(bank, u), u), None

        empty = jnp.zeros_like(drive[0])
        _, memory, u = jax.lax.scan(step, (jnp.stack([empty] * self.modes), empty, empty), drive)[0]
        return self.out(jnp.tanh(self.hidden(jnp.concatenate([memory, u], axis=-1))))


def fractional_memory(
    base: jbench.Recipe,
    p: float = 0.5,
    min_rate: float = 1e-4,
    max_rate: float = 4.0,
    learn_rates: bool = False,
    learn_weights: bool = False,
    modes: int = 8,
    width: int = 32,
) -> jbench.Recipe:
    """Replace the model by a bank of decaying modes that approximates the kernel t^(-p).

    Example:
        >>> jbench.compare("fractional_memory", "sequence", grid={"min_rate": [1e-4, 1 / 128]})
    """
    x, y = base.spec
    if getattr(x, "ndim", 0) != 2 or not jnp.issubdtype(x.dtype, jnp.floating) or getattr(y, "ndim", 2) > 1:
        raise jbench.NotApplicable(
            "needs real inputs of shape (time, features) and one target vector for each"
        )

    def lines(trained: jbench.Trained) -> dict[str, tuple[jax.Array, jax.Array]]:
        lags = jnp.arange(1.0, LAGS + 1)
        return {"kernel": (lags, trained.apply(method="kernel")), "power law": (lags, lags**-p)}

    def radius(trained: jbench.Trained, dt: float) -> jax.Array:
        return trained.apply(dt, method="radius")

    slope = jbench.Check(
        f"kernel slope, lags 1 to {LAGS}",
        lambda trained: analytic.log_slope(*lines(trained)["kernel"]),
        near=-p,
        tol=0.1,
        by_construction=not (learn_rates or learn_weights),
        picture=jbench.Picture(lines, "lag", "weight", log=True),
    )
    radii = [
        jbench.Check(
            f"spectral radius, dt={dt:g}",
            functools.partial(radius, dt=dt),
            at_most=1 - 1e-7,
            by_construction=True,
        )
        for dt in (0.1, 1.0, 4.0)
    ]
    model = FractionalRNN(base.n_outputs, width, modes, p, min_rate, max_rate, learn_rates, learn_weights)
    return base.replace(model=model, checks=(*base.checks, slope, *radii))
