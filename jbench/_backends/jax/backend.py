"""The `Backend` of a track: its arms are traced, and the engine trains and scores them."""

import contextlib
import functools
import math
import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jbench._backends.cache import DiskCache
from jbench._backends.jax import context, details, matching, mechanism, open_parts, preview, sweeps
from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.engine import blas, chance, hosts
from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.hardware import Hardware
from jbench._backends.jax.engine.measures import UNDEFINED
from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.program import SEEDS_PER_CALL
from jbench._backends.jax.engine.runner import Runner, column
from jbench._backends.jax.engine.stages import Output, Run
from jbench._backends.jax.engine.store import Store
from jbench._backends.jax.engine.training import Training
from jbench._backends.jax.rivals import Challenger
from jbench._backends.jax.trainer import Trainer
from jbench._backends.protocol import (
    Arm,
    CostEstimate,
    Extras,
    Fingerprint,
    Measured,
    Models,
    Rivals,
    Scores,
    Swept,
    Tested,
    TrackBackend,
    Trial,
    Validation,
)
from jbench._runs.details import Details
from jbench._runs.task import Environment
from jbench._spec import describe
from jbench._spec.grid import MAX_CONFIGS, search_space
from jbench._spec.metrics import NAMED, Metric, as_metric
from jbench._spec.registry import get_track
from jbench._spec.signature import OF_TRAINING
from jbench._spec.track import Track
from jbench._stats.rows import SharedRows
from jbench._support.errors import InputError, located, one_of, whole_number
from jbench._support.machine import host_memory
from jbench._support.modules import loading
from jbench._support.progress import Progress

_FEW_SETTINGS = 4
_ROUND = 64  # an arm's runs in one round of a search on an accelerator
_MOST_REMEMBERED = 2**30  # bytes of trained runs, in memory


