"""Metrics against scikit-learn's, and rare classes, weights, several labels and gaps in time."""

import flax.linen as nn
import jax
import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics as sk
from toy import bench

import jbench
from jbench import Batch, InputError, Masked, Track

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
RARE = np.where(X[:, 0] + 0.5 * RNG.normal(size=600) > 2, "ill", "well")
SMALL = {"model": nn.Dense(2), "steps": 40}


def score(name, output, y):
    return float(jitted(name)(np.float32(output), y))


def jitted(name, made={}):  # noqa: B006
    metric = getattr(jbench.metrics, name)
    return made.setdefault(name, jax.jit(lambda output, y: metric.fn(lambda x: x, Batch(output, y), None)))


@settings(max_examples=20)
@given(st.integers(0, 1000), st.sampled_from([2, 3]), st.booleans())
def test_scores_of_classes_with_ties_and_weights(seed, n, is_weighted):
    rng = np.random.default_rng(seed)
    labels, weights = np.arange(60, dtype=np.int32) % n, rng.integers(1, 4 if is_weighted else 2, 60)
    logits = rng.normal(size=(6, n))[(labels + rng.integers(4, size=60)) % 6]  # six rows, often repeated
    y, chances, hot = Masked(labels, np.float32(weights)), special.softmax(logits, 1), np.eye(n)[labels]
    ranked = (labels, chances[:, 1]) if n == 2 else (hot, chances)
    expected = {
        "auroc": sk.roc_auc_score(*ranked, sample_weight=weights),
        "average_precision": sk.average_precision_score(*ranked, sample_weight=weights),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, logits.argmax(1), sample_weight=weights),
        "macro_f1": sk.f1_score(labels, logits.argmax(1), average="macro", sample_weight=weights),
        "accuracy": sk.accuracy_score(labels, logits.argmax(1), sample_weight=weights),
    }
    gaps = weights * ((logits.argmax(1) == labels) - chances.max(1))
    expected["calibration_error"] = (
        abs(np.bincount((15 * chances.max(1)).astype(int), gaps)).sum() / weights.sum()
    )
    assert {name: score(name, logits, y) for name in expected} == pytest.approx(expected, abs=1e-5)


def test_scores_of_several_labels_and_of_numbers():
    logits, labels, weights = (
        X[:, :3].round(1),
        X[:, :3] + X[:, 1:] > 0.5,
        np.float32(RNG.integers(1, 4, 600)),
    )
    assert score("auroc", logits, labels) == pytest.approx(sk.roc_auc_score(labels, logits), abs=1e-5)
    assert score("macro_f1", logits, labels) == pytest.approx(
        sk.f1_score(labels, logits > 0, average="macro")
    )
    y = Masked(np.float32(X[:, :3] + X[:, 1:]), weights)
    for name, theirs in (
        ("mae", sk.mean_absolute_error),
        ("r2", sk.r2_score),
        ("mse", sk.mean_squared_error),
    ):
        assert score(name, logits, y) == pytest.approx(
            theirs(y.target, logits, sample_weight=weights), rel=1e-5
        )


def test_a_scikit_learn_function_is_a_metric():
    track = Track.from_arrays(X, RARE, **SMALL)
    ours, theirs = (toy.scores(on=track, metric=metric, seeds=2) for metric in ("auroc", sk.roc_auc_score))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert (ours > 0.8).all()


@pytest.mark.slow
@pytest.mark.parametrize("groups", [None, np.arange(600) // 5])
def test_every_part_has_the_rare_class(groups):
    track = Track.from_arrays(X, RARE, groups=groups, positive="ill")
    counts = np.array([[part.y.sum() for part in track.data(seed)] for seed in range(8)])
    assert counts.min() >= 1
    assert np.ptp(counts[:, 2]) <= 1 + (groups is not None)


def test_a_class_too_rare_for_the_folds_is_counted_and_its_metric_is_undefined():
    with pytest.warns(UserWarning, match="'ill' has 3"):
        track = Track.from_arrays(X, np.where(np.arange(600) < 3, "ill", "well"), **SMALL)
    with pytest.raises(InputError, match=r"auroc is undefined .* did not diverge"):
        jbench.compare(toy.identity, track, metric="auroc", **toy.FIXED)


@pytest.mark.slow
def test_weights_count_in_the_loss_and_in_the_metric():
    is_heavy = np.arange(600) % 2 == 0
    y, weights = np.where(is_heavy, 1.0, 0.0), np.where(is_heavy, 9.0, 1.0)
    track = Track.from_arrays(1e-3 * X, y, weights=weights, model=nn.Dense(1), steps=200)
    result = jbench.compare(toy.identity, track, **toy.FIXED)
    assert result.model().predict(np.zeros((1, 4), np.float32))[0, 0] == pytest.approx(0.9, abs=0.02)
    assert bench(result)["idea"]["mean"] == pytest.approx(0.09, abs=0.01)


def test_several_labels_have_their_own_loss_and_no_scaling():
    track = Track.from_arrays(X, X[:, :3] > 0, model=nn.Dense(3), steps=100)
    assert (track.baseline.loss, track.scale_targets) == (jbench.losses.binary_cross_entropy, False)
    assert (toy.scores(on=track, metric="auroc", seeds=2) > 0.95).all()


def test_a_gap_separates_the_parts_in_time():
    time = np.arange(600.0)
    train, val, test = Track.from_arrays(X, time, time=time, gap=7).data(2)
    assert (val.y.min() - train.y.max() > 7, test.y.min() - val.y.max() > 7) == (True, True)


@pytest.mark.parametrize("confidence", [20, 200])
def test_a_confident_model_keeps_its_ranking(confidence):
    labels = np.arange(600, dtype=np.int32) % 3
    logits = confidence * (X[:, :3] + np.eye(3)[labels])
    # Probabilities would tie at 1, even in float64.
    log_odds = np.stack([logits[:, k] - special.logsumexp(np.delete(logits, k, 1), 1) for k in range(3)], 1)
    expected = sk.average_precision_score(np.eye(3)[labels], log_odds)
    assert score("average_precision", logits, labels) == pytest.approx(expected, abs=1e-4)


def test_a_metric_that_is_called_wrongly_gives_scikit_learns_reason():
    track = Track.from_arrays(X, np.arange(600) % 3, task="classification", model=nn.Dense(3), steps=2)
    with pytest.raises((InputError, jbench.UserCodeError), match="choose another average setting"):
        jbench.sweep(None, track, grid={"lr": [0.01]}, seeds=1, metric=sk.f1_score)
