import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reports
import toy
from toy import FIXED, bench, codes

import jbench
from jbench import Check, compare


@pytest.fixture(scope="module")
def worse():
    return compare(toy.linear, toy.track)


def test_identity_differs_by_exactly_zero():
    result = compare(toy.identity, toy.track)
    assert result.comparison.per_seed_diffs == [0.0] * 8
    assert (result.verdict, result.p_value) == ("no significant win", 1.0)
    assert "no_change" in codes(result)


def test_pairing_holds_for_a_different_program_with_the_same_meaning():
    result = compare(
        lambda base: base.replace(schedule=lambda t: jnp.where(t < 2, 1.0, 0.0)), toy.track, **FIXED
    )
    assert result.comparison.per_seed_diffs == pytest.approx([0] * 8, abs=1e-6)
    assert "no_change" not in codes(result)


def test_swapping_the_arms_mirrors_the_verdict(worse):
    swapped = compare(toy.identity, toy.track, baseline=toy.linear)
    assert (worse.verdict, swapped.verdict) == ("idea worse (significant)", "idea better (significant)")
    assert swapped.comparison.per_seed_diffs == [-d for d in worse.comparison.per_seed_diffs]
    assert "cannot rule out a failure of the idea on up to 31% of seeds" in swapped.to_dict()["limitations"]


def test_higher_is_better_is_judged_and_tuned_the_right_way_round(worse):
    negated = jbench.Metric("gain", lambda *a: -jbench.metrics.mse.fn(*a), "higher")
    result = compare(toy.linear, toy.track, metric=negated)
    assert (result.verdict, result.comparison.delta_mean) == (worse.verdict, -worse.comparison.delta_mean)
    assert bench(result)["baseline"]["best_cfg"] == bench(worse)["baseline"]["best_cfg"]
    assert bench(result)["secondary_metrics"][0]["idea"]["per_seed"] == bench(worse)["idea"]["per_seed"]


def test_the_same_call_twice_gives_the_same_scores(worse):
    again = compare(toy.linear, toy.track, cache=False)
    assert again.to_records() == worse.to_records()
    assert bench(again)["timings"]["idea"]["runs_cached"] == 0


def test_test_data_never_changes_the_chosen_configuration(worse):
    def other_test_data(key, n):
        x, y = toy.generate(key, n)
        return x, y.at[-64:].multiply(-3)

    changed, first = bench(compare(toy.linear, toy.track.replace(generate=other_test_data))), bench(worse)
    for arm in ("baseline", "idea"):
        for key in ("best_cfg", "per_seed_cfg"):
            assert changed[arm][key] == first[arm][key]
    assert changed["idea"]["mean"] > 10 * first["idea"]["mean"]


def test_report_has_the_version_1_keys_and_survives_a_round_trip(worse, tmp_path):
    report = worse.to_dict()
    assert set(report) == {
        *("worked", "verdict", "metrics", "bench_report", "how_to_run", "files", "limitations"),
        *("system_verdict", "practical_verdict", "mechanism_ok", "system_judged", "call"),
    }
    assert (report["system_verdict"], report["practical_verdict"], report["mechanism_ok"]) == (
        "failed",
        "harms",
        None,
    )
    inner = report["bench_report"]
    assert inner["custom_track"] == {"name": "toy", "file": "toy.py", "domain": ""}
    assert inner["idea"]["std"] == pytest.approx(np.std(inner["idea"]["per_seed"]))
    assert inner["stage2_protocol"]["paired_seeds"] == list(range(8))
    assert {"trace_s", "compile_s", "run_s"} <= set(inner["timings"]["idea"])
    worse.save(tmp_path / "r.json")
    assert jbench.load(tmp_path / "r.json").to_dict() == pickle.loads(pickle.dumps(worse)).to_dict() == report
    assert codes(jbench.audit(tmp_path / "r.json")) == codes(worse)
    worse.save(tmp_path / "r.json", confidence=7)
    assert json.loads((tmp_path / "r.json").read_text())["confidence"] == 7
    assert str(worse).startswith("idea worse (significant)")


def test_all_seeds_are_tested_at_one_rate_with_no_further_training(worse, tmp_path):
    fresh = bench(compare(toy.linear, toy.track, cache=False))
    baseline = fresh["baseline"]
    lrs = [config["lr"] for config in baseline["per_seed_cfg"]]
    assert all(lr in own["lr"] for lr, own in zip(lrs, baseline["per_seed_sweep"], strict=True))
    assert lrs == [record["lr"] for record in worse.to_records() if record["arm"] == "baseline"]
    [lr] = set(lrs)
    assert toy.scores(grid={"lr": lr})[0].tolist() == baseline["full"]["per_seed"]
    tried = sum(len(own["lr"]) for own in baseline["per_seed_sweep"])
    assert fresh["timings"]["baseline"]["runs_trained"] == tried <= 40
    assert min(baseline["lr_sensitivity"].values()) > 0
    assert len(worse.plot("lr").axes[0].lines) == 2 * (8 + 1)
    report = worse.to_dict()
    report["bench_report"]["baseline"]["per_seed_cfg"][0]["lr"] = baseline["per_seed_sweep"][0]["lr"][0]
    assert "mismatch" in codes(jbench.audit(reports.write(tmp_path, report)))


