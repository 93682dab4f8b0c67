"""The baselines' models. Every part is a field, so `base.swap(activation=...)` changes one thing.

Example:
    >>> def layer_norm(base):
    ...     return base.swap(norm=flax.linen.LayerNorm)
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

__all__ = ["CNN", "MLP", "Attention", "PatchConv", "Recurrent", "Transformer"]

Activation = Callable[[jax.Array], jax.Array]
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
            h = self.activation(_normed(self.norm, nn.Dense(self.width)(h)))
        return nn.Dense(self.n_outputs)(h)


class Recurrent(nn.Module):
    """A recurrent cell over `(batch, time, features)`, read out at the last step.

    `cell(width)` makes any Linen RNN cell; `norm()` makes a layer to precede the read-out.
    """

    n_outputs: int
    width: int = 32
    cell: Callable[[int], nn.RNNCellBase] = nn.GRUCell
    norm: Layer | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = nn.RNN(self.cell(self.width), time_major=True)(x.swapaxes(0, 1))
        return nn.Dense(self.n_outputs)(_normed(self.norm, h[-1]))  # type: ignore[arg-type]


class Attention(nn.Module):
    """Causal self-attention: the transformer's default mixer."""

    width: int
    heads: int = 2

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        n, length, _ = h.shape
        q, k, v = (
            nn.Dense(self.width, use_bias=False, name=name)(h).reshape(n, length, self.heads, -1)
            for name in ("query", "key", "value")
        )
        scores = jnp.einsum("nqhd,nkhd->nhqk", q, k) / q.shape[-1] ** 0.5
        weights = nn.softmax(jnp.where(jnp.tri(length, dtype=bool)[None, None], scores, -1e9))
        return nn.Dense(self.width, name="out")(jnp.einsum("nhqk,nkhd->nqhd", weights, v).reshape(h.shape))


class Transformer(nn.Module):
    """A pre-norm transformer over integer tokens, read out at the last position.

    Tokens have shape `(batch, time)`, or `(batch, time, fields)` where a position holds several, whose
    embeddings are summed. `mixer(width)` makes the layer that moves information between positions.
    """

    n_outputs: int
    vocabulary: int
    width: int = 32
    depth: int = 1
    mixer: Layer = Attention
    activation: Activation = nn.relu
    norm: Layer | None = nn.LayerNorm

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        # A product with one-hot counts: the gradient of a lookup is a scatter, which is slow on CPUs.
        counts = nn.one_hot(tokens.reshape(*tokens.shape[:2], -1), self.vocabulary).sum(2)
        h = nn.Dense(self.width, use_bias=False, kernel_init=nn.initializers.normal(1.0))(counts)
        h += self.param("position", nn.initializers.normal(0.02), (1, *h.shape[1:]))
        for layer in range(self.depth):
            h += self.mixer(self.width)(_normed(self.norm, h))
            if layer == self.depth - 1:
                h = h[:, -1]
            h += nn.Dense(self.width)(self.activation(nn.Dense(2 * self.width)(_normed(self.norm, h))))
        return nn.Dense(self.n_outputs)(_normed(self.norm, h))


class PatchConv(nn.Module):
    """`nn.Conv(features, (3, 3))` as shifted slices and one matrix product, which is faster on CPUs."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        _, height, width, _ = x.shape
        padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        shifts = [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
        return nn.Dense(self.features)(jnp.concatenate(shifts, axis=-1))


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
            x = self.activation(_normed(self.norm, self.mixer(self.width * 2**block)(x)))
            n, height, width = len(x), x.shape[1] // 2, x.shape[2] // 2
            x = x[:, : 2 * height, : 2 * width].reshape(n, height, 2, width, 2, -1).mean((2, 4))
        return nn.Dense(self.n_outputs)(x.reshape(len(x), -1))


def _normed(norm: Layer | None, h: jax.Array) -> jax.Array:
    return h if norm is None else norm()(h)
