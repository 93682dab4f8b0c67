"""A made-up language that needs three skills of a real one, and whose entropy is known.

Each seed draws its own grammar. A text opens with facts in a random order, each of which gives a key one
of a few values. Then come words of three kinds, and the last word's kind says what decides the next:

- After a question, which names a key, it depends on that key's value. That takes retrieval by content.
- After a cue that has occurred before, it is mostly the word that followed the cue then. That takes copying.
- Otherwise it depends on the last two words as a pair, and on the word `distance` back. These local
  statistics are not linear.

Within each kind, the words' frequencies follow Zipf's law.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jbench
from jbench.tracks import _shared

VERSION = 3
SHARES = np.array([0.3, 0.2, 0.5])  # of the kinds of word
RANK, DISTANCE, COPIED = 8, 3, 0.7
STEPS, BATCH = 900, 14


class Size(NamedTuple):
    """How many of each thing a language has. Its tokens are the questions, cues, plain words and facts."""

    keys: int
    values: int
    cues: int
    plain: int
    targets: int  # the words of a text that are scored
    floors: dict[str, float]  # at the default distance; see their test

    @property
    def words(self) -> int:
        return self.keys + self.cues + self.plain

    @property
    def tokens(self) -> int:
        return self.words + self.keys * self.values


SIZES = {  # by richness
    1: Size(4, 4, 2, 10, 14, {"cross_entropy": 1.758, "accuracy": 0.364}),
    2: Size(6, 6, 2, 16, 20, {"cross_entropy": 1.905, "accuracy": 0.352}),
    3: Size(8, 7, 3, 25, 24, {"cross_entropy": 2.098, "accuracy": 0.328}),
    4: Size(12, 9, 4, 44, 32, {"cross_entropy": 2.31, "accuracy": 0.31}),
    5: Size(16, 12, 6, 74, 44, {"cross_entropy": 2.513, "accuracy": 0.294}),
}
RICHNESS = 2
# What `jbench.scale` climbs. The first three rungs suit a CPU.
LADDER = [
    {"width": 24, "depth": 2, "steps": 600, "richness": 1},
    {"width": 32, "depth": 2, "steps": STEPS},
    {"width": 48, "depth": 3, "steps": 1350, "richness": 3},
    {"width": 64, "depth": 4, "steps": 3000, "richness": 4},
    {"width": 96, "depth": 6, "steps": 6000, "richness": 5},
]


class Grammar(NamedTuple):
    """Logits of the next word: by the last two tokens, by the token `distance` back, and by a fact."""

    pairs: jax.Array
    distant: jax.Array
    answers: jax.Array


def grammar(key: jax.Array, size: Size) -> Grammar:
    # One draw, cut up: each call to jax.random adds to the time to compile.
    tables = jax.random.normal(key, (7, size.tokens, size.words))
    bigram, answers, last, before, readout, distant, distant_readout = tables
    weights = _shared.power_law(RANK, 0.5)
    pairs = jnp.einsum("ar,br,rc,r->abc", before[:, :RANK], last[:, :RANK], readout[:RANK], weights)
    distant = jnp.einsum("ar,rc,r->ac", distant[:, :RANK], distant_readout[:RANK], weights)
    return Grammar(0.7 * bigram[None] + 2 * pairs, 1.5 * distant, 2.5 * answers)


def chances(logits: jax.Array, size: Size) -> jax.Array:
    """Each kind of word gets its share. The logits and Zipf's law divide it among those words."""
    kinds = np.repeat(np.eye(3), [size.keys, size.cues, size.plain], axis=0)  # words × kinds
    ranks = (kinds.cumsum(0) * kinds).sum(1, keepdims=True).T
    weights = jnp.exp(logits) / ranks
    return weights * (SHARES[None] / (weights @ kinds) @ kinds.T)


