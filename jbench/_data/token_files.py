"""A `.bin` file of token ids: bare, as nanoGPT writes it, or under the header of llm.c and modded-nanogpt."""

from pathlib import Path
from typing import Any

import numpy as np

from jbench._support.errors import InputError

MAX_VOCABULARY = 2**20
HEADER_BYTES = 1024  # 256 int32: a magic number, a version, the number of tokens, and zeros
_DTYPES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}  # for GPT-2, and for Llama 3
_SAMPLE = 2**20  # ids


def read(path: Path, dtype: Any) -> np.ndarray:
    """The ids, mapped into memory. Only a file without a header needs the `dtype`."""
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    if is_header(start):
        return _under_header(path, start, dtype)
    if dtype is None:
        raise InputError(
            f"{path.name} does not say in which type its ids are stored, so pass one such as dtype='uint16'."
        )
    ids = np.memmap(path, dtype, mode="r")
    if wider := _wider_dtype(ids[:_SAMPLE]):
        raise InputError(
            f"{path.name} seems to hold its ids as {wider}: read as {ids.dtype}, every second one is only "
            f"the upper part of another. Pass dtype={wider!r}. If they are right, pass them as an array."
        )
    return ids


def is_header(start: bytes) -> bool:
    """All of llm.c's files start with a date in 2024, and pad their header with zeros."""
    is_date = int.from_bytes(start[:4], "little") // 10_000 == 2024
    return is_date and len(start) == HEADER_BYTES and not any(start[HEADER_BYTES // 2 :])


def _under_header(path: Path, header: bytes, dtype: Any) -> np.ndarray:
    magic, version, n_tokens = np.frombuffer(header, "<i4")[:3].tolist()
    if (magic, version) not in _DTYPES:
        raise InputError(
            f"{path.name} has llm.c's kind of header, but the magic number {magic} and version {version} are "
            "not those of its training tokens. Give a shard of tokens, or pass the ids as an array."
        )
    stored = np.dtype(_DTYPES[magic, version])
    if dtype is not None and np.dtype(dtype) != stored:
        raise InputError(
            f"By its header, {path.name} holds {stored} and not {np.dtype(dtype)}. Leave dtype out."
        )
    n_bytes = path.stat().st_size - HEADER_BYTES
    if n_bytes != n_tokens * stored.itemsize:
        raise InputError(
            f"By its header, {path.name} holds {n_tokens:,} tokens of {stored.itemsize} bytes, but "
            f"{n_bytes:,} bytes follow. Download or write it again."
        )
    return np.memmap(path, stored, mode="r", offset=HEADER_BYTES)


def _wider_dtype(ids: np.ndarray) -> str | None:
    """The widest type whose values these were cut from, if any.

    The upper half of an id is 0. In a vocabulary that is too large for the lower half, it is small.
    """
    if ids.dtype.kind not in "iu" or ids.itemsize == 8 or len(ids) < 2:
        return None
    pairs = ids[: len(ids) // 2 * 2]
    lower, upper = pairs.view(f"<u{ids.itemsize}").reshape(-1, 2).T
    joined = pairs.view(f"<u{2 * ids.itemsize}")
    overflows = lower.max() > np.iinfo(lower.dtype).max // 2 and upper.mean() < lower.mean() / 2
    if lower.any() and joined.max() < MAX_VOCABULARY and (overflows or not upper.any()):
        return _wider_dtype(joined) or joined.dtype.name
    return None
