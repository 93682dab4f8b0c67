"""Where stages find their values, so that no two threads make the same one."""

import collections
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

from jbench._backends.cache import DiskCache

Leaves = list[np.ndarray]
_MEMORY_BYTES = 64 * 2**20


class Store:
    """One experiment's values: recent ones in memory, the rest on disk, and who is making which."""

    def __init__(self, disk: DiskCache | None) -> None:
        self.disk, self.memory_limit = disk, _MEMORY_BYTES
        self._recent: collections.OrderedDict[str, Leaves] = collections.OrderedDict()
        self._size = 0
        self._making: dict[str, Future[Leaves]] = {}
        self._lock = threading.Lock()

    def claim(self, keys: Sequence[str]) -> tuple[dict[str, Future[Leaves]], list[str]]:
        """A future for each key, and the keys that the caller must now `finish` or `abandon`."""
        futures: dict[str, Future[Leaves]] = {}
        mine = []
        with self._lock:
            for key in keys:
                futures[key] = self._making.get(key) or Future()
                if key in self._recent:
                    self._recent.move_to_end(key)
                    futures[key].set_result(self._recent[key])
                elif key not in self._making:
                    self._making[key] = futures[key]
                    mine.append(key)
        return futures, mine

    def finish(self, key: str, leaves: Leaves) -> None:
        with self._lock:
            self._recent[key] = leaves
            self._size += sum(leaf.nbytes + 200 for leaf in leaves)
            while self._size > self.memory_limit:
                self._size -= sum(leaf.nbytes + 200 for leaf in self._recent.popitem(last=False)[1])
            self._making.pop(key).set_result(leaves)

    def abandon(self, keys: Sequence[str], error: BaseException) -> None:
        with self._lock:
            for key in keys:
                if key in self._making:
                    self._making.pop(key).set_exception(error)

    def once(self, key: str, make: Callable[[], Leaves]) -> Leaves:
        """A value that is kept in memory alone."""
        futures, mine = self.claim([key])
        try:
            if mine:
                self.finish(key, make())
        except BaseException as error:
            self.abandon(mine, error)
            raise
        return futures[key].result()

    def has(self, key: str) -> bool:
        return key in self._recent
