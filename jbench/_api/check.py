"""`jbench.check`: whether a comparison would run, and what it would cost."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jbench._backends.choice import open_backend
from jbench._evidence.figures import operations
from jbench._plan.experiment import Experiment
from jbench._plan.plan import Plan
from jbench._plan.seeds import choose_seeds
from jbench._spec.describe import idea_name
from jbench._spec.registry import Idea
from jbench._spec.script import Script
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames
from jbench._views import terminal
from jbench._views.summary import Table

if TYPE_CHECKING:
    from jbench._spec.learner import Grid
    from jbench._spec.track import Track


@dataclasses.dataclass(frozen=True, repr=False)
class Preview:
    """What `check` found.

    Attributes:
        shapes: The `shape` and `dtype` of one example's `x`, `y` and `prediction`.
        arms: For `"baseline"` and `"idea"`: `name`, `n_params`, `flop` in one run, `settings` and `runs`. An
            arm that lists fewer settings may make as many runs, since it tries weight decays instead.
        runs: Of both arms, if no search for a rate has to go far. For a script, those not yet stored.
        seconds: A rough time on this machine's CPU, with an empty cache.

    Of a script only the runs and the settings are known.
    """

    track: str
    metric: str
    arms: dict[str, dict[str, Any]]
    runs: int
    steps: int | None = None
    shapes: dict[str, Any] = dataclasses.field(default_factory=dict)
    seconds: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        title = f"{self.arms['idea']['name']} fits {self.track}: about {self.runs:,} runs"
        rows = [[role, str(arm["settings"]), str(arm["runs"])] for role, arm in self.arms.items()]
        if self.steps is None:
            return terminal.titled(Table(f"{title} still to make", ["arm", "listed settings", "runs"], rows))
        from jbench._data.batch import written_shapes

        title += f" of {self.steps:,} steps, and roughly {self.seconds:,.0f} s on this CPU"
        for row, arm in zip(rows, self.arms.values(), strict=True):
            row += [f"{arm['n_params']:,}", operations(arm["flop"])]
        table = terminal.titled(Table(title, ["arm", "listed settings", "runs", "parameters", "FLOP"], rows))
        shapes = terminal.columns([[name, written_shapes(own)] for name, own in self.shapes.items()])
        return f"{table}\n\n{shapes}"


@users_frames()
@loading()
def check(
    idea_fn: str | Idea | Mapping[str, Any],
    track: str | Track | Script,
    *,
    baseline: str | Idea | Mapping[str, Any] | None = None,
    grid: Grid | None = None,
    baseline_grid: Grid | None = None,
    seeds: int | Sequence[int] | str = 8,
    match: str | None = None,
    **options: Any,
) -> Preview:
    """Trace both arms and train nothing. It raises what `compare` would raise before training.

    The arguments are those of `compare`. An error's `to_dict()` has the file and the line at fault.

    Example:
        >>> jbench.check("fractional_memory", "dynamics").arms["idea"]["n_params"]
    """
    grids = {"baseline": baseline_grid, "idea": grid}
    plan = Plan({"idea": idea_fn}, choose_seeds(seeds), baseline, grids, match)
    with open_backend(track, options | {"progress": False}, trains=False) as backend:
        experiment = Experiment(backend, plan)
        found = experiment.estimate()
    arms = {
        arm.name: {"name": idea_name(arm.idea), "settings": len(arm.space.settings), **found.arms[arm.name]}
        for arm in experiment.arms
    }
    runs = sum(arm["runs"] for arm in arms.values())
    return Preview(
        found.track, backend.task.metric, arms, runs, found.steps, dict(found.shapes), found.seconds
    )
