"""Training as a stage: from the first state to the finished one, with the curves along the way."""

from collections.abc import Sequence

import jax
import numpy as np
from jax.extend.core import Literal

from jbench._backends.jax.engine.checkpoint import Checkpoints, Point
from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.logs import Log, logged_steps
from jbench._backends.jax.engine.loops import FixedLoop, OpenLoop
from jbench._backends.jax.engine.program import Cost, Program
from jbench._backends.jax.engine.sharing import SharingLoop, worthwhile
from jbench._backends.jax.engine.stages import Chunk, Output, Run, Stage
from jbench._data.batch import PyTree
from jbench._jaxpr.traced import Traced
from jbench._support.errors import InputError


class Training(Stage):
    """Trains runs to the end and gives `{"state": the finished state, "curve": the loss by epoch}`.

    Its `"logs"` and `"first_non_finite"` are a run's `Log`, of the loss and then of each name in `logged`.

    Args:
        step: It gives the next state, the loss, and a dict of the values to log.
        inputs: The first `state`, the `train` part, and what is `fixed`.
        total: The number of steps.
        watch: A program of a finished `state` and a `batch`, and that batch. Its value after each of
            `checkpoints` is then given as `"progress"`.
    """

    trains = True

    def __init__(
        self,
        data: Data,
        cost: Cost,
        step: Traced,
        finish: Traced,
        inputs: dict[str, Output],
        total: int,
        watch: tuple[Program, Output] | None = None,
    ) -> None:
        if total >= 2**31:
            raise InputError(f"{total:,} steps are past the limit of 2^31. Train for less.")
        self.total, self.per_epoch, self.finish = total, data.track._steps_per_epoch, finish
        self._data = data
        self.logged, self.logged_steps = sorted(step.out[2]), logged_steps(total)
        self.epochs = -(-total // self.per_epoch)
        self._loop = _loop(data, step, total, bool(watch), cost)
        self.checkpoints = self._loop.checkpoints
        looped, shared = self._loop.traced, self._loop.shared
        train = Program("train", looped, data.hardware, cost, batched=True, shared=shared)
        programs = [train]
        if isinstance(self._loop, SharingLoop):
            train.max_width = 1
            programs.append(self._loop.common)
        # A `finish` that only picks arrays out of the state needs no compilation.
        computes = finish.jaxpr.eqns or finish.consts or Literal in map(type, finish.jaxpr.outvars)
        self._finisher = None
        if computes or finish.reads("train"):
            self._finisher = Program(
                "finish", data.reading(finish, inputs), data.hardware, cost, batched=True
            )
            programs.append(self._finisher)
        if watch:
            programs.append(watch[0])
            inputs["batch"] = watch[1]
        super().__init__(data.store, programs, inputs)
        self.settings = (
            total,
            self.per_epoch,
            self.checkpoints,
            finish.paths,
            "" if self._finisher else str(finish.jaxpr),
        )
        self.out = {
            "state": finish.out,
            "curve": jax.ShapeDtypeStruct((self.epochs,), np.float32),
            "step_seconds": jax.ShapeDtypeStruct((), np.float32),
            "progress": jax.ShapeDtypeStruct((len(self.checkpoints),), np.float32),
            "logs": jax.ShapeDtypeStruct((len(self.logged_steps), 1 + len(self.logged)), np.float32),
            "first_non_finite": jax.ShapeDtypeStruct((1 + len(self.logged),), np.int32),
        }

    def reads(self, *path: str) -> bool:
        return super().reads(*path) or self.finish.reads(*path)

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], chunk: Chunk) -> PyTree:
        train, state = self.program, inputs.pop("state", None)
        train.executable(width)
        watched = {name: inputs.get(name) for name in ("keys", "hyper", "fixed")} | {
            "batch": inputs.pop("batch", None)
        }
        saved = Checkpoints(self.store.disk if self.pure else None, list(map(self.key, runs)))
        empty = np.zeros((width, self.epochs)), np.zeros((width, len(self.checkpoints)), np.float32)
        log = Log.empty(width, *self.out["logs"].shape)
        steps, state, losses, progress, log = saved.resumed(Point(np.zeros(width, int), state, *empty, log))
        start = int(steps[0])
        chunk.advance(len(runs) * start / self.total)
        epoch_ends = range(self.per_epoch, self.total, self.per_epoch) if self._data.track.fresh_data else ()
        seeds, advance, step_seconds = [run.seed for run in runs], None, np.inf
        is_live = np.arange(width) < len(runs)
        for stop in sorted({*self.checkpoints, *epoch_ends, self.total}):
            if stop < start or not is_live.any():
                continue
            while start < stop:
                chunk.check()
                if advance is None or start in epoch_ends:
                    fresh = self._fresh(start // self.per_epoch, runs, width, chunk)
                    advance = self._loop.driver(train, width, seeds, inputs | fresh)
                state, found, took = advance(state, start, stop, is_live)
                step_seconds = min(step_seconds, took / found.shape[1] / is_live.sum())
                log.add(self.logged_steps, start, found, is_live)
                taken = np.arange(start, start + found.shape[1])
                start += len(taken)
                with np.errstate(invalid="ignore"):
                    np.add.at(losses.T, taken // self.per_epoch, found[..., 0].T.astype(float))
                train.cost.add(training_calls=1)
                chunk.advance(len(runs) * len(taken) / self.total)
                saved.offer(Point(np.full(width, start), state, losses, progress, log))
            if stop in self.checkpoints:
                scored = watched | {"state": self.finished(width, {**inputs, "state": state})}
                done = self.checkpoints.index(stop) + 1
                progress[: len(runs), done - 1] = self.programs[-1].each(len(runs), width, scored)
                stopped = is_live & _has_diverged(state, losses, progress[:, :done])
                progress[stopped, done:], losses[stopped, stop // self.per_epoch :] = np.nan, np.nan
                is_live &= ~stopped
        chunk.advance(len(runs) * (self.total - start) / self.total)
        finished = self.finished(width, {**inputs, "state": state})
        saved.drop()
        train.cost.add(runs_trained=len(runs))
        lengths = np.minimum(self.per_epoch, self.total - self.per_epoch * np.arange(self.epochs))
        with np.errstate(over="ignore"):
            curve = (losses / lengths).astype(np.float32)
        seconds = np.full(width, step_seconds, np.float32)  # of the call that others disturbed least
        return {
            "state": finished,
            "curve": curve,
            "progress": progress,
            "step_seconds": seconds,
            "logs": log.values,
            "first_non_finite": log.first_non_finite,
        }

    def _fresh(self, epoch: int, runs: Sequence[Run], width: int, chunk: Chunk) -> dict[str, PyTree]:
        """A later epoch's own examples, if it has any. They are held no longer than that epoch lasts."""
        if not (self._data.track.fresh_data and epoch):
            return {}
        return {"train": self._data.epoch(epoch).stacked(runs, width, Chunk(chunk.stop))}

    def finished(self, width: int, inputs: dict[str, PyTree]) -> PyTree:
        if self._finisher:
            return self._finisher(width, inputs)
        return self.finish.unflatten(self.finish.evaluate([], self.finish.select(inputs)))


class Untrained(Stage):
    """The finished state of a run that takes no step. It compiles nothing of its own."""

    def __init__(self, training: Training) -> None:
        self.training = training
        super().__init__(training.store, training.programs, training.inputs, cheap=True)
        self.settings, self.out = ("untrained", *training.settings), training.finish.out

    def reads(self, *path: str) -> bool:
        return self.training.finish.reads(*path)

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], chunk: Chunk) -> PyTree:
        return self.training.finished(width, inputs)


def _loop(data: Data, step: Traced, total: int, watched: bool, cost: Cost) -> FixedLoop | OpenLoop:
    if data.hardware.is_accelerator:
        return FixedLoop(data, step, total, watched)
    if split := worthwhile(data, step):
        return SharingLoop(data, step, split, total, watched, cost)
    return OpenLoop(data, step, total, watched)


def _has_diverged(state: PyTree, losses: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each run, whether it is past saving: NaN in its last two scores, in its loss, and in its state."""
    found = (np.isnan(scores[:, -2:]).sum(1) == 2) & np.isnan(losses).any(1)
    if not found.any():
        return found
    leaves = [np.asarray(leaf).reshape(len(found), -1) for leaf in jax.tree.leaves(state)]
    return found & np.any([(leaf != leaf).any(1) for leaf in leaves], axis=0)
