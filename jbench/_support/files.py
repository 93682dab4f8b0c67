"""Reading text, and writing files so that a reader, or a crash, never sees half of one."""

import contextlib
import functools
import hashlib
import os
import re
import stat
import uuid
from pathlib import Path

from jbench._support.errors import InputError

PathLike = str | os.PathLike[str]
TEMPORARY = ".jbench-*.tmp"


def read_text(path: PathLike) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"{os.fspath(path)} is not in UTF-8 at byte {error.start}. Save it as UTF-8."
        ) from error


def write_atomic(path: Path, content: bytes, *, durable: bool = True, private: bool = False) -> None:
    """Replace `path` with `content` in one step. On failure the old file stays as it was.

    A file that exists keeps its mode. A new one that is `private` can be read by its owner alone.
    """
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        path.write_bytes(content)
        return
    path = path.resolve() if path.is_symlink() else path
    temporary = _temporary_in(path.parent)
    old = path.stat() if path.exists() else None
    opener = functools.partial(os.open, mode=0o600 if private or old else 0o666)
    try:
        with open(temporary, "xb", opener=opener) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if old:
            with contextlib.suppress(OSError):  # a mounted drive may have no modes
                temporary.chmod(stat.S_IMODE(old.st_mode))
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write atomically, or say why it cannot be done."""
    try:
        write_atomic(Path(path).expanduser(), content)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def check_writable(path: PathLike) -> None:
    """Refuse now a path that could not be written later. Leaves nothing behind."""
    target = Path(path).expanduser()
    try:
        if target.is_dir():
            raise _unwritable(path, "it is a folder")
        if not target.parent.is_dir():
            raise _unwritable(path, f"there is no folder {target.parent}")
        if not target.exists() or target.is_file():
            probe = _temporary_in(target.parent)
            probe.touch()
            probe.unlink()
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def cache_folder() -> Path:
    if chosen := os.environ.get("JBENCH_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "jbench"


def digest(content: object) -> str:
    """A hash of plain values, by which a file or a cache entry can be named."""
    return hashlib.sha256(repr(content).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def parse_size(name: str, text: str | float) -> int:
    """Bytes, from a number or from text such as `500MB` or `2 GB` (powers of 1024)."""
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]?)i?b?\s*", str(text).lower())
    if not match:
        raise InputError(f"{name} must be a size such as 500MB or 2GB; got {text!r}.")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def format_size(size: float) -> str:
    """A byte count for people."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1024:
            return f"{size:.1f} {unit}".replace(".0 ", " ")
        size /= 1024
    return f"{size:,.1f} TB"


def _temporary_in(folder: Path) -> Path:
    return folder / TEMPORARY.replace("*", uuid.uuid4().hex)


def _unwritable(path: PathLike, reason: str | None) -> InputError:
    return InputError(f"Cannot write {os.fspath(path)}: {reason}. Choose another path, or fix that one.")
