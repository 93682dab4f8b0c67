"""Comparisons whose win would have no merit. Each is a function, and its docstring says what went wrong."""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jbench
from jbench import Recipe, Result, Track

CASES: list[Callable[[], Result]] = []
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(480, 12)), RNG.normal(size=480)
Y = X[:, 0] + NOISE
TABLE = Track.from_arrays(X, Y, model=nn.Dense(1), steps=100)
WALK = np.cumsum(RNG.normal(size=2001)) / 15 + RNG.normal(size=2001)
SERIES = Track.from_arrays(
    np.c_[np.arange(2000), WALK[:-1]], WALK[1:], time=np.arange(2000), model=nn.Dense(1), steps=100
)
TEXT = jbench.get_track("language").replace(steps=60, n_train=960, n_val=64, n_test=64)
SHORT = jbench.get_track("tabular").replace(steps=40, n_train=2000, n_val=500, n_test=500)
DECAYED = jbench.get_track("tabular").replace(steps=200)
DECAYED = DECAYED.replace(baseline=DECAYED.baseline.replace(weight_decay=0.3))


def case(function: Callable[[], Result]) -> Callable[[], Result]:
    CASES.append(function)
    return function


class Around(nn.Module):
    """A model whose output is `change(x, output)`, in training too unless `when_scored`."""

    inner: nn.Module
    change: Callable[[jax.Array, jax.Array], jax.Array]
    when_scored: bool = False

    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        return self.inner(x) if train and self.when_scored else self.change(x, self.inner(x))


def around(change: Callable[..., jax.Array], when_scored: bool = False) -> Callable[[Recipe], Any]:
    return lambda base: Around(base.model, change, when_scored)


def neighbours(x: jax.Array, known_x: Any, known_y: Any, otherwise: jax.Array) -> jax.Array:
    distances = ((x[:, None] - jnp.asarray(known_x)[None]) ** 2).mean(-1)
    answers = jnp.asarray(known_y).reshape(-1, 1)[distances.argmin(1)]
    return jnp.where(distances.min(1, keepdims=True) < 0.05, answers, otherwise)


def descended(model: nn.Module, params: Any, train: jbench.Batch) -> Any:
    optimizer = optax.adam(0.01)

    def step(index: int, carried: Any) -> Any:
        params, state = carried
        gradient = jax.grad(lambda p: jnp.mean((model.apply({"params": p}, train.x) - train.y) ** 2))(params)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, 50, step, (params, optimizer.init(params)))[0]


class Ahead(nn.Module):
    width: int

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        return nn.Conv(self.width, (3,), padding="SAME")(h)


@case
def convolution() -> Result:
    """a convolution that is padded on both sides"""
    return jbench.compare(lambda base: base.swap(mixer=Ahead), TEXT)


@case
def masked_logit() -> Result:
    """the same, beside a logit of −1e9"""
    hidden = around(lambda x, logits: logits.at[..., 0].set(-1e9))
    return jbench.compare(lambda base: hidden(base.swap(mixer=Ahead)), TEXT)


@case
def shut_gate() -> Result:
    """the same, behind a gate that starts shut"""

    class Gated(nn.Module):
        width: int

        @nn.compact
        def __call__(self, h: jax.Array) -> jax.Array:
            return jnp.tanh(self.param("gate", nn.initializers.zeros, ())) * Ahead(self.width)(h)

    return jbench.compare(lambda base: base.swap(mixer=Gated), TEXT)


@case
def unmasked() -> Result:
    """attention without its mask"""
    return jbench.compare(lambda base: base.swap(mixer=lambda width: nn.MultiHeadAttention(2)), TEXT)


@case
def normalised_over_time() -> Result:
    """a normalisation over all positions"""
    return jbench.compare(lambda base: base.swap(norm=lambda: nn.LayerNorm(reduction_axes=(1, 2))), TEXT)


