"""Images of 8×8 pixels in 10 classes, for a convolutional network.

An image is noise, with one motif of 3×3 pixels added at a random place. The motif decides the class. Each
seed draws motifs of its own, whose frequencies fall as a power law. A model that shares no weights has to
learn each motif at each of the 36 places.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jbench
from jbench.tracks import _shared

VERSION = 2
SIZE, SIDE, MOTIFS, CLASSES = 8, 3, 40, 10
PLACES = SIZE - SIDE + 1  # along each axis
STRENGTH = 6.0  # a motif's norm, where the noise of a pixel is 1
FLOORS = {"cross_entropy": 0.1034, "accuracy": 0.9645}  # those of `logits`; see its test


def frequencies() -> np.ndarray:
    return _shared.power_law(MOTIFS, 0.5) ** 2


def templates(task: jax.Array) -> jax.Array:
    """The images without their noise, as motifs × places × pixels."""
    motifs = jax.random.normal(task, (MOTIFS, SIDE, SIDE))
    motifs *= STRENGTH / jnp.linalg.norm(motifs, axis=(1, 2), keepdims=True)
    shifts = np.stack([np.eye(SIDE, SIZE, place) for place in range(PLACES)])
    placed = jnp.einsum("mij,aiy,bjx->mabyx", motifs, shifts, shifts)
    return placed.reshape(MOTIFS, PLACES**2, SIZE**2)


def logits(task: jax.Array, images: jax.Array) -> jax.Array:
    """The best possible prediction, by Bayes' rule."""
    matches = jnp.einsum("mpi,ni->nmp", templates(task), images.reshape(len(images), -1))
    of_motif = jax.nn.logsumexp(matches, axis=-1) + np.log(frequencies())[None]
    return jax.nn.logsumexp(of_motif.reshape(len(images), -1, CLASSES), axis=1)


def generate(key: jax.Array, n: int, epoch: Any = 0) -> tuple[jax.Array, jax.Array]:
    task, examples = _shared.task_and_examples(key, epoch)
    noise, choices = jnp.split(jax.random.normal(examples, (n, SIZE**2 + 2)), [SIZE**2], axis=1)
    for_motif, for_place = jax.scipy.special.ndtr(choices).T
    motif = _shared.drawn(jnp.log(frequencies())[None], for_motif)
    place = _shared.drawn(jnp.zeros((1, PLACES**2)), for_place)
    images = noise + templates(task)[motif, place]
    return images.reshape(n, SIZE, SIZE, 1), motif % CLASSES


def track() -> jbench.Track:
    model = jbench.models.CNN(CLASSES, width=16, name="cnn_small")
    return jbench.Track(
        name="images",
        generate=generate,
        baseline=jbench.Recipe(model, jbench.losses.cross_entropy),
        metrics=(jbench.metrics.cross_entropy, jbench.metrics.accuracy),
        floors=FLOORS,
        fresh_data=True,
        n_train=500 * 16,
        n_val=2000,
        n_test=8000,
        steps=500,
        batch_size=16,
        domain="images",
        structure="local patterns, which mean the same wherever they lie in the image",
    )
