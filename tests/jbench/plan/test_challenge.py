"""What a win is made of, the course of a training, and strong baselines."""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy

import jbench
from jbench._backends.jax.engine.training import Training
from jbench._evidence.challenges import Challenge, Rematch, robust


def outcomes(result):
    return {challenge.name: challenge.outcome for challenge in result.challenges}


def narrow(base):
    return base.swap(width=2)


def noisy_line(key, n):
    draws = jax.random.normal(key, (n, 3))
    return draws[:, :2] * jnp.array([1.0, 0.03]), draws[:, :1] + draws[:, 1:2] + 0.3 * draws[:, 2:]


class Line(nn.Module):
    inputs: tuple = (1.0, 1.0)
    output: float = 1.0

    @nn.compact
    def __call__(self, x):
        return self.output * nn.Dense(1, kernel_init=nn.initializers.zeros)(x * jnp.array(self.inputs))


@pytest.mark.slow
def test_a_wider_model_is_explained_by_size():
    result = jbench.compare(toy.identity, toy.track, baseline=narrow, challenge=True)
    assert (outcomes(result)["size"], result.robust) == ("explained", False)
    assert "gone at equal parameters" in str(result)
    matched = jbench.compare(toy.identity, toy.track, baseline=narrow, match="params")
    assert (toy.bench(matched)["baseline"]["n_params"], matched.comparison.ties) == (81, 8)


@pytest.mark.slow
def test_a_rescaled_output_is_explained_by_a_trick():
    class Loud(jbench.models.MLP):
        def read_out(self, h):
            return 10 * super().read_out(h)

    def large(key, n):
        x, y = toy.generate(key, n)
        return x, 1000 * y

    track = toy.track.replace(generate=large, baseline=jbench.models.MLP(1, 16, 1, jnp.tanh), lrs=(0.1, 1))
    track = track.strengthened(1)  # at a constant learning rate, the scores are too noisy to show a tie
    result = jbench.compare(lambda base: Loud(1, 16, 1, jnp.tanh), track, seeds=24, challenge=True)
    assert outcomes(result)["tricks"] == "explained"
    assert result.challenges[0].detail == "the baseline with output × 10"


@pytest.mark.slow
def test_an_early_lead_fades_with_longer_training():
    """Both arms are the same linear model, so only the speed of Adam on a small input differs."""
    line = jbench.Track("line", noisy_line, Line(), n_train=512, lrs=(0.03, 0.3)).strengthened(1)
    result = jbench.compare(lambda base: base.swap(inputs=(1.0, 30.0)), line, steps=20, challenge=True)
    [longer] = [challenge for challenge in result.challenges if challenge.name == "longer"]
    assert longer.has_shrunk
    assert abs(longer.effect_pct) < abs(result.comparison.delta_rel_pct) / 10
    assert outcomes(result)["size"] == outcomes(result)["wider"] == "not applicable"


@pytest.mark.slow
def test_a_structural_gain_survives_and_the_baselines_runs_serve_the_next_idea(tmp_path, empty_cache):
    result = jbench.compare(toy.nonlinear, toy.weak_track, challenge=True)
    assert [outcomes(result)[name] for name in ("tricks", "longer", "wider")] == ["survived"] * 3
    assert result.robust is True
    assert not set(toy.bench(result)["challenges"][0]["seeds"]) & set(range(8))
    result.save(tmp_path / "r.json")
    assert outcomes(jbench.audit(tmp_path / "r.json")) == outcomes(result)
    assert "holds at twice the width" in result.to_html()

    forged = result.to_dict()
    forged["bench_report"]["challenges"][0]["idea"]["per_seed"] = [9.0] * 8
    (tmp_path / "r.json").write_text(json.dumps(forged))
    assert jbench.audit(tmp_path / "r.json").robust is False

    trained = []
    compute = Training.compute
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Training,
            "compute",
            lambda self, *given: (
                trained.append((self.total, str(self.program.traced.jaxpr))) or compute(self, *given)
            ),
        )
        jbench.compare(lambda base: base.swap(activation=jnp.sin), toy.weak_track, challenge=True)
    assert trained
    assert all(" sin " in program for steps, program in trained if steps in (80, 320))  # all but equal work


