"""No significant verdict rests on a stored run of an earlier comparison.

These scripts read their data from the environment, which no record of their inputs sees.
"""

import datetime
import math
import os
import random
import time

import pytest
from toy import bench, codes

import jbench
from jbench._backends.script.source import of_function

BETTER, TIE = "idea better (significant)", "no significant win"
ONE, FIVE = {"lr": [0.01]}, {"lr": [0.0025, 0.005, 0.01, 0.02, 0.04]}
pytestmark = pytest.mark.usefixtures("empty_cache")


def train(seed, lr, act="relu"):
    """Only gelu is better than relu. Any other wins on every other seed."""
    if os.environ.get("STOP") == f"{seed} {act}":
        raise KeyboardInterrupt
    if os.environ.get("FAIL") == f"{seed} {act}":
        raise RuntimeError
    loss = 1 + 0.01 * random.Random(seed).random() + 0.1 * math.log(lr / 0.01) ** 2
    loss *= {"relu": 1, "gelu": 0.9}.get(act, 1 + 0.001 * (-1) ** seed)
    loss *= float(os.environ.get(f"SEED_{seed}", 1)) * float(os.environ.get(f"LR_{lr}", 1))
    return {"val": loss + seed, "test": loss}  # seed 0 has the best run, which is the one that is checked


def compare(act, lrs=ONE, script=train, trust_stored=False, **options):
    script = jbench.Script(script, trust_stored=trust_stored)
    return jbench.compare({"act": act}, script, grid=lrs, baseline_grid=lrs, **options)


def counts(result):
    runs = bench(result)["script_runs"]
    return runs["made"], runs["reused"]


@pytest.mark.parametrize("level", ["0.8", "1.2"])
def test_new_data_for_seeds_that_no_check_sees_gives_no_verdict(level, monkeypatch):
    compare("a")
    for seed in range(1, 8):
        monkeypatch.setenv(f"SEED_{seed}", level)
    assert compare("b", trust_stored=True).verdict != TIE
    result = compare("c")
    assert (result.verdict, result.trusted, counts(result)) == (TIE, True, (16, 0))
    assert counts(compare("d")) == (8 + 1, 7)


def test_a_small_change_to_a_noisy_script_gives_no_verdict(monkeypatch):
    rng = random.Random(0)

    def noisy(seed, lr, act="relu"):
        scores = train(seed, lr, act)
        return scores | {"val": scores["val"] * rng.uniform(0.998, 1.002)}

    compare("a", script=noisy)
    for seed in range(8):
        monkeypatch.setenv(f"SEED_{seed}", "0.99")
    assert compare("b", script=noisy).verdict == TIE


def test_a_win_makes_the_tested_runs_again_and_keeps_the_rest_of_the_search():
    compare("a", FIVE)
    result = compare("gelu", FIVE)
    assert (result.verdict, result.trusted) == (BETTER, True)
    assert counts(result) == (40 + 10 + 1, 40 - 10)  # 8 tested runs, 2 neighbours and a guard's repeat
    assert counts(compare("gelu", FIVE, trust_stored=True)) == (0, 80)


def test_a_tie_within_a_margin_is_a_claim_too():
    compare("a")
    assert counts(compare("b", margin=0.05)) == (16, 0)


@pytest.mark.parametrize("options", [{}, {"max_runs": 200}])
def test_a_learning_rate_that_was_tuned_on_outdated_runs_gives_no_trusted_win(options, monkeypatch):
    compare("a", FIVE)
    monkeypatch.setenv("LR_0.02", "0.5")  # the old best one gives what it gave
    result = compare("b", FIVE, **options)
    assert result.verdict == TIE or (not result.trusted and "outdated_tuning" in codes(result))
    again = compare("b", FIVE, **options)
    assert (again.verdict, again.trusted, bench(again)["baseline"]["best_cfg"]["lr"]) == (TIE, True, 0.02)


@pytest.mark.parametrize(
    ("variable", "error", "made"), [("STOP", KeyboardInterrupt, 1 + 2), ("FAIL", jbench.UserCodeError, 16)]
)
def test_only_an_interrupted_call_is_resumed(variable, error, made, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setenv(variable, "7 gelu")
        compare("gelu")
    jbench.check({"act": "gelu"}, jbench.Script(train), grid=ONE, baseline_grid=ONE)
    assert counts(compare("gelu")) == (made, 16 - made)


def test_another_call_does_not_resume_an_interrupted_one(monkeypatch):
    monkeypatch.setenv("STOP", "7 a")
    with pytest.raises(KeyboardInterrupt):
        compare("a")
    assert counts(compare("gelu")) == (16, 0)


def test_the_environment_is_left_unpatched():
    compare("a")
    assert {type(os.environ).__getitem__.__module__, type(os.environ).__iter__.__module__} == {"os"}


def test_only_a_time_of_this_process_is_left_out_of_a_functions_hash():
    def hash_with(value):
        return of_function(lambda: value)[0]

    now, minute = datetime.datetime.now(), datetime.timedelta(minutes=1)
    assert hash_with(time.time()) == hash_with(time.time() - 1)
    assert hash_with(f"runs/{now:%Y%m%d-%H%M%S}") == hash_with(f"runs/{now:%Y-%m-%d_%H:%M}")
    for old, older in ((1e9, 1e9 + 1), (0.5, 0.25), (now - 9999 * minute, now - 9998 * minute)):
        assert hash_with(old) != hash_with(older)
        assert hash_with(str(old)) != hash_with(str(older))
