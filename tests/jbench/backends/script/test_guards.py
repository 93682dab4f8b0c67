"""Faults of a script that would give a wrong verdict, seen through noise in the last digits."""

import math
import random

import numpy as np
import pytest
from made_up import train
from toy import FIXED, bench, codes

import jbench
from jbench import Script
from jbench._backends.script.backend import ScriptBackend

GELU, BETTER = {"act": "gelu"}, "idea better (significant)"
SIX = {"seeds": 6, **FIXED}


def compare(run, **options):
    noise = random.Random(0)

    def rounded(seed, lr, act="relu"):
        scores = run(seed, lr, act)
        return {name: scores[name] * noise.uniform(1, 1 + 1e-5) for name in ("val", "test") if name in scores}

    return jbench.compare(GELU, Script(rounded), cache=False, **options)


FAULTS = [
    ("ignores_seed", lambda seed, lr, act: train(0, lr, act)),
    ("ignores_lr", lambda seed, lr, act: train(seed, 0.01, act)),
    ("ignores_lr", lambda seed, lr, act: train(seed, 0.001 if act == "relu" else lr, act)),
    ("no_change", lambda seed, lr, act: train(seed, lr)),
    ("diverged", lambda seed, lr, act: train(seed, lr, act) | {"test": math.nan if seed == 2 else 1.0}),
]


@pytest.mark.parametrize(("code", "run"), FAULTS)
def test_a_fault_is_noticed(code, run):
    result = compare(run)
    assert (code in codes(result), result.trusted) == (True, False)


def test_a_sound_script_raises_nothing():
    assert compare(train).warnings == []


def printed(noise, digits, uses_seed=True):
    def run(seed, lr, act="relu"):
        rng = random.Random(f"{seed * uses_seed} {act}")
        level = 3.203 - 0.1 * (act == "gelu")
        return {name: round(level + rng.gauss(0, noise), digits) for name in ("val", "test")}

    return codes(jbench.compare(GELU, Script(run), cache=False, **FIXED)) & {"ignores_seed", "coarse_scores"}


def test_scores_with_two_decimals_are_no_sign_that_the_seed_is_ignored():
    assert printed(0.004, 2) == set()
    assert printed(0, 2) == {"coarse_scores"}
    assert printed(0.004, 4, uses_seed=False) == {"ignores_seed"}


def test_a_test_score_that_is_the_validation_score():
    def run(seed, lr, act="relu"):
        return dict.fromkeys(("val", "test"), train(seed, lr, act)["val"])

    assert "test_is_validation" in codes(jbench.compare(GELU, Script(run), cache=False))


@pytest.mark.parametrize("fault", [None, FAULTS[0], FAULTS[3]])
def test_one_run_for_each_arm_and_seed_needs_no_other(fault):
    calls, count = [], [0]

    def run(*arguments):
        calls.append(arguments)
        count[0] += 1
        return (fault[1] if fault else train)(*arguments)

    result = compare(run, **SIX)
    assert len(calls) == bench(result)["script_runs"]["made"] == 12
    assert not fault or fault[0] in codes(result)


@pytest.mark.parametrize("run", [train, FAULTS[0][1]])
def test_the_guards_keep_to_their_runs(run, monkeypatch):
    asked, calls, validate = set(), [], ScriptBackend.validate

    def counting(backend, trials):
        asked.update((trial.arm, trial.seed, trial.config["lr"]) for trial in trials)
        return validate(backend, trials)

    monkeypatch.setattr(ScriptBackend, "validate", counting)
    compare(lambda *arguments: calls.append(arguments) or run(*arguments))
    assert len(asked) <= len(calls) <= len(asked) + ScriptBackend.guard_runs


@pytest.mark.parametrize("options", [{}, SIX], ids=["tuned", "fixed"])
@pytest.mark.parametrize("is_reset", [False, True])
def test_weights_that_carry_over(options, is_reset, empty_cache):
    weights = np.zeros(3)

    def run(seed, lr, act="relu"):
        if is_reset:
            weights[:] = 0
        weights[:] += 0.01
        return train(seed, lr, act, 256 * (1 + weights[0]))

    result = jbench.compare(GELU, Script(run), **options)
    doubts = [warning for warning in result.warnings if warning.code == "carries_state"]
    assert [(warning.breaks_trust, "weights" in warning.message) for warning in doubts] == [(True, True)][
        is_reset:
    ]
    assert any(empty_cache.glob("scripts/*.json")) == is_reset


def test_a_drift_with_no_trace_but_a_longer_list():
    calls = []

    def run(seed, lr, act):
        calls.append(seed)
        return {name: train(seed, lr, act)[name] - 0.01 * len(calls) ** 0.9 for name in ("val", "test")}

    assert "carries_state" in codes(compare(run))


@pytest.mark.parametrize("way", ["function", "command"])
def test_a_checkpoint_that_carries_over(project, way):
    project.trainer(
        "level = 0.9 * float(open('last').read()) if os.path.exists('last') else 1\n"
        "open('last', 'w').write(str(level))"
    )
    result = project.compare(project.script(way))
    assert "the file last changes from run to run" in " ".join(str(result).split())
    assert not result.trusted


def test_workers_that_share_a_checkpoint(project):
    project.trainer("print(seed, act, file=open('best', 'a'))\nopen('best').read()")
    assert "carries_state" in codes(project.compare(project.script("command", workers=2), seeds=5))


def test_a_win_on_validation_scores_alone_says_so(tmp_path):
    result = compare(lambda *arguments: {"val": train(*arguments)["val"]})
    assert (result.verdict, result.trusted, codes(result)) == (BETTER, True, {"no_test_score"})
    result.save(tmp_path / "report.json")
    for shown in (result, jbench.audit(tmp_path / "report.json")):
        assert "validation loss" in str(shown) and "test loss" not in str(shown)
        assert "we compared validation scores" in shown.methods


def test_wins_by_more_draws_of_a_validation_score_are_trusted_no_more_than_by_chance():
    def placebo(salt):
        def run(seed, lr, draw=0):
            return {"val": random.Random(f"{salt} {seed} {draw}").uniform(1, 2)}

        grids = {"grid": {"lr": [0.01], "draw": range(1, 12)}, "baseline_grid": {"lr": [0.01]}}
        result = jbench.compare({}, Script(run), **grids, cache=False)
        [warning] = [warning for warning in result.warnings if warning.code == "no_test_score"]
        return result.verdict, warning.breaks_trust

    outcomes = list(map(placebo, range(10)))
    assert outcomes.count((BETTER, True)) >= 5
    assert outcomes.count((BETTER, False)) <= 2  # at 2.5% each, more has a chance of 0.2%


def test_a_test_score_in_only_some_runs_is_refused():
    with pytest.raises(jbench.InputError, match="Only some runs"):
        compare(lambda seed, lr, act: train(seed, lr, act) if act == "relu" else {"val": 1.0})
