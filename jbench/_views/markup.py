"""Markdown, LaTeX and CSV. In each, a user's text stays text."""

import csv as csv_module
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jbench._support.text import plain
from jbench._views.summary import Summary, Table

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, [ and * would be read as its arguments
    "]": "{]}",
    "*": "{*}",
}
# pdfLaTeX stops at these, which are common in the names of ideas and metrics.
_MATH = (
    "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho "
    "σsigma τtau υupsilon φvarphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi "
    "ΩOmega ±pm ≤leq ≥geq ≠neq ≈approx ∞infty ∇nabla ∂partial √surd ℓell"
)
_LATEX |= {entry[0]: f"$\\{entry[1:]}$" for entry in _MATH.split()} | {"−": "$-$", "×": r"$\times$"}
_LINE = 88  # characters of \footnotesize in the text width of an article


def markdown(summary: Summary) -> str:
    blocks = [
        f"## {_md(summary.headline)}",
        "\n".join(f"- **{name}**: {_md(value)}" for name, value in summary.facts),
    ]
    for table in [*summary.tables, *summary.details]:
        blocks += [f"### {table.title}", markdown_table(table)]
    for title, lines in (("Warnings", list(map(str, summary.warnings))), ("Notes", summary.notes)):
        if lines:
            blocks += [f"### {title}", "\n".join(f"- {_md(line)}" for line in lines)]
    return "\n\n".join([*blocks, "### Methods", _md(summary.methods)]) + "\n"


def markdown_page(table: Table, notes: Sequence[str]) -> str:
    blocks = _md(table.title), markdown_table(table), "\n".join(f"- {_md(note)}" for note in notes)
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_table(table: Table) -> str:
    rows = [map(_md, table.header), ["---"] * len(table.header), *(map(_md, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def latex(summary: Summary) -> str:
    """The methods paragraph follows as a comment, so that inputting the file adds only the float."""
    codes = ", ".join(dict.fromkeys(warning.code for warning in summary.warnings))
    caption = f"{summary.headline}. {summary.caption}" + (f" Warnings: {codes}." if codes else "")
    return latex_float(caption, summary.paper) + f"% {_tex(summary.methods)}\n"


def latex_float(caption: str, tables: Sequence[Table]) -> str:
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        "".join(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
        rf"\caption{{{_tex(caption)}}}",
        "\n\\par\\medskip\n".join(map(_tabular, tables)),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _tabular(table: Table) -> str:
    """Where it would be wider than the text, its longest cells wrap."""

    def line(cells: Sequence[str]) -> str:
        wrapped = (
            rf"\parbox[t]{{{limit / 2:g}em}}{{\raggedright {breakable(cell)}\strut}}"
            if len(cell) > limit
            else _tex(cell)
            for cell in cells
        )
        return " & ".join(wrapped) + r" \\"

    def breakable(cell: str) -> str:
        return _tex(cell).replace(r"\_", r"\_\allowbreak{}")

    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    fitting = (n for n in range(max(widths), 11, -1) if sum(min(n, w) + 2 for w in widths) <= _LINE)
    limit = next(fitting, 12)
    rows = [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{'l' * len(widths)}}}", *rows, r"\end{tabular}"])


def csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{plain(value)}" if is_formula else plain(value)

    out = io.StringIO()
    writer = csv_module.DictWriter(out, list(records[0]) if records else [], lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: cell(value) for key, value in record.items()} for record in records)
    return out.getvalue()


def _md(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])", lambda match: "\\" + match[0], plain(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _tex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in plain(text))
