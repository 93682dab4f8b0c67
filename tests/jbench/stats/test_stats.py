import itertools
import math

import numpy as np
import pytest
import reports
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jbench
from jbench import paired_test
from jbench._stats import multiple, power, sequential
from jbench._stats.paired import BETTER, NO_WIN, WORSE, judge

MIRROR = {BETTER: WORSE, WORSE: BETTER, NO_WIN: NO_WIN}
score = st.integers(-500, 500).map(lambda i: i / 100)
sizes = st.one_of(st.integers(1, 12), st.integers(21, 26))
pairs = sizes.flatmap(lambda n: st.lists(st.tuples(score, score), min_size=n, max_size=n)).map(np.array)
maybe = st.one_of(score, st.sampled_from([math.nan, math.inf, -math.inf]))


def brute_force(diffs):
    flips = np.array(list(itertools.product((1, -1), repeat=len(diffs))))
    return np.mean(np.abs(flips @ diffs) >= abs(diffs.sum()) - 1e-11)


@pytest.mark.parametrize(("name", "flips"), list(zip(reports.NAMES, (2, 2, 16, 2, 80), strict=True)))
def test_recorded_scores_give_the_recorded_statistics(name, flips):
    report = reports.recorded(name)["bench_report"]
    test, stated = (
        paired_test(report["baseline"]["full"]["per_seed"], report["idea"]["per_seed"]),
        report["comparison"],
    )
    assert test.p_value == flips / 256
    for key in ("verdict", "idea_wins", "n_pairs", "system_worked"):
        assert getattr(test, key) == stated[key]
    assert test.per_seed_diffs == pytest.approx(stated["per_seed_diffs"], rel=1e-12)
    assert test.delta_mean == pytest.approx(stated["delta_mean"], rel=1e-12)
    assert (test.mde, test.mde_rel_pct) == pytest.approx((stated["mde"], stated["mde_rel_pct"]), rel=2e-4)


@given(st.lists(score, min_size=6, max_size=10).map(np.array))
def test_p_matches_brute_force_with_ties(diffs):
    assert paired_test(np.full(len(diffs), 0.7), 0.7 + diffs).p_value == brute_force(diffs)


@pytest.mark.parametrize("total", [500, 10_000, 50_000])
def test_float32_accuracies_tie_as_their_counts_do(total):
    rng = np.random.default_rng(0)
    for _ in range(50):
        a, b = total - rng.integers(20, 26, (2, 8))
        assert paired_test(np.float32(a / total), np.float32(b / total)).p_value == brute_force(b - a)


def test_interval_is_the_sixth_subset_mean_and_inverts_the_test():
    diffs = np.random.default_rng(1).normal(size=8)
    means = sorted(np.mean(s) for k in range(1, 9) for s in itertools.combinations(diffs, k))
    low, high = paired_test(np.zeros(8), diffs).ci95
    assert (low, high) == pytest.approx((means[5], means[-6]))
    for end, outwards in ((low, -1e-6), (high, 1e-6)):
        assert brute_force(diffs - end - outwards) < 0.05 <= brute_force(diffs - end + outwards)


@given(pairs)
def test_interval_agrees_with_p(both):
    test = paired_test(*both.T)
    assert (test.ci95 is None) == (len(both) < 3)
    assert test.ci95 is None or (test.ci95[0] <= 0 <= test.ci95[1]) == (test.p_value >= 0.05)


@given(pairs)
def test_mirror_symmetry(both):
    test, swapped = paired_test(*both.T, min_effect=0), paired_test(*both.T[::-1], min_effect=0)
    assert (swapped.p_value, swapped.verdict) == (test.p_value, MIRROR[test.verdict])
    assert paired_test(*both.T, direction="higher", min_effect=0).verdict == MIRROR[test.verdict]


@given(pairs, st.sampled_from([1e-200, 1e-9, 3.0, 1e12, 1e300]))
def test_scale_invariance(both, factor):
    test, scaled = paired_test(*both.T), paired_test(*both.T * factor)
    assert (scaled.p_value, scaled.verdict) == (pytest.approx(test.p_value), test.verdict)


@given(pairs, st.randoms(use_true_random=False))
def test_order_of_pairs_is_irrelevant(both, random):
    shuffled = both[random.sample(range(len(both)), len(both))]
    assert paired_test(*shuffled.T).p_value == pytest.approx(paired_test(*both.T).p_value)


