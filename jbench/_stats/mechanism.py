"""Judging mechanism checks."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jbench._stats.paired import BETTER, PairedTest, judge, mean_and_std


@dataclasses.dataclass(frozen=True)
class Claim:
    """What a check predicts, in plain numbers."""

    near: float | None = None
    tol: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    vs_baseline: str | None = None

    def __str__(self) -> str:
        parts = [
            self.near is not None and f"{self.near:.4g} ± {self.tol:.4g}",
            self.at_least is not None and f"at least {self.at_least:.7g}",
            self.at_most is not None and f"at most {self.at_most:.7g}",
            self.vs_baseline is not None and f"{self.vs_baseline} than the baseline",
        ]
        return ", ".join(part for part in parts if part)


class CheckOutcome(NamedTuple):
    """`confirmed` is None where the seeds cannot decide. `span` is the smallest and the largest value."""

    confirmed: bool | None
    mean: float | None
    span: tuple[float, float] | None = None
    rival_mean: float | None = None
    p_value: float | None = None


def judge_check(claim: Claim, values: np.ndarray, rival: np.ndarray | None, main: PairedTest) -> CheckOutcome:
    """`values` are the idea's by seed, and `rival` the baseline's. `main` is the verdict's test."""
    mean, span = mean_and_std(values)[0], None
    held: list[bool | None] = [mean is not None]
    if mean is not None:
        span = float(values.min()), float(values.max())
        if claim.near is not None and claim.tol is not None:
            held.append(abs(mean - claim.near) <= claim.tol)
        if claim.at_most is not None:
            held.append(bool(values.max() <= max(claim.at_most, _single(claim.at_most))))
        if claim.at_least is not None:
            held.append(bool(values.min() >= min(claim.at_least, _single(claim.at_least))))
    if claim.vs_baseline is None or rival is None:
        return CheckOutcome(all_confirmed(held), mean, span)
    folds = main.shared_rows if main.shared_rows and main.shared_rows.folds else None
    test = judge(
        rival, values, claim.vs_baseline, alpha_share=main.alpha_share, shared=folds, min_seeds=main.min_seeds
    )
    too_few = test.n_pairs < main.min_seeds
    held.append(None if too_few or test.baseline_diverged else test.verdict == BETTER)
    return CheckOutcome(all_confirmed(held), mean, span, mean_and_std(rival)[0], test.p_value)


def all_confirmed(outcomes: Iterable[bool | None]) -> bool | None:
    """False if any failed; else None if any is undecided or there are none; else True."""
    found = set(outcomes)
    return False if False in found else None if None in found or not found else True


def _single(bound: float) -> float:
    """The bound in float32: a value clipped to it there has not crossed it."""
    with np.errstate(over="ignore"):
        return float(np.float32(bound))
