"""Tables of runs in which a win may come from a longer training, a lucky pick or a missing run."""

import json

import numpy as np
import pandas as pd
import pytest

import jbench
from jbench._cli.main import main
from jbench._runs.imported import choice

BETTER, WORSE = "idea better (significant)", "idea worse (significant)"


def runs(seeds=range(8), gain=0.1):
    """The method "new" is lower by `gain` on each seed."""
    rows = [
        {"method": method, "seed": seed, "test": 1 + seed / 100 - lead}
        for method, lead in (("old", 0), ("new", gain))
        for seed in seeds
    ]
    return pd.DataFrame(rows).assign(val=lambda table: table.test + 0.02)


def by_method(table, old, new):
    return np.where(table.method == "old", old, new)


def judged(table, baseline="old", **options):
    return jbench.from_runs(table, baseline=baseline, direction="lower", **options)


def warned(result):
    return {warning.code: warning.breaks_trust for warning in result.warnings}


LONGER = runs().assign(epochs=[10] * 8 + [100] * 8)


@pytest.mark.parametrize(
    "column",
    [
        "epochs",
        "steps",
        "_step",
        "training_iteration",
        "params.num_train_epochs",
        "trainer/global_step",
        "maxIters",
    ],
)
def test_a_winner_that_trained_longer_is_not_trusted(column):
    result = judged(LONGER.rename(columns={"epochs": column}))
    assert (result.verdict, warned(result)) == (BETTER, {"trained_longer": True})
    assert f"{column!r} is 100 against 10." in result.warnings[0].message


def test_the_baseline_is_held_to_that_too_and_an_audit_keeps_it(tmp_path):
    judged(LONGER, baseline="new", outputs=["epochs"]).save(tmp_path / "r.json")
    audited = jbench.audit(tmp_path / "r.json")
    assert (audited.verdict, warned(audited)) == (WORSE, {"trained_longer": True})


def test_the_user_may_say_that_the_longer_training_is_meant():
    assert warned(judged(LONGER, extra_work=True)) == {"trained_longer": False}


def test_a_loser_that_trained_longer_leaves_the_win_trusted():
    assert warned(judged(LONGER.assign(epochs=110 - LONGER.epochs))) == {"trained_longer": False}


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [
        ("warmup_steps", 10, 100),
        ("warmup.steps", 10, 100),
        ("best_epoch", 3, 9),
        ("_step", 999, 1000),
        ("max_steps", -1, 50),
    ],
)
def test_what_is_no_longer_training(column, old, new):
    assert warned(judged(runs().assign(**{column: by_method(runs(), old, new)}))) == {}


def test_one_trial_that_stopped_early_counts_if_all_others_ran_to_the_end():
    assert warned(judged(runs().assign(training_iteration=[3] + [10] * 15))) == {"trained_longer": True}


def test_a_length_that_is_no_number_is_refused():
    with pytest.raises(jbench.InputError, match="Row 1 has '10k' in the column 'steps'"):
        judged(runs().assign(steps=by_method(runs(), "10k", "100k")))


def test_a_length_whose_dot_may_separate_thousands_is_refused(tmp_path):
    runs().assign(steps=by_method(runs(), "500", "5.000")).to_csv(tmp_path / "runs.csv", sep=";", index=False)
    with pytest.raises(jbench.InputError, match="'steps' has numbers such as 5"):
        judged(tmp_path / "runs.csv")


@pytest.mark.parametrize("column", ["method", "test"])
def test_an_empty_column_is_named(column):
    with pytest.raises(jbench.InputError, match=f"Column '{column}' is empty"):
        judged(LONGER.assign(**{column: None}))


