"""A run as a chain of stages, each made only when needed and remembered under a content key.

A stage's key for a run is the hash of its programs, the seed, and the hyperparameters and inputs that it
reads. So a score can be found in the cache without making the data or the weights behind it, and a stage
that reads no hyperparameter is made once per seed, whatever the configuration or the learner.
"""

import dataclasses
import functools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from typing import Any

import jax
import numpy as np

from jbench._backends.jax.engine.hardware import is_out_of_memory
from jbench._backends.jax.engine.program import Program, stack, unstack
from jbench._backends.jax.engine.store import Leaves, Store
from jbench._data.batch import PyTree
from jbench._data.keys import stacked_keys
from jbench._jaxpr.properties import n_bytes
from jbench._support.files import digest

Hyper = Mapping[str, Any]
_CHEAP_DISK_BYTES = 32 * 2**20
_MOST_KEPT = 256  # of a call with more runs, only the scores go to disk


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """One configuration on one seed."""

    seed: int
    hyper: Hyper = dataclasses.field(default_factory=dict)
    keys: dict["Stage", str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Chunk:
    """One thread's share of the work. It holds what it has made, so nothing is evicted between its stages."""

    stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    advance: Callable[[float], None] = lambda runs: None
    held: dict[str, Leaves] = dataclasses.field(default_factory=dict)
    on_device: dict["Stage", tuple[Any, PyTree]] = dataclasses.field(default_factory=dict)

    def check(self) -> None:
        if self.stop.is_set():
            raise CancelledError


@dataclasses.dataclass(frozen=True)
class Output:
    """What a stage gives, or the entry of it at `path`; with `hyper`, under those hyperparameters."""

    stage: "Stage"
    path: tuple[str | int, ...] = ()
    hyper: Hyper | None = None

    @property
    def shapes(self) -> PyTree:
        """As a user's function gets it."""
        return self.stored

    @property
    def stored(self) -> PyTree:
        return functools.reduce(operator.getitem, self.path, self.stage.out)

    def stacked(self, runs: Sequence[Run], width: int, chunk: Chunk) -> PyTree:
        """The input of one call. A stage that needs narrower calls is made in those, through the host."""
        if not (self.stage.stays_on_device and self.stage.program.fits(width)):
            return stack(self.get(runs, chunk), width)
        whole = self.stage.on_device(list(map(self._redirected, runs)), width, chunk)
        return functools.reduce(operator.getitem, self.path, whole)

    def key(self, run: Run) -> str:
        return "/".join((self.stage.key(self._redirected(run)), *map(str, self.path)))

    def get(self, runs: Sequence[Run], chunk: Chunk) -> list[PyTree]:
        values = self.stage.get(list(map(self._redirected, runs)), chunk)
        return [functools.reduce(operator.getitem, self.path, value) for value in values]

    def missing(self, run: Run) -> list["Stage"]:
        """The stages that `get` would have to compute for this run, inputs first."""
        run, stage = self._redirected(run), self.stage
        if stage.store.has(key := stage.key(run)) or (stage.disk and stage.disk.has(key)):
            return []
        before = [earlier for given in stage.inputs.values() for earlier in given.missing(run)]
        return list(dict.fromkeys([*before, stage]))

    def _redirected(self, run: Run) -> Run:
        return run if self.hyper is None else Run(run.seed, self.hyper)


class Stage:
    """Programs, and the outputs of other stages that they read. A run gives `keys` and `hyper` itself.

    Args:
        store: Where its values are remembered.
        programs: What computes it. The first decides the width of a call.
        inputs: Those that no program reads are dropped.
        cheap: Whether it is quick to make again. It then stays off the disk once it would crowd out trained
            runs, and on an accelerator it is made for each call, and never visits the host.

    Attributes:
        inspect: Sees each call's new values before they are used, and may refuse them.
        disk: Where its values are kept, if anywhere.
    """

    trains = False

    def __init__(
        self,
        store: Store,
        programs: Sequence[Program],
        inputs: Mapping[str, Output],
        *,
        cheap: bool = False,
    ) -> None:
        self.store, self.programs, self.program = store, programs, programs[0]
        self.inspect: Callable[[Sequence[Run], PyTree], None] = lambda runs, values: None
        self.stays_on_device = cheap and self.program.hardware.is_accelerator
        self.inputs = {name: given for name, given in inputs.items() if self.reads(name)}
        self.out, self.cheap = self.program.traced.out, cheap
        self.disk: Any = store.disk if self.pure else None
        self.settings: tuple[Any, ...] = ()
        self._hyper = self.program.traced.inputs.get("hyper", {})
        self._disk_budget = _CHEAP_DISK_BYTES if cheap else float("inf")

    def __getitem__(self, name: str) -> Output:
        return Output(self, (name,))

    def reads(self, *path: str) -> bool:
        return any(program.traced.reads(*path) for program in self.programs)

    @functools.cached_property
    def pure(self) -> bool:
        return all(p.pure for p in self.programs) and all(i.stage.pure for i in self.inputs.values())

    def key(self, run: Run) -> str:
        if self not in run.keys:
            hyper = [(name, run.hyper[name]) for name in self._hyper_read]
            inputs = [(name, given.key(run)) for name, given in sorted(self.inputs.items())]
            run.keys[self] = digest((self.identity, run.seed, hyper, inputs))
        return run.keys[self]

    def get(self, runs: Sequence[Run], chunk: Chunk) -> list[PyTree]:
        """The stage's output for each run: from the chunk, from memory, from disk, or newly made."""
        keys = [self.key(run) for run in runs]
        wanted = {key: run for key, run in zip(keys, runs, strict=True) if key not in chunk.held}
        if not self.cheap:
            self.program.cost.asked.update(wanted)
        futures, mine = self.store.claim(list(wanted))
        try:
            self._supply({key: wanted[key] for key in mine}, chunk)
        except BaseException as error:
            self.store.abandon(mine, error)
            raise
        chunk.held.update({key: future.result() for key, future in futures.items()})
        structure = jax.tree.structure(self.out)
        return [jax.tree.unflatten(structure, chunk.held[key]) for key in keys]

    def on_device(self, runs: Sequence[Run], width: int, chunk: Chunk) -> PyTree:
        wanted = width, list(map(self.key, runs))
        if chunk.on_device.get(self, (None,))[0] != wanted:
            chunk.on_device[self] = wanted, self._call(runs, width, chunk)
        return chunk.on_device[self][1]

    def fit(self, width: int) -> int:
        """Size its calls by the compiler's figures at `width`, and give the most runs that one can hold."""
        for program in self.programs:
            program.fit(width, self._held_bytes)
        self.program.max_width = min(program.max_width for program in self.programs)
        return self.program.max_width

    def bytes_for(self, n: int) -> int:
        """One device's memory in its next call, when `n` runs wait."""
        width = self.program.width_for(n)
        return self.program.bytes_for(width) + self._held_bytes * width // len(self.program.devices)

    @functools.cached_property
    def _held_bytes(self) -> int:
        return sum(n_bytes(stage.out) for stage in self._on_device_before())

    def _on_device_before(self) -> set["Stage"]:
        """The stages that are made on the device for each of its calls, and stay there meanwhile."""
        direct = {given.stage for given in self.inputs.values() if given.stage.stays_on_device}
        return direct.union(*(stage._on_device_before() for stage in direct))

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], chunk: Chunk) -> PyTree:
        return self.program(width, inputs)

    @functools.cached_property
    def _hyper_read(self) -> list[str]:
        return [name for name in sorted(self._hyper) if self.reads("hyper", name)]

    @functools.cached_property
    def identity(self) -> str:
        """Values are stored by position and read by name, so the names are part of it."""
        layout = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(self.out)]
        return digest(([program.key for program in self.programs], self.settings, layout))

    def _supply(self, runs: dict[str, Run], chunk: Chunk) -> None:
        if (waiting := self._not_on_disk(runs)) and self.disk and self.trains:
            with self.disk.lock(self.identity, chunk.check):  # another process may have made them meanwhile
                self._make(self._not_on_disk(waiting), chunk)
        else:
            self._make(waiting, chunk)

    def _not_on_disk(self, runs: dict[str, Run]) -> dict[str, Run]:
        waiting = {}
        for key, run in runs.items():
            if self.disk and (leaves := self.disk.get(key)) is not None:
                self.store.finish(key, leaves)
            else:
                waiting[key] = run
        return waiting

    def _make(self, waiting: dict[str, Run], chunk: Chunk) -> None:
        if not waiting:
            return
        keys, todo, done = list(waiting), list(waiting.values()), 0
        for output in self.inputs.values():
            if not output.stage.stays_on_device:
                output.get(todo, chunk)  # all at once, in calls of its own width
        while done < len(todo):
            chunk.check()
            width = self.program.width_for(len(todo) - done)
            now = slice(done, done + width)
            try:
                values = unstack(self._call(todo[now], width, chunk), len(todo[now]))
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                self.program.narrow(width)
                continue
            made = dict(zip(keys[now], map(jax.tree.leaves, values), strict=True))
            self._disk_budget -= sum(leaf.nbytes for leaves in made.values() for leaf in leaves)
            if self.disk and self._disk_budget >= 0 and not (self.trains and len(made) > _MOST_KEPT):
                self.disk.put_all(made)
            for key, leaves in made.items():
                self.store.finish(key, leaves)
            done += width

    def _call(self, runs: Sequence[Run], width: int, chunk: Chunk) -> PyTree:
        inputs = {name: output.stacked(runs, width, chunk) for name, output in self.inputs.items()}
        padded = [*runs, *[runs[-1]] * (width - len(runs))]
        hyper = {
            name: np.array([run.hyper[name] for run in padded], s.dtype) for name, s in self._hyper.items()
        }
        inputs |= {"keys": stacked_keys(tuple(run.seed for run in padded)), "hyper": hyper}
        values = self.compute(width, runs, inputs, chunk)
        self.inspect(runs, values)
        return values


def shapes_of(inputs: Mapping[str, Output]) -> dict[str, PyTree]:
    return {name: output.shapes for name, output in inputs.items()}
