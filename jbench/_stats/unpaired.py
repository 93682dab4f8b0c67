"""The permutation test, for arms that ran on different seeds."""

import itertools
import math
from typing import Any

import numpy as np

from jbench._stats import power, signflip
from jbench._stats.paired import ALPHA, BETTER, MIN_EFFECT, NO_WIN, WORSE, PairedTest, margin_findings

TEST = "permutation"
_MAX_EXACT = 200_000  # ways to divide the scores between the arms
_BLOCK = 500  # random ones that are drawn at once


def judge_unpaired(
    baseline: np.ndarray, idea: np.ndarray, direction: str, margin: float | None = None
) -> PairedTest:
    """Twice the one-sided p-value of the difference of the means, from finite scores.

    Each other way to divide the scores swaps some of the idea's for as many of the baseline's. It is as
    extreme as the observed one for any shift beyond the difference of the swapped scores' means, so the
    quantiles of those differences are the interval. Likewise for their ratios.
    """
    is_idea, is_exact = _divisions(len(baseline), len(idea))
    count = len(is_idea) + (not is_exact)
    moved_in, moved_out = is_idea[:, : len(baseline)], ~is_idea[:, len(baseline) :]
    swaps = moved_in.any(1)
    gained, lost = moved_in[swaps] @ baseline, moved_out[swaps] @ idea
    shifts, unchanged = (lost - gained) / moved_in[swaps].sum(1), count - int(swaps.sum())
    slack = 1e-12 * np.abs([*baseline, *idea]).max()
    p = min(1.0, 2 * (unchanged + min((shifts <= slack).sum(), (shifts >= -slack).sum())) / count)
    rank = math.ceil(ALPHA / 2 * count) - unchanged
    delta, size = idea.mean() - baseline.mean(), abs(baseline.mean())

    def ends(values: np.ndarray) -> Any:
        ordered = np.sort(values).tolist()
        return (ordered[rank - 1], ordered[-rank]) if rank >= 1 else None

    figures: dict[str, Any] = {"delta_mean": float(delta), "ci95": ends(shifts)}
    if size:
        figures |= {"delta_rel_pct": float(100 * delta / size), "ci95_rel_pct": ends(100 * shifts / size)}
    if baseline.min() > 0 and idea.min() >= 0:
        figures["ratio_ci95"] = ends(lost / gained)
    verdict = NO_WIN
    if p < ALPHA and abs(delta) >= MIN_EFFECT * size:
        verdict = BETTER if (delta < 0) == (direction == "lower") else WORSE
    n, good = min(len(baseline), len(idea)), -1 if direction == "lower" else 1
    chance = 0.5 + float(np.sign(good * (idea[:, None] - baseline[None])).mean()) / 2
    return PairedTest(
        verdict=verdict,
        system_worked=verdict == BETTER,
        p_value=float(p),
        n_pairs=0,
        idea_wins=0,
        ties=0,
        baseline_diverged=0,
        idea_diverged=0,
        per_seed_diffs=[],
        win_probability=chance,
        win_probability_ci95=power.proportion_interval(n * chance, n * (1 - chance)),
        test=f"{TEST}, {'exact' if is_exact else 'sampled'}",
        smallest_p=min(1.0, 2 / count),
        min_effect=MIN_EFFECT,
        alpha_share=1.0,
        **figures | margin_findings(figures, direction, margin),
    )


def _divisions(n_baseline: int, n_idea: int) -> tuple[np.ndarray, bool]:
    """For each way to divide the scores, which go to the idea; and whether these are all the ways."""
    n = n_baseline + n_idea
    if math.comb(n, n_idea) <= _MAX_EXACT:
        chosen = np.array(list(itertools.combinations(range(n), n_idea)))
        is_idea = np.zeros((len(chosen), n), bool)
        np.put_along_axis(is_idea, chosen, True, axis=1)
        return is_idea, True
    generator, blocks = np.random.PCG64(0), []
    for _ in range(signflip.FLIPS // _BLOCK):
        draws = generator.random_raw((_BLOCK, n))
        blocks.append(draws < np.partition(draws, n_idea, axis=1)[:, n_idea, None])
    return np.concatenate(blocks), False
