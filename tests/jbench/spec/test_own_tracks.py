import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import toy

import jbench
from jbench import InputError, Track
from jbench._backends.jax.backend import JaxBackend
from jbench._spec.registry import IDEAS

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] - X[:, 1]
LABELS = np.where(Y > 0, "yes", "no")
FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.tolist()),
        (jnp.asarray(X), jnp.asarray(Y)[:, None]),
        (FRAME, pd.Series(Y)),
        (FRAME.astype("Float64"), pd.DataFrame(Y)),
        (pd.Series(list(X)), Y),
    ],
    ids=["lists", "jax", "pandas", "nullable", "column of arrays"],
)
@pytest.mark.slow
def test_every_container_gives_the_same_data(x, y):
    jax.tree.map(
        np.testing.assert_array_equal, Track.from_arrays(x, y).data(1), Track.from_arrays(X, Y).data(1)
    )


def test_each_seed_gets_a_fresh_disjoint_split():
    track = Track.from_arrays(np.arange(200.0), Y)
    first, second = ([set(part.x[:, 0]) for part in track.data(seed)] for seed in (0, 1))
    assert list(map(len, first)) == [145, 30, 25]
    assert set.union(*first) == set(range(200))
    assert first[2] != second[2]


@pytest.mark.slow
def test_a_fixed_test_set_follows_column_names_and_stays_out_of_the_scaling():
    far = FRAME[:40] + 100
    track = Track.from_arrays(FRAME + 1e9, Y, x_test=far[list("cab")] + 1e9, y_test=Y[:40], standardize=True)
    (train, val, test), (other, _, other_test) = track.data(0), track.data(1)
    np.testing.assert_allclose([train.x.mean(0), train.x.std(0)], [[0] * 3, [1] * 3], atol=1e-5)
    assert np.abs(val.x.mean(0)).max() > 1e-3
    np.testing.assert_array_equal(test.y, other_test.y)
    assert not np.array_equal(train.y, other.y)
    assert np.corrcoef(test.x[:, 0], far["a"])[0, 1] > 0.9999
    assert test.x.min() > 50


@pytest.mark.slow
def test_string_labels_train_and_the_result_says_the_data_is_finite():
    track = Track.from_arrays(FRAME, pd.Series(LABELS, dtype="category"), model=nn.Dense(2), name="mine")
    result = jbench.compare(toy.identity, track, **toy.FIXED)
    assert (toy.bench(result)["metric"], track.baseline.n_outputs) == ("accuracy", 2)
    assert toy.bench(result)["idea"]["mean"] > 0.9
    assert toy.bench(result)["custom_track"]["name"] == "mine"
    assert toy.bench(result)["data_set_rows"] == 200
    assert "8 folds of 25 rows" in str(result)


@pytest.mark.parametrize("model", [nn.Dense(1), nn.Sequential([nn.Dense(1), lambda h: h[:, 0]])])
@pytest.mark.slow
def test_a_one_dimensional_target_suits_either_output_shape(model):
    assert toy.scores(None, Track.from_arrays(X, Y, model=model), seeds=1, epochs=30).max() < 0.01


def test_the_data_is_not_a_constant_of_the_program():
    big = np.random.default_rng(0).normal(size=(20_000, 20))
    with JaxBackend(Track.from_arrays(big, big[:, 0], x_test=big[:5000], y_test=big[:5000, 0])) as bench:
        assert len(bench.data.part("train").stage.program.lower(1, 1).as_text()) < 100_000


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (
            np.where(X[7, 1] == X, np.nan, X),
            Y,
            {},
            "x has 1 missing, NaN or infinite values, the first in row 7",
        ),
        (X, np.r_[Y[:-1], np.inf], {}, "y has 1 missing"),
        (X * 1e60, Y, {}, "infinite"),
        (X, [*LABELS[:-1].tolist(), float("nan")], {}, "y has 1 missing"),
        (X, pd.Series([*LABELS[:-1], None]), {}, "y has 1 missing"),
        (X, Y[1:], {}, "lengths of x and y differ: 200 and 199"),
        (X[:5], Y[:5], {}, "Too few rows"),
        (X, Y, {"n_train": 190}, "Too few rows"),
        ([[1, 2], [3]], [1.0, 2.0], {}, "different lengths"),
        (FRAME.assign(city="Oslo"), Y, {}, "'city'.*from_table encodes text"),
        (FRAME, pd.Series(Y)[::-1], {}, "different orders"),
        (X, np.arange(200) % 3, {}, "task="),
        (X, Y, {"task": "classification"}, "fractions"),
        (X, LABELS, {"task": "regression"}, "real numbers"),
        (X, np.arange(200) % 3, {"task": "classification", "model": nn.Dense(2)}, "Labels out of range"),
        (X, LABELS, {"x_test": X[:2], "y_test": ["yes", "maybe"]}, "out of range.*maybe"),
        (X, Y, {"x_test": X}, "together"),
        (X, Y, {"x_test": X[:, :2], "y_test": Y}, "shapes"),
    ],
)
def test_bad_data_is_refused(x, y, options, message):
    with pytest.raises(InputError, match=message):
        Track.from_arrays(x, y, **options)