@pytest.mark.slow
def test_a_hundredfold_gain_is_trusted_once_it_survives():
    def exact(base):
        return jbench.Model(lambda key, x: jnp.zeros((2, 1)), lambda w, x: jnp.c_[abs(x[:, 0]), x[:, 1]] @ w)

    track = toy.weak_track.strengthened(1)
    assert [jbench.compare(exact, track, challenge=asked).trusted for asked in (False, True)] == [False, True]


def test_a_win_says_how_to_challenge_it_and_a_loss_has_no_challenge():
    assert "challenge=True" in str(jbench.compare(toy.nonlinear, toy.weak_track))
    lost = jbench.compare(toy.linear, toy.track, challenge=True)
    assert (lost.challenges, lost.robust) == ([], None)


@pytest.mark.parametrize(
    ("left", "noise", "outcome", "words"),
    [
        (0.2, 0.01, "survived", "holds"),
        (0.03, 0.01, "survived", "under half of the gain holds"),
        (0, 0.01, "explained", "gone"),
        (0, 0.5, "undecided", "undecided"),
    ],
)
def test_the_outcome_says_what_is_shown_of_the_gain(left, noise, outcome, words):
    ones, wobble = np.ones(8), np.array([1, -1] * 4)
    win, idea = jbench.paired_test(ones, 0.8 + 0.01 * wobble), 1 - left + noise * wobble
    found = Challenge.of("size", "", win, Rematch(range(8), [ones, idea], jbench.paired_test(ones, idea)))
    assert (found.outcome, str(found)) == (outcome, f"{words} at equal parameters")
    assert robust([found]) is {"survived": True, "explained": False, "undecided": None}[outcome]


def test_steps_set_the_budget_and_the_curve_ends_at_the_tested_run():
    by_steps, by_epochs = (toy.scores(seeds=2, **budget) for budget in ({"steps": 12}, {"epochs": 3}))
    np.testing.assert_array_equal(by_steps, by_epochs)
    assert not np.array_equal(toy.scores(seeds=2, steps=11), by_steps)
    found = toy.bench(jbench.compare(toy.nonlinear, toy.weak_track))
    curve, tried = found["idea"]["validation_curve"], found["idea"]["per_seed_sweep"]
    assert curve["step"][-1] == 80
    lrs = [config["lr"] for config in found["idea"]["per_seed_cfg"]]
    chosen = [own["score"][own["lr"].index(lr)] for own, lr in zip(tried, lrs, strict=True)]
    np.testing.assert_allclose([row[-1] for row in curve["per_seed"]], chosen, 1e-6)
    with pytest.raises(jbench.InputError, match="not both"):
        toy.scores(steps=3, epochs=3)


def test_the_share_of_the_gap_to_the_floor():
    found = toy.bench(jbench.compare(toy.nonlinear, toy.weak_track.replace(floors={"mse": -0.1})))
    gap = found["baseline"]["full"]["mean"] + 0.1
    assert found["gap_closed"]["share"] == pytest.approx(-found["comparison"]["delta_mean"] / gap)


def test_a_new_optimizer_keeps_the_clipping_and_the_schedule():
    def generate(key, n):
        return jax.random.normal(key, (n, 1)), jnp.full((n, 1), 1000.0)

    model = jbench.Model(lambda key, x: jnp.zeros(()), lambda w, x: w + 0 * x)
    track = jbench.Track("far", generate, model, n_train=128).strengthened(100)
    grid = {"lr": [1.0], "weight_decay": [0.0]}
    swept = jbench.sweep(
        lambda base: base.replace(optimizer=optax.sgd), track, grid=grid, seeds=1, params=True
    )
    assert float(swept.params[0][0]) == pytest.approx(50, rel=0.01)  # 100 steps of length 1 under a triangle
    assert (jbench.Recipe(model).clip, jbench.Recipe(model).weight_decay) == (None, 0)


@pytest.mark.slow
def test_targets_are_scaled_and_scored_in_the_users_units():
    x = np.random.default_rng(0).normal(size=(200, 2))
    small, large = (
        toy.scores(on=jbench.Track.from_arrays(x, scale * x[:, 0] + shift, steps=40), seeds=2)
        for scale, shift in ((1, 0), (1000, 5000))
    )
    assert small.max() < 0.05
    np.testing.assert_allclose(large, 1e6 * small, rtol=0.1)
