"""The colours, ticks and labels that all plots share."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jbench._stats.paired import BETTER, WORSE
from jbench._views.figures import label

# The Okabe–Ito palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")
ARM_COLOURS = {"baseline": COLOURS[0], "idea": COLOURS[1]}
VERDICT_COLOURS = {BETTER: COLOURS[2], WORSE: COLOURS[5]}
MARKERS = {"baseline": "o", "idea": "s"}
GREY, _DIVERGED = "#8a8a8a", "#D55E00"
LARGEST = 1e100  # beyond this matplotlib's ticks overflow


def drawable(values: Any) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    return np.where(np.isfinite(array), np.clip(array, -LARGEST, LARGEST), np.nan)


def diverged(ax: Axes, xs: Any, colour: str = _DIVERGED) -> None:
    """Crosses along the top, where a value off every scale belongs."""
    if len(xs):
        first = "diverged" not in ax.get_legend_handles_labels()[1]
        ax.plot(
            xs,
            np.full(len(xs), 0.96),
            "x",
            color=colour,
            markeredgewidth=2,
            transform=ax.get_xaxis_transform(),
            label="diverged" if first else None,
        )


def plain_ticks(axis: Any) -> None:
    """On a log axis, write 0.003 and not 3×10⁻³, with finer steps where the range is short."""
    low, high = axis.get_data_interval()
    steps = (1, 1.5, 2, 3, 5, 7) if 0 < high < 10 * low else (1, 3) if 0 < high < 300 * low else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=7))
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def finish(ax: Axes, title: str, xlabel: str, ylabel: str, values: Any = ()) -> None:
    """Labels, the legend above the data, and a log scale if the `values` span over a factor of 10."""
    finite = drawable(values).ravel()
    finite = finite[np.isfinite(finite)]
    if len(finite) and 1 / LARGEST < finite.min() < finite.max() / 10:
        ax.set_yscale("log")
        plain_ticks(ax.yaxis)
    elif ax.get_yscale() == "linear":
        ax.yaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:.6g}"))
    labels = ax.get_legend_handles_labels()[1]
    ax.margins(y=0.14 if "diverged" in labels else 0.08)
    rows = -(-len(labels) // (columns := 3 if max(map(len, labels), default=0) <= 12 else 2))
    ax.set_title(label(title), fontsize=10, loc="left", pad=6 + 13 * max(rows, 1))
    ax.set_xlabel(label(xlabel, lines=1), fontsize=9)
    ax.set_ylabel(label(ylabel, 32), fontsize=9)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    if labels:
        ax.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=columns,
            fontsize=8,
            frameon=False,
            borderaxespad=0,
            columnspacing=1.2,
        )
