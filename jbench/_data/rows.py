"""One finite data set as a track's generator."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jbench._data import keys
from jbench._data.batch import Batch, PyTree, n_rows
from jbench._data.folds import Folds, interleaved
from jbench._stats.rows import MAX_BLOCKS, MIN_FOLDS, SharedRows, n_folds
from jbench._support.errors import InputError
from jbench._support.seeding import permutation


class Encoding(Protocol):
    """From stored inputs to a model's, by something that is fitted on a seed's training rows."""

    def fit(self, train: PyTree) -> PyTree: ...

    def __call__(self, fitted: PyTree, x: PyTree) -> PyTree: ...


class Dataset(NamedTuple):
    """What a reader gives: the rows, one example as a model gets it, and the track's fields that follow."""

    rows: "Rows"
    spec: Batch
    fields: dict[str, Any]


class Subset(NamedTuple):
    """One part of a seed's data: which rows it has, and what their encoding has fitted."""

    places: jax.Array
    fitted: PyTree


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rows:
    """Splits the rows of a data set. A seed's test rows are its fold, or the fixed test set.

    The engine passes every array a generator closes over as an argument of the compiled program, so
    the rows never become constants in it.

    Attributes:
        n_fixed: How many rows, at the end, are a fixed test set.
        folds: Where rows belong to groups or to times; otherwise the folds are cut from one shuffle.
        strata: Each row's class, if every part is to have the classes in proportion.
    """

    rows: Batch
    n_fixed: int
    encode: Encoding | None
    classes: tuple[Any, ...]
    folds: Folds | None = None
    task: str = "classification"
    strata: np.ndarray | None = None

    def __call__(self, key: jax.Array, n: int) -> Batch:
        return self._take(self._drawn(key, n))

    def split(self, key: jax.Array, seed: Any, n_train: int, n_val: int, n_test: int) -> dict[str, Subset]:
        """A seed's three parts."""
        if self.folds:
            train, val, test = self._of_fold(self.folds, seed % MIN_FOLDS, n_train, n_val, n_test)
            places = jnp.concatenate([jax.random.permutation(key, train), val, test])
        elif not self.n_fixed:
            self._require(n_train + n_val + n_test)
            folds = n_folds(self.n_rows, n_test)
            start = (seed % folds).astype(int) * (self.n_rows // folds)
            rotated = jnp.roll(jnp.asarray(self._order), -start)
            others = self._shuffled(key, rotated[n_test:])[: n_train + n_val]
            places = jnp.concatenate([others, rotated[:n_test]])
        elif n_test != self.n_fixed:
            raise InputError(f"n_test is {n_test}, but the fixed test set has {self.n_fixed} rows.")
        else:
            places = jnp.concatenate(
                [self._drawn(key, n_train + n_val), jnp.arange(self.n_rows - n_test, self.n_rows)]
            )
        parts = jnp.split(places, [n_train, n_train + n_val])
        fitted = self.encode and self.encode.fit(self._take(parts[0]).x)
        return {
            name: Subset(part, fitted) for name, part in zip(("train", "val", "test"), parts, strict=True)
        }

    def take(self, subset: Subset) -> Batch:
        drawn = self._take(subset.places)
        return drawn._replace(x=self.encode(subset.fitted, drawn.x)) if self.encode else drawn

    def shared_by(self, seeds: Sequence[int], n_test: int) -> SharedRows:
        """How these seeds share test rows."""
        if self.n_fixed:
            return SharedRows(n_test, n_test, blocks=min(n_test, MAX_BLOCKS))
        size = MIN_FOLDS * n_test if self.folds else n_rows(self.rows)
        return SharedRows(size, n_test, [int(keys.number(seed)) % n_folds(size, n_test) for seed in seeds])

    @property
    def n_rows(self) -> int:
        return n_rows(self.rows)

    @functools.cached_property
    def _order(self) -> np.ndarray:
        """One shuffle for all seeds, from which the folds are cut: the rows may be sorted."""
        order = interleaved(permutation(0, "folds", n_rows(self.rows)), self.strata)
        order.flags.writeable = False
        return order

    def _of_fold(self, folds: Folds, fold: Any, *sizes: int) -> list[jax.Array]:
        for part, table, size in zip(("n_train", "n_val", "n_test"), folds[:3], sizes, strict=True):
            if size > table.shape[1]:
                raise InputError(
                    f"too few rows: split by {folds.unit}, {part} can be at most {table.shape[1]:,}."
                )
        return [jnp.asarray(table)[fold, :size] for table, size in zip(folds[:3], sizes, strict=True)]

    def _take(self, places: jax.Array) -> Batch:
        return jax.tree.map(lambda a: jnp.asarray(a)[places], self.rows)

    def _drawn(self, key: jax.Array, n: int) -> jax.Array:
        self._require(n)
        return self._shuffled(key, jnp.arange(self.n_rows - self.n_fixed))[:n]

    def _shuffled(self, key: jax.Array, places: jax.Array) -> jax.Array:
        """With strata, any stretch of it has the classes in proportion; see `interleaved`."""
        places = places[jax.random.permutation(key, len(places))]
        if self.strata is None:
            return places
        labels = jnp.asarray(self.strata)[places]
        order, counts = jnp.argsort(labels), jnp.bincount(labels, length=len(self.classes))
        ranks = jnp.arange(len(places)) - (jnp.cumsum(counts) - counts)[labels[order]]
        return places[order[jnp.argsort((ranks + 0.5) / counts[labels[order]])]]

    def _require(self, n: int) -> None:
        if n > self.n_rows - self.n_fixed:
            raise InputError(
                f"too few rows: {n} are needed and the data has {self.n_rows - self.n_fixed}. "
                "Lower n_train, n_val or n_test."
            )


def moments(train: jax.Array, rounding: np.ndarray) -> jax.Array:
    """The mean and the deviation. That is infinite for a column that is constant but for `rounding`."""
    if not jnp.issubdtype(train.dtype, jnp.floating):
        return jnp.zeros(0)
    low, high = train.min(0), train.max(0)
    varies = high - low > jnp.maximum(rounding, 4 * jnp.finfo(train.dtype).eps * jnp.maximum(-low, high))
    return jnp.stack([train.mean(0), jnp.where(varies, train.std(0), jnp.inf)])


def standardized(fitted: jax.Array, a: jax.Array) -> jax.Array:
    return (a - fitted[:1]) / fitted[1:] if jnp.issubdtype(a.dtype, jnp.floating) else a
