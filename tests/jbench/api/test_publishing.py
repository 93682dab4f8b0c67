"""A result's sentences agree with its numbers, its call can be repeated, and its model can be used."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import reports
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from toy import bench, codes

import jbench
from jbench._cli.main import main
from jbench._stats import pooled

NUMBER = r"([-+]?[\d.,]+(?:e[-+]\d+)?)"
RNG = np.random.default_rng(0)
VISITS = pd.DataFrame({"dose": RNG.normal(50, 9, 200), "site": RNG.choice(["north", "south", "west"], 200)})
VISITS["cost"] = 1000 + 10 * VISITS.dose + 300 * (VISITS.site == "south")


@st.composite
def scores(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.sampled_from([6, 8, 12]))
    baseline = np.exp(draw(st.sampled_from([0.02, 0.3, 1.5])) * rng.normal(size=n))
    change = draw(st.sampled_from([-9, -1.3, -0.1, -0.02, 0, 0.02, 0.1, 1.2]))
    return baseline, baseline * np.exp(change + draw(st.sampled_from([0.01, 0.1, 1])) * rng.normal(size=n))


@settings(max_examples=300)
@given(scores(), st.sampled_from(["mse", "accuracy", "reward"]), st.sampled_from([0.02, 0.1]))
def test_the_verdict_the_interval_and_each_sentence_agree(pair, metric, margin):
    shown = {"mse": pair, "accuracy": [1 / (1 + own) for own in pair], "reward": [1 - own for own in pair]}[
        metric
    ]
    direction, sign = ("lower", 1) if metric == "mse" else ("higher", -1)
    report = reports.from_scores(*shown, direction, metric=metric, trusted=True)
    report["comparison"] = jbench.paired_test(*shown, direction=direction, margin=margin).to_dict()
    result = jbench.Result(report)
    facts, test = dict(result._summary().facts), result.comparison
    found = re.match(rf"\w+ {NUMBER}(%| points|) \(95% interval {NUMBER}%? to {NUMBER}", facts["effect"])
    effect, low, high = (float(found[group].replace(",", "")) for group in (1, 3, 4))
    assert low <= effect <= high
    assert found[2] == (" points" if metric == "accuracy" else "%" if np.min(shown) > 0 else "")
    assert found[2] != "%" or low > -100
    assert (test.p_value < 0.05) == (not low <= 0 <= high)
    if not test.is_rounding:
        assert ("better" in result.verdict) == (sign * low < 0 and sign * high < 0)
        assert ("worse" in result.verdict) == (sign * low > 0 and sign * high > 0)
    if found[2] == "%" and "borderline" not in facts["equivalence"]:
        limit, slack = 100 * margin, 0.5 * margin
        if "no difference larger" in facts["equivalence"]:
            assert test.equivalent
            assert max(-low, high) <= limit + slack
        elif "not ruled out" in facts["equivalence"]:
            assert any(low - slack <= end <= high + slack for end in (-limit, limit))
        else:
            assert max(low, -high) >= limit - slack
        worst = max(sign * low, sign * high)
        assert abs(worst - limit) < slack or test.non_inferior == (worst <= limit)


@given(scores())
def test_the_ratios_interval_ends_where_the_test_changes_its_mind(pair):
    baseline, idea = pair
    low, high = jbench.paired_test(baseline, idea).ratio_ci95
    for ratio, is_inside in (
        (low * 0.999, False),
        (low * 1.001, True),
        (high * 0.999, True),
        (high * 1.001, False),
    ):
        assert (jbench.paired_test(ratio * baseline, idea).p_value >= 0.05) == is_inside


@given(st.integers(0, 1000), st.sampled_from([0, 0.1, 0.5]))
def test_a_pooled_interval_agrees_with_its_p(seed, flips):
    votes = np.array([[1], [1], [-1]]) * np.where(np.random.default_rng(seed).random((3, 8)) < flips, -1, 1)
    found = pooled.of(votes)
    assert found.ci95 is None or (found.p_value < 0.05) == (not found.ci95[0] <= 0.5 <= found.ci95[1])


def test_as_good_and_cheaper():
    def narrow(base):
        return base.swap(width=4)

    result = jbench.compare(narrow, toy.weak_track, margin=0.2)
    assert (result.comparison.non_inferior, "size_mismatch" in codes(result)) == (True, False)
    assert re.match(r"74% of the parameters and .* as good", dict(result._summary().facts)["saves"])
    assert "ms a step here" in str(result)
    works = [
        bench(jbench.compare(narrow, toy.weak_track, match="work"))[arm]["work"]
        for arm in ("baseline", "idea")
    ]
    assert works[1]["n_steps"] > 2 * works[0]["n_steps"]
    assert works[1]["steps"] == pytest.approx(works[0]["steps"], rel=0.05)


def test_the_methods_text_drops_terminal_codes():
    report = reports.own()
    report["bench_report"]["idea"]["name"] = "\x1b[31mred\x1b[0m"
    assert "we compared red with" in jbench.Result(report).methods


@pytest.mark.slow
def test_a_comparison_is_run_again_after_its_files_have_moved(tmp_path, monkeypatch, capfd):
    (first := tmp_path / "first").mkdir()
    VISITS.to_csv(first / "visits.csv", index=False)
    (first / "sizes.py").write_text("WIDTH = 4")
    (first / "idea.py").write_text(
        "from sizes import WIDTH\ndef narrow(base):\n    return base.swap(width=WIDTH)"
    )
    call = ["compare", f"{first}/idea.py:narrow", f"{first}/visits.csv", "--target", "cost", "--steps", "20"]
    assert main([*call, "--grid", "lr=0.01", "--baseline-grid", "lr=0.01", "--out", f"{first}/r.json"]) == 0
    assert str(tmp_path) not in (first / "r.json").read_text()
    moved = shutil.move(first, tmp_path / "moved")
    capfd.readouterr()
    assert main(["rerun", f"{moved}/r.json"]) == 0
    out, err = capfd.readouterr()
    assert ("scores are identical" in out, "running idea.py, sizes.py" in err) == (True, True)
    for name, kind in (("sizes.py", "code"), ("visits.csv", "data")):
        (moved / name).write_text((moved / name).read_text() + "\n\n")
        assert main(["rerun", f"{moved}/r.json"]) == 1
        assert f"{name} ({kind})" in capfd.readouterr().out


def test_a_report_that_cannot_be_run_again_says_what_it_lacks(tmp_path):
    jbench.compare(lambda base: base, toy.track, **toy.FIXED).save(path := tmp_path / "r.json")
    with pytest.raises(jbench.InputError, match="lacks the function <lambda>"):
        jbench.rerun(path)
    report = json.loads(path.read_text())
    report["call"] = {"function": "compare", "arguments": {"idea_fn": {"eval": "1 / 0"}}}
    path.write_text(json.dumps(report))
    with pytest.raises(jbench.InputError, match="damaged"):
        jbench.rerun(path)


@pytest.mark.slow
def test_a_model_takes_a_frame_and_leaves_the_process(tmp_path):
    track = jbench.Track.from_table(VISITS, "cost", model=jbench.models.MLP(1, 8, 1), steps=300)
    model = jbench.compare(toy.identity, track, seeds=1, **toy.FIXED).model()
    rows = VISITS[["site", "dose"]][:5]
    np.testing.assert_allclose(model.predict(rows), VISITS.cost[:5], rtol=0.02)
    np.testing.assert_allclose(model.predict(model.batch.x), model.batch.y, rtol=0.05)
    with pytest.raises(jbench.InputError, match="no column 'site'"):
        model.predict(rows[["dose"]])
    model.save(tmp_path / "model.zip")
    code = f"import jbench; print(jbench.load_model('model.zip').predict({rows.to_dict('list')}).tolist())"
    assert json.loads(toy.python("-c", code, cwd=tmp_path).stdout) == pytest.approx(
        model.predict(rows), rel=1e-5
    )


@pytest.mark.slow
def test_a_classifier_answers_in_labels():
    track = jbench.Track.from_table(VISITS, "site", model=jbench.models.MLP(3, 8, 1), steps=300)
    model, south = (
        jbench.compare(toy.identity, track, seeds=1, **toy.FIXED).model(),
        VISITS.query("site == 'south'"),
    )
    assert set(model.predict(south)) == {"south"}
    assert model.predict_proba(south)[:, 1].min() > 0.5
