"""Images of 8×8 pixels in 10 classes, for a convolutional network.

An image is noise, with one motif of 3×3 pixels added at a random place. The motif decides the class. Each
seed draws motifs of its own, whose frequencies follow Zipf's law. A model that shares no weights has to
learn each motif at each of the 36 places. One label in 20 is replaced by a random one.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jbench
from jbench.tracks import _shared

VERSION = 2
SIZE, SIDE, MOTIFS, CLASSES = 8, 3, 200, 10
PLACES = SIZE - SIDE + 1  # along each axis
STRENGTH, NOISE = 7.5, 0.5  # a motif's norm, and a pixel's deviation: the noise almost never hides a motif


def templates(task: jax.Array) -> jax.Array:
    """The images without their noise, as motifs × places × pixels."""
    motifs = jax.random.normal(task, (MOTIFS, SIDE, SIDE))
    motifs *= STRENGTH / jnp.linalg.norm(motifs, axis=(1, 2), keepdims=True)
    shifts = np.stack([np.eye(SIDE, SIZE, place) for place in range(PLACES)])
    placed = jnp.einsum("mij,aiy,bjx->mabyx", motifs, shifts, shifts)
    return placed.reshape(MOTIFS, PLACES**2, SIZE**2)


def generate(key: jax.Array, n: int, epoch: Any = 0) -> tuple[jax.Array, jax.Array]:
    task, examples = _shared.task_and_examples(key, epoch)
    noise, choices = jnp.split(jax.random.normal(examples, (n, SIZE**2 + 2)), [SIZE**2], axis=1)
    for_motif, for_place = jax.scipy.special.ndtr(choices).T
    motif = _shared.drawn(-jnp.log(jnp.arange(1.0, MOTIFS + 1))[None], for_motif)
    place = _shared.drawn(jnp.zeros((1, PLACES**2)), for_place)
    images = templates(task)[motif, place] + NOISE * noise
    return images.reshape(n, SIZE, SIZE, 1), _shared.slipped(examples, motif % CLASSES, CLASSES)


def track() -> jbench.Track:
    model = jbench.models.CNN(CLASSES, width=16, name="cnn_small")
    return jbench.Track(
        name="images",
        generate=generate,
        baseline=jbench.Recipe(model, jbench.losses.cross_entropy),
        metrics=(jbench.metrics.cross_entropy, jbench.metrics.accuracy),
        floors=_shared.floors(CLASSES),
        fresh_data=True,
        n_train=300 * 64,
        n_val=2000,
        n_test=8000,
        steps=300,
        batch_size=64,
        lrs=(0.01, 0.03, 0.1),
        domain="images",
        structure="local patterns, which mean the same wherever they lie in the image",
    )
