import numpy as np
import pytest
import reports
from reports import from_scores, write
from toy import codes

import jbench

BASE = 1 + np.random.default_rng(0).normal(size=8) / 100
NOISE = np.random.default_rng(1).normal(size=8) / 100


@pytest.mark.parametrize("name", reports.NAMES)
def test_the_recorded_reports(name, tmp_path):
    result = jbench.audit(write(tmp_path, reports.recorded(name)))
    assert "mismatch" not in codes(result)
    assert "tuned_on_test" in codes(result)
    assert ("grid_edge" in codes(result)) == (name != "ot_pairing")
    assert ("implausible_gap" in codes(result)) == (name == "fft_poisson") == (not result.trusted)
    assert result.p_value * 256 % 1 == 0
    result.save(tmp_path / "audited.json")
    assert jbench.audit(tmp_path / "audited.json").to_dict() == result.to_dict()


@pytest.mark.parametrize("name", reports.NAMES)
@pytest.mark.parametrize(
    ("place", "change"),
    [
        (("idea", "per_seed", 2), lambda score: score * 1.01),
        (("baseline", "full", "per_seed", 7), lambda score: score * 1.01),
        (("comparison", "p_value"), lambda p: p / 2),
        (("comparison", "mde"), lambda mde: mde * 1.02),
        (("comparison", "idea_wins"), lambda wins: (wins + 1) % 9),
        (
            ("comparison", "verdict"),
            lambda verdict: "no significant win" if "(" in verdict else "idea better (significant)",
        ),
    ],
)
def test_one_altered_figure_is_a_mismatch(name, place, change, tmp_path):
    report = reports.recorded(name)
    holder = report["bench_report"]
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = change(holder[place[-1]])
    result = jbench.audit(write(tmp_path, report))
    assert "mismatch" in codes(result)
    assert result.trusted is False
    assert result.verdict == reports.recorded(name)["bench_report"]["comparison"]["verdict"]


@pytest.mark.parametrize(
    ("scores", "possible"),
    [(BASE, False), (np.float32(np.array([451, 463, 470, 455, 449, 467, 458, 461]) / 500), True)],
)
def test_tuning_on_discrete_test_scores_is_only_possible(scores, possible, tmp_path):
    report = from_scores(scores, scores - 10 / 500)
    report["baseline"]["sweep"] = [{"cfg": {}, "mean": float(np.mean(scores[:4], dtype=float))}]
    [warning] = jbench.audit(write(tmp_path, report)).warnings
    assert (warning.code, "possible" in warning.message, warning.breaks_trust) == (
        "tuned_on_test",
        possible,
        not possible,
    )


def test_only_the_losers_edge_breaks_trust(tmp_path):
    for arm, trusted in (("baseline", False), ("idea", True)):
        report = from_scores(BASE, BASE - 0.1 + NOISE)
        report[arm] |= {"best_cfg": {"lr": 0.1}, "sweep": [{"lr": 0.01}, {"lr": 0.1}]}
        result = jbench.audit(write(tmp_path, report))
        assert (codes(result), result.trusted) == ({"grid_edge"}, trusted)


def test_a_rare_blow_up_is_warned_of(tmp_path):
    idea = BASE - 0.1 + NOISE
    assert codes(jbench.audit(write(tmp_path, from_scores(BASE, idea)))) == set()
    idea[3] = 5
    assert codes(jbench.audit(write(tmp_path, from_scores(BASE, idea)))) == {"skewed"}


def test_a_folder_gets_a_false_discovery_correction(tmp_path):
    for i in range(30):
        write(tmp_path, from_scores(BASE, BASE + NOISE - NOISE.mean()), f"null{i}.json")
    write(tmp_path, from_scores(BASE, BASE - 0.1), "floor.json")
    write(tmp_path, from_scores(BASE, BASE - [1, 2, 3, 4, 5, 6, 7, -2.5]), "weak.json")
    write(tmp_path, from_scores(np.tile(BASE, 2), np.tile(BASE, 2) - 0.1), "strong.txt")
    for i in range(10):  # clear losses, which must not help the wins
        write(tmp_path, from_scores(BASE, BASE + 0.1), f"loss{i}.json")
    jbench.load(tmp_path / "floor.json").save(tmp_path / "floor.md")
    (tmp_path / "cut.json").write_text('{"bench_report": {')
    found = jbench.audit([tmp_path, tmp_path / "floor.json"])
    wins = {row["path"].rpartition("/")[2]: row["fdr"] for row in found.reports if row["fdr"]}
    assert wins == {
        "floor.json": "needs more seeds",
        "weak.json": "does not survive",
        "strong.txt": "survives",
    }
    assert (len(found.reports), len(found.errors)) == (43, 1)
    assert "cut short" in str(found)


def test_rounded_scores_are_no_mismatch(tmp_path):
    report = reports.recorded("ot_pairing")
    for arm in (report["bench_report"]["baseline"]["full"], report["bench_report"]["idea"]):
        arm["per_seed"] = [round(score, 6) for score in arm["per_seed"]]
    assert "mismatch" not in codes(jbench.audit(write(tmp_path, report)))


@pytest.mark.parametrize(
    "alter",
    [
        lambda bench: bench["mechanism_signature"]["checks"][1]["per_seed"].__setitem__(0, 1.0001),
        lambda bench: bench["secondary_metrics"][0]["comparison"].update(verdict="no significant win"),
        lambda bench: bench["secondary_metrics"][0]["idea"].update(mean=0.001),
        lambda bench: bench["comparison"].update(win_probability_ci95=[0.9, 1.0]),
    ],
)
def test_checks_and_secondary_metrics_are_recomputed_too(alter, tmp_path):
    report = reports.own()
    alter(report["bench_report"])
    assert "mismatch" in codes(jbench.audit(write(tmp_path, report)))
