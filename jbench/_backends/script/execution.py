"""One run of a script, in this process or in one of its own. An executor calls `execute`."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import psutil

from jbench._spec.script import PLACEHOLDER

_LAST_LINES = 20


class Outcome(NamedTuple):
    """What a run gave, or else why it `failed`, with the end of its output."""

    result: Any = None
    failed: str = ""
    output: str = ""


def execute(
    train: Any, arguments: Any, timeout: float | None, gpu: str | None = None, alone: bool = False
) -> Outcome:
    """Run a command or a function, whose arguments are pickled with it if it is sent as bytes.

    A function gets a process of its own if it is to be `alone`, or has a timeout.
    """
    if isinstance(train, list):
        words = [PLACEHOLDER.sub(lambda match: arguments[match[1]], word) for word in train]
        return _in_process(words, b"", timeout, gpu)
    if isinstance(train, bytes) and (alone or timeout):
        return _in_process(
            [sys.executable, "-P", "-m", "jbench._backends.script.execution"], train, timeout, gpu
        )
    try:
        train, arguments = pickle.loads(train) if isinstance(train, bytes) else (train, arguments)
        return Outcome(json.loads(json.dumps(train(**arguments), default=_plain)))
    except (Exception, SystemExit) as error:
        frames = traceback.format_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
        return Outcome(None, f"raised {type(error).__name__}", _tail("".join(frames)))


def _in_process(words: Sequence[str], given: bytes, timeout: float | None, gpu: str | None) -> Outcome:
    environment = dict(os.environ) | ({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})
    if given:
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=out, stderr=errors, env=environment
            )
        except OSError as error:
            return Outcome(None, f"could not be started: {words[0]}: {error.strerror}")
        try:
            process.communicate(given, timeout)
            failed = f"ended with exit code {process.returncode}" if process.returncode else ""
        except subprocess.TimeoutExpired:
            failed = f"ran past the timeout of {timeout:g} s"
        finally:
            _end(process)
        for file in (out, errors):
            file.seek(0)
        printed, complaints = (file.read().decode(errors="replace") for file in (out, errors))
    if not failed and (result := _last_result(printed)) is not None:
        return Outcome(result)
    return Outcome(None, failed or "printed no line of JSON", _tail(printed) + _tail(complaints))


def _last_result(printed: str) -> Mapping[str, Any] | None:
    for line in reversed(printed.splitlines()):
        with contextlib.suppress(ValueError):
            if isinstance(result := json.loads(line), Mapping):
                return result
    return None


def _end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


def _plain(value: Any) -> Any:
    """Arrays and tensors as numbers. Anything else, such as a model, is left out."""
    return value.tolist() if hasattr(value, "tolist") else None


def _tail(text: str) -> str:
    return "".join(f"{line[-300:]}\n" for line in text.splitlines()[-_LAST_LINES:])


if __name__ == "__main__":
    outcome = execute(sys.stdin.buffer.read(), None, None)
    if not outcome.failed:
        print(f"\n{json.dumps(outcome.result)}")
    sys.exit(outcome.output or 0)
