"""A row of totals in a table, which is no example and no run. It needs no JAX."""

import re
from collections.abc import Mapping

import numpy as np

from jbench._data.table_files import Column

_FEWEST_ROWS = 20  # among fewer, one may be the sum of the others by chance


def totals(table: Mapping[str, Column]) -> str:
    """A first or last row that holds the sum of the others, or calls itself a total."""
    for place, end in (("last", -1), ("first", 0)):
        cells = {name: column.values for name, column in table.items() if column.present[end]}
        for name, values in cells.items():
            if values.dtype.kind == "U":
                is_total = re.fullmatch(r"(?i)\W*(grand )?(totals?|sum|average|mean)\W*", values[end])
                is_total = is_total and (values == values[end]).sum() == 1  # type: ignore[assignment]
            elif values.dtype.kind in "if" and len(values) > _FEWEST_ROWS:
                others = np.delete(values.astype(float), end)
                is_total = abs(values[end]) > 2 * np.abs(others).max() and np.isclose(
                    values[end], others.sum(), 1e-3
                )
            else:
                continue
            if is_total:
                cell = f"{name!r} is {values[end].item()!r}"
                return f"The {place} row looks like a row of totals: {cell}. If so, remove it."
    return ""
