"""Tables, groups and time, and arrays that would be misread."""

import json

import duckdb
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, linear_model

import jbench
from jbench import InputError, Track
from jbench._cli.main import main
from jbench._data import folds

RNG = np.random.default_rng(0)
N = 96
FRAME = pd.DataFrame(
    {
        "dose": RNG.normal(5, 2, N).round(2),
        "site": RNG.choice(["Köln", "north, east", "south"], N),
        "visit": pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 700, N), "D"),
        "weight": np.where(RNG.random(N) < 0.2, np.nan, RNG.normal(70, 9, N).round(1)),
    }
)
FRAME["cost"] = (100 * FRAME["dose"] + 300 * (FRAME["site"] == "south") + RNG.normal(0, 30, N)).round(2)
CLEAN = FRAME.to_csv(index=False)
X, Y = RNG.normal(size=(400, 3)), RNG.normal(size=400)


def rows(track):
    """All that the track's data depends on, without compiling anything."""
    stored = track.generate.rows
    return np.c_[stored.x["numbers"], stored.x["codes"], stored.y]


def encoded(source, order, n_train):
    x = {name: jnp.asarray(a[order]) for name, a in source.rows.x.items()}
    return source.encode(source.encode.fit({name: a[:n_train] for name, a in x.items()}), x)


def read(tmp_path, content, **options):
    (file := tmp_path / "my [1].csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Track.from_table(file, target="cost", **options)


def saved(**options):
    return FRAME.to_csv(index=False, **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(saved(sep=separator) for separator in ";\t|"),
        "\ufeff" + CLEAN,
        saved(lineterminator="\r\n"),
        CLEAN.replace("\n", "\n\n", 3).replace("\n\n", "\n", 1) + ",,,,\n\n",
        "Costs by visit\n\n" + CLEAN,
        "Costs, by visit\n" + CLEAN,
        *(saved(date_format=form) for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y-%m-%d %H:%M:%S")),
        *(saved(na_rep=word) for word in ("NA", "n/a", "NULL", "?", "NaN")),
    ],
    ids=range(18),
)
def test_a_file_as_people_save_it_gives_the_frames_data(content, tmp_path):
    np.testing.assert_array_equal(rows(read(tmp_path, content)), rows(Track.from_table(FRAME, "cost")))


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (
            saved(sep=";", decimal=","),
            "looks like numbers.* comma starts the decimals",
            {"decimal_separator": ","},
        ),
        (saved(date_format="%d %b %Y"), "'visit' .* looks like dates", {"dateformat": "%d %b %Y"}),
        (saved(na_rep="unknown"), "'weight' .* 'unknown'", {"nullstr": ["unknown"]}),
        (CLEAN.encode("latin-1"), "encod", {"encoding": "latin-1"}),
    ],
    ids=["decimal commas", "named months", "a word for missing", "Latin-1"],
)
def test_or_a_message_whose_remedy_works(content, message, remedy, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
    np.testing.assert_array_equal(rows(read(tmp_path, content, csv=remedy)), rows(read(tmp_path, CLEAN)))


def test_parquet_and_other_types_of_column(tmp_path):
    duckdb.from_df(FRAME).write_parquet(str(tmp_path / "t.parquet"))
    typed = FRAME.astype({"site": "category", "weight": "Float64"}).assign(visit=FRAME["visit"].dt.date)
    for source in (tmp_path / "t.parquet", typed):
        np.testing.assert_array_equal(
            rows(Track.from_table(source, "cost")), rows(Track.from_table(FRAME, "cost"))
        )


def test_encoding_is_fitted_on_the_training_rows_alone():
    rare = FRAME[["dose", "weight", "cost"]].assign(kind=["rare"] + ["common"] * (N - 1))
    track = Track.from_table(rare, "cost")
    source = track.generate
    order = np.roll(np.arange(N), -1)  # the rare row comes last
    x = np.asarray(encoded(source, order, 50))
    weight = rare["weight"].to_numpy()[order]
    filled = np.where(np.isnan(weight), np.nanmean(weight[:50]), weight)
    np.testing.assert_allclose(x[:, 1], (filled - filled[:50].mean()) / filled[:50].std(), atol=1e-4)
    assert x[-2:, 3:].tolist() == [[1, 0], [0, 0]]
    assert "missing, filled with the mean and flagged" in track.columns["weight"]


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("n", np.arange(N), "an id"),
        ("patient_id", RNG.integers(0, 30, N), "an id"),
        ("cents", 100 * FRAME["cost"] + 7, "a copy of the target"),
    ],
)
def test_a_column_that_would_give_the_answer_away_is_pointed_out(column, values, message):
    with pytest.warns(UserWarning, match=f"'{column}' looks like {message}"):
        assert message in repr(Track.from_table(FRAME.assign(**{column: values}), "cost"))
    assert (
        Track.from_table(FRAME.assign(**{column: values}), "cost", drop=column).columns[column] == "dropped"
    )


