"""The columns of a data frame, or of a CSV, Parquet, Excel or JSON file. It needs no JAX."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jbench._data import delimited, records
from jbench._support import alignment
from jbench._support.errors import InputError, is_number, suggest
from jbench._support.modules import note_data_file


class Column(NamedTuple):
    """The values that are there, as numbers, `datetime64[s]` or text, and which rows they are in."""

    values: np.ndarray
    present: np.ndarray

    def at(self, rows: np.ndarray) -> "Column":
        return Column(self.values[rows[self.present]], self.present[rows])

    def cells(self) -> list[Any]:
        """A value for each row, with None for a gap."""
        values = iter(self.values.tolist())
        return [next(values) if is_there else None for is_there in self.present]


class DataTable(NamedTuple):
    """The columns; what may have been misread in some; those that are known to be categories; its kind."""

    columns: dict[str, Column]
    ambiguities: Mapping[str, str]
    categories: set[str]
    is_text_file: bool


def name_of_table(source: Any, default: str = "table") -> str:
    return Path(source).stem if isinstance(source, str | os.PathLike) else default


def is_categorical(values: Any) -> bool:
    """Whether a data frame's library has it as categories."""
    return str(getattr(values, "dtype", "")).lower().startswith("categor")


def is_gap(cell: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, whose comparisons are neither true nor false."""
    equals_itself = cell == cell
    if isinstance(equals_itself, bool | np.bool_):
        return cell is None or not equals_itself
    return equals_itself is cell


def read(
    source: Any,
    csv: Mapping[str, Any] | None = None,
    categories: Sequence[str] = (),
    missing: Sequence[Any] | None = None,
    sheet: str | None = None,
    finite: bool = True,
) -> DataTable:
    """See `Track.from_table`. A data frame's own types and gaps are believed.

    If the table must be `finite`, infinity is refused.
    """
    missing = [missing] if isinstance(missing, str) or is_number(missing) else missing  # type: ignore[list-item]
    ambiguities: dict[str, str] = {}
    is_text_file = False
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in records.ENDINGS:
        note_data_file(Path(source).expanduser())
        source = records.columns(source)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        is_text_file = path.suffix.lower() not in (".parquet", ".pq")
        words = [word for word in missing or () if isinstance(word, str)]
        # Numbers that mean a gap add to the usual words; words, or an empty list, replace them.
        is_replaced = missing is not None and (words or not missing)
        gaps = words if is_replaced else delimited.USUAL_GAPS
        source, ambiguities = _file(path, is_text_file, csv or {}, gaps, categories, sheet)
    elif not (isinstance(source, Mapping) or hasattr(source, "columns")):
        raise InputError(
            f"A table is a data frame, a dict of columns, or a file; got a {type(source).__name__}."
        )
    names = list(source if isinstance(source, Mapping) else getattr(source, "column_names", source.columns))
    if len(set(map(str, names))) < len(names):
        raise InputError(f"Two columns have one name, among {list(map(str, names))}. Rename one.")
    alignment.require_aligned(**{f"column {name!r}": source[name] for name in names})
    if absent := set(categories) - set(map(str, names)):
        name = min(absent)
        raise InputError(f"The table has no column {name!r}. {suggest(name, map(str, names[:50]))}")
    known = {str(name) for name in names if is_categorical(source[name])} | set(categories)
    columns = {
        str(name): _column(str(name), source[name], missing or (), str(name) in known) for name in names
    }
    if len({len(column.present) for column in columns.values()}) > 1:
        raise InputError("The columns have different lengths. Give each one value for each row.")
    for name, column in columns.items():
        if finite and column.values.dtype.kind == "f" and np.isinf(column.values).any():
            raise InputError(f"Column {name!r} holds infinity. Replace it, or leave the cell empty.")
    return DataTable(columns, ambiguities, known, is_text_file)


def _file(path: Path, is_text: bool, *options: Any) -> tuple[dict[str, Any], dict[str, str]]:
    try:
        import duckdb
    except ImportError as error:
        raise InputError("Reading a table from a file needs DuckDB: pip install duckdb") from error
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    note_data_file(path)
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            if is_text:
                return delimited.read(database, path, *options)
            query = "FROM read_parquet($file, hive_partitioning = false)"
            return database.execute(query, {"file": glob.escape(str(path.absolute()))}).fetchnumpy(), {}
    except (duckdb.Error, OSError) as error:
        cause = " ".join(str(error).split("Possible")[0].split())
        raise InputError(
            f"Cannot read {path} as a table: {cause:.400} Save it as CSV with one header."
        ) from error


def _column(name: str, given: Any, missing: Sequence[Any], is_category: bool) -> Column:
    absent = alignment.missing(given)
    values = np.array(given, dtype=object) if isinstance(given, list | tuple) else np.asarray(given)
    if values.ndim != 1:
        raise InputError(
            f"Column {name!r} must be a list of one value for each row; got shape {values.shape}."
        )
    present = np.ones(len(values), bool) if absent is None else ~absent
    kept = values[present]
    present[present] = [not is_gap(cell) for cell in kept] if kept.dtype == object else kept == kept
    values = values[present]
    if values.dtype == object and len(values):
        values = _typed(values.tolist())
    if values.dtype.kind in "Mm":
        seconds = values.astype(f"{values.dtype.kind}8[s]")
        return Column(seconds if values.dtype.kind == "M" else seconds.astype(float), present)
    is_text = values.dtype.kind in "US"
    if is_text:
        is_value = ~np.isin(np.char.strip(values.astype(str)), ["", *map(str, missing)])
    else:
        is_value = ~np.isin(values, [code for code in missing if is_number(code)])
    present[present], values = is_value, values[is_value]
    if is_category and values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any():
        values = values.astype(np.int64)
    return Column(values.astype(str) if is_text or is_category else values, present)


def _typed(items: list[Any]) -> np.ndarray:
    kinds = set(map(type, items))
    if kinds == {str} and max(map(len, items)) <= 200:
        return np.array(items)
    if all(hasattr(kind, "toordinal") for kind in kinds):
        return np.array([d.replace(tzinfo=None) if hasattr(d, "tzinfo") else d for d in items], "M8[s]")
    if all(hasattr(kind, "__float__") and not issubclass(kind, str) for kind in kinds):
        found = np.array(items)
        if kinds == {int} and found.dtype.kind not in "iu":  # too long for a number, so an id
            return np.array(list(map(str, items)))
        return found.astype(float) if found.dtype == object else found
    return np.array([str(item)[:200] for item in items])
