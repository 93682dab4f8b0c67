"""A run as a chain of stages, each made only when needed and remembered under a content key.

A stage's key for a run is the hash of its program and of the keys of the inputs it reads. So a score
can be found in the cache without making the data or the weights behind it, and set-up that reads no
hyperparameter is made once per seed, whatever the configuration or the arm.
"""

import collections
import dataclasses
import functools
import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

import jax
import numpy as np

from jbench._engine import jaxprs, seeds
from jbench._engine.backend import is_out_of_memory
from jbench._engine.cache import DiskCache
from jbench._engine.program import Clock, Program, stack, unstack
from jbench._recipe import PyTree

Leaves = list[np.ndarray]
_MEMORY_BYTES = 64 * 2**20
_CHEAP_DISK_BYTES = 32 * 2**20


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One configuration on one seed."""

    seed: int
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    keys: dict["Stage", str] = dataclasses.field(default_factory=dict)


class Cancelled(Exception):
    """Ends a job whose caller has stopped waiting."""


@dataclasses.dataclass
class Job:
    """One thread's unit of work. It holds what it has made, so nothing is evicted between its stages."""

    stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    advance: Callable[[float], None] = lambda runs: None
    held: dict[str, Leaves] = dataclasses.field(default_factory=dict)

    def check(self) -> None:
        if self.stop.is_set():
            raise Cancelled


class Store:
    """One comparison's values: recent ones in memory, the rest on disk, and who is making which.

    Attributes:
        asked: The keys of the trained models and scores that each arm has asked for, by its clock.
    """

    def __init__(self, disk: DiskCache | None) -> None:
        self.disk = disk
        self.asked: dict[Clock, set[str]] = {}
        self._recent: collections.OrderedDict[str, Leaves] = collections.OrderedDict()
        self._size = 0
        self._making: dict[str, Future[Leaves]] = {}
        self._lock = threading.Lock()

    def claim(self, keys: Sequence[str]) -> tuple[dict[str, Future[Leaves]], list[str]]:
        """A future for each key, and the keys that the caller must now `finish` or `abandon`."""
        futures: dict[str, Future[Leaves]] = {}
        mine = []
        with self._lock:
            for key in keys:
                futures[key] = self._making.get(key) or Future()
                if key in self._recent:
                    self._recent.move_to_end(key)
                    futures[key].set_result(self._recent[key])
                elif key not in self._making:
                    self._making[key] = futures[key]
                    mine.append(key)
        return futures, mine

    def finish(self, key: str, leaves: Leaves) -> None:
        with self._lock:
            self._recent[key] = leaves
            self._size += sum(leaf.nbytes + 200 for leaf in leaves)
            while self._size > _MEMORY_BYTES:
                self._size -= sum(leaf.nbytes + 200 for leaf in self._recent.popitem(last=False)[1])
            self._making.pop(key).set_result(leaves)

    def abandon(self, keys: Sequence[str], error: BaseException) -> None:
        with self._lock:
            for key in keys:
                if key in self._making:
                    self._making.pop(key).set_exception(error)

    def has(self, key: str) -> bool:
        return key in self._recent or (self.disk is not None and self.disk.has(key))


class Source(Protocol):
    """Where one input of a stage comes from."""

    @property
    def pure(self) -> bool: ...

    def key(self, run: Run) -> Any: ...

    def get(self, runs: Sequence[Run], job: Job) -> list[PyTree]: ...


@dataclasses.dataclass(frozen=True)
class Given:
    """An input that follows from the run itself."""

    key: Callable[[Run], Any]
    value: Callable[[Run], PyTree]
    pure: bool = True

    def get(self, runs: Sequence[Run], job: Job) -> list[PyTree]:
        return [self.value(run) for run in runs]


SEED_KEYS = Given(lambda run: run.seed, lambda run: seeds.keys(run.seed))


@dataclasses.dataclass(frozen=True)
class Part:
    """One entry of another stage's output, for the same run or for its seed under another `config`."""

    stage: "Stage"
    name: str
    config: Mapping[str, Any] | None = None

    @property
    def pure(self) -> bool:
        return self.stage.pure

    @property
    def shapes(self) -> PyTree:
        return self.stage.out[self.name]

    def key(self, run: Run) -> Any:
        return self.stage.key(self._redirected(run)), self.name

    def get(self, runs: Sequence[Run], job: Job) -> list[PyTree]:
        return [value[self.name] for value in self.stage.get(list(map(self._redirected, runs)), job)]

    def _redirected(self, run: Run) -> Run:
        return run if self.config is None else Run(run.seed, self.config)


