"""A campaign's leaderboard, as text, Markdown, LaTeX, and HTML with a forest plot."""

import collections
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jbench._views import html, markup, terminal
from jbench._views.html import Markup
from jbench._views.summary import Table

Row = Mapping[str, Any]
_HEADER = ["idea", "track", "outcome", "effect", "95% interval", "p", "mechanism", "trusted", "second round"]
_HTML_HEADER = ["idea, track", "outcome", "worse | better", "effect, 95% interval", *_HEADER[5:]]
_TONES = {"confirmed win": "better", "worse": "worse"}
_ROWS_ON_A_PAGE = 20
_AXIS = (
    "The forest plot shows the screening effect and its 95% interval. Right of the line is better, and the "
    "scale is logarithmic past 1%."
)


def headline(rows: Sequence[Row], finished: bool, promotions: Sequence[Row]) -> str:
    counts = collections.Counter(row["status"] for row in rows)
    caution = "" if finished else "UNFINISHED, so rows may be from an earlier run; run the campaign again. "
    summary = f"{caution}{len(rows)} comparisons. " + "; ".join(
        f"{status}: {n}" for status, n in counts.items()
    )
    for track, last in {row["track"]: row for row in promotions}.items():
        ideas = " + ".join(row["idea"] for row in promotions if row["track"] == track)
        total = f"{last['total_effect']} ({last['total_interval']})"
        summary += f". The baseline on {track} is now {ideas}, {total} against the first"
    return summary


def gain(row: Row) -> list[float | None]:
    """The effect and its interval's ends, signed so that more is better."""
    sign = -1 if row["direction"] == "lower" else 1
    return [
        None if row[key] is None else sign * row[key] for key in ("effect_pct", "ci_low_pct", "ci_high_pct")
    ]


def text(title: str, rows: Sequence[Row], encoding: str | None = None) -> str:
    shown = Table(title, _HEADER, [_cells(row) for row in rows if row["report"]])
    others = [terminal.plain(line, encoding) for line in _failed_and_skipped(rows)]
    return "\n".join([terminal.titled(shown, encoding), *others])


def markdown(title: str, rows: Sequence[Row]) -> str:
    shown = Table(title, _HEADER, [_cells(row) for row in rows if row["report"]])
    return markup.markdown_page(shown, _failed_and_skipped(rows))


def latex(title: str, rows: Sequence[Row]) -> str:
    """A float for each page's worth of rows."""
    shown = [
        _cells(row) if row["report"] else [row["idea"], row["track"], row["status"], *[""] * 6]
        for row in rows
    ]
    header, *cells = ([*line[:5], line[8]] for line in (_HEADER, *shown))
    pages = (cells[start : start + _ROWS_ON_A_PAGE] for start in range(0, len(cells), _ROWS_ON_A_PAGE))
    return "\\clearpage\n".join(markup.latex_float(f"{title}.", [Table("", header, page)]) for page in pages)


def card(title: str, rows: Sequence[Row], folder: Path, home: Path) -> str:
    """Links are relative to `home`, where the HTML will be read."""

    def link(label: str, report: str | None) -> str:
        if not report:
            return label
        target = Path(os.path.relpath((folder / report).with_suffix(".html"), home)).as_posix()
        return Markup(f'<a href="./{quote(target, errors="replace")}">{html.escape(label)}</a>')

    reach = max([1.0, *(abs(math.asinh(value)) for row in rows for value in gain(row) if value is not None)])
    lines = []
    for row in rows:
        if not row["report"]:
            continue
        idea, track, status, effect, interval, *figures, second = _cells(row)
        tone = _TONES.get(status, "neutral") if row["trusted"] else "doubt"
        marked = Markup(f'<div class="mark {tone}">{status}</div>')
        lines.append(
            [
                _stacked(link(_breakable(idea), row["report"]), _breakable(track), "names"),
                marked,
                _forest(row, reach, tone),
                _stacked(effect, interval, "figures"),
                *figures,
                link(second, row["challenge_report"] or row["confirmation_report"]),
            ]
        )
    table = html.table(Table("Leaderboard", _HTML_HEADER, lines))
    notes = html.notes(_failed_and_skipped(rows), "Failed or skipped") + html.notes([_AXIS])
    return html.card(f'<h2>Campaign</h2><p>{html.escape(title)}</p><div class="board">{table}</div>{notes}')


def page(title: str, rows: Sequence[Row], folder: Path, home: Path) -> str:
    return html.page("jbench campaign", card(title, rows, folder, home))


def _cells(row: Row) -> list[str]:
    second = ""
    if row["confirmation_report"]:
        second = f"{row['confirmation_effect']}, Holm p {row['holm_p']:.2g}"
    if row["challenge"]:
        second += f"; {row['challenge']}"
    return [
        row["idea"],
        row["track"],
        row["status"],
        f"{row['metric']} {row['effect']}",
        row["interval"],
        f"{row['p_value']:.2g}",
        {1: "confirmed", 0: "not confirmed", None: "none"}[row["mechanism_ok"]],
        "yes" if row["trusted"] else f"NO: {row['warnings']}",
        second,
    ]


def _failed_and_skipped(rows: Sequence[Row]) -> list[str]:
    return [
        f"{'skipped' if row['status'] == 'skipped' else 'failed'}: "
        f"{row['idea']} on {row['track']}: {row['reason']}"
        for row in rows
        if row["reason"] is not None
    ]


def _breakable(name: str) -> Markup:
    return Markup(html.escape(name).replace("_", "_<wbr>"))


def _stacked(first: str, second: str, kind: str) -> Markup:
    return Markup(
        f'<div class="{kind}">{html.escape(first)}<div class="minor">{html.escape(second)}</div></div>'
    )


def _forest(row: Row, reach: float, tone: str) -> Markup:
    centre, *ends = (
        None if value is None else f"{50 + 47 * math.asinh(value) / reach:.1f}%" for value in gain(row)
    )
    shapes = '<line x1="50%" x2="50%" y1="-30%" y2="130%" stroke="currentColor" opacity=".5"/>'
    if None not in ends:
        shapes += f'<line x1="{ends[0]}" x2="{ends[1]}" y1="50%" y2="50%" stroke-width="2.5"/>'
    if centre:
        shapes += f'<circle cx="{centre}" cy="50%" r="3"/>'
    return Markup(f'<svg class="forest {tone}" role="img" aria-label="effect and interval">{shapes}</svg>')
