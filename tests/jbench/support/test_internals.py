"""One test for each reach into a private part of another library."""

import re
from pathlib import Path

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.extend.core import Primitive

import jbench
from jbench._jaxpr.walk import equations
from jbench._support import internals


def test_jaxs_own_primitives_are_told_from_others():
    traced = jax.make_jaxpr(lambda key: jnp.linalg.eigh(jax.random.normal(key, (2, 2))))(jax.random.key(0))
    assert all(internals.is_jax_primitive(eqn.primitive) for eqn in equations(traced))
    assert not internals.is_jax_primitive(Primitive("add"))


def test_jaxs_settings_are_told_apart():
    def generator(impl):
        traced = jax.make_jaxpr(lambda: jax.random.key(0, impl=impl))()
        [value] = [eqn.params["impl"] for eqn in equations(traced) if "impl" in eqn.params]
        return internals.jax_setting(value)

    meshes = [jax.sharding.AbstractMesh((size,), ("runs",)) for size in (1, 2)]
    found = [generator("threefry2x32"), generator("rbg"), *map(internals.jax_setting, meshes)]
    assert len(set(found) - {None}) == 4
    assert internals.jax_setting(lambda: None) is None


def test_a_loop_inside_a_checkpoint_is_shown():
    traced = jax.make_jaxpr(jax.checkpoint(lambda x: jax.lax.scan(lambda c, _: (c * c, None), x, length=3)))(
        1.0
    )
    assert "scan" in {eqn.primitive.name for eqn in equations(internals.with_control_flow_shown(traced))}


def test_lookahead_is_recognised():
    assert internals.is_lookahead(optax.lookahead(optax.sgd(0.1), 2, 0.5))
    assert not internals.is_lookahead(optax.sgd(0.1))


def test_a_frozen_equinox_layer_takes_a_field():
    layer = eqx.nn.Dropout(0.5)
    internals.set_field(layer, "p", 0.0)
    assert layer(jnp.ones(8), key=jax.random.key(0)).tolist() == [1] * 8


def test_a_linen_layer_has_other_fields_for_one_block():
    layer = nn.Dropout(0.5, deterministic=False).bind({}, rngs={"dropout": jax.random.key(0)})
    with internals.with_fields(layer, deterministic=True):
        assert layer(jnp.ones(32)).min() == 1
    assert layer(jnp.ones(32)).min() == 0


def test_a_bound_linen_layer_names_its_streams():
    unbound, streams = nn.Dropout(0.5, deterministic=False, rng_collection="noise"), []
    for layer in (unbound, bound := unbound.bind({}, rngs={"noise": jax.random.key(0)})):
        internals.watch_streams(layer, streams.append)
    bound(jnp.ones(2))
    assert streams == ["noise"]
    assert "make_rng" not in vars(unbound)


def test_no_other_file_names_a_private_module():
    files = Path(jbench.__file__).parent.rglob("*.py")
    assert [file.name for file in files if re.search(r"\._src\b", file.read_text())] == ["internals.py"]
