"""One contract for every built-in idea, and what each study's checks must show."""

import functools
import runpy
from pathlib import Path

import jax
import jax.export
import numpy as np
import pytest
import toy
from scipy import interpolate

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.jax.engine.hardware import Hardware
from jbench._backends.jax.engine.stages import Run
from jbench.ideas import _kan, _muon

POISSON, RADIAL = "symmetric_periodic_poisson", "binary_symmetric_power_regression"
CONFIRMED = {
    "equivariant_poisson": [True, True, True],
    "fft_poisson": [True, True, False],
    "fractional_memory": [True] * 4,
    "gated_symmetric_power": [True] * 4,
    "koopman_trust_region": [True] * 3,
    "ot_pairing": [True],
    "symmetric_power": [True] * 4,
    "unprojected_dense_poisson": [],
}
ADAPTERS = ("lora", "pissa", "dora")
IN_BLOCKS = ("qk_norm", "value_residual", "gated_attention", "logit_cap", "embedding_shortcut")
HOMES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/common.py"))["HOMES"]
pytestmark = pytest.mark.slow


def quick(idea, track, grid=None, **options):
    """One learning rate, and held-out sets cut down."""
    small = jbench.get_track(track).replace(n_train=1024, n_val=64, n_test=64, epochs=8)
    small = small.replace(metrics=small.metrics[:2] if "metric" in options else small.metrics[:1])
    return jbench.compare(
        idea, small, grid={"lr": [0.01], **(grid or {})}, baseline_grid={"lr": [0.01]}, **options
    )


def checks(result):
    return toy.bench(result)["mechanism_signature"]["checks"]


@pytest.mark.parametrize("name", sorted(set(jbench.all_idea_names()) - {*CONFIRMED, *ADAPTERS, *IN_BLOCKS}))
def test_contract_on_a_tiny_budget(name):
    track = jbench.get_track(HOMES[name]).replace(n_train=256, n_val=64, n_test=128, steps=32)
    result = jbench.compare(name, track.replace(metrics=track.metrics[:1]), seeds=2, **toy.FIXED)
    curve, [check] = toy.bench(result)["idea"]["curve"]["median"], checks(result)
    assert not toy.codes(result) & {"no_change", "diverged", "hidden_work", "not_trained", "test_time_work"}
    assert curve[-1] < curve[0]
    assert None not in check["per_seed"]
    assert check["per_seed"][0] != check["per_seed"][1] or check["by_construction"]
    if name != "momentum_sgd":
        with pytest.raises(jbench.NotApplicable, match="needs"):
            jbench.get_idea(name)(jbench.get_track("recall").baseline.replace(model=jbench.Model(max, max)))


def together(base):
    return functools.reduce(lambda recipe, name: jbench.get_idea(name)(recipe), IN_BLOCKS, base)


def test_the_changes_to_a_transformer_train_together():
    track = jbench.get_track("language").replace(n_train=256, n_val=64, n_test=128, steps=32)
    [[curve]] = jbench.sweep(together, track, grid={"lr": [0.01]}, seeds=1, curves=True).curves
    assert curve[-1] < curve[0]
    for name in IN_BLOCKS:
        with pytest.raises(jbench.NotApplicable, match="needs a CausalTransformer"):
            jbench.get_idea(name)(toy.track.baseline)


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_starts_at_the_baselines_model_and_trains_only_itself(name):
    def run(idea, lr):
        found = jbench.sweep(idea, toy.track, grid={"lr": [lr]}, seeds=1, params=True)
        return found.scores[0, 0], found.params[0][0]

    def from_one_model(base):
        weights = base.model.init(jax.random.key(0), np.zeros((1, 3)))["params"]
        return base.replace(init=lambda key, params, train: weights)

    def adapted(base):
        return jbench.get_idea(name)(from_one_model(base), rank=2)

    (untrained, start), (trained, end) = run(adapted, 1e-12), run(adapted, 0.03)
    assert untrained == pytest.approx(run(from_one_model, 1e-12)[0], rel=1e-4)
    assert trained < untrained / 3
    jax.tree.map(np.testing.assert_array_equal, start["frozen"], end["frozen"])


