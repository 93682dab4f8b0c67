"""A learner's runs as a chain of stages: train, score and check."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jbench._backends.cache import ScoreFile
from jbench._backends.jax.engine import leaks, measures
from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.stages import Chunk, Hyper, Output, Run, Stage, shapes_of
from jbench._backends.jax.engine.traces import Traces
from jbench._backends.jax.engine.training import Training, TrainingPrograms, Untrained
from jbench._backends.jax.training.target_scaling import unscaled
from jbench._data.batch import Batch, PyTree
from jbench._data.keys import Keys
from jbench._jaxpr import work
from jbench._jaxpr.traced import Traced
from jbench._spec import guards
from jbench._spec.check import Check
from jbench._spec.learner import Learner
from jbench._support.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Pipeline:
    """The stages of runs of one length, from their first state to their scores and checks.

    Attributes:
        watched: Whether a run also records its validation score as it goes. A score that calls the host
            is left out, since it would keep the run from being cached.
        stages: The trainings that come before it.
        is_probed: Whether its steps log `probes` in place of the learner's values.
        original: The pipeline of another length whose programs it uses.
    """

    traces: Traces
    steps: int
    watched: bool = False
    stages: Sequence["Pipeline"] = ()
    is_probed: bool = False
    original: "Pipeline | None" = None

    @property
    def data(self) -> Data:
        return self.traces.data

    def with_steps(self, steps: int) -> "Pipeline":
        """The same programs for runs of this length, with no validation curve."""
        return Pipeline(self.traces, steps, stages=self.stages, original=self)

    @functools.cached_property
    def scored_only(self) -> "Pipeline":
        """For runs of which only the validation score is kept."""
        other = self.with_steps(self.steps)
        other.training.disk = None
        scores = other.val.stage
        if scores.disk:
            scores.disk = ScoreFile(scores.disk, scores.identity)
        return other

    @functools.cached_property
    def probed(self) -> "Pipeline":
        """The same runs, to find where they stop being finite."""
        return dataclasses.replace(self, is_probed=True)

    @functools.cached_property
    def training(self) -> Training:
        if self.original:
            return Training(self.original.training.parts, self.steps, self.watched)
        traces, watch = self.traces, None
        if self.watched and traces.scorer.pure:
            watch = traces.scorer, self.data.part("val", traces.metric.on)
        inputs = {"state": Output(traces.initial), "train": self.data.part("train"), **traces.fixed.inputs}
        step = traces.probed_step if self.is_probed else traces.logged_step
        programs = TrainingPrograms(self.data, traces.cost, step, traces.finish, inputs, self.steps, watch)
        return Training(programs, self.steps, self.watched)

    @functools.cached_property
    def val(self) -> Output:
        return self._validated(self.training["state"])

    @functools.cached_property
    def validation_curve(self) -> list[Output]:
        """The validation score at each of the training's checkpoints."""
        training = self.training
        entries = [Output(training, ("checkpoints", i)) for i in range(len(training.checkpoints))]
        return list(map(self._validated, entries)) if training.keeps_snapshots else entries

    @functools.cached_property
    def test(self) -> Output:
        inputs = {"state": self.training["state"], "batch": self.data.part("test", self.traces.metric.on)}
        return Output(Stage(self.data.store, [self.traces.tester], inputs | self.traces.fixed.inputs))

    @functools.cached_property
    def all_scores(self) -> Output | None:
        """The test score of each metric by name, if there are several."""
        traces = self.traces
        return self._measured("secondary", traces.scores, **traces.test_sets) if traces.scores.out else None

    @functools.cached_property
    def checks(self) -> Output | None:
        test = self.data.part("test")
        return self._measured("checks", self.traces.measure, batch=test) if self.traces.measure.out else None

    @functools.cached_property
    def first_state(self) -> Output:
        """The finished state of a run that takes no step."""
        return Output(Untrained(self.training))

    @functools.cached_property
    def fits_before_steps(self) -> bool:
        """Whether that state has already been fitted to the targets, as by least squares."""

        def start(**given: PyTree) -> PyTree:
            state = unscaled(self.traces.finish(**given, state=self.traces.first_state(**given)))
            # A recipe measures the size of its loss on the targets, which fits nothing to them.
            return state | {"scales": None} if isinstance(state, dict) else state

        with self.data.tracing():
            return bool(self.stages) or Traced(start, **self.traces.init.inputs).reads("train", "y")

    @functools.cached_property
    def untrained(self) -> Output | None:
        """The test score before any step, unless the targets are fitted before."""
        if self.fits_before_steps:
            return None
        inputs = {**self.test.stage.inputs, "state": self.first_state}
        return Output(Stage(self.data.store, self.test.stage.programs, inputs))

    @functools.cached_property
    def left_out(self) -> Output | None:
        """On a fixed test set, each metric without each block of its rows, by the metric's name."""
        shared = self.data.track._shared_rows([])
        if shared is None or shared.blocks is None:
            return None
        metrics = [
            self.traces.metric,
            *(m for m in self.traces.secondary_metrics if m.name in self.traces.scores.out),
        ]

        def scores(learner: Learner, keys: Keys, state: PyTree, batch: Batch) -> dict[str, jax.Array]:
            trained = learner._trained(state, batch, keys["eval"])
            return {
                metric.name: measures.scores_left_out(self.traces.owner, metric, trained, shared.blocks or 0)
                for metric in metrics
                if metric.on is None and shared.rows > 1
            }

        test = self.data.part("test")
        return self._measured("secondary", self.traces.on_trained("predict", scores, batch=test), batch=test)

    @functools.cached_property
    def operations(self) -> Output | dict[str, float]:
        """The floating-point operations of `init`, one `step`, `finish` and `predict`.

        Where a loop's length depends on its data, it is a stage that counts them as a run begins.
        """
        programs = {name: getattr(self.traces, name) for name in ("init", "step", "finish", "predict")}
        if not any(work.has_open_loop(traced.jaxpr) for traced in programs.values()):
            return {name: traced.operations() for name, traced in programs.items()}

        def count(train: Batch, batch: Batch, **given: Any) -> dict[str, jax.Array]:
            given |= {"train": train}
            given |= {
                "state": self.traces.first_state(**given),
                "index": np.int32(0),
                "total": np.int32(self.training.total),
            }
            first = jax.tree.map(lambda a: a[: self.data.batch_size], train)
            found = {
                name: programs[name].operations(**given, batch=first) for name in ("init", "step", "finish")
            }
            found["predict"] = self.traces.predict.operations(
                **given | {"state": self.traces.finish(**given)}, batch=batch
            )
            return guards.arrays(jax.tree.map(lambda n: n + 0.0, found))

        inputs = {"train": self.data.part("train"), "batch": self.data.part("val", self.traces.metric.on)}
        traced = self.data.trace(count, self.traces.traced, **shapes_of(inputs | self.traces.fixed.inputs))
        return Output(self.traces.stage("secondary", traced, inputs))

    def rival_checks(self, checks: Sequence[Check], fitted: Output | None) -> Output:
        """Another learner's checks, measured on this one's model with what the other one `fitted`."""

        def measure(learner: Learner, keys: Keys, state: PyTree, batch: Batch, rival: PyTree = None) -> Any:
            trained = dataclasses.replace(learner._trained(state, batch, keys["eval"]), fitted=rival or {})
            return measures.check(self.traces.owner, checks, trained)

        inputs = {"batch": self.data.part("test")} | ({"rival": fitted} if fitted else {})
        return self._measured("checks", self.traces.on_trained("checks", measure, **inputs), **inputs)

    def require_causal(self, hyper: Hyper) -> None:
        """A model that sees the future wins by reading its answers. Its trained weights are tested later."""
        inputs = {**self.leaks.stage.inputs, "state": self.first_state}
        [found] = Stage(self.data.store, self.leaks.stage.programs, inputs).get([Run(0, hyper)], Chunk())
        owner = self.traces.owner
        if found["future"] and found["rows"]:
            raise InputError(
                f"The {owner}'s model mixes rows: its prediction for one sequence changes with the others in "
                "the batch, later positions included. That happens when experts share their capacity between "
                "rows, or with a mean over the batch. Give each row its own capacity, or drop no token when "
                "`train` is false."
            )
        if found["future"]:
            raise InputError(
                f"The {owner}'s model can see the future: its prediction at a position changes with "
                "later inputs. Mask its attention, pad its convolutions on the left only, and take no mean "
                "over time."
            )
        if found["untestable"]:
            raise InputError(
                f"The {owner}'s model predicts NaN before training, so jbench cannot check that it does "
                "not see the future. Make its first predictions numbers."
            )

    @functools.cached_property
    def leaks(self) -> Output:
        """Whether a run's prediction uses later inputs or other rows; see `leaks.found`."""

        def found(learner: Learner, keys: Keys, state: PyTree, batch: Batch) -> dict[str, jax.Array]:
            trained = learner._trained(state, batch, keys["eval"])
            return leaks.found(trained, keys["seed"], self.data.track.causal)

        test = self.data.part("test")
        return self._measured("checks", self.traces.on_trained("model", found, batch=test), batch=test)

    def _validated(self, state: Output) -> Output:
        inputs = {"state": state, "batch": self.data.part("val", self.traces.metric.on)}
        return Output(Stage(self.data.store, [self.traces.scorer], inputs | self.traces.fixed.inputs))

    def _measured(self, name: str, traced: Traced, **inputs: Output) -> Output:
        return Output(self.traces.stage(name, traced, {"state": self.training["state"], **inputs}))
