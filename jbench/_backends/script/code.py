"""The one version of a script's code and data that a comparison runs."""

import collections
import contextlib
import os
import subprocess
import sys
from pathlib import Path

from jbench._backends.script import inputs, modules, source
from jbench._backends.script.inputs import Record, Versions
from jbench._backends.script.store import Stored
from jbench._spec.script import Script
from jbench._support.errors import InputError
from jbench._support.places import is_installed
from jbench._support.text import plain

# What a function's own runs change in memory, such as a list of losses, makes it no other: after -> before.
_SAME_FUNCTION: dict[str, str] = {}
_SHOWN = 3  # inputs in one message


class Code:
    """Every run that a comparison uses, new or stored, must have had the same version of each input.

    Attributes:
        function: A hash of the function as it is in memory, or "" for a command.
    """

    def __init__(self, script: Script) -> None:
        self._train = script.train if callable(script.train) else None
        at_start, functions = source.of_function(self._train) if self._train else ("", [])
        self.function = _SAME_FUNCTION.get(at_start, at_start)
        self._n_modules = len(sys.modules)
        self._modules = modules.versions() if self._train else {}
        self._edited_files = modules.edited_files(functions)
        self._used: dict[str, str] = {}
        self._read_before: dict[str, str] = {}
        self._read_now: set[str] = set()
        self._changes: dict[int, str] = {}
        self.commit, self.has_changes = _git_state(_folder_of(script))

    def close(self) -> None:
        if self._train:
            _SAME_FUNCTION[source.of_function(self._train)[0]] = self.function

    def change_since(self, run: Stored) -> str:
        """What has changed since a run was stored, or "" if nothing has."""
        if id(run.inputs) not in self._changes:  # the store keeps one object for the same inputs
            changed = [name for name, version in run.inputs.items() if self._version(name) != version]
            self._changes[id(run.inputs)] = _listed(changed)
        if run.code != self.function:
            return self._changes[id(run.inputs)] or "the function, or a value that it refers to,"
        return self._changes[id(run.inputs)]

    def use(self, versions: Versions) -> None:
        if changed := [name for name, new in versions.items() if self._used.get(name, new) != new]:
            raise _changed(changed)
        self._used |= versions

    def use_new(self, record: Record) -> Versions:
        """All inputs of a run that has just ended."""
        overwritten = [name for path in record.written if (name := f"file:{path}") in self._used]
        self.use({name: inputs.version(name) for name in overwritten})
        if record.changed:
            raise _changed([f"file:{path}" for path in record.changed])
        self.use(record.inputs)
        self._read_before |= record.read_before
        self._read_now |= record.inputs.keys()
        if self._train and len(sys.modules) != self._n_modules:
            self._n_modules, self._modules = len(sys.modules), modules.versions()
        return collections.ChainMap(
            {**record.read_before, **record.inputs}, self._modules
        )  # which runs share

    def older_in_memory(self) -> str:
        """The user's files that have changed since this process imported or read them."""
        kept = {name: version for name, version in self._read_before.items() if name not in self._read_now}
        loaded = self._modules | kept
        files = [name for name in loaded if name.startswith(("module:", "file:"))]
        users = [name for name in files if not is_installed(name.partition(":")[2])]
        edited = [name for name in users if inputs.version(name) not in (loaded[name], "")]
        return _listed(edited + [f"module:{file}" for file in self._edited_files])

    def packages(self) -> dict[str, str]:
        """Those in each folder of packages from which a run took a file."""
        paths = (name.partition(":")[2] for name in (*self._used, *self._modules))
        sites = {path.partition("-packages")[0] + "-packages" for path in paths if "-packages" in path}
        found = (info.stem.partition("-") for site in sites for info in Path(site).glob("*.dist-info"))
        return dict(sorted((name, version) for name, _, version in found))

    def _version(self, name: str) -> str:
        return self._modules.get(name) or inputs.version(name)


def _listed(names: list[str]) -> str:
    texts = list(dict.fromkeys(inputs.shown(name.partition(":")[2]) for name in names))
    more = f" and {len(texts) - _SHOWN:,} more" if len(texts) > _SHOWN else ""
    return plain(", ".join(texts[:_SHOWN]) + more)


def _changed(names: list[str]) -> InputError:
    return InputError(
        f"{_listed(names)} changed while the runs were being made, so they cannot be compared. Make the same "
        "call again, and edit only a copy of the project while it runs. If the script itself writes what a "
        "later run reads, such as a checkpoint, give each run a file of its own."
    )


def _folder_of(script: Script) -> Path:
    """That of the function's file or of the first file in the command, or else the current one."""
    if callable(script.train):
        words = [getattr(getattr(script.train, "__code__", None), "co_filename", "")]
    else:
        words = list(map(str, script.train))[1:]
    return next((Path(word).parent for word in words if os.path.isfile(word)), Path())


def _git_state(folder: Path) -> tuple[str | None, bool | None]:
    """The commit, and whether `git status` lists anything."""
    words = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        lines = subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout.splitlines()
        commit = lines[0].split()[-1].decode()
        if commit != "(initial)":
            return commit, any(not line.startswith(b"#") for line in lines)
    return None, None
