"""Plain text for terminals and logs. An `encoding` is by default that of standard output."""

import textwrap
from collections.abc import Sequence

from jbench._support import text
from jbench._support.encoding import encodable
from jbench._views.summary import Summary, Table

_WIDTH = 100


def plain(line: str, encoding: str | None = None) -> str:
    """The line without control characters, or any that the encoding lacks."""
    return encodable(text.plain(line), encoding)


def columns(rows: Sequence[Sequence[str]], indent: str = "  ", encoding: str | None = None) -> str:
    """Rows aligned in columns."""
    from rich.cells import cell_len, set_cell_size

    cells = [[plain(cell, encoding) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(set_cell_size, row, widths)) for row in cells)
    return "\n".join(indent + line.rstrip() for line in lines)


def titled(table: Table, encoding: str | None = None) -> str:
    title = plain(table.title, encoding)
    return f"{title}\n{columns([table.header, *table.rows], encoding=encoding)}" if table.rows else title


def result(summary: Summary, encoding: str | None = None) -> str:
    width = max(len(name) for name, _ in summary.facts)
    facts = [_wrapped(plain(value, encoding), f"  {name:{width}}  ") for name, value in summary.facts]
    blocks = ["\n".join([plain(summary.headline, encoding), *facts])]
    blocks += [titled(table, encoding) for table in summary.tables]
    warnings = [
        f"{w.code}{' (breaks trust)' if w.breaks_trust else ''}: {w.message}" for w in summary.warnings
    ]
    for title, lines in (("Warnings", warnings), ("Notes", summary.notes)):
        if lines:
            blocks.append("\n".join([title, *(_wrapped(plain(line, encoding), "  - ") for line in lines)]))
    return "\n\n".join(blocks)


def _wrapped(line: str, start: str) -> str:
    indents = {"initial_indent": start, "subsequent_indent": " " * len(start)}
    return textwrap.fill(line, _WIDTH, break_on_hyphens=False, **indents)  # type: ignore[arg-type]
