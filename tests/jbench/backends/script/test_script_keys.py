"""A script's stored runs are found by what its arguments and its code hold."""

import collections
import enum
import fractions
import functools
import threading

import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from jbench._backends.script.source import of_value

Kind = enum.Enum("Kind", "SMALL LARGE")
MAKERS = {
    "dtype": lambda i: np.dtype(["f4", "f2"][i]),
    "scalar type": lambda i: [np.float32, np.float16][i],
    "range": range,
    "a named partial": lambda i: functools.update_wrapper(functools.partial(pow, exp=i), pow),
    "enum": lambda i: list(Kind)[i],
    "fraction": lambda i: fractions.Fraction(i, 3),
    "deque": lambda i: collections.deque([i]),
    "estimator": lambda i: Ridge(alpha=i),
    "frame": lambda i: pd.DataFrame({"text": ["a" * (i + 2), "b"], "number": [1, 2]}),
    "array of objects": lambda i: np.array([[i], "b"], object),
    "a library's closure": lambda i: optax.linear_schedule(0, 1, i + 1),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_values_are_told_apart_by_their_contents(make):
    first, again, other = make(0), make(0), make(1)
    assert repr(of_value(first)) == repr(of_value(again)) != repr(of_value(other))


def test_a_class_with_a_tensors_methods_is_no_tensor():
    def make(factor):
        class Net:
            lock = threading.Lock()

            def cpu(self):
                return self

            @property
            def size(self):
                return factor

        return Net()

    assert repr(of_value(make(1))) == repr(of_value(make(1))) != repr(of_value(make(2)))
