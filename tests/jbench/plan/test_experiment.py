import made_up
import pytest
import toy

import jbench
from jbench._api import outcomes
from jbench._backends.choice import open_backend
from jbench._backends.jax.engine.runner import Runner
from jbench._plan.experiment import Experiment
from jbench._plan.plan import Plan
from jbench._plan.seeds import choose_seeds
from jbench._report import read


@pytest.mark.slow
def test_any_number_of_named_arms_share_one_baseline():
    grids = dict.fromkeys(("baseline", "flat", "same"), toy.ONE)
    plan = Plan({"flat": toy.linear, "same": toy.identity}, choose_seeds(8), grids=grids)
    with open_backend(toy.track, {}) as backend:
        found = {name: table.main for name, table in Experiment(backend, plan).run().items()}
    assert [(runs.baseline.name, runs.idea.name, runs.test.verdict) for runs in found.values()] == [
        ("baseline", "flat", "idea worse (significant)"),
        ("baseline", "same", "no significant win"),
    ]
    assert found["flat"].test == jbench.compare(toy.linear, toy.track, **toy.FIXED).comparison


@pytest.mark.slow
def test_every_stage_has_run_before_the_evidence_and_no_report_is_read(monkeypatch):
    events = []

    def noted(name, function):
        return lambda *args: events.append(name) or function(*args)

    monkeypatch.setattr(Runner, "run", noted("runs", Runner.run))
    monkeypatch.setattr(outcomes, "assemble", noted("evidence", outcomes.assemble))
    monkeypatch.setattr(read, "evidence", noted("reading", read.evidence))
    track = toy.weak_track.replace(generate=lambda key, n, epoch: toy.generate(key, n), fresh_data=True)
    result = jbench.compare(toy.nonlinear, track, challenge=True)
    assert result.challenges and toy.bench(result)["other_lengths"]
    assert (set(events[:-1]), events[-1]) == ({"runs"}, "evidence")


def test_the_baseline_is_trained_at_other_lengths_for_a_win_or_when_asked():
    def worth(idea, baseline, **options):
        result = jbench.compare(idea, track, baseline=baseline, **toy.FIXED, **options)
        return toy.bench(result)["other_lengths"] is not None

    track = toy.track.replace(generate=lambda key, n, epoch: toy.generate(key, n), fresh_data=True)
    assert worth(toy.identity, toy.linear)
    assert not worth(toy.linear, None)
    assert worth(toy.linear, None, worth=True)
    assert not worth(toy.identity, None, worth=True)
    with pytest.raises(jbench.InputError, match="cannot be combined with worth"):
        worth(toy.linear, None, worth=True, max_runs=100)


@pytest.mark.parametrize("option", [{"challenge": True}, {"worth": True}, {"match": "params"}])
def test_a_script_refuses_what_needs_a_track_before_any_run(option):
    def train(seed, lr, act="relu"):
        pytest.fail("It ran.")

    with pytest.raises(jbench.InputError, match=f"{next(iter(option))} needs a track"):
        jbench.compare({"act": "gelu"}, jbench.Script(train), **option)
    with pytest.raises(jbench.InputError, match="sweep needs a track"):
        jbench.sweep(None, jbench.Script(made_up.train))


def test_the_methods_say_that_parameters_were_matched(tmp_path):
    result = jbench.compare(lambda base: base.swap(width=32), toy.track, match="params", seeds=2, **toy.FIXED)
    result.save(tmp_path / "report.json")
    for own in (result, jbench.load(tmp_path / "report.json")):
        assert "We changed the width" in own.methods
