"""Compiled programs, kept in this process and on disk, so that an idea compiles only what it changed."""

import collections
import contextlib
import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from jax.experimental import serialize_executable

from jbench._backends.cache import DiskCache

_KEPT = 48
_recent: collections.OrderedDict[str, Future[Any]] = collections.OrderedDict()
_texts: dict[str, bytes] = {}
_lock = threading.Lock()


def once(key: str, make: Callable[[], Any]) -> Any:
    """What `make` gave for this key, on any thread and in any recent comparison."""
    with _lock:
        is_mine = key not in _recent
        future = _recent.setdefault(key, Future())
        _recent.move_to_end(key)
        while len(_recent) > _KEPT:
            _recent.popitem(last=False)
    if is_mine:
        try:
            future.set_result(make())
        except BaseException as error:
            _recent.pop(key, None)
            future.set_exception(error)
    return future.result()


def text_digest(disk: DiskCache | None, fingerprint: str, make: Callable[[], bytes]) -> bytes:
    """The hash of the lowered text of the program with this fingerprint."""
    if fingerprint not in _texts:
        stored = disk and disk.get(fingerprint)
        _texts[fingerprint] = stored[0].tobytes() if stored else make()
        if disk and not stored:
            disk.put(fingerprint, [np.frombuffer(_texts[fingerprint], np.uint8)])
    return _texts[fingerprint]


def load(disk: DiskCache, key: str, devices: Sequence[Any]) -> Any:
    """None if it is not there. It is code, so an entry that another user wrote is not loaded."""
    if not (disk.is_own(key) and (arrays := disk.get(key))):
        return None
    with contextlib.suppress(Exception):  # the backend cannot load it, so it is compiled again
        program, inputs, outputs = pickle.loads(arrays[0].tobytes())
        return serialize_executable.deserialize_and_load(program, inputs, outputs, devices[0].client, devices)
    return None


def save(disk: DiskCache, key: str, lowered: Any, compiled: Any) -> None:
    """A program that calls a library is left out, since only lowering it loads that library."""
    if "stablehlo.custom_call" not in lowered.as_text():
        with contextlib.suppress(Exception):  # not every backend can serialise
            disk.put(key, [np.frombuffer(pickle.dumps(serialize_executable.serialize(compiled)), np.uint8)])
