"""`jbench.compare`: the main job."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jbench._api.calls import Call
from jbench._api.options import Options
from jbench._api.outcomes import result
from jbench._plan.experiment import Experiment
from jbench._plan.seeds import USUAL
from jbench._results.result import Result
from jbench._runs.on_run import OnRun, RunSender
from jbench._spec.registry import Idea
from jbench._spec.script import Script
from jbench._stats.paired import MIN_EFFECT
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames

if TYPE_CHECKING:
    from jbench._spec.learner import Grid
    from jbench._spec.metrics import Metric
    from jbench._spec.track import Track


@users_frames()
@loading()
def compare(
    idea_fn: str | Idea | Mapping[str, Any],
    track: str | Track | Script,
    *,
    baseline: str | Idea | Mapping[str, Any] | None = None,
    grid: Grid | None = None,
    baseline_grid: Grid | None = None,
    trials: int | None = None,
    seeds: int | Sequence[int] | str = USUAL,
    max_seeds: int = 32,
    max_runs: int | None = None,
    tuned: bool = False,
    worth: bool = False,
    challenge: bool = False,
    match: str | None = None,
    margin: float | None = None,
    min_effect: float = MIN_EFFECT,
    metric: str | Metric | Callable[..., Any] | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    precision: str = "highest",
    vectorize: str = "auto",
    progress: bool = True,
    cache: bool = True,
    workers: int | None = None,
    executor: Any = None,
    on_run: OnRun | None = None,
) -> Result:
    """Tune an idea and its baseline alike on validation data, then judge them on paired test seeds.

    Args:
        idea_fn: A function `Recipe -> Recipe | Learner`, a registered name, or `"file.py:function"`. For a
            `Script`, a dict of its arguments.
        track: A `Track`, a `Script`, a registered name, or `"file.py:name"`.
        baseline: Another idea to compare against, in place of the track's baseline.
        grid: A dict of lists or a list of dicts. Leave `lr` out, and it is searched for.
        baseline_grid: The baseline's grid, kept as given. By default it matches the idea's effort.
        trials: The points to draw from the grids' `LogUniform` and `Uniform` ranges; 8 by default.
        seeds: A count, a list, or `"auto"` to add 8 at a time until the answer is clear. By default 8, or 6
            if `tuned`.
        max_seeds: The most seeds `"auto"` may use, from 8 to 64.
        max_runs: The most runs to make, of both arms together.
        tuned: Says that you have tuned both arms, so each runs once on each seed. Give each arm's `lr` in its
            grid. For a `Script`, its defaults and the idea may give them.
        worth: Say what the effect is worth in training also if the idea is worse, or with `tuned`. That
            trains the baseline at other lengths, so by default it is done only for a win.
        challenge: Test a win against standard tricks, equal size, equal work, more training and more width.
        match: `"params"` to give the baseline the idea's number of parameters, by changing its width.
            `"work"` to train the cheaper arm for longer, until both have done the same work.
        margin: Also test that the arms differ by no more than this fraction, such as 0.05, and that the
            idea is no worse than that: see `comparison.non_inferior`.
        min_effect: A mean difference below this fraction of the baseline's mean is rounding.
        metric: The deciding metric: a name such as `"auroc"`, a `Metric`, or a NumPy or scikit-learn
            function of targets and predictions.
        epochs, steps, batch_size: In place of the track's, for both arms.
        precision: Of matrix products: `"highest"`, or `"high"` or `"default"` for faster accelerators.
        vectorize: How one call covers its seeds: `"vmap"`, `"map"`, or `"auto"` for the faster here.
        progress: Show progress in terminals and notebooks.
        cache: Read and write finished runs on disk.
        workers, executor: For a `Script`, in place of its own.
        on_run: A function that is called with each tested run's record, to send it to a tracker.

    Raises:
        InputError: The request or the data is refused.
        UserCodeError: The idea or the track raised.
        NotApplicable: The idea cannot fit the track.

    Example:
        >>> def lion(base):
        ...     return base.replace(optimizer=optax.lion)
        >>> print(jbench.compare(lion, "tabular"))
    """
    call = Call(compare, locals())
    options, sender = Options.among(locals()), RunSender(on_run)
    plan = options.plan({"idea": idea_fn})
    with options.open(track) as backend:
        experiment = Experiment(backend, plan)
        table, models = experiment.run(sender)["idea"], experiment.models("idea")
    return result(table, call, models)
