"""Choosing the other hyperparameters, with equal effort for every arm."""

import functools
import math

import curves
import numpy as np
import pytest
from curves import bowl, space
from simulated import STEPS

import jbench
from jbench._cli import values
from jbench._plan.seeds import choose_seeds

tuned = functools.partial(curves.tuned, open_to_tuning=["weight_decay"])


def relative_decay(config):
    return config.get("weight_decay", 0) * config["lr"] * STEPS


def decayed(best):
    return lambda seed, c: bowl(0.004)(seed, c) + abs(relative_decay(c) - best) + abs(c.get("k", 2) - 2)


@pytest.mark.parametrize("order", [1, -1], ids=["the idea has the grid", "the baseline has it"])
def test_either_arm_is_given_as_much_effort_as_the_other(order):
    plain, gridded = tuned(decayed(0.15), decayed(0.15), grids=[None, {"k": [1, 2, 3, 4]}][::order])[::order]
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

    grids = [None, {"weight_decay": [0.0, 0.1]}]
    for scores, count in (((noisy(1), noisy(-1)), 1), ((clear(0), clear(0.1)), 2)):
        assert len({arm.config.get("weight_decay", 0) for arm in tuned(*scores, grids=grids)}) == count


def test_nothing_to_choose_needs_no_pilots():
    arm, _ = tuned(lambda seed, config: bowl(0.004)(seed, config) if seed < 8 else pytest.fail("a pilot ran"))
    assert arm.settings == []


def test_without_pilots_each_seed_chooses_its_own_setting():
    def score(seed, config):
        return (
            bowl(0.004)(seed, config) + (config["k"] != seed % 2) if seed < 8 else pytest.fail("a pilot ran")
        )

    arm, _ = tuned(score, grids=[{"k": [0, 1]}] * 2, has_pilots=False)
    assert [config["k"] for config in arm.configs] == [0, 1] * 4


def test_ranges_are_searched_evenly_and_alike_each_time():
    grid = {"rate": jbench.LogUniform(1e-6, 1e-2), "k": jbench.Uniform(0, 1000)}
    settings = space(grid, trials=16).settings
    assert settings == space(grid, trials=16).settings
    assert np.histogram([math.log10(s["rate"]) for s in settings], 4, (-6, -2))[0].tolist() == [4] * 4
    assert all(type(s["k"]) is int and 0 <= s["k"] <= 1000 for s in settings)
    assert len(space({"rate": jbench.Uniform(0, 1), "k": [1, 2]}).settings) == 16


@pytest.mark.parametrize(
    "text", ["rate=loguniform(1e-6,1e-2) k=1,2", '{"rate": ["LogUniform(1e-6, 0.01)"], "k": [1, 2]}']
)
def test_ranges_on_the_command_line(text):
    assert values.grid([text]) == {"rate": [jbench.LogUniform(1e-6, 1e-2)], "k": [1, 2]}


@pytest.mark.parametrize("ends", [(0, 1), (2, 1), (1, math.inf), ("a", "b")])
def test_bad_ranges(ends):
    with pytest.raises(jbench.InputError, match="needs"):
        jbench.LogUniform(*ends)


def test_spare_trials_go_to_the_betas_and_the_warm_up_too():
    def score(seed, config):
        b2, warm_up = config.get("adam_b2", 0.95), config.get("warm_up", 0.05)
        return bowl(0.004)(seed, config) + (b2 < 0.98) + (warm_up < 0.1) + config.get("weight_decay", 0)

    parts = ["adam_b1", "adam_b2", "warm_up", "weight_decay"]
    baseline, idea = curves.tuned(score, score, grids=[None, {"k": range(9)}], open_to_tuning=parts)
    assert {name for tried in baseline.settings for name in tried.config} == {"lr", *parts}
    assert len(baseline.settings) == len(idea.settings)
    for arm in (baseline, idea):
        assert arm.config["adam_b2"] > 0.98
        assert arm.config["warm_up"] > 0.1
        assert "weight_decay" not in arm.config


def test_an_arm_with_nothing_open_is_left_as_it_is():
    baseline, _ = curves.tuned(bowl(0.004), bowl(0.004), grids=[None, {"k": [1, 2, 3]}])
    assert baseline.effort.tried == 1


@pytest.mark.parametrize(
    ("seeds", "tuning"), [(2, 8), (20, 20), (100, 32), ("auto", 32), ([1_000_000, 3], 8)]
)
def test_tuning_seeds_are_disjoint_from_test_seeds(seeds, tuning):
    chosen = choose_seeds(seeds)
    assert len(set(chosen.tuning) - set(chosen.test)) == tuning


@pytest.mark.parametrize("has_pilots", [True, False])
def test_a_setting_that_wins_at_a_finer_learning_rate_is_found_before_its_arm_loses(has_pilots):
    def baseline(seed, config):
        distance = math.log(config["lr"] / 0.0043)
        return (0.5 + 5 * distance**2 if config["k"] else 1 + distance**2) + 0.01 * seed

    def idea(seed, config):
        return bowl(0.003)(seed, config) - 0.2 + 0.011 * seed

    evidence, _ = curves.compared(baseline, idea, grids=[{"k": [0, 1]}] * 2, has_pilots=has_pilots)
    assert (evidence.baseline.tuning.config["k"], evidence.verdict) == (1, "idea worse (significant)")
