"""Wins that would come from the answers are refused or not trusted, and honest ideas are left alone."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from toy import codes

import jbench
from jbench import InputError, Track

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 6))
TABLE = Track.from_arrays(X, X[:, 0] + RNG.normal(size=400), model=nn.Dense(1), steps=1500)
TEXT = jbench.get_track("language").replace(n_train=160, steps=10, n_val=16, n_test=16)
WORDS = TEXT.baseline.model.n_outputs


class LooksAhead(nn.Module):
    """`gate` stands between a convolution over later tokens and the logits."""

    gate: object = None
    finish: object = None

    @nn.compact
    def __call__(self, tokens):
        h = nn.one_hot(tokens, WORDS)
        ahead = nn.Conv(WORDS, (3,))(h)
        gate = self.gate(self.param("gate", nn.initializers.zeros, (1, 1, WORDS))) if self.gate else 1
        return (self.finish or jnp.asarray)(nn.Dense(WORDS)(h) + gate * ahead)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LooksAhead(finish=lambda h: h.at[..., 0].set(-1e9)), "see the future"),
        (LooksAhead(finish=lambda h: h.at[:, 0, 0].set(jnp.nan)), "see the future"),
        (LooksAhead(gate=jnp.tanh), "see the future"),
        (LooksAhead(finish=lambda h: h * jnp.nan), "cannot check"),
    ],
    ids=["a huge logit", "one NaN", "a gate at zero", "all NaN"],
)
def test_nothing_hides_a_look_ahead(model, message):
    with pytest.raises(InputError, match=message):
        jbench.check(lambda base: model, TEXT)


@pytest.mark.slow
def test_a_gate_that_only_training_opens_is_found_afterwards():
    def idea(base):
        return base.replace(
            model=LooksAhead(gate=lambda g: nn.relu(g - 1)),
            loss=lambda step: base.loss(step) - step.params["gate"].mean(),
        )

    rates = {"lr": [0.5]}
    result = jbench.compare(idea, TEXT, grid=rates, baseline_grid=rates, seeds=2)
    assert ("sees_future" in codes(result), result.trusted) == (True, False)


@pytest.mark.slow
def test_a_prediction_may_use_other_test_rows_only_if_that_is_meant():
    def centred(base, meant=False):
        return base.replace(model=nn.Sequential([base.model, lambda h: h - h.mean(0)]), transductive=meant)

    options = {"seeds": 2, "steps": 8, **toy.FIXED}
    assert "mixes_rows" in codes(jbench.compare(centred, toy.track, **options))
    declared = jbench.compare(lambda base: centred(base, True), toy.track, **options)
    assert "mixes_rows" not in codes(declared)
    assert "is transductive" in declared.methods


def test_a_score_beyond_the_floor_is_not_trusted():
    result = jbench.compare(toy.nonlinear, toy.weak_track.replace(floors={"mse": 0.05}), **toy.FIXED)
    assert ("beyond_floor" in codes(result), result.trusted) == (True, False)


@pytest.mark.slow
def test_numbers_from_outside_need_a_statement():
    train = TABLE.data()[0]

    class WithNeighbours(nn.Module):
        @nn.compact
        def __call__(self, x):
            weights = nn.softmax(-4 * ((x[:, None] - train.x[None]) ** 2).sum(-1))
            return nn.Dense(1)(jnp.hstack([x, weights @ train.y.reshape(-1, 1)]))

    seeds = list(range(1, 8))  # seed 0's test rows are the only ones that are not among the neighbours
    result = jbench.compare(lambda base: WithNeighbours(), TABLE, seeds=seeds)
    assert (result.verdict, result.trusted) == ("idea better (significant)", False)
    assert [warning.code for warning in result.warnings if warning.breaks_trust] == ["outside_numbers"]
    stated = jbench.compare(
        lambda base: base.replace(model=WithNeighbours(), outside_data="a survey"), TABLE, seeds=seeds
    )
    assert stated.trusted
    assert "from outside its training: a survey" in stated.methods


def test_copies_of_a_row_stay_together_and_chance_repeats_do_not_count():
    with pytest.warns(UserWarning, match="400 rows are copies"):
        track = Track.from_arrays(np.tile(X[:200], (3, 1)), np.tile(X[:200, 0], 3))
    assert "400 rows are copies" in repr(track)
    parts = [set(part.y.ravel().tolist()) for part in track.data(3)]
    assert sum(map(len, parts)) == len(set.union(*parts))
    bits = RNG.integers(2, size=(600, 7)).astype(float)
    assert "copies" not in repr(Track.from_arrays(bits[:, :6], bits[:, 6]))


@pytest.mark.slow
def test_each_edit_of_an_idea_counts_as_a_try(tmp_path):
    for slope in (2.0, 2.1, 2.2):
        activation = f"lambda h: jax.nn.gelu({slope} * h)"
        source = f"import jax\ndef sharp(base):\n    return base.swap(activation={activation})"
        (tmp_path / "mine.py").write_text(source)
        board = jbench.campaign(
            tmp_path / "mine.py", f"{toy.__file__}:weak_track", out=tmp_path / "out", workers=1
        )
    [row] = board.to_records()
    assert row["holm_p"] == pytest.approx(3 * row["confirmation_p"])


@pytest.mark.slow
def test_a_win_by_more_work_is_promoted_only_on_request(tmp_path):
    def repeating(times):
        """Plain gradient descent, with several updates on each batch."""

        def idea(base):
            def step(params, batch, key, lr):
                def error(params):
                    return jnp.mean((base.model.apply(params, batch.x) - batch.y) ** 2)

                for _ in range(times):
                    loss, gradient = jax.value_and_grad(error)(params)
                    params = optax.tree.add_scale(params, -lr, gradient)
                return params, loss

            return jbench.Learner(lambda key, train: base.model.init(key, train.x), step, base.model.apply)

        return idea

    def promoted(out, **options):
        options |= {"baseline": repeating(1), "steps": 20, "promote": True, "workers": 1}
        board = jbench.campaign({"four": repeating(4)}, toy.track, out=tmp_path / out, **options)
        return board.to_records()[0]["confirmed"], len(board.promotions)

    assert (promoted("first"), promoted("second", any_work=True)) == ((True, 0), (True, 1))