def spoken(key: jax.Array, n: int, rules: Grammar, size: Size, distance: int) -> tuple[jax.Array, jax.Array]:
    """Texts, and the chances with which each of their scored words was drawn."""
    draws = jax.random.uniform(key, (2 * size.keys + 1 + size.targets, n))
    values, order, first, draws = jnp.split(draws, [size.keys, 2 * size.keys, 2 * size.keys + 1])
    facts = size.words + size.values * jnp.arange(size.keys)[:, None] + (size.values * values).astype(int)
    opening = jnp.concatenate(
        [jnp.take_along_axis(facts, order.argsort(0), 0), (size.words * first).astype(int)]
    )
    cues = size.keys + jnp.arange(size.cues)[:, None]

    def speak(state: tuple[jax.Array, jax.Array], draw: jax.Array) -> tuple[Any, Any]:
        past, followers = state  # a cue that has not occurred has the follower -1
        last = past[-1]
        fact = jnp.take_along_axis(facts, last.clip(max=size.keys - 1)[None], 0)[0]
        local = rules.pairs[past[-2], last] + rules.distant[past[0]]
        usual = chances(jnp.where((last < size.keys)[:, None], rules.answers[fact], local), size)
        copy = jax.nn.one_hot(jnp.where(last[None] == cues, followers, -1).max(0), size.words)
        mixed = COPIED * copy + (1 - COPIED * copy.sum(1, keepdims=True)) * usual
        word = (mixed.cumsum(1)[:, :-1] < draw[:, None]).sum(1)[None]
        state = jnp.concatenate([past[1:], word]), jnp.where(last[None] == cues, word, followers)
        return state, (word[0], mixed)

    past = opening[np.arange(-distance, 0).clip(min=-len(opening))]
    words, mixed = jax.lax.scan(speak, (past, jnp.full((size.cues, n), -1)), draws)[1]
    return jnp.concatenate([opening, words]).T, mixed.swapaxes(0, 1)


def generate(key: jax.Array, n: int, epoch: Any = 0, *, size: Size, distance: int) -> tuple[jax.Array, Any]:
    task, examples = _shared.task_and_examples(key, epoch)
    text, _ = spoken(examples, n, grammar(task, size), size, distance)
    return text[:, :-1], _shared.at_the_end(text[:, -size.targets :], text.shape[1] - 1)


def skills(x: jax.Array, size: Size) -> dict[str, jax.Array]:
    """For each skill, the positions whose next word needs it."""
    is_earlier = jnp.tri(x.shape[1], k=-1, dtype=bool)[None]
    has_occurred = ((x[:, :, None] == x[:, None]) & is_earlier).any(-1)
    retrieval, copying = x < size.keys, (x >= size.keys) & (x < size.keys + size.cues) & has_occurred
    return {"local": ~(retrieval | copying), "retrieval": retrieval, "copying": copying}


def loss_at(
    skill: str, size: Size, predict: Callable[[Any], Any], batch: jbench.Batch, key: jax.Array
) -> jax.Array:
    y = jbench.Masked(batch.y.target, batch.y.mask & skills(batch.x, size)[skill])
    return jbench.metrics.cross_entropy.fn(predict, batch._replace(y=y), key)


def track(distance: int = DISTANCE, richness: int = RICHNESS) -> jbench.Track:
    _shared.at_least(3, distance=distance)
    if richness not in SIZES:
        raise jbench.InputError(f"richness must be one of {list(SIZES)}; got {richness!r}.")
    size = SIZES[richness]
    model = jbench.models.CausalTransformer(
        size.tokens, size.tokens, depth=2, embedding_scale=0.4, logit_scale=2.5
    )
    by_skill = [
        jbench.Metric(f"{skill}_loss", functools.partial(loss_at, skill, size))
        for skill in ("local", "retrieval", "copying")
    ]
    return jbench.Track(
        name="language",
        generate=functools.partial(generate, size=size, distance=distance),
        baseline=jbench.Recipe(model, jbench.losses.cross_entropy),
        metrics=(jbench.metrics.cross_entropy, jbench.metrics.accuracy, *by_skill),
        floors=size.floors if distance == DISTANCE else {},
        causal=True,
        fresh_data=True,
        n_train=STEPS * BATCH,
        n_val=512,
        n_test=2048,
        steps=STEPS,
        batch_size=BATCH,
        domain="language",
        structure="local statistics, retrieval by content, and copying from earlier in the text",
    )
