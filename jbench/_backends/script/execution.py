"""One run of a script in a process of its own. An executor calls `execute`, perhaps on another machine."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jbench._backends.script import recorder, result_file, scores
from jbench._backends.script.inputs import Event, Record, Watch
from jbench._backends.script.result_file import ResultFile
from jbench._support.process_tree import ProcessTree, temporary_folder

_POLL_S = 0.2
_GRACE_S = 3  # between asking a run to end and killing it
_SENT_BYTES = 2**20  # of the end of a log


class RunRequest(NamedTuple):
    """One run.

    Attributes:
        stop: A file that appears if the run is to end early.
        folder: The current folder of the comparison.
        named: The arguments that may name files.
        variables: Environment variables to set for it.
        words: A command.
        call: Or else a function and its arguments, as two pickles.
    """

    log: Path
    stop: Path
    folder: Path
    named: Sequence[str]
    patterns: Mapping[str, str]
    score_file: str | None
    timeout: float | None
    variables: Mapping[str, str] = {}
    words: Sequence[str] = ()
    call: Sequence[bytes] = ()
    import_path: Sequence[str] = ()
    is_in_snapshot: bool = False


class RunOutcome(NamedTuple):
    """A run's scores, or else why it `failed`, with the end of its output.

    Attributes:
        has_raised: Whether the script itself raised, or exited with an error.
        disk_error: Why its log or its temporary files could not be written, if they could not.
    """

    scores: Mapping[str, Any] = {}
    failed: str = ""
    has_raised: bool = False
    disk_error: str = ""
    output: bytes = b""
    record: Record = Record()


def execute(request: RunRequest) -> RunOutcome:
    if not (request.folder.is_dir() or request.is_in_snapshot):  # on another machine
        request = request._replace(folder=Path.cwd())
    try:
        with (
            temporary_folder() as scratch,
            result_file.claimed(request.score_file, request.folder, request.stop) as score_file,
        ):
            if request.stop.exists():
                return RunOutcome(failed="was stopped")
            if not os.access(request.log.parent, os.W_OK):  # its output then goes back with the outcome
                request = request._replace(log=scratch / "log")
            return concluded(request, _in_new_process(request, scratch), score_file)
    except OSError as error:
        return unwritable(error)


def concluded(request: RunRequest, ended: RunOutcome, score_file: ResultFile | None) -> RunOutcome:
    """A run that has `ended`, with its output and its checked scores. Its `scores` are what it returned."""
    output = request.log.read_bytes()
    outcome = ended._replace(output=output[-_SENT_BYTES:])
    if outcome.failed:
        return outcome
    try:
        if not (request.words or request.patterns or score_file):
            return outcome._replace(scores=scores.checked(ended.scores))
        text = (score_file.written() if score_file else output).decode("utf-8-sig", "replace")
        return outcome._replace(scores=scores.in_text(text, request.patterns))
    except scores.NoScoresError as error:
        return outcome._replace(failed=str(error))


def unwritable(error: OSError) -> RunOutcome:
    return RunOutcome(failed="could not be logged", disk_error=error.strerror or str(error))


def _in_new_process(request: RunRequest, scratch: Path) -> RunOutcome:
    if request.call:
        (scratch / "call").write_bytes(b"".join(request.call))
        words = [sys.executable, "-P", "-m", "jbench._backends.script.child", str(scratch)]
    else:  # Windows would look beside this process's own program first, and find another `python`
        words = [shutil.which(request.words[0]) or request.words[0], *request.words[1:]]
    environment = _environment(request, scratch)
    watch = Watch([words[0], *request.words, *request.named], request.folder)
    with request.log.open("wb", buffering=0) as log:
        ended = _run(request, words, environment, log)
        end = log.seek(0, os.SEEK_END)
        log.write(b"\n")  # if the log is full, its last score may not be the run's last
        log.truncate(end)
    if request.call and not ended.failed:
        ended = RunOutcome(failed="ended its process before it returned")
        with contextlib.suppress(FileNotFoundError):
            failed, returned = json.loads((scratch / "result").read_bytes())
            ended = RunOutcome(returned, failed, has_raised=bool(failed))
    return ended._replace(record=watch.record(_events(scratch)))


def _environment(request: RunRequest, scratch: Path) -> dict[str, str]:
    """That of this process, with what makes each Python in the run import the recorder."""
    shutil.copyfile(recorder.__file__, scratch / f"{recorder.MODULE}.py")
    (scratch / "events").touch()
    path = [*request.import_path, os.environ.get("PYTHONPATH"), str(scratch)]
    filters = [os.environ.get("PYTHONWARNINGS"), f"ignore::{recorder.MODULE}.Started"]
    return {
        **os.environ,
        **request.variables,
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "PYTHONWARNINGS": ",".join(filter(None, filters)),
        "PYTHONUNBUFFERED": "1",  # so that the log can be followed, and is in order
        recorder.EVENTS: str(scratch / "events"),
    }


def _run(request: RunRequest, words: Sequence[str], environment: Mapping[str, str], log: Any) -> RunOutcome:
    try:
        tree = ProcessTree(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=request.folder, env=environment
        )
    except (OSError, ValueError) as error:
        return RunOutcome(failed=f"could not be started: {error}")
    started, code = time.monotonic(), None
    try:
        while code is None:
            code = tree.wait(_POLL_S)
            if request.stop.exists():  # a script may catch a signal, and report a training that was cut short
                code = None
                return RunOutcome(failed="was stopped")
            if code is None and request.timeout and time.monotonic() - started > request.timeout:
                return RunOutcome(failed=f"ran past the timeout of {request.timeout:g} s")
    finally:
        if code == 0:
            tree.release()
        else:
            tree.end(_GRACE_S)
    if code == 0:
        return RunOutcome()
    was_killed = code in (-9, -15, 128 + 9, 128 + 15)  # as when memory runs out. A shell adds 128.
    return RunOutcome(failed=f"ended with exit code {code}", has_raised=not was_killed)


def _events(scratch: Path) -> list[Event]:
    fields = os.fsdecode((scratch / "events").read_bytes()).split("\0")
    events = zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    return [event for event in events if not event[1].startswith(str(scratch))]
