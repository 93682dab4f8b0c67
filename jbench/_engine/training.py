"""The training loop: every step of every seed of a call inside one compiled program."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench._engine import seeds
from jbench._engine.data import Data
from jbench._engine.program import Clock, Program, stack
from jbench._engine.stages import Job, Run, Source, Stage
from jbench._engine.tracing import Traced, shapes
from jbench._errors import InputError
from jbench._recipe import Batch, PyTree

INDEX = jax.ShapeDtypeStruct((), np.int32)
_MAX_STEPS = 512  # in one call; it bounds the batch order held in memory, whatever the epochs
_MAX_ROWS = 2**16
_FIRST_CALL_WORK = 3e11  # a few seconds on one CPU core
_CALL_SECONDS = 1.5


class Training(Stage):
    """Trains runs to the end and gives `{"model": {"params", "state"}, "curve": loss by epoch}`.

    The loop's length is an argument, so one compilation serves any number of epochs. A short training
    is one call. A long one is cut into calls of a second or two, so that Ctrl-C is heard; where it is
    cut changes no number.
    """

    def __init__(
        self,
        data: Data,
        clock: Clock,
        begin: Traced,
        step: Traced,
        finish: Traced,
        sources: Mapping[str, Source],
    ) -> None:
        track, backend = data.track, data.backend
        self.n_train, self.batch_size, self.epochs = track.n_train, data.batch_size, track.epochs
        self.per_epoch = seeds.steps_per_epoch(self.n_train, self.batch_size)
        self.total = self.per_epoch * self.epochs
        if self.total >= 2**31:
            raise InputError(f"{self.total:,} steps are past the limit of 2^31. Lower epochs.")
        self.capacity = max(1, min(_MAX_STEPS, _MAX_ROWS // self.batch_size))
        self.row_type = np.uint16 if self.n_train <= 2**16 else np.int32
        self.step_work = step.work
        self.vmap = backend.vmap
        with data.tracing():
            loop = self._loop(step, data.part("train").shapes)
        # Without vmap each run has its own step count, so the runs that only fill a call take none.
        shared = ("start", "total", "count") if self.vmap else ("start", "total")
        programs = [
            Program("train", loop, backend, clock, batched=True, shared=shared),
            Program("begin", begin, backend, clock, batched=True),
        ]
        self.finish = finish
        if finish.jaxpr.eqns or finish.consts:
            programs.append(Program("finish", finish, backend, clock, batched=True))
        super().__init__(data.store, programs, sources)
        self.sources |= {name: sources[name] for name in ("params", "state", "keys")}
        self.pure = self.pure and all(source.pure for source in self.sources.values())
        self.settings = (
            self.epochs,
            self.per_epoch,
            finish.paths,
            str(finish.jaxpr) if len(programs) == 2 else "",
        )
        self.out = {
            "model": {"params": finish.out, "state": step.inputs["carry"]["state"]},
            "curve": jax.ShapeDtypeStruct((self.epochs,), np.float32),
        }

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], job: Job) -> PyTree:
        train, begin, *finish = self.programs
        carry = {"params": inputs["params"], "state": inputs["state"], "opt": begin(width, inputs)}
        train.executable(width)
        speed = 100 if train.backend.platform != "cpu" else 1
        count = int(speed * _FIRST_CALL_WORK / (self.step_work * width + 1))
        if min(count, self.capacity) < self.total:
            count, inputs = count // 4, train.place(inputs)
        sums, start = np.zeros((self.epochs, width)), 0
        while start < self.total:
            job.check()
            count = max(1, min(count, self.capacity, self.total - start))
            began = time.perf_counter()
            carry, losses = train(
                width, {**inputs, "carry": carry, **self._segment(width, runs, start, count)}
            )
            with np.errstate(invalid="ignore"):
                epochs = np.arange(start, start + count) // self.per_epoch
                np.add.at(sums, epochs, np.asarray(losses)[:, :count].T.astype(float))
            train.clock.add(training_calls=1)
            job.advance(len(runs) * count / self.total)
            start += count
            count = int(count * _CALL_SECONDS / (time.perf_counter() - began))
        train.clock.add(runs_trained=len(runs))
        inputs = {**inputs, "carry": carry}
        params = finish[0](width, inputs) if finish else self._rearranged(inputs)
        with np.errstate(over="ignore"):
            curve = (sums.T / self.per_epoch).astype(np.float32)
        return {"model": {"params": params, "state": carry["state"]}, "curve": curve}

    def _rearranged(self, inputs: dict[str, PyTree]) -> PyTree:
        """`finish` where it only picks arrays out of its input, which needs no compilation."""
        return self.finish.unflatten(self.finish.evaluate([], self.finish.select(inputs)))

    def _segment(self, width: int, runs: Sequence[Run], start: int, count: int) -> dict[str, Any]:
        order = np.zeros((width, self.capacity, self.batch_size), self.row_type)
        order[:, :count] = stack(
            [seeds.batch_order(run.seed, self.n_train, self.batch_size, start, count) for run in runs], width
        )
        counts = (
            np.int32(count)
            if self.vmap
            else np.where(np.arange(width) < len(runs), count, 0).astype(np.int32)
        )
        return {"order": order, "start": np.int32(start), "count": counts, "total": np.int32(self.total)}

    def _loop(self, step: Traced, train: Batch) -> Traced:
        def loop(
            carry: PyTree, train: Batch, order: jax.Array, start: jax.Array, count: jax.Array, **rest: PyTree
        ) -> tuple[PyTree, jax.Array]:
            def body(i: jax.Array, state: tuple[PyTree, jax.Array]) -> tuple[PyTree, jax.Array]:
                carry, losses = state
                batch = jax.tree.map(
                    lambda a: a.at[order[i].astype(np.int32)].get(mode="promise_in_bounds"), train
                )
                carry, loss = step(carry=carry, batch=batch, index=start + i, **rest)
                return carry, losses.at[i].set(loss.astype(losses.dtype))

            return jax.lax.fori_loop(np.int32(0), count, body, (carry, jnp.zeros(self.capacity, np.float32)))

        kept = {name: value for name, value in step.inputs.items() if name not in ("batch", "index")}
        order = jax.ShapeDtypeStruct((self.capacity, self.batch_size), self.row_type)
        return Traced(loop, train=shapes(train), order=order, start=INDEX, count=INDEX, **kept)
