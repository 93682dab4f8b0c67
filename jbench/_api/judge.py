"""`jbench.judge`: keep or discard an edit."""

import dataclasses
import os

import numpy as np

from jbench._backends.choice import open_backend
from jbench._backends.protocol import Backend
from jbench._evidence.evidence import Evidence, assemble
from jbench._plan import edits
from jbench._plan.plan import Plan
from jbench._report import write
from jbench._results import history
from jbench._results.result import Result
from jbench._runs.table import ArmRuns, PairedRuns, Protocol, Provenance, RunTable
from jbench._runs.task import Edit
from jbench._runs.tuning import Tuning
from jbench._spec.script import Arguments, Script
from jbench._stats.paired import BETTER
from jbench._support.errors import InputError, UserCodeError
from jbench._support.process_tree import temporary_folder
from jbench._support.snapshots import Repository

_LARGEST_P = 0.025  # so that few useless edits are kept even if an unlucky baseline lets all through


def judge(
    script: Script,
    against: str = "HEAD",
    *,
    margin: float | None = None,
    name: str | None = None,
    progress: bool = True,
    cache: bool = True,
) -> Result:
    """Judge the working tree around the current folder against a Git revision. The result has `keep`.

    Args:
        script: One with a command. If that has `{lr}`, both sides are tuned. If not, they run as written.
        margin: Also keep an edit that is worse by no more than this fraction, such as 0.01.
        name: What the result and the history call the edit; by default the files that it changes.
        progress, cache: As in `compare`.

    Example:
        >>> jbench.judge(jbench.Script(["python", "train.py", "--seed", "{seed}"])).keep
    """
    if not isinstance(script, Script) or callable(script.train):
        raise InputError("judge runs each side in a copy of the project, so give it a Script with a command.")
    repository = Repository(against)
    with temporary_folder() as scratch:
        baseline, edited, diff = repository.snapshots(scratch)
        files = ", ".join(edited.changed[:3]) + (", ..." if edited.changed[3:] else "")
        plan = Plan(
            ideas={"edit": edited},
            seeds=edits.confirming_seeds(baseline.tree + edited.tree),
            baseline=baseline,
            margin=margin,
            tuned=not Arguments(script).takes("lr"),
            labels={"baseline": repository.against[:7], "edit": name or f"edit of {files}"},
        )
        with open_backend(script, {"progress": progress, "cache": cache}) as backend:
            evidence = judged(backend, plan, Edit(repository.against, repository.head, diff))
    result = Result(write.report(evidence), _evidence=evidence)
    history.keep(result)
    return result


def judged(backend: Backend, plan: Plan, edit: Edit) -> Evidence:
    """The plan's evidence, with the decision on the edit."""
    try:
        runs = edits.run(backend, plan)
    except UserCodeError as error:
        if error.arm != "edit":
            raise
        failure = str(error).replace(f"{plan.ideas['edit'].folder}{os.sep}", "")
        edit = edit._replace(reason=f"The edit failed: {failure.splitlines()[-1]}", failure=failure)
        baseline = ArmRuns("baseline", plan.labels["baseline"], np.full(1, np.nan))
        idea = ArmRuns("idea", plan.labels["edit"], np.full(1, np.nan))
        runs = PairedRuns(backend.task, baseline, idea, Protocol(seeds=[0]))
    if plan.tuned:
        baseline, idea = (dataclasses.replace(arm, tuning=Tuning(is_by_user=True)) for arm in runs.arms)
        runs = dataclasses.replace(runs, baseline=baseline, idea=idea)
    evidence = assemble(RunTable(runs))
    if not edit.failure:
        keep, reason = _decision(evidence, is_confirmation=runs.protocol.seeds == plan.seeds.test)
        edit = edit._replace(keep=keep, reason=reason)
    # The user does not choose the seeds, and a run that failed has not diverged.
    warnings = [] if edit.failure else [w for w in evidence.conclusion.warnings if w.code != "underpowered"]
    conclusion = evidence.conclusion.of(runs.test, None, warnings)
    call = f"jbench.judge({backend.named.reference!r}, against={edit.against!r}, margin={plan.margin})"
    provenance = Provenance(call, environment=backend.environment()._replace(edit=edit))
    return dataclasses.replace(evidence, conclusion=conclusion, provenance=provenance)


def _decision(evidence: Evidence, is_confirmation: bool) -> tuple[bool, str]:
    test, seeds = evidence.test, f"{evidence.n} {'fresh' if is_confirmation else 'screening'} seeds"
    if faults := [warning.message for warning in evidence.conclusion.warnings if warning.breaks_trust]:
        return False, faults[0]
    if is_confirmation and test.verdict == BETTER and test.p_value < _LARGEST_P:
        return True, f"The edit is better on {seeds}, with p = {test.p_value:.2g}."
    if test.equivalence:
        keep = is_confirmation and bool(test.non_inferior)
        return keep, f"On {seeds} the edit is {'shown' if keep else 'not shown'} to be within the margin."
    if test.ties == evidence.n:
        return False, f"The edit gave exactly the baseline's scores on {seeds}."
    needed = f"be better with p < {_LARGEST_P}; p is {test.p_value:.2g}" if is_confirmation else "win on all"
    return False, f"The edit won on {test.idea_wins} of {seeds}, and must {needed}."
