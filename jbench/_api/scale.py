"""`jbench.scale`: whether a gain grows, holds or fades with size."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jbench._api.calls import Call
from jbench._api.outcomes import study_result
from jbench._backends.choice import as_script, open_backend
from jbench._evidence.evidence import assemble
from jbench._evidence.study import Row, StudyEvidence
from jbench._plan.experiment import Experiment
from jbench._plan.plan import Plan
from jbench._plan.seeds import family_seeds
from jbench._results.study_results import Scaling
from jbench._runs.on_run import OnRun, RunSender
from jbench._spec.registry import Idea, get_idea, get_track
from jbench._spec.script import Script
from jbench._support.errors import InputError, is_number, whole_number
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames

if TYPE_CHECKING:
    from jbench._spec.learner import Grid
    from jbench._spec.track import Track

_OF_THE_MODEL, _OF_THE_BUDGET = ("width", "depth"), ("steps", "epochs", "batch_size")


@users_frames()
@loading()
def scale(
    idea_fn: str | Idea | Mapping[str, Any],
    track: str | Track | Script | Callable[..., Track],
    *,
    baseline: str | Idea | Mapping[str, Any] | None = None,
    grid: Grid | None = None,
    seeds: int | Sequence[int] | None = None,
    on_run: OnRun | None = None,
    **options: Any,
) -> Scaling:
    """Compare an idea at several sizes, with both arms tuned afresh at each, and test the trend.

    Give one list of sizes: `width` or `depth` of the baseline's model, which the idea's follows in
    proportion; `steps`, `epochs`, `batch_size` or `n_train`; or an argument of the track or the script.
    The other arguments are those of `compare` and `ablate`.

    Example:
        >>> print(jbench.scale(gelu, "tabular", width=[16, 32, 64, 128]))
    """
    call = Call(scale, locals())
    sender = RunSender(on_run)
    axis, values = _axis(options)
    options.pop(axis)
    chosen = family_seeds(seeds, len(values))
    points = [_at(axis, value, track, [baseline, idea_fn], options) for value in values]
    if axis in _OF_THE_MODEL and not as_script(track):
        _require_growth(axis, points[0], points[-1], grid)
    labels, tables, models = [f"{axis}={value:g}" for value in values], [], {}
    for label, (sized, (rival, idea), settings) in zip(labels, points, strict=True):
        with open_backend(sized, settings) as backend:
            experiment = Experiment(
                backend, Plan({"idea": idea}, chosen, rival, {"idea": grid}, study="scale")
            )
            tables.append(experiment.run(sender, label)["idea"])
            models[label] = experiment.models("idea")
    rows = [
        Row(label, assemble(table), size=size)
        for label, table, size in zip(labels, tables, values, strict=True)
    ]
    return study_result(StudyEvidence("scale", rows, axis), call, models)


Point = tuple[Any, list[Any], dict[str, Any]]  # a track, its baseline and idea, and the options


def _axis(options: dict[str, Any]) -> tuple[str, list[Any]]:
    lists = {name: v for name, v in options.items() if hasattr(v, "__len__") and not isinstance(v, str)}
    if len(lists) != 1:
        raise InputError(
            f"scale takes one list of sizes, such as width=[16, 32, 64]; got {list(lists) or 'none'}."
        )
    [(axis, given)] = lists.items()
    values = given.tolist() if hasattr(given, "tolist") else list(given)
    if not all(is_number(value) and 0 < value < math.inf for value in values) or len(set(values)) < 2:
        raise InputError(f"{axis} must list two or more different positive numbers; got {given!r}.")
    return axis, sorted(set(values))


def _at(axis: str, value: Any, track: Any, ideas: list[Any], options: dict[str, Any]) -> Point:
    if script := as_script(track):
        if any(axis in (idea or {}) for idea in ideas):
            raise InputError(f"{axis} is the size that varies, so neither arm may set it.")
        return script.replace(defaults={**script.defaults, axis: value}), ideas, options
    from jbench._spec import sizes
    from jbench._spec.idea import unchanged

    if axis in _OF_THE_BUDGET:
        return get_track(track), ideas, options | {axis: whole_number(axis, value)}
    if axis == "n_train":
        sized = get_track(track).replace(n_train=value)
        sized.baseline.spec  # noqa: B018  (a data set with too few rows is refused now)
        return sized, ideas, options
    if axis not in _OF_THE_MODEL:
        return get_track(track, **{axis: value}), ideas, options
    track = get_track(track)
    if not (own := sizes.sizes_of(getattr(track.baseline, "model", None), axis)):
        raise InputError(
            f"The baseline of {track.name!r} has no part named {axis}. Give its model that field."
        )
    factor = whole_number(axis, value) / max(own)
    return track, [sizes.resized(get_idea(idea or unchanged), axis, factor) for idea in ideas], options


def _require_growth(axis: str, smallest: Point, largest: Point, grid: Grid | None) -> None:
    """An arm that kept its size while the other grew would show a trend that is not there."""
    with open_backend(smallest[0], smallest[2]) as backend:
        for i, (name, own) in enumerate({"baseline": None, "idea": grid}.items()):
            arms = [backend.arm(name, ideas[i], own, metric_only=True) for _, ideas, _ in (smallest, largest)]
            if backend.n_params(arms[0]) == backend.n_params(arms[1]):
                raise InputError(
                    f"The {name}'s model does not change with {axis}. Build it from base.model.{axis}, or "
                    f"give the idea an argument named {axis}."
                )
