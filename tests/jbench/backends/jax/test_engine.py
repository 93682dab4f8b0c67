import gc
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import calls
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from toy import scores

import jbench
from jbench._backends import protocol
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.jax.engine import executables, program, training
from jbench._backends.protocol import Trial
from jbench._data import keys, order
from jbench._jaxpr import tracing


@pytest.fixture
def trainings():
    """The training programs that XLA compiles during a test, as JAX itself reports them."""
    executables._recent.clear()
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration") and "jbench_train" in details.get("fun_name", ""):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax._src.monitoring._event_duration_secs_listeners.remove(listen)


def test_engine_matches_a_plain_python_loop():
    track, lr, decay = toy.track.replace(epochs=3), 0.03, 0.1
    train, _, test = track.data(seed=5)
    model = track.baseline.model
    params = model.init(keys.key(5, "init"), train.x[:2])["params"]
    optimizer = optax.adamw(lambda step: lr * (1 - step / 12), weight_decay=decay)
    state, losses = optimizer.init(params), []

    def loss(params, x, y):
        return jnp.mean((model.apply({"params": params}, x) - y) ** 2)

    for rows in order.Order(5, 100, 32).rows(0, 12):
        value, grads = jax.value_and_grad(loss)(params, train.x[rows], train.y[rows])
        updates, state = optimizer.update(grads, state, params)
        params = optax.apply_updates(params, updates)
        losses.append(value)
    found = jbench.sweep(
        lambda base: base.replace(schedule=lambda progress: 1 - progress),
        track,
        grid={"lr": [lr], "weight_decay": [decay]},
        seeds=[5],
        curves=True,
        params=True,
    )
    assert found.scores[0, 0] == pytest.approx(float(loss(params, *test)), rel=1e-4)
    np.testing.assert_allclose(found.curves[0, 0], np.reshape(losses, (3, 4)).mean(1), rtol=1e-4)
    np.testing.assert_allclose(
        found.params[0][0]["Dense_0"]["kernel"], params["Dense_0"]["kernel"], atol=1e-5
    )


def test_every_example_is_seen_in_every_epoch():
    epochs = order.Order(0, 100, 32).rows(0, 12).reshape(3, -1)
    assert all(set(epoch) == set(range(100)) for epoch in epochs)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    np.testing.assert_array_equal(order.Order(0, 100, 32).rows(5, 6), epochs.reshape(12, 32)[5:11])


@pytest.mark.parametrize("vectorize", ["map", "vmap"])
@pytest.mark.slow
def test_a_seed_does_not_depend_on_its_neighbours(vectorize):
    alone, among = (scores(seeds=s, vectorize=vectorize, cache=False) for s in ([3], 8))
    assert alone[0, 0] == among[0, 3]
    assert len(set(among[0])) == 8
    np.testing.assert_allclose(among, scores(), rtol=1e-3)


def test_a_large_epoch_is_shuffled_once_however_many_calls_it_spans(monkeypatch):
    made, real = [], order.permutation
    monkeypatch.setattr(order, "permutation", lambda *given: made.append(given[1]) or real(*given))
    own = order.Order(0, 200_000, 1000)
    assert len(np.unique([own.rows(start, 10) for start in range(0, 300, 10)][:20])) == 200_000
    assert made == ["order 0", "order 1"]


@pytest.mark.slow
def test_a_grid_compiles_each_arms_training_once(trainings):
    grid = {"strength": jbench.LogUniform(1e-5, 1e-3), "weight_decay": [0.0]}
    result = jbench.compare(toy.penalty, toy.track, grid=grid, trials=3, cache=False)
    assert len(trainings) == 3  # the idea's, and the baseline's with and without weight decay
    assert [len(toy.bench(result)[arm]["pilot_sweep"]) for arm in ("baseline", "idea")] == [3, 3]


@pytest.mark.slow
def test_eight_seeds_are_one_call_and_more_work_compiles_nothing(trainings):
    assert jbench.sweep(None, toy.track, grid=toy.ONE, cache=False).timings["training_calls"] == 1
    assert jbench.sweep(None, toy.track, seeds=80, cache=False).timings["compilations"] == 0
    assert jbench.sweep(None, toy.track, epochs=200, cache=False).timings["compilations"] == 0
    assert len(trainings) == 1


@pytest.mark.slow
def test_a_thousand_seeds():
    found = scores(seeds=1000, cache=False)
    assert found.shape == (1, 1000)
    np.testing.assert_array_equal(found[:, :8], scores())


def branching(base, p=0.0):
    return toy.penalty(base, p) if p > 0.005 else base


def type_checking(base, p=0.0):
    return toy.penalty(base, p if isinstance(p, float) else 2 * p)


