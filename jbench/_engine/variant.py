"""The programs for all configurations of an arm that differ only in traced values."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jbench._check import Check
from jbench._engine import seeds
from jbench._engine.blueprint import Blueprint, Hyper
from jbench._engine.data import Data
from jbench._engine.program import Clock, Program
from jbench._engine.stages import SEED_KEYS, Given, Part, Source, Stage
from jbench._engine.tracing import Traced
from jbench._engine.training import INDEX, Training
from jbench._errors import InputError, UserCodeError
from jbench._recipe import Batch, PyTree
from jbench._track import Metric


class Traces:
    """A blueprint traced with the hyperparameters `names` left abstract, each program on first use.

    Attributes:
        unavailable: Why, for each secondary metric on an extra set that the model cannot take.
    """

    TRAINING = ("setup", "begin", "step", "finish")

    def __init__(self, blueprint: Blueprint, names: Sequence[str], data: Data, metric: Metric) -> None:
        self.blueprint, self.names, self.data, self.metric = blueprint, names, data, metric
        self.dtype = jax.dtypes.canonicalize_dtype(float)
        self.unavailable: dict[str, str] = {}
        self.secondary_metrics = [other for other in data.track.metrics if other is not metric]

    def trace(self, fn: Callable[..., PyTree], **inputs: PyTree) -> Traced:
        hyper = dict.fromkeys(self.names, jax.ShapeDtypeStruct((), self.dtype, weak_type=True))
        with self.data.tracing():
            return Traced(fn, hyper=hyper, **inputs)

    @functools.cached_property
    def setup(self) -> Traced:
        return self.trace(self.blueprint.setup, keys=seeds.KEY_SHAPES, train=self.data.part("train").shapes)

    @functools.cached_property
    def begin(self) -> Traced:
        return self.trace(self.blueprint.begin, params=self.setup.out["params"])

    @functools.cached_property
    def step(self) -> Traced:
        size = self.data.batch_size
        return self.trace(
            self.blueprint.step,
            decay=jax.ShapeDtypeStruct((), self.dtype, weak_type=True),
            keys=seeds.KEY_SHAPES,
            carry={**self._model, "opt": self.begin.out},
            fitted=self.setup.out["fitted"],
            batch=jax.tree.map(
                lambda s: jax.ShapeDtypeStruct((size, *s.shape), s.dtype), self.data.base.spec
            ),
            index=INDEX,
            total=INDEX,
        )

    @functools.cached_property
    def finish(self) -> Traced:
        return self.trace(self.blueprint.finish, carry=self.step.inputs["carry"])

    @functools.cached_property
    def val(self) -> Traced:
        def score(**inputs: PyTree) -> dict[str, Any]:
            value, prediction = self.blueprint.score(self.metric, self.blueprint.trained(**inputs))
            self.prediction = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), prediction)
            return {"score": value}

        return self.on_model(score, batch=self.data.part("val", self.metric.on).shapes)

    @functools.cached_property
    def test(self) -> Traced:
        if self.data.track.n_val == self.data.track.n_test:
            return self.val
        return self.on_model(
            lambda **inputs: {
                "score": self.blueprint.score(self.metric, self.blueprint.trained(**inputs))[0]
            },
            batch=self.data.part("test", self.metric.on).shapes,
        )

    @functools.cached_property
    def secondary(self) -> Traced:
        def scores(**inputs: PyTree) -> dict[str, Any]:
            sets = {name: inputs.pop(name) for name in self.secondary_sets}
            found = {}
            for metric in self.secondary_metrics:
                trained = self.blueprint.trained(batch=sets[f"test {metric.on}"], **inputs)
                try:
                    found[metric.name] = self.blueprint.score(metric, trained)[0]
                except (InputError, UserCodeError) as error:
                    if metric.on is None:
                        raise
                    self.unavailable[metric.name] = str(error).splitlines()[0]
            return {"scores": found}

        return self.on_model(scores, **{name: part.shapes for name, part in self.secondary_sets.items()})

    @functools.cached_property
    def secondary_sets(self) -> dict[str, Part]:
        return {f"test {metric.on}": self.data.part("test", metric.on) for metric in self.secondary_metrics}

    @functools.cached_property
    def checks(self) -> Traced:
        def measure(**inputs: PyTree) -> dict[str, Any]:
            checks = self.blueprint.recipe(inputs["hyper"]).checks
            return {
                "checks": self.blueprint.measure(checks, self.blueprint.trained(**inputs)) if checks else []
            }

        return self.on_model(measure, batch=self.data.part("test").shapes)

    def on_model(self, fn: Callable[..., PyTree], **inputs: PyTree) -> Traced:
        return self.trace(
            fn, keys=seeds.KEY_SHAPES, model=self._model, fitted=self.setup.out["fitted"], **inputs
        )

    def agrees_with_concrete(self, programs: Sequence[str], values: Hyper) -> bool:
        """Whether these programs, at `values`, compute what the idea does when given plain floats."""
        blueprint = dataclasses.replace(self.blueprint, fixed={**self.blueprint.fixed, **values})
        concrete = Traces(blueprint, (), self.data, self.metric)
        if not {"setup", "val"} & set(programs):
            concrete.setup = self.setup
        return all(
            getattr(self, p).expression(values) == getattr(concrete, p).expression({}) for p in programs
        )

    def require_repeatable(self) -> None:
        """Each program calls the idea afresh, so an impure one would train one model and score another."""
        again = Traces(self.blueprint, self.names, self.data, self.metric)
        again.setup = self.setup
        if again.val.expression({}) != self.val.expression({}):
            raise InputError(
                f"The {self.blueprint.arm}'s model, or the metric, is different each time it is built. Draw "
                "random numbers in prepare(key, train), as parameters, or from a generator with a fixed seed."
            )

    @property
    def _model(self) -> dict[str, PyTree]:
        return {name: self.setup.out[name] for name in ("params", "state")}


class Variant:
    """The stages of one set of traces."""

    def __init__(self, traces: Traces, clock: Clock) -> None:
        self.traces, self.clock, self.data = traces, clock, traces.data
        self._programs: dict[int, Program] = {}  # validation and test share one when their sizes match
        train = self.data.part("train")
        self.setup = self._stage("setup", traces.setup, {"train": train}, cheap=True)
        self.fitted = Part(self.setup, "fitted")
        blueprint = traces.blueprint

        def decay(run: Any) -> float:
            return 0.0 if blueprint.takes("weight_decay") else run.config.get("weight_decay", 0.0)

        self.training = Training(
            self.data,
            clock,
            traces.begin,
            traces.step,
            traces.finish,
            {
                **{name: Part(self.setup, name) for name in ("params", "state", "fitted")},
                "train": train,
                "keys": SEED_KEYS,
                "hyper": self._hyper(traces.begin, traces.step, traces.finish),
                "decay": Given(decay, lambda run: np.asarray(decay(run), traces.dtype)),
            },
        )
        self.n_params = sum(int(np.prod(leaf.shape)) for leaf in jax.tree.leaves(traces.setup.out["params"]))

    @functools.cached_property
    def val(self) -> Stage:
        return self._on_model("score", self.traces.val, batch=self.data.part("val", self.traces.metric.on))

    @functools.cached_property
    def test(self) -> Stage:
        return self._on_model("score", self.traces.test, batch=self.data.part("test", self.traces.metric.on))

    @functools.cached_property
    def secondary(self) -> Stage | None:
        traced = self.traces.secondary
        return (
            self._on_model("secondary", traced, **self.traces.secondary_sets)
            if traced.out["scores"]
            else None
        )

    @functools.cached_property
    def checks(self) -> Stage | None:
        traced = self.traces.checks
        return (
            self._on_model("checks", traced, batch=self.data.part("test")) if traced.out["checks"] else None
        )

    def rival_checks(self, checks: Sequence[Check], fitted: Part) -> Stage:
        """Another arm's checks, measured on this arm's model with the other arm's `fitted`."""
        blueprint, test = self.traces.blueprint, self.data.part("test")

        def measure(rival: PyTree, batch: Batch, **inputs: PyTree) -> dict[str, Any]:
            trained = dataclasses.replace(blueprint.trained(batch=batch, **inputs), fitted=rival)
            return {"checks": blueprint.measure(checks, trained)}

        traced = self.traces.on_model(measure, rival=fitted.shapes, batch=test.shapes)
        return self._on_model("checks", traced, rival=fitted, batch=test)

    def _on_model(self, name: str, traced: Traced, **sources: Source) -> Stage:
        return self._stage(
            name, traced, {"model": Part(self.training, "model"), "fitted": self.fitted, **sources}
        )

    def _stage(self, name: str, traced: Traced, sources: Mapping[str, Source], cheap: bool = False) -> Stage:
        if id(traced) not in self._programs:
            self._programs[id(traced)] = Program(name, traced, self.data.backend, self.clock)
        everything = {"keys": SEED_KEYS, "hyper": self._hyper(traced), **sources}
        return Stage(self.data.store, [self._programs[id(traced)]], everything, cheap=cheap)

    def _hyper(self, *programs: Traced) -> Given:
        """The traced values. Only those that `programs` read are part of a run's key."""
        names, dtype = self.traces.names, self.traces.dtype
        read = [name for name in sorted(names) if any(traced.reads("hyper", name) for traced in programs)]
        return Given(
            lambda run: [(name, run.config[name]) for name in read],
            lambda run: {name: np.asarray(run.config[name], dtype) for name in names},
        )
