"""Reading a CSV file or a workbook with DuckDB, and accounting for every line and every guess."""

import contextlib
import csv as csv_module
import datetime
import gzip
import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jbench._support.errors import InputError, suggest, warn
from jbench._support.names import plural

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
USUAL_GAPS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "?", "-", ".")
GAP_WORDS = "has gaps that are written as"
_SAMPLE = 5000  # rows, in which the spelling of values is checked
_MOST_TITLE_LINES = 20


def read(
    database: Any,
    path: Path,
    given: Mapping[str, Any],
    gaps: Sequence[str],
    as_text: Sequence[str],
    sheet: str | None,
) -> tuple[dict[str, Any], dict[str, str]]:
    """The columns, and a warning about each one that could be read in another way."""
    import duckdb

    given = dict(given)
    if not all(str(name).isidentifier() for name in given):
        raise InputError(f"csv is a dict of DuckDB's options, such as decimal_separator; got {given}.")
    options: dict[str, Any] = {
        "nullstr": ["", *gaps],
        "sample_size": -1,
        "comment": "",
        "ignore_errors": True,
    } | given
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        _write_plain(path, copy, options.pop("encoding", "utf-8-sig"), sheet)

        def query(function: str, tail: str = "", **changes: Any) -> Any:
            merged = options | changes
            arguments = ", ".join(f"{name} = ${name}" for name in merged)
            return database.execute(
                f"FROM {function}($file, {arguments}) {tail}", {"file": str(copy), **merged}
            )

        def sniff(**changes: Any) -> dict[str, Any]:
            cursor = query("sniff_csv", **changes)
            return dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))

        guess = sniff()
        # Where lines may be ignored, DuckDB takes a title for the header.
        with contextlib.suppress(duckdb.InvalidInputException):
            strict = sniff(ignore_errors=False, sample_size=_SAMPLE)
            if strict["SkipRows"] and len(strict["Columns"]) > len(guess["Columns"]):
                guess = sniff(skip=strict["SkipRows"])
        options = {"skip": guess["SkipRows"], "header": guess["HasHeader"]} | options
        if not options.keys() & {"sep", "delim"}:
            options["delim"] = guess["Delimiter"]
        raw_rows = query(
            "read_csv", f"LIMIT {_SAMPLE}", all_varchar=True, header=False, nullstr=""
        ).fetchall()
        header, rows = (raw_rows[:1], raw_rows[1:]) if guess["HasHeader"] else ([], raw_rows)
        if header and len(named := [name.strip() for name in header[0] if name]) > len(set(named)):
            raise InputError(f"Two columns are called {max(named, key=named.count)!r}. Rename one.")
        cells = {
            column["name"]: [row[index].strip() for row in rows if row[index]]
            for index, column in enumerate(guess["Columns"])
        }
        text_columns = [name for name, sample in cells.items() if name in as_text or _has_long_ids(sample)]
        if text_columns:
            options["types"] = dict.fromkeys(text_columns, "VARCHAR") | dict(given.get("types", {}))
        columns = query("read_csv", store_rejects=True).fetchnumpy()
        rejected = database.execute("SELECT DISTINCT line, csv_line FROM reject_errors ORDER BY 1").fetchall()
        _account_for_lines(path, copy, columns, rejected, options, given)
    ambiguities = {
        name: _ambiguity(sample, columns[name], guess, gaps, given) for name, sample in cells.items()
    }
    return columns, {name: ambiguity for name, ambiguity in ambiguities.items() if ambiguity}


def _write_plain(path: Path, copy: Path, encoding: str, sheet: str | None) -> None:
    """Write the text as UTF-8 with one kind of line end."""
    with copy.open("w", encoding="utf-8", newline="") as out:
        if path.suffix.lower() in WORKBOOKS:
            csv_module.writer(out, lineterminator="\n").writerows(_sheet(path, sheet))
        else:
            try:
                with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding) as file:
                    for line in file:
                        if "\0" in line:
                            raise UnicodeError
                        out.write(line if line.strip() else "\n")
            except (UnicodeError, LookupError) as error:
                raise InputError(
                    f"{path} is not text in {encoding.removesuffix('-sig').upper()}. For UTF-16, which Excel "
                    "calls Unicode Text, pass csv={'encoding': 'utf-16'}; for Windows-1252, "
                    "csv={'encoding': 'cp1252'}."
                ) from error


