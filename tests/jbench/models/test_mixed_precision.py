"""`dtype="bfloat16"`: which products are narrowed, and what stays in float32."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy
from flax import nnx

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._jaxpr.mixed_precision import in_dtype
from jbench._jaxpr.walk import equations


def types_of_products(jaxpr):
    products = [eqn for eqn in equations(jaxpr) if eqn.primitive.name.startswith(("dot", "conv_general"))]
    return {atom.aval.dtype.name for eqn in products for atom in eqn.invars}


class Recurrent(nn.Module):
    """Its first state and its positions are float32."""

    @nn.compact
    def __call__(self, x):
        h = nn.remat(nn.Conv)(4, (2,))(x[..., None] + np.linspace(0, 1, 3, dtype=np.float32)[None, :, None])
        return nn.Dense(1)(nn.RNN(nn.SimpleCell(4))(h)[:, -1])


MODELS = {
    "linen": Recurrent(),
    "nnx": lambda rngs: nnx.Sequential(
        nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.relu, nnx.Linear(4, 1, rngs=rngs)
    ),
    "equinox": jbench.Model.from_equinox(lambda key: eqx.nn.MLP(3, 1, 4, 1, key=key)),
    "plain": jbench.Model(lambda key, x: jnp.zeros((3, 1)), lambda w, x: x @ w),
}


@pytest.mark.parametrize("name", MODELS)
def test_products_are_narrow_and_the_weights_the_loss_and_the_optimizer_are_not(name):
    with JaxBackend(toy.track, cache=False) as backend:
        arm = backend.arm("idea", lambda base: base.replace(model=MODELS[name], dtype="bfloat16"), None, True)
        arm.prepare(arm.space.configs)
        traces = arm.pipeline(arm.space.configs[0]).traces
    assert types_of_products(traces.step.jaxpr) == types_of_products(traces.score.jaxpr) == {"bfloat16"}
    kept = jax.tree.leaves((traces.step.out, traces.predict.out))
    assert {leaf.dtype.name for leaf in kept} == {"float32", "int32"}


def test_a_product_is_really_rounded_unless_it_asks_for_the_highest_precision():
    def square(x, precision):
        return in_dtype("bfloat16", lambda: jnp.matmul(x, x, precision=precision))

    x = jnp.full((1, 1), 1 + 2**-10)
    assert jax.jit(square, static_argnums=1)(x, None) == 1
    assert jax.jit(square, static_argnums=1)(x, "highest") == x * x


def test_a_tracks_baseline_passes_it_on_and_the_result_shows_it():
    track = toy.track.replace(baseline=toy.track.baseline.replace(dtype=jnp.bfloat16), steps=8)
    result = jbench.compare(
        lambda base: base.replace(dtype="float32"), track, seeds=2, tuned=True, **toy.FIXED
    )
    baseline, idea = (toy.bench(result)[arm] for arm in ("baseline", "idea"))
    assert (baseline["recipe"]["dtype"], idea["recipe"]["dtype"]) == ("bfloat16", "float32")
    assert str(result).count("mixed precision in bfloat16") == 1
    assert 1e-5 < abs(baseline["full"]["mean"] / idea["mean"] - 1) < 0.05
    model = result.model("baseline")
    score = np.mean((model.predict(model.batch.x) - model.batch.y) ** 2)
    assert score == pytest.approx(baseline["full"]["per_seed"][0], rel=1e-3)


@pytest.mark.parametrize(
    ("dtype", "message"), [("float16", "gradients would vanish"), ("bf16", "Did you mean")]
)
def test_other_types_are_refused(dtype, message):
    with pytest.raises(jbench.InputError, match=message):
        toy.track.baseline.replace(dtype=dtype)
