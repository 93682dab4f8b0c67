"""A trained model as it was scored, whatever has happened to the user's code since."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax

from jbench._backends.jax.engine.traces import Traces
from jbench._data.batch import PyTree, example_spec
from jbench._data.keys import KEY_SHAPES, Keys, seed_keys
from jbench._data.predictor import Predictor
from jbench._jaxpr.traced import Traced, shapes, thaw
from jbench._jaxpr.tracing import Context, fresh_traces
from jbench._spec.check import Trained
from jbench._spec.learner import Learner
from jbench._support.errors import InputError
from jbench._support.tracebacks import users_frames


class TrainedModels:
    """Turns a run's last state into a `Trained`. It holds traces, and no compiled program.

    The test set and the prediction on it come from traces made with the scores. Any other call has to run
    the user's Python again, which may read a global that has changed. So it is first held against the trace.

    Args:
        learner: The learner for a seed's keys and what is fixed. It must not call the idea again.
    """

    def __init__(self, traces: Traces, learner: Callable[[Keys, PyTree], Learner]) -> None:
        data, whole = traces.data, traces.fixed.whole
        self._learner = lambda keys, run: learner(keys, whole(run["fixed"]))
        self._precision, self._generate, self._entered = data.precision, data.snapshot, data.hardware.entered
        self._rows = data.rows
        fixed = [shape for output in traces.fixed.inputs.values() for shape in output.shapes]
        self._inputs = {"run": {"state": traces.finish.out, "fixed": fixed}, "x": data.part("test").shapes.x}
        self._scored = self._trace(data.tracing).snapshot()

    def __call__(self, seed: int, state: PyTree, fixed: PyTree) -> Trained:
        with self._entered():
            keys, run = thaw(seed_keys(seed)), thaw(jax.device_put({"state": state, "fixed": list(fixed)}))
            batch, encoding = jax.device_get(self._generate(keys))
            with fresh_traces(self._precision)():
                shown = self._show(keys, run, batch)

        def predict(run: PyTree, x: PyTree) -> PyTree:
            if shapes(x) == self._inputs["x"]:
                return self._scored(keys=keys, run=run, x=x)
            return self._if_unchanged(lambda: self._learner(keys, run).predict(run["state"], x))

        def guarded(name: str) -> Callable[..., Any]:
            @users_frames()
            def call(*args: Any, **kwargs: Any) -> Any:
                return self._if_unchanged(
                    lambda: getattr(self._show(keys, run, batch), name)(*args, **kwargs)
                )

            return call

        compiled = users_frames()(self._entered()(functools.partial(jax.jit(predict), run)))
        others: Any = {name: guarded(name) for name in ("apply", "predict_with", "aux")}
        usable = Predictor(compiled, example_spec(batch).x, self._rows, encoding)
        return dataclasses.replace(shown, predict=usable, **others)

    def _show(self, keys: Keys, run: PyTree, batch: Any) -> Trained:
        return self._learner(keys, run)._trained(run["state"], batch, keys["eval"])

    def _trace(self, tracing: Context) -> Traced:
        def predict(keys: Keys, run: PyTree, x: PyTree) -> PyTree:
            return self._learner(keys, run).predict(run["state"], x)

        with tracing():
            return Traced(predict, keys=KEY_SHAPES, **self._inputs)

    def _if_unchanged(self, call: Callable[[], Any]) -> Any:
        tracing = fresh_traces(self._precision)
        with self._entered():
            if self._trace(tracing).expression({}) != self._scored.expression({}):
                raise InputError(
                    "The model's code, or a value that it reads, has changed since it was scored. Only "
                    "predict on inputs of the test set's shape still works. Undo the change, or run again."
                )
            with tracing():
                return call()
