import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jbench._stats import tuning_curve
from jbench._stats.tuning_curve import TuningCurve


def curve_of(shape, logs):
    errors = {math.exp(x): {seed: 10 * seed + shape(x) for seed in range(3)} for x in logs}
    return TuningCurve.of(errors, min(errors, key=lambda lr: errors[lr][0]))


@given(st.floats(-0.9, 0.9), st.floats(0.1, 5), st.floats(0.1, 5), st.floats(1, 3), st.sampled_from([2, 3]))
def test_the_possible_gain_covers_any_convex_curve(bottom, left, right, power, steps):
    def shape(x):
        return (left if x < bottom else right) * abs(x - bottom) ** power

    curve = curve_of(shape, np.arange(-steps, steps + 1.0))
    if not curve.open_sides():
        assert curve.possible_gain() >= shape(math.log(curve.best_lr)) - 1e-9


def test_it_is_exact_for_straight_flanks():
    assert curve_of(lambda x: abs(x - 0.25), range(-2, 3)).possible_gain() == pytest.approx(0.25)


def test_before_a_cliff_it_is_the_slope_up_to_the_next_learning_rate():
    curve = curve_of(lambda x: -0.1 * x if x < 0.5 else math.inf, [-2, -1, 0, 0.5])
    assert curve.possible_gain() == pytest.approx(0.05)


def test_a_seeds_offset_is_no_part_of_the_curve():
    errors = {0.1: {0: 2.0}, 0.2: {0: 1.0, 1: 101.0}, 0.4: {1: 104.0}}
    assert TuningCurve.of(errors, 0.2).excess.tolist() == [1, 0, 3]


def test_a_lucky_learning_rate_on_a_slope_is_not_the_best():
    logs = np.linspace(-1, 1, 9)
    luck = 0.06 * (logs == -0.75)
    errors = {
        math.exp(x): {seed: 0.1 * x * x - lucky + 0.1 * (-1) ** (seed + index) for seed in range(8)}
        for index, (x, lucky) in enumerate(zip(logs, luck, strict=True))
    }
    assert abs(math.log(TuningCurve.of(errors, math.exp(-0.75)).smoothed(8).best_lr)) <= 0.25


def test_a_random_search_has_an_edge_only_if_its_best_runs_lie_there():
    def pooled(best):
        rng = np.random.default_rng(0)
        logs = rng.uniform(-5, 0, 400)
        return tuning_curve.pooled({math.exp(x): {0: (x - best) ** 2 + rng.exponential()}} for x in logs)

    assert (pooled(-2.5).open_sides(), pooled(3).open_sides()) == ([], [1])


@pytest.mark.parametrize("offset", np.linspace(-0.5, 0.5, 5))
@pytest.mark.parametrize("steps", [1, 2])
def test_the_likely_gain_covers_a_parabola_and_is_far_below_the_possible_one(offset, steps):
    errors = {math.exp(step): {0: (step - offset) ** 2} for step in range(-steps, steps + 1)}
    curve = TuningCurve.of(errors, 1.0)
    assert offset**2 - 1e-9 <= curve.likely_gain() < 0.6 * curve.possible_gain()


def test_beside_a_divergence_the_likely_gain_is_the_possible_one():
    curve = TuningCurve.of({0.1: {0: 2.0}, 1.0: {0: 1.0}, 10.0: {0: math.inf}}, 1.0)
    assert curve.likely_gain() == curve.possible_gain() == pytest.approx(1)
