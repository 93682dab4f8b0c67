"""The training that a careful practitioner would give a baseline."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jbench._spec.recipe import Recipe, constant
from jbench._spec.signature import Config
from jbench._support.errors import InputError

STEPS = 1000
LRS = (0.003, 0.01, 0.03)
# Over this many epochs every usual rate may learn the noise by heart, so that a search among them finds no
# slope to follow. A low rate then does the job of early stopping.
MANY_EPOCHS, WIDE_LRS = 20, (0.0001, 0.0003, 0.001, *LRS)


@dataclasses.dataclass(frozen=True, eq=False)
class Adam:
    """The usual b2 of 0.999 remembers the large early gradients for as long as a short run lasts."""

    __name__ = "adam"
    b1: Any = 0.9
    b2: Any = 0.95

    def __call__(self, lr: Any) -> optax.GradientTransformation:
        return optax.adam(lr, b1=self.b1, b2=self.b2)

    def __str__(self) -> str:
        return f"Adam (b2 = {self.b2:g})" if self.b1 == 0.9 else f"Adam (b1 = {self.b1:g}, b2 = {self.b2:g})"


@dataclasses.dataclass(frozen=True, eq=False)
class WarmUpAndDecay:
    """Up over this share of the steps, then down to 0, both in a straight line."""

    __name__ = "warm_up_and_decay"
    share: Any = 0.05

    def __call__(self, progress: jax.Array) -> jax.Array:
        return jnp.minimum(0.01 + progress / self.share, (1 - progress) / (1 - self.share))

    def __str__(self) -> str:
        return f"linear decay after {100 * self.share:.3g}% warm-up"


adam, warm_up_and_decay = Adam(), WarmUpAndDecay()
# The keys of a grid that change this training: the field of the recipe, its class, and the field of that.
KEYS = {
    "adam_b1": ("optimizer", Adam, "b1"),
    "adam_b2": ("optimizer", Adam, "b2"),
    "warm_up": ("schedule", WarmUpAndDecay, "share"),
}


def strengthened(recipe: Recipe) -> Recipe:
    """What `recipe` has set for itself is kept."""
    return recipe.replace(
        optimizer=adam if recipe.optimizer is optax.adam else recipe.optimizer,
        schedule=warm_up_and_decay if recipe.schedule is constant else recipe.schedule,
        clip=1.0 if recipe.clip is None else recipe.clip,
    )


def with_values(base: Any, values: Config) -> Any:
    """A baseline with other values for some of `KEYS`, which an idea then inherits."""
    for key, value in values.items():
        part, kind, field = KEYS[key]
        if not isinstance(current := getattr(base, part, None), kind):
            raise InputError(
                f"{key} is for the {part} that jbench gives a baseline, and this one has its own."
            )
        changed = dataclasses.replace(current, **{field: value})  # type: ignore[type-var]
        base = dataclasses.replace(base, **{part: changed})
    return base
