"""Stages before training, and frozen weights."""

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import toy
from flax import nnx
from toy import bench, codes

import jbench
from jbench import InputError, Pretraining

SHORT = {"steps": 6, **toy.FIXED}


def warm_start(base, extra_work=False):
    stage = Pretraining(base, steps=80, lr=0.03, extra_work=extra_work)
    return base.replace(pretraining=[stage], init=lambda key, params, train: stage.params)


def test_a_stage_is_the_run_that_it_describes():
    def still(base):
        return warm_start(base).replace(schedule=lambda progress: 0.0)

    np.testing.assert_allclose(toy.scores(still, steps=1), toy.scores(), rtol=1e-5)


def test_its_work_is_shown_and_is_hidden_unless_it_is_shared_or_declared():
    alone = jbench.compare(warm_start, toy.track, **SHORT)
    assert (alone.verdict, alone.trusted) == ("idea better (significant)", False)
    assert "hidden_work" in codes(alone)
    declared = jbench.compare(lambda base: warm_start(base, True), toy.track, **SHORT)
    assert "after pretraining (80 steps on the seed's training rows" in declared.methods
    shared = jbench.compare(
        lambda base: toy.penalty(warm_start(base)), toy.track, baseline=warm_start, **SHORT
    )
    assert "hidden_work" not in codes(declared) | codes(shared)


def test_a_stage_trains_once_a_seed_for_all_rates_and_arms():
    def distilled(base):
        teacher = Pretraining(base.swap(width=32))

        def loss(step):
            return jnp.mean((step.prediction - teacher.predict(step.batch.x)) ** 2)

        return base.replace(loss=loss, pretraining=[teacher])

    found = jbench.sweep(distilled, toy.track, seeds=2, cache=False)
    assert found.timings["runs_trained"] == 2 * 3 + 2
    assert (found.scores < toy.CONSTANT / 3).all()


def test_a_stage_must_be_listed():
    def forgetful(base):
        stage = Pretraining(base)
        return base.replace(init=lambda key, params, train: stage.params)

    with pytest.raises(InputError, match=r"pretraining=\["):
        jbench.check(forgetful, toy.track)


MODELS = {
    "linen": (nn.Sequential([nn.Dense(8), nn.relu, nn.Dense(1)]), "layers_2"),
    "nnx": (
        lambda rngs: nnx.Sequential(nnx.Linear(3, 8, rngs=rngs), nnx.relu, nnx.Linear(8, 1, rngs=rngs)),
        "2",
    ),
    "equinox": (jbench.Model.from_equinox(lambda key: eqx.nn.MLP(3, 1, 8, 1, key=key)), "1"),
}


@pytest.mark.slow
@pytest.mark.parametrize("library", MODELS)
def test_frozen_weights_stay_exactly_still(library):
    model, head = MODELS[library]

    def probed(base, rate=1.0):
        return base.replace(
            model=model, trainable=lambda path: head in path, weight_decay=0.5, schedule=lambda t: rate
        )

    result = jbench.compare(probed, toy.track, baseline=lambda base: probed(base, 0.0), seeds=1, **SHORT)
    start, end = (jax.tree.leaves(result.model(arm).params) for arm in ("baseline", "idea"))
    assert sum(int((a != b).sum()) for a, b in zip(start, end, strict=True)) == 9
    assert (bench(result)["idea"]["n_trainable"], bench(result)["idea"]["n_params"]) == (9, 41)
    assert "updating 9 of 41 parameters" in result.methods


def test_weights_that_all_seeds_share_are_not_written_to_the_cache(empty_cache):
    backbone = np.random.default_rng(0).normal(size=(3, 200_000)).astype(np.float32)
    model = jbench.Model(
        lambda key, x: {"backbone": backbone, "head": jnp.zeros((16, 1))},
        lambda params, x, key: jax.nn.relu(x @ params["backbone"][:, :16]) @ params["head"],
    )
    scores = toy.scores(lambda base: base.replace(model=model, trainable=lambda path: path == ("head",)))
    assert (scores < toy.CONSTANT / 3).all()
    assert sum(file.stat().st_size for file in empty_cache.rglob("*.run")) < backbone.nbytes / 2


def test_freezing_everything_is_refused():
    with pytest.raises(InputError, match="true for no parameter"):
        jbench.check(lambda base: base.replace(trainable=lambda path: False), toy.track)
