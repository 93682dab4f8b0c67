"""Making runs here, in worker processes or through an executor, and ending them on a signal."""

import contextlib
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jbench._backends.script import gpus, in_process
from jbench._backends.script.execution import RunOutcome, RunRequest, execute
from jbench._backends.script.log_folder import LogFolder
from jbench._spec import command
from jbench._spec.script import Script
from jbench._support.errors import InputError
from jbench._support.pickling import pickled
from jbench._support.places import is_editable
from jbench._support.process_tree import created_if_killed
from jbench._support.snapshots import Snapshot

_POLL_S = 0.01
_STOP_S = 5  # for which runs that were told to stop are awaited
# An executor of unknown size is not filled with runs that the search can do without: they may be paid for.
_UNKNOWN_EXECUTOR_RUNS = 4
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]

Values = Mapping[str, Any]  # a run's arguments
# It is told a run's key, outcome and log, and returns whether further runs may start.
Finished = Callable[[str, RunOutcome, Path], bool]


class Scheduler:
    """Runs a script.

    Attributes:
        parallel_runs: How many runs go at once.
    """

    def __init__(self, script: Script, logs: LogFolder, snapshots: Mapping[str, Snapshot]) -> None:
        self._script, self._logs, self._snapshots = script, logs, snapshots
        self._idle_workers: queue.SimpleQueue[Mapping[str, str]] = queue.SimpleQueue()
        self._variables: Mapping[str, str] = {}
        if script.executor:
            pool_size = getattr(script.executor, "_max_workers", None)  # of a pool on this machine
            self.parallel_runs: int = script.workers or pool_size or _UNKNOWN_EXECUTOR_RUNS
            self._variables = gpus.for_shared_card() if (pool_size or 1) > 1 else {}
        else:
            for variables in gpus.worker_variables(script):
                self._idle_workers.put(variables)
            self.parallel_runs = self._idle_workers.qsize()
        is_alone = (
            script.executor or script.timeout or script.workers or script.gpus or self.parallel_runs > 1
        )
        self.is_in_process = callable(script.train) and not is_alone
        self._function = _sendable(script.train) if callable(script.train) and is_alone else None
        self._interruption: BaseException | None = None
        time.sleep(2 * in_process.TICK_S)  # so that a file saved just now is not taken for a run's own

    def run(self, runs: Mapping[str, tuple[str, Values]], finished: Finished) -> None:
        """Make the runs, each of which has the name of its arm and its arguments."""
        requests = {key: self._request(*run) for key, run in runs.items()}
        self._require_distinct_score_files(requests)
        with self._noting_signals():
            if self.is_in_process:
                self._run_here(requests, {key: arguments for key, (_, arguments) in runs.items()}, finished)
            elif self._script.executor:
                with created_if_killed(self._logs.stop):
                    self._run_by(self._script.executor, execute, requests, finished)
            else:
                with ThreadPoolExecutor(self.parallel_runs) as pool:
                    self._run_by(pool, self._on_idle_worker, requests, finished)

    def _run_here(
        self, requests: Mapping[str, RunRequest], arguments: Mapping[str, Values], finished: Finished
    ) -> None:
        train: Any = self._script.train
        for key, request in requests.items():
            outcome = in_process.execute(request, train, arguments[key])
            if self._interruption:  # the function caught it, and its training was cut short
                raise self._interruption
            if not finished(key, outcome, request.log):
                return

    def _run_by(
        self, executor: Any, task: Any, requests: Mapping[str, RunRequest], finished: Finished
    ) -> None:
        """After a failure no further run starts, but those under way are awaited and kept."""
        running: dict[str, Any] = {}

        def collect() -> None:
            for key in [key for key, future in running.items() if future.done()]:
                may_go_on = finished(key, _outcome_of(running[key]), requests[key].log)
                del running[key]
                if not may_go_on:
                    for waiting in [other for other, future in running.items() if _cancel_if_waiting(future)]:
                        del running[waiting]

        try:
            for key, request in requests.items():
                running[key] = executor.submit(task, request)
            while running:
                time.sleep(_POLL_S)  # a submitit job can only be asked whether it is done
                collect()
        finally:
            if running:
                with contextlib.suppress(OSError):
                    self._logs.stop.touch()
                ended = {key: future for key, future in running.items() if future.done()}
                _stop([future for key, future in running.items() if key not in ended])
                for key, future in ended.items():
                    finished(key, _outcome_of(future), requests[key].log)

    def _on_idle_worker(self, request: RunRequest) -> RunOutcome:
        variables = self._idle_workers.get()
        try:
            return execute(request._replace(variables=variables))
        finally:
            self._idle_workers.put(variables)

    def _request(self, arm: str, arguments: Values) -> RunRequest:
        script = self._script
        request = RunRequest(
            log=self._logs.new(arm, arguments),
            stop=self._logs.stop,
            folder=Path.cwd(),
            named=[os.fspath(value) for value in arguments.values() if isinstance(value, str | Path)],
            patterns=dict(script.patterns),
            score_file=command.filled(str(script.score_file), arguments) if script.score_file else None,
            timeout=script.timeout,
            variables=self._variables,
        )
        if not callable(script.train):
            request = request._replace(words=command.words_for(list(map(str, script.train)), arguments))
            return _moved(request, self._snapshots[arm]) if self._snapshots else request
        if self._function:
            import_path = list(map(os.path.abspath, sys.path))
            return request._replace(call=[self._function, _sendable(arguments)], import_path=import_path)
        return request

    def _require_distinct_score_files(self, requests: Mapping[str, RunRequest]) -> None:
        files = [request.score_file for request in requests.values() if request.score_file]
        if self.parallel_runs > 1 and len(set(files)) < len(files):
            raise InputError(
                f"Runs that go at once would all write {max(files, key=files.count)}. Put {{seed}}, {{lr}} "
                "and the idea's arguments in score_file, or pass workers=1."
            )

    @contextlib.contextmanager
    def _noting_signals(self) -> Iterator[None]:
        """SIGTERM would end this process at once and leave its children, so it becomes an exception."""
        is_main = threading.current_thread() is threading.main_thread()
        usual: dict[int, Any] = {number: signal.getsignal(number) for number in _SIGNALS if is_main}
        usual = {
            number: handler for number, handler in usual.items() if handler not in (signal.SIG_IGN, None)
        }

        def handle(number: int, frame: Any) -> None:
            try:
                if not callable(usual[number]):
                    raise SystemExit(128 + number)
                usual[number](number, frame)
            except BaseException as error:
                self._interruption = error
                raise

        for number in usual:
            signal.signal(number, handle)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)


