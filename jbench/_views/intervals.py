"""Plots of several comparisons: effects by arm, track, rung or challenge."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jbench._evidence.evidence import Evidence
from jbench._evidence.ladder import as_errors
from jbench._evidence.study import StudyEvidence
from jbench._stats.paired import NO_WIN, PairedTest
from jbench._views import ladder
from jbench._views.axes import GREY, VERDICT_COLOURS, drawable, finish
from jbench._views.figures import Panel, label


class DrawnEffect(NamedTuple):
    """A test, to be drawn in percent of `unit`, which is signed so that below 0 is better."""

    name: str
    test: PairedTest
    unit: float
    verdict: str


def of_study(study: StudyEvidence) -> dict[str, Panel]:
    in_errors = study.kind != "ablation"
    effects = [
        DrawnEffect(
            row.label,
            corrected.test,
            unit(row.evidence, in_errors),
            corrected.verdict if row.is_trusted else NO_WIN,
        )
        for row, corrected in zip(study.rows, study.corrected, strict=True)
    ]
    quantity = "error" if in_errors else study.first.task.metric
    direction = "lower" if in_errors else study.first.task.direction
    panels: dict[str, Panel] = {
        "effects": functools.partial(_forest, "Effects", effects, quantity, direction)
    }
    if study.kind == "scale":
        return ladder.panels(study) | panels
    return panels | ({"wins": functools.partial(_wins, study)} if study.kind == "suite" else {})


def challenges(evidence: Evidence, ax: Axes) -> None:
    effects = [DrawnEffect("as compared", evidence.test, unit(evidence, False), evidence.verdict)]
    effects += [
        DrawnEffect(str(c), c.rematch.test, abs(float(c.rematch.scores[0].mean())), c.rematch.test.verdict)
        for c in evidence.challenges
        if c.rematch
    ]
    _forest("Challenges", effects, evidence.task.metric, evidence.task.direction, ax)


def unit(evidence: Evidence, as_error: bool) -> float:
    baseline_mean = abs(evidence.baseline.mean or np.nan)
    if not as_error:
        return baseline_mean
    error = float(as_errors(evidence)[0].mean())
    return evidence.task.sign * (error if error > 0 else baseline_mean)


def _percents(effect: DrawnEffect) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each seed's difference, their mean, and its interval."""
    test = effect.test
    with np.errstate(all="ignore"):
        found = (test.per_seed_diffs, [test.delta_mean], test.ci95 or (None, None))
        seeds, mean, ends = (drawable(100 * drawable(values) / effect.unit) for values in found)
    if test.ratio_ci95 and test.delta_rel_pct is not None and np.isclose(mean[0], test.delta_rel_pct):
        ends = drawable(100 * (np.array(test.ratio_ci95) - 1))
    return seeds, mean, ends


def _forest(title: str, effects: Sequence[DrawnEffect], quantity: str, direction: str, ax: Axes) -> None:
    ax.axvline(0, color=GREY, linewidth=1)
    seen = []
    for y, effect in enumerate(effects):
        (seeds, mean, ends), colour = _percents(effect), VERDICT_COLOURS.get(effect.verdict, GREY)
        ax.plot(seeds, y + np.linspace(0.14, 0.3, len(seeds)), ".", color=colour, markersize=3, alpha=0.5)
        ax.plot(ends, [y, y], color=colour, linewidth=2)
        ax.plot(mean, [y], "o", color=colour, markerfacecolor=colour if colour != GREY else "none")
        if effect.test.delta_mean is None:
            ax.text(
                0.5, y, "diverged", transform=ax.get_yaxis_transform(), ha="center", va="center", fontsize=8
            )
        seen += [*np.abs(seeds), *np.abs(ends)]
    side = "left" if direction == "lower" else "right"
    finish(ax, f"{title} ({side} is better; filled: significant)", f"change in {quantity}, %", "")
    if np.nanmax([0, *seen]) > 300:
        ax.set_xscale("symlog", linthresh=10)
        ax.xaxis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    _names(ax, [effect.name for effect in effects])


def _wins(study: StudyEvidence, ax: Axes) -> None:
    pooled = study.pooled
    ax.axvline(50, color=GREY, linewidth=1)
    shares = [100 * corrected.test.win_probability for corrected in study.corrected]
    ax.plot(shares, range(len(shares)), "o", color=GREY)
    colour = VERDICT_COLOURS.get(pooled.verdict, GREY)
    ax.plot(100 * drawable(pooled.ci95 or (None, None)), [len(shares)] * 2, color=colour, linewidth=2)
    ax.plot([100 * pooled.win_probability], [len(shares)], "D", color=colour)
    ax.set_xlim(-4, 104)
    finish(ax, "Runs that the idea wins", "%; pooled with its 95% interval", "")
    _names(ax, [*(row.label for row in study.rows), "pooled"])


def _names(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), [label(name, 22, 2 if len(names) <= 8 else 1) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    title = ax.get_title("left")
    ax.set_title("", loc="left")
    ax.set_title(title, fontsize=10, loc="right")  # long names leave the axes too narrow to start it there
