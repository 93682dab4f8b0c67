"""A script's `score_file`. One run at a time may use it, and what an earlier run left there is no result."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from jbench._backends.cache import SCRIPT_RUNS
from jbench._backends.script import recorder, scores
from jbench._support.files import cache_folder, digest

_POLL_S = 0.2


class ResultFile:
    """Make one just before a run."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._before = self._state()

    def written(self) -> bytes:
        """What the run has written, or appended."""
        stamp, content = now = self._state()
        if not stamp or now == self._before:
            raise scores.NoScoresError(f"did not write {self._path}")
        return content.removeprefix(self._before[1]) or content

    def _state(self) -> tuple[str, bytes]:
        stamp = recorder.stamp(self._path)
        return stamp, Path(self._path).read_bytes() if stamp else b""


@contextlib.contextmanager
def claimed(name: str | None, folder: Path, stop: Path) -> Iterator[ResultFile | None]:
    """The file, once no run of another comparison is using it, or once `stop` exists.

    A lock beside it would be litter in the script's output. So there is one in the cache, which machines may
    share, and one among the temporary files, which comparisons with different caches share.
    """
    if not name:
        yield None
        return
    path = os.path.normpath(folder / os.path.expanduser(name))
    lock_name = f"{digest(os.path.realpath(path))}.lock"
    user = digest(os.path.expanduser("~"))[:8]
    with contextlib.ExitStack() as stack:
        for place in (Path(tempfile.gettempdir(), f"jbench.locks.{user}"), cache_folder() / SCRIPT_RUNS):
            lock = filelock.FileLock(place / lock_name)
            with contextlib.suppress(OSError, NotImplementedError):  # the other lock still holds
                while not (lock.is_locked or stop.exists()):
                    with contextlib.suppress(filelock.Timeout):
                        stack.enter_context(lock.acquire(timeout=_POLL_S))
        yield ResultFile(path)
