"""Ideas written the ways researchers write them."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from flax import nnx
from optax import contrib
from toy import CONSTANT, learns

import jbench
from jbench._models.adapter import Mode
from jbench._models.linen import Linen


class LinenNormed(nn.Module):
    rate: float = 0.2

    @nn.compact
    def __call__(self, x, train):
        h = nn.BatchNorm(use_running_average=not train, momentum=0.8)(nn.Dense(16)(x + 5))
        return nn.Dense(1)(nn.Dropout(self.rate, deterministic=not train)(nn.relu(h)))


class NnxNormed(nnx.Module):
    def __init__(self, rngs, rate=0.2):
        self.first, self.last = nnx.Linear(3, 16, rngs=rngs), nnx.Linear(16, 1, rngs=rngs)
        self.norm, self.drop = nnx.BatchNorm(16, momentum=0.8, rngs=rngs), nnx.Dropout(rate, rngs=rngs)

    def __call__(self, x):
        return self.last(self.drop(nnx.relu(self.norm(self.first(x + 5)))))


def unflagged(rate):
    """No mode is passed, and dropout is hard-wired on."""
    layers = [
        nn.Dense(16),
        nn.BatchNorm(momentum=0.8),
        nn.relu,
        nn.Dropout(rate, deterministic=False),
        nn.Dense(1),
    ]
    return nn.Sequential([lambda x: x + 5, *layers])


@pytest.mark.parametrize(
    "make",
    [LinenNormed, lambda rate: lambda rngs: NnxNormed(rngs, rate), unflagged],
    ids=["linen", "nnx", "unflagged"],
)
@pytest.mark.slow
def test_batch_norm_and_dropout(make):
    def idea(base, rate=0.2):
        return make(rate)

    grid = {"lr": [0.01], "rate": [0.0, 0.2]}
    found = jbench.sweep(idea, toy.track, grid=grid, seeds=2, params=True, curves=True, epochs=40)
    assert (found.scores < CONSTANT / 2).all()  # impossible without running statistics, given the offset
    assert (
        found.curves[1, :, -10:].mean(-1) > 1.2 * found.curves[0, :, -10:].mean(-1)
    ).all()  # dropout was on
    model = found.model(1, seed=1)
    whole = model.predict(model.batch.x)
    np.testing.assert_allclose(model.predict(model.batch.x[5:6]), whole[5:6], atol=1e-4)  # and is off now
    assert np.mean((whole - model.batch.y) ** 2) == pytest.approx(found.scores[1, 1], rel=1e-3)
    assert sum(leaf.size for leaf in jax.tree.leaves(model.params)) == 81 + 32


@pytest.mark.slow
def test_nnx_in_a_comparison_with_a_float_attribute_and_fresh_dropout_masks():
    class Scaled(nnx.Module):
        def __init__(self, scale, *, rngs):
            self.scale, self.linear = scale, nnx.Linear(3, 1, rngs=rngs)
            self.drop = nnx.Dropout(0.5, rngs=rngs)

        def __call__(self, x):
            return self.linear(x) * self.scale, self.drop(jnp.ones(64)).mean()

    def idea(base, scale=1.0):
        return base.replace(model=functools.partial(Scaled, scale), loss=lambda s: s.aux + 0 * base.loss(s))

    result = jbench.compare(idea, toy.track, grid={"lr": [0.03], "scale": [0.0, 9.0]}, baseline_grid=toy.ONE)
    idea_report = toy.bench(result)["idea"]
    assert (idea_report["n_params"], idea_report["best_cfg"]["scale"]) == (4, 0.0)
    assert len(set(idea_report["curve"]["median"])) > 5


OPTIMIZERS = {
    "adamw": lambda lr: optax.adamw(lr, weight_decay=0.01),
    "lion": lambda lr: optax.lion(lr / 3),
    "adafactor": lambda lr: optax.adafactor(lr * 3),
    "muon": contrib.muon,
    "lookahead": lambda lr: optax.lookahead(optax.adam(lr), 5, 0.8),
    "sophia, needs obj_fn": lambda lr: contrib.sophia(lr / 3),
    "clipped": lambda lr: optax.chain(optax.clip_by_global_norm(0.1), optax.adam(lr)),
    "sam": lambda lr: contrib.sam(
        optax.adam(lr), optax.chain(contrib.normalize(), optax.sgd(0.01)), opaque_mode=True
    ),
    "sam, alternating": lambda lr: contrib.sam(
        optax.adam(lr), optax.chain(contrib.normalize(), optax.sgd(0.01))
    ),
    "polyak, needs the value": lambda lr: optax.polyak_sgd(10 * lr),
    "momo, needs the value": contrib.momo_adam,
    "lbfgs, needs value_fn": lambda lr: optax.lbfgs(),
    "noisy, holds a key": lambda lr: optax.chain(
        optax.add_noise(1e-5, 0.5, key=jax.random.key(0)), optax.adam(lr)
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(name):
    learns(lambda base: base.replace(optimizer=OPTIMIZERS[name]))


def test_schedule_free():
    def idea(base):
        return base.replace(
            optimizer=contrib.schedule_free_adamw,
            eval_params=lambda params, state: contrib.schedule_free_eval_params(state, params),
        )

    learns(idea, grid={"lr": [0.1]})


def test_weight_averaging_scores_the_average():
    average = optax.GradientTransformation(
        lambda params: params,
        lambda updates, mean, params: (updates, optax.incremental_update(params, mean, 0.2)),
    )
    learns(
        lambda base: base.replace(
            optimizer=lambda lr: optax.chain(base.optimizer(lr), average),
            eval_params=lambda params, state: state[1],
        )
    )


class WithAux(nn.Module):
    sow_it: bool

    @nn.compact
    def __call__(self, x):
        h = nn.relu(nn.Dense(16)(x))
        self.sow("losses", "activity", h.mean())
        return nn.Dense(1)(h) if self.sow_it else (nn.Dense(1)(h), h.mean())


def test_auxiliary_outputs_returned_or_sown():
    def idea(base, sow_it, weight=0.1):
        def loss(step):
            return base.loss(step) + weight * (step.aux["losses"]["activity"][0] if sow_it else step.aux)

        return base.replace(model=WithAux(sow_it), loss=loss)

    grid = [
        {"lr": 0.03, "sow_it": sow_it, "weight": weight}
        for sow_it, weight in ((True, 0.1), (False, 0.1), (False, 0.0))
    ]
    sown, returned, unused = learns(idea, grid=grid)
    np.testing.assert_allclose(sown, returned, rtol=1e-3)
    assert not np.allclose(returned, unused)


class Centred(nn.Module):
    @nn.compact
    def __call__(self, x, fitted):
        return x @ fitted["weights"] + nn.Dense(1, kernel_init=nn.initializers.zeros)(jnp.abs(x))


def input_gradient(base):
    def loss(step):
        slopes = jax.grad(lambda x: step.predict(x).sum())(step.batch.x)
        return base.loss(step) + 0.01 * jnp.mean(slopes**2)

    return base.replace(loss=loss)


def mixup(base):
    def transform(key, batch, fitted):
        weight = jax.random.uniform(key, minval=0.8)
        return jax.tree.map(lambda a: weight * a + (1 - weight) * a[::-1], batch)

    return base.replace(transform=transform)


def noisy_copy(base):
    def loss(step):
        noisy = step.batch.x + 0.05 * jax.random.normal(step.key, step.batch.x.shape)
        return base.loss(step.replace(batch=step.batch._replace(x=noisy)))

    return base.replace(loss=loss)


IDEAS = {
    "initialiser": lambda base: base.replace(init=lambda key, params, train: optax.tree.scale(0.5, params)),
    "warm-up and cosine": lambda base: base.replace(
        schedule=optax.warmup_cosine_decay_schedule(0, 1, 0.1, 1)
    ),
    "fitted": lambda base: base.replace(
        model=Centred(),
        prepare=lambda key, train: {"weights": jnp.linalg.lstsq(*train)[0] * jnp.array([[0], [1], [0]])},
    ),
    "input gradient": input_gradient,
    "mixup": mixup,
    "augmentation": noisy_copy,
    "composed": lambda base: mixup(toy.penalty(base)),
    "partial": functools.partial(toy.penalty, strength=2e-3),
    "bare module": lambda base: jbench.models.MLP(base.n_outputs, width=base.spec.x.shape[0] * 4),
}


@pytest.mark.parametrize("name", IDEAS)
def test_ideas(name):
    learns(IDEAS[name])


def test_complex_parameters_descend():
    class Imaginary(nn.Module):
        @nn.compact
        def __call__(self, x):
            return (
                jnp.hstack([x, jnp.abs(x)])
                @ self.param("w", nn.initializers.zeros, (6, 1), jnp.complex64).imag
            )

    learns(lambda base: Imaginary())


def test_attention_dropout_is_off_when_scoring():
    attention = nn.MultiHeadDotProductAttention(1, qkv_features=4, dropout_rate=0.5, deterministic=False)
    net, x = Linen(nn.Sequential([attention])), jax.random.normal(jax.random.key(0), (2, 5, 4))
    variables = net.init(x, Mode(True, jax.random.key(0), {}))
    for train in (True, False):
        first, second = (net.apply(*variables, Mode(train, jax.random.key(i), {}), x)[0] for i in (1, 2))
        assert np.array_equal(first, second) != train


@pytest.mark.slow
def test_integer_string_and_tuple_hyperparameters():
    def idea(base, depth=1, activation="relu", betas=(0.9, 0.999)):
        recipe = base.swap(depth=depth, activation=getattr(nn, activation))
        return recipe.replace(optimizer=lambda lr: optax.adam(lr, *betas))

    grid = [
        {"lr": 0.03, **change} for change in ({"depth": 2}, {"activation": "gelu"}, {"betas": (0.5, 0.9)})
    ]
    assert len(set(learns(idea, grid=grid)[:, 0])) == 3


def test_dict_inputs_with_integer_tokens():
    class Lookup(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Embed(4, 1)(x["token"]) + nn.Dense(1)(x["value"])

    def generate(key, n):
        x, _ = toy.generate(key, n)
        token = (2 * x[:, 0] + 2).astype(int)
        return {"token": token, "value": x[:, 1:]}, (token % 2)[:, None] + x[:, 1:2]

    learns(None, toy.track.replace(generate=generate, baseline=Lookup()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "idea",
    [
        lambda base: base.replace(grid={"lr": [0.1]}),
        lambda base: base.replace(grid={"weight_decay": [0.0, 0.01]}),
        lambda base: base.replace(optimizer=lambda lr: optax.adam(17 * lr)),
        lambda base, weight_decay=0.01: base.replace(
            optimizer=lambda lr: optax.adamw(lr, weight_decay=weight_decay)
        ),
    ],
    ids=["lr", "decay", "scaled lr", "adamw"],
)
def test_tuning_absorbs_a_different_lr_or_weight_decay(idea):
    assert jbench.compare(idea, toy.track.replace(lrs=(0.003, 0.01, 0.03))).verdict == "no significant win"


@pytest.mark.slow
def test_gru_is_flaxs_gru():
    x = jax.random.normal(jax.random.key(0), (4, 11, 3))
    ours, flaxs = jbench.models.Recurrent(2, width=5), jbench.models.Recurrent(2, width=5, cell=nn.GRUCell)
    params = jax.tree.map(lambda p: p + 0.1, ours.init(jax.random.key(1), x))["params"]
    cell, gates = params["GRU_0"], {}
    for i, gate in enumerate("rzn"):
        part = slice(5 * i, 5 * i + 5)
        gates[f"i{gate}"] = {"kernel": cell["kernel"][:, part], "bias": cell["bias"][part]}
        gates[f"h{gate}"] = {"kernel": cell["recurrent_kernel"][:, part]}
    gates["hn"]["bias"] = cell["recurrent_bias"]
    expected = flaxs.apply({"params": {"GRUCell_0": gates, "Dense_0": params["Dense_0"]}}, x)
    np.testing.assert_allclose(ours.apply({"params": params}, x), expected, atol=1e-5)
    stepped = nn.RNN(jbench.models.GRU(5)).apply({"params": {"cell": cell}}, x)[:, -1]
    np.testing.assert_allclose(nn.Dense(2).apply({"params": params["Dense_0"]}, stepped), expected, atol=1e-5)


def test_patch_convolution_is_a_convolution():
    x = jax.random.normal(jax.random.key(0), (2, 5, 6, 3))
    params = nn.Conv(4, (3, 3)).init(jax.random.key(1), x)["params"]
    dense = {"params": {"Dense_0": {**params, "kernel": params["kernel"].reshape(-1, 4)}}}
    np.testing.assert_allclose(
        jbench.models.PatchConv(4).apply(dense, x), nn.Conv(4, (3, 3)).apply({"params": params}, x), atol=1e-5
    )
