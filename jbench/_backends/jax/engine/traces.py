"""A learner's programs on one track: initialise, step, predict and score. None depends on a run's length."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jbench._backends.jax.engine import measures, probes
from jbench._backends.jax.engine.data import INDEX, Data
from jbench._backends.jax.engine.fixed import Factory, Fixed
from jbench._backends.jax.engine.program import Cost, Program
from jbench._backends.jax.engine.stages import Hyper, Output, Stage, shapes_of
from jbench._data.batch import Batch, PyTree
from jbench._data.keys import Keys
from jbench._jaxpr.traced import Traced
from jbench._spec import guards, logs
from jbench._spec.learner import Learner
from jbench._spec.metrics import Metric
from jbench._support.errors import InputError, UserCodeError, blame


@dataclasses.dataclass(frozen=True, eq=False)
class Traces:
    """The programs for all runs that differ only in their seeds and in the hyperparameters `traced`.

    Each program is traced on first use, with a learner made afresh. Nothing is compiled here.

    Attributes:
        owner: Whose learner it is, for messages.
        concrete: The other hyperparameters. `lr` is among these or the traced ones.
        metric: The deciding metric.
        unavailable: Why, for each secondary metric on an extra set that the model cannot take.
    """

    owner: str
    make: Factory
    concrete: Hyper
    traced: Sequence[str]
    data: Data
    metric: Metric
    cost: Cost
    fixed: Fixed
    unavailable: dict[str, str] = dataclasses.field(default_factory=dict, init=False)

    def trace(self, part: str, fn: Callable[..., PyTree], **inputs: PyTree) -> Traced:
        """Trace `fn(learner, keys, **inputs)`, and charge any fault in it to the owner's `part`."""

        def run(hyper: Hyper, keys: Keys, fixed: PyTree = (), **given: PyTree) -> PyTree:
            values = {**self.concrete, **hyper}
            learner = self.make(values, keys, self.fixed.whole(fixed), given.get("total"))
            with blame(part, getattr(learner, part, None), arm=self.owner):
                return fn(learner, keys, **given, **({"lr": values["lr"]} if "total" in given else {}))

        return self.data.trace(run, self.traced, **inputs, **shapes_of(self.fixed.inputs))

    @functools.cached_property
    def init(self) -> Traced:
        def init(learner: Learner, keys: Keys, train: Batch) -> PyTree:
            return guards.arrays(learner.init(keys["init"], train))

        return self.trace("init", init, train=self.data.part("train").shapes)

    @functools.cached_property
    def with_scales(self) -> Traced:
        """Completes the state of `init`. It is apart, so that a new loss shares the baseline's `init`."""

        def with_scales(learner: Learner, keys: Keys, state: PyTree, train: Batch) -> PyTree:
            return learner._with_scales(state, keys["init"], train) if learner._with_scales else state

        return self.trace("init", with_scales, state=self.init.out, train=self.data.part("train").shapes)

    def first_state(self, **given: PyTree) -> PyTree:
        """Inside another trace, from the inputs of `init`."""
        return self.with_scales(**given, state=self.init(**given))

    @functools.cached_property
    def step(self) -> Traced:
        """The next state and the loss. It is what a method's work is counted from, so logs add none."""
        return self.logged_step.leading(2)

    @functools.cached_property
    def logged_step(self) -> Traced:
        """The next state, the loss, and the logged values by name."""
        return self._step(is_probed=False)

    @functools.cached_property
    def probed_step(self) -> Traced:
        """Likewise, with `probes` in place of the logged values."""
        return self._step(is_probed=True)

    def _step(self, is_probed: bool) -> Traced:
        def step(
            learner: Learner, keys: Keys, state: PyTree, batch: Batch, index: Any, total: Any, lr: Any
        ) -> tuple[PyTree, jax.Array, dict[Any, jax.Array]]:
            with blame("schedule", arm=self.owner):
                multiplier = learner.schedule(index / total) if learner.schedule else 1.0
                guards.scalar(multiplier)
            given = jax.tree.map(lambda leaf: leaf, state)  # the step may write into its containers
            stepped = learner.step(given, batch, jax.random.fold_in(keys["model"], index), lr * multiplier)
            if type(stepped) is not tuple or len(stepped) != 2:
                raise InputError(
                    f"it must return a pair (state, loss); got a {type(stepped).__name__}. To log values, "
                    'return state, (loss, {"name": value}).'
                )
            following, logged = guards.like(state, stepped[0]), logs.split(stepped[1])
            loss = guards.scalar(logged.loss, "the loss it returns must be")
            if not is_probed:
                return following, loss, logged.values
            before, after = learner._tensors(state), learner._tensors(following)
            return following, loss, probes.probes(before, logged, after)

        size, spec = self.data.batch_size, self.data.spec
        batch = jax.tree.map(lambda s: jax.ShapeDtypeStruct((size, *s.shape), s.dtype), spec)
        return self.trace("step", step, state=self.with_scales.out, batch=batch, index=INDEX, total=INDEX)

    @functools.cached_property
    def finish(self) -> Traced:
        def finish(learner: Learner, keys: Keys, state: PyTree, train: Batch) -> PyTree:
            return guards.arrays(learner.finish(state, train))

        return self.trace("finish", finish, state=self.with_scales.out, train=self.data.part("train").shapes)

    @functools.cached_property
    def predict(self) -> Traced:
        """Never compiled: it gives the shapes of the prediction."""

        def predict(learner: Learner, keys: Keys, state: PyTree, batch: Batch) -> PyTree:
            return learner.predict(state, batch.x)

        return self.on_trained("predict", predict, batch=self.data.part("val", self.metric.on))

    @functools.cached_property
    def params(self) -> Traced:
        """Never compiled: it picks the parameters out of a finished state."""

        def params(learner: Learner, keys: Keys, state: PyTree, batch: Batch) -> PyTree:
            return learner._trained(state, batch, keys["eval"]).params

        return self.on_trained("predict", params, batch=self.data.part("val"))

    @functools.cached_property
    def score(self) -> Traced:
        return self._score("val")

    @functools.cached_property
    def scores(self) -> Traced:
        """All the metrics, if there are several. Those on one set share its prediction."""

        def scores(learner: Learner, keys: Keys, state: PyTree, **sets: Batch) -> dict[str, Any]:
            found, predictions = {}, {}
            for metric in self._all_metrics:
                try:
                    trained = learner._trained(state, sets[f"test {metric.on}"], keys["eval"])
                    if metric.on not in predictions:
                        predictions[metric.on] = trained.predict(trained.batch.x)
                    found[metric.name] = measures.score(self.owner, metric, trained, predictions[metric.on])
                except (InputError, UserCodeError) as error:
                    if metric.on is None:
                        raise
                    self.unavailable[metric.name] = str(error).splitlines()[0]
            return found

        return self.on_trained("predict", scores, **self.test_sets)

    @functools.cached_property
    def measure(self) -> Traced:
        """The learner's own checks."""

        def measure(learner: Learner, keys: Keys, state: PyTree, batch: Batch) -> list[dict[str, Any]]:
            if not learner.checks:
                return []
            return measures.check(self.owner, learner.checks, learner._trained(state, batch, keys["eval"]))

        return self.on_trained("checks", measure, batch=self.data.part("test"))

    @functools.cached_property
    def initial(self) -> Stage:
        inputs = {"train": self.data.part("train")}
        stage = self.stage("init", self.init, inputs, cheap=True)
        if len(jax.tree.leaves(self.with_scales.out)) == len(jax.tree.leaves(self.init.out)):
            return stage
        return self.stage("scales", self.with_scales, inputs | {"state": Output(stage)}, cheap=True)

    @property
    def scores_at_random(self) -> bool:
        """Whether its prediction draws random numbers, as a dropout that is left on does."""
        return self.predict.reads("keys", "eval")

    @property
    def secondary_metrics(self) -> list[Metric]:
        return [other for other in self.data.track.metrics if other is not self.metric]

    @property
    def n_params(self) -> int:
        return sum(int(np.prod(leaf.shape)) for leaf in jax.tree.leaves(self.params.out))

    def agrees_with_concrete(self, programs: Sequence[str], values: Hyper) -> bool:
        """Whether these programs, at `values`, compute what the learner does when given plain floats."""
        concrete = dataclasses.replace(self, concrete={**self.concrete, **values}, traced=())
        return all(
            getattr(self, name).expression(values) == getattr(concrete, name).expression({})
            for name in programs
        )

    def require_repeatable(self, after_ideas: bool = False) -> None:
        """Each program makes its learner afresh, so an impure one would train one model and score another."""
        if self._score("val").expression({}) == self.score.expression({}):
            return
        if after_ideas:
            raise InputError(
                "An idea has changed the baseline's model or the metric, through a global or an object that "
                "they share. Return base.replace(...), and write into nothing."
            )
        raise InputError(
            f"The {self.owner}'s model, or the metric, is different each time it is built. Draw "
            "random numbers in prepare(key, train), as parameters, or from a generator with a fixed seed."
        )

    @functools.cached_property
    def scorer(self) -> Program:
        batch = self.data.part("val", self.metric.on)
        return self.data.program("score", self.score, {"batch": batch}, self.cost)

    @functools.cached_property
    def tester(self) -> Program:
        if self.data.track.n_val == self.data.track.n_test:
            return self.scorer
        batch = self.data.part("test", self.metric.on)
        return self.data.program("score", self._score("test"), {"batch": batch}, self.cost)

    @property
    def test_sets(self) -> dict[str, Output]:
        return {f"test {metric.on}": self.data.part("test", metric.on) for metric in self._all_metrics}

    @property
    def _all_metrics(self) -> list[Metric]:
        return [self.metric, *self.secondary_metrics] if self.secondary_metrics else []

    def _score(self, part: str) -> Traced:
        def score(learner: Learner, keys: Keys, state: PyTree, batch: Batch) -> jax.Array:
            return measures.score(self.owner, self.metric, learner._trained(state, batch, keys["eval"]))

        return self.on_trained("predict", score, batch=self.data.part(part, self.metric.on))

    def on_trained(self, part: str, fn: Callable[..., PyTree], **inputs: Output) -> Traced:
        return self.trace(part, fn, state=self.finish.out, **shapes_of(inputs))

    def stage(self, name: str, traced: Traced, inputs: dict[str, Output], cheap: bool = False) -> Stage:
        program = self.data.program(name, traced, inputs, self.cost)
        return Stage(self.data.store, [program], inputs | self.fixed.inputs, cheap=cheap)
