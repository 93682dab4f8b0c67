"""What a comparison on a track would cost, from its traced programs alone."""

import collections
from collections.abc import Sequence

from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.traces import Traces
from jbench._backends.protocol import CostEstimate, Trial
from jbench._data.batch import described_shapes
from jbench._jaxpr import work
from jbench._jaxpr.properties import has_uncounted_work
from jbench._support.machine import cores

# Round figures for a server's CPU core.
_EFFORT_PER_SECOND, _COMPILE_SECONDS = 5e10, 3.0


def estimate(arms: Sequence[TrackArm], trials: Sequence[Trial]) -> CostEstimate:
    counts = collections.Counter(trial.arm for trial in trials)
    pipelines = {arm: arm.pipeline(arm.space.configs[0]) for arm in arms}
    effort = sum(counts[arm] * _effort(pipelines[arm]) for arm in arms)
    data, prediction = arms[0].data, pipelines[arms[0]].traces.predict.out
    return CostEstimate(
        track=data.track._reference,
        arms={
            arm.name: {"runs": counts[arm], "n_params": pipeline.traces.n_params, "flop": _flop(pipeline)}
            for arm, pipeline in pipelines.items()
        },
        steps=data.track._total_steps,
        shapes={
            "x": described_shapes(data.spec.x),
            "y": described_shapes(data.spec.y),
            "prediction": described_shapes(prediction, 1),
        },
        seconds=float(f"{2 * _COMPILE_SECONDS + effort / _EFFORT_PER_SECOND / cores():.2g}"),
        is_partial=not all(_is_counted(pipeline.traces) for pipeline in pipelines.values()),
    )


def _is_counted(traces: Traces) -> bool:
    programs = [program.jaxpr for program in (traces.init, traces.step, traces.finish, traces.score)]
    return not any(has_uncounted_work(program) or work.has_open_loop(program) for program in programs)


def _effort(pipeline: Pipeline) -> float:
    """Of one run with its scoring. A seed's stages serve about two of its runs.

    An open loop counts once, so that the least time holds. There is then no longest.
    """
    traces = pipeline.traces
    programs = traces.step, traces.init, traces.finish, traces.score
    step, *outside = (work.total(program.jaxpr, work.effort, trips=1) for program in programs)
    return pipeline.steps * step + sum(outside) + sum(map(_effort, pipeline.stages)) / 2


def _flop(pipeline: Pipeline) -> float:
    traces = pipeline.traces
    outside = sum(work.total(program.jaxpr) for program in (traces.init, traces.finish, traces.predict))
    return float(outside + pipeline.steps * work.total(traces.step.jaxpr))
