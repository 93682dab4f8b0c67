"""A user's arrays, lists and frames as checked NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench._data.batch import Batch, Masked
from jbench._data.table_files import is_gap
from jbench._support.alignment import missing, require_aligned
from jbench._support.errors import InputError


def read(x: Any, y: Any, x_name: str, y_name: str, **beside: Any) -> Batch:
    """The inputs as numbers, and the targets as they are. `beside` have a value for each row too."""
    named = {f"{x_name}[{key!r}]": v for key, v in x.items()} if isinstance(x, Mapping) else {x_name: x}
    found = [numbers(array(_without_dates(value, name), name), name) for name, value in named.items()]
    found = [a[:, None] if a.ndim == 1 else a for a in found]
    target = (
        Masked(array(y.target, y_name), array(y.mask, y_name)) if isinstance(y, Masked) else array(y, y_name)
    )
    batch = Batch(dict(zip(x, found, strict=True)) if isinstance(x, Mapping) else found[0], target)
    if len(lengths := {len(a) for a in jax.tree.leaves(batch)}) > 1 or not found:
        raise InputError(
            f"The lengths of {x_name} and {y_name} differ: {jax.tree.map(len, batch.x)} and "
            f"{jax.tree.map(len, batch.y)} rows. Give one target for each input."
        )
    if lengths == {0}:
        raise InputError(f"Too few rows: {x_name} is empty.")
    require_aligned(**named, **{y_name: y}, **beside)
    return batch


def same_columns(train: Any, test: Any) -> Any:
    if not (hasattr(train, "columns") and hasattr(test, "columns")):
        return test
    if differing := set(train.columns) ^ set(test.columns):
        raise InputError(
            f"The test set's columns differ from the training set's: {sorted(map(str, differing))}."
        )
    return test[list(train.columns)]


def array(value: Any, name: str) -> np.ndarray:
    if (absent := missing(value)) is not None and absent.any():
        raise _not_finite(name, absent)
    try:
        found = np.array(value)
    except ValueError as error:
        raise InputError(f"The rows of {name} have different lengths. Pad them to one shape.") from error
    if found.ndim == 0:
        raise InputError(f"{name} must be a dense array with one row for each example; got {value!r:.60}.")
    if found.dtype.kind in "OUS":  # mixed columns; and NumPy reads ["a", nan] as ["a", "nan"]
        items = np.array(value, dtype=object)
        if items.size and np.ndim(items.flat[0]):  # a column whose cells are arrays
            return array(items.tolist(), name)
        absent = np.vectorize(is_gap, otypes=[bool])(items)
        if absent.any():
            raise _not_finite(name, absent)
        if not any(isinstance(item, str | bytes) for item in items.flat):
            return np.array(items.tolist())
    return found


def numbers(values: np.ndarray, name: str, as_float: bool = False) -> np.ndarray:
    if values.dtype.kind not in "biuf" and not jnp.issubdtype(values.dtype, jnp.floating):
        text = next((v for v in values.flat if isinstance(v, str)), values.flat[0])
        raise InputError(
            f"{name} must hold real numbers; it holds {str(text)!r:.40}. Track.from_table encodes text and "
            "dates."
        )
    if values.dtype.kind in "iu" and not as_float:
        return values.astype(np.int32 if np.abs(values).max(initial=0) < 2**31 else np.int64)
    values = values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)
    if (bad := ~(np.abs(values) <= np.finfo(jax.dtypes.canonicalize_dtype(float)).max)).any():
        raise _not_finite(name, bad)
    return values


def typical(values: np.ndarray) -> np.ndarray:
    sample = values[:: 1 + len(values) // 1000]
    return np.sort(sample, axis=0)[(len(sample) - 1) // 2]


def less(values: np.ndarray, offset: Any) -> np.ndarray:
    """Long integers are subtracted exactly, before they become floats."""
    return (values - offset if values.dtype == np.int64 else values.astype(float) - offset).astype(float)


def rounding(values: np.ndarray) -> np.ndarray:
    """By column, the differences that rounding alone could make, as between 0.1 + 0.2 and 0.3."""
    if values.dtype.kind != "f":
        return np.zeros(values.shape[1:])
    is_whole = (values == np.round(values)).all(0)
    return 8 * np.finfo(values.dtype).eps * np.abs(values).max(0) * ~is_whole


def stored(values: np.ndarray, name: str = "", remedy: str = "") -> np.ndarray:
    """In the type that JAX will give it. With a `name`, a column whose values that would merge is refused."""
    kind = jax.dtypes.canonicalize_dtype(float)
    columns = values.reshape(len(values), -1)
    if name and values.dtype != kind:
        size, spread = np.abs(columns).max(0).astype(float), columns.std(0, dtype=float)
        is_coarse = (size * np.finfo(kind).eps > np.minimum(2, spread / 100)) & (spread > rounding(columns))
        for index in np.flatnonzero(is_coarse):
            before, after = (
                len(np.unique(columns[:, index].astype(dtype))) for dtype in (values.dtype, kind)
            )
            if after < 0.99 * before:
                raise InputError(
                    f"Column {index} of {name} has values near {size[index]:.3g}, and {kind}'s precision "
                    f"merges its {before:,} different ones into {after:,}. {remedy}"
                )
    return values.astype(kind if values.dtype == np.int64 else jax.dtypes.canonicalize_dtype(values.dtype))


def _without_dates(value: Any, name: str) -> Any:
    """Beside numbers, a frame's column of dates or of text would be reported with no name."""
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        for column, series in value.items():
            if series.dtype.kind not in "biuf" and len(series) and not np.ndim(series.iloc[0]):
                label = f"Column {column!r} of {name}"
                numbers(array(series, label), label)
    return value


def _not_finite(name: str, bad: np.ndarray) -> InputError:
    return InputError(
        f"{name} has {bad.sum()} missing, NaN or infinite values, the first in row "
        f"{np.argwhere(bad)[0][0]}. Drop or fill them."
    )
