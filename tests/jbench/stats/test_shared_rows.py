"""Seeds on one finite data set."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
import toy
from scipy import stats

import jbench
from jbench._stats.paired import NO_WIN, judge
from jbench._stats.rows import SharedRows

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = X.sum(1) + 0.5 * RNG.normal(size=400)


class Column(nn.Module):
    index: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(x[:, self.index, None])


def test_further_seeds_are_averaged_within_their_fold():
    diffs = np.random.default_rng(1).normal(0.5, 1, (4, 8))
    shared = SharedRows(800, 100, list(range(8)) * 4)
    test = judge(np.full(32, 9.0), 9 + diffs.ravel(), "lower", shared=shared)
    expected = stats.ttest_1samp(diffs.mean(0), 0)
    assert (test.p_value, *test.ci95) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_folds_that_overlap_keep_the_level():
    rng, shared = np.random.default_rng(2), SharedRows(160, 60, list(range(8)))
    windows = (20 * np.arange(8)[:, None] + np.arange(60)) % 160
    drawn = [9 + rng.normal(size=160)[windows].mean(1) for _ in range(600)]
    allowing, ignoring = (
        np.mean([judge(np.full(8, 9.0), idea, "lower", shared=how).verdict != NO_WIN for idea in drawn])
        for how in (shared, None)
    )
    assert allowing < 0.07 < 0.2 < ignoring


@pytest.mark.parametrize("folds", [[0] * 8, [0, 1] * 4])
def test_too_few_folds_give_no_verdict(folds):
    test = judge(np.full(8, 2.0), 1 + np.arange(8) / 1000, "lower", shared=SharedRows(800, 100, folds))
    assert (test.verdict, test.ci95, test.is_underpowered) == (NO_WIN, None, True)


def test_a_fixed_test_set_adds_the_variance_of_its_rows(tmp_path):
    median = jbench.Metric("median", lambda predict, b, key: jnp.median(jnp.abs(predict(b.x) - b.y)))
    track = jbench.Track.from_arrays(
        X[200:],
        Y[200:],
        x_test=X[:200],
        y_test=Y[:200],
        model=Column(0),
        metrics=[jbench.metrics.mse, median],
    )
    result = jbench.compare(lambda base: Column(1), track, **toy.FIXED)
    models = [result.model(arm) for arm in ("baseline", "idea")]
    baseline, idea = ((model.predict(model.batch.x) - model.batch.y) ** 2 for model in models)
    test = result.comparison
    assert test.standard_error == pytest.approx(float(np.std(idea - baseline)) / 200**0.5, rel=0.35)
    assert test.variance_from_rows > 0.9
    assert (result.seeds_needed(0.01), result.verdict) == (None, NO_WIN)
    assert "More data would" in str(result)
    assert toy.bench(result)["secondary_metrics"][0]["comparison"]["variance_from_rows"] > 0.5
    result.save(tmp_path / "r.json")
    assert jbench.load(tmp_path / "r.json").comparison == test
    assert "mismatch" not in toy.codes(jbench.audit(tmp_path / "r.json"))


@pytest.mark.slow
def test_the_folds_that_the_test_counts_are_those_that_were_run():
    track = jbench.Track.from_arrays(np.c_[X, np.arange(400)], Y, model=Column(0))
    result = jbench.compare(lambda base: Column(1), track, seeds=[*range(8), 11], **toy.FIXED)
    tested = {seed: set(result.model(seed=seed).batch.x[:, 2].tolist()) for seed in (*range(8), 11)}
    assert result.comparison.shared_rows == SharedRows(400, 50, [*range(8), 3])
    assert (len(set.union(*tested.values())), tested[11]) == (400, tested[3])
    train, val, test = (set(part.x[:, 2].tolist()) for part in track.data(11))
    assert (test, len(train | val | test), len(train) + len(val)) == (tested[3], 400, 350)
    assert "8 folds of 50 rows" in str(result)
