"""A lower rate is advised only if one helped, and the worth of an effect agrees with its verdict."""

import numpy as np
import pytest
import toy

import jbench
from jbench._evidence import divergence
from jbench._evidence.evidence import assemble
from jbench._prose import worth
from jbench._runs.table import ArmRuns, OtherLengths, PairedRuns, RunTable
from jbench._runs.task import Budget, Task
from jbench._runs.tuning import ConfigScores, RateScores, Tuning

NAN = np.nan
RATES = [0.01, 0.03, 0.1, 0.3]


def explained(tuning):
    """The last of two seeds has diverged."""
    idea = ArmRuns("idea", "idea", np.array([1, NAN]), tuning)
    return divergence.explanation(PairedRuns(Task("lower"), ArmRuns("baseline", "", np.ones(2)), idea), idea)


@pytest.mark.parametrize(
    ("other_seed", "own", "words"),
    [
        ([1, 1, NAN, NAN], {0.1: NAN}, "A lower lr helped: in tuning it was finite at 0.03"),
        ([1, 1, 1, NAN], {0.1: NAN}, "A lower lr helped"),
        ([1, 1, 1, 1], {0.1: NAN}, "did not show"),
        ([1, 1, 1, NAN], {0.01: NAN, 0.1: NAN}, "did not show"),
        ([NAN] * 4, {0.1: NAN}, "at every lr tried, from 0.01 to 0.3"),
    ],
)
def test_all_seeds_decide_whether_a_lower_rate_helped(other_seed, own, words):
    rates = [
        RateScores(np.array(RATES), np.array(other_seed), 0.03),
        RateScores(np.array(list(own)), np.array(list(own.values())), 0.1),
    ]
    assert words in explained(Tuning(configs=[{"lr": 0.03}, {"lr": 0.1}], rates=rates))


@pytest.mark.parametrize(
    ("scores", "words"),
    [({0.03: 2, 0.1: 1, 0.3: NAN}, "helped"), ({0.03: 2, 0.1: 1}, "did not show"), ({0.1: NAN}, "only one")],
)
def test_listed_rates_are_judged_likewise(scores, words):
    sweep = [ConfigScores.of({"lr": lr}, np.array([score], float)) for lr, score in scores.items()]
    assert words in explained(Tuning(config={"lr": 0.1}, sweep=sweep))


def test_a_stored_worth_is_not_stated_beside_no_win():
    def line(gains):
        baseline = 1 + np.arange(8) / 100
        arms = ArmRuns("baseline", "", baseline), ArmRuns("idea", "", baseline - gains)
        lengths = OtherLengths([50, 100, 300], [baseline + 0.2, baseline, baseline - 0.2])
        runs = PairedRuns(Task("lower", budget=Budget(steps=100)), *arms)
        evidence = assemble(RunTable(runs, other_lengths=lengths))
        assert evidence.equivalent_training.ratio
        return worth.line(evidence)

    assert line(np.array([0.1, -0.05] * 4)) is None
    assert "needs 1.73 times" in line(0.1)
    assert "needs 0.71 times" in line(-0.1)


def test_without_a_win_the_baseline_is_trained_at_no_other_length():
    track = toy.track.replace(generate=lambda key, n, epoch: toy.generate(key, n), fresh_data=True, epochs=2)
    result = jbench.compare(toy.identity, track, seeds=2, grid={"lr": [0.003]}, baseline_grid=toy.ONE)
    assert result.verdict == "no significant win" and not result.comparison.is_rounding
    assert toy.bench(result)["other_lengths"] is None
    assert "worth" not in str(result)
