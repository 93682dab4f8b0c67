"""`jbench.scale`: whether a gain lasts as the compute grows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jbench._api.calls import Call
from jbench._api.ladder import Ladder
from jbench._api.options import Options
from jbench._api.outcomes import study_result
from jbench._evidence.study import Row, StudyEvidence
from jbench._results.study_results import Scaling
from jbench._runs.on_run import RunSender
from jbench._spec.registry import Idea
from jbench._spec.script import Script
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames

if TYPE_CHECKING:
    from jbench._spec.track import Track


@users_frames()
@loading()
def scale(
    idea_fn: str | Idea | Mapping[str, Any],
    track: str | Track | Script | Callable[..., Track],
    *,
    rungs: int | None = None,
    stop_early: bool = True,
    **options: Any,
) -> Scaling:
    """Compare an idea at each rung of a ladder of sizes, and test whether its gain lasts.

    `language` has a ladder of its own. For any other, give lists of sizes that grow together: `width` or
    `depth` of the baseline's model, which the idea's follows in proportion; `steps`, `epochs`, `batch_size`
    or `n_train`; or an argument of the track or the script.

    Args:
        rungs: How many to climb. By default that is all that are listed, or 3 of the track's own.
        stop_early: Stop once the idea has lost on two rungs, unless it is catching up.
        **options: The lists of sizes, and the options of `compare`, which hold for each rung.

    Example:
        >>> print(jbench.scale("muon", "language"))
        >>> print(jbench.scale(gelu, "tabular", width=[32, 48, 64], steps=[500, 1000, 2000]))
    """
    call = Call(scale, locals())
    sizes = {name: value for name, value in options.items() if _is_list_of_sizes(name, value)}
    common = Options.of({name: value for name, value in options.items() if name not in sizes})
    ladder, sender = Ladder(idea_fn, track, sizes, rungs, common), RunSender(common.on_run)
    rows: list[Row] = []
    models = {}
    for row, of_row in ladder.climb(sender):
        rows.append(row)
        models[row.label] = of_row
        if stop_early and StudyEvidence("scale", list(rows)).is_hopeless:
            break
    skipped = dict.fromkeys(ladder.labels[len(rows) :], "the idea lost twice, and was not catching up")
    return study_result(StudyEvidence("scale", rows, ladder.axis, skipped), call, models)


def _is_list_of_sizes(name: str, value: Any) -> bool:
    is_list = isinstance(value, Sequence) or bool(getattr(value, "shape", None))
    return is_list and not isinstance(value, str) and name not in ("seeds", "grid", "baseline_grid")
