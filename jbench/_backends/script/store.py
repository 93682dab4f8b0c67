"""Finished runs on disk, each with the versions of its inputs."""

import contextlib
import json
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jbench._backends.script import scores
from jbench._backends.script.inputs import Versions
from jbench._support.files import digest, write_atomic


class Stored(NamedTuple):
    """A finished run.

    Attributes:
        code: A hash of the function as it was in memory.
        series: Shared by the runs of an arm that seem to have had one version of all inputs, seen or not.
        made_by: The `call_id` of the call that made it.
        raised: If it diverged by raising an error, what it raised and where its log is.
    """

    scores: Mapping[str, Any]
    inputs: Versions
    code: str
    series: str = ""
    made_by: str = ""
    raised: str = ""


class RunStore:
    """A file for each trial, with its run under each version of the code. With no folder, it keeps nothing.

    Runs have thousands of inputs, mostly the same, so they share files of those.

    Attributes:
        call_id: Names this call, and any interrupted one that it resumes.
        failure: Why something could not be written, if it could not.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._inputs: dict[str, Versions] = {}
        self._written_inputs: set[str] = set()
        self._unfinished = ""  # the name of the file that holds `call_id` until the call has finished
        self.call_id, self.failure = uuid.uuid4().hex, ""

    def begin(self, call: str) -> None:
        """`call` is a hash that is the same if the same call is made again. It writes nothing yet."""
        self._unfinished = f"{call}.unfinished"
        self.call_id = self._read(self._unfinished) or self.call_id

    def finish(self) -> None:
        self._remove(self._unfinished)

    def get(self, key: str) -> list[Stored]:
        """The newest first."""
        runs = []
        for entry in self._entries(key):
            with contextlib.suppress(ValueError, TypeError, scores.NoScoresError):  # damaged
                run = Stored(**entry)
                run = run._replace(scores=scores.checked(run.scores), inputs=self._versions(entry["inputs"]))
                if not self._is_outdated(run.series):
                    runs.append(run)
        return runs

    def put(self, key: str, run: Stored) -> None:
        if not self._folder:
            return
        if not self._read(self._unfinished):
            self._write(self._unfinished, self.call_id)
        inputs = dict(run.inputs)
        name = digest(sorted(inputs.items()))
        if name not in self._written_inputs:
            self._write(f"inputs/{name}", inputs)
            self._written_inputs.add(name)
        others = [
            old for old in self._entries(key) if (old.get("code"), old.get("inputs")) != (run.code, name)
        ]
        self._write(f"{key}.json", [run._asdict() | {"inputs": name, "made_by": self.call_id}, *others])

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._remove(f"{key}.json")

    def mark_outdated(self, series: str) -> None:
        self._write(f"{digest(series)}.outdated", True)

    def _is_outdated(self, series: str) -> bool:
        return bool(self._read(f"{digest(series)}.outdated"))

    def _entries(self, key: str) -> list[dict[str, Any]]:
        with contextlib.suppress(ValueError, TypeError):  # not run yet, or damaged
            return list(map(dict, self._read(f"{key}.json")))
        return []

    def _versions(self, name: str) -> Versions:
        if name not in self._inputs:
            self._inputs[name] = dict(self._read(f"inputs/{name}"))
        return self._inputs[name]

    def _read(self, name: str) -> Any:
        with contextlib.suppress(OSError, ValueError):
            return json.loads((self._folder / name).read_bytes()) if self._folder else None
        return None

    def _write(self, name: str, content: Any) -> None:
        try:
            if self._folder:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomic(self._folder / name, json.dumps(content).encode(), durable=False)
        except OSError as error:
            self.failure = str(error.strerror)

    def _remove(self, name: str) -> None:
        if self._folder:
            with contextlib.suppress(OSError):
                (self._folder / name).unlink()
