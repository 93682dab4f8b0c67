"""Training methods that are not one optax update of one Flax model."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from flax import nnx
from jax.flatten_util import ravel_pytree
from toy import learns, scores

import jbench
from jbench import Check, Learner, Model
from jbench._models.adapter import Mode
from jbench._models.linen import Linen


def mean_teacher(base, rate=0.2):
    def loss(step):
        teacher = step.replace(params=step.state).prediction
        return base.loss(step) + 0.1 * jnp.mean((step.prediction - teacher) ** 2)

    return base.replace(
        loss=loss,
        state=lambda key, params: params,
        update_state=lambda step: optax.incremental_update(step.params, step.state, rate),
        scored_params=lambda params, teacher: teacher,
    )


def test_a_mean_teacher_learns_and_its_teacher_is_scored():
    found = jbench.sweep(mean_teacher, toy.track, grid={**toy.ONE, "rate": [0.2, 1.0, 0.0]}, params=True)
    averaged, copied, untrained = found.scores
    assert (averaged < toy.CONSTANT / 3).all() and (untrained > toy.CONSTANT / 2).all()
    # At rate 1 the teacher is the student after its update, so nothing pulls and the baseline is scored.
    np.testing.assert_allclose(copied, scores()[0], rtol=1e-3)
    jax.tree.map(np.testing.assert_array_equal, found.model().state, found.model().params)


def evolution(base, sigma=0.05):
    def init(key, train):
        return {"params": base.model.init(key, train.x[:2]), "best": jnp.inf}

    def step(state, batch, key, lr):
        flat, unravel = ravel_pytree(state["params"])
        noise = jax.random.uniform(key, (32, flat.size), minval=-1.7, maxval=1.7)
        error = jax.vmap(lambda w: jnp.mean((base.model.apply(unravel(w), batch.x) - batch.y) ** 2))
        up, down = error(flat + sigma * noise), error(flat - sigma * noise)
        state["params"] = unravel(flat - 3 * lr * (up - down) @ noise / (64 * sigma))
        return state, up.mean()

    return Learner(
        init,
        step,
        lambda state, x: base.model.apply(state["params"], x),
        checks=[Check("norm", lambda t: optax.tree.norm(t.params), vs_baseline="lower")],
    )


@pytest.mark.slow
def test_evolution_strategies_are_tuned_checked_cached_and_reported(tmp_path):
    options = {"grid": {**toy.ONE, "sigma": [0.05, 30.0]}, "baseline_grid": toy.ONE}
    result = jbench.compare(evolution, toy.track, **options)
    idea = toy.bench(result)["idea"]
    assert idea["mean"] < toy.CONSTANT / 3
    assert (idea["best_cfg"]["sigma"], idea["n_params"], idea["model"]) == (0.05, 81, "Learner")
    [check] = toy.bench(result)["mechanism_signature"]["checks"]
    model = result.model("idea", seed=2)
    assert check["per_seed"][2] == pytest.approx(float(optax.tree.norm(model.state["params"])), rel=1e-5)
    assert np.mean((model.predict(model.batch.x) - model.batch.y) ** 2) == pytest.approx(
        idea["per_seed"][2], rel=1e-4
    )
    again = jbench.compare(evolution, toy.track, **options)
    assert (again.comparison, toy.bench(again)["timings"]["idea"]["runs_trained"]) == (result.comparison, 0)
    result.save(tmp_path / "r.json")
    assert "mismatch" not in toy.codes(jbench.audit(tmp_path / "r.json"))


def test_two_players():
    """A predictor against a critic that looks for a function of x that its errors correlate with."""

    def idea(base):
        def payoff(predictor, critic, batch):
            bet = jnp.hstack([batch.x, jnp.abs(batch.x), batch.x[:, :1] ** 0]) @ critic
            return jnp.mean(bet * (base.model.apply(predictor, batch.x) - batch.y) - bet**2 / 4)

        def step(state, batch, key, lr):
            predictor, critic = state
            critic += jax.grad(payoff, 1)(predictor, critic, batch)
            value, grads = jax.value_and_grad(payoff)(predictor, critic, batch)
            return (optax.tree.add_scale(predictor, -3 * lr, grads), critic), value

        return Learner(
            lambda key, train: (base.model.init(key, train.x[:2]), jnp.zeros((7, 1))),
            step,
            base.model.apply,
            finish=lambda state, train: state[0],
        )

    learns(idea, epochs=40)


def test_a_learner_is_paired_with_a_recipe_and_gets_its_schedule():
    def by_hand(base):
        def step(params, batch, key, lr):
            loss, grads = jax.value_and_grad(
                lambda p: jnp.mean((base.model.apply(p, batch.x) - batch.y) ** 2)
            )(params)
            return optax.tree.add_scale(params, -lr, grads), loss

        return Learner(lambda key, train: base.model.init(key, train.x[:2]), step, base.model.apply)

    track = toy.track.replace(
        baseline=toy.track.baseline.replace(optimizer=optax.sgd, schedule=lambda t: 1 - t)
    )
    np.testing.assert_allclose(scores(by_hand, track), scores(None, track), rtol=1e-4)


def test_a_plain_model():
    def apply(w, x, key, train):
        return jnp.hstack([x, jnp.abs(x)]) @ w + train * jax.random.uniform(key, minval=-0.1, maxval=0.1)

    learns(lambda base: Model(lambda key, x: jnp.zeros((2 * x.shape[1], 1)), apply))


class Normed(eqx.Module):
    layers: eqx.nn.Sequential

    def __init__(self, key):
        first, last = jax.random.split(key)
        norm, relu = eqx.nn.BatchNorm(16, "batch", mode="batch", momentum=0.8), eqx.nn.Lambda(jax.nn.relu)
        self.layers = eqx.nn.Sequential(
            [eqx.nn.Linear(3, 16, key=first), norm, relu, eqx.nn.Dropout(0.1), eqx.nn.Linear(16, 1, key=last)]
        )

    def __call__(self, x, state, *, key):
        return self.layers(x + 5, state, key=key)


@pytest.mark.parametrize(
    "make",
    [lambda key: eqx.nn.MLP(3, 1, 16, 1, key=key), eqx.nn.make_with_state(Normed)],
    ids=["mlp", "batch norm and dropout"],
)
@pytest.mark.slow
def test_an_equinox_model(make):
    model = Model.from_equinox(make)
    found = jbench.sweep(lambda base: model, toy.track, grid={"lr": [0.01]}, seeds=2, epochs=40, params=True)
    assert (found.scores < toy.CONSTANT / 3).all()
    trained = found.model(seed=1)
    whole = trained.predict(trained.batch.x)
    np.testing.assert_allclose(trained.predict(trained.batch.x[5:6]), whole[5:6], atol=1e-4)
    assert np.mean((whole - trained.batch.y) ** 2) == pytest.approx(found.scores[0, 1], rel=1e-3)


class Stopped(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1, name="Dense_1")(jax.lax.stop_gradient(nn.Dense(16, name="Dense_0")(x)))


def masked_row(lr):
    def hold(updates, params):
        first = updates["Dense_0"]
        return {**updates, "Dense_0": {**first, "kernel": first["kernel"].at[0].set(0)}}

    return optax.chain(optax.adam(lr), optax.stateless(hold))


@pytest.mark.parametrize(
    "change",
    [
        {
            "optimizer": lambda lr: optax.selective_transform(
                optax.adam(lr), freeze_mask={"Dense_0": True, "Dense_1": False}
            )
        },
        {"optimizer": masked_row},
        {"model": Stopped()},
    ],
    ids=["a layer", "one row", "stop_gradient"],
)
@pytest.mark.slow
def test_weight_decay_leaves_what_is_frozen(change):
    grid = {"lr": [0.03], "weight_decay": [0.0, 3.0]}
    found = jbench.sweep(lambda base: base.replace(**change), toy.track, grid=grid, seeds=1, params=True)
    [plain], [decayed] = found.params
    np.testing.assert_array_equal(decayed["Dense_0"]["kernel"][0], plain["Dense_0"]["kernel"][0])
    assert optax.tree.norm(decayed["Dense_1"]) < 0.9 * optax.tree.norm(plain["Dense_1"])


def test_nnx_layers_built_frozen_stay_frozen():
    class Net(nnx.Module):
        def __init__(self, frozen, rngs):
            options = {"use_scale": False, "use_bias": False, "epsilon": 0.0, "momentum": 0.5}
            self.norm = nnx.BatchNorm(3, use_running_average=True, rngs=rngs, **options)
            self.drop = nnx.Dropout(0.5, deterministic=True, rngs=rngs)
            self.out, self.frozen = nnx.Linear(3, 1, kernel_init=nn.initializers.zeros, rngs=rngs), frozen

        def __call__(self, x):
            return self.out(self.drop(self.norm(x + 3)) if self.frozen else x + 3)

    found = scores(
        lambda base, on: lambda rngs: Net(on, rngs), grid={**toy.ONE, "on": [True, False]}, seeds=2
    )
    np.testing.assert_allclose(*found, rtol=1e-4)


def test_linen_rng_streams_get_keys_of_their_own():
    class Draw(nn.Module):
        def __call__(self, carry, _):
            return carry, [jax.random.key_data(self.make_rng(name)) for name in ("dropout", "noise", "mask")]

    class Looped(nn.Module):
        @nn.compact
        def __call__(self, x):
            split = {"params": False, "dropout": True, "noise": True, "mask": True}
            return nn.scan(Draw, split_rngs=split, length=2)()(x, None)[1]

    net, mode = Linen(Looped()), Mode(True, jax.random.key(0), {})
    drawn = np.reshape(net.apply(*net.init(0.0, mode), mode, 0.0)[0], (6, 2))
    assert len(np.unique(drawn, axis=0)) == 6


def test_transform_may_hand_a_value_to_the_loss_of_its_step():
    def transform(key, batch, fitted):
        fitted["weight"] = 2.0
        return batch

    def idea(base):
        return base.replace(
            transform=transform, loss=lambda step: base.loss(step) * step.fitted["weight"] / 2
        )

    np.testing.assert_allclose(scores(idea), scores(), rtol=1e-3)


SCALE = np.ones(1, np.float32)


def test_a_result_keeps_the_model_it_scored():
    chosen = {"activation": nn.tanh}

    def generate(key, n):
        return jax.tree.map(lambda a: a * SCALE[None], toy.generate(key, n))

    def idea(base):
        activation = chosen["activation"]
        return base.swap(activation=lambda h: activation(h * SCALE[None]))

    result = jbench.compare(idea, toy.track.replace(generate=generate), seeds=1, **toy.FIXED)
    scored, before = toy.bench(result)["idea"]["mean"], result.model()
    expected = before.predict(before.batch.x)
    chosen["activation"] = nn.relu
    np.testing.assert_allclose(result.model().apply(before.batch.x[:3]), expected[:3], atol=1e-5)
    SCALE[0] = 3
    try:
        model = result.model()
        assert np.mean((model.predict(model.batch.x) - model.batch.y) ** 2) == pytest.approx(scored, rel=1e-4)
        with pytest.raises(jbench.InputError, match="has changed since it was scored"):
            model.predict(model.batch.x[:3])
    finally:
        SCALE[0] = 1
