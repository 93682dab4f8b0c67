"""Whole comparisons on made-up curves: what is trusted, and what it costs."""

import math
import random

import curves
import numpy as np
import pandas as pd
import pytest
import reports
from scipy import stats

import jbench
from jbench._stats.paired import judge

BETTER = "idea better (significant)"


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(("shape", "level"), [("sharp", 1), ("cliff", 1.03), ("far", 1), ("two minima", 1.1)])
def test_the_shape_of_the_baselines_curve_gives_the_idea_no_win(shape, level):
    results = [curves.compare(curves.script(shape, "bowl", level, luck)[0]) for luck in range(6)]
    assert sum(result.trusted and result.verdict == BETTER for result in results) <= 1


def test_a_small_gain_on_sharp_curves_is_found_and_says_what_it_rests_on():
    result = curves.compare(curves.script("sharp", "sharp", 0.97)[0])
    assert (result.verdict, result.trusted) == (BETTER, True)
    assert "learning rate" in dict(result._summary().facts)["tuning"]
    assert "8 seeds cannot rule out that the idea fails in up to 31% of runs" in str(result)


@pytest.mark.parametrize("options", [{}, {"seeds": 32}, {"seeds": "auto"}, {"seeds": 32, "max_runs": 100}])
def test_the_runs_stay_in_the_range_that_check_gives_and_the_report_passes_its_audit(options, tmp_path):
    script, runs = curves.script("cliff", "bowl")
    fewest, most = jbench.check({"arm": "new"}, script, cache=False, **options).runs_range
    result = curves.compare(script, **options)
    result.save(tmp_path / "report.json")
    assert fewest <= len(runs) <= most <= options.get("max_runs", math.inf)
    assert jbench.audit(tmp_path / "report.json").warnings == result.warnings
    assert result.to_dict()["bench_report"]["stage2_protocol"]["rounds"] > 2


def test_a_clear_gap_costs_few_runs():
    script, runs = curves.script("bowl", "bowl", 0.85)
    curves.compare(script)
    assert len(runs) <= 42


def test_arms_that_compute_the_same_are_not_refined():
    inner, runs = curves.script("bowl", "bowl")

    def train(seed, lr=0.003, arm="old"):
        rounding = random.Random(f"{seed} {lr} {arm}").gauss(0, 1e-6)
        return {name: score + rounding for name, score in inner.train(seed, lr).items()}

    curves.compare(jbench.Script(train))
    assert len(runs) <= 42


@pytest.mark.parametrize("seeds", [3, 4, 5])
def test_a_few_seeds_give_a_verdict_by_a_t_test(seeds, tmp_path):
    result = curves.compare(curves.script("bowl", "bowl", 0.85)[0], seeds=seeds)
    scores = [arm.scores for arm in result._evidence.arms]
    assert (result.verdict, result.trusted) == (BETTER, True)
    assert result.p_value == pytest.approx(stats.ttest_rel(*scores).pvalue)
    assert result.comparison.ci95 == pytest.approx(
        tuple(stats.ttest_rel(*scores[::-1]).confidence_interval())
    )
    assert "paired t-test" in str(result) and "paired t-test" in result.methods
    result.save(tmp_path / "report.json")
    assert jbench.audit(tmp_path / "report.json").trusted


def test_a_stored_report_of_few_seeds_is_audited_by_the_test_that_made_it(tmp_path):
    scores = [1.0, 1.1, 1.2], [0.5, 0.61, 0.72]
    report = reports.from_scores(*scores)
    stated = judge(*map(np.array, scores), "lower", min_seeds=6).to_dict()
    del stated["min_seeds"]
    audited = jbench.audit(reports.write(tmp_path, report | {"comparison": stated}))
    assert (audited.verdict, audited.p_value, codes(audited)) == (
        "no significant win",
        0.25,
        ["underpowered"],
    )


@pytest.mark.parametrize("idea", [[0.81, 0.83, 0.82], [0.80, 0.83, 0.82]], ids=["all equal", "a tie"])
def test_a_few_discrete_differences_do_not_look_precise(idea):
    assert jbench.paired_test([0.80, 0.82, 0.81], idea, direction="higher").p_value >= 0.25


