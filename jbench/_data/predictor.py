"""A trained model's predictions on new rows, in this process or in another."""

import contextlib
import json
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import jax
import jax.export
import numpy as np

from jbench._data import columns, inputs, table_files
from jbench._data.batch import PyTree
from jbench._data.columns import Input
from jbench._support.encoding import encodable
from jbench._support.errors import InputError
from jbench._support.files import PathLike, write_bytes

MODEL_VERSION = 1


class SavedModel:
    """A trained model that needs none of the code it was trained with. `load_model` gives one.

    Args:
        function: From a batch of inputs, or of a table's stored columns, to the model's output.
        described: A table's columns; none for any other track.
        task, classes: Of a table's target.
    """

    def __init__(
        self, function: Callable[..., Any], described: Sequence[Input], task: str, classes: Sequence[Any]
    ) -> None:
        self._function, self._described, self._task, self.classes = function, described, task, list(classes)

    def __repr__(self) -> str:
        names = [column.name for column in self._described]
        return encodable(f"SavedModel(columns={names}, classes={self.classes})")

    def predict(self, rows: Any) -> PyTree:
        """For a table, the labels or the values of a data frame's rows. Otherwise, the model's output."""
        if not self._described:
            return jax.device_get(self._function(rows))
        output = self._output(rows)
        if self._task == "classification":
            return np.array(self.classes)[output.argmax(-1)]
        if self._task == "multilabel":
            return output > 0
        return output.squeeze(1) if output.shape[1:] == (1,) else output

    def predict_proba(self, rows: Any) -> np.ndarray:
        """For a table, the probability of each of `classes`, or of each label."""
        if self._task == "regression" or not self._described:
            raise InputError("predict_proba is for a classifier on a table. Use predict.")
        return np.asarray(
            (jax.nn.sigmoid if self._task == "multilabel" else jax.nn.softmax)(self._output(rows))
        )

    def _output(self, rows: Any) -> np.ndarray:
        categories = [column.name for column in self._described if column.kind == "category"]
        table = table_files.read(rows, categories=categories)
        stored = jax.tree.map(inputs.stored, columns.stored(self._described, table.columns))
        for column in self._described:
            if column.kind != "category":
                continue
            code, values = column.coder(), set(table.columns[column.name].values.tolist())
            if unseen := sorted(value for value in values if code(str(value)) < 0):
                message = f"Column {column.name!r} has values that the model has never seen: {unseen[:5]}."
                warnings.warn(f"{message} They count as none of its categories.", stacklevel=3)
        return np.asarray(self._function(stored))


class Predictor:
    """A result's `predict`. It takes a batch as the model does, and on a table also rows by column name.

    Args:
        spec: The shapes of one example's input.
        rows: The track's data set, if it has one.
        fitted: What that seed's encoding has fitted.
    """

    def __init__(self, predict: Callable[[PyTree], PyTree], spec: PyTree, rows: Any, fitted: PyTree) -> None:
        self._predict, self._spec, self._rows = predict, spec, rows
        self._described = getattr(rows and rows.encode, "described", ())
        self._function = (lambda stored: predict(rows.encode(fitted, stored))) if self._described else predict
        self._target = (rows.task, rows.classes) if self._described else ("", ())
        self.model = SavedModel(self._function, self._described, *self._target)

    def __call__(self, x: Any) -> PyTree:
        is_table = isinstance(x, Mapping | str | Path) or hasattr(x, "columns")
        return self.model.predict(x) if is_table and self._described else self._predict(x)

    def save(self, path: PathLike) -> None:
        if self._rows and self._rows.encode and not self._described:
            raise InputError(
                "This model takes standardised inputs. To save one that scales them itself, use from_table."
            )
        spec = jax.tree.map(lambda a: a[0], self._rows.rows.x) if self._described else self._spec
        [n] = jax.export.symbolic_shape("n")
        batch = jax.tree.map(lambda one: jax.ShapeDtypeStruct((n, *one.shape), one.dtype), spec)

        def one_row(x: PyTree) -> PyTree:  # a model may call len() on its batch, which has to be a number
            return jax.tree.map(lambda a: a[0], self._function(jax.tree.map(lambda a: a[None], x)))

        with _without_locations():
            exported = jax.export.export(jax.jit(jax.vmap(one_row)))(batch)
        described = {"model_version": MODEL_VERSION, "columns": self._described, "target": self._target}
        with zipfile.ZipFile(content := BytesIO(), "w") as archive:
            archive.writestr("model.jax_export", bytes(exported.serialize()))
            archive.writestr("model.json", json.dumps(described))
        write_bytes(path, content.getvalue())


@contextlib.contextmanager
def _without_locations() -> Iterator[None]:
    """JAX notes the file and the line of each operation, which would name the author's folders."""
    settings = {"jax_include_full_tracebacks_in_locations": True, "jax_traceback_in_locations_limit": 0}
    before = {name: jax.config.values[name] for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def load_model(path: PathLike) -> SavedModel:
    """Open what `result.model().save(path)` wrote. It holds a program, so open only files that you trust.

    Example:
        >>> jbench.load_model("model.zip").predict(new_rows)
    """
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            described, program = json.loads(archive.read("model.json")), archive.read("model.jax_export")
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is no model that jbench saved: {error}.") from error
    if described["model_version"] > MODEL_VERSION:
        raise InputError(f"{path} is of a later version. Upgrade jbench.")
    function = jax.export.deserialize(bytearray(program)).call
    return SavedModel(function, [Input(*fields) for fields in described["columns"]], *described["target"])
