"""Running jobs on one machine, in processes that are watched for time and memory and replaced when due."""

import collections
import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from jbench._campaign.jobs import Job, Outcome
from jbench._campaign.process import Process
from jbench._support import machine
from jbench._support.errors import InputError
from jbench._support.files import cache_folder, check_writable, format_size
from jbench._support.process_tree import temporary_folder

_POLL_S = 0.05
_START_S = 300
_LEAST_MEMORY = 2 * 2**30  # for a worker whose number is left to us


def worker_environments(count: int | None, memory: int | None) -> list[dict[str, str]]:
    """Each worker's own environment: one for each GPU, or for each core as far as the memory goes."""
    if cards := machine.gpus():
        return [{"CUDA_VISIBLE_DEVICES": cards[i % len(cards)]} for i in range(count or len(cards))]
    if machine.has_other_accelerator():
        return [{}]
    cores = machine.cores()
    count = count or max(1, min(cores, int(0.8 * machine.host_memory()) // (memory or _LEAST_MEMORY)))
    # Twice its share, so that no core idles while a neighbour traces, or at the end of a round.
    return [{"PJRT_NPROC": str(min(cores, -(-2 * cores // count)))}] * count


class Workers:
    """A process for each environment, started when a job needs it.

    Args:
        cache: Whether to use the machine's cache. Without it, or if it cannot be written, a temporary
            one lets the baseline serve every job.
        memory: One process's limit in bytes. All together have 80% of the machine's; past that the
            largest is stopped, and its job is run again alone.
    """

    def __init__(self, cache: bool, memory: int | None, environments: list[dict[str, str]]) -> None:
        self._all_memory = int(0.8 * machine.host_memory())
        self._memory, self._environments = memory or self._all_memory, environments
        self._cleanup = contextlib.ExitStack()
        self._scratch = self._cleanup.enter_context(temporary_folder())
        shared = cache and _is_writable(cache_folder())
        self._cache = cache_folder().absolute() if shared else self._scratch / "cache"
        self._processes: dict[int, Process] = {}
        self._heard = threading.Event()

    def map(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Outcomes as they end."""
        crowded_out: list[Job] = []
        yield from self._run(jobs, len(self._environments), crowded_out)
        if crowded_out:
            for slot in list(self._processes):
                self._stop(slot)
            yield from self._run(crowded_out, 1, [])

    def close(self) -> None:
        for slot in list(self._processes):
            self._stop(slot)
        self._cleanup.close()

    def _run(self, jobs: Iterable[Job], count: int, crowded_out: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        waiting = collections.deque(jobs)
        ended: list[tuple[Job, Outcome]] = []
        while True:
            for slot in range(count):  # first, so that they work while the last outcomes are saved
                if waiting and not (slot in self._processes and self._processes[slot].job):
                    self._process(slot).start(waiting.popleft())
            yield from ended
            if not (busy := {slot: process for slot, process in self._processes.items() if process.job}):
                return
            start, ended = time.monotonic(), []
            self._heard.wait(_POLL_S)
            self._heard.clear()
            share = (time.monotonic() - start) / len(busy)
            for slot, process in busy.items():
                process.seconds += share
                if (job := process.job) and (outcome := process.answer() or self._overrun(process, job)):
                    ended.append((job, self._ended(slot, outcome)))
            crowded_out += self._evicted()

    def _overrun(self, process: Process, job: Job) -> Outcome | None:
        if process.seconds > (job.timeout if process.is_ready else _START_S):
            return process.failed(
                "timeout",
                f"It ran past the time limit of {job.timeout:g} s. Raise timeout if it needs longer.",
            )
        if process.is_ready and process.size > self._memory:
            return process.failed("memory", f"It ran past the memory limit of {format_size(self._memory)}.")
        return None

    def _ended(self, slot: int, outcome: Outcome) -> Outcome:
        process = self._processes[slot]
        process.job = None
        if not process.is_ready:
            raise RuntimeError(f"A worker process could not start. {outcome.reason}\n{outcome.details}")
        if not outcome.reusable:
            self._stop(slot)
        return outcome

    def _evicted(self) -> list[Job]:
        sizes = {slot: process.size for slot, process in self._processes.items()}
        if len(sizes) < 2 or sum(sizes.values()) <= self._all_memory:
            return []
        slot = max(sizes, key=sizes.__getitem__)
        job = self._processes[slot].job
        self._stop(slot)
        return [job] if job else []

    def _process(self, slot: int) -> Process:
        if slot in self._processes and self._processes[slot].answer():  # it died while idle
            self._stop(slot)
        if slot not in self._processes:
            environment = self._environments[slot] | {"JBENCH_CACHE_DIR": str(self._cache)}
            self._processes[slot] = Process(environment, self._scratch, self._heard)
        return self._processes[slot]

    def _stop(self, slot: int) -> None:
        self._processes.pop(slot).kill()


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_writable(folder / "probe")
    except (OSError, InputError):
        return False
    return True
