"""A rate for each seed and pilots for the rest, on arms whose validation score is a known function."""

import math
import types

import numpy as np
import pytest

import jbench
from jbench._backends.protocol import Arm, Validation
from jbench._cli import values
from jbench._search.rates import RateGrid, RateSearch
from jbench._search.rounds import run_search
from jbench._search.tuner import Tuner
from jbench._spec.grid import search_space
from jbench._spec.signature import Signature

LRS = (0.001, 0.003, 0.01)
PILOTS, STEPS = range(100, 108), 1000


def plan(grid=None, idea=lambda base, k=0, rate=0.5: base, trials=None):
    return search_space("grid", grid, dict, Signature(idea), LRS, trials)


def bowl(best):
    return lambda seed, config: 1 + math.log(config["lr"] / best) ** 2


def tuned(*scores, plans=None, n=8, direction="lower", lrs=LRS, has_pilots=True):
    """What each arm chose and tried."""
    arms = {
        Arm("arm", space, steps=STEPS, decay_is_open=not space.decays): score
        for space, score in zip(plans or [plan()] * len(scores), scores, strict=True)
    }
    runs = types.SimpleNamespace(lrs=lrs, directions={"score": direction}, has_pilots=has_pilots)
    tuner = Tuner(runs, list(arms), PILOTS)
    tuner.choose(range(n), lambda trials: [Validation(arms[t.arm](t.seed, t.config)) for t in trials])
    return list(map(tuner.record, arms))


def rates(arm):
    return np.array([own.chosen for own in arm.rates])


@pytest.mark.parametrize("best", [2e-5, 0.004, 0.4])
def test_each_seed_climbs_to_its_nearest_rung(best):
    [arm] = tuned(bowl(best), n=200)
    misses = np.log(rates(arm) / best) / math.log(3)
    assert np.abs(misses).max() <= 0.51
    assert np.histogram(misses, 4, (-0.51, 0.51))[0].min() > 30  # the shifts cover a whole rung
    assert not any(own.at_edge for own in arm.rates)
    assert arm.config["lr"] in rates(arm)


def test_arms_share_each_seeds_ladder_and_a_rescaled_rate_gains_nothing_on_average():
    plain, same, placebo = tuned(bowl(0.004), bowl(0.004), bowl(0.004 / 1.7), n=500)
    np.testing.assert_array_equal(rates(plain), rates(same))
    errors = [
        np.mean(np.log(rates(arm) / best) ** 2) for arm, best in ((plain, 0.004), (placebo, 0.004 / 1.7))
    ]
    assert errors == pytest.approx([math.log(3) ** 2 / 12] * 2, rel=0.15)


def test_higher_is_better():
    [arm] = tuned(lambda *run: -bowl(0.04)(*run), direction="higher")
    np.testing.assert_array_equal(rates(arm), rates(tuned(bowl(0.04))[0]))


def test_a_dip_in_a_plateau_does_not_end_the_climb():
    def plateau(seed, config):
        return 0.1 * bowl(0.2)(seed, config) if config["lr"] > 0.05 else 1 + 0.001 * bowl(0.003)(seed, config)

    assert rates(tuned(plateau)[0]).min() > 0.05


def test_a_network_that_the_usual_rates_kill_is_trained_at_lower_ones():
    def dead(seed, config):
        return (
            0.1 * bowl(3e-4)(seed, config) if config["lr"] < 6e-4 else 1 + 0.0001 * bowl(0.03)(seed, config)
        )

    assert rates(tuned(dead)[0]).max() < 6e-4


@pytest.mark.parametrize(("sign", "direction"), [(1, "lower"), (-1, "higher")])
def test_a_dip_among_high_rates_does_not_hide_a_better_one_below(sign, direction):
    def two_dips(seed, config):
        return sign * min(bowl(1e-4)(seed, config), 1.5 * bowl(0.03)(seed, config))

    [arm] = tuned(two_dips, n=32, direction=direction, lrs=(0.0001, 0.03))
    assert rates(arm).max() < 2e-4


def test_divergence_sends_the_climb_down_and_the_ladder_ends():
    lower, endless = tuned(lambda s, c: math.nan if c["lr"] > 1e-4 else 1 / c["lr"], lambda s, c: 1 / c["lr"])
    assert 3.3e-5 < rates(lower).min() <= rates(lower).max() <= 1e-4
    assert all(own.at_edge and len(own.lrs) == 12 for own in endless.rates)


