"""What the user wrote is what runs, in any units and in every call, and the report's record says so."""

import functools
import re
from pathlib import Path

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from toy import bench, codes

import jbench

PLAIN = toy.track.replace(steps=24)
CAREFUL = PLAIN.strengthened(24)
DECAYING = CAREFUL.replace(baseline=CAREFUL.baseline.replace(weight_decay=0.3))
OPTIMIZERS = {
    name: getattr(optax, name) for name in ("adam", "nadam", "radam", "rmsprop", "lion", "sgd", "adagrad")
} | {"momentum": functools.partial(optax.sgd, momentum=0.9)}


class Net(nn.Module):
    dropout: float = 0.0
    norm: bool = False
    momentum: float = 0.99

    @nn.compact
    def __call__(self, x, train):
        h = nn.Dense(8)(x) if not self.norm else nn.Dense(8, use_bias=False)(x)
        h = nn.BatchNorm(not train, momentum=self.momentum)(h) if self.norm else h
        return nn.Dense(1)(nn.Dropout(self.dropout, deterministic=not train)(nn.tanh(h)))


def cosine(progress):
    return 0.5 + 0.5 * jnp.cos(jnp.pi * progress)


def squared(output, target):
    return jnp.mean((output - target) ** 2)


def large_huber(output, target):
    return 40 * optax.huber_loss(output, target, delta=0.1).mean()


RECIPES = {
    "plain": (PLAIN, {}),
    "careful": (CAREFUL, {}),
    "the built-in MLP": (CAREFUL, {"model": CAREFUL.baseline.model}),
    "inherited decay": (DECAYING, {}),
    "scaled targets": (CAREFUL.replace(scale_targets=True), {}),
    "sgd, clipped": (PLAIN, {"optimizer": optax.sgd, "clip": 0.1}),
    "rmsprop, cosine": (PLAIN, {"optimizer": optax.rmsprop, "schedule": cosine}),
    "lion, decay": (CAREFUL, {"optimizer": optax.lion, "weight_decay": 0.5}),
    "adagrad, no clipping": (CAREFUL, {"optimizer": optax.adagrad, "clip": None}),
    "adamw, own decay": (DECAYING, {"optimizer": optax.adamw, "weight_decay": 0.0}),
    "another loss": (CAREFUL, {"loss": lambda step: large_huber(step.prediction, step.batch.y)}),
    "tuned decay": (CAREFUL, {"grid": {"weight_decay": [0.0, 0.5]}}),
    "dropout": (CAREFUL, {"model": Net(dropout=0.3)}),
    "BatchNorm": (CAREFUL, {"model": Net(norm=True)}),
    "all of them": (DECAYING.replace(scale_targets=True), {"model": Net(0.2, True), "schedule": cosine}),
}


