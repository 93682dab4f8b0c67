"""Which way each of a table's two scores is better. A validation loss often stands beside an accuracy."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from jbench._runs.imported import trackers
from jbench._runs.imported.rows import ImportedRun
from jbench._spec.metric_names import direction_by_ending
from jbench._spec.signature import identity_of
from jbench._support.errors import InputError


def aligned(
    runs: list[ImportedRun], columns: Mapping[str, str], direction: str, val_direction: str | None
) -> list[ImportedRun]:
    """The runs, with their validation scores negated if those are better in the other direction."""
    if (named := _named(columns["test"])) not in (None, direction):
        raise InputError(
            f"By its name, {columns['test']!r} is better when {named}. "
            f"Pass direction={named!r}, or rename it."
        )
    if val_direction is None and "val" in columns:
        methods = {run.method for run in runs}
        settings = {(run.method, identity_of(run.config)) for run in runs}
        has_choice = len(settings) > len(methods)
        if has_choice and (_named(columns["val"]) not in (None, direction) or _are_opposed(runs)):
            raise InputError(
                f"{columns['val']!r} seems to be better in the other direction than {columns['test']!r}, so "
                "it would choose the worst runs. Say which way it is better, with val_direction='lower' or "
                "'higher'."
            )
    if val_direction in (None, direction):
        return runs
    return [run if run.val is None else run._replace(val=-run.val) for run in runs]


def _named(column: str) -> str | None:
    words = trackers.all_words(column)
    if {"neg", "negative", "minus"} & set(words):
        return None
    found = [word for word in words if word not in ("val", "valid", "validation", "test")]
    return direction_by_ending(found)


def _are_opposed(runs: Sequence[ImportedRun]) -> bool:
    """Whether, among one method's runs, the one score clearly falls as the other rises."""
    groups = collections.defaultdict(list)
    for run in runs:
        if run.val is not None and run.test is not None:
            groups[run.method, run.task].append((run.val, run.test))
    signs = [
        np.sign(scores - np.median(scores, axis=0)).prod(axis=1) for scores in map(np.array, groups.values())
    ]
    agreement = np.concatenate([[], *signs])
    # A sign test, at three standard deviations.
    return bool(agreement.sum() < -3 * np.sqrt(np.abs(agreement).sum()))
