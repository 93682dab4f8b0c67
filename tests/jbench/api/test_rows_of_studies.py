"""Trust and rank belong to each row of a study."""

import math
import random

import pytest
import toy

import jbench


def train(seed, lr, gain=0.0, noise=0.002, ignores_lr=False, task=0):
    luck, own = random.Random(seed), random.Random(f"{seed} {lr} {gain} {noise} {task}")
    loss = 1 + 0.05 * luck.gauss() + (0 if ignores_lr else 0.03 * math.log(lr / 0.003) ** 2) - gain
    if ignores_lr:
        own = random.Random(f"{seed} {gain}")
    return {part: loss + noise * own.gauss() for part in ("val", "test")}


SCRIPT = jbench.Script(train)
RANKED = {"small": {"gain": 0.05}, "large": {"gain": 0.2}, "as large": {"gain": 0.2, "noise": 0.0021}}


def test_rows_are_ranked_and_those_that_cannot_be_told_from_the_best_are_marked(tmp_path):
    found = jbench.ablate(RANKED, SCRIPT, cache=False)
    assert [arm["label"] for arm in found.ranking[2:]] == ["small", "baseline"]
    assert [arm["may_be_best"] for arm in found.ranking] == [True, True, False, False]
    found.save(tmp_path / "table.tex")
    assert "2*" in (tmp_path / "table.tex").read_text()


@pytest.mark.parametrize(("gain", "is_trusted"), [(0, True), (-0.2, False)])
def test_an_untrusted_row_marks_itself_and_not_the_whole_table(gain, is_trusted, tmp_path):
    """An arm that ignores its learning rate is not tuned. Only its loss would be a finding."""
    ideas = {"good": {"gain": 0.1}, "untuned": {"gain": gain - 0.0005, "ignores_lr": True, "noise": 0.01}}
    found = jbench.ablate(ideas, SCRIPT, cache=False)
    assert [row["trusted"] for row in found.rows] == [True, False]
    assert (found.helps, found.harms, found.trusted) == (["good"], [], is_trusted)
    assert [arm["label"] for arm in found.ranking] == ["good", "baseline"]
    found.save(tmp_path / "table.tex")
    table = (tmp_path / "table.tex").read_text()
    assert "NOT TRUSTED" not in table
    assert "not trusted" in table


def test_a_pooled_win_among_coarse_learning_rates_is_not_trusted():
    """The baseline's best rate lies between the listed ones, and the idea's is listed. They are equal."""

    def shifted(seed, lr, factor=1.7, task=0):
        return train(seed, lr * factor, noise=0.012, task=task)

    scripts = [jbench.Script(shifted, defaults={"task": task}, name=f"task {task}") for task in range(6)]
    grid = {"lr": [0.003 * 3**step for step in range(-2, 3)]}
    found = jbench.suite({"factor": 1.0}, scripts, grid=grid, baseline_grid=grid, cache=False)
    assert (found.verdict, found.trusted) == ("idea better (significant)", False)
    assert "pooled_in_doubt" in toy.codes(found)


@pytest.mark.slow
def test_an_ablation_can_match_the_parameters():
    ideas = {"wide": lambda base: base.swap(width=32), "linear": toy.linear}
    found = jbench.ablate(ideas, toy.track, match="params", tuned=True, **toy.FIXED)
    reports = map(toy.bench, found.results.values())
    assert {report[arm]["n_params"] for report in reports for arm in ("baseline", "idea")} == {161}
