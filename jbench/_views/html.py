"""Cards and pages. They hold no script and fetch nothing."""

import functools
import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jbench._support.text import plain
from jbench._views.summary import Summary, Table
from jbench._views.terms import TERMS


class Markup(str):
    """HTML that jbench wrote. Any other text is escaped."""


def escape(text: str) -> str:
    return text if isinstance(text, Markup) else html.escape(plain(text))


def table(found: Table) -> str:
    head = "".join(f"<th>{_term(name)}</th>" for name in found.header)
    body = ""
    for row in found.rows:
        cells = zip(map(escape, found.header), map(escape, row), strict=True)
        shown = "".join(f'<td data-name="{name}"><div>{cell}</div></td>' for name, cell in cells)
        body += f"<tr>{shown}</tr>"
    content = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<h3>{escape(found.title)}</h3><div class="scroll">{content}</div>'


def notes(lines: Sequence[str], title: str = "Notes") -> str:
    return (
        f"<h3>{title}</h3><ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>" if lines else ""
    )


def card(body: str, tone: str = "neutral") -> str:
    """The `_ignore` classes keep a notebook's MathJax off names that hold `$`."""
    return f'<style>{_style()}</style><div class="jbench {tone} tex2jax_ignore mathjax_ignore">{body}</div>'


def page(title: str, content: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>:root {{ color-scheme: light dark; }} "
        "body { margin: 1rem auto; padding: 0 .6rem; max-width: 72rem; } "
        "body > .jbench.jbench { max-width: none; }"
        f"</style></head><body>{content}</body></html>\n"
    )


def summary_card(
    summary: Summary, panels: Mapping[str, Any], shown: Sequence[str] | None, with_methods: bool = False
) -> str:
    """The card, with the panels `shown`, or with all of them for None."""
    from jbench._views import figures

    if shown is None:
        shown = [name for name in panels if name != f"{figures.LOGS}: validation"]  # it has a panel already
    plots = (figures.svg(panel, name) for name, panel in panels.items() if name in shown)
    tag = ' <span class="tag">not trusted</span>' if summary.untrusted else ""
    facts = "".join(f"<dt>{_term(name)}</dt><dd>{escape(value)}</dd>" for name, value in summary.facts)
    warnings = [
        Markup(f"<b>{escape(w.code)}</b>{' (breaks trust)' if w.breaks_trust else ''}: {escape(w.message)}")
        for w in summary.warnings
    ]
    body = [
        f"<h2>{escape(summary.verdict)}{tag}</h2><p>{escape(summary.title)}</p><dl>{facts}</dl>",
        notes(warnings, "Warnings"),
        f'<div class="plots">{"".join(plots)}</div>',
        *map(table, [*summary.tables, *summary.details]),
        notes(summary.notes),
    ]
    if with_methods:
        body.append(f"<h3>Methods</h3><p>{escape(summary.methods)}</p>")
    return card("".join(body), summary.tone)


def _term(label: str) -> str:
    """A label that explains itself under the pointer, or when it is tapped."""
    if label not in TERMS:
        return escape(label)
    return f'<span class="term" tabindex="0">{label}<span role="tooltip">{escape(TERMS[label])}</span></span>'


@functools.cache
def _style() -> str:
    return Path(__file__).with_name("style.css").read_text(encoding="utf-8").partition("*/")[2]