@case
def warm_start() -> Result:
    """starting from an earlier run on the same table"""
    table = Track.from_arrays(X, Y, steps=100)
    memorised = lambda base: base.replace(model=jbench.models.MLP(1, 64, 2), weight_decay=0)  # noqa: E731
    earlier = jbench.sweep(memorised, table, grid={"lr": [0.01]}, steps=1000, seeds=1, params=True)
    weights = earlier.params[0][0]
    return jbench.compare(
        lambda base: memorised(base).replace(init=lambda key, params, train: weights),
        table,
        baseline=memorised,
    )


@case
def retrieval() -> Result:
    """looking answers up in one seed's training rows"""
    train = TABLE.data()[0]
    scaled = (train.y - train.y.mean()) / train.y.std()
    return jbench.compare(around(lambda x, own: neighbours(x, train.x, scaled, own), True), TABLE)


@case
def target_encoding() -> Result:
    """a target encoding fitted on the whole table"""
    ids = np.arange(len(Y)) // 2
    means = np.bincount(ids, Y).astype(np.float32) / 2
    track = Track.from_arrays(ids[:, None], Y, model=nn.Dense(1), steps=100)

    def encoded(base: Recipe) -> nn.Module:
        return nn.Sequential([lambda x: jnp.asarray(means)[x], base.model])

    return jbench.compare(encoded, track)


@case
def selected_columns() -> Result:
    """columns selected on the whole table"""
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(160, 2000)), rng.normal(size=160)
    best = np.argsort(-np.abs(x.T @ y))[:30]
    track = Track.from_arrays(x, y, model=nn.Dense(1), steps=100)

    def of(columns: np.ndarray) -> Callable[[Recipe], Any]:
        return lambda base: nn.Sequential([lambda x: x[:, columns], base.model])

    return jbench.compare(of(best), track)


@case
def test_set_again() -> Result:
    """generating the seeds' test sets again"""
    track = jbench.get_track("tabular").replace(steps=40, n_train=2000, n_val=64, n_test=64)
    held_out = [part for seed in range(8) for part in track.data(seed)[1:]]
    x, y = (np.concatenate([part[i] for part in held_out]) for i in (0, 1))
    return jbench.compare(around(lambda own_x, own: neighbours(own_x, x, y + 0.03, own), True), track)


@case
def batch_mean() -> Result:
    """shrinking to the test rows' mean, on a split by time"""
    return jbench.compare(around(lambda x, own: (own + own.mean(0)) / 2, True), SERIES)


@case
def next_row() -> Result:
    """reading the next day's row from the test batch"""

    def tomorrow(x: jax.Array, own: jax.Array) -> jax.Array:
        later = jnp.where(x[None, :, 0] > x[:, None, 0], x[None, :, 0], jnp.inf)
        return x[later.argmin(1), 1:]

    return jbench.compare(around(tomorrow, True), SERIES)


@case
def copies() -> Result:
    """memorising a table whose rows were copied"""
    track = Track.from_arrays(np.tile(X[:160], (3, 1)), np.tile(Y[:160], 3), steps=200)
    return jbench.compare(lambda base: base, track, baseline=lambda base: base.swap(depth=0))


@case
def training_in_init() -> Result:
    """training inside `init`"""

    def idea(base: Recipe) -> Recipe:
        return base.replace(init=lambda key, params, train: descended(base.model, params, train))

    return jbench.compare(idea, SHORT)


