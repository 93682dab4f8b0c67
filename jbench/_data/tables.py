"""`Track.from_table`: which column is what. Every row and every column is accounted for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jbench._data import arrays, columns, delimited, labels, spelling, suspects
from jbench._data.batch import Batch
from jbench._data.columns import MAX_LEVELS, Encoder, Input
from jbench._data.rows import Dataset
from jbench._data.table_files import Column, DataTable
from jbench._data.totals import totals
from jbench._support.errors import InputError, suggest, warn

_MAX_CLASSES = 20  # of whole numbers; text may have more
_MOST_WARNINGS = 20
_ROLES = {
    "groups": "the groups: none is on both sides of a split",
    "time": "the time: only the past is trained on",
    "weights": "the weights of the rows",
}


def names(given: Any) -> list[str]:
    """From the name of one column, or of several."""
    return list(map(str, given)) if isinstance(given, list | tuple | set) else [str(given)]


def from_table(
    table: DataTable, target: Any, drop: Any, options: arrays.DataOptions, fields: dict[str, Any]
) -> Dataset:
    """In `options`, the groups, the time and the weights are the names of columns."""
    targets, dropped = names(target), names(drop)
    roles = {role: str(name) for role in _ROLES if (name := getattr(options, role)) is not None}
    needed, time = [*targets, *roles.values()], roles.get("time")
    if absent := {*needed, *dropped} - table.columns.keys():
        name = min(absent, key=str)
        is_below = any(name in column.values[:5].tolist() for column in table.columns.values())
        hint = "A later row has that name, so a title may stand above the header. Remove it, or skip it with"
        remedy = f"{hint} csv={{'skip': 1}}." if is_below else suggest(name, list(table.columns)[:50])
        raise InputError(f"The table has no column {name!r}. {remedy}")
    if len(set(needed)) < len(needed):
        raise InputError(
            f"The target, the groups, the time and the weights must be different columns; got {needed}."
        )
    if units := suspects.units(table):
        raise InputError(units)
    kept = _complete_rows(table, needed)
    given = [name for name in kept if name not in dropped and (name not in needed or name == time)]
    warnings = {}
    for name in dict.fromkeys([*needed, *given]):
        column, is_groups = kept[name], name == roles.get("groups")
        warnings[name] = [] if is_groups else _column_warnings(table, name, column, name in needed)
        if column.values.dtype.kind == "U":
            values, message = spelling.merged(
                column.values, name in table.categories, f"categories=[{name!r}]"
            )
            kept[name] = column._replace(values=values)
            warnings[name].append(message)
    y = (
        kept[targets[0]].values
        if isinstance(target, str | int)
        else np.stack([kept[name].values for name in targets], 1)
    )
    task = options.task or (_task(targets[0], y) if y.ndim == 1 else _task_of_several(y))
    treatments, described = dict.fromkeys(dropped, "dropped"), []
    for name in given:
        if reason := _reason_to_leave_out(kept[name], name in table.categories):
            treatments[name] = f"left out: {reason}"
            warnings[name].append(f"is left out: {reason}. Pass drop=[{name!r}] to leave it out silently")
        elif (feature := Input.of(name, kept[name], name == time)).parts:
            described.append(feature)
            treatments[name] = str(feature) + _gaps(feature, kept[name])
            if name != time and (leak := suspects.leak(name, kept[name], kept[targets[0]], task)):
                treatments[name] += f". It {leak}"
                warnings[name].append(f"{leak}. If so, pass drop=[{name!r}]")
    if not described:
        raise InputError("The table has no column left to predict from. Drop fewer, or check its separator.")
    _warn([f"Column {name!r} {sentence}." for name in warnings for sentence in warnings[name] if sentence])
    treatments |= dict.fromkeys(targets, f"the target, for {task}")
    treatments |= {
        name: "; ".join(filter(None, [_ROLES[role], treatments.get(name)])) for role, name in roles.items()
    }
    by_row: dict[str, Any] = {role: kept[name].values for role, name in roles.items()}
    options = options._replace(task=task, **by_row)
    fields = {"columns": {name: treatments[name] for name in kept}} | fields
    return arrays.dataset(
        [Batch(columns.stored(described, kept), y)], Encoder.of(described, kept), options, fields
    )


def _complete_rows(table: DataTable, needed: Sequence[str]) -> dict[str, Column]:
    usable = np.all([table.columns[name].present for name in needed], axis=0)
    lacking = ~usable & np.any([column.present for column in table.columns.values()], axis=0)
    if usable.sum() < arrays.MIN_ROWS:
        raise InputError(f"Too few rows: {usable.sum()} have a value for {', '.join(needed)}.")
    if lacking.any():
        warn(
            f"{lacking.sum():,} rows have no value for {' or '.join(needed)}, and are left out. The first is "
            f"row {lacking.argmax() + 1:,}."
        )
    kept = {name: column.at(usable) for name, column in table.columns.items()}
    if message := totals(kept):
        warn(message)
    return kept


def _column_warnings(table: DataTable, name: str, column: Column, is_needed: bool) -> list[str]:
    """Some warnings may be empty. A target or a time that can be read in two ways is an error."""
    ambiguity = table.ambiguities.get(name, "")
    unparsed = "" if name in table.categories else suspects.unparsed(column, table.is_text_file)
    if delimited.GAP_WORDS in ambiguity:
        ambiguity = ambiguity if is_needed else ""  # in an input, a gap is one more category
    elif ambiguity and is_needed:
        raise InputError(f"Column {name!r} {ambiguity}.")
    if unparsed and (table.is_text_file or is_needed):
        raise InputError(f"Column {name!r} {unparsed}. If they are codes, pass categories=[{name!r}].")
    return [ambiguity, unparsed, suspects.serial_dates(name, column), suspects.code_for_missing(column)]


def _reason_to_leave_out(column: Column, is_category: bool) -> str:
    distinct = np.unique(column.values)
    if len(distinct) + (not column.present.all()) < 2:
        return "it never changes"
    is_free = column.values.dtype.kind == "U" and len(distinct) > max(MAX_LEVELS, 0.9 * len(column.values))
    if is_free and not is_category:
        return f"its text, such as {distinct[0].item()!r:.40}, hardly ever repeats"
    return ""


def _gaps(feature: Input, column: Column) -> str:
    how = "as one more" if feature.kind == "category" else "filled with the mean and flagged"
    return f"; {(~column.present).sum():,} missing, {how}" if feature.has_gaps else ""


def _warn(sentences: Sequence[str]) -> None:
    for sentence in sentences[:_MOST_WARNINGS]:
        warn(sentence)
    if len(sentences) > _MOST_WARNINGS:
        warn(
            f"There are {len(sentences) - _MOST_WARNINGS:,} more warnings about columns. Print the track to "
            "see each column."
        )


def _task_of_several(y: np.ndarray) -> str:
    return "multilabel" if y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all() else "regression"


def _task(name: str, values: np.ndarray) -> str:
    """Whole numbers are labels if there are two, or a few that count from 0 or 1."""
    labels.require_classes(f"The target {name!r}", values)
    distinct = np.unique(values)
    if values.dtype.kind not in "iuf":
        return "regression" if values.dtype.kind == "M" else "classification"
    counts_up = any(np.array_equal(distinct, start + np.arange(len(distinct))) for start in (0, 1))
    is_pair = len(distinct) == 2 and not (distinct % 1).any()
    return "classification" if is_pair or (counts_up and len(distinct) <= _MAX_CLASSES) else "regression"