@given(
    st.lists(st.tuples(maybe, maybe), min_size=1, max_size=12).map(np.array),
    st.sampled_from(["lower", "higher"]),
)
def test_divergence_never_helps(both, direction):
    test = paired_test(*both.T, direction=direction)
    assert test.n_pairs == len(both)
    assert 0 < test.p_value <= 1
    assert not (test.verdict == BETTER and test.idea_diverged > test.baseline_diverged)
    assert not (test.verdict == WORSE and test.baseline_diverged > test.idea_diverged)
    if not np.isfinite(both).all():
        assert test.delta_mean is test.ci95 is test.mde is None


def test_divergence_gives_the_sign_test():
    test = paired_test([2.0] * 12, [1.0] * 11 + [-math.inf])
    assert test.p_value == pytest.approx(stats.binomtest(11, 12).pvalue)
    assert (test.idea_wins, test.verdict) == (11, NO_WIN)
    assert paired_test([math.nan] * 8, [1.0] * 8).verdict == NO_WIN
    assert paired_test([1.0] * 8, [None] * 8).verdict == WORSE
    assert paired_test([math.nan] + [2.0] * 7, [1.0] * 8).verdict == BETTER


def test_what_is_undefined_is_none():
    assert paired_test([1.0] * 8, [1.0] * 8).p_value == 1
    assert paired_test([1.0], [2.0]).mde is None
    assert paired_test([1.0, -1.0], [2.0, 3.0]).mde_rel_pct is None


def test_rounding_is_no_win_but_p_stands():
    test = paired_test(np.ones(8), np.ones(8) - 1e-6)
    assert (test.verdict, test.p_value) == (NO_WIN, 2 / 256)
    assert paired_test(np.ones(8), np.ones(8) - 1e-6, min_effect=0).verdict == BETTER


def test_sampling_is_close_to_the_truth_and_never_zero():
    assert paired_test(np.ones(100), np.zeros(100)).p_value == pytest.approx(1 / 20_001)
    diffs = np.array([1.0] * 20 + [-1.0] * 10)
    assert paired_test(np.zeros(30), diffs).p_value == pytest.approx(stats.binomtest(20, 30).pvalue, abs=0.01)


def test_power_figures():
    assert power.power_factor(8) == pytest.approx(3.27, abs=0.005)
    assert [power.seeds_needed(d, 1.0) for d in (0.2, 0.5, 1.0, 9.0, 0.0)] == [199, 34, 10, 6, None]
    exact = stats.binomtest(6, 8).proportion_ci()
    assert power.proportion_interval(6, 2) == pytest.approx((exact.low, exact.high))


def test_equivalence_is_a_field_of_its_own():
    idea = 1 + np.array([1, -1, 2, -2, 1, -1, 0.5, -0.5]) / 100
    tight, loose = (paired_test(np.ones(8), idea, margin=margin) for margin in (0.001, 0.05))
    assert (tight.equivalent, loose.equivalent, loose.verdict) == (False, True, NO_WIN)
    assert paired_test(np.ones(2), idea[:2], margin=0.05).equivalent is None


def test_sequential_test_keeps_its_level_and_stops_early():
    rng, looks = np.random.default_rng(0), sequential.shares(32)
    assert list(looks) == [8, 16, 24, 32]
    assert [list(sequential.shares(n)) for n in (8, 9, 17, 20)] == [[8], [9], [8, 17], [8, 16, 20]]
    assert sum(looks.values()) == pytest.approx(1)

    def run(effect):
        a, b = rng.normal(10, 0.5**0.5, (2, 32))
        for n, share in looks.items():
            if (test := judge(a[:n], b[:n] - effect, "lower", alpha_share=share)).verdict != NO_WIN:
                break
        return test

    assert np.mean([run(0).verdict != NO_WIN for _ in range(400)]) <= 0.05
    real = [run(1.5) for _ in range(100)]
    assert np.mean([test.n_pairs for test in real]) <= 16
    assert all(test.verdict == BETTER and test.ci95[1] < 0 and test.p_value < 0.05 for test in real)
    assert min(test.p_value for test in real if test.n_pairs == 8) == pytest.approx(1 / 128 / looks[8])


def test_corrections():
    p = [0.04, 0.01, 0.03, 0.005]
    assert multiple.holm(p) == pytest.approx([0.06, 0.03, 0.06, 0.02])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 2], [1]), {}, "paired"),
        (([], []), {}, "one score per seed"),
        ((["a"], [1]), {}, "list of numbers"),
        (([1], [1]), {"direction": "lowr"}, "Did you mean 'lower'"),
        (([1], [1]), {"margin": 5}, "0.05 for 5%"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(jbench.InputError, match=message):
        paired_test(*arguments, **options)


def test_statistics_and_reports_need_no_jax():
    code = "import sys, jbench; jbench.paired_test([1], [2]); jbench.audit; print('jax' in sys.modules)"
    assert toy.python("-c", code).stdout == "False\n"
