"""Plots of a ladder: each arm's error against its compute, and the multiplier by rung."""

import functools

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jbench._evidence import ladder
from jbench._evidence.figures import operations
from jbench._evidence.study import StudyEvidence
from jbench._stats import trend
from jbench._views.axes import ARM_COLOURS, GREY, MARKERS, VERDICT_COLOURS, drawable, finish, plain_ticks
from jbench._views.figures import Panel, label


def panels(study: StudyEvidence) -> dict[str, Panel]:
    found: dict[str, Panel] = {"errors": functools.partial(_errors, study)}
    if study.trend and study.trend.multipliers:
        found["multiplier"] = functools.partial(_multipliers, study, study.trend)
    return found


def _errors(study: StudyEvidence, ax: Axes) -> None:
    comparisons, task = [row.evidence for row in study.rows], study.first.task
    is_counted = ladder.flops(comparisons) is not None
    has_floors = all(rung.floor is not None for rung in study.rungs)
    floors = np.array([[rung.floor if has_floors else 0] for rung in study.rungs])
    for arm in study.first.arms:
        work = [getattr(evidence, arm.role).details.counted_work for evidence in comparisons]
        computes = drawable(work if is_counted else study.sizes)
        errors = drawable([getattr(rung, arm.role) for rung in study.rungs] - floors)
        colour, name = ARM_COLOURS[arm.role], label(study.first.label(arm), 16, 1)
        ax.plot(computes, errors, color=colour, linewidth=0.6, alpha=0.25)
        ax.plot(computes, errors.mean(1), MARKERS[arm.role] + "-", color=colour, markersize=4, label=name)
    with_neighbours = [index for index, row in enumerate(study.rows) if row.neighbour and is_counted]
    for index in with_neighbours:
        rung, legend = study.rungs[index], "baseline, resized" if index == with_neighbours[0] else None
        means = drawable(np.mean([rung.baseline, rung.neighbour], axis=1) - floors[index])
        ax.plot(
            [rung.compute, rung.neighbour_compute], means, "--", color=ARM_COLOURS["baseline"], label=legend
        )
    ax.set_xscale("log")
    plain_ticks(ax.xaxis)
    if is_counted:
        ax.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: operations(value)))
    metric = task.metric if task.direction == "lower" else f"1 − {task.metric}"
    quantity = f"{metric} above the floor" if has_floors else f"{task.scored_on} {metric}"
    has_one_task = all(evidence.task.arguments == task.arguments for evidence in comparisons)
    title = "Each arm, and each seed" if has_one_task else "Each arm; each rung has its own task"
    finish(ax, title, "FLOP of a run" if is_counted else study.axis, quantity, errors)


def _multipliers(study: StudyEvidence, found: trend.Trend, ax: Axes) -> None:
    factors = list(map(trend.as_factor, found.multipliers))
    ax.axhline(1, color=GREY, linewidth=1)
    ax.plot(drawable([factor.value for factor in factors]), color=GREY, linewidth=1)
    for place, (row, corrected, factor) in enumerate(zip(study.rows, study.corrected, factors, strict=True)):
        colour = VERDICT_COLOURS.get(corrected.verdict, GREY) if row.is_trusted else GREY
        ax.plot([place] * 2, drawable(factor.ci95 or (None, None)), color=colour, linewidth=2)
        ax.plot(
            [place], drawable([factor.value]), "o", color=colour, mfc=colour if colour != GREY else "none"
        )
    ax.set_xticks(range(len(factors)), [f"{size:g}" for size in study.sizes])
    ends = [end for factor in factors for end in factor.ci95 or ()]
    finish(ax, "Compute multiplier (above 1 is better)", study.axis, "times the baseline's compute", ends)
