"""What several tracks share: answers that slip, their floors, and ways to draw a task."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jbench

SLIPS = 0.05


def slipped(key: jax.Array, answers: jax.Array, choices: int) -> jax.Array:
    """The answers, with the share `SLIPS` of them replaced by a random one."""
    draws = jax.random.uniform(jax.random.fold_in(key, 1), answers.shape) / SLIPS
    return jnp.where(draws < 1, (draws * choices).astype(int), answers)


def at_the_end(answers: jax.Array, length: int) -> jbench.Masked:
    """Targets for sequences of this length, of which only the last positions have any."""
    before = (0, 0), (length - answers.shape[1], 0)
    return jbench.Masked(jnp.pad(answers, before), jnp.pad(jnp.ones(answers.shape, bool), before))


def floors(choices: int) -> dict[str, float]:
    """The scores of a model that knows every answer before it slips."""
    chances = np.array([1 - SLIPS * (1 - 1 / choices)] + [SLIPS / choices] * (choices - 1))
    return {"accuracy": float(chances[0]), "cross_entropy": float(-chances @ np.log(chances))}


def at_least(low: int, **arguments: Any) -> None:
    for name, value in arguments.items():
        if not isinstance(value, int) or value < low:
            raise jbench.InputError(f"{name} must be a whole number, {low} or more; got {value!r}.")


def task_and_examples(key: jax.Array, epoch: Any) -> tuple[jax.Array, jax.Array]:
    """A key for what all of a seed's epochs share, and one for this epoch's examples."""
    return key, jax.random.fold_in(key, 1 + epoch)


def power_law(n: int, exponent: float) -> np.ndarray:
    """Weights that fall as rank^(−exponent), with squares that sum to 1."""
    weights = np.arange(1.0, n + 1) ** -exponent
    return weights / np.linalg.norm(weights)


def drawn(logits: jax.Array, uniform: jax.Array) -> jax.Array:
    """A class for each row of logits, from one uniform number. That is cheaper than one for each class."""
    return (jnp.cumsum(jax.nn.softmax(logits), axis=-1)[..., :-1] < uniform[..., None]).sum(-1)


def gru(width: int) -> jbench.models.GRU:
    """With few inputs, the usual small input weights need a SLIPS that makes the recurrent ones unstable."""
    return jbench.models.GRU(width, input_gain=1.0)
