"""The same idea with a larger or a smaller model."""

import functools
from typing import Any

from jbench._models.model import parts_of
from jbench._spec.idea import apply_idea, unchanged
from jbench._spec.recipe import Recipe
from jbench._spec.registry import Idea
from jbench._spec.signature import Signature
from jbench._support.names import name_of


def sizes_of(model: Any, part: str) -> list[int]:
    """The values of a part, such as `width`, in a Linen model and in the models that are its fields."""
    sizes = []
    for name, value in parts_of(model).items():
        sizes += [value] if name == part and type(value) is int else sizes_of(value, part)
    return sizes


def resized(idea: Idea, part: str, factor: float) -> Idea:
    """`idea`, given a baseline whose `part` is multiplied, and likewise its own argument of that name.

    If the model that it returns follows neither, that model's part is multiplied.
    """
    default = Signature(idea).defaults.get(part)

    @functools.wraps(idea)
    def sized(base: Recipe, **arguments: Any) -> Any:
        size = arguments.get(part, default)
        changed = {part: _times(size, factor)} if type(size) is int else {}
        larger = base.replace(model=_resized(base.model, part, factor)) if isinstance(base, Recipe) else base
        made = apply_idea(idea, larger, arguments | changed)
        usual = apply_idea(idea, base, arguments)
        if isinstance(made, Recipe) and sizes_of(made.model, part) == sizes_of(
            getattr(usual, "model", None), part
        ):
            return made if changed else made.replace(model=_resized(made.model, part, factor))
        return made

    sized.__name__ = "baseline" if idea is unchanged else name_of(idea)
    return sized


def _resized(model: Any, part: str, factor: float) -> Any:
    changes = {
        name: _times(value, factor) if type(value) is int else _resized(value, part, factor)
        for name, value in parts_of(model).items()
        if (name == part and type(value) is int) or sizes_of(value, part)
    }
    return model.clone(**changes) if changes else model


def _times(size: int, factor: float) -> int:
    return max(1, round(size * factor))
