"""What a track's tested runs show besides their scores."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from jbench._backends.jax import divergence, mechanism
from jbench._backends.jax.engine import hosts
from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.runner import Outputs, column
from jbench._backends.jax.engine.stages import Output, Run
from jbench._backends.jax.named_logs import logs_of
from jbench._backends.jax.trainer import Trainer
from jbench._backends.jax.training.method import Method
from jbench._backends.jax.training.target_scaling import unscaled
from jbench._backends.protocol import Measured, Tested, Trial
from jbench._jaxpr.constants import is_formula
from jbench._jaxpr.properties import digest, has_uncounted_work, inner_constants
from jbench._jaxpr.work import total
from jbench._runs.details import Controls, Curve, Details, Leaks, Pretrained, ValidationCurves, Work
from jbench._spec import describe
from jbench._spec.learner import Learner
from jbench._stats.paired import mean_and_std
from jbench._support.names import name_of

_ROUNDING = 1e-4  # of a weight, after many steps in float32


def measure(trainer: Trainer, baseline: Tested, idea: Tested, may_train: bool) -> Measured:
    """Finding where a run diverged takes training it again."""
    pipelines = [trial.arm.pipeline(trial.config) for trial in (baseline.typical, idea.typical)]
    first, second = _outside_numbers(pipelines) if pipelines[0].data.rows else (0, 0)
    checks = [] if idea.typical.arm.metric_only else mechanism.measured(trainer, baseline.trials, idea.trials)
    return Measured(
        _details(trainer, baseline, first, may_train),
        _details(trainer, idea, second, may_train),
        _controls(trainer, baseline, idea),
        checks,
    )


def work(trainer: Trainer, trial: Trial, step_seconds: float = 0.0) -> Work:
    trial.arm.prepare(trial.arm.space.configs)
    pipeline = trial.arm.pipeline(trial.config)
    counts, traces = pipeline.operations, pipeline.traces
    if isinstance(counts, Output):
        counts = trainer.outputs([trial], lambda *_: {"counts": pipeline.operations})[0]["counts"]
    return Work(
        steps=float(counts["step"]) * pipeline.steps,
        outside=sum(float(counts[name]) for name in ("init", "finish", "predict")),
        on_host=any(has_uncounted_work(traced.jaxpr) for traced in (traces.init, traces.finish)),
        is_partial=any(has_uncounted_work(traced.jaxpr) for traced in (traces.step, traces.predict)),
        n_steps=pipeline.steps,
        step_seconds=step_seconds,
        prediction=float(counts["predict"]),
    )


def stages(trial: Trial) -> list[Pretrained]:
    """The trainings that come before an arm's own, and those before them."""
    arm, _, config = trial

    def of(method: Method, pipeline: Pipeline) -> Iterator[Pretrained]:
        pairs = zip(method.written.pretraining, pipeline.stages, strict=True)
        for index, (stage, earlier) in enumerate(pairs):
            yield from of(method.stage(index), earlier)
            key = earlier.training.key(Run(0, config))[:16]
            flop = earlier.steps * total(earlier.traces.step.jaxpr) + total(earlier.traces.init.jaxpr)
            lr = earlier.traces.concrete["lr"]
            yield Pretrained(stage.name, key, earlier.steps, lr, flop, bool(stage.track), stage.extra_work)

    return list({stage.key: stage for stage in of(arm.method(config), arm.pipeline(config))}.values())


