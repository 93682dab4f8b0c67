"""Few, full calls on an accelerator's path, for rounds of 8 seeds at 8 rates."""

import threading

import calls
import jax
import numpy as np
import pytest
import toy

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.jax.engine import block_loop, loops, program
from jbench._backends.protocol import Tested as Runs
from jbench._backends.protocol import Trial

SEEDS = range(8)
ROUNDS = np.geomspace(1e-4, 1e-2, 32).reshape(8, 4).T.tolist()  # low rates, at which rounding does not grow


def generate(key, n, epoch=0):
    return toy.generate(jax.random.fold_in(key, epoch), n)


FRESH = toy.weak_track.replace(generate=generate, fresh_data=True, steps=42)  # of 4 steps an epoch


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setenv("JBENCH_AS_ACCELERATOR", "1")
    monkeypatch.setattr(loops, "CALL_SECONDS", 1e6)  # so that no count depends on the machine's load


def round_of(arms, lrs, seeds=SEEDS):
    return [Trial(arm, seed, {"lr": lr}) for arm in arms for lr in lrs for seed in seeds]


def prepared(backend):
    arms = [backend.arm("baseline", None), backend.arm("idea", toy.nonlinear)]
    backend.prepare(arms, round_of(arms, [0.01], [0]))
    return arms


def win(rounds):
    """All that a comparison asks of its backend, and the scores that it gets."""
    with JaxBackend(FRESH, cache=False, progress=False) as backend:
        arms = prepared(backend)
        val = [[found.score for found in backend.validate(round_of(arms, lrs))] for lrs in rounds]
        baseline, idea = (round_of([arm], rounds[0][-1:]) for arm in arms)
        test = [found.by_metric["mse"] for found in backend.test(baseline + idea)]
        measured = backend.measure(Runs(baseline, baseline[0]), Runs(idea, idea[0]))
        longer = [backend.test_at_length(baseline, steps) for steps in (63, 126)]
        return backend.parallel_runs, measured.idea, [val[0], test, longer]


def test_a_win_takes_few_full_calls_and_has_the_cpus_scores(request):
    one, on_cpu, expected = win(ROUNDS[:1])
    request.getfixturevalue("accelerator")
    with calls.counted() as count:
        many, details, found = win(ROUNDS)
    assert (one, many) == (1, 4096)
    assert (count.training_calls, count.training_compilations) == (2 * 4 + 2, 2)
    assert count.calls <= 120
    assert count.filled >= 0.75
    for scores, on_the_cpu in zip(found, expected, strict=True):
        np.testing.assert_allclose(scores, on_the_cpu, rtol=1e-4)
    np.testing.assert_allclose(details.logs.values["loss"], on_cpu.logs.values["loss"], rtol=1e-4)
    steps, here, there = np.intersect1d(details.progress.steps, on_cpu.progress.steps, return_indices=True)
    assert len(steps) >= 2
    curves = np.array(details.progress.scores)[:, here], np.array(on_cpu.progress.scores)[:, there]
    np.testing.assert_allclose(*curves, rtol=1e-4)


def test_a_default_comparison_that_wins_takes_few_full_calls(accelerator):
    with calls.counted() as count:
        result = jbench.compare(toy.nonlinear, FRESH, cache=False)
    assert (result.verdict, toy.bench(result)["stage2_protocol"]["rounds"]) == (
        "idea better (significant)",
        4,
    )
    assert toy.bench(result)["other_lengths"]
    assert count.training_calls <= 16
    assert count.calls <= 120
    assert count.filled >= 0.75
    assert count.training_compilations <= 2


def test_both_arms_calls_are_sent_before_either_is_waited_for(accelerator, monkeypatch):
    both, call = threading.Barrier(2, timeout=300), program.Program._call

    def meeting(self, width, leaves):
        if self.name == "train":
            both.wait()
        return call(self, width, leaves)

    with JaxBackend(FRESH, cache=False, progress=False) as backend:
        arms = prepared(backend)
        monkeypatch.setattr(program.Program, "_call", meeting)
        assert len(backend.validate(round_of(arms, ROUNDS[0]))) == 128


@pytest.mark.parametrize(
    "track", [FRESH, toy.track.replace(steps=150, n_train=1000)], ids=["fresh", "long epochs"]
)
def test_cutting_a_training_into_calls_changes_no_bit(track, accelerator, monkeypatch):
    def sweep():
        return jbench.sweep(None, track, grid=toy.ONE, seeds=2, curves=True, cache=False)

    whole = sweep()
    monkeypatch.setattr(loops, "CALL_SECONDS", 0)
    monkeypatch.setattr(loops, "FIRST_CALL_WORK", 0)
    cut = sweep()
    assert whole.timings["training_calls"] == 1 < 10 < cut.timings["training_calls"]
    np.testing.assert_array_equal(cut.scores, whole.scores)
    np.testing.assert_allclose(cut.curves, whole.curves, rtol=1e-6)


def test_calls_are_sized_by_the_compilers_figure_and_a_table_counts_once(accelerator, monkeypatch):
    x = np.random.default_rng(0).normal(size=(1000, 1000)).astype(np.float32)
    track = jbench.Track.from_arrays(
        x, x[:, 0], model=jbench.models.MLP(1, 1, 1), steps=4, batch_size=8, n_val=8, n_test=8
    )
    monkeypatch.setenv("JBENCH_MEMORY", str(memory := 3 * x.nbytes))
    with JaxBackend(track, cache=False, progress=False) as backend:
        arm = backend.arm("baseline", None)
        backend.prepare([arm], round_of([arm], [0.01]))
        train, most = arm.pipeline({"lr": 0.01}).training.program, backend.parallel_runs
        stats = train.executable(most).memory_analysis()
        need = stats.temp_size_in_bytes + stats.argument_size_in_bytes + stats.output_size_in_bytes
        assert most >= 8
        assert need <= memory < x.nbytes + 4 * (need - x.nbytes)


def test_runs_that_take_turns_to_shuffle_and_to_score_get_the_same_curve_in_less_memory(
    accelerator, monkeypatch
):
    x = np.random.default_rng(0).normal(size=(2000, 50)).astype(np.float32)
    track = jbench.Track.from_arrays(
        x, x[:, 0], model=jbench.models.MLP(1, 1, 1), steps=4, n_val=1000, n_test=8
    )

    def curves_and_memory():
        with JaxBackend(track, cache=False, progress=False) as backend:
            arm = backend.arm("baseline", None)
            pipeline, trials = arm.pipeline({"lr": 0.01}), round_of([arm], [0.01])
            found = backend.trainer.outputs(trials, lambda *_: {"last": pipeline.validation_curve[-1]})
            return [run["last"] for run in found], pipeline.training.program.bytes_for(16)

    together, more = curves_and_memory()
    monkeypatch.setattr(block_loop, "_LARGE_BYTES", 0)
    in_turn, less = curves_and_memory()
    np.testing.assert_allclose(in_turn, together, rtol=1e-5)
    assert less < more
