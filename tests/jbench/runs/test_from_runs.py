"""Tables of runs that were made elsewhere."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from made_up import train
from scipy import stats
from toy import codes

import jbench
from jbench._cli.main import main

BETTER, WORSE = "idea better (significant)", "idea worse (significant)"


def scores(result):
    return [record["score"] for record in result.to_records()]


def runs(methods=("relu", "gelu"), seeds=range(8), lrs=(0.003, 0.01, 0.03)):
    rows = [
        {"method": m, "seed": s, "lr": lr} | train(s, lr, m) for m in methods for s in seeds for lr in lrs
    ]
    return pd.DataFrame(rows)[["method", "seed", "lr", "val", "test"]]


def judged(table, **options):
    return jbench.from_runs(table, baseline="relu", direction="lower", **options)


def test_each_seeds_run_is_chosen_by_validation():
    table = runs()
    best = table.loc[table.groupby(["method", "seed"], sort=False).val.idxmin()]
    assert scores(judged(table)) == best.test.tolist()
    assert judged(runs(("relu", "gelu", "tanh"))).helps == ["gelu"]


def test_exports_of_trackers(tmp_path, capfd):
    table, expected = runs(), scores(judged(runs()))
    names = {name: f"{'metrics' if name in ('val', 'test') else 'params'}.{name}" for name in table}
    mlflow = table.rename(columns=names).assign(
        status="FINISHED", run_id=[f"r{i}" for i in range(len(table))]
    )
    assert scores(judged(mlflow.astype({"params.seed": str, "params.lr": str}))) == expected
    wandb = table.rename(columns={"lr": "learning_rate", "val": "val/loss", "test": "test/loss"})
    wandb.assign(State="finished", Name="a-run").to_csv(tmp_path / "w.csv", index=False, quoting=1)
    call = ["from-runs", str(tmp_path / "w.csv"), "--baseline", "relu", "--direction", "lower", "--json"]
    assert main([*call, "--val", "val/loss", "--test", "test/loss"]) == 0
    assert scores(jbench.Result(json.loads(capfd.readouterr().out))) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("table", "code", "words"),
    [
        (pd.concat([runs(["relu"], lrs=[0.01]), runs(["gelu"])]), "unequal_tuning", "as many runs"),
        (runs(lrs=(0.0001, 0.001)), "grid_edge", "Run it at lr 0.004"),
        (runs().drop(columns="val"), "tuned_on_test", "no validation scores"),
        (runs().query("method == 'relu' or seed != 5"), "missing_runs", "gelu has no finished run on seed 5"),
        (runs(seeds=range(2)), "underpowered", "more seed"),
    ],
    ids=range(5),
)
def test_what_a_table_of_runs_lacks_is_said(table, code, words):
    assert any(warning.code == code and words in warning.message for warning in judged(table).warnings)


def test_other_seeds_get_an_exact_unpaired_test(tmp_path):
    result = judged(pd.concat([runs(["relu"], range(6)), runs(["gelu"], range(10, 17))]))
    samples = scores(result)[:6], scores(result)[6:]
    expected = stats.permutation_test(samples, lambda a, b: np.mean(b) - np.mean(a), n_resamples=np.inf)
    assert result.p_value == pytest.approx(expected.pvalue)
    result.save(tmp_path / "r.json")
    assert "mismatch" not in codes(jbench.audit(tmp_path / "r.json"))
    assert "not paired" in result.methods
    assert result.plot().axes


def plain(gain=0.1, spread=0.01):
    """Both are best at a rate of 0.01, where gelu is lower by `gain` on every seed."""
    rows = [
        {
            "method": method,
            "seed": seed,
            "lr": lr,
            "test": 1 + spread * seed + 0.2 * abs(math.log10(lr) + 2) - lead,
        }
        for method, lead in (("relu", 0), ("gelu", gain))
        for seed in range(8)
        for lr in (0.001, 0.01, 0.1)
    ]
    return pd.DataFrame(rows).assign(val=lambda table: table.test + 0.02)


def rows_of(result):
    return result.to_dict()["bench_report"]["table"]


def assert_clean(result):
    assert (result.verdict, result.trusted) == (BETTER, True)
    assert result.comparison.per_seed_diffs == pytest.approx([-0.1] * 8)


def three_tasks(column):
    gains = {"easy": 0.1, "middle": -0.1, "hard": -0.2}
    return pd.concat(plain(gain).assign(**{column: name}) for name, gain in gains.items())


@pytest.mark.parametrize(("column", "options"), [("dataset", {}), ("corpus", {"task": "corpus"})])
def test_each_task_has_a_verdict_and_they_are_pooled(column, options, tmp_path):
    study = judged(three_tasks(column), **options)
    assert (study.helps, study.harms, study.verdict) == (["easy"], ["middle", "hard"], WORSE)
    study.save(tmp_path / "study.json")
    assert str(jbench.load(tmp_path / "study.json")) == str(study)


@pytest.mark.parametrize("column", ["corpus", "fold", "params.corpus", "name"])
def test_a_column_whose_role_matters_is_asked_about(column):
    with pytest.raises(jbench.InputError, match=f"role of '{column}'.*hyperparameters=.*task=.*repeat="):
        judged(three_tasks(column))


def test_runs_that_nothing_tells_apart_are_refused():
    with pytest.raises(jbench.InputError, match="same method, seed and hyperparameters"):
        judged(three_tasks("corpus"), outputs=["corpus"])


def test_the_seeds_of_a_fold_are_one_sample():
    table = pd.concat(plain(gain).assign(fold=fold) for fold, gain in enumerate((0.1, 0.2, -0.3)))
    assert judged(table, repeat="fold").comparison.per_seed_diffs == pytest.approx([-0.1, -0.2, 0.3])


def test_every_row_and_column_is_accounted_for():
    table = plain().assign(state="finished", width=64, train_loss=np.linspace(1, 2, 48))
    table.loc[0, "state"], table.loc[2, "state"] = "running", "failed"
    result = judged(table)
    found = rows_of(result)
    assert (found["unfinished"], found["failed"], found["used"]) == ([1], [3], list(range(2, 49, 3)))
    assert len(found["not_chosen"]) == 30
    assert (found["columns"]["width"], found["columns"]["train_loss"]) == ("constant", "output")
    assert "48 in all: 16 used, 30 not chosen, 1 unfinished, 1 failed" in str(result)


def test_runs_without_seeds_are_not_paired():
    rng = np.random.default_rng(0)
    test = np.r_[rng.normal(2.5, 0.01, 20), rng.normal(2.45, 0.01, 10)]
    result = judged({"method": ["relu"] * 20 + ["gelu"] * 10, "test": test})
    assert (result.verdict, result.trusted, result.comparison.is_paired) == (BETTER, True, False)
    assert result.comparison.delta_mean == pytest.approx(test[20:].mean() - test[:20].mean())


def test_runs_with_separate_seeds_are_tuned_first():
    table = plain(-0.1).assign(seed=range(48))
    table.loc[(table.method == "relu") & (table.lr != 0.01), ["val", "test"]] += 10
    result = judged(table)
    assert (result.verdict, result.comparison.delta_mean) == (WORSE, pytest.approx(0.1))


def test_runs_that_made_a_close_choice_are_not_tested():
    noise = np.random.default_rng(0).normal(1, 0.1, 48)
    table = plain().drop(columns="seed").assign(val=noise, test=noise + 0.01)
    result = judged(table)
    used = table.iloc[np.array(rows_of(result)["used"]) - 1]
    assert used.groupby(["method", "lr"]).size().tolist() == [4, 4]
    assert sorted(scores(judged(table.sort_values("val")))) == sorted(scores(result))


def test_a_random_search_without_repeats_shows_nothing():
    result = judged(plain().assign(seed=range(48), lr=np.geomspace(1e-4, 1, 48)))
    assert result.verdict == "no significant win"
    assert "one_run_each" in codes(result)


@pytest.mark.parametrize("method", ["relu", "gelu"])
@pytest.mark.parametrize("seed", [0, 7])
def test_a_lost_seed_leaves_the_others_paired(method, seed):
    table = plain(spread=0.3)
    table.loc[(table.method == method) & (table.seed == seed), ["val", "test"]] = math.nan
    result = judged(table)
    assert result.comparison.per_seed_diffs == pytest.approx([-0.1] * 7)
    assert result.trusted == (method == "relu")


@pytest.mark.parametrize("score", [math.nan, "NaN", "Infinity", "-Infinity"])
def test_a_rate_that_diverged_was_tried_and_is_never_chosen(score):
    table = plain().astype({"val": object, "test": object})
    table.loc[table.lr == 0.1, ["val", "test"]] = score
    result = judged(table)
    assert result.comparison.per_seed_diffs == pytest.approx([-0.1] * 8)
    assert set(codes(result)) == {"coarse_tuning"}  # the error may go on falling up to that rate


@pytest.mark.parametrize("name", ["Learning Rate", "optimizer.lr", "config/lr", "params_learning_rate"])
def test_the_rate_keeps_its_checks_under_other_names(name):
    assert "grid_edge" in codes(judged(plain().query("lr < 0.1").rename(columns={"lr": name})))


def test_validation_scores_that_are_the_test_scores():
    result = judged(plain().assign(val=lambda table: table.test))
    assert "test_is_validation" in codes(result)
    assert not result.trusted


def exported(inputs, outputs, **more):
    names = {name: (outputs if name in ("val", "test") else inputs) + name for name in plain()}
    return plain().rename(columns=names).assign(**more)


EXPORTS = {
    "wandb": exported("", "", State="finished", Runtime=range(48), grad_norm=[math.inf, *range(47)]),
    "mlflow": pd.concat(
        [exported("params.", "metrics.", status="FINISHED"), pd.DataFrame({"status": ["FAILED"]})]
    ),
    "optuna": exported("params_", "user_attrs_", state="COMPLETE", number=range(48)),
    "ray": exported("config/", "", status="TERMINATED", time_total_s=np.linspace(1, 9, 48), pid=range(48)),
}


@pytest.mark.parametrize("tracker", EXPORTS)
def test_an_export_gives_the_clean_result(tracker, tmp_path):
    (tmp_path / "runs.csv").write_text(EXPORTS[tracker].to_csv(index=False).replace("inf", "Infinity"))
    assert_clean(judged(EXPORTS[tracker]))
    assert_clean(judged(tmp_path / "runs.csv"))


def test_json_lines_with_nested_fields(tmp_path):
    lines = [
        {
            "config": {"method": run.method, "seed": run.seed, "optimizer": {"lr": run.lr}},
            "summary": {"val": run.val, "test": run.test},
        }
        for run in plain().itertuples()
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert_clean(judged(tmp_path / "runs.jsonl"))


def test_two_means_never_print_alike():
    shown = str(judged(plain(1e-6, spread=0)))
    assert "0.999999 ±" in shown
    assert "1 ±" in shown


def test_a_method_with_more_runs_chooses_with_no_more():
    table = pd.concat([plain(), plain().query("method == 'gelu'")]).drop(columns="seed")
    noise = np.random.default_rng(0).normal(1, 0.1, len(table))
    result = judged(table.assign(val=noise, test=noise + 0.01))
    assert [record["arm"] for record in result.to_records()] == ["baseline"] * 4 + ["idea"] * 12


def test_a_row_of_totals_is_no_method():
    totals = pd.DataFrame([{"method": "Total", "seed": 168, "lr": 1.8, "val": 80, "test": 79}])
    with pytest.raises(jbench.InputError, match="last row looks like a row of totals"):
        judged(pd.concat([plain(), totals]))


@pytest.mark.parametrize("name", ["val", "val_accuracy"])
def test_a_validation_score_may_be_better_the_other_way(name):
    table = plain().assign(val=lambda table: 3 - table.val).rename(columns={"val": name})
    with pytest.raises(jbench.InputError, match="val_direction="):
        judged(table, val=name)
    result = judged(table, val=name, val_direction="higher")
    assert_clean(result)
    assert rows_of(result)["used"] == list(range(2, 49, 3))


def test_a_direction_that_the_name_contradicts_is_refused():
    with pytest.raises(jbench.InputError, match="direction='higher'"):
        judged(plain().rename(columns={"test": "test/acc"}), test="test/acc")
    table = plain().rename(columns={"test": "test_error_rate"})
    with pytest.raises(jbench.InputError, match="direction='lower'"):
        jbench.from_runs(table, baseline="relu", direction="higher", test="test_error_rate")


@pytest.mark.parametrize("counter", ["epoch", "_step", "training_iteration"])
@pytest.mark.parametrize("runs", [plain(), plain().query("seed == 0 and lr == 0.01").drop(columns="seed")])
def test_the_epochs_of_a_run_are_no_repeats(counter, runs):
    history = pd.concat(runs.assign(**{counter: i}, test=runs.test + 0.01 / i) for i in range(1, 9))
    for outputs in ([], [counter]):
        with pytest.raises(jbench.InputError, match=f"a row for each '{counter}'"):
            judged(history, outputs=outputs)


def test_runs_may_stop_at_different_steps():
    assert_clean(judged(plain().assign(_step=np.random.default_rng(0).integers(900, 1100, 48))))


def test_an_unknown_state_is_named():
    with pytest.raises(jbench.InputError, match="Row 48 has the unknown word 'lost'"):
        judged(plain().assign(state=["finished"] * 47 + ["lost"]))


def test_a_pruned_run_was_tried_and_did_not_diverge():
    table = plain()
    result = judged(table.assign(state=np.where(table.lr == 0.1, "PRUNED", "COMPLETE")))
    assert result.comparison.per_seed_diffs == pytest.approx([-0.1] * 8)
    assert "diverged" not in str(result)


def test_a_column_that_differs_between_methods_is_no_constant():
    assert rows_of(judged(plain().assign(epochs=[10] * 24 + [100] * 24)))["columns"]["epochs"] != "constant"


def test_a_column_of_secrets_is_in_no_report_and_no_message():
    table = pd.concat(plain().assign(hf_token=f"hf_SECRET{index}") for index in range(2))
    with pytest.raises(jbench.InputError, match="role of 'hf_token'") as refusal:
        judged(table.assign(test=table.test + np.arange(len(table)) / 1e4))
    result = judged(table, hyperparameters=["hf_token"])
    assert "SECRET" not in json.dumps(result.to_dict()) + str(result) + str(refusal.value)