def test_with_auto_seeds_a_win_among_coarse_rates_goes_on_to_more_seeds():
    listed = {"lr": [0.001, 0.003, 0.01]}
    arms = curves.bowl(0.005), lambda seed, config: curves.bowl(0.003)(seed, config) + 0.001 * (seed % 3)
    evidence, _ = curves.compared(*arms, grids=[listed, listed], n="auto")
    assert (evidence.verdict, evidence.n) == (BETTER, 32)


def test_adding_to_the_loss_changes_no_run():
    (usual, runs), (shifted, others) = (curves.script("sharp", "bowl", offset=offset) for offset in (0, 100))
    curves.compare(usual)
    curves.compare(shifted)
    assert runs == others


def test_test_scores_choose_no_learning_rate():
    inner, _ = curves.script("sharp", "sharp")

    def best_elsewhere(seed, lr, arm="old"):
        return {"val": inner.train(seed, lr, arm)["val"], "test": inner.train(seed, lr / 3, arm)["test"]}

    result = curves.compare(jbench.Script(best_elsewhere))
    assert all(0.001 < arm.tuning.lr < 0.007 for arm in result._evidence.arms)


def test_a_win_among_coarse_listed_rates_is_not_trusted_and_names_the_next_rates(tmp_path):
    def train(seed, lr, best=0.0055):
        loss = curves.bowl(best)(seed, {"lr": lr}) + 0.01 * seed
        return {"val": loss, "test": loss + 0.001 * (1 + seed * best * 1e4 % 3)}

    grid = {"lr": [0.001, 0.003, 0.01, 0.03]}
    options = {"grid": grid, "baseline_grid": grid, "cache": False}
    result = jbench.compare({"best": 0.003}, jbench.Script(train), **options)
    assert (result.verdict, result.trusted, codes(result)) == (BETTER, False, ["coarse_tuning"])
    assert any(
        0.003 < lr < 0.01 for lr in result.to_dict()["bench_report"]["baseline"]["allowance"]["next_lrs"]
    )
    result.save(tmp_path / "r.json")
    assert codes(jbench.audit(tmp_path / "r.json")) == ["coarse_tuning"]

    runs = [
        (name, seed, lr, best)
        for name, best in (("a", 0.0055), ("b", 0.003))
        for seed in range(8)
        for lr in grid["lr"]
    ]
    rows = [
        {"method": name, "seed": seed, "lr": lr, **train(seed, lr, best)} for name, seed, lr, best in runs
    ]
    table = {column: [row[column] for row in rows] for column in rows[0]}
    assert codes(jbench.from_runs(table, baseline="a", direction="lower")) == ["coarse_tuning"]


@pytest.mark.parametrize("max_runs", [20, 24, 40])
@pytest.mark.parametrize("shape", ["bowl", "cliff", "far"])
def test_a_budget_is_kept(shape, max_runs):
    script, runs = curves.script(shape, "bowl")
    result = curves.compare(script, max_runs=max_runs)
    assert len(runs) <= max_runs
    assert not (result.trusted and result.verdict == BETTER)


def test_a_budget_that_is_too_small_is_refused_before_any_run():
    script, runs = curves.script("bowl", "bowl")
    with pytest.raises(jbench.InputError, match=r"max_runs is 12, but .* tuned=True"):
        curves.compare(script, max_runs=12)
    assert runs == []


def test_arms_that_the_user_has_tuned_run_once_on_six_seeds():
    script, runs = curves.script("bowl", "bowl", 0.85)
    result = jbench.compare({"arm": "new", "lr": 0.004}, script, tuned=True, max_runs=12, cache=False)
    assert sorted(runs) == [
        (arm, seed, lr) for arm, lr in (("new", 0.004), ("old", 0.003)) for seed in range(6)
    ]
    assert (result.verdict, result.trusted, codes(result)) == (BETTER, True, [])
    assert "rests on your own tuning" in str(result)
    assert "We had tuned both arms beforehand" in result.methods