def some_slow(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", some_slow(RECIPES, ["the built-in MLP", "all of them"]))
def test_the_docs_plain_loop_gives_the_same_score_from_the_record(name):
    page = Path(__file__).parents[4].joinpath("docs/reference/plain-loop.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], loop := {})
    loop["KNOWN"]["the schedule cosine"] = cosine
    track, changes = RECIPES[name]
    changes = {"model": Net(), **changes}
    pinned = {} if "grid" in changes else {"tuned": True, **toy.FIXED}
    report = jbench.compare(lambda base: base.replace(**changes), track, seeds=[5], **pinned).to_dict()
    loss = large_huber if "loss" in changes else squared
    with jax.default_matmul_precision("highest"):
        predictions = loop["test_predictions"](report, "idea", 5, track, changes["model"], loss)
    score = squared(predictions, track.data(5)[2].y)
    assert score == pytest.approx(report["bench_report"]["idea"]["per_seed"][0], rel=1e-4)


def in_units(name, rate=0, loss=0, **changes):
    def idea(base, k=0):
        def scaled(step):
            return 3.0**loss * base.loss(step)

        return base.replace(
            optimizer=lambda lr: OPTIMIZERS[name](3.0**rate * lr),
            loss=scaled if loss else base.loss,
            **changes,
        )

    return idea


UNITS = {  # the powers of 3 on the rate and on the loss, whether the decay is kept, and the warning
    "momentum": (1, -2, False, None),
    "sgd": (0, 2, True, "loss_units"),
    "adam": (-1, 1, False, None),
    "nadam": (2, 0, True, "decay_units"),
    "lion": (0, -2, True, None),
    "rmsprop": (-2, 2, False, None),
    "adagrad": (0, 1, False, "loss_units"),
    "radam": (0, 1, False, "loss_units"),
}


@pytest.mark.parametrize("name", some_slow(UNITS, ["momentum"]))
def test_other_units_change_nothing_or_break_trust(name):
    rate, loss, keeps_decay, warning = UNITS[name]
    changes = {} if keeps_decay else {"weight_decay": 0.0}
    factor = 3.0 ** (rate + loss * (name in ("sgd", "momentum")))  # on the size of a step
    idea, baseline = in_units(name, rate, loss, **changes), in_units(name, **changes)
    result = jbench.compare(
        idea,
        DECAYING,
        baseline=baseline,
        grid={"lr": 0.01 / factor},
        baseline_grid={"lr": 0.01},
        seeds=2,
        tuned=True,
    )
    if warning:
        assert (result.trusted, warning in codes(result)) == (False, True)
    else:
        assert (result.trusted, result.comparison.delta_rel_pct) == (True, pytest.approx(0, abs=0.5))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "decay"), [("momentum", None), ("lion", 0.1)])
def test_an_idea_is_one_method_in_every_call(name, decay):
    def idea(base, factor=1.0):
        own = {} if decay is None else {"weight_decay": decay}
        return base.replace(optimizer=lambda lr: OPTIMIZERS[name](factor * lr), **own)

    def scores(result):
        return bench(result)["idea"]["per_seed"]

    options = {"seeds": 6, "grid": toy.ONE, "baseline_grid": toy.ONE}
    alone = jbench.compare(idea, DECAYING, **options)
    parts = jbench.ablate({"own": idea, "other": toy.penalty}, DECAYING, parts=True, **options)
    sizes = jbench.scale(idea, DECAYING, steps=[12, 24], **options)
    suite = jbench.suite(idea, [DECAYING, DECAYING.replace(name="again")], **options)
    for other in (parts.results["own"], sizes.results["steps=24"], suite.results["again"]):
        np.testing.assert_allclose(scores(other), scores(alone), rtol=1e-5)
    lr = bench(alone)["idea"]["per_seed_cfg"][0]["lr"]
    swept = jbench.sweep(idea, DECAYING, grid={"lr": [lr], "factor": [1.0, 0.25]}, seeds=1).scores
    assert swept[0, 0] == pytest.approx(scores(alone)[0], rel=1e-3)


@pytest.mark.slow
def test_a_decay_that_was_set_is_kept_and_an_open_one_is_tuned():
    def idea(base, k=0):
        return base.replace(weight_decay=0.0)

    def decays(**options):
        found = bench(jbench.compare(idea, CAREFUL, grid={"k": list(range(5))}, seeds=2, **options))
        return [
            {own["cfg"].get("weight_decay") for own in found[arm]["pilot_sweep"]}
            for arm in ("baseline", "idea")
        ]

    tuned, kept = decays()  # the first three spare trials go to the betas and the warm-up
    assert (len(tuned), kept) == (2, {None})
    assert decays(baseline=idea) == [{None}, {None}]


def test_equal_floats_give_equal_runs():
    def idea(base, weight_decay=0.05):
        return base.replace(weight_decay=weight_decay)

    own, equal = DECAYING.baseline.weight_decay, float("0.3")
    runs = (
        toy.scores(idea, DECAYING, grid={"lr": [0.03], "weight_decay": [decay]}) for decay in (own, equal)
    )
    np.testing.assert_array_equal(*runs)


