"""The warnings that only a table of runs can call for."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jbench._runs.imported.choice import key_of
from jbench._runs.imported.lengths import Lengths
from jbench._runs.imported.pairing import Pairing
from jbench._runs.imported.rows import ImportedRun
from jbench._runs.table import ArmRuns, PairedRuns, ResultWarning
from jbench._stats.paired import BETTER, WORSE
from jbench._support.names import listed


def added(
    runs: PairedRuns, pairing: Pairing, lengths: Lengths, extra_work: bool, pooled_verdict: str
) -> PairedRuns:
    """The runs with their warnings. Those that could explain what is claimed for a method break trust.

    Args:
        extra_work: Whether the user has said that a longer training is meant.
        pooled_verdict: That of all tasks, which rests on these runs even if they show no win by themselves.
    """
    favoured = _favoured(runs, pooled_verdict)
    found = list(_ignores_seed(runs))
    for arm, rival in (runs.arms, runs.arms[::-1]):
        found += _missing_runs(pairing, arm, favoured)
        found += _selection(pairing, arm.name, arm in favoured)
        found += _trained_longer(pairing, lengths, arm.name, rival.name, arm in favoured and not extra_work)
    return dataclasses.replace(runs, noticed=found)


def _favoured(runs: PairedRuns, pooled_verdict: str) -> list[ArmRuns]:
    """The arms that are said to be better than the other, or no worse."""
    verdicts, test = {runs.test.verdict, pooled_verdict}, runs.test
    claims = {
        runs.baseline: WORSE in verdicts or test.equivalent,
        runs.idea: BETTER in verdicts or test.equivalent or test.non_inferior,
    }
    return [arm for arm, is_claimed in claims.items() if is_claimed]


def _ignores_seed(runs: PairedRuns) -> Iterator[ResultWarning]:
    """Scores with under four digits may agree by chance."""
    are_repeated = all(len(arm.scores) > 1 and np.ptp(arm.scores) == 0 for arm in runs.arms)
    if are_repeated and all(float(f"{arm.scores[0]:.3g}") != arm.scores[0] for arm in runs.arms):
        yield ResultWarning(
            "ignores_seed",
            "Each method has the same test score in all of its runs, so they are one run many times. Seed "
            "the data order and the initial weights with the run's seed.",
            True,
        )


def _missing_runs(pairing: Pairing, arm: ArmRuns, favoured: Sequence[ArmRuns]) -> Iterator[ResultWarning]:
    choice = pairing.choices[arm.name]
    if any(key_of(run) is None for run in choice.lost):
        where = f"in {_rows(choice.lost)}"
    else:
        seeds = pairing.lost_seeds(arm.name)
        where = f"on seed {_some(seeds)}" if seeds else ""
    if where:
        yield ResultWarning(
            "missing_runs",
            f"{arm.name} has no finished run {where}. If that run failed, leaving it out helps {arm.name}. "
            "Run it.",
            arm in favoured,
        )
    if choice.passed_over:
        yield ResultWarning(
            "missing_runs",
            f"{arm.name} did better in tuning than with its tested setting in {_rows(choice.passed_over)}, "
            "whose setting has no test score or no repeat. Add those runs.",
            bool(favoured),
        )


def _selection(pairing: Pairing, method: str, is_favoured: bool) -> Iterator[ResultWarning]:
    """A run that was picked for its score brings its luck to the verdict."""
    choice, tested = pairing.choices[method], pairing.tested(method)
    if len(tested) == 1 < choice.n_tried and not choice.is_by_seed:
        yield ResultWarning(
            "one_run_each",
            f"Each setting of {method} was run on one seed, so only its best run counts. Repeat that setting "
            "on more seeds. If each seed's run was already tuned, pass those columns as outputs=.",
            is_favoured,
        )
    selected = [run for run in tested if choice.n_tried > 1 and run.row not in choice.rerun_rows]
    if any(run.val is None for run in selected):
        yield ResultWarning(
            "tuned_on_test",
            f"The runs of {method} have no validation scores, so the test scores chose among them. Name the "
            "validation column with val=.",
            True,
        )
    elif all(run.val == run.test for run in tested):
        yield ResultWarning(
            "test_is_validation",
            f"Each test score of {method} equals its validation score. Name a held-out score with test=.",
            bool(selected),
        )


def _trained_longer(
    pairing: Pairing, lengths: Lengths, method: str, rival: str, breaks_trust: bool
) -> Iterator[ResultWarning]:
    if excess := lengths.excess(pairing.tested(method), pairing.tested(rival), pairing.choices[rival].runs):
        remedy = " Train both for as long. If the longer training is meant, pass extra_work=True."
        yield ResultWarning(
            "trained_longer",
            f"{method} trained longer than {rival}: on average, {excess}.{remedy if breaks_trust else ''}",
            breaks_trust,
        )


def _rows(runs: Sequence[ImportedRun]) -> str:
    return f"{'row' if len(runs) == 1 else 'rows'} {_some([run.row for run in runs])}"


def _some(numbers: Sequence[int]) -> str:
    shown = list(map(str, numbers[:5]))
    return listed([*shown, f"{len(numbers) - 5} more"] if len(numbers) > 5 else shown)