def test_trained_models_reproduce_their_scores(worse):
    for arm, scores in (("idea", bench(worse)["idea"]), ("baseline", bench(worse)["baseline"]["full"])):
        model = worse.model(arm, seed=3)
        assert np.mean((model.predict(model.batch.x) - model.batch.y) ** 2) == pytest.approx(
            scores["per_seed"][3], rel=1e-4
        )
    with pytest.raises(jbench.InputError, match="Seed 9"):
        worse.model("idea", 9)


@pytest.mark.slow
def test_auto_seeds_stop_when_clear_and_reuse_the_program(tmp_path):
    assert compare(toy.linear, toy.track, seeds="auto", **FIXED).comparison.n_pairs == 8
    same = compare(toy.identity, toy.track, seeds="auto", margin=0.05, **FIXED)
    assert (same.comparison.n_pairs, same.comparison.equivalent) == (8, True)
    assert "no difference larger than 5%" in str(same)
    unclear = compare(lambda base: toy.penalty(base, 1e-13), toy.track, seeds="auto", max_seeds=24, **FIXED)
    assert unclear.comparison.n_pairs == bench(unclear)["n_seeds"] == 24
    assert bench(unclear)["timings"]["idea"]["training_compilations"] == 1
    unclear.save(tmp_path / "r.json")
    assert "mismatch" not in codes(jbench.audit(tmp_path / "r.json"))


def poisoned(base):
    """Diverges on about half of the seeds."""

    def init(key, params, train):
        return jax.tree.map(lambda p: jnp.where(train.x[0, 0] > 0, jnp.nan, p), params)

    return base.replace(init=init)


@pytest.mark.parametrize("vectorize", ["map", "vmap"])
@pytest.mark.slow
def test_divergence_is_reported_and_spoils_no_other_run(vectorize):
    result = compare(poisoned, toy.track, vectorize=vectorize, **FIXED)
    idea, baseline = bench(result)["idea"]["per_seed"], bench(result)["baseline"]["full"]["per_seed"]
    assert 0 < idea.count(None) == result.comparison.idea_diverged < 8
    assert all(a is None or a == pytest.approx(b, rel=1e-5) for a, b in zip(idea, baseline, strict=True))
    assert "diverged" in codes(result)
    assert result.trusted is False
    assert "configurations diverged" in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_baseline_that_always_diverges_gives_no_win():
    result = compare(toy.identity, toy.track, grid=toy.ONE, baseline_grid={"lr": [1e30]})
    assert (result.comparison.baseline_diverged, result.verdict) == (8, "no significant win")


def test_nan_logits_have_no_accuracy():
    def labels(key, n):
        x, y = toy.generate(key, n)
        return x, (y[:, 0] > 0.5).astype(int)

    recipe = jbench.Recipe(jbench.models.MLP(2, depth=0), loss=jbench.losses.cross_entropy)
    track = toy.track.replace(generate=labels, baseline=recipe, metrics=[jbench.metrics.accuracy])
    assert np.isnan(toy.scores(poisoned, track)).any()


def test_an_untrained_baseline_and_unequal_tuning_break_trust():
    result = compare(toy.identity, toy.track, baseline_grid={"lr": [1e-9]})
    assert result.verdict == "idea better (significant)"
    assert {w.code for w in result.warnings if w.breaks_trust} >= {
        "baseline_broken",
        "unequal_tuning",
        "grid_edge",
    }


def test_checks_of_every_kind():
    def norm(trained):
        return optax.tree.norm(trained.params) * trained.fitted["unit"]

    def idea(base, strength=0.01):
        checks = [
            Check("shrinks", norm, vs_baseline="lower"),
            Check("grows", norm, vs_baseline="higher"),
            Check(
                "mean",
                lambda t: t.batch.x[0, 0] * 0 + strength,
                near=strength,
                tol=1e-6,
                by_construction=True,
            ),
            Check("on the mean only", lambda t: t.batch.x[0, 0], near=0, tol=0.6),
            Check("on every seed", lambda t: t.batch.x[0, 0], at_most=0.6, at_least=-0.6),
            Check("nan", lambda t: jnp.nan, at_most=1.0),
            Check("-inf", lambda t: -jnp.inf, at_most=1.0),
        ]
        return toy.penalty(base, strength).replace(checks=checks, prepare=lambda key, train: {"unit": 1.0})

    result = compare(idea, toy.track, grid={"lr": [0.03], "strength": [0.02, 0.01]}, baseline_grid=toy.ONE)
    checks = bench(result)["mechanism_signature"]["checks"]
    assert [check["confirmed"] for check in checks] == [True, False, True, True, False, False, False]
    assert checks[0]["observed"] < checks[0]["baseline_observed"]
    assert (checks[2]["near"], checks[2]["by_construction"], len(checks[2]["per_seed"])) == (0.01, True, 8)
    assert result.mechanism_ok == 0


@pytest.mark.parametrize(("seeds", "ok", "system"), [(8, 1, "partial"), (2, None, "failed")])
@pytest.mark.slow
def test_a_confirmed_mechanism_without_a_win_is_partial(seeds, ok, system):
    check = Check("norm", lambda t: optax.tree.norm(t.params), vs_baseline="lower")
    report = compare(
        lambda b: toy.penalty(b, 0.01).replace(checks=[check]), toy.track, seeds=seeds, **FIXED
    ).to_dict()
    assert (report["mechanism_ok"], report["system_verdict"]) == (ok, system)


def test_jax_settings_are_left_alone():
    before = dict(jax.config.values)
    compare(toy.identity, toy.track, precision="default", **FIXED)
    assert dict(jax.config.values) == before
