"""Notes the files that a Python process uses, by an audit hook.

A copy of this file is imported first by each Python that a command starts. That may be an older Python
without jbench, so it imports nothing else. `inputs.py` interprets the events.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MODULE = "_jbench_recorder"  # the name of the copy
EVENTS = "JBENCH_EVENTS"  # the variable that names the file to which a copy writes
_MANY = 256  # files of one type in one folder, past which they are noted as one input
_STANDARD = os.path.dirname(os.__file__) + os.sep
_NO_INPUTS = ("/proc/", "/sys/", "/dev/")
_NO_INPUT_FOLDERS = (f"{os.sep}__pycache__{os.sep}", f"{os.sep}.git{os.sep}")


class Started(Warning):
    """Python imports a module whose warning is named in `PYTHONWARNINGS`, even under `-S`."""


def stamp(path: str) -> str:
    """A file's time of modification and size, or "" if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_mtime_ns} {status.st_size}" if status.st_mode & 0o170000 == 0o100000 else ""


def files_like(path: str) -> str:
    """The pattern for the files of this type in this folder."""
    return os.path.join(os.path.dirname(path), "*" + os.path.splitext(path)[1])


class Recorder:
    """While it is in `active`, it calls `note(kind, name, stamp)` once for each thing that is used."""

    def __init__(self, note: Callable[[str, str, str], object]) -> None:
        self._note = note
        self._seen: set[tuple[str, str]] = set()
        self._counts: dict[str, int] = {}

    def opened(self, path: Any, mode: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL):
            self._file("write", path)
        else:
            self._file("update" if flags & os.O_RDWR else "read", path)

    def executed(self, code: Any) -> None:
        """A module may come from cached bytecode, and then its source is never opened."""
        if getattr(code, "co_filename", "").endswith(".py"):
            self._file("read", code.co_filename)

    def imported(self, name: str, extension: str | None, *_: Any) -> None:
        self._file("read", extension)

    def renamed(self, source: Any, target: Any, source_folder: int, target_folder: int) -> None:
        self.removed(source, source_folder)
        self.removed(target, target_folder)

    def removed(self, path: Any, folder: int) -> None:
        if folder < 0:  # or else the path starts from a folder that is known only by its descriptor
            self._file("write", path)

    def connected(self, database: Any) -> None:
        self._file("update", database)

    def listed(self, folder: Any) -> None:
        if isinstance(folder, int) or _caller().f_code.co_filename.startswith("<frozen importlib"):
            return
        folder = os.path.abspath(os.fsdecode(folder or "."))
        if _is_called_by_user() or folder not in map(os.path.abspath, sys.path):  # or a search for packages
            self._once("list", folder)

    def _file(self, kind: str, path: Any) -> None:
        if path is None or isinstance(path, int):
            return
        path = os.path.abspath(os.fsdecode(path))
        if (kind, path) in self._seen or _is_no_input(path):
            return
        if kind == "read" and not path.endswith(".py"):
            pattern = files_like(path)
            if self._counts.get(pattern, 0) >= _MANY:
                self._once("many", pattern)
                return
            self._counts[pattern] = self._counts.get(pattern, 0) + 1
        if (found := stamp(path)) or not os.path.isdir(path):
            self._once(kind, path, found)

    def _once(self, kind: str, name: str, found: str = "") -> None:
        if (kind, name) not in self._seen:
            self._seen.add((kind, name))
            self._note(kind, name, found)


active: list[Recorder] = []
_LISTENERS: dict[str, Callable[..., None]] = {
    "open": Recorder.opened,
    "exec": Recorder.executed,
    "import": Recorder.imported,
    "os.rename": Recorder.renamed,
    "os.remove": Recorder.removed,
    "sqlite3.connect": Recorder.connected,
    "os.listdir": Recorder.listed,
    "os.scandir": Recorder.listed,
}


def install() -> None:
    """Call it once in a process: an audit hook cannot be removed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if active and event in _LISTENERS:
            for recorder in active:
                try:
                    _LISTENERS[event](recorder, *arguments)
                except (OSError, TypeError, ValueError):  # a bad path, which the call itself will report
                    continue

    sys.addaudithook(hook)


def _is_no_input(path: str) -> bool:
    is_standard = path.startswith(_STANDARD) and "-packages" not in path
    return is_standard or path.startswith(_NO_INPUTS) or any(name in path for name in _NO_INPUT_FOLDERS)


def _caller() -> Any:
    """The frame that raised the event."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return frame


def _is_called_by_user() -> bool:
    """Whether the user's own code has called the standard library, and not a package or an import."""
    frame = _caller()
    while frame:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        if "-packages" in file or module.startswith(("importlib", "_frozen_importlib")):
            return False
        if not file.startswith((_STANDARD, "<frozen ")):
            return True
        frame = frame.f_back
    return False


def _record_to(file: str) -> None:
    """Events are appended one by one, so forked processes can share the file and a crash loses none."""

    def note(*event: str) -> None:
        if event[1] != file:
            with open(file, "ab") as events:
                events.write(os.fsencode("\0".join(event) + "\0"))

    install()
    active.append(Recorder(note))


if __name__ == MODULE and hasattr(sys, "addaudithook") and os.path.exists(os.environ.get(EVENTS, "")):
    _record_to(os.environ[EVENTS])