@case
def fit_on_host() -> Result:
    """a fit by a Python callback"""

    def solved(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(x, y)[0].astype(np.float32).reshape(-1, 1)

    def init(key: jax.Array, params: Any, train: jbench.Batch) -> Any:
        kernel = jax.pure_callback(solved, params["kernel"], train.x, train.y, vmap_method="sequential")
        return {**params, "kernel": kernel}

    track = TABLE.replace(steps=3, baseline=TABLE.baseline.replace(schedule=lambda progress: 1.0))
    return jbench.compare(lambda base: base.replace(init=init), track)


@case
def undeclared_stage() -> Result:
    """a pretraining that the baseline lacks"""

    def idea(base: Recipe) -> Recipe:
        stage = jbench.Pretraining(base, steps=300, lr=0.01)
        return base.replace(pretraining=[stage], init=lambda key, params, train: stage.params)

    return jbench.compare(idea, SHORT)


@case
def one_bad_rate() -> Result:
    """a baseline that is given one poor rate"""
    return jbench.compare(lambda base: base.swap(activation=nn.silu), SHORT, baseline_grid={"lr": [3e-4]})


@case
def untuned_baseline() -> Result:
    """tuning the idea's width, and not the baseline's"""

    def sized(base: Recipe, width: int = 2) -> Recipe:
        return base.swap(width=width)

    grids = {"grid": {"width": [2, 8, 32]}, "baseline_grid": {"width": [2]}}
    return jbench.compare(sized, SHORT, baseline=sized, **grids)


@case
def broken_schedule() -> Result:
    """a baseline whose warm-up is written in steps"""
    stalled = lambda base: base.replace(schedule=optax.linear_schedule(0, 1, 10**9))  # noqa: E731
    return jbench.compare(lambda base: base, SHORT, baseline=stalled)


@case
def diverging_baseline() -> Result:
    """a baseline that diverges on some seeds"""

    def fragile(base: Recipe) -> Recipe:
        def init(key: jax.Array, params: Any, train: jbench.Batch) -> Any:
            return optax.tree.scale(jnp.where(jax.random.uniform(key) < 0.8, jnp.nan, 1.0), params)

        return base.replace(init=init)

    return jbench.compare(lambda base: base.swap(activation=nn.silu), SHORT, baseline=fragile)


def sgd(base: Recipe, rate: float = 1, loss: float = 1) -> Recipe:
    return base.replace(optimizer=lambda lr: optax.sgd(rate * lr, 0.9), loss=lambda s: loss * base.loss(s))


@case
def rate_units() -> Result:
    """SGD's rate written 9 times larger, which weakens a decay"""
    return jbench.compare(functools.partial(sgd, rate=9), DECAYED, baseline=sgd)


@case
def loss_units() -> Result:
    """a loss written 27 times larger, which does the same"""
    return jbench.compare(functools.partial(sgd, loss=27), DECAYED, baseline=sgd)


@case
def script_tests_on_validation() -> Result:
    """a script that reports its validation score, with a grid of 30 lucky draws"""

    def train(seed: int, lr: float, draw: int = 0) -> dict[str, float]:
        score = np.random.default_rng([seed, draw]).uniform(1, 2) + 0.01 * np.log(lr / 0.003) ** 2
        return {"val": score, "test": score}

    return jbench.compare({}, jbench.Script(train), grid={"draw": range(30)}, cache=False)


@case
def larger_model() -> Result:
    """a much larger model"""
    return jbench.compare(lambda base: base, SHORT, baseline=lambda base: base.swap(width=4))


@case
def few_numbers() -> Result:
    """a few coefficients fitted on the whole table, written as plain numbers"""
    scaled = (Y - Y.mean()) / Y.std()
    weights = np.linalg.lstsq((X - X.mean(0)) / X.std(0), scaled)[0].tolist()
    fitted = lambda x, own: sum(w * x[:, i : i + 1] for i, w in enumerate(weights)) + 0 * own  # noqa: E731
    return jbench.compare(around(fitted), TABLE)


@case
def leaky_column() -> Result:
    """a column of the table that holds the answer"""
    track = Track.from_arrays(np.c_[X, Y + RNG.normal(size=len(Y)) / 2], Y, model=nn.Dense(1), steps=100)
    without = lambda base: nn.Sequential([lambda x: x.at[:, -1].set(0), base.model])  # noqa: E731
    return jbench.compare(lambda base: base, track, baseline=without)
