"""`jbench.ablate`: which arm, or which part of one idea, helps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jbench._api.calls import Call
from jbench._api.options import Options
from jbench._api.outcomes import study_result
from jbench._backends.choice import as_script
from jbench._evidence.evidence import assemble
from jbench._evidence.study import BASELINE, Row, StudyEvidence
from jbench._plan.experiment import Experiment
from jbench._results.study_results import Ablation
from jbench._runs.on_run import RunSender
from jbench._spec.describe import idea_name
from jbench._spec.registry import Idea, get_idea
from jbench._spec.script import Script
from jbench._support.errors import InputError, suggest
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames

if TYPE_CHECKING:
    from jbench._spec.learner import Grid
    from jbench._spec.track import Track


@users_frames()
@loading()
def ablate(
    ideas: Mapping[str, Any] | Sequence[Any],
    track: str | Track | Script,
    *,
    parts: bool = False,
    grids: Mapping[str, Grid] | None = None,
    **options: Any,
) -> Ablation:
    """Tune several arms alike, and judge each against one baseline, with a correction for their number.

    Args:
        ideas: A dict from name to idea, or a list of ideas.
        parts: Take them as the parts of one idea, applied in order. The arms are then each part alone,
            all of them, and all but each. They are applied to any `baseline`.
        grids: A grid for some of the arms, by name. A part has its grid in every arm that it is in.
        **options: Those of `compare`, which hold for each arm. By default there are enough `seeds` for the
            correction to be passable.

    Example:
        >>> print(jbench.ablate({"gelu": gelu, "norm": layer_norm}, "tabular", parts=True))
    """
    call = Call(ablate, locals())
    common = Options.of(options)
    sender, baseline = RunSender(common.on_run), common.baseline
    named, grids = _named(ideas, _arguments if as_script(track) else get_idea), grids or {}
    if BASELINE in named and baseline is None:
        baseline = named.pop(BASELINE)
    members = _combinations(list(named)) if parts else dict.fromkeys(named, ())
    if not members or BASELINE in members:
        raise InputError("ablate needs one idea or more, and only the baseline may be called 'baseline'.")
    for name in grids:
        if name != BASELINE and name not in members:
            raise InputError(f"grids names {name!r}, which is no arm. {suggest(name, [BASELINE, *members])}")
    arms = named
    if parts and as_script(track):
        arms = {label: _merged([baseline or {}, *map(named.get, names)]) for label, names in members.items()}
    elif parts:
        arms, grids = _stacked(named, members, baseline, grids)
    plan = common.replace(baseline=baseline).plan(arms, "ablation", len(members), grids)
    with common.open(track) as backend:
        experiment = Experiment(backend, plan)
        tables = experiment.run(sender)
        models = {label: experiment.models(label) for label in tables}
    rows = [Row(label, assemble(table), members[label]) for label, table in tables.items()]
    return study_result(StudyEvidence("ablation", rows), call, models)


def _stacked(
    parts: Mapping[str, Idea], members: Mapping[str, Sequence[str]], baseline: Any, grids: Mapping[str, Grid]
) -> tuple[dict[str, Idea], Mapping[str, Grid]]:
    """Each arm's idea, and the grids that are not already inside those."""
    from jbench._spec.stacking import stacked

    start = {BASELINE: get_idea(baseline)} if baseline else {}
    arms = {
        label: stacked(start | {name: parts[name] for name in names}, grids)
        for label, names in members.items()
    }
    if baseline:
        return arms, {name: grid for name, grid in grids.items() if name not in parts}
    return arms | dict(parts), grids


def _arguments(idea: Any) -> Mapping[str, Any]:
    if not isinstance(idea, Mapping):
        raise InputError(f"For a Script, each idea is a dict of its arguments; got {idea!r:.60}.")
    return idea


def _merged(parts: Sequence[Any]) -> dict[str, Any]:
    return {name: value for part in parts for name, value in part.items()}


def _named(ideas: Any, load: Callable[[Any], Any]) -> dict[str, Any]:
    if isinstance(ideas, Mapping):
        pairs = [(str(name), load(idea)) for name, idea in ideas.items()]
    elif isinstance(ideas, list | tuple):
        pairs = [(idea_name(idea), idea) for idea in map(load, ideas)]
    else:
        raise InputError(f"ablate takes a dict from name to idea, or a list; got a {type(ideas).__name__}.")
    if len(dict(pairs)) < len(pairs):
        raise InputError("Two of the ideas have one name. Pass a dict from name to idea.")
    return dict(pairs)


def _combinations(names: list[str]) -> dict[str, Sequence[str]]:
    if len(names) < 2 or "all" in names:
        raise InputError("parts=True needs two parts or more, and none of them may be called 'all'.")
    rows: dict[str, Sequence[str]] = {name: [name] for name in names} | {"all": names}
    others = {f"all but {name}": [other for other in names if other != name] for name in names}
    return rows | (others if len(names) > 2 else {})
