"""What in a table is likely not what it seems. Each function gives a sentence, or nothing."""

import re

import numpy as np

from jbench._data.columns import MAX_LEVELS
from jbench._data.table_files import Column, DataTable
from jbench._support.names import plural

_ID = re.compile(r"(?i:(^|[\W_])(id|index|row)$|^unnamed)|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i:date|day|time|when|born|birth|created|updated|month|week|dob|_(at|on)$)")
_FIRST_SERIAL, _LAST_SERIAL = 10_000, 60_000  # the years 1927 and 2064
_FEWEST_ROWS = 20
_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?(\d[\d\s.,']*|[.,]\d+)([eE][-+]?\d+)?\s?[%$€£)]?")
_DAYS = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}",
    r"\d{1,2}[-. ]+[^\W\d]{3,9}[-., ]+\d{2,4}",
    r"[^\W\d]{3,9}\.? \d\d?,? \d{4}",
)
_DATE = re.compile(f"({'|'.join(_DAYS)})(,?[ T].*)?")


def unparsed(column: Column, is_file: bool) -> str:
    """Numbers or dates that are text would become categories."""
    if column.values.dtype.kind != "U" or len(distinct := np.unique(column.values)) < 3:
        return ""
    sample = [item.strip() for item in distinct[:: 1 + len(distinct) // 1000].tolist()]
    dates, numbers = (list(filter(pattern.fullmatch, sample)) for pattern in (_DATE, _NUMBER))
    odd = [item for item in distinct.tolist() if not re.fullmatch(r"-?\d+(\.\d+)?", item)] if numbers else []
    if len(dates) >= max(3, 0.7 * len(sample)):
        fix = "pass its format, as in csv={'dateformat': '%d %b %Y'}" if is_file else "convert it to dates"
        return f"is text, but looks like dates, such as {dates[0]!r}. Write them as 2024-01-31, or {fix}"
    is_code = not odd and (len(distinct) <= MAX_LEVELS or all(item.isdigit() for item in sample))
    if len(numbers) < max(3, 0.7 * len(sample)) or is_code:
        return ""
    example, fix = (odd or numbers)[0], "Write them as plain numbers"
    if word := next((item for item in odd if not _NUMBER.fullmatch(item.strip())), None):
        example, fix = word, f"If that means a gap, pass missing={[word]}"
    elif is_file and all(re.fullmatch(r"[-+\d.,]+", item) for item in odd):
        comma, dot = "csv={'decimal_separator': ',', 'thousands': '.'}", "csv={'thousands': ','}"
        fix = f"If a comma starts the decimals, pass {comma}; if it separates thousands, {dot}"
    return f"is text, but looks like numbers, apart from such as {example!r}. {fix}"


def code_for_missing(column: Column) -> str:
    """A repeated extreme that lies far from all the other values, or has the other sign."""
    if column.values.dtype.kind not in "if":
        return ""
    distinct, counts = np.unique(column.values, return_counts=True)
    if len(distinct) <= 4:
        return ""
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])):
        code = distinct[end].item()
        distance = min(abs(code - rest[0].item()), abs(code - rest[-1].item()))
        is_far = distance > 2 * (rest[-1].item() - rest[0].item()) or code < 0 <= rest[0]
        is_usual = bool(re.fullmatch(r"-?9{2,}", f"{code:.0f}"))
        if is_far and code % 1 == 0 and code != 0 and (counts[end] >= 3 or is_usual):
            found = f"has {code:g} in {plural(int(counts[end]), 'row')}, far from its other values"
            return f"{found}. If that means a gap, pass missing=[{code:g}]"
    return ""


def leak(name: str, column: Column, target: Column, task: str) -> str:
    levels, x = np.unique(column.values, return_inverse=True)
    classes, y = np.unique(target.values[column.present], return_inverse=True)
    if min(len(levels), len(classes)) < 2 or len(x) < _FEWEST_ROWS:
        return ""
    is_whole = column.values.dtype.kind in "iu"
    if _ID.search(name) or (is_whole and len(levels) == len(x) > int(levels[-1] - levels[0]) / 2):
        return "looks like an id, which may give away the order or the subject of a row"
    decides = len(levels) <= len(x) / 5 and len(np.unique(x * len(classes) + y)) == len(levels)
    if column.values.dtype.kind != "U" and not decides:
        changes = np.count_nonzero(np.diff(y[np.argsort(x, kind="stable")]))
        separates = int(changes) == len(classes) - 1 and len(levels) > len(x) / 5
        decides = separates if task == "classification" else bool(abs(np.corrcoef(x, y)[0, 1]) > 0.995)
    return "looks like a copy of the target" if decides else ""


def serial_dates(name: str, column: Column) -> str:
    """A spreadsheet keeps a date as its days since 1900, and saves it so if the cell loses its format."""
    if column.values.dtype.kind not in "if" or not len(column.values) or not _DATE_NAME.search(name):
        return ""
    if not _FIRST_SERIAL < column.values.min() <= column.values.max() < _LAST_SERIAL:
        return ""
    first = column.values[0].item()
    day = np.datetime64("1899-12-30") + np.timedelta64(int(first), "D")
    return (
        f"has numbers such as {first:g}, which may be dates that a spreadsheet saved as serial numbers "
        f"({day}). If so, format them as dates and save the file again"
    )


def units(table: DataTable) -> str:
    """A first row that has only text, above a column whose other cells are all numbers."""
    columns = {name: column for name, column in table.columns.items() if name not in table.categories}
    firsts = {name: column.values for name, column in columns.items() if column.present[:1].any()}
    if any(values.dtype.kind != "U" or _NUMBER.fullmatch(values[0].strip()) for values in firsts.values()):
        return ""
    for name, values in firsts.items():
        if len(values) > 2 and all(_NUMBER.fullmatch(cell.strip()) for cell in values[1:1000].tolist()):
            cell = f"{name!r} is {values[0].item()!r:.30}"
            return f"The first row looks like a row of units: {cell}. Remove it."
    return ""
