"""`Track.from_text`: predicting the next character of one text."""

from pathlib import Path
from typing import Any

import numpy as np

from jbench._data import folds
from jbench._data.batch import Batch, example_spec
from jbench._data.rows import Dataset, Rows
from jbench._stats.rows import MIN_FOLDS
from jbench._support.errors import InputError, whole_number
from jbench._support.files import PathLike, read_text
from jbench._support.modules import note_data_file

MAX_VOCABULARY = 256
_WINDOWS = 40_000  # the fewest, which are enough for a thousand steps to repeat none
_BATCH_SIZE = 16
_HELD_OUT = 512  # windows: a part is scored as one batch


def from_text(path: PathLike, context: int, fields: dict[str, Any]) -> Dataset:
    """The text is cut into eight stretches, which are the folds. No window crosses from one to the next."""
    text, length = read_text(path), whole_number("context", context) + 1
    note_data_file(Path(path).expanduser())
    if (stretch := len(text) // MIN_FOLDS) < 4 * length:
        raise InputError(
            f"{path} has {len(text):,} characters, and a context of {context} needs "
            f"{4 * length * MIN_FOLDS:,} or more. Give a longer text, or a smaller context."
        )
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    counts = np.bincount(points)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_VOCABULARY - 1, np.count_nonzero(counts))])
    token = np.full(len(counts), len(kept), np.uint8)
    token[kept] = np.arange(len(kept))
    characters = tuple(map(chr, kept.tolist()))
    if np.count_nonzero(counts) > len(kept):
        characters += ("\ufffd",)
    starts = np.arange(0, stretch - length + 1, max(1, len(text) // _n_windows(len(text), context, fields)))
    places = (stretch * np.arange(MIN_FOLDS)[:, None] + starts).reshape(-1, 1) + np.arange(length)
    windows = token[points[places]].astype(np.int32)
    windows.flags.writeable = False
    split: Any = folds.of(len(windows), np.arange(MIN_FOLDS).repeat(len(starts)), None)
    rows = Rows(Batch(windows[:, :-1], windows[:, 1:]), 0, None, characters, split)
    defaults = {
        "name": Path(path).stem,
        "n_train": split.train.shape[1],
        **dict.fromkeys(("n_val", "n_test"), min(len(starts), _HELD_OUT)),
        **({} if fields.keys() & {"epochs", "steps"} else {"steps": 1000}),
        "batch_size": _BATCH_SIZE,
        "causal": True,
        "domain": "language",
        "structure": f"one text of {len(text):,} characters, {len(characters)} of them different",
    }
    return Dataset(rows, example_spec(rows.rows), defaults | fields)


def _n_windows(n_characters: int, context: int, fields: dict[str, Any]) -> int:
    """As many as the training can read, until they cover the text. Two folds of each split are held out."""
    steps = whole_number("steps", fields.get("steps") or 1)
    n_read = steps * whole_number("batch_size", fields.get("batch_size", _BATCH_SIZE))
    return max(_WINDOWS, min(n_read * MIN_FOLDS // (MIN_FOLDS - 2), n_characters // context))
