"""The baselines' models, which users reach as `jbench.models`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

Activation = Callable[[jax.Array], jax.Array]
_ZEROS = nn.initializers.zeros
Layer = Callable[..., Callable[[jax.Array], jax.Array]]


class MLP(nn.Module):
    """A multilayer perceptron on the flattened input. `norm()` makes a layer to precede each activation."""

    n_outputs: int
    width: int = 64
    depth: int = 2
    activation: Activation = nn.relu
    norm: Layer | None = None

    @nn.compact
    def __call__(self, x: Any) -> jax.Array:
        h = jnp.concatenate([a.reshape(len(a), -1) for a in jax.tree.leaves(x)], axis=-1)
        for _ in range(self.depth):
            h = self.activation(self.layer(h))
        return self.read_out(h)

    @nn.nowrap
    def layer(self, h: jax.Array) -> jax.Array:
        """A new hidden layer, before its activation. A subclass may wire these in another way."""
        return normed(self.norm, dense(self.width, h))

    @nn.nowrap
    def read_out(self, h: jax.Array) -> jax.Array:
        return dense(self.n_outputs, h)


class GRU(nn.RNNCellBase):
    """A GRU cell, as `nn.GRUCell` with one matrix for the three gates and uniform initial weights.

    It works with features along the first axis, so each gate is a contiguous block. With
    `input_gain`, the input weights start with that deviation over √fan-in, as Flax's cells do at 1.
    """

    features: int
    input_gain: float | None = dataclasses.field(default=None, kw_only=True)

    @property
    def num_feature_axes(self) -> int:
        return 1

    @nn.nowrap
    def initialize_carry(self, rng: Any, input_shape: tuple[int, ...]) -> jax.Array:
        return jnp.zeros((*input_shape[:-1], self.features))

    def __call__(self, h: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = self.run(h, x[:, None])
        return h, h

    @nn.compact
    def run(self, h: jax.Array, xs: jax.Array) -> jax.Array:
        """The state after all of `xs`, of shape `(batch, time, features)`."""
        n, init = self.features, uniform(self.features)
        of_inputs = init if self.input_gain is None else uniform(xs.shape[-1] / (3 * self.input_gain**2))
        kernel, bias = (
            self.param("kernel", of_inputs, (xs.shape[-1], 3 * n)),
            self.param("bias", _ZEROS, (3 * n,)),
        )
        recurrent = self.param("recurrent_kernel", init, (n, 3 * n)).T
        recurrent_bias = self.param("recurrent_bias", _ZEROS, (n,))[:, None]
        affine = jnp.concatenate([kernel, bias[None]]).T

        def step(h: jax.Array, x: jax.Array) -> tuple[jax.Array, None]:
            (xr, xz, xn), (hr, hz, hn) = jnp.split(affine @ x, 3), jnp.split(recurrent @ h, 3)
            reset, keep = (0.5 + 0.5 * jnp.tanh(0.5 * a) for a in (xr + hr, xz + hz))
            new = jnp.tanh(xn + reset * (hn + recurrent_bias))
            return new + keep * (h - new), None

        xs = jnp.pad(xs, ((0, 0), (0, 0), (0, 1)), constant_values=1).transpose(1, 2, 0)
        return jax.lax.scan(step, h.T.astype(jnp.result_type(xs, affine)), xs, unroll=8)[0].T


class Recurrent(nn.Module):
    """A recurrent cell over `(batch, time, features)`, read out at the last step.

    `cell(width)` makes any Linen RNN cell; `norm()` makes a layer to precede the read-out.
    """

    n_outputs: int
    width: int = 32
    cell: Callable[[int], nn.RNNCellBase] = GRU
    norm: Layer | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        cell = self.cell(self.width)
        if type(cell) is GRU:
            h = cell.run(cell.initialize_carry(None, x[:, 0].shape), x)
        else:
            h = nn.RNN(cell, time_major=True)(x.swapaxes(0, 1))[-1]
        return dense(self.n_outputs, normed(self.norm, h))


class PatchConv(nn.Module):
    """`nn.Conv(features, (3, 3))` as shifted slices and one matrix product, which is faster on CPUs."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.Dense(self.features)(patches(x))


def patches(x: jax.Array) -> jax.Array:
    """For each pixel, the channels of the 3×3 pixels around it."""
    _, height, width, _ = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    shifts = [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return jnp.concatenate(shifts, axis=-1)


class CNN(nn.Module):
    """Blocks of `mixer(channels)`, activation and 2×2 mean pooling over `(batch, height, width, channels)`.

    The first block has `width` channels and each later one twice as many as the last.
    """

    n_outputs: int
    width: int = 8
    depth: int = 2
    mixer: Layer = PatchConv
    activation: Activation = nn.relu
    norm: Layer | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for block in range(self.depth):
            x = self.activation(normed(self.norm, self.mixer(self.width * 2**block)(x)))
            n, height, width = len(x), x.shape[1] // 2, x.shape[2] // 2
            x = x[:, : 2 * height, : 2 * width].reshape(n, height, 2, width, 2, -1).mean((2, 4))
        return nn.Dense(self.n_outputs)(x.reshape(len(x), -1))


def uniform(fan_in: float) -> Callable[..., jax.Array]:
    """Uniform on ±1/√fan_in, as in PyTorch. Flax's truncated normal takes longer to compile."""

    def init(key: jax.Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)

    return init


def dense(width: int, h: jax.Array) -> jax.Array:
    return nn.Dense(width, kernel_init=uniform(h.shape[-1]))(h)


def normed(norm: Layer | None, h: jax.Array) -> jax.Array:
    return h if norm is None else norm()(h)
