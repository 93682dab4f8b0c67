"""Laying panels out as a matplotlib figure, or as inline SVG that follows the page's theme."""

import html
import io
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jbench._support.errors import InputError, one_of
from jbench._support.files import PathLike, write_bytes
from jbench._support.text import plain

Panel = Callable[[Axes], None]
LOGS = "logs"  # the panels "logs: NAME" are a figure of their own
_SIZE = 4.4, 3.1
_INK = "#010203"  # stands for the page's text colour


class Plot(Figure):
    """A figure that a notebook shows once, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png", dpi=100)


def label(text: str, width: int = 44, lines: int = 2) -> str:
    """A user's text for matplotlib: wrapped, cut to fit, and never read as mathematics."""
    wrapped = textwrap.wrap(plain(text), width)
    shown = "\n".join(wrapped[:lines])
    if len(wrapped) > lines:
        shown += "…"
    return shown.replace("$", r"\$")


def draw(panels: Mapping[str, Panel], name: str | None, ax: Axes | None, title: str) -> Figure:
    names = _chosen(list(panels), name)
    chosen = [panels[panel_name] for panel_name in names]
    if ax is not None:
        if name is None or len(names) > 1:
            raise InputError(f"Name the panel to draw into these axes: one of {', '.join(map(repr, names))}.")
        chosen[0](ax)
        return ax.figure.figure
    columns = min(len(chosen), 2 if len(chosen) == 4 else 3)
    rows = -(-len(chosen) // columns)
    figure = Plot(figsize=(_SIZE[0] * columns, _SIZE[1] * rows + 0.3), layout="constrained")
    for index, panel in enumerate(chosen):
        panel(figure.add_subplot(rows, columns, index + 1))
    if name is None:
        figure.suptitle(label(title, 40 * columns), fontweight="bold")
    return figure


def _chosen(names: list[str], name: str | None) -> list[str]:
    logs = [panel for panel in names if panel.startswith(f"{LOGS}: ")]
    if name is None:
        return [panel for panel in names if panel not in logs]
    if name == LOGS and logs:
        return logs
    return [one_of("panel", name, [*names, LOGS] if logs else names)]


def save(figure: Figure, path: PathLike) -> None:
    write_bytes(path, _rendered(figure, Path(path).suffix.lower()[1:], dpi=130))


def svg(panel: Panel, name: str) -> str:
    style: Any = dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK
    )
    with matplotlib.rc_context(
        {**style, "svg.fonttype": "none", "svg.hashsalt": "jbench", "text.usetex": False}
    ):
        figure = Figure(figsize=_SIZE, layout="constrained")
        panel(figure.add_subplot())
        drawn = _rendered(figure, "svg", transparent=True).decode()
    drawn = drawn[drawn.index("<svg") :].replace(_INK, "currentColor")
    drawn = re.sub(
        r"<metadata>.*?</metadata>|<style.*?</style>|<!--.*?-->| xmlns(:\w+)?=\"[^\"]*\"",
        "",
        drawn,
        flags=re.S,
    )
    return drawn.replace("<svg", f'<svg role="img" aria-label="{html.escape(plain(name))}"', 1)


def _rendered(figure: Figure, kind: str, **options: Any) -> bytes:
    out = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(out, format=kind, **options)
    return out.getvalue()
