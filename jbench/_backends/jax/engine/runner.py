"""Running many runs: cut into calls, spread over threads, devices and hosts."""

import contextlib
import dataclasses
import functools
import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy as np

from jbench._backends.jax.engine import hosts
from jbench._backends.jax.engine.hardware import Hardware
from jbench._backends.jax.engine.program import SEEDS_PER_CALL
from jbench._backends.jax.engine.stages import Chunk, Output, Run
from jbench._backends.jax.engine.training import Training
from jbench._data.batch import PyTree
from jbench._jaxpr.properties import n_bytes
from jbench._support.machine import cores

Outputs = dict[str, PyTree]


@dataclasses.dataclass(frozen=True, eq=False)
class RunGroup:
    """Runs that share a training program, and the outputs wanted of each."""

    training: Training
    runs: Sequence[Run]
    wanted: Mapping[str, Output]


class Runner:
    """Owns the threads of one experiment. Leaving its block stops them after their current call."""

    def __init__(self, hardware: Hardware, advance: Callable[[float], None], compiles_ahead: bool) -> None:
        self.hardware, self.advance, self._compiles_ahead = hardware, advance, compiles_ahead
        self._stop = threading.Event()
        self._compilers = ThreadPoolExecutor(max(2, min(cores(), 8)), "jbench-compile")
        self._workers = ThreadPoolExecutor(hardware.threads, "jbench-run")
        self._memory = threading.Condition()
        self._in_use = 0

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        for pool in (self._compilers, self._workers):
            pool.shutdown(wait=False, cancel_futures=True)

    def warm(self, outputs: Iterable[Output], run: Run, n: int) -> bool:
        """Start compiling, for `n` runs like this one, whatever the cache cannot answer. True if any."""
        missing = dict.fromkeys(stage for wanted in outputs for stage in wanted.missing(run))
        if not self._compiles_ahead:
            return bool(missing)
        for stage in missing:
            width = stage.program.width_for(n)
            for program in stage.programs:
                self._submit(self._compilers, program.executable, min(width, program.max_width))
        return bool(missing)

    def prefetch(self, output: Output, runs: Sequence[Run]) -> None:
        """Start making it for as many of these runs as stay in memory. Whoever needs it meets any error."""
        stage = output.stage
        if not stage.stays_on_device and output.missing(runs[0]):
            count = stage.store.memory_limit // (2 * n_bytes(stage.out))
            for run in runs[: min(count, SEEDS_PER_CALL)]:
                self._submit(self._compilers, output.get, [run], Chunk(self._stop))

    def run(self, tasks: Sequence[RunGroup]) -> list[list[dict[str, PyTree]]]:
        """For each task and each of its runs, the wanted outputs."""
        for task in tasks:  # here, not on the workers: lowering is Python, and errors belong to the caller
            for output in task.wanted.values():
                output.key(task.runs[0])
        shares = hosts.share([len(task.runs) for task in tasks])
        chunks = [
            (t, chunk) for t, task in enumerate(tasks) for chunk in self._chunks(task, shares[t], tasks)
        ]
        chunks.sort(key=lambda item: item[1][0] / len(tasks[item[0]].runs))  # the tasks share a seed's data
        results: list[list[Any]] = [[None] * len(task.runs) for task in tasks]
        with hosts.together():
            futures = [self._submit(self._workers, self._work, tasks[t], chunk) for t, chunk in chunks]
            _wait(futures)
        for (t, chunk), future in zip(chunks, futures, strict=True):
            for i, value in zip(chunk, future.result(), strict=True):
                results[t][i] = value
        if jax.process_count() > 1:
            hosts.fill_in(results, [{k: output.shapes for k, output in t.wanted.items()} for t in tasks])
        return results

    def _chunks(self, task: RunGroup, indices: range, tasks: Sequence[RunGroup]) -> list[range]:
        size = task.training.program.width_for(len(indices))
        one_call = len(task.runs) <= SEEDS_PER_CALL
        if not (self.hardware.vmap or one_call or len(self.hardware.devices) > 1):
            # A sequential map loses nothing in a part-filled call, so give every thread as many calls.
            total, threads = sum(len(other.runs) for other in tasks), self.hardware.threads
            size = math.ceil(total / (threads * math.ceil(total / (size * threads))))
        return [indices[start : start + size] for start in range(0, len(indices), size)]

    def _work(self, task: RunGroup, indices: range) -> list[dict[str, PyTree]]:
        runs, program, trained = [task.runs[i] for i in indices], task.training.program, [0.0]

        def advance(amount: float) -> None:
            trained[0] += amount
            self.advance(amount)

        keys = set(map(task.training.key, runs))
        new = len(keys - program.cost.runs)
        program.cost.runs.update(keys)
        chunk = Chunk(self._stop, advance)
        stages = {task.training, *(output.stage for output in task.wanted.values())}
        with self._reserved(max(stage.bytes_for(len(runs)) for stage in stages)):
            outputs = {name: output.get(runs, chunk) for name, output in task.wanted.items()}
        found = max(0, new - trained[0])
        program.cost.add(runs_cached=round(found))
        self.advance(found)
        return [{name: values[i] for name, values in outputs.items()} for i in range(len(runs))]

    @contextlib.contextmanager
    def _reserved(self, size: int) -> Iterator[None]:
        """Wait until this chunk fits in memory beside those already running."""
        with self._memory:
            self._memory.wait_for(lambda: not self._in_use or self._in_use + size <= self.hardware.memory)
            self._in_use += size
        try:
            yield
        finally:
            with self._memory:
                self._in_use -= size
                self._memory.notify_all()

    def _submit(self, pool: ThreadPoolExecutor, fn: Callable[..., Any], *args: Any) -> Future[Any]:
        def call() -> Any:
            with self.hardware.entered():
                return fn(*args)

        return pool.submit(call)


def _wait(futures: Sequence[Future[Any]]) -> None:
    """Wait for all, raising the first error. It wakes often, so that Ctrl-C is heard on any platform."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, timeout=0.25, return_when=FIRST_EXCEPTION)
        for future in done:
            future.result()


def column(runs: Sequence[Outputs], *path: Any) -> np.ndarray:
    """One value of every run, in float64."""
    return np.array([functools.reduce(operator.getitem, path, run) for run in runs], np.float64)
