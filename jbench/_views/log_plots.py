"""A plot of each logged quantity, with both arms."""

import functools

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jbench._evidence import divergence
from jbench._evidence.evidence import Evidence
from jbench._runs.series import VALIDATION, series_of
from jbench._views.axes import ARM_COLOURS, diverged, drawable, finish
from jbench._views.figures import LOGS, Panel, label


def panels(evidence: Evidence) -> dict[str, Panel]:
    names = dict.fromkeys(name for arm in evidence.arms for name in series_of(arm.details))
    in_order = sorted(names, key=lambda name: name == VALIDATION)
    return {f"{LOGS}: {name}": functools.partial(_quantity, evidence, name) for name in in_order}


def _quantity(evidence: Evidence, name: str, ax: Axes) -> None:
    """The median and the range of the seeds that are finite at each step."""
    seen: list[float] = []
    for arm in evidence.arms:
        if (series := series_of(arm.details).get(name)) is None:
            continue
        values = np.ma.masked_invalid(drawable(series.values))
        median, low, high = (
            statistic.filled(np.nan) for statistic in (np.ma.median(values, 0), values.min(0), values.max(0))
        )
        colour = ARM_COLOURS[arm.role]
        ax.plot(
            series.steps,
            median,
            "--" if arm is evidence.idea else "-",
            marker="o" if np.isfinite(median).sum() == 1 else "",
            color=colour,
            label=label(evidence.label(arm).lstrip("_"), 22, 1),
        )
        ax.fill_between(series.steps, low, high, color=colour, alpha=0.2, linewidth=0)
        seen += [*low, *high]
    for arm in evidence.arms:
        steps = [
            run.step for run in divergence.of_runs(evidence.runs, arm, diverged=True) if run.step is not None
        ]
        diverged(ax, steps, ARM_COLOURS[arm.role])
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    unit = "step" if evidence.task.source == "track" else "point of the run's curve"
    quantity = f"validation {evidence.task.metric}" if name == VALIDATION else name
    finish(ax, f"{name} (median and range)", unit, quantity, seen)
