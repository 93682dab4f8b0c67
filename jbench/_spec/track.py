"""A task to test ideas on: its data, its baseline and its metrics."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jbench._data import arrays, keys, order, table_files, tables, text
from jbench._data.batch import Batch, Masked, PyTree, example_spec, take, target_of
from jbench._data.rows import Dataset, Rows, Subset
from jbench._jaxpr.tracing import fresh_traces
from jbench._models.transformer import CausalTransformer
from jbench._spec import losses, standard_training
from jbench._spec.dataset_baseline import track_fields
from jbench._spec.forward import prediction_shape
from jbench._spec.grid import starting_lrs
from jbench._spec.learner import Learner, Shapes
from jbench._spec.metrics import Metric, accuracy, as_metric, cross_entropy, mse
from jbench._spec.origin import Origin
from jbench._spec.recipe import Recipe
from jbench._stats.rows import SharedRows
from jbench._support.encoding import encodable
from jbench._support.errors import InputError, blame, is_number, replaced, whole_number
from jbench._support.names import name_of, track_label
from jbench._support.text import plain
from jbench._support.tracebacks import users_frames

Generator = Callable[[jax.Array, int], tuple[PyTree, PyTree]]
MAX_EPOCHS = 1_000_000
_FIRST_SEED = keys.number(0)
_OUTDATES: dict[str, dict[str, Any]] = {  # a changed field -> the fields that no longer hold
    "epochs": {"steps": None},
    "baseline": {"version": None},
    "name": {"version": None, "arguments": {}},
    "generate": {"version": None, "arguments": {}, "floors": {}, "columns": {}, "fresh_data": False},
    "n_train": {"fresh_data": False},
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Track:
    """A task: a pure data generator, a baseline recipe, metrics and a training budget.

    Attributes:
        name: Its name in reports and in the registry.
        generate: `generate(key, n)` returns `(x, y)` with `n` examples. It is called once per seed
            and cut into train, validation and test, so what it draws once is shared by all three.
        baseline: What both arms start from: a `Recipe`, a bare model, or a `Learner`.
        metrics: The first decides the verdict; the others are reported beside it.
        n_train, n_val, n_test: The sizes of the three parts.
        epochs, batch_size: The training budget, the same for both arms.
        lrs: The learning rates tuning starts from.
        domain: The field it belongs to, in a word or two.
        structure: What in it an idea can exploit, in a line.
        extra_tests: Generators of held-out sets of another shape, by name; see `Metric.on`. Each
            gets the same key as `generate`.
        steps: The budget in steps, in place of `epochs`.
        fresh_data: Every epoch has new training examples: `generate(key, n, epoch)` then draws the task
            from `key` alone, and the examples from both. Changing `n_train` switches this off.
        floors: The best score that any model can expect, by the name of the metric.
        scale_targets: Train on standardised targets. Predictions and scores stay in the data's units.
        causal: The prediction at a position may use the input up to that position only. It is tested.
        columns: For a table, what was done with each column.
        version: Which version of the task this is, if it has several.
        arguments: Those that `get_track` was given, such as its difficulty.

    Example:
        >>> def generate(key, n):
        ...     x = jax.random.normal(key, (n, 2))
        ...     return x, x[:, :1] * x[:, 1:]
        >>> track = jbench.Track(name="product", generate=generate, baseline=jbench.models.MLP(1))
    """

    name: str
    generate: Generator
    baseline: Any
    metrics: Sequence[Metric] = (mse,)
    n_train: int = 2000
    n_val: int = 500
    n_test: int = 500
    epochs: int = 12
    batch_size: int = 128
    lrs: Sequence[float] = (0.001, 0.003, 0.01)
    domain: str = ""
    structure: str = ""
    extra_tests: Mapping[str, Generator] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    steps: int | None = None
    fresh_data: bool = False
    floors: Mapping[str, float] = dataclasses.field(default_factory=dict)
    scale_targets: bool = False
    causal: bool = False
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    version: int | None = None
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    _origin: Origin | None = None

    def __post_init__(self) -> None:
        put = functools.partial(object.__setattr__, self)
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"A track's name must be non-empty text; got {self.name!r}.")
        if not all(map(callable, (self.generate, *self.extra_tests.values()))):
            raise InputError("generate, and each of extra_tests, must be a function (key, n) -> (x, y).")
        for field in ("n_train", "n_val", "n_test", "batch_size"):
            put(field, whole_number(field, getattr(self, field)))
        if self.steps is not None:
            put("steps", whole_number("steps", self.steps))
            put("epochs", -(-(self.steps or 0) // self._steps_per_epoch))
        put("epochs", whole_number("epochs", self.epochs, high=MAX_EPOCHS))
        put("lrs", tuple(dict.fromkeys(map(float, starting_lrs(self.lrs)))))
        put("metrics", self._checked_metrics())
        if not isinstance(self.floors, Mapping) or not all(map(is_number, self.floors.values())):
            raise InputError(f"floors must be a dict such as {{'mse': 0.01}}; got {self.floors!r}.")
        put("floors", {name: float(f"{floor:.12g}") for name, floor in self.floors.items()})
        baseline = self.baseline if isinstance(self.baseline, Recipe | Learner) else Recipe(self.baseline)
        put("baseline", baseline._as_baseline(Shapes(self._spec, self._n_outputs)))

    def replace(self, **changes: Any) -> Track:
        """A copy with some fields changed.

        Example:
            >>> small = jbench.get_track("dynamics").replace(n_train=256)
        """
        if changes.get("steps") is not None and "epochs" in changes:
            raise InputError("Give the budget as epochs or as steps, not both.")
        if self._origin and "_origin" not in changes:
            changes["_origin"] = self._origin._replace(changes=[*self._origin.changes, dict(changes)])
        for name in changes.keys() & _OUTDATES.keys():
            changes = _OUTDATES[name] | changes
        return replaced(self, changes)

    def strengthened(self, steps: int = standard_training.STEPS) -> Track:
        """A copy whose baseline is trained with care, for at least this many steps.

        It gets warm-up and linear decay, clipping at 1 and Adam with b2 = 0.95, unless its recipe has its
        own. It gets no weight decay.

        Example:
            >>> track = jbench.Track(name="mine", generate=generate, baseline=model).strengthened()
        """
        if isinstance(self.baseline, Learner):
            raise InputError("A Learner is its own training, so it cannot be strengthened. Give it steps=.")
        longer = whole_number("steps", steps) > self._total_steps
        changes: dict[str, Any] = {"epochs": -(-steps // self._steps_per_epoch)} if longer else {}
        lrs = (
            standard_training.LRS
            if self.lrs == Track.lrs and self.baseline.optimizer is optax.adam
            else self.lrs
        )
        return self.replace(baseline=standard_training.strengthened(self.baseline), lrs=lrs, **changes)

    @users_frames()
    def data(self, seed: int = 0) -> tuple[Batch, Batch, Batch]:
        """A seed's training, validation and test sets, as NumPy arrays. Fresh data is the first epoch's.

        Example:
            >>> train, val, test = jbench.get_track("dynamics").data(seed=0)
        """
        return self._data(whole_number("seed", seed, low=0), 0)

    def init_key(self, seed: int = 0) -> jax.Array:
        """The key that initialises the models of a seed."""
        return keys.key(seed, "init")

    def batches(self, seed: int = 0) -> Iterator[tuple[jax.Array, Batch]]:
        """The dropout key and the batch of each training step of a seed, for a loop of your own.

        Example:
            >>> for key, batch in jbench.get_track("tabular").batches(seed=0):
            ...     print(batch.x.shape)
        """
        train, key = self.data(seed)[0], keys.key(seed, "model")
        batches = order.Order(seed, self.n_train, min(self.batch_size, self.n_train))
        for step in range(self._total_steps):
            epoch, place = divmod(step, self._steps_per_epoch)
            if self.fresh_data and epoch and not place:
                train = self._data(seed, epoch)[0]
            [rows] = batches.rows(step, 1)
            yield jax.random.fold_in(key, step), take(train, rows)

    @staticmethod
    @users_frames()
    def from_arrays(
        x: Any,
        y: Any,
        *,
        model: Any = None,
        task: str | None = None,
        x_test: Any = None,
        y_test: Any = None,
        standardize: bool = False,
        groups: Any = None,
        time: Any = None,
        weights: Any = None,
        gap: int = 0,
        positive: Any = None,
        stratify: bool = True,
        name: str = "arrays",
        **fields: Any,
    ) -> Track:
        """A track from your own data. Each seed is tested on its own fold, and splits the rest afresh.

        Args:
            x: An array, a list, a pandas object, or a dict of these.
            y: The targets. Class labels may be any integers, or text, which is read as `from_table` does.
            model: The baseline's model, by default an MLP on the flattened inputs. It is trained as
                `strengthened` says. A `Recipe` is trained as it stands.
            task: `"regression"`, `"classification"` or `"multilabel"`. It is inferred unless `y` holds
                integers.
            x_test, y_test: A fixed test set, the same for every seed.
            standardize: Scale floating-point inputs by the mean and deviation of the training part.
            groups: Each row's subject, site or the like. No group is on both sides of a split.
            time: Each row's time, as a number or a date. Only the past is trained on.
            weights: Each row's weight, in the loss and in the metrics.
            gap: With `time`, the rows to leave out between the parts, for a target that looks ahead.
            positive: Of two classes, the one that `average_precision` looks for; by default the one sorted
                last.
            stratify: Give each part the classes in proportion.
            name: The track's name.
            **fields: Other `Track` fields, such as `epochs`, `n_val` or `metrics`.

        Example:
            >>> track = jbench.Track.from_arrays(frame[["a", "b"]], frame["label"], standardize=True)
        """
        options = arrays.DataOptions(task, groups, time, weights, gap, positive, stratify)
        dataset = arrays.from_arrays(
            Batch(x, y), Batch(x_test, y_test), standardize, options, {"name": name, **fields}
        )
        return _of_data(dataset, model)

    @staticmethod
    @users_frames()
    def from_table(
        source: Any,
        target: str | Sequence[str],
        *,
        groups: str | None = None,
        time: str | None = None,
        drop: str | Sequence[str] = (),
        model: Any = None,
        task: str | None = None,
        csv: Mapping[str, Any] | None = None,
        weights: str | None = None,
        gap: int = 0,
        positive: Any = None,
        categories: str | Sequence[str] = (),
        missing: Sequence[Any] | None = None,
        sheet: str | None = None,
        **fields: Any,
    ) -> Track:
        """A track from a table. Printing it shows what was done with each column.

        Categories are one-hot, dates become a trend and cycles, and missing numbers are filled and flagged.
        All is fitted on each seed's training rows. Whatever is left out, or may be misread, is warned of.

        Args:
            source: A data frame, a dict of columns, or the path of a CSV, Parquet or Excel file.
            target: The column to predict, or a list of several numbers or labels.
            groups, time, weights, drop: Names of columns; see `from_arrays`, also for `gap` and `positive`.
            categories: Columns of codes, such as postcodes, whose numbers are no amounts.
            missing: The words and numbers that mean a gap. By default they are `NA`, `?` and the like in a
                file, and none in a data frame.
            sheet: Of a workbook; by default its first.
            task: By default text, and whole numbers that count a few classes, are classified.
            csv: Options of DuckDB's `read_csv`, such as `{"decimal_separator": ","}`.

        Example:
            >>> track = jbench.Track.from_table("visits.csv", target="outcome", groups="patient")
        """
        options = arrays.DataOptions(task, groups, time, weights, gap, positive)
        reading = {"csv": csv, "categories": tables.names(categories), "missing": missing, "sheet": sheet}
        table = table_files.read(source, **reading)  # type: ignore[arg-type]
        dataset = tables.from_table(
            table, target, drop, options, {"name": table_files.name_of_table(source), **fields}
        )
        track = _of_data(dataset, model)
        if not isinstance(source, str | os.PathLike):
            return track
        given = {"target": target, "drop": drop, "model": model, **options._asdict(), **reading, **fields}
        del given["stratify"]
        return track.replace(_origin=Origin("from_table", Path(source).expanduser().absolute(), given))

    @staticmethod
    @users_frames()
    def from_text(
        path: Any, *, context: int = 32, model: Any = None, dtype: str | None = None, **fields: Any
    ) -> Track:
        """Predicting the next token of a text, in nats a token, on stretches held out from it.

        Args:
            path: A text file, whose tokens are its characters. Or token ids: an array, or a `.npy` or `.bin`
                file.
            context: The tokens in one example.
            model: By default a `CausalTransformer` of two blocks. `track.generate.classes` is the vocabulary.
            dtype: How a `.bin` file stores each id, such as `"uint16"`, unless it has llm.c's header.

        Example:
            >>> track = jbench.Track.from_text("novel.txt")
        """
        dataset = text.from_text(path, context, dtype, {"metrics": (cross_entropy, accuracy), **fields})
        n_tokens = len(dataset.rows.classes)
        track = _of_data(dataset, CausalTransformer(n_tokens, n_tokens, depth=2) if model is None else model)
        if not isinstance(path, str | os.PathLike):
            return track
        options = {"context": context, "model": model, "dtype": dtype, **fields}
        return track.replace(_origin=Origin("from_text", Path(path).expanduser().absolute(), options))

    @property
    def _reference(self) -> str:
        """Its name with its version and its arguments, as `get_track` reads it."""
        return track_label(self.name, self.version, self.arguments)

    @property
    def _steps_per_epoch(self) -> int:
        return -(-self.n_train // self.batch_size)

    @property
    def _total_steps(self) -> int:
        return self.steps or self.epochs * self._steps_per_epoch

    def _data(self, seed: int, epoch: int) -> tuple[Batch, Batch, Batch]:
        key = keys.key(seed, "data")
        split = functools.partial(self._split, seed=keys.number(seed), epoch=epoch)
        with fresh_traces()():
            traced, shapes = jax.make_jaxpr(split, return_shape=True)(key)
        # The arrays that the generator closes over go in as arguments: as constants they compile slowly.
        leaves = jax.jit(functools.partial(jax.core.eval_jaxpr, traced.jaxpr))(traced.consts, key)
        parts = jax.tree.unflatten(jax.tree.structure(shapes), map(np.array, leaves))
        return parts["train"], parts["val"], parts["test"]

    def _split(
        self, key: jax.Array, extra: str | None = None, seed: Any = _FIRST_SEED, epoch: Any = 0
    ) -> dict[str, Batch]:
        """One seed's data. An extra set is cut in the same places, so it shares no row with training."""
        generate = self.generate if extra is None else self.extra_tests[extra]
        if isinstance(generate, Rows) and extra is None:
            return {part: generate.take(subset) for part, subset in self._subsets(key, seed).items()}
        first, second = self.n_train, self.n_train + self.n_val
        n = second + self.n_test
        with blame("track", generate, place=f"the generator of track {self.name!r}"):
            drawn = cast(Any, generate)(key, n, epoch) if self.fresh_data and not extra else generate(key, n)
            if not isinstance(drawn, tuple | list) or len(drawn) != 2:
                raise InputError(f"it must return a pair (x, y); got a {type(drawn).__name__}.")
            whole = jax.tree.map(jnp.asarray, Batch(*drawn))
            if isinstance(whole.y, Masked):
                jax.eval_shape(whole.y.mean, whole.y.target)
            for path, leaf in jax.tree.leaves_with_path(whole):
                if leaf.shape[:1] != (n,):
                    raise InputError(
                        f"asked for {n} examples, it gave {jax.tree_util.keystr(path)[1:]} of shape "
                        f"{leaf.shape}. The first axis of every array must have length n."
                    )
        cuts = {"train": slice(first), "val": slice(first, second), "test": slice(second, None)}
        return {part: take(whole, cut) for part, cut in cuts.items()}

    def _subsets(self, key: jax.Array, seed: Any) -> dict[str, Subset]:
        """On one finite data set, the rows of each part."""
        with blame("track", place=f"the generator of track {self.name!r}"):
            return cast(Rows, self.generate).split(key, seed, self.n_train, self.n_val, self.n_test)

    def _shared_rows(self, seeds: Sequence[int]) -> SharedRows | None:
        """How these seeds share test rows, if the track is one finite data set."""
        return self.generate.shared_by(seeds, self.n_test) if isinstance(self.generate, Rows) else None

    def _spec(self) -> Batch:
        return example_spec(jax.eval_shape(lambda: self._split(jax.random.key(0)))["train"])

    def _n_outputs(self, spec: Batch) -> int:
        targets = jax.tree.leaves(target_of(spec.y))
        if targets and not any(jnp.issubdtype(y.dtype, jnp.integer) for y in targets):
            return sum(y.shape[-1] if y.shape else 1 for y in targets)
        return (self._predicted(spec) or (1,))[-1]

    def _predicted(self, spec: Batch) -> tuple[int, ...]:
        recipe = self.baseline.replace(_shapes=Shapes(lambda: spec))
        return jax.tree.leaves(prediction_shape(recipe, self.n_train))[0].shape[1:]

    def _n_classes(self, spec: Batch) -> int:
        """The number of classes if the target is a label, else 0. Integers shaped as the logits are none."""
        target = target_of(spec.y)
        is_whole = hasattr(target, "dtype") and jnp.issubdtype(target.dtype, jnp.integer)
        if not is_whole or getattr(self.baseline, "loss", None) is losses.mse:
            return 0
        shape = self._predicted(spec)
        return shape[-1] if shape and shape[-1] > 1 and shape != target.shape else 0

    def _checked_metrics(self) -> tuple[Metric, ...]:
        metrics = tuple(
            map(as_metric, self.metrics if isinstance(self.metrics, list | tuple) else [self.metrics])
        )
        if not metrics:
            raise InputError("metrics must be a list of one or more jbench.Metric; got none.")
        if len({metric.name for metric in metrics}) < len(metrics):
            raise InputError(f"Metric names must differ; got {[metric.name for metric in metrics]}.")
        for metric in metrics:
            if metric.on is not None and metric.on not in self.extra_tests:
                raise InputError(f"Metric {metric.name!r} is on {metric.on!r}: add that to extra_tests.")
        return metrics

    def __repr__(self) -> str:
        budget = f"steps={self.steps}" if self.steps else f"epochs={self.epochs}"
        lines = [
            f"Track({self._reference!r}, baseline={name_of(getattr(self.baseline, 'model', self.baseline))}, "
            f"metrics={[metric.name for metric in self.metrics]}, "
            f"n={self.n_train}/{self.n_val}/{self.n_test}, {budget}, batch_size={self.batch_size})"
        ]
        if isinstance(self.generate, Rows):
            lines.append(self.structure)
        lines += [f"{name!r}: {done}" for name, done in self.columns.items()]
        return encodable("\n  ".join(map(plain, lines)))


def _of_data(dataset: Dataset, model: Any) -> Track:
    """A `Recipe` or a `Learner` is trained as it stands, and a budget that was given is kept."""
    fields = track_fields(dataset, model)
    track = Track(fields.pop("name"), fields.pop("generate"), fields.pop("baseline")).replace(**fields)
    if isinstance(model, Recipe | Learner):
        return track
    track = track.strengthened(1 if fields.keys() & {"epochs", "steps"} else standard_training.STEPS)
    can_memorise = track._total_steps >= standard_training.MANY_EPOCHS * track._steps_per_epoch
    return track.replace(lrs=standard_training.WIDE_LRS) if can_memorise and "lrs" not in fields else track