@pytest.mark.slow
def test_a_decay_after_an_optimizer_with_its_own_weights_is_not_trusted():
    def schedule_free(base):
        return base.replace(
            optimizer=optax.contrib.schedule_free_adamw,
            eval_params=lambda params, state: optax.contrib.schedule_free_eval_params(state, params),
        )

    result = jbench.compare(schedule_free, DECAYING, seeds=2, **toy.FIXED)
    assert "decay_after_optimizer" in codes(result)
    assert "weight decay of 0.3" in str(result)
    assert "weight decay of 0.3" in result.methods


def test_an_idea_cannot_change_the_baseline():
    track = PLAIN.replace(baseline=PLAIN.baseline.swap(width=12))

    def side_branch(base):
        vars(base.model)["width"] = 1
        return base

    found = bench(jbench.compare(side_branch, track, **toy.FIXED))
    assert found["baseline"]["full"]["per_seed"] == toy.scores(on=track)[0].tolist()
    assert track.baseline.model.width == 12


class Dropped(eqx.Module):
    hidden: eqx.nn.Linear
    drop: eqx.nn.Dropout

    def __call__(self, x, *, key=None, inference=False):
        return self.drop(self.hidden(x), key=key, inference=inference)


class AlwaysNoisy(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(x + jax.random.normal(self.make_rng("noise"), x.shape))


@pytest.mark.slow
def test_scoring_draws_no_random_numbers_or_the_user_is_told():
    model = jbench.Model.from_equinox(lambda key: Dropped(eqx.nn.Linear(3, 1, key=key), eqx.nn.Dropout(0.5)))
    result = jbench.compare(
        lambda base: AlwaysNoisy(), PLAIN, baseline=lambda base: model, seeds=2, **toy.FIXED
    )
    [told] = [warning.message for warning in result.warnings if warning.code == "random_scoring"]
    assert "The idea's" in told
    assert result.model("baseline").predict(np.ones((64, 3), np.float32)).all()


def test_scores_are_not_rounded_to_the_models_type():
    def half(base):
        return nn.Sequential([base.model, lambda h: h.astype(jnp.bfloat16)])

    scores = toy.scores(half, PLAIN)
    assert (scores != scores.astype(jnp.bfloat16).astype(float)).all()


def test_the_cache_sees_inside_an_implicit_layer():
    factor = [1.0]

    def idea(base):
        def solve(f, z):
            return jax.pure_callback(
                lambda a: np.float32(factor[0]) * np.asarray(a), z, z, vmap_method="sequential"
            )

        def transform(key, batch, fitted):
            return batch._replace(
                y=jax.lax.custom_root(lambda z: z - batch.y, batch.y, solve, lambda g, y: y)
            )

        return base.replace(transform=transform)

    first = toy.scores(idea, PLAIN, seeds=1)
    factor[0] = -1.0
    assert toy.scores(idea, PLAIN, seeds=1) > 2 * first


@pytest.mark.slow
def test_no_seed_chooses_a_setting_by_its_test_rows():
    """The rate is fixed, since all seeds share the curve that chooses it."""
    rng = np.random.default_rng(0)
    x, y, groups = rng.normal(size=(160, 3)), rng.normal(size=160), np.arange(160) % 8

    def chosen(y):
        track = jbench.Track.from_arrays(np.c_[x, groups], y, groups=groups, model=nn.Dense(1), steps=20)
        grid = {"lr": [0.3], "strength": [0.0, 0.01, 1.0]}
        result = jbench.compare(toy.penalty, track, grid=grid, baseline_grid={"lr": [0.3]}, seeds=2)
        return track, bench(result)["idea"]["per_seed_cfg"][0]

    track, before = chosen(y)
    is_tested = groups == track.data(0)[2].x[0, -1]
    assert chosen(np.where(is_tested, 3 * x[:, 0], y))[1] == before
