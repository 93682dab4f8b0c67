"""A task to test ideas on: its data, its baseline and its metrics."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jbench._errors import InputError, blame, is_number, one_of, suggest, whole_number
from jbench._recipe import Batch, Facts, PyTree, Recipe, name_of

Generator = Callable[[jax.Array, int], tuple[PyTree, PyTree]]
MAX_EPOCHS = 1_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Metric:
    """A score of a trained model.

    Args:
        name: Its name in reports and in `compare(metric=...)`.
        fn: `fn(predict, batch, key)`, a scalar.
        direction: `"lower"` or `"higher"`, whichever is better.
        on: The name of one of the track's `extra_tests`, to be scored on that set.
        beats_constant: Whether a working model must beat a constant prediction. Set it to False for
            a metric that a constant satisfies, such as a symmetry error.

    Example:
        >>> jbench.Metric("mae", lambda predict, batch, key: abs(predict(batch.x) - batch.y).mean())
    """

    name: str
    fn: Callable[[Callable[[PyTree], PyTree], Batch, jax.Array], Any] = dataclasses.field(repr=False)
    direction: str = "lower"
    _: dataclasses.KW_ONLY
    on: str | None = None
    beats_constant: bool = dataclasses.field(default=True, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.fn):
            raise InputError("A metric takes a name and a function: Metric('name', fn).")
        one_of("direction", self.direction, ("lower", "higher"))


def _default_metrics() -> tuple[Metric, ...]:
    from jbench.metrics import mse

    return (mse,)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Track:
    """A task: a pure data generator, a baseline recipe, metrics and a training budget.

    Attributes:
        name: Its name in reports and in the registry.
        generate: `generate(key, n)` returns `(x, y)` with `n` examples. It is called once per seed
            and cut into train, validation and test, so what it draws once is shared by all three.
        baseline: The `Recipe` both arms start from, or a bare model.
        metrics: The first decides the verdict; the others are reported beside it.
        n_train, n_val, n_test: The sizes of the three parts.
        epochs, batch_size: The training budget, the same for both arms.
        lrs: The learning rates tuning starts from.
        domain: The field it belongs to, in a word or two.
        structure: What in it an idea can exploit, in a line.
        extra_tests: Generators of held-out sets of another shape, by name; see `Metric.on`. Each
            gets the same key as `generate`.

    Example:
        >>> def generate(key, n):
        ...     x = jax.random.normal(key, (n, 2))
        ...     return x, x[:, :1] * x[:, 1:]
        >>> track = jbench.Track(name="product", generate=generate, baseline=jbench.models.MLP(1))
    """

    name: str
    generate: Generator
    baseline: Recipe
    metrics: Sequence[Metric] = dataclasses.field(default_factory=_default_metrics)
    n_train: int = 2000
    n_val: int = 500
    n_test: int = 500
    epochs: int = 12
    batch_size: int = 128
    lrs: Sequence[float] = (0.001, 0.003, 0.01)
    domain: str = ""
    structure: str = ""
    extra_tests: Mapping[str, Generator] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        put = functools.partial(object.__setattr__, self)
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"A track's name must be non-empty text; got {self.name!r}.")
        if not all(map(callable, (self.generate, *self.extra_tests.values()))):
            raise InputError("generate, and each of extra_tests, must be a function (key, n) -> (x, y).")
        for field in ("n_train", "n_val", "n_test", "batch_size"):
            put(field, whole_number(field, getattr(self, field)))
        put("epochs", whole_number("epochs", self.epochs, high=MAX_EPOCHS))
        lrs = [self.lrs] if is_number(self.lrs) else list(self.lrs)
        if not lrs or not all(is_number(lr) and 0 < lr < math.inf for lr in lrs):  # type: ignore[operator]
            raise InputError(f"lrs must be one or more positive numbers; got {self.lrs!r}.")
        put("lrs", tuple(dict.fromkeys(map(float, lrs))))  # type: ignore[arg-type]
        put("metrics", self._checked_metrics())
        recipe = self.baseline if isinstance(self.baseline, Recipe) else Recipe(self.baseline)
        put("baseline", recipe.replace(_facts=Facts(self._spec, self._n_outputs)))

    def replace(self, **changes: Any) -> Track:
        """A copy with some fields changed.

        Example:
            >>> small = jbench.get_track("dynamics").replace(n_train=256)
        """
        fields = [field.name for field in dataclasses.fields(self)]
        for name in changes.keys() - set(fields):
            raise InputError(f"A Track has no field {name!r}. {suggest(name, fields)}")
        return dataclasses.replace(self, **changes)

    def data(self, seed: int = 0) -> tuple[Batch, Batch, Batch]:
        """The training, validation and test sets that a seed gets, as NumPy arrays.

        Example:
            >>> train, val, test = jbench.get_track("dynamics").data(seed=0)
        """
        from jbench._engine.data import sample

        return sample(self, seed)

    @staticmethod
    def from_arrays(
        x: Any,
        y: Any,
        *,
        model: Any = None,
        task: str | None = None,
        x_test: Any = None,
        y_test: Any = None,
        standardize: bool = False,
        name: str = "arrays",
        **fields: Any,
    ) -> Track:
        """A track from your own data. Each seed gets a fresh, disjoint split of the rows.

        Args:
            x: An array, a list, a pandas object, or a dict of these.
            y: The targets. Class labels may be strings or any integers.
            model: The baseline model or `Recipe`. The default is an MLP on the flattened inputs.
            task: `"regression"` or `"classification"`. It is inferred unless `y` holds integers.
            x_test, y_test: A fixed test set, the same for every seed.
            standardize: Scale floating-point inputs by the mean and deviation of the training part.
            name: The track's name.
            **fields: Other `Track` fields, such as `epochs`, `n_val` or `metrics`.

        Example:
            >>> track = jbench.Track.from_arrays(frame[["a", "b"]], frame["label"], standardize=True)
        """
        from jbench._arrays import track_from_arrays

        return track_from_arrays(x, y, model, task, x_test, y_test, standardize, name, fields)

    def _split(self, key: jax.Array, extra: str | None = None) -> dict[str, Batch]:
        """One seed's data. An extra set is cut in the same places, so it shares no row with training."""
        generate = self.generate if extra is None else self.extra_tests[extra]
        first, second = self.n_train, self.n_train + self.n_val
        n = second + self.n_test
        with blame(f"the generator of track {self.name!r}"):
            split = getattr(generate, "_split", None)
            drawn = generate(key, n) if split is None else split(key, self.n_train, self.n_val, self.n_test)
            if not isinstance(drawn, tuple | list) or len(drawn) != 2:
                raise InputError(f"it must return a pair (x, y); got a {type(drawn).__name__}.")
            whole = jax.tree.map(jnp.asarray, Batch(*drawn))
            for path, leaf in jax.tree.leaves_with_path(whole):
                if leaf.shape[:1] != (n,):
                    raise InputError(
                        f"asked for {n} examples, it gave {jax.tree_util.keystr(path)[1:]} of shape "
                        f"{leaf.shape}. The first axis of every array must have length n."
                    )
        cuts = {"train": slice(first), "val": slice(first, second), "test": slice(second, None)}
        return {part: jax.tree.map(lambda a, cut=cut: a[cut], whole) for part, cut in cuts.items()}

    def _spec(self) -> Batch:
        return example_spec(jax.eval_shape(lambda: self._split(jax.random.key(0)))["train"])

    def _n_outputs(self, spec: Batch) -> int:
        targets = jax.tree.leaves(spec.y)
        if targets and not any(jnp.issubdtype(y.dtype, jnp.integer) for y in targets):
            return sum(y.shape[-1] if y.shape else 1 for y in targets)
        from jbench._engine.nets import prediction_shape

        with blame(f"the baseline model of track {self.name!r}"):
            shape = jax.tree.leaves(prediction_shape(self.baseline, spec, self.n_train))[0].shape
        return shape[-1] if len(shape) > 1 else 1

    def _checked_metrics(self) -> tuple[Metric, ...]:
        metrics = tuple(self.metrics) if isinstance(self.metrics, list | tuple) else (self.metrics,)
        if not metrics or not all(isinstance(metric, Metric) for metric in metrics):
            raise InputError(f"metrics must be a list of one or more jbench.Metric; got {self.metrics!r}.")
        if len({metric.name for metric in metrics}) < len(metrics):
            raise InputError(f"Metric names must differ; got {[metric.name for metric in metrics]}.")
        for metric in metrics:
            if metric.on is not None and metric.on not in self.extra_tests:
                raise InputError(f"Metric {metric.name!r} is on {metric.on!r}: add that to extra_tests.")
        return metrics

    def __repr__(self) -> str:
        return (
            f"Track({self.name!r}, baseline={name_of(self.baseline.model)}, "
            f"metrics={[metric.name for metric in self.metrics]}, "
            f"n={self.n_train}/{self.n_val}/{self.n_test}, epochs={self.epochs}, "
            f"batch_size={self.batch_size})"
        )


def example_spec(batch: Batch) -> Batch:
    """The shapes of one example of `batch`."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), batch)