def swallowing(base, p=0.0):
    try:
        return toy.penalty(base, float(p))
    except TypeError:
        return base


def arithmetic(base, p=0.0):
    return toy.penalty(base, (1 - p) * p / 2)


@pytest.mark.parametrize(
    ("idea", "count"), [(branching, 2), (type_checking, 2), (swallowing, 2), (arithmetic, 1)]
)
@pytest.mark.slow
def test_a_configuration_means_the_same_traced_or_concrete(idea, count, trainings):
    together = scores(idea, grid={"lr": [0.03], "p": [0.001, 0.01]}, seeds=2, cache=False)
    assert len(trainings) == count
    np.testing.assert_allclose(together[1:], scores(lambda base: idea(base, 0.01), seeds=2), rtol=1e-3)


def test_an_optimizer_that_needs_a_concrete_lr():
    def idea(base):
        return base.replace(optimizer=lambda lr: optax.adam(lr if isinstance(lr, float) else 0.0))

    np.testing.assert_allclose(scores(idea), scores(), rtol=1e-3)


def test_cutting_a_long_run_changes_no_number(monkeypatch):
    whole = jbench.sweep(None, toy.track, grid=toy.ONE, curves=True, cache=False)
    monkeypatch.setattr("jbench._backends.jax.engine.loops.FIRST_CALL_WORK", 1)
    cut = jbench.sweep(None, toy.track, grid=toy.ONE, curves=True, cache=False)
    assert cut.timings["training_calls"] > 1
    np.testing.assert_array_equal(cut.scores, whole.scores)
    np.testing.assert_allclose(cut.curves, whole.curves, rtol=1e-6)


def test_a_diverged_run_stops_early():
    def calls(lr):
        result = jbench.compare(
            toy.identity, toy.track, grid={"lr": [lr]}, baseline_grid={"lr": [lr]}, cache=False
        )
        timings = toy.bench(result)["timings"]
        return result.comparison.idea_diverged, sum(
            timings[arm]["training_calls"] for arm in ("baseline", "idea")
        )

    (none, whole), (every, stopped) = calls(0.03), calls(1e30)
    assert (none, every) == (0, 8)
    assert stopped < whole


@pytest.mark.parametrize("is_small", [True, False])
def test_only_tested_runs_of_a_small_model_are_scored_along_the_way(is_small, monkeypatch):
    monkeypatch.setattr(training, "_MOST_SNAPSHOT_BYTES", 2**20 * is_small)
    with JaxBackend(toy.track, cache=False, progress=False) as backend, calls.counted() as count:
        arm = backend.arm("baseline", None)
        trials = [Trial(arm, 0, {"lr": lr}) for lr in (0.01, 0.03)]
        backend.prepare([arm], trials)
        backend.validate(trials)
        assert count.called.count("score") == (2 if is_small else 12)
        backend.test(trials[1:])
        runs = protocol.Tested(trials[1:], trials[1])
        steps, [curve] = backend.measure(runs, runs).baseline.progress
    shorter = jbench.sweep(None, toy.track, grid=toy.ONE, seeds=1, steps=int(steps[2]), params=True).model()
    val = toy.track.data(0)[1]
    assert curve[2] == pytest.approx(float(np.mean((shorter.predict(val.x) - val.y) ** 2)), rel=1e-4)


def test_running_out_of_memory_halves_the_chunk(monkeypatch):
    widths, real = [], program.Program.__call__

    def limited(self, width, inputs):
        if self.name == "train":
            widths.append(width)
            if width > 2:
                raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return real(self, width, inputs)

    expected = scores()
    monkeypatch.setattr(program.Program, "__call__", limited)
    np.testing.assert_array_equal(scores(cache=False), expected)
    assert widths == [8, 4, 2, 2, 2, 2]


def test_a_run_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(
        jbench.InputError, match=r"does not fit in memory.* needs 10\.9 TB"
    ):  # with Adam's moments
        scores(lambda base: base.swap(width=1_000_000, depth=2))


@pytest.mark.slow
def test_programs_that_wait_on_xlas_pool_take_turns(monkeypatch):
    both, real, is_locked = threading.Barrier(2, timeout=300), program.Program.executable, []

    def watched(self, width):
        def call(*arguments):
            if self.name == "train":
                is_locked.append(program._pool_waiters.locked())
                if len(is_locked) <= 2 and not is_locked[0]:
                    both.wait()
            return compiled(*arguments)

        compiled = real(self, width)
        call.memory_analysis = compiled.memory_analysis
        return call

    def fft(base):
        return base.swap(activation=lambda h: jnp.fft.fft(h).real)

    monkeypatch.setattr("jbench._backends.jax.engine.hardware.cores", lambda: 2)
    monkeypatch.setattr(program.Program, "executable", watched)
    for idea in (None, fft):
        is_locked.clear()
        scores(idea, seeds=16, epochs=1, cache=False)
        assert set(is_locked) == {idea is fft}


