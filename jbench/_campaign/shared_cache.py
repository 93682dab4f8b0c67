"""The cache as a campaign's workers share it, so that no two of them train the same run."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from jbench._backends.cache import DiskCache


class SharedCache(DiskCache):
    """One process at a time trains a given program, with all its threads. A lock ends with its process."""

    def __init__(self, locks: Path) -> None:
        super().__init__()
        self._locks: dict[str, filelock.BaseFileLock] = {}
        self._folder, self._guards = locks, collections.defaultdict[str, threading.Lock](threading.Lock)

    @contextlib.contextmanager
    def lock(self, program: str, check: Callable[[], None]) -> Iterator[None]:
        guard = self._guards[program]
        with guard:
            if program not in self._locks:
                self._locks[program] = filelock.FileLock(self._folder / f"{program}.lock", thread_local=False)
            lock, held = self._locks[program], False
            while not held:
                check()
                with contextlib.suppress(filelock.Timeout):
                    held = bool(lock.acquire(timeout=0.25, poll_interval=0.01))
        try:
            yield
        finally:
            with guard:
                lock.release()
