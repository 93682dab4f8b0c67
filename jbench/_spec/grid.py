"""From what the user wrote to a checked list of configurations."""

import dataclasses
import functools
import itertools
import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jbench._spec.ranges import Uniform
from jbench._spec.signature import ALWAYS_FLOATS, Config, Signature, distinct, without_lr
from jbench._support.errors import InputError, is_number, suggest

MAX_CONFIGS = 1000
TRIALS = 8


@dataclasses.dataclass(frozen=True)
class SearchSpace:
    """Where one arm's tuning starts.

    Attributes:
        configs: Each has an `lr`.
        is_given: Whether the user gave the grid.
        given_lrs: The learning rates the user gave, which are never extended.
        lists_rates: Whether the grid, or the idea's default grid, names any rate.
        has_ranges: Whether it holds a range.
    """

    configs: Sequence[Config]
    is_given: bool = False
    given_lrs: frozenset[float] = frozenset()
    lists_rates: bool = False
    has_ranges: bool = False

    @functools.cached_property
    def settings(self) -> list[Config]:
        """The configurations without their rates."""
        return distinct(map(without_lr, self.configs))

    def crossed(self, name: str, values: Sequence[Any]) -> "SearchSpace":
        """With each of its configurations at each of these values."""
        return dataclasses.replace(
            self, configs=[{**config, name: v} for v in values for config in self.configs]
        )

    @property
    def decays(self) -> list[float]:
        """The weight decays that it lists."""
        return sorted({config["weight_decay"] for config in self.configs if "weight_decay" in config})


def grid_rows(name: str, grid: Any, signature: Signature) -> list[dict[str, Any]]:
    """The rows of a grid that the user gave as the argument `name`."""
    rows = _rows(name, grid)
    for row in rows:
        for key in row:
            if not signature.accepts(key):
                known = [*signature.names, *signature.always_valid[:2]]
                raise InputError(
                    f"{name} has the key {key!r}, which the idea does not take. {suggest(key, known)}"
                )
    return rows


def default_rows(grid: Any, signature: Signature) -> list[dict[str, Any]]:
    """The rows of an idea's default grid, less what a wrapping idea does not take or has fixed."""
    return [
        {key: value for key, value in row.items() if signature.accepts(key) and key not in signature.bound}
        for row in _rows("the idea's default grid", grid or [{}])
    ]


def search_space(
    name: str,
    grid: Any,
    default: Callable[[], Any],
    signature: Signature,
    lrs: Sequence[float],
    trials: int | None = None,
) -> SearchSpace:
    """From the user's `grid`, or without one from the idea's `default()`."""
    given = grid is not None
    if not given:
        _require(signature, name, {})
    rows = grid_rows(name, grid, signature) if given else default_rows(default(), signature)
    n_ranged = sum(any(isinstance(value, Uniform) for value in row.values()) for row in rows)
    _check_size(name, n_ranged * (trials or TRIALS))  # before the points are drawn
    rows = [point for row in rows for point in _points(row, trials or TRIALS, signature)]
    given_lrs = frozenset(float(row["lr"]) for row in rows if given and is_number(row.get("lr")))
    configs = [{"lr": lr, **row} for row in rows for lr in ([row["lr"]] if "lr" in row else lrs)]
    floats = {*ALWAYS_FLOATS, *(key for config in configs for key, v in config.items() if type(v) is float)}
    floats -= {key for key, v in signature.defaults.items() if type(v) is int and key not in ALWAYS_FLOATS}
    for config in configs:
        _require(signature, name, config)
        config |= {key: float(v) for key, v in config.items() if key in floats and type(v) is int}
        _check_values(name, config)
    _check_size(name, len(distinct(configs)))
    return SearchSpace(distinct(configs), given, given_lrs, any("lr" in row for row in rows), n_ranged > 0)


def starting_lrs(given: Any, default: tuple[float, ...] = ()) -> tuple[float, ...]:
    """The `lrs` of a track or a script."""
    is_several = np.iterable(given) and not isinstance(given, str)
    lrs = tuple(itertools.islice(given, MAX_CONFIGS + 1)) if is_several else (given,)
    if len(lrs) > MAX_CONFIGS:
        raise InputError(
            f"lrs has over {MAX_CONFIGS:,} values. It only says where tuning starts, so give a few."
        )
    lrs = lrs or default
    if not lrs or not all(is_number(lr) and 0 < lr < math.inf for lr in lrs):
        raise InputError(f"lrs must be positive numbers, one or more; got {list(lrs)!r}.")
    return lrs


