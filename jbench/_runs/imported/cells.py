"""A table's cells as plain values. MLflow keeps every parameter as text, and so may a CSV file."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterable
from typing import Any

from jbench._data.table_files import DataTable
from jbench._support import secrets
from jbench._support.errors import InputError, is_number

Cells = dict[str, list[Any]]  # by column; None in a gap


def of(table: DataTable) -> Cells:
    """Without the rows that are empty."""
    cells = {name: list(map(_plain, column.cells())) for name, column in table.columns.items()}
    kept = [any(cell is not None for cell in row) for row in zip(*cells.values(), strict=True)]
    if not any(kept):
        raise InputError("The table has no rows. Give it a header, and one row for each run.")
    return {name: _without_secrets(name, itertools.compress(column, kept)) for name, column in cells.items()}


def _without_secrets(name: str, column: Iterable[Any]) -> list[Any]:
    """A tracker exports every argument. Different secrets get different numbers, so runs stay apart."""
    numbers: dict[Any, int] = {}

    def hidden(cell: Any) -> str:
        return f"{secrets.HIDDEN} {numbers.setdefault(str(cell), len(numbers) + 1)}"

    return [
        hidden(cell) if isinstance(cell, str) and secrets.is_secret(name, cell) else cell for cell in column
    ]


def _plain(cell: Any) -> Any:
    if isinstance(cell, str):
        cell = cell.strip()
        if "_" not in cell:  # float() would read 1_0 as 10
            with contextlib.suppress(ValueError):
                cell = int(cell) if cell.lstrip("+-").isdigit() else float(cell)
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell


def label(cell: Any) -> str:
    """The name of a method or a task, as it would be read from a cell."""
    return str(_plain(cell))


def require_numbers(cells: Cells, name: str) -> None:
    """Refuse text among a column's scores or rates, with its likely cause."""
    for row, cell in enumerate(cells[name], 1):
        if cell is None or is_number(cell):
            continue
        remedy = "Write it as a plain number, or leave it empty if the run failed."
        if cell == name:
            remedy = "That row repeats the header. Remove it."
        elif row == 1 and not re.search(r"\d", str(cell)):
            remedy = "If that row gives units, remove it."
        elif re.fullmatch(r"-?[\d.]+,\d+(e[-+]?\d+)?", str(cell), re.IGNORECASE):
            remedy = "If a comma starts the decimals, pass csv={'decimal_separator': ','}."
        raise InputError(f"Row {row} has {cell!r:.40} in the column {name!r}. {remedy}")
