"""A made-up language whose entropy is known, and in which nearby and distant context both matter.

Each seed draws its own grammar over 32 tokens. Each of the last `distance` tokens adds a row of a random
table to the next token's logits, less the further back it is, and the last two also act as a pair. A target
counts only where all that decides it lies in the window.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jbench
from jbench.tracks import _shared

VERSION = 2
TOKENS, RANK, TARGETS = 32, 16, 16
FLOORS = {"cross_entropy": 1.852, "accuracy": 0.444}  # at the default distance; see its test


def grammar(key: jax.Array, distance: int) -> tuple[jax.Array, jax.Array]:
    """The `pairs` and the `lags` of `spoken`."""
    lags, pair = jnp.split(jax.random.normal(key, (distance + 3, TOKENS, TOKENS)), [distance])
    last, before, readout = pair[:, :, :RANK]
    sizes = 1.5 * np.arange(distance, 0, -1.0) ** -0.7
    return jnp.einsum("ar,br,cr->abc", before, last, readout) / RANK**0.5, lags * sizes[:, None, None]


def spoken(
    key: jax.Array, n: int, length: int, pairs: jax.Array, lags: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Texts that open at random and go on for `length` tokens, and the logits of those tokens.

    The logits are `pairs[a, b]` for the last two tokens, plus `lags[i, token]` for each earlier token, of
    which the oldest has i = 0.
    """
    opening, draws = jnp.split(jax.random.uniform(key, (len(lags) + length, n)), [len(lags)])
    opening = (opening * len(pairs)).astype(int)

    def speak(past: jax.Array, draw: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        logits = pairs[past[-2], past[-1]] + lags[jnp.arange(len(lags))[:, None], past].sum(0)
        token = _shared.drawn(logits, draw)
        return jnp.concatenate([past[1:], token[None]]), (token, logits)

    tokens, logits = jax.lax.scan(speak, opening, draws)[1]
    return jnp.concatenate([opening, tokens]).T, logits.swapaxes(0, 1)


def generate(key: jax.Array, n: int, epoch: Any = 0, distance: int = 8) -> tuple[jax.Array, Any]:
    task, examples = _shared.task_and_examples(key, epoch)
    text, _ = spoken(examples, n, TARGETS, *grammar(task, distance))
    return text[:, :-1], _shared.at_the_end(text[:, distance:], text.shape[1] - 1)


def track(distance: int = 8) -> jbench.Track:
    _shared.at_least(3, distance=distance)
    model = jbench.models.CausalTransformer(TOKENS, TOKENS, logit_scale=6.0, embedding_scale=0.2)
    return jbench.Track(
        name="language",
        generate=functools.partial(generate, distance=distance),
        baseline=jbench.Recipe(model, jbench.losses.cross_entropy),
        metrics=(jbench.metrics.cross_entropy, jbench.metrics.accuracy),
        floors=FLOORS if distance == 8 else {},
        causal=True,
        fresh_data=True,
        n_train=180 * 24,
        n_val=256,
        n_test=2048,
        steps=180,
        batch_size=24,
        domain="language",
        structure="the next token depends on each of the last few, and most on the nearest",
    )
