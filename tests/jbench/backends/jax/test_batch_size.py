"""An arm with a batch size of its own sees the same examples."""

import jax
import numpy as np
import pytest
import toy

import jbench

FRESH = toy.track.replace(
    generate=lambda key, n, epoch=0: toy.generate(jax.random.fold_in(key, epoch), n),
    fresh_data=True,
    batch_size=10,
    steps=40,
)


def larger(base):
    return base.replace(batch_size=50)


@pytest.mark.parametrize("is_accelerator", ["", "1"])
def test_it_is_the_track_at_that_batch_size_with_as_many_epochs(is_accelerator, monkeypatch):
    monkeypatch.setenv("JBENCH_AS_ACCELERATOR", is_accelerator)
    expected = toy.scores(None, FRESH, seeds=2, batch_size=50, steps=8)
    np.testing.assert_array_equal(toy.scores(larger, FRESH, seeds=2), expected)
    by_grid = toy.scores(None, FRESH, seeds=2, grid={**toy.ONE, "batch_size": [10, 50]})
    np.testing.assert_array_equal(by_grid, [toy.scores(None, FRESH, seeds=2)[0], expected[0]])


def test_the_result_shows_it_and_claims_no_matching():
    result = jbench.compare(larger, FRESH, tuned=True, **toy.FIXED)
    baseline, idea = (toy.bench(result)[arm] for arm in ("baseline", "idea"))
    assert (baseline["work"]["n_steps"], idea["work"]["n_steps"], idea["recipe"]["batch_size"]) == (40, 8, 50)
    assert "batches of 50" in str(result)
    assert "for 8 steps with" in result.methods
    assert "same number of floating-point" not in result.methods


@pytest.mark.slow
def test_on_folds_each_seed_may_choose_its_own_batch_size():
    x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    track = jbench.Track.from_arrays(x, x[:, 0], model=jbench.models.MLP(1, 4, 1), epochs=30, batch_size=16)
    result = jbench.compare(toy.identity, track, grid={**toy.ONE, "batch_size": [14, 15, 18]})
    assert len({config["batch_size"] for config in toy.bench(result)["idea"]["per_seed_cfg"]}) > 1
    assert "outside_numbers" not in toy.codes(result)
    assert result.plot().axes


@pytest.mark.parametrize(
    ("size", "message"), [(101, "exceeds the 100 training rows"), (0.5, "batch_size must")]
)
def test_bad_sizes(size, message):
    with pytest.raises(jbench.InputError, match=message):
        jbench.check(lambda base: base.replace(batch_size=size), toy.track)
