"""Trust and rank belong to each row of a study."""

import itertools
import math
import random

import pandas as pd
import pytest
import toy

import jbench


def train(seed, lr, gain=0.0, noise=0.002, uses_seed=True):
    seed = seed if uses_seed else 0
    luck, own = random.Random(seed), random.Random(f"{seed} {lr} {gain} {noise}")
    loss = 1 + 0.05 * luck.gauss() + 0.03 * math.log(lr / 0.003) ** 2 - gain
    return {part: loss + noise * own.gauss() for part in ("val", "test")}


SCRIPT = jbench.Script(train)
RANKED = {"small": {"gain": 0.05}, "large": {"gain": 0.2}, "as large": {"gain": 0.2, "noise": 0.0021}}


def test_rows_are_ranked_and_those_that_cannot_be_told_from_the_best_are_marked(tmp_path):
    found = jbench.ablate(RANKED, SCRIPT, cache=False)
    assert [arm["label"] for arm in found.ranking[2:]] == ["small", "baseline"]
    assert [arm["may_be_best"] for arm in found.ranking] == [True, True, False, False]
    found.save(tmp_path / "table.tex")
    assert "2{*}" in (tmp_path / "table.tex").read_text()


@pytest.mark.parametrize(("gain", "is_trusted"), [(0, True), (0.2, False)])
def test_an_untrusted_row_marks_itself_and_not_the_whole_table(gain, is_trusted, tmp_path):
    ideas = {"good": {"gain": 0.1}, "seedless": {"gain": gain, "uses_seed": False}}
    found = jbench.ablate(ideas, SCRIPT, cache=False)
    assert [row["trusted"] for row in found.rows] == [True, False]
    assert (found.helps, found.harms, found.trusted) == (["good"], [], is_trusted)
    assert [arm["label"] for arm in found.ranking] == ["good", "baseline"]
    found.save(tmp_path / "table.tex")
    table = (tmp_path / "table.tex").read_text()
    assert "NOT TRUSTED" not in table
    assert "not trusted" in table


def test_a_pooled_win_among_coarse_learning_rates_is_not_trusted():
    """They are equal, but only the idea's best learning rate is listed."""
    rng, rows = random.Random(0), []
    for task, seed, lr in itertools.product(range(30), range(8), (0.001, 0.003, 0.009)):
        for method, best in (("old", 0.008), ("new", 0.003)):
            loss = 1 + 0.02 * math.log(best / lr) if lr <= best else math.nan
            scores = {"val": loss + rng.gauss(0, 0.001), "test": loss + rng.gauss(0, 0.04)}
            rows.append({"dataset": f"task {task}", "method": method, "seed": seed, "lr": lr, **scores})
    found = jbench.from_runs(pd.DataFrame(rows), baseline="old", direction="lower")
    assert (found.helps, found.verdict, found.trusted) == ([], "idea better (significant)", False)
    assert "pooled_in_doubt" in toy.codes(found)


@pytest.mark.slow
def test_an_ablation_can_match_the_parameters():
    ideas = {"wide": lambda base: base.swap(width=32), "linear": toy.linear}
    found = jbench.ablate(ideas, toy.track, match="params", tuned=True, **toy.FIXED)
    reports = map(toy.bench, found.results.values())
    assert {report[arm]["n_params"] for report in reports for arm in ("baseline", "idea")} == {161}
