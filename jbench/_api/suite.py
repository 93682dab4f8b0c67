"""`jbench.suite`: on which tasks an idea helps, and whether it does overall."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jbench._api.calls import Call
from jbench._api.options import Options
from jbench._api.outcomes import study_result
from jbench._backends.choice import as_script
from jbench._evidence.evidence import assemble
from jbench._evidence.study import Row, StudyEvidence
from jbench._plan.experiment import Experiment
from jbench._results.study_results import Suite
from jbench._runs.on_run import RunSender
from jbench._spec.registry import TRACKS, Idea, get_idea, get_track
from jbench._spec.script import Script
from jbench._support.errors import InputError, NotApplicable, UserCodeError
from jbench._support.modules import loading
from jbench._support.tracebacks import users_frames
from jbench.tracks import GENERAL

if TYPE_CHECKING:
    from jbench._spec.track import Track

SETS = {
    "quick": list(GENERAL),
    "sequence": [
        "dynamics",
        "sequence",
        "adding",
        "recall",
        "multi_query_recall",
        "selective_copy",
        "parity",
        "language",
    ],
}


@users_frames()
@loading()
def suite(
    idea_fn: str | Idea | Mapping[str, Any],
    tracks: str | Sequence[str | Track | Script] = "quick",
    **options: Any,
) -> Suite:
    """Compare an idea on several tracks, and pool them into one verdict.

    A track that the idea cannot fit, or on which it raises, is listed with the reason and left out.

    Args:
        tracks: A list, or one of the sets `"quick"`, `"sequence"` and `"all"`.
        **options: Those of `compare`, which hold for each track.

    Example:
        >>> print(jbench.suite(lambda base: base.replace(optimizer=optax.lion), "quick"))
    """
    call = Call(suite, locals())
    common = Options.of(options)
    sender = RunSender(common.on_run)
    named, skipped = _named(tracks)
    if not any(map(as_script, named.values())):
        get_idea(idea_fn)  # type: ignore[arg-type]  # a misspelt name is no reason to skip a track
    plan = common.plan({"idea": idea_fn}, "suite", len(named))
    tables, models, refusals = {}, {}, []
    for label, track in named.items():
        with common.open(track) as backend:
            try:
                experiment = Experiment(backend, plan)
            except (NotApplicable, InputError, UserCodeError) as refusal:
                skipped[label] = str(refusal).partition("\n")[0]
                refusals.append(refusal)
                continue
            tables[label] = experiment.run(sender)["idea"]
            models[label] = experiment.models("idea")
    if not tables:
        raise refusals[0]
    rows = [Row(label, assemble(table)) for label, table in tables.items()]
    return study_result(StudyEvidence("suite", rows, skipped=skipped), call, models)


def _named(tracks: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The tracks by label, and why any of a named set is not available."""
    sets = SETS | {"all": TRACKS.built_in}
    is_set, found, missing = isinstance(tracks, str) and tracks in sets, [], {}
    if is_set:
        tracks = sets[tracks]
    elif isinstance(tracks, str) or not hasattr(tracks, "__iter__"):
        tracks = [tracks]
    for track in tracks:
        try:
            found.append(as_script(track) or get_track(track))
        except InputError as error:
            if not is_set:
                raise
            missing[str(track)] = str(error)
    names = [track.name for track in found]
    named = {
        track.name if names.count(track.name) == 1 else getattr(track, "_reference", track.name): track
        for track in found
    }
    if not found or len(named) < len(found):
        raise InputError(f"A suite needs one track or more, each with a name of its own; got {names}.")
    return named, missing
