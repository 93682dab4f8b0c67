"""The compiled loop around a step, as a CPU wants it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jbench._backends.jax.engine.data import INDEX, Data
from jbench._backends.jax.engine.program import Program, stack
from jbench._data import order
from jbench._data.batch import PyTree
from jbench._jaxpr.traced import Traced

_MAX_STEPS = 512  # in one call; it bounds the batch order held in memory, whatever the epochs
_MAX_ROWS = 2**16
FIRST_CALL_WORK = 3e11  # a few seconds on one CPU core
CALL_SECONDS = 1.5
CHECKPOINTS = (2, 4, 8, 16, 24)  # in 32nds of a run


class Advanced(NamedTuple):
    """What one call gave.

    Attributes:
        values: Runs × steps × values. The first value is the loss, and the others are the logged ones.
        seconds: The time that its steps took.
        scores: The runs' validation scores at the checkpoints that it passed, by their index.
    """

    state: PyTree
    values: np.ndarray
    seconds: float
    scores: Mapping[int, np.ndarray] = {}


# Its arguments are the state, its step, the step not to pass, and which runs need steps.
Advance = Callable[[PyTree, int, int, np.ndarray], Advanced]


class OpenLoop:
    """Its length is an argument, so one compilation serves any number of steps.

    A long run is cut into calls of a second or two, so that Ctrl-C is heard. That changes no number.

    Args:
        most_steps: In one call.
        by_step: The inputs of the step that are given for each step of a call.

    Attributes:
        shared: The inputs that all runs of a call have in common.
    """

    def __init__(
        self, data: Data, step: Traced, most_steps: int = _MAX_STEPS, by_step: Sequence[str] = ()
    ) -> None:
        self._data, self._effort = data, step.effort
        self._capacity = max(1, min(most_steps, _MAX_ROWS // data.batch_size))
        self._row_type = np.uint16 if data.track.n_train <= 2**16 else np.int32
        # Without vmap each run has its own step count, so the runs that only fill a call take none.
        self.shared = ("start", "total", "count") if data.hardware.vmap else ("start", "total")

        def loop(
            state: PyTree, train: PyTree, rows: jax.Array, start: Any, count: Any, **rest: PyTree
        ) -> PyTree:
            def body(i: jax.Array, both: tuple[PyTree, jax.Array]) -> tuple[PyTree, jax.Array]:
                given = rest | {name: jax.tree.map(lambda a: a[i], rest[name]) for name in by_step}
                batch = data.batch(train, rows[i])
                state, *logged = step(state=both[0], batch=batch, index=start + i, **given)
                return state, both[1].at[i].set(stacked_values(logged))

            values = jnp.zeros((self._capacity, len(jax.tree.leaves(step.out[1:]))), np.float32)
            return jax.lax.fori_loop(np.int32(0), count, body, (state, values))

        self._rows = jax.ShapeDtypeStruct((self._capacity, data.batch_size), self._row_type)
        stacked = {name: self._for_each_step(step.inputs[name]) for name in by_step}
        self.traced = traced_loop(loop, data, step, rows=self._rows, start=INDEX, count=INDEX, **stacked)

    def checkpoints(self, total: int) -> list[int]:
        """The steps at which a watched run is scored."""
        return sorted({total * k // 32 for k in CHECKPOINTS} - {0})

    def driver(
        self,
        train: Program,
        width: int,
        seeds: Sequence[int],
        inputs: dict[str, PyTree],
        total: int,
        checkpoints: Sequence[int],
    ) -> Advance:
        affordable = int(FIRST_CALL_WORK / (self._effort * width + 1))
        if min(affordable, self._capacity) < total or checkpoints:
            affordable, inputs = affordable // 4, train.place(inputs)
        steps = self._steps(width, seeds, total)

        def advance(state: PyTree, start: int, stop: int, is_live: np.ndarray) -> Advanced:
            nonlocal affordable
            count, began = max(1, min(affordable, self._capacity, stop - start)), time.perf_counter()
            state, values = train(width, {**inputs, **steps(start, count, is_live), "state": state})
            seconds = time.perf_counter() - began
            affordable = int(count * CALL_SECONDS / seconds)
            return Advanced(state, np.asarray(values)[:, :count], seconds)

        return advance

    def _steps(self, width: int, seeds: Sequence[int], total: int) -> Callable[..., dict[str, Any]]:
        """A function that gives the inputs which say what steps a call takes, and on which rows."""
        sizes = self._data.track.n_train, self._data.batch_size
        orders = {seed: order.Order(seed, *sizes) for seed in seeds}

        def rows_of(seed: int, start: int, count: int) -> np.ndarray:
            """A seed's other runs take the same rows."""
            key = f"rows {seed} {sizes} {start} {count}"
            return self._data.store.once(
                key, lambda: [orders[seed].rows(start, count).astype(self._row_type)]
            )[0]

        def steps(start: int, count: int, is_live: np.ndarray) -> dict[str, Any]:
            rows = np.zeros((width, *self._rows.shape), self._row_type)
            rows[:, :count] = stack([rows_of(seed, start, count) for seed in seeds], width)
            counts = count if "count" in self.shared else np.where(is_live, count, 0)
            where = {"start": start, "count": counts, "total": total}
            return {name: np.int32(value) for name, value in where.items()} | {"rows": rows}

        return steps

    def _for_each_step(self, shapes: PyTree) -> PyTree:
        return jax.tree.map(lambda a: jax.ShapeDtypeStruct((self._capacity, *a.shape), a.dtype), shapes)


def stacked_values(logged: PyTree) -> jax.Array:
    return jnp.stack([value.astype(np.float32) for value in jax.tree.leaves(logged)])


def traced_loop(loop: Callable[..., PyTree], data: Data, step: Traced, **further: PyTree) -> Traced:
    """A loop around `step`. It has the step's inputs, but for those of a single step, and `further` ones."""
    kept = {name: value for name, value in step.inputs.items() if name not in ("batch", "index")}
    with data.tracing():
        return Traced(loop, train=data.part("train").stored, **kept | further)
