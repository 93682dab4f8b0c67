"""Markdown, LaTeX and CSV. In each, a user's text stays text."""

import csv as csv_module
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jbench._views.summary import Summary
from jbench._views.terminal import plain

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
_LATEX |= {entry[0]: f"$\\{entry[1:]}$" for entry in _MATH.split()} | {"−": "$-$"}


def markdown(summary: Summary) -> str:
    blocks = [
        f"## {_md(summary.headline)}",
        "\n".join(f"- **{name}**: {_md(value)}" for name, value in summary.facts),
    ]
    for table in summary.tables:
        rows = [
            list(map(_md, table.header)),
            ["---"] * len(table.header),
            *(map(_md, row) for row in table.rows),
        ]
        blocks += [f"### {table.title}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    for title, lines in (("Warnings", list(map(str, summary.warnings))), ("Notes", summary.notes)):
        if lines:
            blocks += [f"### {title}", "\n".join(f"- {_md(line)}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def latex(summary: Summary) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_tex, cells)) + r" \\"

    table, facts = summary.metrics, dict(summary.facts)
    codes = ", ".join(dict.fromkeys(warning.code for warning in summary.warnings))
    caption = f"{summary.headline}. Wins: {facts['wins']}. Mechanism: {facts['mechanism']}."
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_tex(caption + (f' Warnings: {codes}.' if codes else ''))}}}",
        r"\begin{tabular}{lrrrrrl}",
        r"\hline",
        line(table.header),
        r"\hline",
        *map(line, table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + plain(value)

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
