"""Starting and ending a process with all that it starts, and cleaning up if this one is killed.

A killed process can do nothing, and nor can a thread of a child that is stuck in C code. So one guard process
is told what is left to clean up. Its standard input closes when this process ends, however it ends.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

_POLL_S = 0.02
_KILL_S = 2  # for which killed processes are awaited


class ProcessTree:
    """A process where Ctrl-C does not reach it. Call `end` or `release` when it is done with."""

    def __init__(self, words: Sequence[str], **popen_options: Any) -> None:
        _guard.start()
        self.root: Any = subprocess.Popen(words, start_new_session=True, **popen_options)
        _guard.tell("process", self.root.pid, is_due=True)
        self._members = _with_descendants(_found(self.root.pid))

    def wait(self, seconds: float) -> int | None:
        """Its exit code, or None if it is still running after that time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.root.wait(seconds)
        self._members = _with_descendants(self._members)  # a child cannot be found once its parent has ended
        return None

    def end(self, grace_s: float = 0) -> None:
        """Kill them all, after they have been asked to end and given this long."""
        members = _with_descendants(self._members)
        if grace_s:
            for member in members:
                with contextlib.suppress(psutil.Error):
                    member.terminate()
            _await(members, grace_s)
        _kill(self.root.pid, members)
        self.root.wait()
        self.release()

    def release(self) -> None:
        """Leave alone whatever is still running, such as a tracker's upload."""
        _guard.tell("process", self.root.pid, is_due=False)


def python_module(module: str, environment: Mapping[str, str] = {}) -> tuple[list[str], dict[str, str]]:
    """The words and the environment that start one of jbench's modules on this process's `sys.path`."""
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return [sys.executable, "-P", "-m", module], {**os.environ, **environment, **path}


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """It is removed even if this process is killed."""
    with (
        tempfile.TemporaryDirectory(prefix="jbench-", ignore_cleanup_errors=True) as name,
        _if_killed("folder", name),
    ):
        yield Path(name)


def created_if_killed(file: Path) -> contextlib.AbstractContextManager[None]:
    """A block in which this file appears if the process is killed. Processes elsewhere can watch for it."""
    return _if_killed("file", str(file))


@contextlib.contextmanager
def _if_killed(kind: str, path: str) -> Iterator[None]:
    _guard.start()
    _guard.tell(kind, path, is_due=True)
    try:
        yield
    finally:
        _guard.tell(kind, path, is_due=False)


class _Guard:
    """The guard process, which is started when it is first needed."""

    def __init__(self) -> None:
        self._process: Any = None
        self._lock = threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                words, environment = python_module("jbench._support.process_tree")
                self._process = subprocess.Popen(
                    words,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd=Path(sys.executable).anchor,  # Windows cannot remove a folder that a process is in
                    env=environment,
                    start_new_session=True,
                )

    def tell(self, kind: str, name: int | str, is_due: bool) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._process.stdin.write(json.dumps([kind, name, is_due]).encode() + b"\n")

    def leave_to_parent(self) -> None:
        """A forked child would hold the guard's input open after its parent was killed."""
        if self._process:
            self._process.stdin.close()
        self._process, self._lock = None, threading.Lock()


_guard = _Guard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_guard.leave_to_parent)


def _found(pid: int) -> set[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return {psutil.Process(pid)}
    return set()


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    alive = set(filter(_is_alive, processes))
    found = set(alive)
    for process in alive:
        with contextlib.suppress(psutil.Error):
            if process.parent() not in alive:
                found.update(process.children(recursive=True))
    return found


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _await(processes: set[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _kill(group: int, members: set[psutil.Process]) -> None:
    with contextlib.suppress(OSError, AttributeError):  # orphans too; Windows has no process groups
        os.killpg(group, signal.SIGKILL)
    for member in members:
        with contextlib.suppress(psutil.Error):
            member.kill()
    _await(members, _KILL_S)


def _clean_up_at_end_of_input() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C reaches all processes of a console
    due: dict[str, dict[Any, set[psutil.Process]]] = {"file": {}, "process": {}, "folder": {}}
    for kind, name, is_due in map(json.loads, sys.stdin):
        if is_due:
            due[kind][name] = _found(name) if kind == "process" else set()
        else:
            due[kind].pop(name, None)
    for file in due["file"]:
        with contextlib.suppress(OSError):
            Path(file).touch()
    for pid, root in due["process"].items():
        _kill(pid, _with_descendants(root))
    for folder in due["folder"]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clean_up_at_end_of_input()