def _sheet(path: Path, name: str | None) -> Iterator[list[Any]]:
    try:
        import python_calamine
    except ImportError as error:
        raise InputError("Reading a workbook needs python-calamine: pip install python-calamine") from error
    try:
        book = python_calamine.CalamineWorkbook.from_path(str(path))
    except python_calamine.CalamineError as error:
        raise InputError(
            f"Cannot read {path} as a workbook: {error}. Save it again as .xlsx or CSV."
        ) from error
    if name is not None and name not in book.sheet_names:
        raise InputError(f"{path} has no sheet {name!r}. {suggest(name, book.sheet_names)}")
    if name is None and len(book.sheet_names) > 1:
        warn(f"Only the first of the sheets {book.sheet_names} was read. Pass sheet= for another.")
    rows = book.get_sheet_by_name(name or book.sheet_names[0]).to_python()
    timed = {i for row in rows for i, cell in enumerate(row) if isinstance(cell, datetime.datetime)}
    for row in rows:
        cells = [f"{c} 00:00:00" if i in timed and type(c) is datetime.date else c for i, c in enumerate(row)]
        yield (
            [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]
            if any(map(str, row))
            else []
        )


def _account_for_lines(
    path: Path,
    copy: Path,
    columns: Any,
    rejected: Any,
    options: Mapping[str, Any],
    given: Mapping[str, Any],
) -> None:
    with copy.open(encoding="utf-8") as file:
        top = enumerate(itertools.islice(file, options["skip"]), 1)
        above = [(number, line) for number, line in top if line != "\n"]
        n_below = sum(line != "\n" for line in file)
    if above and "skip" not in given:
        message = f"{path} has {plural(len(above), 'line')} above its header. {_quoted(*above[0])}"
        if len(above) > _MOST_TITLE_LINES:
            raise InputError(
                f"{message} Give all rows one header, or pass csv={{'skip': {options['skip']}}}."
            )
        warn(message)
    if rejected:
        n_columns, lines = len(columns), plural(len(rejected), "line")
        message = f"{path} has {lines} not fitting its {n_columns} columns. {_quoted(*rejected[0])}"
        if not given.get("ignore_errors"):
            raise InputError(f"{message} Mend them, or pass csv={{'ignore_errors': True}} to leave them out.")
        warn(message)
    n_rows = len(next(iter(columns.values())))
    others = n_below - options["header"] - len(rejected) - n_rows
    if others > 0 and not given.get("comment"):
        texts = (cell for column in columns.values() if column.dtype == object for cell in column.tolist())
        first = next((cell for cell in texts if isinstance(cell, str) and "\n" in cell), "")
        warn(
            f"{others:,} lines of {path} are no rows of their own, but parts of quoted cells such as "
            f"{first!r:.80}. "
            "If a stray quote joins them, pass csv={'quote': ''}."
        )


def _quoted(number: int, line: str) -> str:
    return f"Line {number} is {line.strip()!r:.80}."


def _has_long_ids(cells: Sequence[str]) -> bool:
    """As floats, whole numbers of over 15 digits would merge."""
    return max(map(len, cells), default=0) > 18 and all(cell.isdigit() for cell in cells)


def _ambiguity(
    cells: list[str], values: Any, guess: Mapping[str, Any], gaps: Sequence[str], given: Mapping[str, Any]
) -> str:
    if values.dtype.kind == "M" and not given.keys() & {"dateformat", "timestampformat"}:
        parts = [re.match(r"(\d+)\D(\d+)\D(\d+)", cell) for cell in cells]
        dates = np.array([match.groups() for match in parts if match and len(match[1]) < 4], int).reshape(
            -1, 3
        )
        if len(dates) and (dates[:, 2].max() < 100 or dates[:, :2].max() <= 12):
            year, mark = "%y" if dates[:, 2].max() < 100 else "%Y", re.search(r"\D", cells[0])[0]  # type: ignore[index]
            clock = {0: "", 1: " %H:%M"}.get(cells[0].count(":"), " %H:%M:%S")
            option, day_first, month_first = (
                "timestampformat" if clock else "dateformat",
                f"%d{mark}%m",
                f"%m{mark}%d",
            )
            return (
                f"has dates such as {cells[0]!r}, which do not show the order of day, month and year. Pass "
                f"csv={{{option!r}: '{day_first}{mark}{year}{clock}'}}, or '{month_first}{mark}{year}{clock}'"
            )
    may_use_decimal_comma = guess["Delimiter"] != "," and not given.keys() & {
        "decimal_separator",
        "thousands",
    }
    if (
        values.dtype.kind == "f"
        and may_use_decimal_comma
        and all(re.fullmatch(r"-?([1-9]\d{0,2}\.\d{3}|\d{1,3})", c) or c in gaps for c in cells)
    ):
        return (
            f"has numbers such as {max(cells, key=len)}, whose dot may separate thousands. If so, pass "
            "csv={'thousands': '.', 'decimal_separator': ','}; if not, csv={'decimal_separator': '.'}"
        )
    are_gaps_guessed = gaps is USUAL_GAPS and "nullstr" not in given
    if values.dtype == object and are_gaps_guessed and (words := set(cells) & set(gaps)):
        return f"{GAP_WORDS} {', '.join(map(repr, sorted(words)))}. If that is a class, pass missing=[]"
    return ""
