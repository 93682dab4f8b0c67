"""What the runs of a seed have in common is done once, and changes no score."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import threadpoolctl
import toy

import jbench
from jbench._backends.jax.engine import blas, executables, program, sharing

RATES = {"lr": [0.01, 0.03, 0.1]}
FRESH = toy.track.replace(
    generate=lambda key, n, epoch: toy.generate(jax.random.fold_in(key, epoch), n),
    fresh_data=True,
    n_train=128,
)


def costly_noise(key, like, start=0.0):
    noise = jax.random.normal(key, like.shape)
    return 0.1 * jax.lax.fori_loop(0, 4000, lambda i, a: a + 1e-4 * jnp.sin(a), noise + start)


def jittered(base, size=1.0):
    def transform(key, batch, fitted, progress):
        return batch._replace(x=batch.x + (1 - progress) * costly_noise(key, batch.x, size))

    return base.replace(transform=transform)


def with_own_key(base):
    """Its state holds a key and a count that no rate reaches, and weights that one does."""

    def step(state, batch, key, lr):
        following, now = jax.random.split(state["key"])
        x = batch.x + costly_noise(now, batch.x) / (1 + state["count"])
        error = x @ state["w"] - batch.y
        w = state["w"] - lr * x.T @ error / len(x)
        return {"key": following, "count": state["count"] + 1, "w": w}, (error**2).mean()

    def init(key, train):
        return {"key": key, "count": jnp.zeros(()), "w": jnp.zeros((3, 1))}

    return jbench.Learner(init, step, lambda state, x: x @ state["w"])


def led_by_the_weights(base):
    """The rate reaches its noise only through the state of two steps before."""

    def step(state, batch, key, lr):
        w, last, before = state
        x = batch.x + costly_noise(key, batch.x, before)
        error = x @ w - batch.y
        return (w - lr * x.T @ error / len(x), w.sum(), last), (error**2).mean()

    start = jnp.zeros((3, 1)), jnp.zeros(()), jnp.zeros(())
    return jbench.Learner(lambda key, train: start, step, lambda state, x: x @ state[0])


@pytest.fixture
def common_calls(monkeypatch):
    calls, common = [], sharing.SharingLoop._common
    monkeypatch.setattr(sharing.SharingLoop, "_common", lambda *given: calls.append(1) or common(*given))
    monkeypatch.setattr(sharing, "_MOST_STEPS", 5)
    return calls


def swept(idea, on=toy.track, grid=RATES):
    return jbench.sweep(idea, on, grid=grid, seeds=2, steps=12, curves=True, cache=False)


@pytest.mark.parametrize(
    ("idea", "on"), [(jittered, toy.track), (with_own_key, toy.track), (jittered, FRESH)]
)
def test_a_costly_common_part_is_done_once_a_seed_and_changes_no_run(idea, on, common_calls, monkeypatch):
    shared = swept(idea, on)
    assert len(common_calls) == 2 * 3  # seeds × calls
    monkeypatch.setattr(sharing, "_LEAST_EFFORT", np.inf)
    alone = swept(idea, on)
    assert len(common_calls) == 2 * 3
    np.testing.assert_allclose(shared.scores, alone.scores, rtol=1e-5)
    np.testing.assert_allclose(shared.curves, alone.curves, rtol=1e-5)


@pytest.mark.parametrize(
    ("idea", "grid"), [(led_by_the_weights, RATES), (jittered, RATES | {"size": [0.5, 1.0]}), (None, RATES)]
)
def test_nothing_is_shared_that_a_tuned_value_reaches_or_that_is_cheap(idea, grid, common_calls):
    swept(idea, grid=grid)
    assert not common_calls


def test_two_ideas_never_get_each_others_batches(common_calls):
    def louder(base):
        return jittered(base, 3.0)

    options = {"seeds": 2, "steps": 12, "cache": False}
    both = jbench.compare(louder, toy.track, baseline=jittered, **toy.FIXED, **options)._evidence
    np.testing.assert_allclose(both.idea.scores, toy.scores(louder, **options)[0], rtol=1e-5)
    np.testing.assert_allclose(both.baseline.scores, toy.scores(jittered, **options)[0], rtol=1e-5)
    assert not np.allclose(both.idea.scores, both.baseline.scores, rtol=1e-4)


def test_an_idea_that_changes_only_the_loss_shares_the_baselines_initialisation(monkeypatch):
    compiled, compile_ = [], program.Program._compile
    monkeypatch.setattr(
        program.Program, "_compile", lambda own, *given: compiled.append(own.name) or compile_(own, *given)
    )
    executables._recent.clear()
    jbench.compare(toy.penalty, toy.track, seeds=2, cache=False, **toy.FIXED)
    assert [compiled.count(name) for name in ("init", "scales", "train", "score")] == [1, 1, 2, 1]


def blas_threads():
    return {own["num_threads"] for own in threadpoolctl.threadpool_info() if own["user_api"] == "blas"}


def test_blas_has_one_thread_while_runs_are_made_and_its_own_number_afterwards():
    seen = []

    def spy(base):
        seen.append(blas_threads())
        return base

    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        if blas_threads() != {2}:
            pytest.skip("This BLAS has no threads to limit.")
        toy.scores(spy, seeds=1)
        assert (seen[-1], blas_threads()) == ({1}, {2})
        first, second = blas.single_threaded(), blas.single_threaded()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
