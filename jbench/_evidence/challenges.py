"""A win held against the cheap explanations for it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jbench._stats.paired import BETTER, WORSE, PairedTest

SURVIVED, EXPLAINED, UNDECIDED, NOT_APPLICABLE = "survived", "explained", "undecided", "not applicable"
CONDITIONS = {
    "tricks": "against the best standard trick",
    "size": "at equal parameters",
    "work": "at equal work",
    "longer": "with 4 times the training",
    "wider": "at twice the width",
}


class Rematch(NamedTuple):
    """One more comparison on fresh seeds.

    Attributes:
        scores: The baseline's and the idea's.
        faults: The codes of warnings that keep it from showing anything.
    """

    seeds: Sequence[int]
    scores: Sequence[np.ndarray]
    test: PairedTest
    faults: Sequence[str] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Challenge:
    """One explanation that a win was tested against.

    Attributes:
        name: `"tricks"`, `"size"`, `"work"`, `"longer"` or `"wider"`.
        outcome: `"survived"`, `"explained"`, `"undecided"` or `"not applicable"`.
        detail: What was changed, or why nothing could be.
        effect_pct, ci95_pct: Idea minus baseline, as a percentage of this baseline's mean.
        has_shrunk: Whether the interval shows that under half of the gain is left.
    """

    name: str
    outcome: str
    detail: str
    effect_pct: float | None = None
    ci95_pct: tuple[float, float] | None = None
    p_value: float | None = None
    has_shrunk: bool = False
    rematch: Rematch | None = dataclasses.field(default=None, repr=False)

    @staticmethod
    def of(name: str, detail: str, win: PairedTest, rematch: Rematch) -> "Challenge":
        test, has_shrunk = rematch.test, _has_shrunk(win, rematch.test)
        if rematch.faults:
            outcome = UNDECIDED
        elif test.verdict == BETTER:
            outcome = SURVIVED
        else:
            outcome = EXPLAINED if test.verdict == WORSE or has_shrunk else UNDECIDED
        effect = test.delta_rel_pct, test.ci95_rel_pct, test.p_value
        return Challenge(name, outcome, detail, *effect, has_shrunk, rematch)

    def __str__(self) -> str:
        holds = "under half of the gain holds" if self.has_shrunk else "holds"
        word = {SURVIVED: holds, EXPLAINED: "gone", NOT_APPLICABLE: "not tested"}.get(self.outcome, UNDECIDED)
        return f"{word} {CONDITIONS.get(self.name, self.name)}"


def robust(challenges: Sequence[Challenge]) -> bool | None:
    """False if any explains the win, True if it survived all that apply, and None otherwise."""
    outcomes = {challenge.outcome for challenge in challenges} - {NOT_APPLICABLE}
    return False if EXPLAINED in outcomes else True if outcomes == {SURVIVED} else None


def sentence(challenges: Sequence[Challenge]) -> str:
    stands = robust(challenges)
    deciding = {True: SURVIVED, False: EXPLAINED, None: UNDECIDED}[stands]
    told = "; ".join(str(challenge) for challenge in challenges if challenge.outcome == deciding)
    word = {True: "robust", False: "NOT robust", None: "not settled"}[stands]
    return f"{word}: {told or 'no challenge applies'}"


def _has_shrunk(win: PairedTest, test: PairedTest) -> bool:
    """The whole interval must lie under half of the gain, so too few seeds show nothing."""
    gain, ends = (win.delta_rel_pct, test.ci95_rel_pct) if win.delta_rel_pct else (win.delta_mean, test.ci95)
    return bool(gain and ends and max(end / gain for end in ends) < 0.5)