@pytest.mark.slow
def test_an_extra_set_of_another_shape():
    def wide(key, n):
        x, y = toy.generate(key, n)
        return jnp.tile(x, (1, 2)), y

    class AnyWidth(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(1)(x[:, :3])

    metrics = [jbench.metrics.mse, jbench.Metric("wide", jbench.metrics.mse.fn, on="wide")]
    track = toy.track.replace(baseline=AnyWidth(), extra_tests={"wide": wide}, metrics=metrics)
    np.testing.assert_allclose(toy.scores(None, track, metric="wide"), toy.scores(None, track), rtol=1e-5)
    result = jbench.compare(lambda base: nn.Dense(1), track, **toy.FIXED)
    assert "wide could not be measured" in str(result)
    assert "could not be measured" in result.to_html()


@pytest.mark.slow
def test_registry_and_entry_points(tmp_path):
    (tmp_path / "theirs-1.0.dist-info").mkdir()
    (tmp_path / "theirs-1.0.dist-info/METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (tmp_path / "theirs-1.0.dist-info/entry_points.txt").write_text(
        "[jbench.tracks]\ntoy = toy:track\n[jbench.ideas]\nflat = toy:linear\n"
    )
    code = """
import jbench, toy
jbench.register_track(toy.weak_track)
assert {"toy", "weak", "dynamics"} <= set(jbench.all_track_names())
assert jbench.get_track("weak") is toy.weak_track
print(toy.bench(jbench.compare("flat", "toy", **toy.FIXED))["custom_track"]["name"])
"""
    assert toy.python("-c", code, cwd=tmp_path).stdout == "toy\n"
    with pytest.raises(InputError, match="built-in"):
        jbench.register_track(toy.track.replace(name="dynamics"))


def test_a_name_that_a_file_registers_replaces_an_earlier_one(tmp_path, monkeypatch):
    monkeypatch.setattr(IDEAS, "registered", {"mine": toy.linear})
    file = tmp_path / "ideas.py"
    file.write_text("import jbench\njbench.register_idea(lambda base: 'new', name='mine')\n")
    assert jbench.get_idea(f"{file}:mine")(None) == "new"


calls = itertools.count()


@pytest.mark.parametrize(
    ("change", "broken"),
    [
        (
            {"generate": lambda key, n: toy.generate(jax.random.fold_in(key, next(calls)), n)},
            "same key, same data",
        ),
        ({"generate": lambda key, n: toy.generate(jax.random.key(1), n)}, "different keys, different data"),
        ({"generate": lambda key, n: toy.generate(key, n) if jax.random.bernoulli(key) else None}, "jit"),
        ({"lrs": [1e-9]}, "the baseline beats a constant"),
    ],
)
def test_the_contract_suite_catches(change, broken):
    outcome = jbench.check_track(toy.track.replace(**change))
    assert not outcome.ok
    assert next(name for name, held, _ in outcome.items if held is False) == broken


def test_reprs_are_short_and_useful():
    assert (
        repr(toy.track)
        == "Track('toy', baseline=MLP, metrics=['mse'], n=100/64/64, epochs=20, batch_size=32)"
    )
    assert repr(toy.penalty(toy.track.baseline)) == "Recipe(model=MLP, loss=lambda, optimizer=adam)"
