"""Labels and groups in arrays are read as those in a table are."""

import numpy as np
import pandas as pd
import pytest

import jbench

X = np.random.default_rng(0).normal(size=(120, 2))
UNTIDY = np.tile(["Yes", "No", "Yes", "No", "yes ", " NO"], 20)


def test_spellings_are_one_class_as_in_a_table():
    with pytest.warns(UserWarning, match="count as one"):
        arrays = jbench.Track.from_arrays(X, UNTIDY, positive="no").generate
    with pytest.warns(UserWarning, match="count as one"):
        table = jbench.Track.from_table({"a": X[:, 0], "y": UNTIDY}, target="y", positive="no").generate
    assert arrays.classes == table.classes == ("Yes", "No")
    np.testing.assert_array_equal(arrays.rows.y, table.rows.y)


def test_a_test_set_may_spell_them_otherwise():
    with pytest.warns(UserWarning, match="count as one"):
        track = jbench.Track.from_arrays(X[:100], ["a cat", "dog"] * 50, x_test=X[100:], y_test=["DOG"] * 20)
    assert track.generate.classes == ("a cat", "dog")
    assert track.generate.rows.y[100:].tolist() == [1] * 20


def test_declared_categories_stay_apart():
    with pytest.warns(UserWarning, match="differ only in case"):
        track = jbench.Track.from_arrays(X, pd.Categorical(["Co", "CO", "Ni"] * 40))
    assert track.generate.classes == ("CO", "Co", "Ni")


def test_a_group_in_two_spellings_stays_on_one_side_of_a_split():
    patient = np.arange(120) // 5
    names = [f"{'Patient' if row % 2 else 'patient'} {number}" for row, number in enumerate(patient)]
    with pytest.warns(UserWarning, match="groups has values such as"):
        folds = jbench.Track.from_arrays(X, X[:, 0], groups=names).generate.folds
    assert not any(
        set(patient[train]) & set(patient[test]) for train, test in zip(folds.train, folds.test, strict=True)
    )


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.array([pd.NA, *["yes", "no"] * 59, "no"], object), "1 missing.*row 0"),
        ([" ", *["yes", "no"] * 59, "no"], "1 blank"),
        ([f"sentence {row}" for row in range(120)], "seldom repeats"),
        (["1,5", "2,5", "3,5"] * 40, "looks like numbers"),
    ],
    ids=range(4),
)
def test_what_is_no_label_is_refused(labels, cause):
    with pytest.raises(jbench.InputError, match=cause):
        jbench.Track.from_arrays(X, labels)


def test_pandas_na_is_a_gap_in_a_dict_of_columns():
    with pytest.warns(UserWarning, match="no value for y"):
        track = jbench.Track.from_table({"a": X[:, 0], "y": [pd.NA, *["yes", "no"] * 59, "no"]}, target="y")
    assert (track.generate.classes, track.generate.n_rows) == (("no", "yes"), 119)
