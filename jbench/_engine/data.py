"""A track's data: generated once per seed, shared by both arms, and checked before anything trains."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench import losses
from jbench._engine import seeds
from jbench._engine.backend import Backend
from jbench._engine.program import Clock, Program
from jbench._engine.stages import SEED_KEYS, Job, Part, Run, Stage, Store
from jbench._engine.tracing import Traced, Tracing
from jbench._errors import InputError, whole_number
from jbench._recipe import Batch, Facts, PyTree
from jbench._track import Metric, Track, example_spec


class Data:
    """The stages that make a track's data, and what both arms of a comparison share.

    Attributes:
        base: The track's baseline, with facts read from this trace of the generator.
    """

    def __init__(self, track: Track, backend: Backend, tracing: Tracing, store: Store) -> None:
        self.track, self.backend, self.tracing, self.store = track, backend, tracing, store
        self.clock = Clock()
        self.batch_size = min(track.batch_size, track.n_train)
        self._stages: dict[str | None, Stage] = {}
        spec = example_spec(self.part("train").shapes)
        self.base = track.baseline.replace(_facts=Facts(lambda: spec, track._n_outputs))
        self.n_classes = self._n_classes(spec.y)
        self._stages[None].settings = (self.n_classes,)  # cached data was inspected for these classes only

    def part(self, name: str, extra: str | None = None) -> Part:
        """The training, validation or test part, of the main data or of an extra set."""
        if extra not in self._stages:
            self._stages[extra] = self._stage(extra)
        return Part(self._stages[extra], name)

    def constant_score(self, metric: Metric, prediction: PyTree) -> Stage | None:
        """The test score of always predicting the training mean, or the class frequencies."""
        train, test = self.part("train"), self.part("test", metric.on)
        target = train.shapes.y
        if not (metric.beats_constant and hasattr(prediction, "shape") and hasattr(target, "shape")):
            return None
        if not self.n_classes and prediction.shape[1:] != target.shape[1:]:
            return None

        def score(train: Batch, test: Batch, keys: dict[str, jax.Array]) -> dict[str, Any]:
            if self.n_classes:
                best = jnp.log(jax.nn.one_hot(train.y, self.n_classes).mean(0) + 1e-9)
            else:
                best = train.y.mean(0)

            def predict(x: PyTree) -> jax.Array:
                return jnp.broadcast_to(best, (len(jax.tree.leaves(x)[0]), *best.shape))

            return {"score": jnp.asarray(metric.fn(predict, test, keys["eval"]), float).reshape(())}

        try:
            program = self._program("constant", score, train=train.shapes, test=test.shapes)
        except Exception:  # the metric asks something of the model that a constant cannot give
            return None
        return Stage(self.store, [program], {"train": train, "test": test, "keys": SEED_KEYS})

    def _stage(self, extra: str | None) -> Stage:
        def generate(keys: dict[str, jax.Array]) -> dict[str, Batch]:
            parts = self.track._split(keys["data"], extra)
            return parts if extra is None else {"val": parts["val"], "test": parts["test"]}

        program = self._program("data", generate)
        if not program.traced.reads("keys"):
            raise self._ignores_key()
        inspect = functools.partial(self._inspect, extra, {})
        return Stage(self.store, [program], {"keys": SEED_KEYS}, cheap=True, inspect=inspect)

    def _program(self, name: str, fn: Any, **inputs: PyTree) -> Program:
        start = time.perf_counter()
        with self.tracing():
            traced = Traced(fn, keys=seeds.KEY_SHAPES, **inputs)
        self.clock.add(trace_s=time.perf_counter() - start)
        return Program(name, traced, self.backend, self.clock)

    def _n_classes(self, target: PyTree) -> int:
        """The number of classes if the target is a label, else 0."""
        if not (hasattr(target, "dtype") and jnp.issubdtype(target.dtype, jnp.integer)):
            return 0
        with self.tracing():
            n = 0 if self.base.loss is losses.mse else self.base.n_outputs
        return n if n > 1 and target.shape[-1:] != (n,) else 0

    def _inspect(
        self, extra: str | None, first: dict[str, Any], runs: Sequence[Run], values: list[PyTree]
    ) -> None:
        for run, parts in zip(runs, values, strict=True):
            where = f"Track {self.track.name!r}, seed {run.seed}" + (f", set {extra!r}" if extra else "")
            for part, batch in sorted(parts.items(), key=lambda item: item[0] != "train"):
                for path, leaf in jax.tree.leaves_with_path(batch):
                    if not np.isfinite(leaf).all():
                        raise InputError(
                            f"{where}: {part}{jax.tree_util.keystr(path)} holds NaN or infinity. "
                            "Fix the generator so that every value is finite."
                        )
                if (
                    extra is None
                    and self.n_classes
                    and not 0 <= batch.y.min() <= batch.y.max() < self.n_classes
                ):
                    raise InputError(
                        f"{where}: labels out of range. They run from {batch.y.min()} to {batch.y.max()}, "
                        f"and the baseline's {self.n_classes} logits cover 0 to {self.n_classes - 1}."
                    )
            seed, leaves = first.setdefault("seen", (run.seed, jax.tree.leaves(parts)))
            if seed != run.seed and all(map(np.array_equal, leaves, jax.tree.leaves(parts))):
                raise self._ignores_key()

    def _ignores_key(self) -> InputError:
        return InputError(
            f"The generator of track {self.track.name!r} ignores its key, so every seed would get the "
            "same data. Draw with jax.random from the key, or use Track.from_arrays for fixed data."
        )


def sample(track: Track, seed: int) -> tuple[Batch, Batch, Batch]:
    """See `Track.data`."""
    data = Data(track, Backend.detect(), Tracing("highest"), Store(None))
    [parts] = data.part("train").stage.get([Run(whole_number("seed", seed, low=0))], Job())
    return parts["train"], parts["val"], parts["test"]
