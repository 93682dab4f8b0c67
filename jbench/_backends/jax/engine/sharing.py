"""Doing once what all runs of a seed have in common, such as a costly `transform` of their batches."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench._backends.jax.engine.data import INDEX, Data
from jbench._backends.jax.engine.loops import FIRST_CALL_WORK, Advance, Advanced, OpenLoop, traced_loop
from jbench._backends.jax.engine.program import Cost, Program
from jbench._data.batch import PyTree
from jbench._jaxpr import properties
from jbench._jaxpr.splitting import Split
from jbench._jaxpr.traced import Traced, freeze, thaw
from jbench._support.files import digest

_LEAST_EFFORT = 5e6  # of a step's common part. Less does not repay a second program.
_MOST_BYTES = 16 * 2**10  # that one step hands on, so that a few seeds' steps stay in memory
_MOST_STEPS = 64  # in one call. Another run of the seed may be waiting for them.


def worthwhile(data: Data, step: Traced) -> Split | None:
    """The step's split, if its common part is most of its work. That takes runs that are made one by one."""
    is_sequential = not data.hardware.vmap and len(data.hardware.devices) == 1
    if not (is_sequential and step.reads("hyper")) or step.effort < _LEAST_EFFORT:
        return None
    split = Split(step)
    is_costly = split.effort > max(_LEAST_EFFORT, step.effort / 2) and split.n_bytes <= _MOST_BYTES
    return split if is_costly and not step.jaxpr.effects and properties.is_pure(step.jaxpr) else None


class SharingLoop(OpenLoop):
    """Each call is two: of the steps' common part, whose results are remembered, and of the rest.

    Attributes:
        common: The program of the first.
    """

    def __init__(self, data: Data, step: Traced, split: Split, cost: Cost) -> None:
        def carried(state: PyTree) -> list[Any]:
            return list(itertools.compress(jax.tree.leaves(freeze(state)), split.is_common))

        def common_step(**inputs: PyTree) -> tuple[list[Any], list[Any]]:
            following, handed = split.common(**inputs)
            return carried(following), handed

        with data.tracing():
            common = Traced(common_step, **step.inputs)
            rest = Traced(split.rest, handed=common.out[1], **step.inputs)
        most_steps = min(_MOST_STEPS, int(FIRST_CALL_WORK / 4 / step.effort))
        super().__init__(data, rest, most_steps, by_step=["handed"])

        def loop(state: PyTree, train: PyTree, rows: Any, start: Any, count: Any, **others: PyTree) -> PyTree:
            def body(i: jax.Array, both: tuple[list[Any], PyTree]) -> tuple[list[Any], PyTree]:
                now, batch = _with_leaves(state, split.is_common, both[0]), data.batch(train, rows[i])
                following, handed = common(state=now, batch=batch, index=start + i, **others)
                so_far = jax.tree.map(lambda steps, one: steps.at[i].set(one), both[1], freeze(handed))
                return following, so_far

            empty = jax.tree.map(jnp.zeros_like, self._for_each_step(common.out[1]))
            return jax.lax.fori_loop(np.int32(0), count, body, (carried(state), empty))[1]

        traced = traced_loop(loop, data, step, rows=self._rows, start=INDEX, count=INDEX)
        self.common = Program("train", traced, data.hardware, cost, shared=self.shared)

    def driver(
        self,
        train: Program,
        width: int,
        seeds: Sequence[int],
        inputs: dict[str, PyTree],
        total: int,
        checkpoints: Sequence[int],
    ) -> Advance:
        steps = self._steps(width, seeds, total)
        unchanging = self._digests(inputs)

        def advance(state: PyTree, start: int, stop: int, is_live: np.ndarray) -> Advanced:
            count = min(self._capacity, stop - start)
            changing = {**steps(start, count, is_live), "state": state}
            key = digest((self.common.key, unchanging, self._digests(changing)))
            common_seconds, *leaves = self._data.store.once(key, lambda: self._common(inputs | changing))
            handed, began = self.common.traced.unflatten(leaves), time.perf_counter()
            state, values = train(width, {**inputs, **changing, "handed": handed})
            seconds = float(common_seconds) + time.perf_counter() - began
            return Advanced(state, np.asarray(values)[:, :count], seconds)

        return advance

    def _common(self, inputs: dict[str, PyTree]) -> list[np.ndarray]:
        """The seconds that it takes, and then its arrays."""
        self.common.executable(1)
        began = time.perf_counter()
        leaves = jax.tree.leaves(jax.device_get(self.common(1, inputs)))
        return [np.array(time.perf_counter() - began), *leaves]

    def _digests(self, inputs: dict[str, PyTree]) -> list[bytes]:
        """Of those of these arrays that the common part reads."""
        return list(map(properties.digest, self.common.traced.select(inputs, only=inputs)))


def _with_leaves(state: PyTree, is_replaced: Sequence[bool], leaves: list[Any]) -> PyTree:
    old, structure = jax.tree.flatten(freeze(state))
    new = iter(leaves)
    merged = [next(new) if replaced else leaf for leaf, replaced in zip(old, is_replaced, strict=True)]
    return thaw(jax.tree.unflatten(structure, merged))
