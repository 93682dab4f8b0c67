"""A table's columns as a model's inputs. Whatever is fitted is fitted on each seed's training rows."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jbench._data import inputs
from jbench._data.rows import moments, standardized
from jbench._data.spelling import plain_spelling
from jbench._data.table_files import Column
from jbench._support.errors import InputError

MAX_LEVELS = 32
_CYCLES = {"hour": 86_400, "weekday": 7 * 86_400, "season": 31_556_952}


class Input(NamedTuple):
    """How one column is stored. It is plain data, so that a saved model can read new rows in the same way.

    Attributes:
        kind: "category", "number" or "date".
        parts: A category's values; or of a date, "time" and the names of its cycles.
        offset: What is subtracted from a number or a time, before float32 can lose its differences.
        has_gaps: Whether a gap has a flag, or a code, of its own.
    """

    name: str
    kind: str
    parts: Sequence[str]
    offset: float
    has_gaps: bool

    @staticmethod
    def of(name: str, column: Column, is_time: bool) -> "Input":
        """The column that orders the rows gives only its cycles."""
        values, has_gaps = column.values, not column.present.all()
        if values.dtype.kind == "U":
            return Input(name, "category", np.unique(values).tolist(), 0, has_gaps)
        if values.dtype.kind != "M":
            numbers = inputs.numbers(values, f"Column {name!r}")
            return Input(
                name, "number", [] if is_time else ["value"], inputs.typical(numbers).item(), has_gaps
            )
        seconds = values.astype(np.int64)
        cycles = [
            cycle
            for cycle, period in _CYCLES.items()
            if np.ptp(seconds % period) and np.ptp(seconds) >= period
        ]
        return Input(
            name, "date", cycles if is_time else ["time", *cycles], inputs.typical(seconds).item(), has_gaps
        )

    def numbers(self, column: Column) -> list[np.ndarray]:
        """With NaN in the gaps, and then their flag."""
        if (column.values.dtype.kind == "M") != (self.kind == "date") and len(column.values):
            raise InputError(f"Column {self.name!r} must hold a {self.kind}, as it did in training.")
        values = (
            column.values.astype(np.int64)
            if self.kind == "date"
            else inputs.numbers(column.values, f"Column {self.name!r}")
        )
        found = []
        for part in self.parts:
            if part in _CYCLES:
                angle = 2 * np.pi * (values % _CYCLES[part]) / _CYCLES[part]
                found += [np.sin(angle), np.cos(angle)]
            else:
                found.append(inputs.less(values, self.offset))
        features = [_with_gaps_filled(feature, column.present, np.nan) for feature in found]
        return [*features, ~column.present] if self.has_gaps else features

    def codes(self, column: Column) -> np.ndarray:
        """A value that training never saw is -1, which is no category."""
        distinct, places = np.unique(column.values.astype(str), return_inverse=True)
        codes = np.array(list(map(self.coder(), distinct.tolist())), int)
        return _with_gaps_filled(codes[places], column.present, len(self.parts))

    def coder(self) -> Callable[[str], int]:
        """From a value to its category's code, in whichever spelling."""
        exact = {part: code for code, part in enumerate(self.parts)}
        plain = {plain_spelling(part): code for part, code in exact.items()}
        return lambda value: exact.get(value, plain.get(plain_spelling(value), -1))

    def __str__(self) -> str:
        if self.kind == "category":
            is_cut = len(self.parts) + self.has_gaps > MAX_LEVELS
            kept = f", the {MAX_LEVELS} most common" if is_cut else ""
            return f"{len(self.parts):,} categories{kept}, one-hot"
        return (
            f"a date, as its {', '.join(self.parts)}, scaled" if self.kind == "date" else "a number, scaled"
        )


def stored(described: Sequence[Input], table: Mapping[str, Column]) -> dict[str, np.ndarray]:
    """The `numbers`, NaN where missing, and the categories' `codes`."""
    if absent := [column.name for column in described if column.name not in table]:
        raise InputError(f"The table lacks the columns {absent[:10]}, which the model was trained on.")
    numbers = [
        a for column in described if column.kind != "category" for a in column.numbers(table[column.name])
    ]
    codes = [column.codes(table[column.name]) for column in described if column.kind == "category"]
    n = len(table[described[0].name].present)
    return {
        "numbers": np.array(numbers, float).reshape(len(numbers), n).T,
        "codes": np.array(codes, np.int32).reshape(len(codes), n).T,
    }


@dataclasses.dataclass(frozen=True)
class Encoder:
    """From what `stored` gives to features, by a program of one size for any number of columns.

    Attributes:
        rounding: For each number, the differences that are only rounding.
    """

    described: Sequence[Input]
    rounding: np.ndarray

    @staticmethod
    def of(described: Sequence[Input], table: Mapping[str, Column]) -> "Encoder":
        rounding = []
        for column in described:
            if column.kind == "category":
                continue
            size = inputs.rounding(table[column.name].values) if column.kind == "number" else 0.0
            n_features = sum(2 if part in _CYCLES else 1 for part in column.parts)
            rounding += [size] * n_features
            if column.has_gaps:
                rounding.append(0.0)
        return Encoder(described, np.array(rounding))

    def fit(self, train: Mapping[str, jax.Array]) -> dict[str, Any]:
        """A category gets a feature for each of its most common values among the training rows."""
        mean = jnp.nan_to_num(jnp.nanmean(train["numbers"], 0))[None]
        filled = jnp.where(jnp.isnan(train["numbers"]), mean, train["numbers"])
        levels = self._levels
        starts, owners = np.cumsum(levels) - levels, np.repeat(np.arange(len(levels)), levels)
        counts = jnp.bincount((train["codes"] + starts[None]).ravel(), length=len(owners))
        is_kept = np.arange(len(owners)) - starts[owners] < MAX_LEVELS
        kept = jnp.lexsort((-counts, jnp.asarray(owners)))[np.flatnonzero(is_kept)]
        common = jnp.where(counts[kept] > 0, kept - starts[owners[is_kept]], -2)[None]
        return {"mean": mean, "moments": moments(filled, self.rounding), "common": common}

    def __call__(self, fitted: dict[str, Any], x: Mapping[str, jax.Array]) -> jax.Array:
        numbers = standardized(
            fitted["moments"], jnp.where(jnp.isnan(x["numbers"]), fitted["mean"], x["numbers"])
        )
        owners = np.repeat(np.arange(len(self._levels)), np.minimum(self._levels, MAX_LEVELS))
        return jnp.concatenate(
            [numbers, x["codes"][:, owners] == fitted["common"]], axis=1, dtype=numbers.dtype
        )

    @property
    def _levels(self) -> np.ndarray:
        return np.array(
            [len(column.parts) + column.has_gaps for column in self.described if column.kind == "category"],
            int,
        )


def _with_gaps_filled(values: np.ndarray, present: np.ndarray, filler: float) -> np.ndarray:
    whole = np.full(len(present), filler, values.dtype)
    whole[present] = values
    return whole
