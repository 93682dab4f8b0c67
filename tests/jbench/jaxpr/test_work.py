"""Counting operations, also inside primitives that newer versions of JAX keep opaque."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy

import jbench
from jbench._jaxpr.traced import Traced

MATRIX = jnp.ones((64, 64))
PRODUCT = 2 * 64**3


def operations(fn, *arguments):
    return Traced(lambda given: fn(*given), given=arguments).operations(given=arguments)


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_training_a_strided_convolution_is_three_times_its_forward_pass(stride):
    layer, x = nn.Conv(16, (4, 4), stride, "VALID", use_bias=False), jnp.ones((2, 32, 32, 16))
    params = layer.init(jax.random.key(0), x)
    training = jax.value_and_grad(lambda params, x: (layer.apply(params, x) ** 2).sum(), (0, 1))
    assert operations(training, params, x) / operations(layer.apply, params, x) == pytest.approx(3, rel=0.1)


def test_a_ragged_product_counts_each_row_once():
    found = operations(jax.lax.ragged_dot, MATRIX, jnp.ones((4, 64, 64)), jnp.full(4, 16))
    assert found == pytest.approx(PRODUCT, rel=0.05)


@jax.custom_vjp
def with_own_vjp(a):
    return a @ a


with_own_vjp.defvjp(lambda a: (a @ a, None), lambda _, g: (g,))
with_own_jvp = jax.custom_jvp(lambda a: a @ a)
with_own_jvp.defjvps(lambda tangent, out, a: tangent)
HIDING = {
    "scan": (lambda a: jax.lax.scan(lambda h, _: (h @ a, None), a, length=5)[0], 5),
    "remat": (jax.checkpoint(lambda a: a @ a), 1),
    "custom_vjp": (with_own_vjp, 1),
    "custom_jvp": (with_own_jvp, 1),
    "custom_root": (
        lambda a: jax.lax.custom_root(lambda z: z - a, a, lambda f, z: z @ z @ z, lambda g, y: y),
        2,
    ),
}


@pytest.mark.parametrize("name", HIDING)
def test_work_inside_control_flow_is_counted(name):
    fn, products = HIDING[name]
    assert operations(fn, MATRIX) == pytest.approx(products * PRODUCT, rel=0.05)


def test_the_cache_sees_a_scans_length_and_direction():
    def scores(**how):
        def activation(h):
            return jax.lax.scan(lambda h, k: (jnp.tanh(k * h + 0.1), None), h, jnp.array(ks), **how)[0]

        return toy.scores(lambda base: base.swap(activation=activation), seeds=1, steps=8)[0, 0]

    ks = [1.0, 3.0]
    assert scores(reverse=False) != scores(reverse=True)


def test_work_outside_jax_is_not_counted_as_free():
    def on_host(base):
        def transform(key, batch, fitted):
            return batch._replace(x=jax.pure_callback(np.asarray, batch.x, batch.x))

        return base.replace(transform=transform)

    result = jbench.compare(on_host, toy.track, seeds=2, steps=8, **toy.FIXED)
    assert "uncounted_work" in toy.codes(result)
    assert "over " in str(result)
    with pytest.raises(jbench.InputError, match="can be counted"):
        jbench.compare(on_host, toy.track, match="work")
