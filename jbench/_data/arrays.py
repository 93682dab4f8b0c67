"""`Track.from_arrays`: a track over one finite data set."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from jbench._data import copies, folds, inputs, labels
from jbench._data.batch import Batch, Masked, PyTree, example_spec, n_rows, target_of, with_target
from jbench._data.folds import Folds
from jbench._data.rows import Dataset, Encoding, Rows, moments, standardized
from jbench._data.spelling import plain_spelling
from jbench._stats.rows import MIN_FOLDS
from jbench._support.errors import InputError, one_of, suggest, warn, whole_number

MIN_ROWS = 20
HELD_OUT = 0.15  # the default share of the rows for validation


@dataclasses.dataclass(frozen=True)
class _Standardizer:
    rounding: PyTree

    def fit(self, train: PyTree) -> PyTree:
        return jax.tree.map(moments, train, self.rounding)

    def __call__(self, fitted: PyTree, x: PyTree) -> PyTree:
        return jax.tree.map(standardized, fitted, x)


class DataOptions(NamedTuple):
    """What the user says of the rows; see `Track.from_arrays`. `groups`, `time` and `weights` are by row."""

    task: str | None = None
    groups: Any = None
    time: Any = None
    weights: Any = None
    gap: int = 0
    positive: Any = None
    stratify: bool = True


def from_arrays(
    given: Batch, test: Batch, standardize: bool, options: DataOptions, fields: dict[str, Any]
) -> Dataset:
    if (test.x is None) != (test.y is None):
        raise InputError("Give x_test and y_test together, or neither.")
    by_row = {"groups": options.groups, "time": options.time, "weights": options.weights}
    parts = [inputs.read(*given, "x", "y", **by_row)]
    if test.x is not None and any(value is not None for value in by_row.values()):
        raise InputError(
            "With groups, time or weights, jbench chooses the test rows. Put x_test's rows into x."
        )
    if test.x is not None:
        x_test, y_test = map(inputs.same_columns, given, test)
        parts.append(_conformed(parts[0], inputs.read(x_test, y_test, "x_test", "y_test")))
    parts = _with_text_labels_read(parts, given.y, options.task)
    if options.groups is not None and labels.is_text(groups := inputs.array(options.groups, "groups")):
        options = options._replace(groups=labels.in_one_spelling("groups", options.groups, groups))
    encode = _Standardizer(jax.tree.map(inputs.rounding, parts[0].x)) if standardize else None
    remedy = "Pass standardize=True, subtract an offset, or drop it."

    def prepared(a: np.ndarray, reference: np.ndarray) -> np.ndarray:
        # Small integers in a dict are tokens; alone they are features.
        is_token = isinstance(parts[0].x, dict) and reference.dtype == np.int32
        if is_token or not standardize:
            return inputs.stored(a, "x", remedy)
        # Less a typical row, before float32 can lose the differences under a large offset. Standardising
        # removes any shift, so nothing about that row reaches a model.
        return inputs.less(a, inputs.typical(reference))

    ready = [part._replace(x=jax.tree.map(prepared, part.x, parts[0].x)) for part in parts]
    return dataset(ready, encode, options, fields)


def _with_text_labels_read(parts: list[Batch], given: Any, task: str | None) -> list[Batch]:
    """As a table's target is read. The labels of all parts are spelled alike."""
    targets = [target_of(part.y) for part in parts]
    if not all(map(labels.is_text, targets)):
        return parts
    text = np.concatenate(targets).astype(str)
    counted = np.ones(text.shape, bool)
    if isinstance(parts[0].y, Masked):
        counted = np.concatenate([part.y.mask for part in parts]) != 0
    text[counted] = labels.in_one_spelling("y", target_of(given), text[counted])
    if task is None:
        labels.require_no_numbers("y", target_of(given), text[counted])
        labels.require_classes("y", text[counted])
    by_part = zip(parts, np.split(text, [len(targets[0])]), strict=False)
    return [part._replace(y=with_target(part.y, target)) for part, target in by_part]


