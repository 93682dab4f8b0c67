"""Every line and every column of a table is accounted for, and each piece of advice works when followed."""

import ast
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import jbench
from jbench import InputError, Track

RNG, N = np.random.default_rng(0), 400
PLAIN = pd.DataFrame(
    {"x": RNG.normal(size=N).round(2), "z": RNG.choice(["a", "é"], N), "y": RNG.uniform(10, 90, N).round(2)}
)
TEXT = PLAIN.to_csv(index=False)
LINES = TEXT.splitlines(True)
DATED = PLAIN.assign(day=pd.date_range("2021-01-01", periods=N))
AMOUNTS = PLAIN.assign(y=RNG.integers(500, 9000, N), x=RNG.integers(50, size=N))
GAPS = PLAIN.assign(x=PLAIN.x.abs().where(np.arange(N) % 25 > 0))


@pytest.fixture
def told(tmp_path):
    """Gives the track, or None if it is refused, with all that the user is told."""

    def make(source, **options):
        if isinstance(source, str | bytes):
            (tmp_path / "t.csv").write_bytes(source.encode() if isinstance(source, str) else source)
            source = tmp_path / "t.csv"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return Track.from_table(source, "y", **options), " ".join(str(w.message) for w in caught)
            except InputError as error:
                return None, str(error)

    return make


def rows(track):
    stored = track.generate.rows
    return np.c_[stored.x["numbers"], stored.x["codes"], stored.y]


def pieces_of_advice(said):
    found = re.findall(r"\b(csv|missing|categories|drop)=(\{[^}]*\}|\[[^\]]*\])", said)
    return [{name: ast.literal_eval(value)} for name, value in found]


SAVED = {  # the file, the clean table, and which piece of advice applies
    "UTF-16": (PLAIN.to_csv(index=False, sep="\t").encode("utf-16"), PLAIN, 0),
    "Windows-1252": (TEXT.encode("cp1252"), PLAIN, 1),
    "decimal commas": (PLAIN.to_csv(index=False, sep=";", decimal=","), PLAIN, 0),
    "thousands with dots": (
        AMOUNTS.assign(y=[f"{y:,}".replace(",", ".") for y in AMOUNTS.y]).to_csv(index=False, sep=";"),
        AMOUNTS,
        0,
    ),
    "thousands with commas": (
        AMOUNTS.assign(y=[f"{y:,}" for y in AMOUNTS.y]).to_csv(index=False),
        AMOUNTS,
        1,
    ),
    "two-digit years": (DATED.to_csv(index=False, date_format="%d/%m/%y"), DATED, 0),
    "named months": (DATED.to_csv(index=False, date_format="%d %b %Y"), DATED, 0),
    "a word for a gap": (GAPS.to_csv(index=False, na_rep="unknown"), GAPS, 0),
    "a number for a gap": (GAPS.to_csv(index=False, na_rep="-200"), GAPS, 0),
    "a ragged row": ("".join([*LINES[:150], "1,a, Jr.,2\n", *LINES[150:]]), PLAIN, 0),
    "a footer": (TEXT + "\nSource: the office\n", PLAIN, 0),
    "a class called NA": (
        PLAIN.assign(y=["EU", "NA", "SA", "EU"] * 100).to_csv(index=False),
        PLAIN.assign(y=["EU", "NA", "SA", "EU"] * 100),
        0,
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_following_the_advice_gives_the_clean_table(name, told):
    content, clean, which = SAVED[name]
    advice = pieces_of_advice(told(content)[1])[which]
    np.testing.assert_array_equal(rows(told(content, **advice)[0]), rows(told(clean)[0]))


@pytest.mark.parametrize(
    "content",
    [
        "".join(LINES[:100]).replace("\n", "\r\n") + "".join(LINES[100:]),
        TEXT.replace("\n", "\r"),
        TEXT + "   \n",
    ],
    ids=["mixed line ends", "old line ends", "a line of spaces"],
)
def test_what_changes_no_value_is_read_without_a_word(content, told):
    track, said = told(content)
    np.testing.assert_array_equal(rows(track), rows(told(PLAIN)[0]))
    assert not said


WIDER = "".join([*LINES[:101], "x,z,y,site\n", *(f"{line.strip()},u\n" for line in LINES[101:])])
SAID = {
    "Line 151 is '1,a, Jr.,2'": SAVED["a ragged row"][0],
    "lines .*Line 1 is": WIDER,
    "Two columns are called 'x'": TEXT.replace("x,z", "x,x", 1),
    "row of totals": TEXT + f"{PLAIN.x.sum():.2f},Total,{PLAIN.y.sum():.2f}\n",
    "'w' is left out": PLAIN.assign(w=[f"{v:.3f} kg" for v in RNG.uniform(1, 900, N)]),
    "'Yes' and 'yes ', which differ only": PLAIN.assign(y=["Yes", "yes ", "no", "no"] * 100),
}


@pytest.mark.parametrize("words", SAID)
def test_what_could_be_wrong_is_said(words, told):
    assert re.search(words, told(SAID[words])[1])


def test_a_frames_types_are_believed(told):
    assert told(PLAIN.assign(y=["+", "-"] * 200))[0].generate.classes == ("+", "-")
    codes = [f"{code:05d}" for code in RNG.integers(2100, 2120, N)]
    assert "20 categories" in told(PLAIN.assign(z=pd.Categorical(codes)))[0].columns["z"]
    assert "20 categories" in told(PLAIN.assign(z=list(map(int, codes))), categories="z")[0].columns["z"]


def test_long_ids_a_folders_name_and_a_missing_header(told, tmp_path):
    ids = PLAIN.assign(who=[str(10**21 + i // 4) for i in range(N)]).to_csv(index=False)
    assert "100 categories" in told(ids)[0].columns["who"]
    (tmp_path / "z=5").mkdir()
    (tmp_path / "z=5/t.csv").write_text(TEXT, encoding="utf-8")
    assert "2 categories" in told(tmp_path / "z=5/t.csv")[0].columns["z"]
    assert "looks like an id" not in told(TEXT.replace("x,z", ",z", 1))[1]


def test_a_workbook(told, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        DATED.to_excel(book, sheet_name="visits", index=False)
        AMOUNTS.to_excel(book, sheet_name="amounts", index=False)
    track, said = told(tmp_path / "t.xlsx")
    np.testing.assert_array_equal(rows(track), rows(told(DATED)[0]))
    assert "Pass sheet=" in said
    np.testing.assert_array_equal(rows(told(tmp_path / "t.xlsx", sheet="amounts")[0]), rows(told(AMOUNTS)[0]))


def test_a_title_row_with_empty_cells_is_named_as_the_cause(tmp_path):
    file = tmp_path / "titled.csv"
    file.write_text("Report,\nx,y\n" + "".join(f"{i % 7}.5,{i}.5\n" for i in range(60)))
    with pytest.raises(jbench.InputError, match="a title may stand above the header"):
        jbench.Track.from_table(file, "y")