def test_which_programs_wait_on_xlas_pool():
    from jbench._jaxpr.properties import waits_on_pool

    def waits(fn, shape, vmapped=False):
        return waits_on_pool(jax.make_jaxpr(fn)(jnp.ones(shape)), vmapped)

    assert waits(jnp.fft.fft, 4) and waits(jnp.linalg.qr, (2, 3, 3)) and waits(jnp.linalg.inv, (3, 3), True)
    assert not waits(jnp.linalg.qr, (3, 3))


@pytest.mark.slow
def test_eight_devices_match_one():
    code = """
import json, jax, jbench, toy
assert jax.device_count() == 8
found = [jbench.sweep(None, toy.track, seeds=11, vectorize=v, cache=False) for v in ("map", "vmap")]
print(json.dumps([sweep.scores.tolist() for sweep in found]))
"""
    mapped, vmapped = json.loads(
        toy.python("-c", code, XLA_FLAGS="--xla_force_host_platform_device_count=8").stdout
    )
    expected = jbench.sweep(None, toy.track, seeds=11).scores
    np.testing.assert_allclose(mapped, expected, rtol=1e-3)
    np.testing.assert_allclose(vmapped, expected, rtol=1e-3)


@pytest.mark.slow
def test_ctrl_c_stops_a_sweep_and_keeps_its_finished_runs(empty_cache):
    code = """
import signal, jbench, toy
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
from jbench._backends.jax.engine.store import Store
real, finished = Store.finish, []

def finish(self, key, leaves):  # a finished training, which is known by its curve
    real(self, key, leaves)
    if leaves[0].shape == (300,) and not finished:
        finished.append(print(flush=True))

Store.finish = finish
toy.scores(seeds=10_000, epochs=300)
"""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=pipe, stderr=pipe, env=toy.environment()
    ) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    resumed = jbench.sweep(None, toy.track, grid=toy.ONE, seeds=64, epochs=300).timings
    assert resumed["runs_cached"] >= 8  # all of the call that had ended


def test_a_long_run_hears_ctrl_c_between_its_calls(monkeypatch):
    has_begun, stopped, real = threading.Event(), threading.Event(), training.Training.compute

    def advance(self, runs):
        has_begun.set()

    def interrupt(futures):
        has_begun.wait()
        raise KeyboardInterrupt

    def compute(*arguments):
        try:
            return real(*arguments)
        except CancelledError:
            stopped.set()
            raise

    monkeypatch.setattr("jbench._support.progress.Progress.advance", advance)
    monkeypatch.setattr("jbench._backends.jax.engine.runner._wait", interrupt)
    monkeypatch.setattr(training.Training, "compute", compute)
    with pytest.raises(KeyboardInterrupt):
        scores(epochs=1_000_000)
    assert stopped.wait(60)


def test_the_users_python_is_traced_as_often_for_one_rate_as_for_many():
    def traces(rates):
        calls = []
        scores(lambda base: base.replace(loss=lambda s: calls.append(1) or base.loss(s)), grid={"lr": rates})
        return len(calls)

    assert 0 < traces([0.03]) == traces([0.01, 0.02, 0.03, 0.04]) <= 3


def test_a_long_lived_process_keeps_the_traces_of_a_few_experiments_only(monkeypatch):
    def held_after(count):
        for _ in range(count):
            with tracing.fresh_traces()():
                jax.make_jaxpr(jax.grad(lambda x: jnp.linalg.norm(jnp.tanh(x))))(np.ones(3, np.float32))
        gc.collect()
        return sum(isinstance(own, jax.extend.core.Jaxpr) for own in gc.get_objects())

    monkeypatch.setattr(tracing, "_KEPT_GENERATIONS", 16)
    start = held_after(16)
    assert held_after(64) - start < 16


def test_runs_on_large_data_take_a_call_each_so_that_no_call_copies_it(monkeypatch):
    def sweep():
        return jbench.sweep(None, large, grid={"lr": [1e-3]}, seeds=3, cache=False)

    large = toy.track.replace(n_train=400_000, steps=20)
    alone = sweep()
    monkeypatch.setattr(program, "_MOST_COPIED", 2**30)
    together = sweep()
    assert (alone.timings["training_calls"], together.timings["training_calls"]) == (3, 1)
    np.testing.assert_allclose(alone.scores, together.scores, rtol=1e-6)
