"""What a run depended on, from the recorder's events, and the version that each such input has now."""

import collections
import contextlib
import dataclasses
import enum
import functools
import glob
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from jbench._backends.script.recorder import files_like, stamp
from jbench._support.errors import InputError
from jbench._support.files import digest, file_digest
from jbench._support.snapshots import Snapshot

Event = Sequence[str]  # a kind, a name and a stamp
# An input is named as "kind:name". The kinds are "file"; "names" and "files", for the names and the stamps of
# the files that match a pattern; and "module", for a file as this process imported it.
Versions = Mapping[str, str]

_LARGEST_HASHED = 64 * 2**20  # bytes; a larger file is known by its size and time
_SETTLED_NS = 2 * 10**9  # a newer file could be rewritten without a change in its stamp


class _Use(enum.Enum):
    """What a run did with a file. `Record` explains each."""

    READ = enum.auto()
    WRITTEN = enum.auto()
    READ_BACK = enum.auto()
    REWRITTEN = enum.auto()
    CHANGED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Record:
    """What one run used.

    Attributes:
        written: The files that it wrote, which are no inputs.
        read_back: The versions of those that it read afterwards.
        rewritten: Those that were there before, and that it read before it wrote them.
        changed: The files that it read and that something else then changed.
        read_before: The inputs of earlier runs in its process, which it may have kept in memory.
    """

    inputs: Versions = dataclasses.field(default_factory=dict)
    written: Sequence[str] = ()
    read_back: Versions = dataclasses.field(default_factory=dict)
    rewritten: Sequence[str] = ()
    changed: Sequence[str] = ()
    read_before: Versions = dataclasses.field(default_factory=dict)


class Watch:
    """Make one just before a run. Files that the run's `arguments` name count even if no read is seen."""

    def __init__(self, arguments: Iterable[str], folder: Path, slack_ns: int = 0) -> None:
        names = [name for text in arguments for name in (text, text.partition("=")[2])]
        paths = [os.path.normpath(os.path.join(folder, name)) for name in names]
        self.named = {path: found for path in paths if (found := stamp(path))}
        self._started = time.time_ns() - slack_ns

    def record(self, events: Sequence[Event]) -> Record:
        """Call it as the run ends."""
        names = collections.defaultdict(set)
        for kind, name, _ in events:
            names[kind].add(name)
        files = self._files(events)
        written = [*files[_Use.WRITTEN], *files[_Use.READ_BACK], *files[_Use.REWRITTEN]]
        outputs = set(map(files_like, written))
        listed = {files_like(path) for path in files[_Use.READ] if os.path.dirname(path) in names["list"]}
        inputs = [
            *(f"file:{path}" for path in files[_Use.READ]),
            *(f"names:{pattern}" for pattern in listed - outputs),
            *(f"files:{pattern}" for pattern in names["many"] - outputs),
        ]
        return Record(
            inputs={name: version(name) for name in inputs},
            written=written,
            read_back={path: _file_version(path) for path in files[_Use.READ_BACK] if stamp(path)},
            rewritten=files[_Use.REWRITTEN],
            changed=files[_Use.CHANGED],
        )

    def _files(self, events: Sequence[Event]) -> dict[_Use, list[str]]:
        by_path: dict[str, dict[str, str]] = {path: {} for path in self.named}
        for kind, path, then in events:
            if kind in ("read", "update", "write"):
                by_path.setdefault(path, {}).setdefault(kind, then)
        files: dict[_Use, list[str]] = {use: [] for use in _Use}
        for path, stamps in by_path.items():
            files[self._use_of(path, stamps)].append(path)
        return files

    def _use_of(self, path: str, stamps: Mapping[str, str]) -> _Use:
        """From the file's stamp when it was first opened in each way, in the order of those events."""
        if not stamps:
            return _Use.READ if stamp(path) == self.named[path] else _Use.WRITTEN
        first, then = next(iter(stamps.items()))
        if first == "write":
            return _Use.READ_BACK if "read" in stamps else _Use.WRITTEN
        is_same = stamp(path) == then
        if "write" in stamps or ("update" in stamps and not is_same):
            return _Use.REWRITTEN if then and stamp(path) else _Use.WRITTEN
        if self._is_new(then) and not path.endswith(".py"):  # native code, as in torch.save, raises no event
            return _Use.READ_BACK
        if is_same:
            return _Use.READ
        return _Use.CHANGED if then else _Use.WRITTEN

    def _is_new(self, then: str) -> bool:
        return bool(then) and self._started <= int(then.split()[0]) <= time.time_ns()


def version(name: str) -> str:
    """A hash of what an input holds now."""
    kind, _, place = name.partition(":")
    if kind in ("file", "module"):
        return _file_version(place)
    folder, pattern = os.path.split(place)
    paths = sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))
    return digest(paths if kind == "names" else [(path, stamp(path)) for path in paths])


def refuse_working_tree(record: Record, snapshot: Snapshot) -> None:
    read = {Path(name.partition(":")[2]).resolve() for name in record.inputs}
    if edited := [name for name in snapshot.changed if snapshot.root / name in read]:
        raise InputError(
            f"A run read {edited[0]} from the working tree, so both sides would get the edit. Use a relative "
            "path. For an editable install, put the folder above the package on PYTHONPATH."
        )


def outside(snapshot: Snapshot, versions: Versions) -> Versions:
    """The inputs that outlast a snapshot. Its tree stands for its files, and a link's target for the link."""
    lasting = {}
    for name in versions:
        kind, _, path = name.partition(":")
        if not Path(path).is_relative_to(snapshot.folder):
            lasting[name] = versions[name]
        elif not (target := Path(path).resolve()).is_relative_to(snapshot.folder):
            lasting[f"{kind}:{target}"] = version(f"{kind}:{target}")
    return lasting


def shown(path: str | Path) -> str:
    """From the current folder or the home folder, if it lies in one."""
    for folder, start in ((Path.cwd(), ""), (Path.home(), "~")):
        if Path(path).is_relative_to(folder) and folder != folder.parent:
            return str(start / Path(path).relative_to(folder))
    return str(path)


def _file_version(path: str) -> str:
    found = stamp(path)
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if found and status.st_size <= _LARGEST_HASHED:
            if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
                return file_digest(Path(path))
            return _settled_digest(path, found, status.st_ctime_ns)
    return found


@functools.lru_cache(maxsize=2**16)
def _settled_digest(path: str, *state: object) -> str:
    return file_digest(Path(path))
