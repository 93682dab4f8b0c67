"""The search for a learning rate, free or among listed ones."""

import collections
import functools
import math

import pytest
from curves import LRS, bowl, compared, space, tuned
from made_up_curves import CURVES
from simulated import ACCELERATOR

WIDTHS = pytest.mark.parametrize("parallel_runs", [1, ACCELERATOR], ids=["narrow", "wide"])


def noisy(score, size=0.01):
    return lambda seed, config: score(seed, config) + size * math.sin(seed + 1e4 * config["lr"])


def level(value):
    """An arm that scores this at its best, so that the other arm is in a close call if it can too."""
    return noisy(lambda seed, config: value + 0.01 * math.log(config["lr"] / 0.003) ** 2)


@WIDTHS
@pytest.mark.parametrize("best", [2e-7, 0.004, 40])
def test_a_best_learning_rate_is_found_far_from_the_usual_ones(best, parallel_runs):
    baseline, _ = tuned(bowl(best), parallel_runs=parallel_runs)
    assert abs(math.log(baseline.lr / best)) < 0.35
    assert baseline.possible_gain.gain >= math.log(baseline.lr / best) ** 2


@WIDTHS
def test_equal_arms_are_tested_at_the_same_learning_rate(parallel_runs):
    evidence, _ = compared(noisy(bowl(0.02), 0.1), parallel_runs=parallel_runs)
    assert evidence.test.delta_mean == 0


@pytest.mark.parametrize(("sign", "offset", "factor"), [(1, 100, 1), (1, 0, 1024), (-1, 0, 1)])
def test_the_zero_the_unit_and_the_direction_of_the_score_change_nothing(sign, offset, factor):
    def changed(score):
        return lambda *run: sign * factor * score(*run) + offset

    arms = noisy(bowl(0.004), 0.1), level(1)
    usual, _ = tuned(*arms)
    other, _ = tuned(*map(changed, arms), direction="lower" if sign == 1 else "higher")
    assert other.tried == usual.tried
    assert other.possible_gain.gain == pytest.approx(factor * usual.possible_gain.gain)


@WIDTHS
@pytest.mark.parametrize("shape", CURVES)
def test_the_best_of_any_shape_is_found_before_its_arm_loses(shape, parallel_runs):
    def score(seed, config):
        return CURVES[shape](math.log(config["lr"] / 0.0035))

    baseline, _ = tuned(noisy(score), level(0.99), parallel_runs=parallel_runs)
    assert score(0, baseline.config) < 1.02


def test_wide_rounds_hold_all_seeds_at_several_learning_rates_and_are_at_most_four():
    def cliff(seed, config):
        return CURVES["cliff"](math.log(config["lr"] / 0.0035))

    evidence, backend = compared(noisy(cliff), level(1), parallel_runs=ACCELERATOR)
    assert 2 <= len(backend.rounds) == evidence.protocol.rounds <= 4
    for trials in backend.rounds:
        seeds = collections.defaultdict(set)
        for arm, seed, config in trials:
            seeds[arm, config["lr"]].add(seed)
        assert all(found == set(range(8)) for found in seeds.values())
        assert min(collections.Counter(arm for arm, _ in seeds).values()) >= 2


def test_a_budget_keeps_rounds_narrow():
    _, backend = compared(bowl(0.004), level(0.5), parallel_runs=ACCELERATOR, plan={"max_runs": 40})
    assert len(backend.runs) <= 40


def test_an_idea_starts_near_the_baselines_best_and_looks_further_only_before_it_loses():
    def far_rates(idea):
        return [lr for lr in tuned(bowl(0.05), idea)[1].lrs if not 0.01 < lr < 0.25]

    assert far_rates(lambda *run: bowl(0.05)(*run) - 0.5) == []
    assert min(far_rates(lambda *run: bowl(0.05)(*run) + 0.5)) < 1e-4


def test_a_better_valley_far_from_the_baselines_best_is_found():
    def two_valleys(seed, config):
        return min(bowl(0.003)(seed, config) + 0.5, bowl(0.2)(seed, config) - 0.5)

    evidence, _ = compared(noisy(bowl(0.003)), noisy(two_valleys))
    assert evidence.verdict == "idea better (significant)"


def test_a_dip_in_a_plateau_does_not_end_the_search():
    def plateau(seed, config):
        return 0.1 * bowl(2)(seed, config) if config["lr"] > 0.5 else 1 + 0.001 * bowl(0.003)(seed, config)

    assert tuned(plateau, constant=1.0)[0].lr > 0.5


