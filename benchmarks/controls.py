"""For each general track, its baseline without what the track is meant to test."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from known_changes import short_window

import jbench
from jbench._models.networks import patches


def linear(base: jbench.Recipe) -> jbench.Recipe:
    return base.swap(activation=lambda h: h)


class LastStep(nn.Module):
    inner: nn.Module

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.inner(x[:, -1:])


def no_memory(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(model=LastStep(base.model))


class Unshared(nn.Module):
    """A 3×3 convolution with weights of its own at each pixel."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        _, height, width, channels = x.shape
        shape = height, width, 9 * channels, self.features
        kernel = self.param("kernel", nn.initializers.normal((9 * channels) ** -0.5), shape)
        bias = self.param("bias", nn.initializers.zeros, (1, height, width, self.features))
        return jnp.einsum("nhwi,hwio->nhwo", patches(x), kernel) + bias


def no_weight_sharing(base: jbench.Recipe) -> jbench.Recipe:
    return base.swap(mixer=Unshared)


CONTROLS = {
    "tabular": linear,
    "language": short_window,
    "sequence": no_memory,
    "dynamics": no_memory,
    "images": no_weight_sharing,
}