def _moved(request: RunRequest, snapshot: Snapshot) -> RunRequest:
    entries = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *filter(is_editable, sys.path)]
    return request._replace(
        folder=snapshot.folder / request.folder.relative_to(snapshot.root),
        words=list(map(snapshot.moved, request.words)),
        score_file=request.score_file and snapshot.moved(request.score_file),
        import_path=[snapshot.moved(e + os.sep) for e in entries if Path(e).is_relative_to(snapshot.root)],
        is_in_snapshot=True,
    )


def _sendable(value: Any) -> bytes:
    try:
        return pickled(value)
    except Exception as error:
        raise InputError(
            f"The script cannot be sent to a process of its own: {error}. Create that object inside the "
            "function, or leave out workers, gpus, timeout and executor."
        ) from error


def _stop(futures: list[Any]) -> None:
    for future in futures:
        future.cancel()
    deadline = time.monotonic() + _STOP_S
    while time.monotonic() < deadline and not all(future.done() for future in futures):
        time.sleep(_POLL_S)


def _outcome_of(future: Any) -> RunOutcome:
    try:
        return future.result()
    except Exception as error:
        return RunOutcome(
            failed=f"was lost by the executor with {type(error).__name__}", output=str(error).encode()
        )


def _cancel_if_waiting(future: Any) -> bool:
    return hasattr(future, "running") and not future.done() and future.cancel()