@pytest.mark.slow
def test_the_command_line_takes_a_table(tmp_path, capfd):
    (tmp_path / "t.csv").write_text(saved(sep=";", decimal=","))
    command = ["compare", f"{toy.__file__}:linear", str(tmp_path / "t.csv"), "--json", "--steps", "200"]
    assert main(command) == 2
    assert "--target" in capfd.readouterr().err
    assert main([*command, "--target", "cost", "--csv", "decimal_separator=,", "--drop", "visit"]) == 0
    out, err = capfd.readouterr()
    found = json.loads(out)["bench_report"]
    assert found["idea"]["mean"] < found["constant_score"] / 10
    assert found["custom_track"]["columns"]["visit"] == "dropped"
    assert "'site': 3 categories, one-hot" in err


@given(st.integers(0, 1000), st.integers(8, 60), st.integers(12, 400), st.sampled_from(["g", "t", "gt"]))
def test_no_group_is_on_both_sides_and_no_future_is_trained_on(seed, n_groups, n_times, kinds):
    rng = np.random.default_rng(seed)
    groups, time = rng.integers(n_groups, size=2000), rng.integers(n_times, size=2000)
    split = folds.of(2000, groups if "g" in kinds else None, time if "t" in kinds else None)
    assert len(np.unique(split.test)) == split.test.size
    for train, val, test in zip(*split[:3], strict=True):
        if "g" in kinds:
            assert sum(len(set(groups[part])) for part in (train, val, test)) == len(
                set(groups[[*train, *val, *test]])
            )
        if "t" in kinds:
            assert time[train].max() < time[val].min() <= time[val].max() < time[test].min()


def test_a_seed_gets_its_folds_groups():
    groups = np.repeat(np.arange(40), 10)
    track = Track.from_arrays(np.c_[X, groups], Y, groups=groups)
    first, ninth = ([set(part.x[:, -1].tolist()) for part in track.data(seed)] for seed in (0, 8))
    assert (list(map(len, first)), len(set.union(*first)), first[2]) == ([30, 5, 5], 40, ninth[2])
    assert track._shared_rows(range(9)).folds == [*range(8), 0]


@pytest.mark.slow
def test_memorising_subjects_wins_only_under_a_random_split():
    subject = np.repeat(np.arange(40), 10)
    x, y = RNG.normal(size=(40, 8))[subject], RNG.normal(size=40)[subject]
    x += 0.2 * RNG.normal(size=x.shape)  # near copies would be kept together even without groups
    verdicts = [
        jbench.compare(
            toy.identity, Track.from_arrays(x, y, groups=g, steps=200), baseline=toy.linear
        ).verdict
        for g in (None, subject)
    ]
    assert [verdict.startswith("idea better") for verdict in verdicts] == [True, False]


SERIES = pd.Series(Y)
REFUSED = {
    "same index in different orders": lambda: jbench.paired_test(SERIES[:8], SERIES[:8].sort_values()),
    "different indexes": lambda: jbench.paired_test(SERIES[1:9], SERIES[2:10]),
    r"x\['a'\] and x\['b'\]": lambda: Track.from_arrays({"a": SERIES, "b": SERIES.sort_values()}, Y),
    "y and groups": lambda: Track.from_arrays(X, SERIES, groups=(SERIES // 0.3).sort_values()),
    "missing": lambda: Track.from_arrays(np.ma.masked_greater(X, 2), Y),
    "Column 3 of x .* standardize": lambda: Track.from_arrays(np.c_[X, 1_700_000_000 + np.arange(400)], Y),
    "Column 0 of x .* merges": lambda: Track.from_arrays(10**17 + np.arange(400), Y),
    "of y .* offset": lambda: Track.from_arrays(X, Y + 1e9),
    "Column 'visit'": lambda: Track.from_arrays(FRAME[["dose", "visit"]], FRAME["cost"]),
    "needs 8 or more": lambda: Track.from_arrays(X, Y, groups=np.arange(400) % 3),
    "numbers or dates": lambda: Track.from_arrays(X, Y, time=np.arange(400).astype(str)),
    "Did you mean 'cost'": lambda: Track.from_table(FRAME, "Cost"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_be_misread_is_refused(message):
    with pytest.raises(InputError, match=message):
        REFUSED[message]()


def test_a_masked_score_has_diverged():
    assert jbench.paired_test(np.ma.masked_equal([1, -9, 1], -9), [1, 1, 1]).baseline_diverged == 1


def test_standardising_keeps_long_ids_apart_and_rounding_small():
    rare = np.where(np.arange(400) % 2, 0.0, 0.1 + 0.2 - 0.3)
    rare[7] = 1
    source = Track.from_arrays({"id": 10**17 + np.arange(400), "rare": rare}, Y, standardize=True).generate
    x = encoded(source, np.arange(400)[::-1], 300)
    assert (len(np.unique(x["id"])), abs(x["rare"]).max()) == (400, 0)


@pytest.mark.slow
def test_the_baseline_does_not_learn_a_small_noisy_table_by_heart():
    track = jbench.Track.from_table(datasets.load_diabetes(as_frame=True).frame, "target")
    ours = toy.bench(jbench.compare(toy.identity, track))["baseline"]["full"]["mean"]
    ridge = [
        np.mean((linear_model.RidgeCV().fit(*train).predict(test.x).ravel() - test.y.ravel()) ** 2)
        for train, _, test in map(track.data, range(8))
    ]
    assert ours < 1.05 * np.mean(ridge)