def _details(trainer: Trainer, tested: Tested, outside_numbers: int, may_train: bool) -> Details:
    arm, _, config = tested.typical
    outputs, pipeline, method = trainer.tested(tested.trials), arm.pipeline(config), arm.method(config)
    losses, is_finite = column(outputs, "curve"), np.isfinite(column(outputs, "test"))
    state = trainer.tested([tested.typical])[0]["state"]
    decay_source = None
    if "weight_decay" in config:
        decay_source = "grid" if arm.space.decays else "tuning"
    states = [run["state"] for run in outputs]
    with arm.data.tracing():
        training = method.record(states, state, decay_source, stages(tested.typical))
    progress = None
    if checkpoints := pipeline.training.checkpoints:
        names = [*(f"val at {step}" for step in checkpoints), "val"]
        validation = [np.array([run.get(name, np.nan) for name in names], float) for run in outputs]
        progress = ValidationCurves(np.array([*checkpoints, pipeline.steps]), validation)
    n_trainable = None
    if method.freezes:
        n_trainable = sum(leaf.size for leaf in jax.tree.leaves(unscaled(state)["params"]))
    guards = [run["leaks"] for run in itertools.compress(outputs, is_finite) if "leaks" in run]
    sees_future, mixes_rows = (any(run[kind] for run in guards) for kind in ("future", "rows"))
    model, schedule = name_of(getattr(method.written, "model", method.written)), arm.schedule(config)
    return Details(
        model="nnx" if model == "lambda" else model,
        defaults=describe.config(arm.signature.defaults),
        training=training,
        n_params=pipeline.traces.n_params,
        n_trainable=n_trainable,
        work=work(trainer, tested.typical, float(column(outputs, "step_seconds").min())),
        curve=Curve.of(losses),
        progress=progress,
        logs=logs_of(tested.trials, outputs),
        divergences=divergence.located(trainer, tested.trials) if may_train else (),
        leaks=Leaks(sees_future, mixes_rows, outside_numbers),
        scores_at_random=pipeline.traces.scores_at_random,
        nan_losses=int((is_finite & ~np.isfinite(losses).all(axis=1)).sum()),
        unmoved=sum(map(_is_unmoved, tested.trials, outputs)),
        schedule_in_steps=schedule.is_in_steps,
        schedule_decays=schedule.decays,
        timings=hosts.first_copy(arm.cost.totals()),
    )


def _is_unmoved(trial: Trial, outputs: Outputs) -> bool:
    """Whether a run's weights ended as they began. A weight decay may have shrunk them all alike."""
    if "first_state" not in outputs:
        return False
    pipeline = trial.arm.pipeline(trial.config)
    if pipeline.fits_before_steps and isinstance(trial.arm.method(trial.config).written, Learner):
        return False  # its steps may have nothing left to do, as after a solution in closed form
    params = functools.partial(pipeline.traces.params, fixed=outputs.get("fixed", ()))
    starts, ends = (jax.tree.leaves(params(state=outputs[name])) for name in ("first_state", "state"))
    changed = [pair for pair in zip(starts, ends, strict=True) if not np.array_equal(*pair)]
    if not changed:
        return bool(starts)
    return _is_shrunk(*map(_flattened, zip(*changed, strict=True)))


def _flattened(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(a).astype(np.result_type(a.dtype, np.float32)) for a in arrays])


def _is_shrunk(start: np.ndarray, end: np.ndarray) -> bool:
    """Whether `end` is `start` times one factor of at most 1. Among equal weights that shows nothing."""
    with np.errstate(all="ignore"):
        factor = np.abs(end).max() / np.abs(start).max() if np.ptp(np.abs(start)) else 1.0
        return bool(0 < factor <= 1 + _ROUNDING and np.allclose(end, factor * start, rtol=_ROUNDING, atol=0))


def _controls(trainer: Trainer, baseline: Tested, idea: Tested) -> Controls:
    outputs, first, second = trainer.tested(baseline.trials), baseline.typical, idea.typical

    def mean_of(name: str) -> float | None:
        return mean_and_std(column(outputs, name))[0] if all(name in run for run in outputs) else None

    def key(trial: Trial) -> str:
        return trial.arm.pipeline(trial.config).test.key(Run(0, {**trial.config, "lr": first.config["lr"]}))

    chance = next((name for name in ("constant", "untrained") if mean_of(name) is not None), None)
    return Controls(
        constant_score=mean_of("constant"),
        untrained_score=mean_of("untrained"),
        same_program=key(first) == key(second),
        same_optimizer=first.arm.has_optimizer_of(second.arm),
        chance_scores=column(outputs, chance) if chance else None,
    )


def _outside_numbers(pipelines: Sequence[Pipeline]) -> tuple[int, int]:
    """Count the numbers in the arrays that each arm carries into its training, and the other does not."""

    def arrays(pipeline: Pipeline) -> dict[bytes, int]:
        traces = pipeline.traces
        found = list(traces.fixed.arrays)
        for traced in (traces.init, traces.step, traces.finish, traces.predict):
            found += [*traced.consts, *inner_constants(traced.jaxpr)]
        if pipeline.data.track.generate is not pipelines[0].data.track.generate:
            found += pipeline.data.part("train").stage.program.traced.consts
        sizes = {digest(array): array.size for array in found if not is_formula(array)}
        return sizes | {key: size for stage in pipeline.stages for key, size in arrays(stage).items()}

    first, second = map(arrays, pipelines)
    return (
        sum(size for key, size in first.items() if key not in second),
        sum(size for key, size in second.items() if key not in first),
    )
