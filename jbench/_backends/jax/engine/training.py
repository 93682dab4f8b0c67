"""Training as a stage: from the first state to the finished one, with the curves along the way."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax.extend.core import Literal

from jbench._backends.jax.engine.block_loop import BlockLoop, in_turns_if_large
from jbench._backends.jax.engine.checkpoint import Checkpoints, Point
from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.loops import OpenLoop
from jbench._backends.jax.engine.program import Cost, Program
from jbench._backends.jax.engine.sharing import SharingLoop, worthwhile
from jbench._backends.jax.engine.stages import Chunk, Output, Run, Stage
from jbench._backends.jax.engine.step_log import Log, logged_steps
from jbench._data.batch import PyTree
from jbench._jaxpr.properties import n_bytes
from jbench._jaxpr.traced import Traced
from jbench._support.errors import InputError

_MOST_SNAPSHOT_BYTES = 2**20  # of a run's states at all its checkpoints
_SCALAR = jax.ShapeDtypeStruct((), np.float32)


class TrainingPrograms:
    """What trains a learner. Runs of any length can share it, and so its compilation.

    Args:
        step: It gives the next state, the loss, and a dict of the values to log.
        inputs: The first `state`, the `train` part, and what is `fixed`.
        length: The usual number of steps.
        watch: A program of a finished `state` and a `batch`, and that batch, to score runs on the way.
    """

    def __init__(
        self,
        data: Data,
        cost: Cost,
        step: Traced,
        finish: Traced,
        inputs: dict[str, Output],
        length: int,
        watch: tuple[Program, Output] | None,
    ) -> None:
        self.data, self.finish, self.logged = data, finish, sorted(step.out[2])
        self.scorer = watch[0] if watch else None
        self.inputs = inputs | ({"batch": watch[1]} if watch else {})
        # A `finish` that only picks arrays out of the state needs no compilation.
        computes = finish.jaxpr.eqns or finish.consts or Literal in map(type, finish.jaxpr.outvars)
        self.finisher = None
        if computes or finish.reads("train"):
            self.finisher = Program("finish", data.reading(finish, inputs), data.hardware, cost, batched=True)
        self.loop: BlockLoop | OpenLoop
        helpers = []
        if data.hardware.is_accelerator:
            score, batch = (self._traced_score, watch[1].stored) if watch else (None, ())
            self.loop = BlockLoop(data, step, length, score, batch)
            helpers.append(self.loop.empty)
        elif split := worthwhile(data, step):
            self.loop = SharingLoop(data, step, split, cost)
            helpers.append(self.loop.common)
        else:
            self.loop = OpenLoop(data, step)
        self.train = Program(
            "train", self.loop.traced, data.hardware, cost, batched=True, shared=self.loop.shared
        )
        if isinstance(self.loop, SharingLoop):
            self.train.max_width = 1
        self.all = [self.train, *helpers, *filter(None, [self.finisher])]

    def finished(self, width: int, inputs: dict[str, PyTree]) -> PyTree:
        if self.finisher:
            return self.finisher(width, inputs)
        return self.finish.unflatten(self.finish.evaluate([], self.finish.select(inputs)))

    def _traced_score(self, **inputs: PyTree) -> jax.Array:
        assert self.scorer
        finish = self.finisher.traced if self.finisher else self.finish
        score = in_turns_if_large(self.scorer.traced, **inputs | {"state": finish(**inputs)})
        return score.astype(np.float32)


class Training(Stage):
    """Trains runs to the end and gives `{"state": the finished state, "curve": the loss by epoch}`.

    Its `"logs"` and `"first_non_finite"` are a run's `Log`, of the loss and then of each name in `logged`.
    Its `"checkpoints"` have an entry for each step in `checkpoints`: the validation score there, or with
    `keeps_snapshots` the finished state. Few runs are tested, and the others' states are then never scored.

    Args:
        total: The number of steps.
        is_watched: Whether it has checkpoints, if its programs can score.
    """

    trains = True

    def __init__(self, programs: TrainingPrograms, total: int, is_watched: bool) -> None:
        if total >= 2**31:
            raise InputError(f"{total:,} steps are past the limit of 2^31. Train for less.")
        data, finish = programs.data, programs.finish
        self.parts, self.total, self.per_epoch = programs, total, data.track._steps_per_epoch
        self.logged, self.logged_steps = programs.logged, logged_steps(total)
        self.epochs = -(-total // self.per_epoch)
        self.checkpoints = programs.loop.checkpoints(total) if is_watched and programs.scorer else []
        self._scores_in_call = isinstance(programs.loop, BlockLoop)
        is_small = len(self.checkpoints) * n_bytes(finish.out) <= _MOST_SNAPSHOT_BYTES
        self.keeps_snapshots = is_small and not self._scores_in_call
        calls_scorer = self.checkpoints and not self._scores_in_call
        scorers = [programs.scorer] if programs.scorer and calls_scorer else []
        super().__init__(data.store, [*programs.all, *scorers], programs.inputs)
        picked = "" if programs.finisher else str(finish.jaxpr)
        self.settings = (total, self.per_epoch, self.checkpoints, finish.paths, picked)
        self.out = {
            "state": finish.out,
            "curve": jax.ShapeDtypeStruct((self.epochs,), np.float32),
            "step_seconds": _SCALAR,
            "checkpoints": [finish.out if self.keeps_snapshots else _SCALAR] * len(self.checkpoints),
            "logs": jax.ShapeDtypeStruct((len(self.logged_steps), 1 + len(self.logged)), np.float32),
            "first_non_finite": jax.ShapeDtypeStruct((1 + len(self.logged),), np.int32),
        }

    def reads(self, *path: str) -> bool:
        return super().reads(*path) or self.parts.finish.reads(*path)

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], chunk: Chunk) -> PyTree:
        train, state = self.program, inputs.pop("state", None)
        train.require_memory(width)
        saved = Checkpoints(self.store.disk if self.pure else None, list(map(self.key, runs)))
        steps, state, losses, at_checkpoints, log = saved.resumed(self._first_point(width, state))
        start = int(steps[0])
        chunk.advance(len(runs) * start / self.total)
        # An accelerator's call makes its own data and scores. Other calls have to end for those.
        pauses = [] if self._scores_in_call else self.checkpoints
        is_fresh = self.parts.data.track.fresh_data and not self._scores_in_call
        epoch_ends = range(self.per_epoch, self.total, self.per_epoch) if is_fresh else ()
        seeds, advance, step_seconds = [run.seed for run in runs], None, np.inf
        is_live = np.arange(width) < len(runs)
        score = functools.partial(self._scores, len(runs), width, inputs)
        for stop in sorted({*pauses, *epoch_ends, self.total}):
            if stop < start or not is_live.any():
                continue
            while start < stop:
                chunk.check()
                if advance is None or start in epoch_ends:
                    fresh = self._fresh(start // self.per_epoch, runs, width, chunk) if is_fresh else {}
                    advance = self.parts.loop.driver(
                        train, width, seeds, inputs | fresh, self.total, self.checkpoints
                    )
                state, found, took, scores = advance(state, start, stop, is_live)
                at_checkpoints = [scores.get(index, entry) for index, entry in enumerate(at_checkpoints)]
                step_seconds = min(step_seconds, took / found.shape[1] / is_live.sum())
                log.add(self.logged_steps, start, found, is_live)
                taken = np.arange(start, start + found.shape[1])
                start += len(taken)
                with np.errstate(invalid="ignore"):
                    np.add.at(losses.T, taken // self.per_epoch, found[..., 0].T.astype(float))
                train.cost.add(training_calls=1)
                chunk.advance(len(runs) * len(taken) / self.total)
                saved.offer(Point(np.full(width, start), state, losses, at_checkpoints, log))
            if stop in pauses:
                index = pauses.index(stop)
                snapshot = self.parts.finished(width, {**inputs, "state": state})
                entry = snapshot if self.keeps_snapshots else score(snapshot)
                at_checkpoints[index:] = [entry] * len(at_checkpoints[index:])
                if index and np.isnan(losses[is_live]).any():
                    recent = at_checkpoints[index - 1 : index + 1]
                    scored = list(map(score, recent)) if self.keeps_snapshots else recent
                    stopped = is_live & _has_diverged(state, losses, scored)
                    losses[stopped, stop // self.per_epoch :] = np.nan
                    is_live &= ~stopped
        chunk.advance(len(runs) * (self.total - start) / self.total)
        finished = self.parts.finished(width, {**inputs, "state": state})
        saved.drop()
        train.cost.add(runs_trained=len(runs))
        lengths = np.minimum(self.per_epoch, self.total - self.per_epoch * np.arange(self.epochs))
        with np.errstate(over="ignore"):
            curve = (losses / lengths).astype(np.float32)
        seconds = np.full(width, step_seconds, np.float32)  # of the call that others disturbed least
        return {
            "state": finished,
            "curve": curve,
            "checkpoints": at_checkpoints,
            "step_seconds": seconds,
            "logs": log.values,
            "first_non_finite": log.first_non_finite,
        }

    def _first_point(self, width: int, state: PyTree) -> Point:
        at_checkpoints = jax.tree.map(lambda a: np.zeros((width, *a.shape), a.dtype), self.out["checkpoints"])
        log = Log.empty(width, *self.out["logs"].shape)
        return Point(np.zeros(width, int), state, np.zeros((width, self.epochs)), at_checkpoints, log)

    def _scores(self, n: int, width: int, inputs: dict[str, PyTree], finished: PyTree) -> np.ndarray:
        """The validation scores of the first `n` runs of a call, and 0 for those that only fill it."""
        scores = self.programs[-1].each(n, width, {**inputs, "state": finished})
        return np.pad(scores, (0, width - n)).astype(np.float32)

    def _fresh(self, epoch: int, runs: Sequence[Run], width: int, chunk: Chunk) -> dict[str, PyTree]:
        """A later epoch's examples. They are held no longer than that epoch lasts."""
        if not epoch:
            return {}
        return {"train": self.parts.data.epoch(epoch).stacked(runs, width, Chunk(chunk.stop))}


class Untrained(Stage):
    """The finished state of a run that takes no step. It compiles nothing of its own."""

    def __init__(self, training: Training) -> None:
        self._parts = training.parts
        super().__init__(training.store, training.programs, training.inputs, cheap=True)
        self.settings, self.out = ("untrained", *training.settings), self._parts.finish.out

    def reads(self, *path: str) -> bool:
        return self._parts.finish.reads(*path)

    def compute(self, width: int, runs: Sequence[Run], inputs: dict[str, PyTree], chunk: Chunk) -> PyTree:
        return self._parts.finished(width, inputs)


def _has_diverged(state: PyTree, losses: np.ndarray, scores: Sequence[np.ndarray]) -> np.ndarray:
    """For each run, whether it is past saving: NaN in these scores, in its loss, and in its state."""
    found = np.isnan(np.stack(scores)).all(0) & np.isnan(losses).any(1)
    if not found.any():
        return found
    leaves = [np.asarray(leaf).reshape(len(found), -1) for leaf in jax.tree.leaves(state)]
    return found & np.any([(leaf != leaf).any(1) for leaf in leaves], axis=0)
