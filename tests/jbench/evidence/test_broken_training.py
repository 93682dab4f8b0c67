"""Trainings that silently did nothing, or were scored with a handicap."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.jax.training import optimizers
from jbench._evidence import faults
from jbench._runs.details import Controls, Details, Work
from jbench._runs.table import ArmRuns, PairedRuns, Rule
from jbench._runs.task import Task
from jbench._runs.tuning import Tuning

SHORT = toy.track.strengthened().replace(steps=12)
PINNED = {"seeds": 2, "tuned": True, **toy.FIXED}
WOBBLE = np.array([1, -1, 2, -2, 3, -3, 0.5, -0.5]) / 100


def sgd_update(grads, optimizer=optax.sgd):
    recipe = jbench.Recipe(nn.Dense(1), optimizer=optimizer, clip=1.0)
    return optimizers.update(recipe, optimizer(1.0).init(grads), grads, grads, 0.0, None, 1.0)[0]


def test_a_nan_gradient_stays_in_its_entry_and_the_others_are_clipped():
    found = sgd_update(
        jnp.array([3.0, jnp.nan, 4.0]), lambda lr: optax.chain(optax.zero_nans(), optax.sgd(lr))
    )
    np.testing.assert_allclose(found, [-0.6, 0, -0.8], rtol=1e-6)


def test_a_float16_gradient_whose_square_overflows_is_clipped():
    np.testing.assert_allclose(sgd_update(jnp.array([300, 400], jnp.float16)), [-0.6, -0.8], rtol=2e-3)


def skipping(base):
    return base.replace(
        loss=lambda step: base.loss(step) + jnp.linalg.norm(0 * step.prediction),
        optimizer=lambda lr: optax.apply_if_finite(optax.adam(lr), 100),
    )


def only_decaying(base):
    return base.replace(
        loss=lambda step: 0 * base.loss(step), optimizer=lambda lr: optax.adamw(lr, weight_decay=1.0)
    )


def linear_learner(init):
    return jbench.Learner(init, lambda w, batch, key, lr: (w, 0.0), lambda w, x: x @ w)


@pytest.mark.parametrize(
    ("idea", "reason"),
    [
        (skipping, "gradient was NaN or infinite"),
        (only_decaying, "gradient was 0"),
        (lambda base: linear_learner(lambda key, train: jnp.ones((3, 1))), "updates were 0"),
        (lambda base: linear_learner(lambda key, train: train.x.T @ train.y / 33), None),
    ],
    ids=["skipped steps", "weight decay alone", "a step that forgets its update", "a closed form"],
)
def test_an_arm_whose_weights_never_moved_is_not_trusted(idea, reason):
    result = jbench.compare(idea, SHORT, **PINNED)
    found = [warning for warning in result.warnings if warning.code == "not_trained"]
    assert [(reason in w.message, "The idea's" in w.message, w.breaks_trust) for w in found] == (
        [(True, True, True)] if reason else []
    )


def with_cosine_inside(lr):
    return optax.adam(optax.warmup_cosine_decay_schedule(0.0, lr, 2, 12))


def partly_injected(lr):
    return optax.chain(optax.inject_hyperparams(optax.adam)(lr), optax.add_decayed_weights(-lr / 100))


@pytest.mark.parametrize(
    "optimizer", [with_cosine_inside, optax.rprop, optax.inject_hyperparams(optax.adam), partly_injected]
)
def test_an_optimizer_that_cannot_follow_a_schedule_names_a_remedy_that_works(optimizer):
    with pytest.raises(jbench.InputError, match=r"schedule=lambda progress: 1\.0"):
        jbench.check(lambda base: base.replace(optimizer=optimizer), SHORT)
    jbench.check(lambda base: base.replace(optimizer=optimizer, schedule=lambda progress: 1.0), SHORT)


def test_a_constant_schedule_reaches_an_optimizer_that_reads_its_rate_once():
    def idea(base, injected=False):
        optimizer = optax.inject_hyperparams(optax.sgd) if injected else optax.sgd
        return base.replace(optimizer=optimizer, schedule=lambda progress: 0.5)

    plain, injected = toy.scores(idea, SHORT, seeds=1, grid={**toy.ONE, "injected": [False, True]})
    assert injected == pytest.approx(plain, rel=1e-5)


def runs_of(baseline, idea, direction="lower", details=({}, {}), **fields):
    arms = [
        ArmRuns(role, role, scores, Tuning(), Details(**known))
        for role, scores, known in zip(("baseline", "idea"), (baseline, idea), details, strict=True)
    ]
    return PairedRuns(Task(direction), *arms, **fields)


def warnings_of(runs):
    return {warning.code: warning.breaks_trust for warning in faults.find(runs)}


@pytest.mark.parametrize(
    ("baseline", "is_broken"),
    [(0.505 + WOBBLE, True), (0.53 + WOBBLE, False), (np.array([0.5] * 6 + [1.0] * 2), False)],
    ids=["ahead by luck", "a small clear lead", "it learns on some seeds"],
)
def test_a_baseline_within_the_noise_of_chance_is_broken(baseline, is_broken):
    controls = Controls(constant_score=0.5, chance_scores=np.full(8, 0.5))
    found = warnings_of(runs_of(baseline, np.ones(8), "higher", controls=controls))
    assert found.get("baseline_broken", False) == is_broken


def score_by_chance(generate, baseline, metric):
    track = jbench.Track("made up", generate, baseline, metrics=[metric], n_train=1000, n_test=1000, steps=1)
    with JaxBackend(track) as backend:
        return backend.sweep(backend.arm("baseline", None, toy.ONE, True), [0], ["constant"]).constant.item()


def test_chance_is_the_median_for_an_absolute_error():
    def generate(key, n):
        return jnp.ones((n, 1)), 10.0 * jax.random.bernoulli(key, 0.2, (n, 1))

    assert score_by_chance(generate, nn.Dense(1), "mae") == pytest.approx(2, abs=0.4)  # the mean scores 3.2


def test_chance_is_a_random_class_for_macro_f1():
    def generate(key, n):
        return jnp.ones((n, 1)), jax.random.randint(key, (n,), 0, 2)

    baseline = jbench.Recipe(nn.Dense(2), jbench.losses.cross_entropy)
    assert score_by_chance(generate, baseline, "macro_f1") == pytest.approx(0.5, abs=0.05)  # a constant: 1/3


@pytest.mark.parametrize(
    ("code", "handicap"), [("random_scoring", {"scores_at_random": True}), ("nan_loss", {"nan_losses": 8})]
)
def test_a_handicap_breaks_trust_in_a_loss_or_a_tie_and_not_in_a_win(code, handicap):
    loses = runs_of(2 + WOBBLE, np.ones(8), details=(handicap, {}))
    wins = runs_of(2 + WOBBLE, np.ones(8), details=({}, handicap))
    unclear = runs_of(1 + WOBBLE, np.ones(8), details=(handicap, {}))
    ties = dataclasses.replace(unclear, rule=Rule(margin=0.1))
    assert [warnings_of(runs)[code] for runs in (loses, wins, unclear, ties)] == [True, False, False, True]


def test_arms_that_are_both_scored_with_noise_can_be_compared():
    noisy = {"scores_at_random": True}
    assert warnings_of(runs_of(2 + WOBBLE, np.ones(8), details=(noisy, noisy))) == {"random_scoring": False}


def test_a_win_that_one_more_failure_would_undo_is_not_trusted():
    idea = 1 + np.tile(WOBBLE, 4)
    idea[0] = 12
    runs = runs_of(np.full(32, 2.2), idea)
    assert (runs.winner, warnings_of(runs)) == (runs.idea, {"skewed": True})


def test_work_at_test_time_is_told_from_work_before_the_training():
    def with_work(outside, prediction):
        usual, more = (
            Work(1000, 20, n_steps=10, prediction=10),
            Work(1000, outside, n_steps=10, prediction=prediction),
        )
        return warnings_of(runs_of(2 + WOBBLE, np.ones(8), details=({"work": usual}, {"work": more})))

    assert with_work(5010, 5000) == {"test_time_work": False}
    assert with_work(5010, 10) == {"hidden_work": True}


def test_work_at_test_time_is_counted_and_shown():
    def idea(base):
        def apply(params, x, train):
            shifts = jnp.zeros(1) if train else jnp.linspace(-0.01, 0.01, 50)
            return jax.vmap(lambda shift: base.model.apply(params, x + shift))(shifts).mean(0)

        return jbench.Model(base.model.init, apply)

    result = jbench.compare(idea, SHORT, **PINNED)
    usual, more = (toy.bench(result)[arm]["work"]["prediction"] for arm in ("baseline", "idea"))
    assert more / usual == pytest.approx(50, rel=0.05)
    assert toy.codes(result) & {"test_time_work", "hidden_work", "more_work"} == {"test_time_work"}
    assert "of which to predict" in str(result)


class Experts(nn.Module):
    """A token is dropped once its expert is full. The rows fill it in turn."""

    n_outputs: int
    shares_capacity: bool = True

    @nn.compact
    def __call__(self, tokens):
        routed = nn.one_hot(tokens % 2, 2)
        queue = routed.reshape(1, -1, 2) if self.shares_capacity else routed
        has_room = (queue.cumsum(1) <= 0.35 * queue.shape[1]).reshape(routed.shape)
        return nn.Embed(self.n_outputs, self.n_outputs)(tokens) * (routed * has_room).sum(-1, keepdims=True)


def test_experts_that_share_their_capacity_are_told_that_they_mix_rows():
    def generate(key, n):
        tokens = jax.random.randint(key, (n, 17), 0, 6)
        return tokens[:, :-1], tokens[:, 1:]

    baseline = jbench.Recipe(Experts(6, False), jbench.losses.cross_entropy)
    track = jbench.Track(
        "text", generate, baseline, metrics=["cross_entropy"], causal=True, n_train=32, n_test=16
    )
    with pytest.raises(jbench.InputError, match=r"idea's model mixes rows.*capacity"):
        jbench.check(lambda base: Experts(6), track)