def test_sensitivity_is_the_cost_of_a_rung():
    [arm] = tuned(lambda seed, config: max(config["lr"] / 0.004, 0.004 / config["lr"]), n=1)
    lr = arm.config["lr"]
    best = max(lr / 0.004, 0.004 / lr)
    assert [arm.rates[0].change_at(f) for f in (1 / 3, 3)] == pytest.approx(
        [0.012 / lr / best - 1, 3 * lr / 0.004 / best - 1], rel=0.02
    )


def relative_decay(config):
    return config.get("weight_decay", 0) * config["lr"] * STEPS


def decayed(best):
    return lambda seed, c: bowl(0.004)(seed, c) + abs(relative_decay(c) - best) + abs(c.get("k", 2) - 2)


@pytest.mark.parametrize("order", [1, -1], ids=["the idea has the grid", "the baseline has it"])
def test_either_arm_is_given_as_much_effort_as_the_other(order):
    plain, gridded = tuned(decayed(0.15), decayed(0.15), plans=[plan(), plan({"k": [1, 2, 3, 4]})][::order])[
        ::order
    ]
    assert len(plain.settings) == len(gridded.settings) == 5
    assert gridded.config["k"] == 2
    assert [relative_decay(config) for config in plain.configs + gridded.configs] == pytest.approx(
        [0.14] * 16
    )


def test_an_arm_keeps_a_decay_of_its_own_only_if_it_is_clearly_better():
    def noisy(sign):
        def score(seed, config):
            return bowl(0.004)(seed, config) + config.get("weight_decay", 0) * (sign * 0.01 + (-1) ** seed)

        return score

    def clear(best):
        return lambda seed, config: bowl(0.004)(seed, config) + abs(config.get("weight_decay", 0) - best)

    plans = [plan(), plan({"weight_decay": [0.0, 0.1]})]
    for scores, count in (((noisy(1), noisy(-1)), 1), ((clear(0), clear(0.1)), 2)):
        assert len({arm.config.get("weight_decay", 0) for arm in tuned(*scores, plans=plans)}) == count


def test_nothing_to_choose_needs_no_pilots():
    [arm] = tuned(lambda seed, config: bowl(0.004)(seed, config) if seed < 8 else pytest.fail("a pilot ran"))
    assert arm.settings == []


def test_without_pilots_each_seed_chooses_its_own_setting():
    def score(seed, config):
        return (
            bowl(0.004)(seed, config) + (config["k"] != seed % 2) if seed < 8 else pytest.fail("a pilot ran")
        )

    [arm] = tuned(score, plans=[plan({"k": [0, 1]})], has_pilots=False)
    assert [config["k"] for config in arm.configs] == [0, 1] * 4


def test_ranges_are_searched_evenly_and_alike_each_time():
    grid = {"rate": jbench.LogUniform(1e-6, 1e-2), "k": jbench.Uniform(0, 1000)}
    settings = plan(grid, trials=16).settings
    assert settings == plan(grid, trials=16).settings
    assert np.histogram([math.log10(s["rate"]) for s in settings], 4, (-6, -2))[0].tolist() == [4] * 4
    assert all(type(s["k"]) is int and 0 <= s["k"] <= 1000 for s in settings)
    assert len(plan({"rate": jbench.Uniform(0, 1), "k": [1, 2]}).settings) == 16


@pytest.mark.parametrize(
    "text", ["rate=loguniform(1e-6,1e-2) k=1,2", '{"rate": ["LogUniform(1e-6, 0.01)"], "k": [1, 2]}']
)
def test_ranges_on_the_command_line(text):
    assert values.grid([text]) == {"rate": [jbench.LogUniform(1e-6, 1e-2)], "k": [1, 2]}


@pytest.mark.parametrize("ends", [(0, 1), (2, 1), (1, math.inf), ("a", "b")])
def test_bad_ranges(ends):
    with pytest.raises(jbench.InputError, match="needs"):
        jbench.LogUniform(*ends)


def test_the_search_goes_down_past_dead_and_exploded_networks():
    """The scores are like Lion's when its rate is written 9 times larger."""
    scores = {-4: 0.2, -3: 0.05, -2: 0.3, -1: 40.0, 0: 22.0, 1: 0.64}
    grid = RateGrid.over([0.003, 0.01, 0.03])
    by_rate = {grid.rate(index, 0): score for index, score in scores.items()}

    def validate(trials):
        return [Validation(by_rate.get(trial.config["lr"], 5e6), constant=0.64) for trial in trials]

    assert run_search(RateSearch(grid, None, {}, 0, 1).run(grid.start), validate).chosen == -3
