"""`Track.from_text`: predicting the next token of one text. By default the tokens are its characters."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jbench._data import folds, token_files
from jbench._data.batch import Batch, example_spec
from jbench._data.rows import Dataset, Rows
from jbench._data.token_files import MAX_VOCABULARY
from jbench._stats.rows import MIN_FOLDS
from jbench._support.errors import InputError, whole_number
from jbench._support.files import read_text
from jbench._support.modules import note_data_file

MAX_CHARACTERS = 256
_WINDOWS = 40_000  # the fewest: in a short text they overlap
_BATCH_SIZE = 16
_HELD_OUT, _HELD_OUT_LOGITS = 512, 2**26  # windows, and numbers in their prediction: a part is one batch


def from_text(source: Any, context: int, dtype: Any, fields: dict[str, Any]) -> Dataset:
    """The text is cut into eight stretches, which are the folds. No window crosses from one to the next."""
    length = whole_number("context", context) + 1
    is_file = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_file else "the array"
    tokens, classes = _of_file(Path(source).expanduser(), dtype) if is_file else _of_ids(source, name)
    unit = "characters" if isinstance(classes[0], str) else "tokens"
    if (stretch := len(tokens) // MIN_FOLDS) < 4 * length:
        raise InputError(
            f"{name} has {len(tokens):,} {unit}, and a context of {context} needs "
            f"{4 * length * MIN_FOLDS:,} or more. Give a longer text, or a smaller context."
        )
    stride = min(context, max(1, len(tokens) // _WINDOWS))
    stretches = tokens[: MIN_FOLDS * stretch].reshape(MIN_FOLDS, stretch)
    by_stretch = np.lib.stride_tricks.sliding_window_view(stretches, length, axis=1)[:, ::stride]
    n_windows = by_stretch.shape[1]
    windows = by_stretch.astype(np.int32).reshape(-1, length)
    windows.flags.writeable = False
    split: Any = folds.of(len(windows), np.arange(MIN_FOLDS).repeat(n_windows), None)
    rows = Rows(Batch(windows[:, :-1], windows[:, 1:]), 0, None, classes, split)
    n_held_out = min(n_windows, _HELD_OUT, max(16, _HELD_OUT_LOGITS // (context * len(classes))))
    defaults = {
        "name": Path(source).stem if is_file else "tokens",
        "n_train": split.train.shape[1],
        **dict.fromkeys(("n_val", "n_test"), n_held_out),
        **({} if fields.keys() & {"epochs", "steps"} else {"steps": 1000}),
        "batch_size": _BATCH_SIZE,
        "causal": True,
        "domain": "language",
        "structure": f"one text of {len(tokens):,} {unit}, with a vocabulary of {len(classes):,}",
    }
    return Dataset(rows, example_spec(rows.rows), defaults | fields)


def _of_file(path: Path, dtype: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """The tokens, and what each id stands for."""
    kind = path.suffix.lower()
    if dtype is not None and kind != ".bin":
        raise InputError(f"dtype is for a .bin file. For {path.name}, leave it out.")
    found: tuple[np.ndarray, tuple[Any, ...]]
    if kind not in (".npy", ".bin"):
        found = _of_characters(read_text(path))
    else:
        try:
            ids = np.load(path, mmap_mode="r") if kind == ".npy" else token_files.read(path, dtype)
        except InputError:
            raise
        except (OSError, ValueError, TypeError, EOFError) as error:
            raise InputError(f"{path} cannot be read as token ids: {error}") from error
        found = _of_ids(ids, str(path))
    note_data_file(path)
    return found


def _of_ids(given: Any, name: str) -> tuple[np.ndarray, tuple[int, ...]]:
    """The ids stay as they are, so that a model that was made for the tokenizer fits them."""
    ids = np.asarray(given)
    if ids.ndim != 1 or ids.dtype.kind not in "iu" or not len(ids):
        raise InputError(
            f"Token ids must be one row of integers; {name} holds {ids.dtype} of shape {ids.shape}. Join "
            "several documents with numpy.concatenate."
        )
    if token_files.is_header(ids[: token_files.HEADER_BYTES // ids.itemsize].tobytes()):
        raise InputError(f"{name} starts with llm.c's header, which is no tokens. Pass the .bin file's path.")
    low, high = int(ids.min()), int(ids.max())
    if low < 0 or high >= MAX_VOCABULARY:
        raise InputError(
            f"Token ids must lie between 0 and {MAX_VOCABULARY - 1:,}; {name} has {low:,} to {high:,}. "
            "Remove any padding or header, and check the dtype."
        )
    return ids, tuple(range(high + 1))


def _of_characters(text: str) -> tuple[np.ndarray, tuple[str, ...]]:
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    counts = np.bincount(points)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(MAX_CHARACTERS - 1, np.count_nonzero(counts))])
    token = np.full(len(counts), len(kept), np.uint8)
    token[kept] = np.arange(len(kept))
    characters = tuple(map(chr, kept.tolist()))
    if np.count_nonzero(counts) > len(kept) or not text:
        characters += ("\ufffd",)
    return token[points], characters
