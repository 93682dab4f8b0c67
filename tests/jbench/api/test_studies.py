"""`ablate` and `suite`."""

import itertools
import json

import jax
import numpy as np
import pytest
import toy

import jbench
from jbench._stats import multiple, pooled

ODD = r"50% <b>_x_</b> & \y"


@pytest.fixture(scope="module")
def ablation():
    return jbench.ablate({ODD: toy.nonlinear, "linear": toy.linear}, toy.weak_track)


@pytest.mark.slow
def test_an_ablation_finds_the_one_useful_part_of_three():
    """The penalty is strong enough to harm, so that it cannot help by chance."""
    parts = {"penalty": lambda base: toy.penalty(base, 0.01), "relu": toy.nonlinear, "same": toy.identity}
    found = jbench.ablate(parts, toy.weak_track, parts=True)
    assert found.helps == ["relu", "all", "all but penalty", "all but same"]
    useful = [
        [part[way]["verdict"].startswith("idea better") for way in ("alone", "among_all")]
        for part in found.parts
    ]
    assert useful == [[False, False], [True, True], [False, False]]
    assert found.difference("all", "all but same").ties == found.results["all"].comparison.n_pairs == 12


@pytest.mark.slow
def test_a_suite_tells_help_from_harm():
    def flip(base):
        if base.spec.x.shape != (3,):
            raise jbench.NotApplicable("needs three inputs")
        return toy.linear(base) if base.model.activation is jax.nn.relu else toy.nonlinear(base)

    found = jbench.suite(flip, [toy.weak_track, toy.track, "tabular"])
    assert (found.helps, found.harms, found.skipped) == (["weak"], ["toy"], {"tabular": "needs three inputs"})
    assert (found.verdict, found.win_probability) == ("no significant win", 0.5)
    assert found.win_probability_ci95[0] < 0.5 < found.win_probability_ci95[1]
    assert len(found.plot().axes) == 2


@pytest.mark.xdist_group("ablation")
def test_a_row_is_the_comparison_on_its_own(ablation):
    assert ablation.results[ODD].comparison == jbench.compare(toy.nonlinear, toy.weak_track).comparison
    assert (ablation.helps, ablation.harms) == ([ODD], [])
    assert len(ablation.to_records()) == 3 * 8
    assert "max-T" in ablation.methods


@pytest.mark.xdist_group("ablation")
def test_a_study_saves_loads_and_is_audited(ablation, tmp_path):
    for ending in ("json", "html", "md", "tex", "csv", "txt", "svg"):
        ablation.save(tmp_path / f"a.{ending}")
    assert str(jbench.load(tmp_path / "a.json")) == str(ablation)
    assert "<b>_" not in (tmp_path / "a.html").read_text() + (tmp_path / "a.md").read_text()
    assert r"50\% \textless{}b" in (tmp_path / "a.tex").read_text()
    assert jbench.audit(tmp_path / "a.json").trusted
    forged = ablation.to_dict()
    forged["findings"]["rows"][1]["verdict"] = "idea better (significant)"
    (tmp_path / "a.json").write_text(json.dumps(forged))
    assert not jbench.audit(tmp_path / "a.json").trusted


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbench.ablate([toy.linear], toy.track, seeds=2), "no row could reach"),
        (lambda: jbench.ablate([toy.linear], toy.track, parts=True), "two parts or more"),
        (lambda: jbench.ablate([toy.linear], toy.track, epoch=4), "Did you mean 'epochs'"),
        (lambda: jbench.suite(toy.linear, [toy.track, toy.track]), "a name of its own"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(jbench.InputError, match=message):
        call()


def test_max_t_agrees_with_every_flip_counted_by_hand():
    diffs = np.random.default_rng(0).normal([[1.5], [0.8], [0]], size=(3, 8))

    def t(rows):
        return abs(rows.mean(1) / rows.std(1))

    flipped = np.array([t(diffs * signs) for signs in itertools.product((1, -1), repeat=8)])
    order = np.argsort(-t(diffs))
    steps = [np.mean(flipped[:, order[i:]].max(1) >= t(diffs)[row] - 1e-9) for i, row in enumerate(order)]
    np.testing.assert_allclose(multiple.max_t(diffs)[order], np.maximum.accumulate(steps))
    assert multiple.max_t(np.abs(diffs[[0] * 10])).tolist() == [2 / 2**8] * 10  # copies cost nothing


def test_tracks_that_agree_on_each_seed_count_once():
    votes = np.array([1, 1, 1, 1, 1, 1, -1, -1])
    assert pooled.of(np.stack([votes] * 6)).p_value == pooled.of(votes[None]).p_value > 0.05
