"""One run of a function in this process, with its output in a log and its inputs recorded."""

import collections
import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from jbench._backends.script import child, recorder, result_file
from jbench._backends.script.execution import RunOutcome, RunRequest, concluded, unwritable
from jbench._backends.script.inputs import Event, Record, Watch
from jbench._support.names import name_of

TICK_S = 0.01  # the clock that stamps files may be this far behind
_install_recorder = functools.cache(recorder.install)
_logs: list[TextIO] = []


class _Memory:
    """What a function has read. It may load a file once and keep it, so later runs depend on that version."""

    def __init__(self) -> None:
        self._versions: dict[str, str] = {}
        self._reads = collections.Counter[str]()  # of the files that arguments have named

    def completed(self, record: Record, events: Sequence[Event], named_paths: Iterable[str]) -> Record:
        """With the versions that the run may have had in memory."""
        named = {f"file:{path}" for path in named_paths}
        unread = named - {f"file:{name}" for _, name, _ in events}
        kept = unread & self._versions.keys()
        inputs = {name: version for name, version in record.inputs.items() if name not in kept}
        for path in record.written:
            self._versions.pop(f"file:{path}", None)
        self._versions |= {name: version for name, version in inputs.items() if name not in unread}
        self._reads.update(named - unread)
        # A file that is read again each time that it is named, such as another arm's config, is not kept.
        of_others = {name for name, count in self._reads.items() if count > 1} - named
        for name in kept:
            self._reads.pop(name, None)
        before = {name: version for name, version in self._versions.items() if name not in of_others}
        return dataclasses.replace(record, inputs=inputs, read_before=before)


_memories: dict[tuple[str, str], _Memory] = collections.defaultdict(_Memory)


def execute(request: RunRequest, train: Callable[..., Any], arguments: Mapping[str, Any]) -> RunOutcome:
    _install_recorder()
    events: list[Event] = []
    try:
        with result_file.claimed(request.score_file, request.folder, request.stop) as score_file:
            watch = Watch(request.named, request.folder, int(TICK_S * 1e9))
            with _logged(request.log), _recorded(events):
                failed, returned = child.call(train, arguments)
            memory = _memories[name_of(train), os.getcwd()]
            record = memory.completed(watch.record(events), events, watch.named)
            ended = RunOutcome(returned, failed, has_raised=bool(failed), record=record)
            return concluded(request, ended, score_file)
    except OSError as error:  # the log's, since the function's own are caught
        return unwritable(error)


@contextlib.contextmanager
def _recorded(events: list[Event]) -> Iterator[None]:
    listener = recorder.Recorder(lambda *event: events.append(event))
    recorder.active.append(listener)
    try:
        yield
    finally:
        recorder.active.remove(listener)


@contextlib.contextmanager
def _logged(path: Path) -> Iterator[None]:
    with (
        path.open("w", buffering=1, encoding="utf-8", errors="backslashreplace") as log,
        contextlib.redirect_stdout(_Stream(sys.stdout)),  # type: ignore[type-var]
        contextlib.redirect_stderr(_Stream(sys.stderr)),  # type: ignore[type-var]
    ):
        _logs.append(log)
        try:
            yield
        finally:
            _logs.remove(log)


class _Stream:
    """It writes to the log of whichever run is under way, since a logger may keep it from an earlier one."""

    def __init__(self, usual: TextIO) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return getattr(_logs[-1] if _logs else self._usual, name)