@pytest.mark.parametrize(
    ("grid", "cause"), [(None, "needs the baseline's learning rate"), ({"lr": [0.1, 0.2]}, "it has several")]
)
def test_tuned_needs_one_stated_configuration(grid, cause):
    with pytest.raises(jbench.InputError, match=cause):
        jbench.check({}, jbench.Script(lambda seed, lr: {}), baseline_grid=grid, tuned=True)


def against_a_bowl(baseline, luck, level=1.0):
    """A `Script`'s function, whose baseline scores `baseline(x, k)` at the logarithm x of its rate."""

    def train(seed, lr, arm="old", k=0):
        x, noise = math.log(lr / 0.003), random.Random(f"{luck} {seed} {lr} {arm} {k}")
        loss = (baseline(x, k) if arm == "old" else level * curves.CURVES["bowl"](x)) + 0.02 * (seed % 5)
        return {part: loss + noise.gauss(0, 0.01) for part in ("val", "test")}

    return train


def table_of(train, ks=(0,)):
    runs = [
        (arm, seed, lr, k) for arm in ("old", "new") for seed in range(8) for lr in curves.LRS for k in ks
    ]
    rows = [
        {"method": arm, "seed": seed, "lr": lr, "k": k, **train(seed, lr, arm, k)}
        for arm, seed, lr, k in runs
    ]
    return pd.DataFrame(rows)


def better_elsewhere(x, k):
    return 0.9 + 0.05 * (x - 4) ** 2 if k else 1.1 + 0.05 * x * x


LISTED = {"lr": list(curves.LRS)}
BOTH = {"grid": LISTED | {"k": [0, 1]}, "baseline_grid": LISTED | {"k": [0, 1]}}


@pytest.mark.parametrize(
    ("baseline", "options"),
    [
        (lambda x, k: 1 - 0.15 * x if x < 0 else 2.3, {}),
        (lambda x, k: curves.CURVES["far"](x), {"grid": LISTED}),
        (better_elsewhere, BOTH),
    ],
    ids=["a collapse to chance", "a plateau among listed rates", "another setting that is still improving"],
)
def test_an_undertuned_baseline_gives_no_trusted_win(baseline, options):
    results = [curves.compare(jbench.Script(against_a_bowl(baseline, luck)), **options) for luck in range(5)]
    assert sum(result.trusted and result.verdict == BETTER for result in results) <= 1


def test_a_tables_allowance_covers_other_settings_and_is_in_the_units_of_the_test_score():
    def judged(table):
        return codes(jbench.from_runs(table, baseline="old", direction="lower", hyperparameters=["k"]))

    assert judged(table_of(against_a_bowl(better_elsewhere, 0), ks=(0, 1))) == ["coarse_tuning"]
    table = table_of(against_a_bowl(lambda x, k: curves.CURVES["sharp"](x - 0.5), 0))
    is_chosen = table.val == table.groupby(["method", "seed"]).val.transform("min")
    assert judged(table.assign(test=100 * table.test.where(is_chosen))) == ["coarse_tuning"]


def test_a_tie_with_an_undertuned_arm_is_not_trusted():
    script = jbench.Script(against_a_bowl(lambda x, k: curves.CURVES["bowl"](x), 0))
    result = curves.compare(script, grid={"lr": [0.001, 0.003]}, margin=0.05)
    assert (result.comparison.equivalent, result.trusted) == (True, False)


def test_settings_that_each_come_with_one_rate_share_a_curve():
    grid = {"lr": jbench.LogUniform(1e-4, 0.1), "k": jbench.Uniform(0.0, 1.0)}
    script = jbench.Script(against_a_bowl(lambda x, k: curves.CURVES["bowl"](x), 0, level=0.5))
    result = curves.compare(script, grid=grid, baseline_grid=grid)
    assert (result.verdict, result.trusted) == (BETTER, True)


def test_a_margin_takes_no_trust_from_a_clear_win():
    grid = {"lr": [0.003 * 3**step for step in range(-2, 3)]}
    script = curves.script("bowl", "bowl", 0.8)[0]
    result = curves.compare(script, grid=grid, baseline_grid=grid, margin=0.001)
    assert result.to_dict()["bench_report"]["baseline"]["allowance"]["gain"] > 0.001
    assert (result.verdict, result.trusted) == (BETTER, True)
