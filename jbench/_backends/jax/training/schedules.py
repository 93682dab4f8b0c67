"""What a schedule looks like: whether it decays, and whether it was written in steps, as optax users do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jbench._spec.recipe import constant
from jbench._spec.standard_training import WarmUpAndDecay

_WITHIN, _BEYOND = np.linspace(0, 1, 33)[:-1], np.geomspace(1, 1e6, 64)


class Shape(NamedTuple):
    decays: bool
    is_in_steps: bool


def shape_of(schedule: Callable[[jax.Array], Any] | None) -> Shape:
    if schedule is None or schedule is constant or isinstance(schedule, WarmUpAndDecay):
        return Shape(isinstance(schedule, WarmUpAndDecay), False)
    points = np.concatenate([_WITHIN, _BEYOND]).astype(np.float32)
    values = jax.jit(lambda points: jax.lax.map(lambda t: jnp.asarray(schedule(t), float), points))(points)
    within, beyond = np.split(np.asarray(values), [len(_WITHIN)])
    return Shape(bool(within[-1] < 0.9 * within.max()), _is_in_steps(within, beyond))


def _is_in_steps(within: np.ndarray, beyond: np.ndarray) -> bool:
    """Whether it hardly starts between 0 and 1, and does its work where progress never goes."""
    # A formula in progress, such as 1 - t / 20 or t / 4, leaves every sensible range when carried on.
    if not 0 <= beyond.min() <= beyond.max() <= 100 * max(1, within.max()):
        return False
    little = 0.1 * within.max()
    is_flat = np.ptp(within) < little and np.ptp(beyond) > max(3 * np.ptp(within), little)
    is_warming = within.max() < 0.5 * min(1, beyond.max()) and within[-1] >= within.max()
    return bool(is_flat or is_warming)
