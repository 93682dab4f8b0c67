"""`jbench.sweep`: one arm over a grid and many seeds, with no verdict."""

from collections.abc import Sequence

from jbench._api.options import Options
from jbench._backends.protocol import of_track
from jbench._evidence.faults import schedule_in_steps
from jbench._plan.seeds import seed_list
from jbench._results.sweep import Sweep
from jbench._runs.details import Details
from jbench._runs.on_run import OnRun, RunSender
from jbench._spec import describe
from jbench._spec.describe import idea_name
from jbench._spec.grid import require_ranges
from jbench._spec.learner import Grid
from jbench._spec.metrics import Metric
from jbench._spec.registry import Idea
from jbench._spec.track import Track
from jbench._support.errors import warn
from jbench._support.tracebacks import users_frames


@users_frames()
def sweep(
    idea_fn: str | Idea | None,
    track: str | Track,
    *,
    grid: Grid | None = None,
    trials: int | None = None,
    seeds: int | Sequence[int] = 8,
    metric: str | Metric | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    curves: bool = False,
    params: bool = False,
    precision: str = "highest",
    vectorize: str = "auto",
    progress: bool = True,
    cache: bool = True,
    on_run: OnRun | None = None,
) -> Sweep:
    """Train one arm on every configuration and seed, and give its test scores.

    Args:
        idea_fn: An idea, or None for the track's baseline.
        curves: Keep the training loss of every epoch, as `.curves`.
        params: Keep the trained models, as `.params` and `.model()`.

    The other arguments are those of `compare`, but a grid without `lr` is crossed with the track's `lrs`.
    Choosing by these scores is tuning on the test set; use `compare` for a verdict.

    Example:
        >>> jbench.sweep(None, "tabular", grid={"lr": [0.003, 0.01]}, seeds=1000).scores.shape
        (2, 1000)
    """
    options = Options.among(locals())
    run_seeds, sender = seed_list(seeds), RunSender(on_run)
    keep = [name for name, is_kept in {"curves": curves, "params": params, "logs": sender}.items() if is_kept]
    with options.open(track) as opened:
        backend = of_track(opened, "sweep")
        arm = backend.arm("baseline" if idea_fn is None else "idea", idea_fn, grid, metric_only=True)
        require_ranges([arm.space], trials)
        found, task = backend.sweep(arm, run_seeds, keep), backend.task
    for config, scores, logs in zip(arm.space.configs, found.scores, found.logs, strict=False):
        values = describe.config(config)
        place = [idea_name(idea_fn), ",".join(f"{name}={value}" for name, value in values.items())]
        configs = [values] * len(run_seeds)
        sender.send_arm(task, place, arm.name, run_seeds, configs, {task.metric: scores}, Details(logs=logs))
    if found.schedule_in_steps:
        warn(schedule_in_steps(arm.name))
    if found.n_undefined:
        warn(f"{task.metric} is undefined on {found.n_undefined} runs, which score NaN.")
    return Sweep(
        name=idea_name(idea_fn),
        track=task.name,
        metric=task.metric,
        direction=task.direction,
        configs=[dict(config) for config in arm.space.configs],
        seeds=run_seeds,
        scores=found.scores,
        curves=found.curves,
        params=found.params,
        timings=found.timings,
        _models=found.models,
    )
