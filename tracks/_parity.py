"""State tracking: at each position, whether the ones so far are odd in number.

`long_accuracy` scores the same model on sequences four times as long, at the positions beyond those that it
was trained on. One answer in 20 is random. The baseline's mixer is a GRU: attention does worse here
than nearest neighbours. It has only 16 sequences to learn from, since with more it makes no mistake.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench.tracks import _shared

VERSION = 3
LONGER = 4


def generate(key: jax.Array, n: int, length: int, skipped: int = 0) -> tuple[jax.Array, jbench.Masked]:
    bits = jax.random.bernoulli(key, shape=(n, length)).astype(int)
    answers = _shared.slipped(key, jnp.cumsum(bits, axis=1) % 2, 2)
    return bits, _shared.at_the_end(answers[:, skipped:], length)


def gru(width: int) -> nn.Module:
    return nn.RNN(jbench.models.GRU(width))


def track(length: int = 16) -> jbench.Track:
    _shared.at_least(2, length=length)
    model = jbench.models.CausalTransformer(2, 2, width=16, mixer=gru)
    floors, accuracy = _shared.floors(2), jbench.metrics.accuracy
    return jbench.Track(
        name="parity",
        generate=functools.partial(generate, length=length),
        extra_tests={"long": functools.partial(generate, length=LONGER * length, skipped=length)},
        baseline=jbench.Recipe(model, jbench.losses.cross_entropy),
        metrics=(
            accuracy,
            jbench.metrics.cross_entropy,
            jbench.Metric("long_accuracy", accuracy.fn, "higher", on="long"),
        ),
        floors=floors | {"long_accuracy": floors["accuracy"]},
        causal=True,
        n_train=16,
        n_val=256,
        n_test=1024,
        steps=300,
        batch_size=16,
        lrs=(0.01, 0.03, 0.1),
        domain="token sequences",
        structure="one bit of state, which every input may flip",
    )
