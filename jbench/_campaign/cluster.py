"""Running jobs as Ray tasks. Ray places them; each task watches a process of its own."""

import collections
import concurrent.futures
import dataclasses
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from jbench._campaign.jobs import Job, Outcome
from jbench._campaign.ray_executor import RayExecutor, RayTask, connect, task_resources
from jbench._campaign.workers import Workers

_RETRIES = 3
_workers: dict[str, Workers] = {}  # in a Ray worker: the child kept warm between one campaign's tasks


def run_task(campaign: str, cache: bool, memory: int | None, cores: int, job: Job) -> Outcome:
    if campaign not in _workers:
        while _workers:
            _workers.popitem()[1].close()
        # Ray only counts a task's cores, and has already chosen its accelerator.
        _workers[campaign] = Workers(cache, memory, [{"PJRT_NPROC": str(cores)} if cores else {}])
    [(_, outcome)] = _workers[campaign].map([job])
    return outcome


class Cluster:
    """A connection to Ray. Code, reports and the baseline's runs all travel through it, not by disk."""

    def __init__(self, address: str, cache: bool, memory: int | None) -> None:
        self._ray, self._connected = connect(address)
        self._executor = RayExecutor(address)
        self._settings = uuid.uuid4().hex, cache, memory
        self._baselines: dict[str, dict[str, bytes]] = collections.defaultdict(dict)
        self._folders: dict[Path, dict[str, bytes]] = {}
        self._running: dict[RayTask, Job] = {}

    def map(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Outcomes as they end. Jobs are handed over as room appears, each with the baseline so far."""
        waiting, running = list(jobs), self._running
        self._folders.clear()  # so that an edit since the last round is seen
        trained: set[str] = set()
        lost: collections.Counter[int] = collections.Counter()
        while waiting or running:
            request, room = task_resources(self._ray)
            for job in list(waiting):
                track = job.track.label
                # A track's first new comparison goes alone, and trains the baseline for the rest.
                is_first = track not in trained and not job.known
                blocked = is_first and any(other.track.label == track for other in running.values())
                if len(running) < 2 * room and not blocked:  # an autoscaler grows for the tasks that wait
                    task = self._executor.submit(
                        run_task, *self._settings, request["num_cpus"], self._sent(job)
                    )
                    running[task] = job
                    waiting.remove(job)
            futures = [task.future for task in running]
            concurrent.futures.wait(futures, timeout=10, return_when=concurrent.futures.FIRST_COMPLETED)
            for done in [task for task in running if task.done()]:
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
        for task in self._running:
            task.cancel(force=True)
        if self._connected:
            self._ray.shutdown()

    def _sent(self, job: Job) -> Job:
        parts = {name: part for name in ("idea", "track", "baseline") if (part := getattr(job, name))}
        with_sources = {name: part.portable(self._folders) for name, part in parts.items()}
        return dataclasses.replace(job, runs=self._baselines[job.track.label], **with_sources)

    def _outcome(self, task: RayTask) -> Outcome:
        try:
            return task.result()
        except self._ray.exceptions.RayError as error:
            reason = f"Ray could not finish it, in {_RETRIES + 1} attempts: {type(error).__name__}."
            return Outcome.failed("cluster", reason, str(error))
