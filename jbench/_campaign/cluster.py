"""Running jobs as Ray tasks. Ray places them; each task watches a process of its own."""

import collections
import dataclasses
import logging
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jbench._campaign.jobs import Job, Outcome
from jbench._campaign.workers import Workers
from jbench._support.errors import InputError

_RETRIES = 3
_workers: dict[str, Workers] = {}  # in a Ray worker: the child kept warm between one campaign's tasks


def run_task(
    campaign: str, cache: bool, memory: int | None, cores: int, job: Job, runs: Mapping[str, bytes]
) -> Outcome:
    if campaign not in _workers:
        while _workers:
            _workers.popitem()[1].close()
        # Ray only counts a task's cores, and has already chosen its accelerator.
        _workers[campaign] = Workers(cache, memory, [{"PJRT_NPROC": str(cores)} if cores else {}])
    [(_, outcome)] = _workers[campaign].map([dataclasses.replace(job, runs=runs)])
    return outcome


def task_resources(nodes: Iterable[Mapping[str, float]]) -> tuple[dict[str, Any], int]:
    """What one task asks for, and how many fit at once: one accelerator each, or else up to two cores."""
    nodes = list(nodes)
    for kind, request in (("GPU", {"num_gpus": 1}), ("TPU", {"resources": {"TPU": 1}})):
        if count := int(sum(node.get(kind, 0) for node in nodes)):
            # A process of its own for each task, so that the accelerator is free afterwards.
            return {**request, "num_cpus": 0, "max_calls": 1}, count  # type: ignore[dict-item]
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    each = min([2, *cores])
    return {"num_cpus": each}, max(1, sum(count // each for count in cores))


def connect(address: str | None) -> tuple[Any, bool]:
    """The `ray` module, and whether this call has connected it. With no address, Ray finds or starts one."""
    try:
        import ray
    except ImportError as error:
        raise InputError('A cluster needs Ray: pip install "ray>=2.40"') from error
    if ray.is_initialized():
        return ray, False
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, OSError) as error:
        raise InputError(
            f"No Ray cluster answers at {address!r}: {error} Start one with ray start --head."
        ) from error
    return ray, True


class Cluster:
    """A connection to Ray. Code, reports and the baseline's runs all travel through it, not by disk."""

    def __init__(self, address: str, cache: bool, memory: int | None) -> None:
        self._ray, self._connected = connect(address)
        self._settings = uuid.uuid4().hex, cache, memory
        self._baselines: dict[str, dict[str, bytes]] = {}
        self._folders: dict[Path, dict[str, bytes]] = {}
        self._running: dict[Any, Job] = {}

    def map(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Outcomes as they end. Jobs are handed over as room appears, each with the baseline so far."""
        ray, waiting, running = self._ray, list(jobs), self._running
        self._folders.clear()  # so that an edit since the last round is seen
        trained: set[str] = set()
        lost: collections.Counter[int] = collections.Counter()
        while waiting or running:
            request, room = task_resources(node["Resources"] for node in ray.nodes() if node["Alive"])
            # We retry: with any max_retries but 0, Ray retries a task killed for memory without end.
            task = ray.remote(max_retries=0, **request)(run_task)
            for job in list(waiting):
                track = job.track.label
                # A track's first new comparison goes alone, and trains the baseline for the rest.
                is_first = track not in trained and not job.known
                blocked = is_first and any(other.track.label == track for other in running.values())
                if len(running) < 2 * room and not blocked:  # an autoscaler grows for the tasks that wait
                    runs = self._baselines.setdefault(track, {})
                    running[task.remote(*self._settings, request["num_cpus"], self._sent(job), runs)] = job
                    waiting.remove(job)
            for done in ray.wait(list(running), timeout=10)[0]:
                job, outcome = running.pop(done), self._outcome(done)
                if outcome.error.get("kind") == "cluster" and lost[id(job)] < _RETRIES:
                    lost[id(job)] += 1
                    waiting.insert(0, job)
                    continue
                self._baselines[job.track.label] |= outcome.runs
                if outcome.status == "done":
                    trained.add(job.track.label)
                yield job, outcome

    def close(self) -> None:
        for reference in self._running:
            self._ray.cancel(reference, force=True)
        if self._connected:
            self._ray.shutdown()

    def _sent(self, job: Job) -> Job:
        parts = {name: part for name in ("idea", "track", "baseline") if (part := getattr(job, name))}
        return dataclasses.replace(
            job, **{name: part.portable(self._folders) for name, part in parts.items()}
        )

    def _outcome(self, reference: Any) -> Outcome:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            reason = f"Ray could not finish it, in {_RETRIES + 1} attempts: {type(error).__name__}."
            return Outcome.failed("cluster", reason, str(error))
