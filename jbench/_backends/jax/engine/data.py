"""A track's data: generated once per seed, shared by all learners, and checked before anything trains."""

import copy
import dataclasses
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jbench._backends.jax.engine import inspection
from jbench._backends.jax.engine.hardware import Hardware
from jbench._backends.jax.engine.program import Cost, Program
from jbench._backends.jax.engine.stages import Output, Stage, shapes_of
from jbench._backends.jax.engine.store import Store
from jbench._data.batch import Batch, PyTree, example_spec
from jbench._data.keys import KEY_SHAPES, Keys
from jbench._data.rows import Rows
from jbench._jaxpr.traced import Traced
from jbench._jaxpr.tracing import fresh_traces
from jbench._spec.learner import Shapes
from jbench._spec.track import Track

INDEX = jax.ShapeDtypeStruct((), jnp.int32)


@dataclasses.dataclass(frozen=True)
class DatasetPart(Output):
    """A part of one finite data set. A seed stores only which rows it has, so one copy serves all seeds."""

    rows: Any = None

    @property
    def shapes(self) -> PyTree:
        return jax.eval_shape(self.rows.take, self.stored)


class Data:
    """The stages that make a track's data, and what all learners on it share.

    Attributes:
        tracing: The context in which all their programs are traced.
        spec: The shapes of one example, from this trace of the generator.
        baseline: The track's, with those shapes.
    """

    def __init__(self, track: Track, hardware: Hardware, precision: str, store: Store) -> None:
        self.track, self.hardware, self.precision, self.store = track, hardware, precision, store
        self.tracing, self.cost = fresh_traces(precision), Cost()
        self.batch_size = min(track.batch_size, track.n_train)
        self._stages: dict[str | None, Stage] = {}
        self._others: dict[Track, Data] = {}
        self.rows = track.generate if isinstance(track.generate, Rows) else None
        self.spec = example_spec(self.part("train").shapes)
        self.baseline = track.baseline._as_baseline(Shapes(lambda: self.spec, track._n_outputs))

    def part(self, name: str, extra: str | None = None) -> Output:
        """The training, validation or test part, of the main data or of an extra set."""
        if extra not in self._stages:
            self._stages[extra] = self._stage(extra)
        if self.track.fresh_data and extra is None:
            return self.epoch(0, name)
        if self.rows and extra is None:
            return DatasetPart(self._stages[None], (name,), rows=self.rows)
        return self._stages[extra][name]

    def epoch(self, number: int, part: str = "train") -> Output:
        """With fresh data, the examples of one epoch."""
        return Output(self._stages[None], (part,), {"epoch": number})

    def generated(self, keys: Keys, epoch: jax.Array) -> Batch:
        """Inside a trace: the training examples of one epoch of fresh data."""
        return self._stages[None].program.traced(keys=keys, hyper={"epoch": epoch})["train"]

    def batch(self, train: PyTree, rows: jax.Array) -> Batch:
        """Some rows of the training part, from the form in which it is stored."""

        def picked(array: jax.Array) -> jax.Array:
            return array.at[rows.astype(jnp.int32)].get(mode="promise_in_bounds")

        if self.rows:
            return self.rows.take(train._replace(places=picked(train.places)))
        return jax.tree.map(picked, train)

    def trace(self, fn: Callable[..., PyTree], hyper: Sequence[str], **inputs: PyTree) -> Traced:
        """A function of a seed's `keys`, the numbers that `hyper` names, and further inputs."""
        number = jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(float), weak_type=True)
        with self.tracing():
            return Traced(fn, hyper=dict.fromkeys(hyper, number), keys=KEY_SHAPES, **inputs)

    def program(self, name: str, traced: Traced, inputs: Mapping[str, Output], cost: Cost) -> Program:
        return Program(name, self.reading(traced, inputs), self.hardware, cost)

    def reading(self, traced: Traced, inputs: Mapping[str, Output]) -> Traced:
        """A program of these inputs, made to take them in the form in which they are stored."""
        parts = {name: given for name, given in inputs.items() if isinstance(given, DatasetPart)}
        parts = {name: part for name, part in parts.items() if traced.reads(name)}
        if not parts:
            return traced

        def read(**given: PyTree) -> PyTree:
            return traced(**given | {name: part.rows.take(given[name]) for name, part in parts.items()})

        with self.tracing():
            return Traced(read, **traced.inputs | {name: part.stored for name, part in parts.items()})

    @functools.cached_property
    def snapshot(self) -> Callable[[Keys], tuple[Batch, PyTree]]:
        """A seed's test set from the generator as it is now, and what its encoding has fitted."""
        generate, rows = self._stages[None].program.traced.snapshot(), self.rows

        def test_set(keys: Keys) -> tuple[Batch, PyTree]:
            part = generate(keys=keys, hyper={"epoch": 0})["test"]
            return (rows.take(part), part.fitted) if rows else (part, None)

        return test_set

    def of(self, track: Track) -> "Data":
        """Another track's data, for a stage that trains on it."""
        if track not in self._others:
            self._others[track] = Data(track, self.hardware, self.precision, self.store)
        return self._others[track]

    def with_batch_size(self, size: int) -> "Data":
        """The same examples, in batches of this size."""
        if size == self.batch_size:
            return self
        data = copy.copy(self)
        data.track, data.batch_size = self.track.replace(batch_size=size), size
        return data

    def _stage(self, extra: str | None) -> Stage:
        def generate(keys: Keys, hyper: Mapping[str, Any]) -> dict[str, Any]:
            if self.rows and extra is None:
                stored: dict[str, Any] = self.track._subsets(keys["data"], keys["seed"])
                parts = {name: self.rows.take(part) for name, part in stored.items()}
            else:
                with jax.default_matmul_precision("highest"):  # a faster training gets the same data
                    stored = parts = self.track._split(keys["data"], extra, keys["seed"], hyper.get("epoch"))
                if extra is not None:
                    del parts["train"]
            return stored | {"facts": inspection.facts(parts)}

        hyper = {"epoch": INDEX} if self.track.fresh_data and extra is None else {}
        program = self.traced_program("data", generate, hyper)
        if not program.traced.reads("keys"):
            raise inspection.ignores_key(self.track.name)
        stage = Stage(self.store, [program], {}, cheap=True)
        if extra is None:
            train = DatasetPart(stage, ("train",), rows=self.rows) if self.rows else stage["train"]
            with self.tracing():
                self.n_classes = self.track._n_classes(example_spec(train.shapes))
        n_classes = self.n_classes if extra is None or self.track.causal else 0
        inspector = inspection.Inspector(self.track.name, extra, n_classes)
        stage.inspect = lambda runs, values: inspector([run.seed for run in runs], values["facts"])
        stage.settings = (n_classes,)  # cached data was inspected for these classes only
        return stage

    def traced_program(self, name: str, fn: Any, hyper: PyTree, **inputs: Output) -> Program:
        start = time.perf_counter()
        with self.tracing():
            traced = Traced(fn, keys=KEY_SHAPES, hyper=hyper, **shapes_of(inputs))
        self.cost.add(trace_s=time.perf_counter() - start)
        return self.program(name, traced, inputs, self.cost)
