"""A promotion that was stored under another Python, whose bytecode this one cannot run."""

import json
import linecache
import runpy

import pytest
import toy

import jbench
from jbench._campaign.definitions import source_of

CELL = """
import flax.linen as nn
import numpy as np
from jax.nn import relu as activation

WIDTH, TABLE = 4, np.ones(3)
raise_if_run_again.pop()

class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(hidden(x))

def hidden(x):
    return activation(nn.Dense(WIDTH)(x))

def net(base):
    TABLE = None
    return base.replace(model=Net())

def with_array(base):
    return TABLE

def outer(width):
    return lambda base: base.swap(width=width)

WIDTH = 24
"""


@pytest.fixture
def notebook(monkeypatch):
    """The names that a cell defines, with its text kept as IPython keeps it."""
    monkeypatch.setitem(linecache.cache, "<cell>", (len(CELL), None, CELL.splitlines(True), "<cell>"))
    names = {"__name__": "__main__", "raise_if_run_again": [None]}
    exec(compile(CELL, "<cell>", "exec"), names)
    return names


def test_the_source_has_what_the_function_uses_as_it_is_now(notebook, tmp_path):
    (tmp_path / "idea.py").write_text(source_of(notebook["net"]))
    assert {"Net", "hidden", "WIDTH"} <= (names := runpy.run_path(str(tmp_path / "idea.py"))).keys()
    assert names["WIDTH"] == 24
    assert not {"np", "TABLE", "outer"} & names.keys()


def test_there_is_no_source_for_what_it_could_not_say(notebook):
    assert source_of(notebook["with_array"]) is None
    assert source_of(notebook["outer"](4)) is None
    linecache.cache["<cell>"][2][:] = CELL.replace("Dense(1)", "Dense(2)").splitlines(True)
    assert source_of(notebook["net"]) is None


@pytest.mark.parametrize(
    ("ran", "written"),
    [
        ("def idea(base): return base * 2", "def idea(base): return base / 2"),
        ("def idea(base, k=2): return k", "def idea(base, k=3): return k"),
        ("K = 2\ndef idea(base, k=K): return k\nK = 5", None),
        ("class C:\n  w = 1\n  def f(self): return self.w\nC.w = 3\ndef idea(base): return C", None),
        ("import toy\ndef idea(base): return toy.identity(base)", None),
    ],
    ids=["an operator", "a default", "a default's name", "a class attribute", "the user's own module"],
)
def test_there_is_no_source_that_would_run_otherwise(ran, written, monkeypatch):
    assert source_of(defined(ran, written or ran, monkeypatch)["idea"]) is None


def test_none_and_defaults_are_written(monkeypatch):
    cell = "CLIP, K = None, 2\ndef idea(base, k=K, *, by=(1, -0.5)): return CLIP, k, by"
    source = source_of(defined(cell, cell, monkeypatch)["idea"])
    assert defined(source, source, monkeypatch)["idea"](None) == (None, 2, (1, -0.5))


def defined(ran, written, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (len(written), None, written.splitlines(True), "<cell>"))
    names = {"__name__": "__main__"}
    exec(compile(ran, "<cell>", "exec"), names)
    return names


@pytest.mark.slow
def test_a_promotion_loads_from_its_source(notebook, tmp_path):
    first = jbench.campaign({"net": notebook["net"]}, toy.weak_track, out=tmp_path, promote=True)
    assert [promotion["idea"] for promotion in first.promotions] == ["net"]
    attempt = tmp_path / "promotions/0001/attempt.json"
    attempt.write_text(json.dumps(json.loads(attempt.read_text()) | {"python": "3.9"}))
    attempt.with_name("idea.pickle").write_bytes(b"CodeType, and what this Python cannot run")

    [result] = jbench.campaign({"same": toy.identity}, toy.weak_track, out=tmp_path).results
    assert toy.bench(result)["baseline"]["n_params"] == 5 * 24 + 1

    attempt.write_text(json.dumps(json.loads(attempt.read_text()) | {"name": "", "file": None}))
    with pytest.raises(jbench.InputError, match=r"only Python 3\.9 can run"):
        jbench.campaign({"same": toy.identity}, toy.weak_track, out=tmp_path)
    assert jbench.Campaign(tmp_path).finished
