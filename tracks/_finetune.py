"""Adapting a small language model to a language that is related to the one it was pretrained on.

Each seed draws a grammar as `language` does, and the baseline's model is first trained on it. In the related
language, each token's pull on the next one is half drawn afresh, and the rest is the same. The baseline then
trains all its weights on a few texts of that language.
"""

import functools
from typing import Any

import jax

import jbench
from jbench.tracks import _language, _shared

VERSION = 1
DISTANCE = 4


def generate(key: jax.Array, n: int, shift: float) -> tuple[jax.Array, Any]:
    task, examples = _shared.task_and_examples(key, int(shift > 0))
    pairs, lags = _language.grammar(task, DISTANCE)
    other = _language.grammar(jax.random.fold_in(task, 3), DISTANCE)[1]
    lags = lags.at[-1].set((1 - shift) ** 0.5 * lags[-1] + shift**0.5 * other[-1])
    text, _ = _language.spoken(examples, n, _language.TARGETS, pairs, lags)
    return text[:, :-1], _shared.at_the_end(text[:, DISTANCE:], text.shape[1] - 1)


def track() -> jbench.Track:
    tokens, metrics = _language.TOKENS, (jbench.metrics.cross_entropy, jbench.metrics.accuracy)
    model = jbench.models.CausalTransformer(tokens, tokens, logit_scale=6.0, embedding_scale=0.2)
    source = jbench.Track(
        name="source language",
        generate=functools.partial(generate, shift=0.0),
        baseline=jbench.Recipe(model, jbench.losses.cross_entropy),
        metrics=metrics,
        causal=True,
        n_train=1000 * 16,
        steps=1000,
        batch_size=16,
    ).strengthened()
    pretrained = jbench.Pretraining(source.baseline, track=source, lr=0.02)
    return jbench.Track(
        name="finetune",
        generate=functools.partial(generate, shift=0.5),
        baseline=jbench.Recipe(
            model,
            jbench.losses.cross_entropy,
            pretraining=[pretrained],
            init=lambda key, params, train: pretrained.params,
        ),
        metrics=metrics,
        causal=True,
        n_train=100 * 16,
        n_val=256,
        n_test=1024,
        steps=100,
        batch_size=16,
        domain="language",
        structure="a pretrained model, and a few texts of a related language",
    )
