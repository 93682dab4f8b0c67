"""Tuning among listed rates, on arms whose validation score is a known function of the configuration."""

import functools
import math

import pytest

from jbench._backends.protocol import Arm, Validation
from jbench._plan.seeds import choose_seeds
from jbench._search.listed_rates import ListSearch, choose
from jbench._search.rounds import run_search
from jbench._spec.grid import search_space
from jbench._spec.signature import Signature

LRS = (0.001, 0.003, 0.01)


def plan(grid=None, default=None, idea=lambda base, k=0: base):
    return search_space("grid", grid, lambda: default, Signature(idea), LRS)


def search(best=(0.003, 0.003), baseline=None, idea=None, score=None, decay_is_open=True):
    spaces = baseline or plan(), idea or plan()
    arms = {
        Arm("arm", space, decay_is_open=decay_is_open): lr for space, lr in zip(spaces, best, strict=True)
    }

    def validation(arm, seed, config):
        return Validation(score(seed, config) if score else abs(math.log(config["lr"] / arms[arm])))

    searches = [ListSearch(arm, range(8), "lower") for arm in arms]
    run_search(choose(searches), lambda trials: [validation(*trial) for trial in trials])
    return searches


@pytest.mark.parametrize(
    ("best", "added"),
    [
        ((0.003, 0.003), []),
        ((0.003, 0.01), [0.03]),
        ((9.0, 0.003), [0.03, 0.1]),
        ((1e-9, 0.01), [0.0001, 0.0003, 0.03]),
    ],
)
def test_either_edge_extends_both_arms_at_most_twice(best, added):
    assert [arm.lrs for arm in search(best)] == [sorted([*LRS, *added])] * 2


def test_extension_copies_the_best_configuration():
    _, idea = search((1, 1), idea=plan(default=[{"lr": 0.001, "k": 1}, {"lr": 0.01, "k": 2}]))
    assert idea.configs[2:] == [{"lr": 0.03, "k": 2}, {"lr": 0.1, "k": 2}]


def test_the_users_learning_rates_are_never_extended():
    assert [arm.lrs for arm in search((1, 1), idea=plan({"lr": list(LRS)}))] == [list(LRS)] * 2


def test_a_poor_range_for_the_idea_does_not_cripple_the_baseline():
    baseline, idea = search((0.03, 1e-5), idea=plan({"lr": [1e-6, 1e-5]}))
    assert idea.lrs == [1e-6, 1e-5]
    assert baseline.best == {"lr": 0.03}
    assert set(idea.lrs) < set(baseline.lrs)


def test_the_baseline_gets_as_many_configurations():
    baseline, idea = search(idea=plan({"k": [1, 2, 3, 4]}))
    assert len(baseline.lrs) == len(baseline.configs) == len(idea.configs) == 13
    assert (baseline.lrs[0], baseline.lrs[-1]) == (0.001, 0.01)


def test_finer_rates_do_not_leave_the_idea_behind():
    baseline, idea = search((0.004, 0.004), idea=plan({"k": [1, 2, 3, 4]}))
    assert baseline.best["lr"] == idea.best["lr"] not in LRS
    baseline, idea = search((0.004, 0.004), idea=plan({"k": [1, 2], "lr": list(LRS)}))
    assert (idea.lrs, len(baseline.configs)) == (list(LRS), 6)


def test_a_given_baseline_grid_is_kept():
    baseline, _ = search((1, 1), baseline=plan({"lr": [0.002]}), idea=plan({"k": [1, 2]}))
    assert baseline.configs == [{"lr": 0.002}]


def test_the_baseline_tries_the_ideas_weight_decay_unless_it_has_its_own():
    idea = plan({"weight_decay": [0.1]})
    assert {"lr": 0.003, "weight_decay": 0.1} in search(idea=idea)[0].configs
    assert all(config.keys() == {"lr"} for config in search(idea=idea, decay_is_open=False)[0].configs)


def test_a_diverged_configuration_ranks_last():
    def score(seed, config):
        return (0.0 if seed else math.nan) if config["lr"] >= 0.01 else 1 / config["lr"]

    assert search(score=score)[1].best == {"lr": 0.003}


def test_ties_prefer_the_middle_and_total_divergence_looks_lower():
    assert search(score=lambda seed, config: 1.0)[0].best == {"lr": 0.003}
    assert search(score=lambda seed, config: math.nan if config["lr"] > 5e-4 else 1.0)[0].best["lr"] < 5e-4


def test_a_default_grid_loses_keys_that_a_wrapper_or_a_partial_settles():
    default = {"k": [1, 2]}
    assert len(plan(default=default).configs) == 6
    for wrapper in (lambda base: base, functools.partial(lambda base, k=0: base, k=7)):
        assert plan(default=default, idea=wrapper).configs == [{"lr": lr} for lr in LRS]


@pytest.mark.parametrize(
    ("seeds", "tuning"), [(2, 8), (20, 20), (100, 32), ("auto", 32), ([1_000_000, 3], 8)]
)
def test_tuning_seeds_are_disjoint_from_test_seeds(seeds, tuning):
    chosen = choose_seeds(seeds)
    assert len(set(chosen.tuning) - set(chosen.test)) == tuning
