"""`jbench.check`: whether a comparison would run, and what it would cost."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jbench._api.options import Options
from jbench._evidence.figures import operations
from jbench._plan.experiment import Experiment
from jbench._spec.describe import idea_name
from jbench._spec.registry import Idea
from jbench._spec.script import Script
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames
from jbench._views import terminal
from jbench._views.summary import Table

if TYPE_CHECKING:
    from jbench._spec.track import Track


_FASTEST, _SLOWEST = 0.4, 3  # times the estimate: programs run at very different speeds


@dataclasses.dataclass(frozen=True, repr=False)
class Preview:
    """What `check` found.

    Attributes:
        shapes: The `shape` and `dtype` of one example's `x`, `y` and `prediction`.
        arms: For `"baseline"` and `"idea"`: `name`, `n_params`, `flop` in one run, `settings` and `runs`. An
            arm that lists fewer settings may make as many runs, since it tunes its training instead.
        runs: Of both arms, if the rates are easy to find and the verdict is clear.
        runs_range: The fewest and the most, with an empty cache. Challenges come on top.
        seconds: A rough time for `runs` on this machine's CPU.
        seconds_range: For `runs_range`. It has no upper end if an arm does work that cannot be counted.

    Of a script only the runs and the settings are known.
    """

    track: str
    metric: str
    arms: dict[str, dict[str, Any]]
    runs: int
    runs_range: tuple[int, int]
    steps: int | None = None
    shapes: dict[str, Any] = dataclasses.field(default_factory=dict)
    seconds: float | None = None
    seconds_range: tuple[int, int | None] | None = None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __repr__(self) -> str:
        counts = " to ".join(f"{count:,}" for count in dict.fromkeys(self.runs_range))
        title = f"{self.arms['idea']['name']} fits {self.track}: {counts} runs"
        header = ["arm", "listed settings", "usual runs"]
        rows = [[role, str(arm["settings"]), str(arm["runs"])] for role, arm in self.arms.items()]
        if self.seconds_range is None:
            return terminal.titled(Table(title, header, rows))
        from jbench._data.batch import written_shapes

        least, most = self.seconds_range
        time = f"over {least:,} s, since some work cannot be counted"
        if most is not None:
            time = f"{least:,} to {most:,} s on this CPU"
        title += f" of {self.steps:,} steps, and {time}"
        for row, arm in zip(rows, self.arms.values(), strict=True):
            row += [f"{arm['n_params']:,}", operations(arm["flop"])]
        table = terminal.titled(Table(title, [*header, "parameters", "FLOP"], rows))
        shapes = terminal.columns([[name, written_shapes(part)] for name, part in self.shapes.items()])
        return f"{table}\n\n{shapes}"


@users_frames()
@loading()
def check(idea_fn: str | Idea | Mapping[str, Any], track: str | Track | Script, **options: Any) -> Preview:
    """Trace both arms and train nothing. It raises what `compare` would raise before training.

    The arguments are those of `compare`. An error's `to_dict()` has the file and the line at fault.

    Example:
        >>> jbench.check("fractional_memory", "dynamics").arms["idea"]["n_params"]
    """
    common = Options.of(options | {"progress": False})
    plan = common.plan({"idea": idea_fn})
    with common.open(track, trains=False) as backend:
        experiment = Experiment(backend, plan)
        found, (fewest, most) = experiment.estimate(), experiment.range_of_runs()
    arms = {
        arm.name: {"name": idea_name(arm.idea), "settings": len(arm.space.settings), **found.arms[arm.name]}
        for arm in experiment.arms
    }
    runs = sum(arm["runs"] for arm in arms.values())
    times = None
    if found.seconds is not None:
        longest = None if found.is_partial else round(_SLOWEST * found.seconds * most / runs)
        times = round(_FASTEST * found.seconds * fewest / runs), longest
    return Preview(
        track=found.track,
        metric=backend.task.metric,
        arms=arms,
        runs=runs,
        runs_range=(fewest, most),
        steps=found.steps,
        shapes=dict(found.shapes),
        seconds=found.seconds,
        seconds_range=times,
    )
