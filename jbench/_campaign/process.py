"""One worker process, as the campaign sees it."""

import collections
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import threading
from collections.abc import Mapping
from multiprocessing.connection import Listener
from pathlib import Path

import psutil

from jbench._campaign.jobs import Job, Outcome
from jbench._support.process_tree import ProcessTree, python_module


class Process:
    """It takes a job at once, and starts on it when its imports are done.

    Attributes:
        job: What it is working on, if anything.
        seconds: That job's share of the machine's time so far.
    """

    def __init__(self, environment: Mapping[str, str], scratch: Path, heard: threading.Event) -> None:
        # A notebook that started us may hold the GPU too.
        preallocates = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": preallocates, **environment}
        words, environment = python_module("jbench._campaign.child", environment)
        self._tree = ProcessTree(
            [*words, str(scratch)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._popen, self._heard = self._tree.root, heard
        self.job: Job | None = None
        self.seconds, self.is_ready = 0.0, False
        self._interpreter = psutil.Process(self._popen.pid)
        secret = os.urandom(32)
        listener = Listener(authkey=secret)  # a socket file or a named pipe, never a network port
        with self._popen.stdin as pipe:
            pickle.dump((listener.address, secret), pipe)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
        self._output: collections.deque[bytes] = collections.deque(maxlen=40)
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        threading.Thread(target=self._talk, args=(listener,), daemon=True).start()

    def start(self, job: Job) -> None:
        self.job, self.seconds = job, 0.0
        self._jobs.put(job)

    def answer(self) -> Outcome | None:
        """The outcome of its job, if that has ended."""
        if not self._answers.empty():
            return self._answers.get()
        if (code := self._popen.poll()) is None:
            return None
        self._reader.join(1)
        return self.failed("crashed", _death(code))

    def failed(self, kind: str, reason: str) -> Outcome:
        return Outcome.failed(kind, reason, b"".join(self._output.copy()).decode(errors="replace"))

    @property
    def size(self) -> int:
        with contextlib.suppress(psutil.Error):
            return self._interpreter.memory_info().rss
        return 0

    def kill(self) -> None:
        self._jobs.put(None)
        self._tree.end()

    def _talk(self, listener: Listener) -> None:
        with contextlib.suppress(EOFError, OSError, psutil.Error):
            with listener:
                connection = listener.accept()
            with connection:
                # In a Windows venv the process that we started is only a launcher.
                self._interpreter, self.seconds = psutil.Process(connection.recv()), 0.0
                self.is_ready = True
                while job := self._jobs.get():
                    self._output.clear()
                    connection.send(job)
                    self._answers.put(connection.recv())
                    self._heard.set()

    def _read_output(self) -> None:
        with self._popen.stdout as pipe:
            while line := pipe.readline(500):
                self._output.append(line)


def _death(code: int) -> str:
    if code >= 0:
        return f"It ended its process, with exit code {code}."
    hint = " The system does that when memory runs out." if -code == getattr(signal, "SIGKILL", 9) else ""
    return f"Its process was killed by signal {-code} ({signal.strsignal(-code)}).{hint}"
