"""The disk cache: arrays and compiled programs under content keys. A failing disk costs speed only."""

import contextlib
import hashlib
import json
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from jbench._support.files import TEMPORARY, cache_folder, parse_size, write_atomic

SCRIPT_RUNS = "scripts"  # the folder for the runs of scripts. Nothing in it is dropped to make room.
_MAGIC = b"jbench-run-1\n"
_BLOCK = 4096
_ENTRY = re.compile(r"[0-9a-f]{64}\.run")
# The cache's folder may hold the user's own `scripts`, so only files with these names are jbench's.
_SCRIPT_FILE = re.compile(
    r"[0-9a-f]{64}\.(json|lock|outdated|unfinished)|inputs/[0-9a-f]{64}"
    r"|logs/\d{8}-\d{6}-\w{8}/(\d{3,}-.*-seed\d+-lr[^/]+\.log|stopped)"
)


def encode(key: str, arrays: Sequence[np.ndarray]) -> bytes:
    """A magic line, a checksum, a JSON line of shapes and dtypes, and the raw values."""
    header = json.dumps([[a.dtype.name, a.shape] for a in arrays]).encode()
    body = b"".join([header, b"\n", *(a.tobytes() for a in arrays)])
    return _MAGIC + _checksum(key, body) + body


def decode(key: str, blob: bytes) -> list[np.ndarray] | None:
    """The arrays, or None if the bytes are damaged or belong to another key."""
    start = len(_MAGIC) + 32
    if blob[:start] != _MAGIC + _checksum(key, memoryview(blob)[start:]):
        return None
    offset = blob.index(b"\n", start) + 1
    arrays = []
    for dtype, shape in json.loads(blob[start:offset]):
        arrays.append(np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy())
        offset += arrays[-1].nbytes
    return arrays


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(body)
    return digest.digest()


class DiskCache:
    """A folder of entries, bounded in size by dropping the least recently used.

    Each write appends one byte per disk block to a ledger file, so the ledger's length tells any
    process how full the cache is without a lock or a scan.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or cache_folder()
        self.limit = parse_size("JBENCH_CACHE_SIZE", os.environ.get("JBENCH_CACHE_SIZE") or "2GB")
        self._ledger = self.folder / "jbench-ledger"

    def lock(self, program: str, check: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
        """Held while a program trains. A cache that workers share makes them wait for each other."""
        return contextlib.nullcontext()

    def has(self, key: str) -> bool:
        return os.path.exists(self._path(key))

    def is_own(self, key: str) -> bool:
        """Whether this user wrote the entry."""
        try:
            return not hasattr(os, "getuid") or os.stat(self._path(key)).st_uid == os.getuid()
        except OSError:
            return False

    def get(self, key: str) -> list[np.ndarray] | None:
        blob = self.read(key)
        return None if blob is None else decode(key, blob)

    def put(self, key: str, arrays: Sequence[np.ndarray]) -> None:
        if sum(a.nbytes for a in arrays) <= self.limit / 8:
            self.write(key, encode(key, arrays))

    def read(self, key: str) -> bytes | None:
        path, blob = self._path(key), None
        with contextlib.suppress(OSError):
            blob = path.read_bytes()
            os.utime(path)
        return blob

    def write(self, key: str, blob: bytes) -> None:
        path = self._path(key)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, blob, durable=False)
            used = self._charge(len(blob))
            while used > self.limit:
                used = self.trim(int(0.8 * self.limit))

    def append(self, key: str, blob: bytes) -> None:
        path = self._path(key)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab", buffering=0) as file:
                file.write(blob)
            self._charge(len(blob))

    def put_all(self, entries: Mapping[str, Sequence[np.ndarray]]) -> None:
        for key, arrays in entries.items():
            self.put(key, arrays)

    def drop(self, key: str) -> None:
        with contextlib.suppress(OSError):
            self._path(key).unlink()

    def usage(self) -> tuple[int, int]:
        """The number of entries and their size on disk."""
        sizes = [size for _, size, _ in self._entries()]
        return len(sizes), sum(sizes)

    def trim(self, size: int) -> int:
        """Drop the oldest entries until at most `size` bytes remain. Other files are never touched.

        Returns the ledger's new size. It is emptied before the scan, so no concurrent write goes uncounted.
        """
        if not self.folder.is_dir():
            return 0
        self._ledger.write_bytes(b"")
        entries = sorted(self._entries(), reverse=True)
        total = sum(entry[1] for entry in entries)
        while entries and total > size:
            _, freed, path = entries.pop()
            path.unlink(missing_ok=True)
            total -= freed
        for stray in self.folder.glob(f"runs/??/{TEMPORARY}"):
            with contextlib.suppress(OSError):
                if stray.stat().st_mtime < time.time() - 3600:
                    stray.unlink()
        return self._charge(total)

    def script_files(self) -> list[Path]:
        """The stored runs and the logs of scripts."""
        folder = self.folder / SCRIPT_RUNS
        paths = [*folder.glob("*"), *folder.glob("inputs/*"), *folder.glob("logs/*/*")]
        return [path for path in paths if _SCRIPT_FILE.fullmatch(path.relative_to(folder).as_posix())]

    def clear(self) -> None:
        """Remove what jbench wrote, and the folders that this empties."""
        self.trim(0)
        for path in self.script_files():
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # it holds other files
                path.parent.rmdir()

    def _charge(self, size: int) -> int:
        with self._ledger.open("ab") as ledger:
            ledger.write(b"." * _blocks(size))
            return ledger.tell() * _BLOCK

    def _entries(self) -> Iterator[tuple[float, int, Path]]:
        for path in self.folder.glob("runs/??/*.run"):
            with contextlib.suppress(OSError):
                if _ENTRY.fullmatch(path.name):
                    stat = path.stat()
                    yield stat.st_mtime, _blocks(stat.st_size) * _BLOCK, path

    def _path(self, key: str) -> Path:
        return self.folder / "runs" / key[:2] / f"{key}.run"


class ScoreFile:
    """Many scores in one entry of the cache. A file for each would take longer than a short run does."""

    def __init__(self, disk: DiskCache, name: str) -> None:
        self._disk, self._name = disk, name
        records = (disk.read(name) or b"").split(_MAGIC)[1:]
        self._records = {record[-64:].decode(errors="replace"): record[:-64] for record in records}

    def has(self, key: str) -> bool:
        return key in self._records

    def get(self, key: str) -> list[np.ndarray] | None:
        return decode(key, _MAGIC + self._records[key]) if key in self._records else None

    def put_all(self, entries: Mapping[str, Sequence[np.ndarray]]) -> None:
        records = {key: encode(key, arrays) for key, arrays in entries.items()}
        self._records |= {key: record.removeprefix(_MAGIC) for key, record in records.items()}
        self._disk.append(self._name, b"".join(record + key.encode() for key, record in records.items()))


def _blocks(size: int) -> int:
    return -(-size // _BLOCK)
