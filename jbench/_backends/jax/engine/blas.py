"""One thread for each call to BLAS. Its idle threads would spin on the cores that other runs need."""

import contextlib
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  JAX calls this LAPACK, and only a loaded library can be limited
import threadpoolctl

_lock = threading.Lock()
_limits = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """The limit is the whole process's. So of blocks that overlap on several threads, the last lifts it."""
    global _users
    with _lock:
        if not _users:
            _limits.enter_context(threadpoolctl.threadpool_limits(1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limits.close()