def require_ranges(spaces: Iterable[SearchSpace], trials: int | None) -> None:
    if trials is not None and not any(space.has_ranges for space in spaces):
        raise InputError(
            "trials is the number of points to draw from ranges, and no grid has one. Put a "
            "jbench.LogUniform or a jbench.Uniform in it, or leave trials out."
        )


def _points(row: dict[str, Any], trials: int, signature: Signature) -> list[dict[str, Any]]:
    """A row at `trials` quasi-random points of its ranges: the same points each time."""
    ranges = {key: value for key, value in row.items() if isinstance(value, Uniform)}
    if not ranges:
        return [row]
    from scipy.stats import qmc  # slow to import

    def at(key: str, fraction: float) -> float:
        value, span = ranges[key]._at(fraction), ranges[key]
        default = 1 if key == "batch_size" else signature.defaults.get(key)
        is_whole = all(type(end) is int for end in (default, span.low, span.high))
        return round(value) if is_whole and key not in ALWAYS_FLOATS else float(f"{value:.6g}")

    fractions = qmc.Halton(len(ranges), seed=0).random(trials).tolist()
    return [row | {key: at(key, f) for key, f in zip(ranges, point, strict=True)} for point in fractions]


def _rows(name: str, grid: Any) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping):
        columns = {key: _column(name, key, values) for key, values in grid.items()}
        for key, values in columns.items():
            if not _length(values):
                raise InputError(f"{name} is empty: {key!r} has no values. List at least one.")
        _check_size(name, math.prod(map(_length, columns.values())))
        rows = [dict(zip(columns, values, strict=True)) for values in itertools.product(*columns.values())]
    elif isinstance(grid, list | tuple) and all(isinstance(row, Mapping) for row in grid):
        _check_size(name, len(grid))
        rows = [dict(row) for row in grid]
    else:
        got = "an iterator" if isinstance(grid, Iterator) else reprlib.repr(grid)
        raise InputError(f"{name} must be a dict of lists or a list of dicts; got {got}.")
    if not grid:
        raise InputError(
            f"{name} is empty. List at least one configuration, or leave it out for the default."
        )
    for row in rows:
        for key in row:
            if not isinstance(key, str):
                raise InputError(f"{name} has the key {key!r}; its keys are the names of hyperparameters.")
    return [{key: _plain(value) for key, value in row.items()} for row in rows]


def _column(name: str, key: Any, values: Any) -> Sequence[Any]:
    """The values to try, which are not copied, since there may be too many."""
    if isinstance(values, Iterator):  # each arm, track and size reads the grid again
        raise InputError(
            f"{name} has an iterator for {key!r}, which can be read only once. Give a list of up to "
            f"{MAX_CONFIGS:,} values, or a jbench.Uniform or jbench.LogUniform range."
        )
    is_several = isinstance(values, list | tuple | range) or getattr(values, "shape", None)
    return values if is_several else [values]


def _length(values: Sequence[Any]) -> int:
    if isinstance(values, range):  # len() overflows on a long one
        return max(0, -((values.start - values.stop) // values.step))
    return len(values)


def _plain(value: Any) -> Any:
    """NumPy and JAX scalars as Python's, with a float32 0.001 read as 0.001."""
    if getattr(value, "shape", None) != ():
        return value
    scalar = np.asarray(value)[()]
    return float(str(scalar)) if scalar.dtype.kind == "f" else scalar.item()


def _check_values(name: str, config: Config) -> None:
    if not (is_number(config["lr"]) and 0 < config["lr"] < math.inf):
        raise InputError(f"lr must be a positive number; {name} has {config['lr']!r}.")
    decay = config.get("weight_decay", 0.0)
    if not (is_number(decay) and 0 <= decay < math.inf):
        raise InputError(f"weight_decay must be a number, 0 or more; {name} has {decay!r}.")
    for key in config.keys() & {"adam_b1", "adam_b2", "warm_up"}:
        if not (is_number(config[key]) and 0 < config[key] < 1):
            raise InputError(f"{key} must be a number between 0 and 1; {name} has {config[key]!r}.")
    for key, value in config.items():
        if type(value) is float and math.isnan(value):
            raise InputError(f"{name} has NaN for {key!r}. Give it a number.")


def _check_size(name: str, size: int) -> None:
    if size > MAX_CONFIGS:
        raise InputError(
            f"{name} has {size:,} configurations, past the limit of {MAX_CONFIGS:,}. Make it coarser."
        )


def _require(signature: Signature, name: str, config: Config) -> None:
    for key in signature.required:
        if key not in config:
            raise InputError(
                f"The idea's argument {key!r} has no default. Give it one, or list values in {name}."
            )
