"""Error rates on recorded runs of real training. The limits allow for so few comparisons.

`benchmarks/calibration.py` measures them closely.
"""

import made_up_curves
import numpy as np
import pytest
import recorded_curves
from recorded_curves import PAIRS, Pair
from simulated import ACCELERATOR, outcome

WIDTHS = pytest.mark.parametrize("parallel_runs", [1, ACCELERATOR], ids=["narrow", "wide"])


def outcomes(curves, pairs, count, **options):
    rng = np.random.default_rng(0)
    return [outcome(curves.arms(rng, pair), **options) for pair in pairs for _ in range(count)]


@WIDTHS
def test_real_gains_are_trusted_wins_and_no_verdict_is_left_in_doubt(parallel_runs):
    found = outcomes(recorded_curves, PAIRS, 15, parallel_runs=parallel_runs)
    assert np.mean([one.won for one in found]) > 0.38
    assert sum(one.is_untrusted for one in found) <= 1


@WIDTHS
def test_equal_methods_seldom_win(parallel_runs):
    pairs = [pair._replace(ratio=1) for pair in PAIRS]
    assert (
        np.mean([one.won for one in outcomes(recorded_curves, pairs, 15, parallel_runs=parallel_runs)]) < 0.08
    )


@pytest.mark.parametrize("seeds", [3, 8, 32])
def test_a_best_learning_rate_just_before_a_collapse_gives_the_other_arm_few_wins(seeds):
    pairs = [Pair(shape, "bowl", 1.0) for shape in ("cliff", "collapse", "vae")]
    assert np.mean([one.won for one in outcomes(made_up_curves, pairs, 15, seeds=seeds)]) < 0.15
