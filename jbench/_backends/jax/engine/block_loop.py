"""The compiled loop around a step, as an accelerator wants it. It gives the runs that `OpenLoop` gives."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench._backends.jax.engine import loops
from jbench._backends.jax.engine.data import INDEX, Data
from jbench._backends.jax.engine.loops import CHECKPOINTS, Advance, Advanced
from jbench._backends.jax.engine.program import Program, stack
from jbench._data import order
from jbench._data.batch import PyTree
from jbench._jaxpr.properties import peak_bytes
from jbench._jaxpr.traced import Traced, freeze, shapes, thaw

STEPS_SCOPE = "jbench_steps"  # marks the steps of a block in the compiled program
_BLOCKS = 16  # in a short run, so that one ends near each checkpoint
_MOST_STEPS, _MOST_BLOCKS = 64, 256  # in a block, and in a call
_FIRST_CALL_WORK = 5e12  # a guess at a second or two on a small GPU
_USUAL_WIDTH = 64
_LARGE_BYTES = 32 * 2**20
_LONGEST = 3  # times a run's length. On fresh data, the baseline is trained again for up to that long.


def in_turns_if_large(traced: Traced, /, **inputs: PyTree) -> PyTree:
    """Inline it. Under `vmap` the runs take turns with a large one, whose memory would limit their number."""
    evaluate: Any = traced.evaluate
    if peak_bytes(traced.jaxpr) > _LARGE_BYTES:
        evaluate = jax.custom_batching.sequential_vmap(evaluate)
    return thaw(traced.unflatten(evaluate(traced.consts, traced.select(freeze(inputs)))))


class BlockLoop:
    """One call can hold a whole training of any length, with its batch order, its fresh data and its scores.

    On a GPU, a loop whose length is an argument waits for the host at every turn. So a turn is a block of
    steps, whose number is static. Blocks divide a window of whole epochs, and their steps past the end of the
    window or of the run leave the state as it is. A window's batches stay on the device between calls.

    Args:
        length: The usual number of steps, which sets the size of a block.
        score: A function of the step's inputs, `train` and the validation `batch`, if runs are scored on
            the way.
        batch: The shapes of that batch.
    """

    shared = ("first", "last", "total", "is_held", "scored_after")

    def __init__(
        self, data: Data, step: Traced, length: int, score: Callable[..., Any] | None, batch: PyTree
    ) -> None:
        self._data, self._step, self._score = data, step, score
        per_epoch = data.track._steps_per_epoch
        affordable = _FIRST_CALL_WORK / (_USUAL_WIDTH * step.effort + 1)
        most_steps = max(1, min(-(-length // _BLOCKS), _MOST_STEPS, int(affordable)))
        self._epochs = max(1, most_steps // per_epoch)  # in a window
        self._window = self._epochs * per_epoch  # its steps
        self._blocks = -(-self._window // most_steps)  # in a window
        self._size = -(-self._window // self._blocks)  # the steps of a block
        self._capacity = min(_MOST_BLOCKS, self._count(length * (_LONGEST if data.track.fresh_data else 1)))
        self._seconds: dict[int, float] = {}  # of a block, by the width of its call
        n_windows = -(-(self._capacity - 1) // self._blocks) + 1
        self._seeding = jax.ShapeDtypeStruct((n_windows, self._epochs, 32), np.uint8)
        seeding = jax.ShapeDtypeStruct(self._seeding.shape[1:], np.uint8)
        with data.tracing():
            self._load = Traced(self._loaded, keys=step.inputs["keys"], window=INDEX, seeding=seeding)
            empty = Traced(lambda: jax.tree.map(jnp.zeros_like, shapes(self._load.out)))
        self.empty = Program("empty", empty, data.hardware, data.cost)
        self.traced = loops.traced_loop(
            self._loop,
            data,
            step,
            batch=batch,
            held=self._load.out,
            seeding=self._seeding,
            first=INDEX,
            last=INDEX,
            is_held=jax.ShapeDtypeStruct((), bool),
            scored_after=jax.ShapeDtypeStruct((len(CHECKPOINTS),), np.int32),
        )

    def checkpoints(self, total: int) -> list[int]:
        """The steps at which a watched run is scored: the ends of the blocks nearest to the usual ones."""
        counts = {round(self._count(total) * k / 32) for k in CHECKPOINTS}
        return sorted(self._start(count) for count in counts if 0 < self._start(count) < total)

    def driver(
        self,
        train: Program,
        width: int,
        seeds: Sequence[int],
        inputs: dict[str, PyTree],
        total: int,
        checkpoints: Sequence[int],
    ) -> Advance:
        inputs = train.place(inputs) | {"held": self.empty(width, {}), "total": np.int32(total)}
        scored_after = np.full(len(CHECKPOINTS), -1, np.int32)
        scored_after[: len(checkpoints)] = [self._count(step) - 1 for step in checkpoints]
        is_held = False

        def advance(state: PyTree, start: int, stop: int, is_live: np.ndarray) -> Advanced:
            nonlocal is_held
            first = self._count(start)
            last = min(first + self._affordable(width), self._count(stop))
            where = {
                "first": np.int32(first),
                "last": np.int32(last),
                "is_held": np.bool_(is_held and first % self._blocks > 0),
                "scored_after": scored_after,
                "seeding": self._seedings(seeds, width, first, last),
            }
            began = time.perf_counter()
            state, inputs["held"], values, scores = train(width, {**inputs, **where, "state": state})
            seconds, is_held = time.perf_counter() - began, True
            self._seconds[width] = seconds / (last - first)
            lengths = np.diff(np.minimum(self._start(np.arange(first, last + 1)), total))
            is_taken = np.arange(self._size)[None] < lengths[:, None]
            scored = {
                i: np.asarray(scores)[:, i] for i, block in enumerate(scored_after) if first <= block < last
            }
            return Advanced(state, np.asarray(values)[:, : last - first][:, is_taken], seconds, scored)

        return advance

    def _start(self, block: Any) -> Any:
        """The first step of a block."""
        return block // self._blocks * self._window + block % self._blocks * self._size

    def _count(self, steps: int) -> int:
        """The blocks that hold this many steps."""
        windows, rest = divmod(steps, self._window)
        return windows * self._blocks - (-rest // self._size)

    def _affordable(self, width: int) -> int:
        """The blocks of a call that takes a second or two, so that Ctrl-C is heard."""
        if width in self._seconds:
            count = loops.CALL_SECONDS / self._seconds[width]
        else:
            work = loops.FIRST_CALL_WORK if self._data.hardware.platform == "cpu" else _FIRST_CALL_WORK
            count = work / (self._step.effort * self._size * width + 1)
        return max(1, min(self._capacity, int(count)))

    def _seedings(self, seeds: Sequence[int], width: int, first: int, last: int) -> np.ndarray:
        """For each run, the `order.seeding` of each epoch that these blocks need."""
        windows = range(first // self._blocks, (last - 1) // self._blocks + 1)
        epochs = range(windows.start * self._epochs, windows.stop * self._epochs)

        @functools.cache
        def of(seed: int) -> np.ndarray:
            return np.resize([order.seeding(seed, epoch) for epoch in epochs], self._seeding.shape)

        return stack(list(map(of, seeds)), width)

    def _loaded(self, keys: Any, window: jax.Array, seeding: jax.Array) -> PyTree:
        """For each step of a window, the rows of its batch. With fresh data, the batch itself."""
        data = self._data

        def of_epoch(both: tuple[jax.Array, jax.Array]) -> PyTree:
            rows = order.on_device(both[1], data.track.n_train, data.batch_size)
            return data.batch(data.generated(keys, both[0]), rows) if data.track.fresh_data else rows

        epochs = window * self._epochs + jnp.arange(self._epochs, dtype=np.int32)
        by_epoch = jax.lax.map(of_epoch, (epochs, seeding))
        return jax.tree.map(lambda a: a.reshape(self._window, *a.shape[2:]), by_epoch)

    def _loop(
        self,
        state: PyTree,
        held: PyTree,
        seeding: jax.Array,
        first: jax.Array,
        last: jax.Array,
        is_held: jax.Array,
        scored_after: jax.Array,
        **given: PyTree,
    ) -> PyTree:
        """The blocks from `first` up to `last`."""
        first_window = first // self._blocks

        def run_window(window: jax.Array, carry: PyTree) -> PyTree:
            state, held, values, scores = carry
            load = functools.partial(in_turns_if_large, self._load, keys=given["keys"], window=window)
            is_loaded = is_held & (window == first_window)
            held = jax.lax.cond(is_loaded, lambda: held, lambda: load(seeding=seeding[window - first_window]))

            def run_block(block: jax.Array, carry: PyTree) -> PyTree:
                state, values, scores = carry
                state, logged = self._steps(block, state, held, given)
                if (score := self._score) is not None:
                    scores = jax.lax.cond(
                        (scored_after == block).any(),
                        lambda: jnp.where(scored_after == block, score(state=state, **given), scores),
                        lambda: scores,
                    )
                return state, jax.lax.dynamic_update_index_in_dim(values, logged, block - first, 0), scores

            start = jnp.maximum(first, window * self._blocks)
            stop = jnp.minimum(last, (window + 1) * self._blocks)
            state, values, scores = jax.lax.fori_loop(start, stop, run_block, (state, values, scores))
            return state, held, values, scores

        values = jnp.zeros((self._capacity, self._size, len(jax.tree.leaves(self._step.out[1:]))), np.float32)
        carry = state, held, values, jnp.zeros(len(CHECKPOINTS), np.float32)
        return jax.lax.fori_loop(first_window, (last - 1) // self._blocks + 1, run_window, carry)

    def _steps(self, block: jax.Array, state: PyTree, held: PyTree, given: dict[str, PyTree]) -> PyTree:
        """The state after one block, and what each of its steps logged."""
        data, window_start = self._data, block // self._blocks * self._window
        stop = jnp.minimum(given["total"], window_start + self._window)

        def take_step(state: PyTree, index: jax.Array) -> tuple[PyTree, jax.Array]:
            entry = jax.tree.map(lambda a: a.at[index - window_start].get(mode="clip"), held)
            batch = entry if data.track.fresh_data else data.batch(given["train"], entry)
            stepped, *logged = self._step(**given | {"state": state, "batch": batch, "index": index})
            kept = jax.tree.map(lambda new, old: jax.lax.select(index < stop, new, old), stepped, state)
            return kept, loops.stacked_values(logged)

        with jax.named_scope(STEPS_SCOPE):
            return jax.lax.scan(take_step, state, self._start(block) + jnp.arange(self._size, dtype=np.int32))