class Stage:
    """A program and the sources of its inputs.

    Args:
        store: Where its values are remembered.
        programs: What computes it. The first decides the width of a call.
        sources: The source of each input; those that no program reads are dropped.
        cheap: Whether to stop writing its values to disk once they would crowd out trained runs.
        inspect: Sees each batch of new values before they are stored, and may refuse them.
    """

    def __init__(
        self,
        store: Store,
        programs: Sequence[Program],
        sources: Mapping[str, Source],
        *,
        cheap: bool = False,
        inspect: Callable[[Sequence[Run], list[PyTree]], None] = lambda runs, values: None,
    ) -> None:
        self.store, self.programs, self.program, self.inspect = store, programs, programs[0], inspect
        self.sources = {
            name: source for name, source in sources.items() if any(p.traced.reads(name) for p in programs)
        }
        self.pure: bool = all(p.pure for p in programs) and all(s.pure for s in self.sources.values())
        self.out = self.program.traced.out
        self.settings: tuple[Any, ...] = ()
        self.cheap = cheap
        self._disk_budget = _CHEAP_DISK_BYTES if cheap else float("inf")

    def key(self, run: Run) -> str:
        if self not in run.keys:
            inputs = [(name, source.key(run)) for name, source in sorted(self.sources.items())]
            content = [program.key for program in self.programs], self.settings, self._layout, inputs
            run.keys[self] = hashlib.sha256(repr(content).encode()).hexdigest()
        return run.keys[self]

    def get(self, runs: Sequence[Run], job: Job) -> list[PyTree]:
        """The stage's output for each run: from the job, from memory, from disk, or newly made."""
        keys = [self.key(run) for run in runs]
        wanted = {key: run for key, run in zip(keys, runs, strict=True) if key not in job.held}
        if not self.cheap:
            self.store.asked.setdefault(self.program.clock, set()).update(wanted)
        futures, mine = self.store.claim(list(wanted))
        try:
            self._supply({key: wanted[key] for key in mine}, job)
        except BaseException as error:
            self.store.abandon(mine, error)
            raise
        job.held.update({key: future.result() for key, future in futures.items()})
        structure = jax.tree.structure(self.out)
        return [jax.tree.unflatten(structure, job.held[key]) for key in keys]

    def missing(self, run: Run) -> list["Stage"]:
        """The stages that `get` would have to compute for this run, inputs first."""
        if self.store.has(self.key(run)):
            return []
        parts = [source for source in self.sources.values() if isinstance(source, Part)]
        before = [stage for part in parts for stage in part.stage.missing(part._redirected(run))]
        return list(dict.fromkeys([*before, self]))

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], job: Job) -> PyTree:
        return self.program(width, inputs)

    @functools.cached_property
    def _layout(self) -> list[str]:
        """Values are stored by position and read by name, so the names are part of the key."""
        return [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(self.out)]

    def _supply(self, runs: dict[str, Run], job: Job) -> None:
        disk = self.store.disk if self.pure else None
        waiting = []
        for key in runs:
            if disk is not None and (leaves := disk.get(key)) is not None:
                self.store.finish(key, leaves)
            else:
                waiting.append(key)
        if not waiting:
            return
        given = {
            name: source.get([runs[key] for key in waiting], job) for name, source in self.sources.items()
        }
        done = 0
        while done < len(waiting):
            job.check()
            width = self.program.width_for(len(waiting) - done)
            keys = waiting[done : done + width]
            batch = [runs[key] for key in keys]
            try:
                inputs = {name: stack(trees[done : done + width], width) for name, trees in given.items()}
                values = unstack(self.compute(width, batch, inputs, job), len(keys))
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                self.program.narrow(width)
                continue
            self.inspect(batch, values)
            for key, value in zip(keys, values, strict=True):
                self._disk_budget -= jaxprs.n_bytes(value)
                if disk is not None and self._disk_budget >= 0:
                    disk.put(key, jax.tree.leaves(value))
                self.store.finish(key, jax.tree.leaves(value))
            done += len(keys)