def test_the_search_goes_down_past_dead_and_exploded_networks():
    def like_lion(seed, config):
        if config["lr"] < 3e-5:
            return 0.05 * bowl(5e-6)(seed, config)
        return 40.0 if config["lr"] < 1e-3 else 0.64 if config["lr"] < 0.02 else 5e6

    assert tuned(like_lion, constant=0.64)[0].lr < 2e-5


@WIDTHS
@pytest.mark.parametrize("failure", [math.nan, 50.0])
def test_a_learning_rate_at_which_one_seed_fails_gives_way_to_a_lower_one(failure, parallel_runs):
    def score(seed, config):
        return failure if seed == 6 and config["lr"] > 0.001 else bowl(0.004)(seed, config) + 0.01 * seed

    assert 0.0004 < tuned(score, parallel_runs=parallel_runs)[0].lr <= 0.001


def test_a_seed_that_is_only_hard_moves_no_learning_rate():
    def hard(seed, config):
        return bowl(0.004)(seed, config) + (1 if seed == 6 else 0.001 * seed)

    assert tuned(hard)[0].lr == tuned(bowl(0.004))[0].lr


@WIDTHS
def test_a_search_that_never_turns_ends_without_a_bound(parallel_runs):
    baseline, _ = tuned(lambda seed, config: -math.log(config["lr"]), parallel_runs=parallel_runs)
    assert baseline.possible_gain.gain is None
    assert baseline.possible_gain.next_lrs[0] > max(baseline.lrs)


@WIDTHS
def test_a_learning_rate_that_does_not_matter_leaves_nothing_to_gain(parallel_runs):
    assert tuned(lambda seed, config: 1.0 + seed, parallel_runs=parallel_runs)[0].possible_gain.gain == 0


@WIDTHS
def test_an_arm_that_always_diverges_ends_the_search(parallel_runs):
    evidence, _ = compared(bowl(0.004), lambda seed, config: math.nan, parallel_runs=parallel_runs)
    assert (evidence.idea.diverged, evidence.conclusion.trusted) == (8, False)


def test_more_seeds_compare_each_learning_rate_on_more_seeds():
    def most_runs_at_a_neighbour(n):
        baseline, _ = tuned(noisy(bowl(0.004)), n=n)
        return sorted(len(scores.scores) for scores in baseline.sweep)[-2]

    assert [most_runs_at_a_neighbour(n) for n in (3, 8, 32)] == [3, 3, 12]


def test_listed_rates_are_all_that_their_arm_tries():
    baseline, idea = tuned(bowl(0.004), bowl(1), grids=[None, {"lr": [1e-6, 1e-5]}])
    assert (idea.lrs, idea.possible_gain.gain) == ([1e-6, 1e-5], None)
    assert (baseline.lrs, baseline.config) == ([1e-6, 1e-5, *LRS], {"lr": 0.003})


def test_a_loser_whose_rates_nobody_gave_tries_further_ones():
    baseline, idea = tuned(bowl(0.1), bowl(0.003), grids=[None, {"lr": list(LRS)}])
    assert idea.lrs == list(LRS)
    assert baseline.lr == pytest.approx(0.1, rel=0.1)


def test_of_listed_rates_a_diverged_one_ranks_last_and_a_tie_goes_to_the_middle():
    def diverging(seed, config):
        return (0.0 if seed > 100 else math.nan) if config["lr"] >= 0.01 else 1 / config["lr"]

    for score in (diverging, lambda seed, config: 1.0):
        assert tuned(score, grids=[{"lr": list(LRS)}] * 2)[0].config == {"lr": 0.003}


def test_a_default_grid_loses_keys_that_a_wrapper_or_a_partial_settles():
    default = {"k": [1, 2]}
    assert len(space(default=default).settings) == 2
    for wrapper in (lambda base: base, functools.partial(lambda base, k=0: base, k=7)):
        assert space(default=default, idea=wrapper).settings == [{}]


def test_a_seed_that_fails_only_after_a_refinement_lowers_the_learning_rate_too():
    """The last seed never chooses. It diverges past 0.0072, which the first refinement does not pass."""

    def baseline(seed, config):
        has_diverged = config["lr"] > (0.0072 if seed == 7 else 0.012)
        return math.nan if has_diverged else 1 - 0.15 * math.log(config["lr"] / 0.012) + seed / 100

    found, backend = compared(baseline, lambda *run: bowl(0.003)(*run) + run[0] / 90)
    assert any(math.isnan(scores[0]) for (_, seed, _), scores in backend.runs.items() if seed == 7)
    assert (found.baseline.diverged, found.baseline.tuning.lr <= 0.0072) == (0, True)