def test_a_length_that_both_methods_tuned_is_fair():
    overfitted = runs().assign(epochs=100, val=lambda table: table.val + by_method(table, 0.5, -0.01))
    table = pd.concat([runs().assign(epochs=10), overfitted])
    assert warned(judged(table, hyperparameters=["epochs"])) == {}
    shorter = table.assign(epochs=table.epochs // by_method(table, 2, 1))
    assert warned(judged(shorter, hyperparameters=["epochs"])) == {"trained_longer": True}


def test_a_tie_within_a_margin_is_not_trusted_if_the_idea_trained_longer():
    result = judged(
        runs(gain=0).assign(test=np.r_[1:1.001:8j, 1.001:1:8j], epochs=LONGER.epochs), margin=0.05
    )
    assert (result.comparison.equivalent, result.trusted) == (True, False)


def test_a_pooled_win_is_not_trusted_if_it_comes_from_longer_training():
    tasks = [runs(range(2 * task, 2 * task + 2)).assign(dataset=f"set {task}") for task in range(4)]
    table = pd.concat(tasks)
    assert judged(table).trusted
    suite = judged(table.assign(epochs=by_method(table, 10, 100)))
    assert (suite.verdict, suite.helps, suite.trusted) == (BETTER, [], False)


def test_the_command_line_takes_extra_work(tmp_path, capfd):
    LONGER.to_csv(tmp_path / "runs.csv", index=False)
    command = ["from-runs", str(tmp_path / "runs.csv"), "--baseline", "old", "--direction", "lower", "--json"]
    for flags in ([], ["--extra-work"]):
        assert main([*command, *flags]) == 0
        assert jbench.Result(json.loads(capfd.readouterr().out)).trusted == bool(flags)


def searched_then_rerun(rerun_dropout=0.1):
    """Seed 0 finds that a dropout of 0.1 is best, with a lucky score for "new". Eight other seeds follow."""
    search = [
        runs([0], gain=0.5).assign(dropout=dropout, test=lambda table, d=dropout: table.test + abs(d - 0.1))
        for dropout in (0, 0.1, 0.3)
    ]
    return pd.concat([*search, runs(range(1, 9)).assign(dropout=rerun_dropout)]).drop(columns="val")


SCORES = {
    "only test scores": lambda table: table,
    "equal scores": lambda table: table.assign(val=table.test),
    "a search without test scores": lambda table: table.assign(
        val=table.test + 0.02, test=table.test.where(table.seed > 0)
    ),
}


@pytest.mark.parametrize("scores", SCORES)
def test_reruns_count_and_the_seed_that_chose_their_setting_does_not(scores, tmp_path):
    result = judged(SCORES[scores](searched_then_rerun()))
    assert (result.verdict, result.trusted) == (BETTER, True)
    assert result.comparison.per_seed_diffs == pytest.approx([-0.1] * 8)
    result.save(tmp_path / "r.json")
    assert warned(jbench.audit(tmp_path / "r.json")) == warned(result)


def test_reruns_need_no_validation_score_if_the_search_had_one():
    table = searched_then_rerun()
    result = judged(table.assign(val=(table.test + 0.02).where(table.seed == 0)))
    assert (len(result.comparison.per_seed_diffs), warned(result)) == (9, {})


def test_methods_may_search_on_different_seeds():
    table = searched_then_rerun()
    swapped = table.seed.replace({0: 1, 1: 0})
    result = judged(table.assign(seed=by_method(table, table.seed, swapped)))
    assert result.comparison.per_seed_diffs == pytest.approx([-0.1] * 7)
    assert "missing_runs" not in warned(result)


def test_reruns_of_a_setting_that_lost_the_search_are_not_trusted():
    assert warned(judged(searched_then_rerun(rerun_dropout=0.3))) == {"missing_runs": True}


def test_the_best_run_of_a_search_is_no_trusted_win_over_many_runs():
    test = np.random.default_rng(0).normal(1, 0.1, 1060)
    table = {"method": ["old"] * 60 + ["new"] * 1000, "dropout": np.r_[[0.1] * 60, 0:1:1000j]}
    result = judged(table | {"val": test + 0.02, "test": np.where(test == test[60:].min(), 0.5, test)})
    assert (result.verdict, warned(result)["one_run_each"]) == (BETTER, True)


def test_killed_runs_are_missed_without_seeds_too():
    table = runs().drop(columns="seed").assign(state=["finished"] * 14 + ["killed"] * 2)
    assert warned(judged(table)) == {"missing_runs": True}


@pytest.mark.parametrize(
    ("old", "new", "expected"), [(0.43172, 0.42915, {"ignores_seed": True}), (0.5, 0.25, {})]
)
def test_seeds_that_all_give_one_score(old, new, expected):
    assert warned(judged(runs().assign(test=by_method(runs(), old, new)))) == expected


@pytest.mark.parametrize("has_paired_seeds", [False, True])
def test_a_random_search_is_not_compared_run_by_run(has_paired_seeds):
    """Comparing each run with every other would take time that grows with the square of their number."""
    comparisons = []

    class Counted(float):
        __hash__ = float.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return float(self) == float(other)

    class Config(dict):
        def __eq__(self, other):
            comparisons.append(other)
            return dict(self) == dict(other)

    n = 400
    seeds = np.arange(n) // 2 if has_paired_seeds else np.arange(n)
    search = [
        choice.ImportedRun(
            Counted(row), "old", None, None, seed, Config(dropout=row / n), "finished", row, row
        )
        for row, seed in enumerate(seeds.tolist())
    ]
    chosen = choice.choose_alike({"old": search}, 1)["old"]
    chosen.tuning(chosen.samples, 1)
    assert len(comparisons) <= n
