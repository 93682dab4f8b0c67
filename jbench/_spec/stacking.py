"""Ideas applied one on top of another: the parts of an ablation, and a campaign's promotions."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jbench._spec.grid import MAX_CONFIGS, default_rows, grid_rows
from jbench._spec.idea import apply_idea
from jbench._spec.recipe import Recipe
from jbench._spec.registry import Idea
from jbench._spec.signature import Config, Signature
from jbench._spec.track import Track
from jbench._support.errors import InputError

Promoted = Sequence[tuple[Idea, Config]]


def stacked(parts: Mapping[str, Idea], grids: Mapping[str, Any]) -> Idea:
    """One idea that applies the parts in order. Its default grid is the product of theirs, or of `grids`.

    A part's hyperparameter is called `part.name` in it.
    """

    def stack(base: Recipe, **config: Any) -> Any:
        part_rows: list[list[Config]] = []
        for name, part in parts.items():
            if part_rows and not isinstance(base, Recipe):
                raise InputError(
                    "a part that returns a Learner must be the last, since the next needs a Recipe."
                )
            signature, prefix = Signature(part), f"{name}."
            arguments = {
                key.removeprefix(prefix): value for key, value in config.items() if key.startswith(prefix)
            }
            if "lr" in config:
                arguments["lr"] = config["lr"]
            rows = grid_rows(f"grids[{name!r}]", grids[name], signature) if name in grids else None
            base = apply_idea(part, base.replace(grid={}), arguments)
            rows = rows or default_rows(base.grid, signature)
            part_rows.append([_prefixed(row, prefix, signature) for row in rows])
        if (count := math.prod(map(len, part_rows))) > MAX_CONFIGS:
            raise InputError(
                f"the parts' grids give {count:,} combinations, and the limit is {MAX_CONFIGS:,}."
            )
        return base.replace(grid=[_merged(rows) for rows in itertools.product(*part_rows)])

    defaults = {f"{name}.{k}": v for name, part in parts.items() for k, v in Signature(part).defaults.items()}
    if any(Signature(part).takes("lr") for part in parts.values()):
        defaults["lr"] = None
    stack.part_defaults = defaults  # type: ignore[attr-defined]
    return stack


def all_promoted(promoted: Promoted) -> Idea:
    """One idea that applies them all at their settings, and has no grid or check of its own."""
    return lambda base: _promoted_methods(base, promoted)[1]


def built_on(track: Track, promoted: Promoted) -> tuple[Track, Idea | None]:
    """The track with these ideas in its baseline, and an idea to compare against if the last is a Learner."""
    base, last = _promoted_methods(track.baseline, promoted)
    return track.replace(baseline=base), None if last is base else lambda base: last


def _promoted_methods(base: Any, promoted: Promoted) -> tuple[Any, Any]:
    """What the next idea is given, and the last method. On a recipe, nothing builds on a `Learner`."""
    last = base
    for idea, setting in promoted:
        last = apply_idea(idea, base, setting).replace(grid={}, checks=())
        if isinstance(last, type(base)):
            base = last = last._as_baseline(base._shapes)
    return base, last


def _merged(rows: Sequence[Config]) -> Config:
    return {key: value for row in rows for key, value in row.items()}


def _prefixed(row: Config, prefix: str, signature: Signature) -> Config:
    """What jbench applies, and the part does not, is shared by all the parts."""
    return {
        prefix + key if signature.takes(key) and key != "lr" else key: value for key, value in row.items()
    }
