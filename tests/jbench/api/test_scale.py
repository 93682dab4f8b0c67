"""Ladders. Most run on a script whose loss is a power of its width, so that the true multiplier is known."""

import json
import math
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reports
import toy

import jbench
from jbench._api.ladder import Ladder
from jbench._api.options import Options
from jbench._cli.main import main
from jbench._stats import trend

WIDTHS = [16, 64, 256]
BETTER, WORSE = "idea better (significant)", "idea worse (significant)"
CALLS = []


def train(seed, lr, width=16, steps=1, worth=(1, 1, 1)):
    """The idea is as good as a baseline that is `worth` times as wide. The best rate falls with the width."""
    CALLS.append((width, steps, lr))
    error = (width * worth[WIDTHS.index(width)]) ** -0.25 + 0.01 * math.log(lr * width) ** 2
    luck, noise = random.Random(seed), random.Random(f"{seed} {lr} {width} {worth}")
    loss = 2 + error * (1 + 0.02 * luck.gauss())
    return {part: loss + 0.002 * noise.gauss() for part in ("val", "test")}


def climb(*worth, **options):
    script = jbench.Script(train, lrs=[0.02, 0.06, 0.2])
    return jbench.scale({"worth": worth}, script, width=WIDTHS, cache=False, **options)


@pytest.mark.parametrize(
    ("worth", "word", "verdict"),
    [
        ((1.5, 1.5, 1.5), "holds", BETTER),
        ((1.3, 2, 4), "grows", BETTER),
        ((4, 2, 1.3), "fades", BETTER),
        ((2, 1.4, 1), "fades", "no significant win"),
        ((2, 1, 0.5), "reverses", WORSE),
        ((0.5, 1, 2), "reverses", BETTER),
        ((1, 1, 1.0), "no gain", "no significant win"),
        ((0.3, 0.5, 0.8), "no gain", WORSE),
    ],
)
def test_the_trend_and_the_multipliers_are_those_of_the_formula(worth, word, verdict):
    found = climb(*worth)
    assert (found.trend, found.verdict) == (word, verdict)
    assert [one.value for one in found.multipliers.values()] == pytest.approx(worth, rel=0.12)


def test_an_idea_that_loses_twice_stops_unless_it_is_told_to_go_on():
    stopped = climb(0.5, 0.4, 4)
    assert (stopped.harms, list(stopped.results)) == (["width=16", "width=64"],) * 2
    assert "width=256 was not run" in str(stopped)
    assert climb(0.5, 0.4, 4, stop_early=False).trend == "reverses"


def test_lists_move_together_and_a_rung_starts_from_the_rates_below():
    CALLS.clear()
    climb(2, 2, 2, steps=[1, 2, 3], rungs=2)
    assert {call[:2] for call in CALLS} == {(16, 1), (64, 2)}
    spans = {width: np.ptp([math.log(lr) for at, _, lr in CALLS if at == width]) for width in (16, 64)}
    assert spans[64] < 0.6 * spans[16]


def test_the_options_of_compare_hold_for_each_rung():
    grids = {"grid": {"lr": 0.01}, "baseline_grid": {"lr": 0.01}}
    CALLS.clear()
    found = climb(2, 2, 2, tuned=True, max_runs=16, margin=0.5, **grids)
    assert len(CALLS) == 3 * 16
    assert all(result.comparison.non_inferior for result in found.results.values())


def test_a_ladder_saves_loads_and_is_audited(tmp_path):
    found = climb(1.5, 1.5, 1.5)
    assert f"the baseline needs {found.multipliers['width=256'].value:.3g} (" in str(found)
    assert [ax.get_xscale() for ax in found.plot().axes[:2]] == ["log", "linear"]
    found.save(path := tmp_path / "ladder.json")
    assert str(jbench.load(path)) == str(found)
    assert jbench.audit(path).trusted
    forged = found.to_dict()
    forged["findings"]["trend"]["gain"] = "grows"
    path.write_text(json.dumps(forged))
    assert not jbench.audit(path).trusted


def test_the_command_line_takes_several_lists(capfd):
    words = ["scale", "worth=[2,2,2]", f"{__file__}:train", "width=16,64,256", "steps=1,2,3", "--rungs", "2"]
    assert main([*words, "--direction", "lower", "--no-cache", "--json"]) == 0
    rows = json.loads(capfd.readouterr().out)["findings"]["rows"]
    assert [(row["label"], row["verdict"]) for row in rows] == [("width=16", BETTER), ("width=64", BETTER)]