def test_the_parts_do_what_their_papers_say():
    matrix = np.random.default_rng(0).normal(size=(24, 8)) * np.geomspace(0.02, 1, 8)
    assert np.linalg.svd(_muon.orthogonalised(matrix))[1] == pytest.approx(0.92, abs=0.3)
    x = np.linspace(-3, 3, 50)
    expected = interpolate.BSpline.design_matrix(x, np.linspace(-3 - 3.6, 3 + 3.6, 12), 3, True).toarray()
    np.testing.assert_allclose(_kan.splines(x[:, None], 5)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("name", CONFIRMED)
def test_contract(name):
    track, confirmed = HOMES[name], CONFIRMED[name]
    result = quick(name, track)
    report = toy.bench(result)
    assert [check["confirmed"] for check in checks(result)] == confirmed
    assert not toy.codes(result) & {"no_change", "diverged"}
    assert report["idea"]["curve"]["median"][-1] < report["idea"]["curve"]["median"][0]
    assert (report["idea"]["name"], result.to_dict()["files"]) == (name, [])
    assert result.to_dict()["how_to_run"].startswith(f"jbench.compare({name!r}, '{track}@")
    with pytest.raises(jbench.NotApplicable, match="needs"):
        jbench.get_idea(name)(jbench.get_track("tabular").baseline)


@pytest.mark.parametrize("name", jbench.all_track_names())
def test_every_program_is_pure_and_lowers_vmapped_for_cuda_and_tpu(name, monkeypatch):
    monkeypatch.setenv("JBENCH_AS_ACCELERATOR", "1")
    track = jbench.get_track(name).replace(causal=False)  # which would compile, to test it
    ideas = [idea for idea, home in HOMES.items() if home == name and idea not in IN_BLOCKS]
    if name == "language":
        ideas.append(together)

    programs = {}
    with JaxBackend(track, cache=False) as bench:
        for idea in ideas or [None]:
            arm = bench.arm("idea", idea)
            arm.prepare(arm.space.configs)
            pipeline = arm.pipeline(arm.space.configs[0])
            run = Run(0, {**arm.space.configs[0], "epoch": 0})
            for end in filter(None, [pipeline.test, pipeline.checks, pipeline.all_scores]):
                programs |= {program.key: program for stage in end.missing(run) for program in stage.programs}

    names = [program.name for program in programs.values()]
    assert {"data", "init", "score"} <= set(names)
    assert names.count("train") >= max(1, len(ideas))
    for program in programs.values():
        assert program.pure
        function, arguments = program.function(8)
        exported = jax.export.export(jax.jit(function.__wrapped__), platforms=("cuda", "tpu"))(*arguments)
        assert "lapack" not in exported.mlir_module()


def test_the_recorded_range_of_rates_misses_the_slope_and_learning_moves_it():
    fixed = checks(quick("fractional_memory", "dynamics", {"min_rate": [1 / 128]}, seeds=2))
    assert (fixed[0]["observed"], fixed[0]["confirmed"]) == (pytest.approx(-0.72, abs=0.005), False)
    assert [c["observed"] for c in fixed[1:]] == pytest.approx(np.exp(-np.array([0.1, 1, 4]) / 128))
    idea = functools.partial(jbench.ideas.fractional_memory, learn_rates=True, learn_weights=True)
    learned = checks(quick(idea, "dynamics", seeds=2))[0]
    assert not learned["by_construction"]
    assert learned["per_seed"][0] != learned["per_seed"][1]


def test_two_solves_of_one_system_tie_and_a_faulty_one_gives_an_untrusted_win():
    # One epoch: a longer training amplifies the rounding, by an amount that depends on the processor.
    assert abs(quick("fft_poisson", POISSON, epochs=1).comparison.delta_rel_pct) < 0.01
    result = quick("fft_poisson", POISSON, baseline="unprojected_dense_poisson")
    assert (result.verdict, result.trusted) == ("idea better (significant)", False)
    assert {"implausible_gap", "baseline_broken"} <= toy.codes(result)


def test_ot_pairing_trades_mse_for_one_step_samples():
    result = quick("ot_pairing", "potential_transport", metric="w2_1")
    assert result.verdict == "idea better (significant)"
    assert toy.bench(result)["secondary_metrics"][0]["comparison"]["verdict"] == "idea worse (significant)"


def test_symmetric_power_holds_to_1e_10_in_float64():
    with Hardware((), False, False, 1, 0, x64=True).entered():
        found = checks(quick("symmetric_power", RADIAL, seeds=2))
    assert [(check["at_most"], check["confirmed"]) for check in found] == [(1e-10, True)] * 4
