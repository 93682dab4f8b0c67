"""Whatever a model sows reaches the loss, afresh in each step; and sharding annotations are no obstacle."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest
import toy
from flax import nnx

from jbench._models.adapter import Mode
from jbench._models.model import adapt

SUMMED = {"init_fn": lambda: 0.0, "reduce_fn": jnp.add}
X, MODE = jnp.ones((2, 3)), Mode(True, jax.random.key(0), {})


def second_call(model):
    """What it sows then, and its buffers afterwards."""
    adapter = adapt(model, MODE.key)
    params, buffers = adapter.init(X, MODE)
    for _ in range(2):
        _, buffers, sown = adapter.apply(params, buffers, MODE, X)
    return sown, buffers


class Penalised(nn.Module):
    @nn.compact
    def __call__(self, x, _=None):
        for term in (1.0, 2.0):
            self.sow("extras", "penalty", term, **SUMMED)
        return x, None


SCANNED = nn.scan(Penalised, variable_axes={"extras": 0}, length=2)


@pytest.mark.parametrize(
    ("layer", "total"),
    [(Penalised, 3), (nn.remat(Penalised), 3), (nn.jit(Penalised), 3), (SCANNED, 6)],
    ids=["plain", "remat", "jit", "scan"],
)
def test_linen_sums_are_sown_beside_state_in_one_collection(layer, total):
    class Net(nn.Module):
        @nn.compact
        def __call__(self, x):
            calls = self.variable("extras", "calls", lambda: (jnp.zeros(()),))
            calls.value = (calls.value[0] + 1,)
            return layer(name="inner")(x, None)[0]

    for _ in range(2):  # the second time, Flax may have kept a trace
        sown, buffers = second_call(Net())
        assert list(sown["extras"]) == ["inner"]
        assert jnp.sum(sown["extras"]["inner"]["penalty"]) == total
        assert buffers["extras"] == {"calls": (3,)}


class Penalty(nnx.Variable):
    pass


class Sowing(nnx.Module):
    def __init__(self, rngs):
        self.declared, self.calls = Penalty(jnp.zeros(())), Penalty(jnp.zeros(()))

    def __call__(self, x):
        for term in (1.0, 2.0):
            self.sow(Penalty, "summed", term, **SUMMED)
        self.sow("by_name", "listed", 4.0)
        self.sow(Penalty, "declared", 5.0, reduce_fn=lambda old, new: new)
        self.assigned = Penalty(6.0)
        self.calls[...] += 1
        return x


def test_nnx_variables_of_any_type_are_sown():
    sown, buffers = second_call(Sowing)
    assert sown == {"summed": 3, "listed": (4,), "declared": 5, "assigned": 6}
    assert buffers["other"] == [2, 5]


@pytest.mark.parametrize("has_mesh", [False, True])
def test_sharding_annotations_change_no_score(has_mesh):
    def idea(base, annotated=False):
        init = nnx.initializers.lecun_normal()
        init = nnx.with_partitioning(init, (None, "model")) if annotated else init
        return lambda rngs: nnx.Linear(3, 1, kernel_init=init, rngs=rngs)

    with jax.set_mesh(jax.make_mesh((1,), ("model",)) if has_mesh else None):
        plain, annotated = toy.scores(idea, seeds=1, steps=4, grid={**toy.ONE, "annotated": [False, True]})
    assert plain == annotated
