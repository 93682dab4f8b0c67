"""Sharing runs among the processes of a `jax.distributed` job.

Runs are independent, so each process trains its share on its own devices with its own cache, and only
results cross the network. With one process every function here does nothing.
"""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jbench._backends.cache import decode, encode
from jbench._data.batch import PyTree


def share(counts: Sequence[int]) -> list[range]:
    """This process's runs of each task: an equal, contiguous share of all of them laid end to end."""
    total, n, me = sum(counts), jax.process_count(), jax.process_index()
    low, high = total * me // n, total * (me + 1) // n
    starts = np.cumsum([0, *counts]).tolist()[:-1]
    return [
        range(count)[max(0, low - at) : max(0, high - at)] for at, count in zip(starts, counts, strict=True)
    ]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Raise on every process if the block raises on any, so that none waits for ever."""
    try:
        yield
    except Exception as error:
        _gather(f"{type(error).__name__}: {error}".encode(errors="replace"))
        raise
    for process, message in enumerate(_gather(b"")):
        if message:
            raise RuntimeError(f"Process {process} failed with {message.decode()}")


def fill_in(results: list[list[PyTree]], like: Sequence[PyTree]) -> None:
    """Replace each None by the value that another process made; `like` has each task's structure."""
    mine = [leaf for task in results for value in task for leaf in jax.tree.leaves(value)]
    leaves = (leaf for blob in _gather(encode("", mine)) for leaf in decode("", blob) or ())
    for task, example in zip(results, like, strict=True):
        shape = jax.tree.structure(example)
        for i in range(len(task)):
            task[i] = jax.tree.unflatten(shape, [next(leaves) for _ in jax.tree.leaves(example)])


def first_copy(facts: dict[str, Any]) -> dict[str, Any]:
    """Process 0's, so that even the timings of a result are the same everywhere."""
    return facts if jax.process_count() == 1 else json.loads(_gather(json.dumps(facts).encode())[0])


def _gather(blob: bytes) -> list[bytes]:
    if jax.process_count() == 1:
        return [blob]
    from jax.experimental.multihost_utils import process_allgather

    lengths = process_allgather(np.array([len(blob)], np.int32)).reshape(-1)
    padded = np.zeros(1 << int(max(lengths.max(), 1024)).bit_length(), np.uint8)  # few sizes to compile
    padded[: len(blob)] = np.frombuffer(blob, np.uint8)
    return [row[:length].tobytes() for row, length in zip(process_allgather(padded), lengths, strict=True)]
