"""Random textures of 8×8 pixels in 10 classes, for a convolutional network.

Each seed draws a teacher with 32 filters of 3×3 pixels. Their rectified responses, averaged over each quarter
of the image, give the logits from which the label is drawn. The filters' weights fall as a power law.
"""

from typing import Any

import jax
import jax.numpy as jnp

import jbench
from jbench.tracks import _shared

VERSION = 1
SIZE, FILTERS, CLASSES = 8, 32, 10
LESS_LINEAR = 0.2  # a plain ReLU is mostly linear, and logistic regression would then match the baseline
FLOORS = {"cross_entropy": 0.321, "accuracy": 0.875}  # the teacher's own scores; see its test


def images_and_logits(task: jax.Array, key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    filters, readout = jnp.split(jax.random.normal(task, (9 + 4 * CLASSES, FILTERS)), [9])
    filters /= jnp.linalg.norm(filters, axis=0, keepdims=True)
    readout = readout.reshape(4, CLASSES, FILTERS) * _shared.power_law(FILTERS, 0.6)[None, None]
    images = jax.random.normal(key, (n, SIZE, SIZE))
    inner = SIZE - 2
    patches = jnp.stack(
        [images[:, i : i + inner, j : j + inner] for i in range(3) for j in range(3)], axis=-1
    )
    filtered = patches @ filters
    responses = jax.nn.relu(filtered) - LESS_LINEAR * filtered - (2 * jnp.pi) ** -0.5  # less their mean
    quarters = responses.reshape(n, 2, inner // 2, 2, inner // 2, FILTERS).mean((2, 4)).reshape(n, 4, FILTERS)
    return images[..., None], 30 * jnp.einsum("nqf,qcf->nc", quarters, readout)


def generate(key: jax.Array, n: int, epoch: Any = 0) -> tuple[jax.Array, jax.Array]:
    task, examples = _shared.task_and_examples(key, epoch)
    images, logits = images_and_logits(task, examples, n)
    return images, _shared.drawn(logits, jax.random.uniform(jax.random.fold_in(examples, 1), (n,)))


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
        structure="local patterns, which count wherever they lie in a quarter of the image",
    )
