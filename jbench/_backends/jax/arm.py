"""An idea on a track, and the fewest programs that cover its configurations."""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.fixed import Fixed, fixed_part
from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.program import Cost
from jbench._backends.jax.engine.stages import Output
from jbench._backends.jax.engine.traces import Traces
from jbench._backends.jax.engine.trained_models import TrainedModels
from jbench._backends.jax.training import optimizers, units
from jbench._backends.jax.training.method import Method
from jbench._backends.jax.training.schedules import Shape, shape_of
from jbench._backends.protocol import Arm
from jbench._data.batch import PyTree
from jbench._data.keys import Keys
from jbench._spec.check import Trained
from jbench._spec.grid import SearchSpace
from jbench._spec.idea import apply_idea, unchanged
from jbench._spec.learner import Learner
from jbench._spec.metrics import Metric
from jbench._spec.recipe import Recipe
from jbench._spec.registry import get_idea
from jbench._spec.signature import ALWAYS_VALID, Config, Signature, identity_of
from jbench._support.errors import blame, located


class TrackArm(Arm):
    """An idea on a track.

    `lr`, `weight_decay` and the floats that vary over the grid are traced, so they share one compilation.
    A value stays concrete if tracing it raises, or changes what the idea computes.

    Args:
        metric: The deciding metric.
        steps: The length of its runs at the track's batch size, if not the track's.
        metric_only: Whether to leave out the other metrics, the checks and the validation curve.
    """

    def __init__(
        self,
        name: str,
        idea: Any,
        data: Data,
        metric: Metric,
        steps: int | None = None,
        metric_only: bool = True,
    ) -> None:
        super().__init__(name, SearchSpace([]), idea, steps=steps or data.track._total_steps)
        self.function = unchanged if idea is None else get_idea(idea)
        self.data, self.metric, self.metric_only = data, metric, metric_only
        self.signature, self.cost = Signature(self.function), Cost()
        self._programs = ["init", "logged_step", "finish", "predict", "score"]
        if not metric_only:
            self._programs += ["scores"] if name == "baseline" else ["scores", "measure"]
        self._traced: dict[Any, tuple[str, ...]] = {}
        self._pipelines: dict[Any, Pipeline] = {}
        self._causal: set[Any] = set()
        self._models: dict[Any, TrainedModels] = {}

    def method(self, config: Config) -> Method:
        """What runs at a configuration, whose values may be traced."""
        with self.data.tracing(), blame("function", self.function, arm=self.name):
            written = apply_idea(self.function, self.data.baseline, config)
        return Method.of(written, self.data.track, self.name, self.steps)

    def variant(self, idea: Any, steps: int | None = None, metric_only: bool = True) -> "TrackArm":
        """Another idea, or another length, in this arm's place and with its grid."""
        arm = TrackArm(self.name, idea, self.data, self.metric, steps or self.steps, metric_only)
        return arm.replace(space=self.space, grid=self.grid)

    def has_optimizer_of(self, other: "TrackArm") -> bool:
        first, second = (arm.method(arm.space.configs[0]).written for arm in (self, other))
        if not (isinstance(first, Recipe) and isinstance(second, Recipe)):
            return False
        with self.data.tracing():
            return units.same_optimizer(first, second)

    def n_params(self, config: Config) -> int:
        """It traces no step."""
        return self._pipeline(config, ()).traces.n_params

    def trace_step(self, config: Config) -> None:
        """Call the idea's code for one step, and keep nothing."""
        _ = self._pipeline(config, ()).traces.step

    def prepare(self, configs: Sequence[Config]) -> None:
        """Trace whatever these configurations need, so that any fault in the idea shows now."""
        start, charged = time.perf_counter(), self.cost.trace_s
        families: dict[Any, list[Config]] = {}
        for config in configs:
            families.setdefault(_family(config), []).append(config)
        for family, members in families.items():
            if family not in self._traced:
                self._choose_traced(family, members)
        with located(self.function):
            for config in configs:
                self.pipeline(config)
        self.cost.add(trace_s=time.perf_counter() - start - (self.cost.trace_s - charged))

    def require_causal(self, configs: Sequence[Config]) -> None:
        """On a causal track, refuse a model that sees the future at any of these prepared configurations."""
        if not self.data.track.causal:
            return
        for config in configs:
            if (tested := (self.pipeline(config), self.identity(config))) not in self._causal:
                with located(self.function):
                    self.pipeline(config).require_causal(config)
                self._causal.add(tested)

    def pipeline(self, config: Config) -> Pipeline:
        """The programs for a configuration that was prepared."""
        names = self._traced[_family(config)]
        if (key := _key(config, names)) not in self._pipelines:
            self._pipelines[key] = self._trace(config, names)
        return self._pipelines[key]

    def schedule(self, config: Config) -> Shape:
        with self.data.tracing(), blame("schedule", arm=self.name):
            return shape_of(self.method(config).written.schedule)

    def fitted(self, config: Config) -> Output | None:
        """What the recipe's `prepare` returns at a configuration, which needs no training."""
        is_recipe = isinstance(self.method(config).written, Recipe)
        path = (0, "fitted") if self.data.track.scale_targets else ("fitted",)
        return Output(self.pipeline(config).traces.initial, path, config) if is_recipe else None

    def model(self, config: Config, seed: int, outputs: Mapping[str, PyTree]) -> Callable[[], Trained]:
        """A function that gives one run's trained model, and never calls the idea again."""
        if (key := self.identity(config)) not in self._models:
            self._models[key] = TrainedModels(self.pipeline(config).traces, self.method(config).learner)
        return functools.partial(self._models[key], seed, outputs["state"], outputs.get("fixed", ()))

    def identity(self, config: Config) -> Any:
        """Equal for configurations at which the idea is called with the same arguments."""
        return identity_of(self.signature.arguments(config))

    def _choose_traced(self, family: Any, members: list[Config]) -> None:
        """Trace as many of the floats that vary as give the same programs as their plain values do."""
        first = members[0]
        applies_decay = "weight_decay" in first and not self.signature.takes("weight_decay")
        applied_here = ("weight_decay",) if applies_decay else ()
        others = [name for name in first if name not in ("lr", "stage_lr_factor", *applied_here)]
        floats = [name for name in others if type(first[name]) is float]
        varying = [name for name in floats if name in ALWAYS_VALID or len({c[name] for c in members}) > 1]
        all_but_one = [[name for name in varying if name != dropped] for dropped in varying]
        for names in dict.fromkeys(("lr", *applied_here, *names) for names in [varying, *all_but_one, []]):
            with contextlib.suppress(Exception):  # if it is a real fault, the concrete trace reports it
                if found := self._faithful_pipelines(members, names):
                    self._traced[family] = names
                    self._pipelines |= found
                    return
        self._traced[family] = applied_here

    def _faithful_pipelines(self, members: list[Config], names: Sequence[str]) -> dict[Any, Pipeline] | None:
        # Not at zero, where a concrete weight decay is left out of the program.
        largest = {name: max((config[name] for config in members), key=abs) or 1.0 for name in names}
        found = {}
        for key, config in {_key(config, names): config for config in members}.items():
            found[key] = self._trace(config, names)
            if found[key].stages and any(map(self.signature.takes, names)):
                return None  # a stage's own programs are not compared
            if not found[key].traces.agrees_with_concrete(self._given_traced_values(config, names), largest):
                return None
        return found

    def _given_traced_values(self, config: Config, names: Sequence[str]) -> Sequence[str]:
        """The programs in which the user's own code is handed a traced value."""
        if any(map(self.signature.takes, names)):
            return [name for name in self._programs if name != "predict"]
        written = self.method(config).written
        if isinstance(written, Recipe) and optimizers.is_from_optax(written.optimizer):
            return ()
        return "init", "logged_step"

    def _pipeline(self, config: Config, names: Sequence[str]) -> Pipeline:
        concrete = {name: value for name, value in config.items() if name not in names}
        return self._pipeline_of(self.method, config, concrete, names, self.data, not self.metric_only)

    def _pipeline_of(
        self,
        method: Callable[[Config], Method],
        config: Config,
        concrete: Config,
        names: Sequence[str],
        data: Data,
        watched: bool,
    ) -> Pipeline:
        """The pipeline of the arm's method, or of one of its stages."""

        def learner(values: Config, keys: Keys, fixed: PyTree, steps: Any) -> Learner:
            return method(values).learner(keys, fixed, values["lr"], steps)

        def of_stage(index: int, stage: Any) -> Pipeline:
            stage_data = data.of(stage.track) if stage.track else data
            usual = statistics.geometric_mean(stage_data.track.lrs)
            lr = stage.lr or float(f"{usual * config.get('stage_lr_factor', 1):.3g}")
            traced = [name for name in names if name != "lr"]
            return self._pipeline_of(
                lambda c: method(c).stage(index), config, {**concrete, "lr": lr}, traced, stage_data, False
            )

        configured = method(config)
        data = data.with_batch_size(configured.batch_size)
        stages = [of_stage(*numbered) for numbered in enumerate(configured.written.pretraining)]
        fixed = Fixed()
        if stages or configured.freezes:
            earlier = [(stage.training["state"], stage.traces.fixed) for stage in stages]
            fixed = fixed_part(learner, concrete, names, data, self.cost, earlier)
        traces = Traces(configured.owner, learner, concrete, names, data, self.metric, self.cost, fixed)
        return Pipeline(traces, configured.steps, watched, stages)

    def _trace(self, config: Config, names: Sequence[str]) -> Pipeline:
        pipeline = self._pipeline(config, names)
        for program in self._programs:
            getattr(pipeline.traces, program)
        pipeline.traces.require_repeatable()
        return pipeline


def _family(config: Config) -> Any:
    return identity_of({k: float if type(v) is float else v for k, v in config.items()})


def _key(config: Config, names: Sequence[str]) -> Any:
    return identity_of({k: float if k in names else v for k, v in config.items()})
