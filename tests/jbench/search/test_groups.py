"""Many seeds search in groups, so that they share no error of tuning."""

import math
import random

import curves
import numpy as np
import pytest

import jbench
from jbench._stats.paired import NO_WIN


def erratic(luck):
    """A wide valley in which a run lands on one of two levels, whichever the arm."""

    def train(seed, lr=0.003, arm="old"):
        distance = math.log(lr / 0.003)
        is_lucky = random.Random(f"{luck} {seed} {lr} {arm}").random() < 0.7 - 0.2 * abs(distance)
        loss = (0.02 if is_lucky else 0.08) + 0.2 * min(distance**2 / 9, 1)
        return {"val": loss, "test": loss + 0.001}

    return jbench.Script(train)


def scouts(arm):
    return [seed for seed, own in enumerate(arm.rates) if own.lrs[-1] / own.lrs[0] > 100]


@pytest.mark.parametrize(("n", "expected"), [(8, [0]), (15, [0]), (16, [0, 8]), (26, [0, 9, 18])])
def test_each_group_of_eight_seeds_or_more_has_a_scout(n, expected):
    assert scouts(*curves.tuned(curves.bowl(0.004), n=n)) == expected


def test_a_misled_scout_misleads_only_its_own_group():
    def score(seed, config):
        return curves.bowl(0.1 if seed < 4 else 0.004)(seed, config)

    [arm] = curves.tuned(score, n=24)
    chosen = np.array([own.chosen for own in arm.rates])
    assert chosen[:8].min() > 0.02
    assert np.abs(np.log(chosen[8:] / 0.004)).max() < 0.2


def test_after_pilots_the_later_groups_scout_for_themselves():
    [arm] = curves.tuned(curves.bowl(0.004), spaces=[curves.space({"k": [1, 2]})], n=24)
    assert scouts(arm) == [8, 16]


@pytest.mark.slow
def test_a_placebo_on_erratic_runs_seldom_wins_with_many_seeds():
    results = [curves.compare(erratic(luck), seeds=32) for luck in range(20)]
    assert sum(own.trusted and own.verdict != NO_WIN for own in results) <= 3


def test_a_second_try_is_only_for_a_run_that_failed():
    def score(seed, config):
        return min(curves.bowl(0.004)(seed, config), 20) + (1 if seed == 6 else 0.001 * seed)

    [arm] = curves.tuned(score)
    assert len(arm.rates[6].lrs) == 1


@pytest.mark.parametrize("options", [{"seeds": 32}, {"seeds": "auto"}, {"seeds": 32, "max_runs": 100}])
def test_the_runs_stay_in_the_range_that_check_gives_and_the_report_passes_its_audit(options, tmp_path):
    script, runs = curves.script("sharp", "bowl")
    fewest, most = jbench.check({"arm": "new"}, script, cache=False, **options).runs_range
    result = curves.compare(script, **options)
    result.save(tmp_path / "report.json")
    assert fewest <= len(runs) <= most <= options.get("max_runs", math.inf)
    assert jbench.audit(tmp_path / "report.json").warnings == result.warnings


@pytest.mark.parametrize(
    ("options", "has_groups"),
    [({"seeds": 8}, False), ({"seeds": 16}, True), ({"seeds": 16, "max_runs": 60}, False)],
)
def test_the_methods_name_groups_only_if_there_were_several(options, has_groups):
    script, _ = curves.script("sharp", "bowl")
    assert ("Each group" in curves.compare(script, **options).methods) == has_groups


def test_arms_that_compute_the_same_are_refined_only_if_a_tie_is_to_be_shown():
    def n_runs(**options):
        inner, runs = curves.script("bowl", "bowl")

        def train(seed, lr=0.003, arm="old"):
            rounding = random.Random(f"{seed} {lr} {arm}").gauss(0, 1e-6)
            return {name: score + rounding for name, score in inner.train(seed, lr).items()}

        curves.compare(jbench.Script(train), **options)
        return len(runs)

    assert n_runs() <= 42 < n_runs(margin=0.01)
