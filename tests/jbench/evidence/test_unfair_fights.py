"""Wins that come from something other than the idea, and the warnings that say so."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from flax import nnx
from toy import FIXED, bench, codes

import jbench
from jbench._backends.jax.training.schedules import shape_of
from jbench._jaxpr import work


def breaking(result):
    return {warning.code for warning in result.warnings if warning.breaks_trust}


def test_training_hidden_in_a_loop_of_unknown_length_is_counted_and_not_trusted():
    def idea(base):
        def init(key, params, train):
            def descend(both):
                grads = jax.grad(
                    lambda p: jnp.mean((base.model.apply({"params": p}, train.x) - train.y) ** 2)
                )
                return both[0] + 1, optax.tree.add_scale(both[1], -0.2, grads(both[1]))

            return jax.lax.while_loop(lambda both: both[0] < 700, descend, (0, params))[1]

        return base.replace(init=init)

    result = jbench.compare(idea, toy.track.replace(epochs=5), **FIXED)
    assert result.verdict == "idea better (significant)"
    assert "hidden_work" in breaking(result)
    products = 2 * 100 * (2 * 3 * 16 + 3 * 16)  # forward, and the gradients of weights and of activations
    assert 700 * products < bench(result)["idea"]["work"]["outside"] < 2 * 700 * products


def on_host(x):
    return jax.pure_callback(np.asarray, x, x)


def moved_on_host(key, batch, fitted):
    return batch._replace(x=on_host(batch.x))


def loss_on_host(step):
    return jnp.mean((step.prediction - on_host(step.batch.y)) ** 2)


@pytest.mark.parametrize(
    ("idea", "is_hidden"),
    [
        (lambda base: base.replace(init=lambda key, params, train: jax.tree.map(on_host, params)), True),
        (lambda base: base.replace(eval_params=lambda params, opt: jax.tree.map(on_host, params)), True),
        (lambda base: base.replace(loss=loss_on_host), False),
        (lambda base: base.replace(transform=moved_on_host).swap(norm=nn.BatchNorm), False),
    ],
    ids=["init", "eval_params", "a clipped loss", "a transform before BatchNorm"],
)
def test_a_callback_is_hidden_work_unless_it_belongs_to_a_step(idea, is_hidden):
    track = toy.track.replace(baseline=toy.track.baseline.replace(clip=1.0))
    assert ("hidden_work" in codes(jbench.compare(idea, track, seeds=2, **FIXED))) == is_hidden


def test_a_larger_model_does_more_work_but_hides_none():
    result = jbench.compare(lambda base: base.swap(width=128), toy.track, seeds=2, **FIXED)
    assert {"more_work", "size_mismatch", "underpowered"} <= codes(result)
    assert "hidden_work" not in codes(result)
    assert "usually detect" not in str(result)
    assert (bench(result)["baseline"]["n_params"], bench(result)["idea"]["n_params"]) == (81, 641)


def test_operations_are_counted_through_every_kind_of_loop():
    def turns(n):
        return lambda a: jax.lax.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] @ s[1]), (0, a))[1]

    def program(a, n):
        a = jax.lax.scan(lambda a, n: (jax.jit(turns(n))(a), None), a, jnp.full(3, n))[0]
        return jax.lax.cond(n > 5, turns(1000), turns(2), a), nn.Conv(2, (3,)).apply(
            {"params": conv}, a[None]
        )

    conv = {"kernel": jnp.ones((3, 4, 2)), "bias": jnp.ones(2)}
    arguments = jnp.eye(4), 5
    jaxpr = jax.make_jaxpr(program)(*arguments)
    assert jax.jit(lambda *a: work.counted(jaxpr, a))(*arguments) == (3 * 5 + 2) * 128 + 2 * 8 * 12 + 8


def test_a_baseline_that_never_moves_and_a_loss_that_is_nan():
    def dead(base):
        return base.replace(loss=lambda step: jax.lax.stop_gradient(base.loss(step)))

    def nan(base):
        return base.replace(loss=lambda step: base.loss(step) + jnp.log(step.progress - 2), schedule=in_steps)

    in_steps = optax.cosine_decay_schedule(1.0, decay_steps=80)
    metric = jbench.Metric("error", jbench.metrics.mse.fn, beats_constant=False)
    result = jbench.compare(nan, toy.track, baseline=dead, metric=metric, **FIXED)
    assert result.verdict == "idea better (significant)"
    assert {"baseline_broken", "schedule_in_steps"} <= breaking(result)
    assert "nan_loss" in codes(result)
    assert bench(result)["untrained_score"] == bench(result)["baseline"]["full"]["mean"]
    with pytest.warns(UserWarning, match="written in steps"):
        toy.scores(nan)


@pytest.mark.parametrize(
    ("schedule", "in_steps"),
    [
        (optax.cosine_decay_schedule(1.0, 10_000), True),
        (optax.warmup_cosine_decay_schedule(0, 1, 20, 200), True),
        (optax.warmup_cosine_decay_schedule(0, 1e-3, 20, 200), True),
        (optax.exponential_decay(1.0, 10, 0.5), True),
        (optax.piecewise_constant_schedule(1.0, {100: 0.1}), True),
        (optax.cosine_decay_schedule(1.0, 1), False),
        (optax.warmup_cosine_decay_schedule(0, 1, 0.1, 1), False),
        (lambda t: 1 - t / 20, False),
        (lambda t: t / 4, False),
        (lambda t: jnp.minimum(t, 1), False),
        (lambda t: 0.5, False),
    ],
    ids=range(11),
)
def test_which_schedules_are_in_steps(schedule, in_steps):
    assert shape_of(schedule).is_in_steps == in_steps


class NnxNorm(nnx.Module):
    def __init__(self, rngs):
        self.norm = nnx.BatchNorm(3, use_scale=False, use_bias=False, rngs=rngs)
        self.out = nnx.Linear(3, 1, rngs=rngs)

    def __call__(self, x):
        return self.out(self.norm(x + 5))

    def normed(self, x):
        return self.norm(x + 5)


class LinenNorm(nn.Module):
    def setup(self):
        self.norm, self.out = nn.BatchNorm(use_scale=False, use_bias=False), nn.Dense(1)

    __call__, normed = NnxNorm.__call__, NnxNorm.normed


@pytest.mark.parametrize("model", [LinenNorm(), NnxNorm], ids=["linen", "nnx"])
@pytest.mark.slow
def test_batch_norm_is_scored_with_the_statistics_of_the_training_rows(model):
    track = toy.track.replace(n_train=96, epochs=4)
    trained = jbench.sweep(lambda base: model, track, grid=toy.ONE, seeds=1, params=True).model()
    normed = np.asarray(trained.apply(track.data(0)[0].x, method="normed"))
    np.testing.assert_allclose(normed.mean(0), 0, atol=1e-4)
    np.testing.assert_allclose(normed.std(0), 1, atol=0.05)


def clipped_scores(idea):
    # With its usual epsilon, Adam itself can tell very small gradients from large ones.
    baseline = toy.track.baseline.replace(clip=0.5, optimizer=lambda lr: optax.adam(lr, eps=1e-20))
    track = toy.track.replace(baseline=baseline)
    return jbench.sweep(idea, track, grid={"lr": [0.03]}, seeds=2).scores


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_rescaled_loss_is_clipped_as_the_baselines_is(factor):
    def rescaled(base):
        return base.replace(loss=lambda step: factor * base.loss(step))

    np.testing.assert_allclose(clipped_scores(rescaled), clipped_scores(None), rtol=1e-3)
    own_limit = clipped_scores(lambda base: rescaled(base).replace(clip=0.05 * factor))
    np.testing.assert_allclose(own_limit, clipped_scores(lambda base: base.replace(clip=0.05)), rtol=1e-3)
    assert not np.allclose(own_limit, clipped_scores(None), rtol=1e-2)


@pytest.mark.parametrize(
    "changes",
    [
        {"loss": lambda step: 3 * step.progress * jbench.losses.mse(step)},
        {
            "transform": lambda key, batch, fitted: batch._replace(y=jnp.tile(batch.y, 3)),
            "loss": lambda step: 3 * jnp.mean((step.prediction - step.batch.y[:, :1]) ** 2),
        },
    ],
    ids=["no first gradient", "other targets"],
)
def test_the_limit_stands_where_the_two_losses_cannot_be_compared(changes):
    kept, own = (
        clipped_scores(lambda base, c=clip: base.replace(**changes, clip=c)) for clip in (0.5, 0.500001)
    )
    np.testing.assert_allclose(kept, own, rtol=1e-4)
