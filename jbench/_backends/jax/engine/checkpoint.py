"""Part-way states of long runs, kept in the cache so that an interrupted run goes on from there."""

import hashlib
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jbench._backends.cache import DiskCache
from jbench._backends.jax.engine.program import stack, unstack
from jbench._backends.jax.engine.step_log import Log

EVERY_S = 20.0


class Point(NamedTuple):
    """The runs of one call, stacked, after `step` steps."""

    step: np.ndarray
    state: Any
    losses: np.ndarray
    at_checkpoints: list[Any]
    log: Log


class Checkpoints:
    """Each run is saved under a key of its own, since the next call may group the runs otherwise."""

    def __init__(self, disk: DiskCache | None, keys: Sequence[str]) -> None:
        self._disk, self._saved_at, self._exist = disk, time.monotonic(), False
        self._keys = [hashlib.sha256(f"part of {key}".encode()).hexdigest() for key in keys]

    def resumed(self, start: Point) -> Point:
        """The point that all the runs have saved, or else `start`."""
        if not (self._disk and all(map(self._disk.has, self._keys))):
            return start
        self._exist, saved = True, list(map(self._disk.get, self._keys))
        if None in saved or len({int(leaves[0]) for leaves in saved if leaves}) > 1:
            return start
        points = [jax.tree.unflatten(jax.tree.structure(start), leaves or []) for leaves in saved]
        return stack(points, len(start.step))

    def offer(self, point: Point) -> None:
        if self._disk and time.monotonic() - self._saved_at >= EVERY_S:
            for key, of_run in zip(self._keys, unstack(point, len(self._keys)), strict=True):
                self._disk.put(key, jax.tree.leaves(of_run))
            self._saved_at, self._exist = time.monotonic(), True

    def drop(self) -> None:
        if self._disk and self._exist:
            for key in self._keys:
                self._disk.drop(key)
