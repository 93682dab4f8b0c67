"""A shortcut from the embeddings to every block, as in the records of modded-nanogpt (Jordan et al. 2024)."""

import flax.linen as nn
import jax

import jbench
from jbench.ideas._shared import transformer_of


def embedding_shortcut(base: jbench.Recipe) -> jbench.Recipe:
    """Mix the embeddings into each block's input, with two learned weights that start at 1 and at 0.

    Example:
        >>> jbench.compare("embedding_shortcut", "language")
    """
    model = transformer_of(base)

    def block(h: jax.Array, layers: jbench.models.Layers) -> jax.Array:
        kept = layers.param("residual", nn.initializers.ones, ())
        added = layers.param("shortcut", nn.initializers.zeros, ())
        return model.block(kept * h + added * layers.embedded, layers)

    return base.swap(block=block)
