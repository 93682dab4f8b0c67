"""An accelerator's path, forced on the CPU: its numbers, calls and compilations, and the bytes moved."""

import collections
import os
import types

import jax
import numpy as np
import pytest
import toy

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.jax.engine import executables, hardware, program
from jbench._backends.jax.engine.block_loop import STEPS_SCOPE
from jbench._data import order
from jbench._jaxpr.walk import equations

X = np.random.default_rng(0).normal(size=(4000, 50)).astype(np.float32)


@pytest.fixture
def wide(monkeypatch):
    """Forces the path, and counts the bytes that go to the device as NumPy arrays."""
    monkeypatch.setenv("JBENCH_AS_ACCELERATOR", "1")
    moved, call, put = collections.Counter(), program.Program._call, jax.device_put

    def count(tree):
        moved["up"] += sum(
            np.asarray(a).nbytes for a in jax.tree.leaves(tree) if not isinstance(a, jax.Array)
        )

    monkeypatch.setattr(
        program.Program, "_call", lambda self, w, leaves: count(leaves) or call(self, w, leaves)
    )
    monkeypatch.setattr(jax, "device_put", lambda tree, *to: count(tree) or put(tree, *to))
    return moved


@pytest.mark.parametrize(
    ("n", "size"), [(1, 1), (1000, 33), pytest.param(70_000, 128, marks=pytest.mark.slow)]
)
def test_the_device_makes_the_hosts_order(n, size):
    shuffle, steps = jax.jit(order.on_device, static_argnums=(1, 2)), -(-n // size)
    for seed, epoch in ((0, 0), (10**9, 3)):
        expected = order.Order(seed, n, size).rows(epoch * steps, steps)
        np.testing.assert_array_equal(shuffle(order.seeding(seed, epoch), n, size), expected)


@pytest.mark.parametrize("steps", [80, pytest.param(1031, marks=pytest.mark.slow)])
def test_a_grid_is_one_call_with_the_cpus_scores(steps, request):
    options = {"grid": {"lr": [1e-4, 3e-4, 1e-3]}, "steps": steps, "curves": True}
    expected = jbench.sweep(None, toy.track, **options)
    request.getfixturevalue("wide")
    found = jbench.sweep(None, toy.track, **options, cache=False)
    assert found.timings["training_calls"] == 1
    np.testing.assert_allclose(found.scores, expected.scores, rtol=2e-3)
    np.testing.assert_allclose(found.curves, expected.curves, rtol=2e-3)


@pytest.mark.slow
def test_a_comparison_compiles_about_as_much_as_on_the_cpu(request):
    def run():
        executables._recent.clear()
        result = jbench.compare(toy.nonlinear, toy.weak_track, steps=75, cache=False, **toy.FIXED)
        timings = toy.bench(result)["timings"]
        return result, sum(timings[part]["compilations"] for part in ("data", "baseline", "idea"))

    expected, on_cpu = run()
    request.getfixturevalue("wide")
    found, compiled = run()
    assert 0 < compiled <= on_cpu + 1  # the program that makes room for the batch order
    assert found.comparison.delta_rel_pct == pytest.approx(expected.comparison.delta_rel_pct, rel=0.01)
    assert found.model().predict(np.zeros((1, 3), np.float32)).shape == (1, 1)
    assert jbench.compare(toy.identity, toy.weak_track, cache=False, **toy.FIXED).comparison.ties == 8


@pytest.mark.slow
def test_one_copy_of_a_data_set_serves_all_seeds(wide):
    track = jbench.Track.from_arrays(X, X[:, 0], model=jbench.models.MLP(1, 2, 1), standardize=True, epochs=2)
    assert np.isfinite(toy.scores(on=track, seeds=32, cache=False)).all()
    assert wide["up"] < 1.5 * X.nbytes
    with JaxBackend(track) as experiment:
        held = jax.tree.leaves(experiment.data.part("train").stage.out)
    assert sum(a.size * a.dtype.itemsize for a in held) < X.nbytes / 20


@pytest.mark.slow
def test_a_thousand_seeds_do_little_on_the_host(wide, empty_cache):
    found = jbench.sweep(None, toy.track, grid=toy.ONE, seeds=1000)
    assert found.timings["training_calls"] == 1
    assert wide["up"] < 1000 * 2000  # each seed's data alone is 3,648 bytes
    assert 1000 <= len(list(empty_cache.rglob("*.run"))) < 1020  # the runs, and a few programs


def test_the_loop_over_steps_has_a_static_length(wide):
    with JaxBackend(toy.track, cache=False) as experiment:
        arm = experiment.arm("baseline", None, metric_only=True)
        arm.prepare(arm.space.configs)
        loop = arm.pipeline(arm.space.configs[0]).training.program.traced.jaxpr
    scans = [eqn for eqn in equations(loop) if eqn.primitive.name == "scan"]
    [steps] = [eqn for eqn in scans if STEPS_SCOPE in str(eqn.source_info.name_stack)]
    assert not {"while", "cond"} & {eqn.primitive.name for eqn in equations(steps.params["jaxpr"])}


def test_a_gpu_is_asked_for_the_same_bits_every_time():
    card = hardware.Hardware((types.SimpleNamespace(platform="gpu"),), True, True, 2, 2**30, False)
    [(name, value)] = card.options(quick=True).items()
    assert "deterministic" in name
    assert hardware._accepted(name, value)  # an option that XLA has dropped is left out without a word


@pytest.mark.slow
def test_a_sweep_that_does_not_fit_is_cut_into_calls(wide, monkeypatch):
    expected = jbench.sweep(None, toy.track, cache=False)
    monkeypatch.setenv("JBENCH_MEMORY", "200kB")
    found = jbench.sweep(None, toy.track, cache=False)
    assert found.timings["training_calls"] > expected.timings["training_calls"] == 1
    np.testing.assert_allclose(found.scores, expected.scores, rtol=2e-3)


@pytest.mark.slow
def test_a_callback_needs_no_batching_rule(wide):
    def transform(key, batch, fitted):
        return batch._replace(x=jax.pure_callback(np.asarray, batch.x, batch.x))

    found = toy.scores(lambda base: base.replace(transform=transform), seeds=2, epochs=1)
    np.testing.assert_allclose(found, toy.scores(seeds=2, epochs=1), rtol=1e-4)


def test_a_lower_precision_leaves_the_data_as_it_is():
    with JaxBackend("tabular", precision="default", cache=False) as experiment:
        text = experiment.data.part("train").stage.program.lower(1, 1).as_text()
    assert text.count("HIGHEST, HIGHEST") == text.count("dot_general") > 0


@pytest.mark.slow
def test_a_users_mesh_is_set_aside():
    code = """
import jax, jbench, toy
jax.set_mesh(jax.make_mesh((2,), ("data",)))
result = jbench.compare(toy.linear, toy.track, cache=False, **toy.FIXED)
shape = result.model().predict(toy.track.data()[2].x).shape
print(result.verdict, shape, jax.sharding.get_abstract_mesh().size)
"""
    printed = toy.python("-c", code, XLA_FLAGS="--xla_force_host_platform_device_count=2").stdout
    assert printed == "idea worse (significant) (64, 1) 2\n"


SMI = """#!/bin/sh
case "$*" in
  *uuid*) echo GPU-a; echo GPU-b;;
  *--id=GPU-b) echo 1000;;
  *) echo 70;;
esac
"""


@pytest.mark.skipif(os.name != "posix", reason="it writes a shell script")
def test_memory_that_another_process_holds_is_not_counted(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    card = types.SimpleNamespace(
        platform="gpu", local_hardware_id=1, memory_stats=lambda: {"bytes_limit": 60 * 2**30}
    )
    assert hardware._memory((card,)) == int(0.9 * 1000 * 2**20)
