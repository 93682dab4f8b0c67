"""`jbench.sweep`: one arm over a grid and many seeds, with no verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jbench._engine.variant import Variant
from jbench._protocol.bench import Bench, Request, Weights, model_stages, without_initial_weights
from jbench._protocol.seeds import seed_list
from jbench._recipe import Grid, PyTree, name_of
from jbench._registry import Idea
from jbench._report.sweep import Sweep
from jbench._track import Metric, Track


def sweep(
    idea_fn: str | Idea | None,
    track: str | Track,
    *,
    grid: Grid | None = None,
    seeds: int | Sequence[int] = 8,
    metric: str | Metric | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    curves: bool = False,
    params: bool = False,
    precision: str = "highest",
    vectorize: str = "auto",
    progress: bool = True,
    cache: bool = True,
) -> Sweep:
    """Train one arm on every configuration and seed, and give its test scores.

    Args:
        idea_fn: An idea, or None for the track's baseline.
        curves: Keep the training loss of every epoch, as `.curves`.
        params: Keep the trained models, as `.params` and `.model()`.

    The other arguments are those of `compare`. Choosing by these scores is tuning on the test set;
    use `compare` for a verdict.

    Example:
        >>> jbench.sweep(None, "tabular", grid={"lr": [0.003, 0.01]}, seeds=1000).scores.shape
        (2, 1000)
    """
    run_seeds = seed_list(seeds)

    def wanted(variant: Variant) -> dict[str, Any]:
        kept = model_stages(variant) if params else {"trained": variant.training} if curves else {}
        return {"test": variant.test, **kept}

    def keep(name: str, value: PyTree) -> PyTree:
        return (
            {"curve": value["curve"]}
            if name == "trained" and not params
            else without_initial_weights(name, value)
        )

    with Bench(
        track,
        metric=metric,
        epochs=epochs,
        batch_size=batch_size,
        precision=precision,
        vectorize=vectorize,
        progress=progress,
        cache=cache,
    ) as bench:
        arm, plan = bench.arm("baseline" if idea_fn is None else "idea", idea_fn, grid, "grid")
        bench.progress.stage("training", len(plan.configs) * len(run_seeds))
        [outputs] = bench.run([Request(arm, plan.configs, wanted, keep)], run_seeds)
    return Sweep(
        name="baseline" if idea_fn is None else name_of(arm.idea),
        track=bench.track.name,
        metric=bench.metric.name,
        direction=bench.metric.direction,
        configs=[dict(config) for config in plan.configs],
        seeds=run_seeds,
        scores=np.array([[run["test"]["score"] for run in row] for row in outputs], float),
        curves=np.array([[run["trained"]["curve"] for run in row] for row in outputs]) if curves else None,
        params=[[run["trained"]["model"]["params"] for run in row] for row in outputs] if params else None,
        timings=arm.clock.totals(),
        _models=[
            Weights(bench.track, arm.blueprint(config), precision, dict(zip(run_seeds, row, strict=True)))
            for config, row in zip(plan.configs, outputs, strict=True)
            if params
        ],
    )
