"""A grid that is too large is refused before it is written out."""

import itertools

import numpy as np
import pytest
import toy

import jbench

SCRIPT = jbench.Script(lambda seed, lr, a=1, b=1, c=1: {"val": 1.0, "test": 1.0})
THOUSAND = list(range(1000))


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"a": range(10**9)}, "1,000,000,000 configurations"),
        ({"a": range(10**30, 0, -(10**9))}, f"{10**21:,} configurations"),
        ({"a": np.broadcast_to(1, 10**9)}, "1,000,000,000 configurations"),
        (dict.fromkeys("abc", THOUSAND), "1,000,000,000 configurations"),
        ({"a": THOUSAND, "b": jbench.Uniform(0, 1)}, "8,000 configurations"),
        ({"a": itertools.count()}, "an iterator for 'a'.*Give a list"),
        (({"a": a} for a in itertools.count()), "a list of dicts; got an iterator"),
        ({"a": range(5, 0)}, "'a' has no values"),
    ],
    ids=range(8),
)
def test_a_grid_that_cannot_be_listed(grid, cause):
    with pytest.raises(jbench.InputError, match=cause):
        jbench.check({"c": 2}, SCRIPT, grid=grid)


@pytest.mark.parametrize(
    ("lrs", "cause"), [(range(1, 10**9), "over 1,000 values"), (None, "positive numbers")]
)
def test_a_tracks_learning_rates(lrs, cause):
    with pytest.raises(jbench.InputError, match=cause):
        toy.track.replace(lrs=lrs)