def test_a_known_floor_and_a_neighbour_give_the_exact_multiplier():
    """Each rung has its own floor, and the same error above it, as on the ladder of `language`."""
    wobble = 1 + 0.01 * np.array([1, -1] * 4)
    rungs = []
    for floor, compute in ((1.7, 1), (1.9, 4), (2.1, 16)):
        baseline, idea, half = (floor + 0.4 * wobble * times**-0.3 for times in (1, 1.5, 0.5))
        rungs.append(trend.Rung(compute, floor, baseline, idea, compute / 2, half))
    found = trend.of(rungs)
    assert [trend.as_factor(one).value for one in found.multipliers] == pytest.approx([1.5] * 3)
    assert trend.word(found, [BETTER] * 3) == "holds"


def test_the_middle_rung_of_language_is_the_track_itself():
    setups = Ladder("muon", "language", {}, 5, Options())._setups
    tracks = [setup.track for setup in setups]
    assert (tracks[1]._reference, setups[1].options.steps) == ("language@3", tracks[1]._total_steps)
    assert (setups[1].idea, setups[1].options.baseline) == ("muon", None)
    floors = [track.floors["cross_entropy"] for track in tracks]
    assert floors == sorted(set(floors))


def harder(difficulty=1):
    def generate(key, n):
        x, y = toy.generate(key, n)
        return x, y + 0.1 * difficulty * jax.random.normal(jax.random.fold_in(key, 1), y.shape)

    floors = {"mse": (0.1 * difficulty) ** 2}
    return toy.track.replace(generate=generate, floors=floors, n_train=512, n_test=512).strengthened(1)


def wider(base):
    return base.swap(width=base.model.width + 16)


@pytest.mark.slow
def test_where_the_task_changes_the_baseline_is_also_trained_at_the_size_beside(tmp_path):
    found = jbench.scale(wider, harder, width=[1, 4], steps=[50, 150], difficulty=[1, 2], **toy.FIXED)
    rows = found.to_dict()["rows"]
    assert [toy.bench(result)["baseline"]["n_params"] for result in found.results.values()] == [6, 21]
    beside = jbench.sweep(lambda base: base.swap(width=1), harder(2), steps=50, grid=toy.ONE)
    assert rows[1]["neighbour"]["per_seed"] == pytest.approx(beside.scores[0].tolist())
    assert rows[1]["neighbour"]["flop"] == pytest.approx(found._study.rungs[0].compute)
    found.save(tmp_path / "ladder.json")
    assert jbench.load(tmp_path / "ladder.json").multipliers == found.multipliers


@pytest.mark.parametrize(
    ("track", "options", "message"),
    [
        (toy.track, {}, "Only 'language' has a ladder"),
        ("language", {"steps": 100}, "sets each rung's richness and length"),
        ("language", {"rungs": 6}, "past the limit of 5"),
        (toy.track, {"width": [8, 8]}, "two or more different"),
        (toy.track, {"width": [8, 16], "steps": [1, 2, 3]}, "one size for each"),
        (toy.track, {"width": [8, -1]}, "positive numbers"),
        ("dynamics", {"depth": [1, 2]}, "no part named depth"),
    ],
)
def test_bad_ladders(track, options, message):
    with pytest.raises(jbench.InputError, match=message):
        jbench.scale(toy.linear, track, **options)


def test_an_idea_that_keeps_its_size_is_refused():
    def fixed(base):
        return jbench.Model(lambda key, x: jnp.zeros((3, 1)), lambda w, x: x @ w)

    with pytest.raises(jbench.InputError, match="idea's model does not change with width"):
        jbench.scale(fixed, toy.track, width=[4, 8])


@pytest.mark.parametrize(("gain", "points_to_it"), [(0.005, True), (-0.005, True), (0.03, False)])
def test_a_small_effect_on_language_points_to_the_ladder(gain, points_to_it):
    baseline = 2.2 + np.arange(8) / 100
    named = {"track": "language", "track_version": 3, "metric": "cross_entropy"}
    result = jbench.Result({"bench_report": reports.from_scores(baseline, baseline * (1 - gain), **named)})
    assert ("jbench.scale(idea," in " ".join(str(result).split())) == points_to_it
