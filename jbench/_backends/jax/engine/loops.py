"""The compiled loop around a step, as a CPU wants it and as an accelerator does. Both give the same runs."""

import time
from collections.abc import Callable, Sequence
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
_CALL_SECONDS = 1.5
_CHECKPOINTS = (2, 4, 8, 16, 24)  # in 32nds of a run


class Advanced(NamedTuple):
    """What one call gave.

    Attributes:
        values: Runs × steps × values. The first value is the loss, and the others are the logged ones.
        seconds: The time that its steps took.
    """

    state: PyTree
    values: np.ndarray
    seconds: float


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
        checkpoints: The steps at which a watched run is scored.
    """

    def __init__(
        self,
        data: Data,
        step: Traced,
        total: int,
        watched: bool,
        most_steps: int = _MAX_STEPS,
        by_step: Sequence[str] = (),
    ) -> None:
        self._data, self._total, self._effort = data, total, step.effort
        self._capacity = max(1, min(most_steps, _MAX_ROWS // data.batch_size))
        self._row_type = np.uint16 if data.track.n_train <= 2**16 else np.int32
        self.checkpoints = sorted({total * k // 32 for k in _CHECKPOINTS} - {0}) if watched else []
        # Without vmap each run has its own step count, so the runs that only fill a call take none.
        self.shared = ("start", "total", "count") if data.hardware.vmap else ("start", "total")

        def loop(
            state: PyTree, train: PyTree, rows: jax.Array, start: Any, count: Any, **rest: PyTree
        ) -> PyTree:
            def body(i: jax.Array, both: tuple[PyTree, jax.Array]) -> tuple[PyTree, jax.Array]:
                given = rest | {name: jax.tree.map(lambda a: a[i], rest[name]) for name in by_step}
                state, *gave = step(state=both[0], batch=data.batch(train, rows[i]), index=start + i, **given)
                return state, both[1].at[i].set(_values(gave))

            values = jnp.zeros((self._capacity, len(jax.tree.leaves(step.out[1:]))), np.float32)
            return jax.lax.fori_loop(np.int32(0), count, body, (state, values))

        self._rows = jax.ShapeDtypeStruct((self._capacity, data.batch_size), self._row_type)
        stacked = {name: self._for_each_step(step.inputs[name]) for name in by_step}
        self.traced = traced_loop(loop, data, step, rows=self._rows, count=INDEX, **stacked)

    def driver(self, train: Program, width: int, seeds: Sequence[int], inputs: dict[str, PyTree]) -> Advance:
        affordable = int(FIRST_CALL_WORK / (self._effort * width + 1))
        if min(affordable, self._capacity) < self._total or self.checkpoints:
            affordable, inputs = affordable // 4, train.place(inputs)
        steps = self._steps(width, seeds)

        def advance(state: PyTree, start: int, stop: int, is_live: np.ndarray) -> Advanced:
            nonlocal affordable
            count, began = max(1, min(affordable, self._capacity, stop - start)), time.perf_counter()
            state, values = train(width, {**inputs, **steps(start, count, is_live), "state": state})
            seconds = time.perf_counter() - began
            affordable = int(count * _CALL_SECONDS / seconds)
            return Advanced(state, np.asarray(values)[:, :count], seconds)

        return advance

    def _steps(self, width: int, seeds: Sequence[int]) -> Callable[[int, int, np.ndarray], dict[str, Any]]:
        """A function that gives the inputs which say what steps a call takes, and on which rows."""
        orders = {seed: order.Order(seed, self._data.track.n_train, self._data.batch_size) for seed in seeds}

        def steps(start: int, count: int, is_live: np.ndarray) -> dict[str, Any]:
            rows = np.zeros((width, *self._rows.shape), self._row_type)
            rows[:, :count] = stack([orders[seed].rows(start, count) for seed in seeds], width)
            counts = count if "count" in self.shared else np.where(is_live, count, 0)
            where = {"start": start, "count": counts, "total": self._total}
            return {name: np.int32(value) for name, value in where.items()} | {"rows": rows}

        return steps

    def _for_each_step(self, shapes: PyTree) -> PyTree:
        return jax.tree.map(lambda a: jax.ShapeDtypeStruct((self._capacity, *a.shape), a.dtype), shapes)


class FixedLoop:
    """Its length is static, since on a GPU a loop of any other kind waits for the host at every turn.

    Steps past the end of the run, or of an epoch of fresh data, leave the state as it is. The order of a few
    epochs stays on the device from call to call, and is made again only when the run has passed them.
    """

    shared = ("start", "stop", "total", "first", "is_stale")

    def __init__(self, data: Data, step: Traced, total: int, watched: bool) -> None:
        n, size, self._per_epoch = data.track.n_train, data.batch_size, data.track._steps_per_epoch
        self._total, self._length = total, -(-total // max(32 * watched, -(-total // _MAX_STEPS)))
        self._epochs = min(-(-total // self._per_epoch), -(-self._length // self._per_epoch) + 1)
        stops = {round(total * k / 32 / self._length) * self._length for k in _CHECKPOINTS if watched}
        self.checkpoints = sorted(stop for stop in stops if 0 < stop < total)

        def loop(
            state: PyTree,
            train: PyTree,
            rows: Any,
            seeding: Any,
            start: Any,
            stop: Any,
            first: Any,
            is_stale: Any,
            **rest: PyTree,
        ) -> PyTree:
            def shuffled() -> jax.Array:
                return jax.lax.map(lambda own: order.on_device(own, n, size), seeding).reshape(rows.shape)

            def body(state: PyTree, index: jax.Array) -> tuple[PyTree, jax.Array]:
                batch = data.batch(train, current.at[index - first].get(mode="clip"))
                stepped, *gave = step(state=state, batch=batch, index=index, **rest)
                if total % self._length or data.track.fresh_data:
                    stepped = jax.tree.map(
                        lambda new, old: jax.lax.select(index < stop, new, old), stepped, state
                    )
                return stepped, _values(gave)

            current = jax.lax.cond(is_stale, shuffled, lambda: rows)
            return *jax.lax.scan(body, state, start + jnp.arange(self._length, dtype=np.int32)), current

        self._rows = jax.ShapeDtypeStruct((self._epochs * self._per_epoch, size), np.int32)
        seeding, flag = jax.ShapeDtypeStruct((self._epochs, 32), np.uint8), jax.ShapeDtypeStruct((), bool)
        self.traced = traced_loop(
            loop, data, step, rows=self._rows, seeding=seeding, stop=INDEX, first=INDEX, is_stale=flag
        )

    def driver(self, train: Program, width: int, seeds: Sequence[int], inputs: dict[str, PyTree]) -> Advance:
        inputs, held = (
            train.place(inputs | {"rows": jnp.zeros((width, *self._rows.shape), np.int32)}),
            range(0),
        )

        def advance(state: PyTree, start: int, stop: int, is_live: np.ndarray) -> Advanced:
            nonlocal held
            count, began = min(self._length, stop - start), time.perf_counter()
            if is_stale := (start + count - 1) // self._per_epoch not in held:
                held = range(start // self._per_epoch, start // self._per_epoch + self._epochs)
                seeding = [np.stack([order.seeding(seed, epoch) for epoch in held]) for seed in seeds]
                inputs["seeding"] = train.place(stack(seeding, width))
            steps = {
                "start": start,
                "stop": stop,
                "first": held.start * self._per_epoch,
                "total": self._total,
            }
            where = {name: np.int32(step) for name, step in steps.items()} | {"is_stale": np.bool_(is_stale)}
            state, values, inputs["rows"] = train(width, {**inputs, **where, "state": state})
            return Advanced(state, np.asarray(values)[:, :count], time.perf_counter() - began)

        return advance


def _values(gave: PyTree) -> jax.Array:
    return jnp.stack([value.astype(np.float32) for value in jax.tree.leaves(gave)])


def traced_loop(loop: Callable[..., PyTree], data: Data, step: Traced, **own: PyTree) -> Traced:
    """A loop around `step`. It has the step's inputs, but for those of a single step, and its `own`."""
    kept = {name: value for name, value in step.inputs.items() if name not in ("batch", "index")}
    with data.tracing():
        return Traced(loop, train=data.part("train").stored, start=INDEX, **kept | own)