class JaxBackend(TrackBackend):
    """Runs arms on one track. See `compare` for the arguments."""

    def __init__(
        self,
        track: str | Track,
        *,
        trials: int | None = None,
        metric: Any = None,
        epochs: int | None = None,
        steps: int | None = None,
        batch_size: int | None = None,
        precision: str = "highest",
        vectorize: str = "auto",
        progress: bool = True,
        cache: bool | DiskCache = True,
        compiles_ahead: bool = True,
    ) -> None:
        super().__init__()
        self._started = time.perf_counter()
        self.trials = None if trials is None else whole_number("trials", trials, high=MAX_CONFIGS)
        with contextlib.ExitStack() as stack:
            stack.enter_context(loading())  # an idea in the track's file gets the same run of that file
            original = get_track(track)
            budget = {"epochs": epochs, "steps": steps, "batch_size": batch_size}
            self.track, self.metric = _as_asked(original, metric, budget)
            one_of("precision", precision, ("highest", "high", "default"))
            if not isinstance(cache, bool | DiskCache):
                raise InputError(
                    f"cache must be True or False; got {cache!r}. JBENCH_CACHE_DIR sets its folder."
                )
            disk = DiskCache() if cache is True else cache or None
            hardware = Hardware.detect(vectorize, disk)
            stack.enter_context(hardware.entered())
            if hardware.platform == "cpu":
                stack.enter_context(blas.single_threaded())
            self._progress = stack.enter_context(Progress(progress and jax.process_index() == 0))
            self._runner = stack.enter_context(Runner(hardware, self._progress.advance, compiles_ahead))
            self.data = Data(self.track, hardware, precision, Store(disk))
            self.push(stack.pop_all())
        self.trainer = Trainer(self._runner)
        self.task = context.task(self.data, self.metric)
        self.named = context.named(track, original, self.data, self.metric, self.trials)
        self.lrs, self.best_lr = self.track.lrs, context.best_lr(original, self.named)
        self.directions = {metric.name: metric.direction for metric in (self.metric, *self.track.metrics)}
        shared = self.track._shared_rows([])
        self.has_pilots = shared is None or shared.folds is None
        self._constant: Output | None = None
        self._constant_val: Output | None = None
        self._defined: set[int] = set()  # the seeds on whose validation set the metric has had a value
        self._extras: dict[Arm, list[str]] = {}
        self._tunes_lightly, self._compiles_ahead = False, compiles_ahead

    def arm(self, name: str, idea: Any, grid: Any = None, metric_only: bool = False) -> TrackArm:
        """The baseline is traced at once, so that no code of an idea has run before it."""
        arm = TrackArm(name, idea, self.data, self.metric, metric_only=metric_only)
        argument = "baseline_grid" if name == "baseline" else "grid"
        space = search_space(
            argument, grid, lambda: arm.method({}).written.grid, arm.signature, self.lrs, self.trials
        )
        if not metric_only and open_parts.has_untuned_stage(arm.method(space.configs[0])):
            space = space.crossed("stage_lr_factor", open_parts.STAGE_LR_FACTORS)
        if name == "baseline" and not metric_only:
            arm.prepare(space.configs)
        return arm.replace(space=space, grid=grid)

    def prepare(self, arms: Sequence[TrackArm], first: Sequence[Trial]) -> Extras:
        """Trace and check each arm, while those before it compile."""
        is_accelerator = self.data.hardware.is_accelerator
        if not is_accelerator:  # there it takes the width of the first training
            self._runner.warm([self.data.part("train")], Run(first[0].seed), SEEDS_PER_CALL)
        if is_accelerator or not self.data.store.disk:  # or the runs to be tested would be trained again
            self.data.store.memory_limit = min(_MOST_REMEMBERED, host_memory() // 8)
        baseline, uncached, widths = arms[0], [], {}
        is_large = any(len(arm.space.settings) > _FEW_SETTINGS for arm in arms)
        self._tunes_lightly = is_large and not (is_accelerator or self.counts_runs)
        is_searched = not (self.counts_runs or all(arm.space.lists_rates for arm in arms))
        for arm in arms:
            arm.prepare(arm.space.configs)
            trials = [trial for trial in first if trial.arm is arm]
            arm.prepare([trials[0].config])
            pipeline = self._validated(arm.pipeline(trials[0].config))
            n = max(len(trials), _ROUND if is_accelerator and is_searched else 0)
            widths[pipeline.training] = pipeline.training.program.width_for(n)
            if self.trainer.warm([pipeline.val], trials[0], n):
                uncached.append(trials[0])
        traces = baseline.pipeline(baseline.space.configs[0]).traces
        traces.require_repeatable(after_ideas=True)
        prediction = traces.predict.out
        self._constant = chance.score(self.data, self.metric, prediction)
        if not any(arm.space.lists_rates for arm in arms):
            self._constant_val = chance.score(self.data, self.metric, prediction, "val")
        grids = [arm.space.settings for arm in arms]
        has_grid = any(len(settings) > 1 or settings[0].keys() & OF_TRAINING for settings in grids)
        for arm in arms:
            is_kept = arm.metric_only or (arm is baseline and arm.space.is_given)
            open_parts.require_inherited(arm)
            self._extras[arm] = open_parts.of(arm) if has_grid and not is_kept else []
            self._check(arm, prediction)
        if is_accelerator:
            self.parallel_runs = self._most_runs(widths)
        for arm in arms:
            arm.require_causal(arm.space.configs)
        for trial in uncached:
            wanted = self._test_outputs(trial.arm, trial.arm.pipeline(trial.config))
            self.trainer.warm(wanted.values(), trial, SEEDS_PER_CALL)
        return self._extras

    def estimate(self, arms: Sequence[TrackArm], trials: Sequence[Trial]) -> CostEstimate:
        return preview.estimate(arms, trials)

    def validate(self, trials: Sequence[Trial]) -> list[Validation]:
        self._progress.stage("tuning", len(trials))
        found = self.trainer.outputs(
            trials,
            lambda arm, pipeline: {"val": pipeline.val, "constant": self._constant_val},
            self._validated,
        )
        scores = [float(outputs["val"]) for outputs in found]
        self._defined |= {
            trial.seed for trial, score in zip(trials, scores, strict=True) if score != UNDEFINED
        }
        for trial in trials:
            if trial.seed not in self._defined:
                raise self._undefined("validation", trial.seed)
        constants = [float(outputs.get("constant", math.nan)) for outputs in found]
        return [
            Validation(math.nan if score == UNDEFINED else score, constant=constant)
            for score, constant in zip(scores, constants, strict=True)
        ]

    def test(self, trials: Sequence[Trial]) -> list[Scores]:
        self._progress.stage("testing", len(trials))
        scores = []
        for trial, outputs in zip(trials, self.trainer.test(trials, self._test_outputs), strict=True):
            if outputs["test"] == UNDEFINED:
                raise self._undefined("test", trial.seed)
            by_metric = {**outputs.get("all_scores", {}), self.metric.name: outputs["test"]}
            by_metric = {name: score for name, score in by_metric.items() if score != UNDEFINED}
            unavailable = trial.arm.pipeline(trial.config).traces.unavailable
            scores.append(Scores(by_metric, outputs.get("left_out", {}), unavailable))
        return scores

    def shared_rows(self, metric: str, seeds: Sequence[int]) -> SharedRows | None:
        is_on_extra_set = any(known.name == metric and known.on for known in self.track.metrics)
        return None if is_on_extra_set else self.track._shared_rows(seeds)

    def measure(self, baseline: Tested, idea: Tested) -> Measured:
        return details.measure(self.trainer, baseline, idea, may_train=not self.counts_runs)

    def models(self, tested: Tested) -> Models:
        pairs = zip(tested.trials, self.trainer.tested(tested.trials), strict=True)
        return {seed: arm.model(config, seed, outputs) for (arm, seed, config), outputs in pairs}

    def environment(self) -> Environment:
        return context.environment(self.data, time.perf_counter() - self._started)

    def matched(self, arms: Sequence[TrackArm], match: str) -> list[Arm]:
        if one_of("match", match, ["params", "work"]) == "params":
            return list(matching.with_equal_params(arms))
        return list(matching.with_equal_work(self.trainer, arms))

    def test_at_length(self, trials: Sequence[Trial], steps: int) -> np.ndarray:
        self._progress.stage("training the baseline at other lengths", len(trials))
        longer = functools.partial(Pipeline.with_steps, steps=steps)
        found = self.trainer.outputs(trials, lambda _, pipeline: {"test": pipeline.test}, longer)
        return column(found, "test")

    def rivals(self, challenge: str, typical: Sequence[Trial], details: Sequence[Details]) -> Rivals:
        return getattr(Challenger(typical, details, self.has_pilots), challenge)()

    def n_params(self, arm: TrackArm) -> int:
        return arm.n_params(arm.space.configs[0])

    def sweep(self, arm: TrackArm, seeds: Sequence[int], keep: Collection[str] = ()) -> Swept:
        self._progress.stage("training", len(arm.space.configs) * len(seeds))
        self._runner.prefetch(self.data.part("train"), list(map(Run, seeds)))  # while the arm is traced
        return sweeps.sweep(self.trainer, arm, seeds, keep)

    def fingerprint(self, arms: Sequence[TrackArm]) -> Fingerprint:
        content: list[Any] = [self.track._reference, self.lrs, dict(self.track.floors), self.directions]
        is_pure = True
        for arm in arms:
            space = arm.space
            content += [space.is_given, sorted(space.given_lrs), space.lists_rates, self._extras[arm]]
            for config in space.configs:
                pipeline = arm.pipeline(config)
                outputs = [pipeline.val, pipeline.test, pipeline.all_scores, self._constant]
                if arm.name != "baseline":
                    outputs.append(pipeline.checks)
                    claims = mechanism.claims(arm, config)
                    content += [(check.name, check.by_construction, claim) for check, claim in claims]
                content += [describe.config(config), [out.key(Run(0, config)) for out in outputs if out]]
                is_pure &= all(out.stage.pure for out in outputs if out)
        return Fingerprint(content, is_pure)

    def cache_keys(self, arm: TrackArm) -> set[str]:
        return arm.cost.asked

    def _most_runs(self, widths: Mapping[Training, int]) -> int:
        """Of any arm, in one call. A backend that is not to train compiles nothing, and estimates it."""
        most = min(
            training.fit(width) if self._compiles_ahead else training.program.max_width
            for training, width in widths.items()
        )
        return hosts.first_copy({"runs": most})["runs"]  # all hosts must make the same search

    def _validated(self, pipeline: Pipeline) -> Pipeline:
        """In a large grid few runs are tested, so it is quicker to train those again than to keep all."""
        return pipeline.scored_only if self._tunes_lightly else pipeline

    def _test_outputs(self, arm: TrackArm, pipeline: Pipeline) -> dict[str, Output | None]:
        training = pipeline.training
        wanted: dict[str, Output | None] = {name: training[name] for name in training.out}
        del wanted["checkpoints"]
        for step, score in zip(training.checkpoints, pipeline.validation_curve, strict=True):
            wanted[f"val at {step}"] = score
        wanted |= {
            "val": pipeline.val,
            "test": pipeline.test,
            "left_out": pipeline.left_out,
            **pipeline.traces.fixed.inputs,
        }
        if arm.name == "baseline":
            wanted |= {"constant": self._constant, "untrained": pipeline.untrained}
        if not arm.metric_only:
            if (scores := pipeline.all_scores) and scores.stage.pure:  # one prediction serves all metrics
                wanted["test"] = scores.stage[self.metric.name]
            wanted |= {
                "all_scores": scores,
                "leaks": pipeline.leaks,
                "first_state": pipeline.first_state,
                "checks": None if arm.name == "baseline" else pipeline.checks,
            }
        return wanted

    def _undefined(self, part: str, seed: int) -> InputError:
        return InputError(
            f"The metric {self.metric.name} is undefined on the {part} rows of seed {seed}, though the model "
            "did not diverge. That happens when those rows lack a class, or when the target or the "
            "prediction is constant. Use more rows, merge rare classes, or choose another metric."
        )

    def _check(self, arm: TrackArm, prediction: Any) -> None:
        mechanism.claims(arm, arm.space.configs[0])
        wanted = jax.tree.map(lambda a: a.shape, prediction)
        for pipeline in dict.fromkeys(map(arm.pipeline, arm.space.configs)):
            # A metric written for the baseline's output could silently misread one of another shape.
            if (found := jax.tree.map(lambda a: a.shape, pipeline.traces.predict.out)) != wanted:
                with located(arm.function):
                    raise InputError(
                        f"The {arm.name}'s prediction has shape {found} and the baseline's {wanted}. Give "
                        "its model base.n_outputs outputs; anything more goes in a pair (prediction, aux)."
                    )
            for output in filter(None, self._test_outputs(arm, pipeline).values()):
                output.stage.program.require_fit()


def _as_asked(track: Track, metric: Any, budget: Mapping[str, int | None]) -> tuple[Track, Metric]:
    """The track with a call's budget and metric, and the metric that decides."""
    listed = {known.name: known for known in track.metrics}
    if isinstance(metric, str) and one_of("metric", metric, listed | NAMED) in listed:
        metric = listed[metric]
    deciding = as_metric(metric or track.metrics[0])
    changes: dict[str, Any] = {name: value for name, value in budget.items() if value is not None}
    if deciding not in listed.values():
        changes["metrics"] = (deciding, *(other for other in listed.values() if other.name != deciding.name))
    return track.replace(**changes), deciding
