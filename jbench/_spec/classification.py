"""Scores of a classifier, as scikit-learn defines them, with ties and weights. An undefined one is NaN."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jbench._data.batch import unmasked, weights_of
from jbench._spec import losses

_BINS = 15


class OneVsRest(NamedTuple):
    """Each class or label as a question of yes or no. The arrays are classes × rows."""

    log_odds: jax.Array
    is_true: jax.Array
    is_predicted: jax.Array
    weights: jax.Array
    is_exclusive: bool

    @staticmethod
    def of(logits: jax.Array, y: Any) -> "OneVsRest":
        labels, n = unmasked(y)[0], logits.shape[-1]
        is_exclusive = labels.dtype != bool or labels.shape != logits.shape
        parts = [logits, labels, logits > 0]
        if is_exclusive:
            losses.check_labels(logits, labels)
            parts[0] = logits - logits[..., ::-1] if n == 2 else _log_odds(logits)
            parts[1:] = (jax.nn.one_hot(classes, n, dtype=bool) for classes in (labels, logits.argmax(-1)))
        log_odds, is_true, is_predicted, weights = (
            a.reshape(-1, n).T for a in (*parts, weights_of(y, logits.shape))
        )
        return OneVsRest(log_odds, is_true, is_predicted, weights, is_exclusive)

    def total(self, where: jax.Array) -> jax.Array:
        return (self.weights * where).sum(1)

    def macro(self, score: Callable[..., jax.Array]) -> jax.Array:
        """The mean of a ranking score over the classes; of two classes, that of the second."""
        first = int(self.is_exclusive and len(self.weights) == 2)
        parts = self.log_odds, self.weights * self.is_true, self.weights * ~self.is_true
        return jax.vmap(score)(*(part[first:] for part in parts)).mean()


def auroc(found: OneVsRest) -> jax.Array:
    def area(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
        below = (_weight_below(scores, negative, "left") + _weight_below(scores, negative, "right")) / 2
        return (positive @ below) / (positive.sum() * negative.sum())

    return found.macro(area)


def average_precision(found: OneVsRest) -> jax.Array:
    def area(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
        hits, retrieved = (
            _weight_below(-scores, weights, "right") for weights in (positive, positive + negative)
        )
        return jnp.where(positive > 0, positive * hits / retrieved, 0).sum() / positive.sum()

    return found.macro(area)


def balanced_accuracy(found: OneVsRest) -> jax.Array:
    recall = found.total(found.is_true & found.is_predicted) / found.total(found.is_true)
    if found.is_exclusive:
        return jnp.nanmean(recall)
    return (
        recall + found.total(~found.is_true & ~found.is_predicted) / found.total(~found.is_true)
    ).mean() / 2


def macro_f1(found: OneVsRest) -> jax.Array:
    hits = found.total(found.is_true & found.is_predicted)
    scores = 2 * hits / (found.total(found.is_true) + found.total(found.is_predicted))
    return jnp.nanmean(scores) if found.is_exclusive else jnp.nan_to_num(scores).mean()


def calibration_error(found: OneVsRest) -> jax.Array:
    """The mean gap between the confidence in an answer and the share of right answers, in 15 equal bins."""
    weights = found.weights * found.is_predicted if found.is_exclusive else found.weights
    confidence = jax.nn.sigmoid(jnp.where(found.is_predicted, found.log_odds, -found.log_odds))
    gaps = weights * ((found.is_true == found.is_predicted) - confidence)
    bins = jnp.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return jnp.abs(jnp.bincount(bins.ravel(), gaps.ravel(), length=_BINS)).sum() / weights.sum()


def _log_odds(logits: jax.Array) -> jax.Array:
    """Of each class against the rest. The top class's probability is never formed, since near 1 it ties."""
    is_top = jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=bool)
    rest = jax.nn.logsumexp(jnp.where(is_top, -jnp.inf, logits), axis=-1, keepdims=True)
    log_p = jax.nn.log_softmax(logits)
    return jnp.where(is_top, logits - rest, log_p - jnp.log1p(-jnp.exp(log_p)))


def _weight_below(scores: jax.Array, weights: jax.Array, side: str) -> jax.Array:
    """For each row, the weight of the rows with a lower score; with side "right", or an equal one."""
    order = jnp.argsort(scores)
    return jnp.cumulative_sum(weights[order], include_initial=True)[
        jnp.searchsorted(scores[order], scores, side)
    ]
