"""Printing where the output cannot take all of Unicode."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pytest
import reports

import jbench
from jbench._cli.main import main
from jbench._views import terminal

NAME = "λ-décay"
RELEASED = Path(reports.__file__).parent / "released" / "a1d1de0"


@contextlib.contextmanager
def output_in(encoding):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)) as stream:
        yield stream.buffer


def printed(thing, encoding):
    with output_in(encoding) as output:
        print(thing, repr(thing), sep="\n")
        return output.getvalue().decode(encoding)


def from_runs(*ideas):
    methods = np.repeat(["plain", *ideas], 8)
    table = {"method": methods, "seed": np.arange(len(methods)) % 8, "test": np.linspace(2, 1, len(methods))}
    return jbench.from_runs(table, baseline="plain", direction="lower")


SCRIPT = jbench.Script(lambda seed, lr, a=1: {"val": 1.0, "test": 1.0}, name=NAME)
NAMED = {
    "result": lambda: from_runs(NAME),
    "study": lambda: from_runs(NAME, "other"),
    "check": lambda: jbench.check({"a": 2}, SCRIPT),
    "sweep": lambda: jbench.Sweep(
        NAME, "t", "mse", "lower", [{"lr": 1}], [0, 1], np.ones((1, 2)), None, None, {}
    ),
    "track": lambda: jbench.Track.from_table(
        {NAME: np.sin(np.arange(40)), "y": np.cos(3.0 * np.arange(40))}, "y"
    ),
}


@pytest.mark.parametrize("kind", NAMED)
def test_only_what_the_encoding_lacks_is_spelled_out(kind):
    thing = NAMED[kind]()
    assert NAME in printed(thing, "utf-8")
    assert r"\u03bb-décay" in printed(thing, "cp1252")
    assert r"\u03bb-d\xe9cay" in printed(thing, "ascii")


def test_symbols_get_their_usual_spelling_and_columns_stay_aligned():
    result = jbench.load(RELEASED / "report.json")
    assert " ± " in printed(result, "cp1252")
    header, row = printed(result, "ascii").partition("\nArms\n")[2].splitlines()[:2]
    assert " +/- " in row
    assert row.index("lr~") == header.index("chosen")


def test_a_leaderboard_and_an_audit_are_printed(tmp_path):
    from_runs(NAME).save(tmp_path / "λ.json")
    assert r"\u03bb.json" in printed(jbench.audit([tmp_path / "λ.json"]), "ascii")
    board = jbench.Campaign(RELEASED / "campaign")
    assert str(board) in printed(board, "ascii")


def test_exports_do_not_depend_on_the_output():
    result = from_runs(NAME)
    with output_in("ascii"):
        exports = result.to_markdown(), result._repr_html_(), terminal.result(result._summary(), "utf-8")
    assert all(NAME in export and "±" in export for export in exports)


def test_the_command_line_spells_symbols_alike():
    with output_in("ascii") as output:
        assert main(["show", str(RELEASED / "report.json")]) == 0
        assert b" +/- " in output.getvalue()
