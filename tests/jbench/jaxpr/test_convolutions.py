"""Rewritten convolutions and products give what the stock ones do."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._jaxpr import convolutions, rewriting


@st.composite
def layers(draw):
    rank, groups = draw(st.integers(1, 2)), draw(st.sampled_from([1, 1, 2, 4]))

    def each(low, high):
        return tuple(draw(st.integers(low, high)) for _ in range(rank))

    spread = each(1, 2) if draw(st.booleans()) else None
    named = ["SAME", "VALID", "CIRCULAR", *["CAUSAL"] * (rank == 1)]
    uneven = list(zip(each(0, 2), each(0, 3), strict=True))
    layer = nn.Conv(
        groups * draw(st.integers(1, 2)),
        each(1, 3),
        each(1, 3),
        uneven if spread else draw(st.sampled_from([*named, uneven])),
        input_dilation=spread,
        kernel_dilation=each(1, 2),
        feature_group_count=groups,
    )
    return layer, (draw(st.integers(1, 3)), *each(5, 12), 4)


def rewritten(program, *leaves):
    return jax.make_jaxpr(lambda *given: rewriting.evaluate(program, *given, is_training=True))(*leaves)


def rewritten_and_stock(fn, *arguments):
    program = jax.make_jaxpr(fn)(*arguments)
    faster = rewritten(program, *jax.tree.leaves(arguments))
    run = jax.jit(lambda *leaves: (jax.core.eval_jaxpr(faster.jaxpr, faster.consts, *leaves), fn(*arguments)))
    ours, theirs = run(*jax.tree.leaves(arguments))
    for a, b in zip(ours, jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5 * (1 + np.abs(b).max()))
    return faster


def with_gradients(layer, shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape).astype(np.float32)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)
    params = jax.tree.map(lambda a: rng.normal(size=a.shape).astype(np.float32), shapes)

    def fn(params, x):
        y, back = jax.vjp(layer.apply, params, x)
        return y, back(jnp.sin(y))

    return rewritten_and_stock(fn, params, x)


@pytest.mark.slow
@settings(max_examples=25)
@given(layers())
def test_any_layer_and_its_gradients(case):
    assert not convolutions.has_any(with_gradients(*case))


@pytest.mark.parametrize("width", [8, 20], ids=["banded", "as patches"])
def test_narrow_and_wide_images(width):
    assert not convolutions.has_any(with_gradients(nn.Conv(3, (3, 3), (1, 2)), (2, 6, width, 2)))


def test_inside_loops_branches_and_checkpoints_and_with_channels_first():
    def convolve(w, x):
        return jax.lax.conv(x, w, (1, 1), "SAME")

    def fn(w, x):
        x = jax.lax.scan(lambda x, _: (jax.checkpoint(convolve)(w, x), None), x, length=2)[0]
        return jax.lax.cond(w.sum() > 0, jax.jit(convolve), lambda w, x: x, w, x).sum()

    w, x = (np.random.default_rng(0).random(shape, np.float32) for shape in ((2, 2, 3, 2), (1, 2, 4, 5)))
    assert not convolutions.has_any(rewritten_and_stock(jax.grad(fn), w, x))


@pytest.mark.parametrize(
    ("shape", "kernel"), [((1, 4, 4, 4, 1), (2, 2, 2)), ((1, 400, 1), (100,)), ((512, 64, 64, 16), (3, 3))]
)
def test_what_would_be_slower_or_too_large_is_left_alone(shape, kernel):
    layer, x = nn.Conv(1, kernel), jax.ShapeDtypeStruct(shape, np.float32)
    params = jax.eval_shape(layer.init, jax.random.key(0), x)
    program = jax.make_jaxpr(layer.apply)(params, x)
    leaves = jax.tree.leaves((params, x))
    assert convolutions.has_any(rewritten(program, *leaves))


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("ntf,fg->ntg", (16, 12, 16), (16, 24)),
        ("ntf,fg->ntg", (16, 12, 24), (24, 16)),
        ("nhtf,nhtg->hfg", (8, 3, 10, 12), (8, 3, 10, 14)),
        ("nhqd,nhkd->nhqk", (8, 2, 16, 12), (8, 2, 20, 12)),
        ("nqhd,nkhd->nhqk", (8, 20, 2, 12), (8, 16, 2, 12)),
        ("nhqd,nhkd->nhqk", (4, 2, 40, 12), (4, 2, 36, 12)),
    ],
)
def test_products_over_sequences_and_their_gradients(subscripts, left, right):
    def loss(a, b):
        return jnp.sin(jnp.einsum(subscripts, a, b)).sum()

    a, b = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in (left, right))
    assert "optimization_barrier" in str(rewritten_and_stock(jax.grad(loss, (0, 1)), a, b))


def test_a_users_stock_layer_is_rewritten():
    model = nn.Sequential([lambda x: x[..., None], nn.Conv(2, (2,)), lambda h: h.sum(1), nn.Dense(1)])
    with JaxBackend(toy.track.replace(baseline=jbench.Recipe(model)), cache=False) as experiment:
        arm = experiment.arm("baseline", None, metric_only=True)
        arm.prepare(arm.space.configs)
        train = arm.pipeline(arm.space.configs[0]).training.program
        assert convolutions.has_any(train.traced.jaxpr)
        assert "convolution" not in train.lower(8, 1).as_text()