def dataset(
    parts: list[Batch], encode: Encoding | None, options: DataOptions, fields: dict[str, Any]
) -> Dataset:
    """From the rows and perhaps a fixed test set, with inputs that are ready for `encode`."""
    if options.weights is not None:
        parts = [_weighted(parts[0], options.weights)]
    is_by_position = isinstance(parts[0].y, Masked) and parts[0].y.mask.ndim > 1
    first = target_of(parts[0].y)
    task, classes = _task(first.ravel() if is_by_position else first, options.task), ()
    if task == "classification":
        classes, parts = _encode(parts, options.positive)
    parts = [_typed(part, task) for part in parts]
    x = jax.eval_shape(lambda x: encode(encode.fit(x), x), parts[0].x) if encode else parts[0].x
    rows = jax.tree.map(lambda *both: np.concatenate(both), *parts)
    for array in jax.tree.leaves(rows):
        array.flags.writeable = False  # so that a result can keep the rows without copying them
    target, n_fixed = target_of(rows.y), sum(map(n_rows, parts[1:]))
    strata = target if classes and target.ndim == 1 and options.stratify else None
    split, note_on_copies = _split(rows, n_fixed, strata, options)
    if strata is not None and not n_fixed:
        _warn_of_rare_classes(classes, strata)
    source = Rows(rows, n_fixed, encode, classes, split, task, strata)
    sizes = _sizes(source, fields)
    defaults: dict[str, Any] = {
        "batch_size": min(128, max(8, sizes["n_train"] // 8)),
        "domain": task,
        "structure": f"one data set of {source.n_rows:,} rows"
        + (f", split by {split.unit}" if split else "")
        + note_on_copies,
    }
    return Dataset(source, example_spec(Batch(x, parts[0].y)), defaults | fields | sizes)


def _split(
    rows: Batch, n_fixed: int, strata: np.ndarray | None, options: DataOptions
) -> tuple[Folds | None, str]:
    """The folds, which keep a row's copies together, and a note about those for the track's description."""
    n, groups, gap = n_rows(rows), options.groups, whole_number("gap", options.gap, low=0)
    original = copies.originals(rows) if options.time is None else None
    if original is None:
        return folds.of(n, groups, options.time, strata, gap), ""
    if n_fixed:
        if seen := np.isin(original[-n_fixed:], original[:-n_fixed]).sum():
            warn(
                f"{seen:,} test rows are copies or near copies of training rows, which favours a model that "
                "memorises. Drop them."
            )
            return None, f"; {seen:,} test rows are copies of training rows"
        return None, ""
    if (count := n - original.max() - 1) == 1:
        message = "1 row is a copy of another, and stays in the same fold"
    else:
        message = f"{count:,} rows are copies or near copies of others, and stay in the same fold"
    warn(f"{message}.")
    joined = original if groups is None else copies.joined(folds.ranks(groups, "groups", n), original)
    return folds.of(n, joined, None, strata, gap), f"; {message}"


def _warn_of_rare_classes(classes: tuple[Any, ...], codes: np.ndarray) -> None:
    rare = [
        f"{name!r} has {n}" for name, n in zip(classes, np.bincount(codes), strict=False) if n < MIN_FOLDS
    ]
    if rare:
        warn(
            f"A class needs {MIN_FOLDS} rows to be in each test fold, and {', '.join(rare[:5])}. A metric "
            "such as auroc is undefined on the other folds. Merge rare classes, or drop their rows."
        )


def _weighted(part: Batch, weights: Any) -> Batch:
    found = inputs.numbers(inputs.array(weights, "weights"), "weights", as_float=True)
    if isinstance(part.y, Masked) or found.shape != (n_rows(part),):
        raise InputError(
            "weights must have one number for each row. With Masked targets, put them in the mask."
        )
    return part._replace(y=Masked(part.y, found))


def _typed(part: Batch, task: str) -> Batch:
    """In the types that JAX will give it. Multi-label targets are boolean."""
    y, target = part.y, target_of(part.y)
    if task == "regression":
        target = inputs.stored(inputs.numbers(target, "y", as_float=True), "y", "Subtract an offset from it.")
    if isinstance(y, Masked):
        if (y.mask < 0).any():
            raise InputError("Weights must be 0 or more.")
        y = y._replace(mask=y.mask != 0 if np.isin(y.mask, (0, 1)).all() else y.mask.astype(float))
    return jax.tree.map(
        inputs.stored, part._replace(y=with_target(y, target != 0 if task == "multilabel" else target))
    )


def _task(y: np.ndarray, given: str | None) -> str:
    """Several columns of 0 and 1 are labels of their own, unless each row has just one."""
    has_labels = y.ndim == 2 and y.dtype.kind in "biuf" and np.isin(y, (0, 1)).all()
    if given == "multilabel" and not has_labels:
        raise InputError("A multilabel y has a column of 0 and 1 for each label.")
    if has_labels and y.shape[1] > 1 and given is None and (y.sum(1) != 1).any():
        return "multilabel"
    if given is None and y.dtype.kind in "iu":
        raise InputError(
            "y holds integers, which fit either task. Pass task='classification' or 'regression'."
        )
    usual = "regression" if y.dtype.kind == "f" else "classification"
    return one_of("task", given or usual, ("regression", "classification", "multilabel"))


def _encode(parts: list[Batch], positive: Any) -> tuple[tuple[Any, ...], list[Batch]]:
    """Replace labels by their positions among the sorted labels, with a `positive` one last."""
    if isinstance(parts[0].y, Masked):
        masks = [part.y.mask != 0 for part in parts]
        found, counted = _encode(
            [p._replace(y=p.y.target[m]) for p, m in zip(parts, masks, strict=True)], positive
        )
        targets = [np.zeros(mask.shape, np.int32) for mask in masks]
        for target, mask, counted_part in zip(targets, masks, counted, strict=True):
            target[mask] = counted_part.y
        return found, [p._replace(y=p.y._replace(target=t)) for p, t in zip(parts, targets, strict=True)]
    by_part = []
    for part, name in zip(parts, ("y", "y_test"), strict=False):
        if part.y.size != len(part.y):
            raise InputError(
                f"{name} must hold one label per row; got shape {part.y.shape}. Use argmax(-1), or for a "
                "label at each position jbench.Masked(labels, mask), or task='multilabel'."
            )
        flat = part.y.reshape(-1)
        if flat.dtype.kind == "f" and (inputs.numbers(flat, name) % 1).any():
            raise InputError(f"{name} holds fractions, which are not class labels. Pass task='regression'.")
        by_part.append(flat.astype(str) if flat.dtype.kind == "O" else flat)
    classes = np.unique(by_part[0])
    if len(classes) < 2:
        raise InputError("y holds a single class. Classification needs two or more.")
    if unseen := set(by_part[-1].tolist()) - set(classes.tolist()):
        raise InputError(f"y_test has labels out of range: {sorted(unseen)[:5]} are not in y.")
    if isinstance(positive, str) and positive not in classes.tolist():
        alike = [
            label for label in classes.tolist() if plain_spelling(str(label)) == plain_spelling(positive)
        ]
        positive = next(iter(alike), positive)
    if positive is not None and positive not in classes.tolist():
        raise InputError(
            f"positive is {positive!r}, which is no class. {suggest(positive, map(str, classes))}"
        )
    order = np.argsort([label == positive for label in classes.tolist()], kind="stable")
    codes = [np.argsort(order)[np.searchsorted(classes, flat)].astype(np.int32) for flat in by_part]
    return tuple(classes[order].tolist()), [p._replace(y=c) for p, c in zip(parts, codes, strict=True)]


def _conformed(train: Batch, test: Batch) -> Batch:
    if all(not isinstance(y, Masked) and y.size == len(y) for y in (train.y, test.y)):
        test = test._replace(y=test.y.reshape(-1, *train.y.shape[1:]))
    found, wanted = (jax.tree.map(lambda a: a.shape[1:], part) for part in (test, train))
    if found != wanted:
        raise InputError(f"A test example has shapes {found} and a training example {wanted}.")
    return test


def _sizes(source: Rows, fields: dict[str, Any]) -> dict[str, int]:
    n = source.n_rows - source.n_fixed
    if n < MIN_ROWS:
        raise InputError(f"Too few rows: {n}. Training, validation and test need {MIN_ROWS} or more.")
    if source.folds:
        most = zip(("n_train", "n_val", "n_test"), source.folds[:3], strict=True)
        return {name: whole_number(name, fields.get(name, t.shape[1]), high=t.shape[1]) for name, t in most}
    n_val = whole_number("n_val", fields.get("n_val", round(HELD_OUT * n)))
    fixed = source.n_fixed
    n_test = whole_number("n_test", fields.get("n_test", fixed or n // MIN_FOLDS))
    left = n - n_val - (0 if fixed else n_test)
    n_train = whole_number("n_train", fields.get("n_train", max(left, 1)))
    if n_train > left:
        raise InputError(
            f"Too few rows: n_train={n_train}, n_val={n_val} and n_test={n_test} do not fit in "
            f"{source.n_rows}. Lower one of them."
        )
    return {"n_train": n_train, "n_val": n_val, "n_test": n_test}
