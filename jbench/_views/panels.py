"""Each plot of a result, as a function that draws into one axes."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jbench._evidence import divergence
from jbench._evidence.evidence import Evidence
from jbench._prose import sentences
from jbench._runs.details import Curve, Drawing
from jbench._runs.series import VALIDATION, series_of
from jbench._runs.table import ArmRuns
from jbench._runs.tuning import ConfigScores
from jbench._views import intervals
from jbench._views.axes import (
    ARM_COLOURS,
    COLOURS,
    GREY,
    LARGEST,
    MARKERS,
    diverged,
    drawable,
    finish,
    plain_ticks,
)
from jbench._views.figures import LOGS, Panel, label

_MOST_SEEDS = 16  # seeds whose lines are drawn


def of_evidence(evidence: Evidence) -> dict[str, Panel]:
    """The panels for which there is data."""
    panels: dict[str, Panel] = {"pairs": functools.partial(_pairs, evidence)}
    if evidence.test.is_paired:
        panels["differences"] = functools.partial(_differences, evidence)
    if evidence.challenges:
        panels["challenges"] = functools.partial(intervals.challenges, evidence)
    if evidence.idea.tuning.rates:
        panels["lr"] = functools.partial(_lrs_by_seed, evidence)
    elif any(trial.lr for arm in evidence.arms for trial in arm.tuning.sweep):
        sweeps = [
            (_name(evidence, arm), ARM_COLOURS[arm.role], arm.tuning.sweep, arm.tuning.chosen)
            for arm in evidence.arms
        ]
        split = "validation" if evidence.protocol.by_validation else "sweep"
        panels["lr"] = functools.partial(_sensitivity, sweeps, f"mean {split} {evidence.task.metric}")
    if all(arm.details.progress for arm in evidence.arms):
        panels["validation"] = functools.partial(_validation, evidence)
    if bands := [
        (_name(evidence, arm), ARM_COLOURS[arm.role], arm.details.curve)
        for arm in evidence.arms
        if arm.details.curve and len(arm.details.curve.epoch) > 1
    ]:
        panels["curves"] = functools.partial(_curves, bands)
    for check, _ in evidence.checks:
        if check.drawing:
            name = f"{check.name} (check)" if check.name in panels else check.name
            panels[name] = functools.partial(_picture, evidence, check.name, check.drawing)
    logged = dict.fromkeys(name for arm in evidence.arms for name in series_of(arm.details))
    for name in sorted(logged, key=lambda name: name == VALIDATION):
        panels[f"{LOGS}: {name}"] = functools.partial(_logged, evidence, name)
    return panels


def of_sweep(trials: Sequence[ConfigScores], bands: Sequence[Curve], metric: str) -> dict[str, Panel]:
    panels: dict[str, Panel] = {
        "scores": functools.partial(_scores, trials, metric),
        "lr": functools.partial(_sensitivity, [("", COLOURS[0], trials, None)], f"mean test {metric}"),
    }
    if bands:
        named = [
            (label(sentences.config(t.config), 18, 1), COLOURS[i % len(COLOURS)], bands[i])
            for i, t in enumerate(trials)
        ]
        panels["curves"] = functools.partial(_curves, named)
    return panels


def _name(evidence: Evidence, arm: ArmRuns) -> str:
    return label(evidence.label(arm).lstrip("_"), 22, 1)  # a legend leaves out a name that starts with _


def _pairs(evidence: Evidence, ax: Axes) -> None:
    scores = [drawable(arm.scores) for arm in evidence.arms]
    if evidence.test.is_paired:
        ax.plot([0, 1], scores, color=GREY, linewidth=0.9, alpha=max(0.1, min(0.7, 10 / evidence.n)))
    for x, arm in enumerate(evidence.arms):
        xs = np.full(len(arm.scores), x)
        ax.plot(xs, scores[x], MARKERS[arm.role], color=ARM_COLOURS[arm.role], markersize=5, alpha=0.85)
        diverged(ax, x + 0.05 * np.linspace(-1, 1, arm.diverged) * min(arm.diverged - 1, 4))
    counts = [f"\n{arm.diverged} diverged" if arm.diverged else "" for arm in evidence.arms]
    names = [_name(evidence, arm) + count for arm, count in zip(evidence.arms, counts, strict=True)]
    ax.set_xticks([0, 1], names)
    ax.set_xlim(-0.35, 1.35)
    quantity = f"{evidence.task.scored_on} {evidence.task.metric}"
    finish(ax, f"Each seed ({evidence.task.direction} is better)", "", quantity, np.hstack(scores))


def _differences(evidence: Evidence, ax: Axes) -> None:
    test = evidence.test
    diffs = drawable(test.per_seed_diffs)
    ax.axhline(0, color=GREY, linewidth=1)
    if test.ci95:
        ax.axhspan(*drawable(test.ci95), color=COLOURS[2], alpha=0.2, linewidth=0, label="95% interval")
    if test.delta_mean is not None:
        ax.axhline(float(drawable(test.delta_mean)), color=COLOURS[2], label="mean")
    ax.plot(diffs, "D", color=COLOURS[3], markersize=5 if evidence.n <= 64 else 2)
    diverged(ax, np.flatnonzero(np.isnan(diffs)))
    most_ticks = 8 if max(map(abs, evidence.protocol.seeds)) < 1000 else 3
    ticks = range(0, evidence.n, math.ceil(evidence.n / most_ticks))
    ax.set_xticks(ticks, [label(str(evidence.protocol.seeds[i]), 10, 1) for i in ticks])
    ax.set_xlim(-0.6, evidence.n - 0.4)
    ax.use_sticky_edges = False
    side = "below" if evidence.task.direction == "lower" else "above"
    finish(ax, f"Differences ({side} 0 favours the idea)", "seed", "idea − baseline")


def _sensitivity(
    sweeps: Sequence[tuple[str, str, Sequence[ConfigScores], ConfigScores | None]], ylabel: str, ax: Axes
) -> None:
    """A line for each setting of the other hyperparameters, or one if none had two learning rates."""
    seen = []
    for name, colour, trials, chosen in sweeps:
        trials = sorted((t for t in trials if t.lr and 1 / LARGEST < t.lr < LARGEST), key=lambda t: t.lr or 0)
        groups: dict[str, list[ConfigScores]] = {}
        for trial in trials:
            groups.setdefault(repr({k: v for k, v in trial.config.items() if k != "lr"}), []).append(trial)
        repeats_rates = len({trial.lr for trial in trials}) < len(trials)
        for index, group in enumerate(groups.values() if repeats_rates else [trials]):
            lrs = drawable([trial.lr for trial in group])
            means = drawable([trial.mean for trial in group])
            style = "s-" if colour == ARM_COLOURS["idea"] else "o-"
            shown = None if index or not group else name
            ax.plot(lrs, means, style, color=colour, markersize=4, label=shown)
            seen += means.tolist()
        diverged(ax, [trial.lr for trial in trials if trial.mean is None], colour)
        if chosen and any(trial is chosen for trial in trials):
            ring = drawable([chosen.lr, chosen.mean])
            ax.plot(*ring, "o", markersize=12, markerfacecolor="none", color=colour)
    ax.set_xscale("log")
    plain_ticks(ax.xaxis)
    ringed = " (ring: chosen)" if any(sweep[3] for sweep in sweeps) else ""
    finish(ax, f"Sensitivity to lr{ringed}", "lr", ylabel, seen)


def _lrs_by_seed(evidence: Evidence, ax: Axes) -> None:
    """A line for each seed, with a mark at the learning rate it kept."""
    seen = []
    for arm in evidence.arms:
        colour, shown = ARM_COLOURS[arm.role], arm.tuning.searches[:_MOST_SEEDS]
        for search in shown:
            lrs, scores = drawable([search.lrs, search.scores])
            ax.plot(lrs, scores, ".-", markersize=3, color=colour, linewidth=0.8, alpha=0.45)
            seen += search.scores.tolist()
        kept = [(r.chosen, r.scores[np.abs(r.lrs - r.chosen).argmin()]) for r in shown]
        lrs, scores = drawable(kept).reshape(-1, 2).T
        ax.plot(lrs, scores, MARKERS[arm.role], color=colour, markersize=4, label=_name(evidence, arm))
        diverged(ax, drawable([lr for r in shown for lr in r.lrs[np.isnan(r.scores)]]), colour)
    ax.set_xscale("log")
    plain_ticks(ax.xaxis)
    finish(ax, "Each seed's lr (mark: chosen)", "lr", f"validation {evidence.task.metric}", seen)


def _validation(evidence: Evidence, ax: Axes) -> None:
    seen = []
    for arm in evidence.arms:
        steps, values = series_of(arm.details)[VALIDATION]
        scores, colour = drawable(values), ARM_COLOURS[arm.role]
        ax.plot(steps, scores[:_MOST_SEEDS].T, color=colour, linewidth=0.6, alpha=0.25)
        style = MARKERS[arm.role] + "-"
        ax.plot(steps, np.median(scores, 0), style, color=colour, markersize=3, label=_name(evidence, arm))
        seen += scores.ravel().tolist()
    if evidence.task.floor is not None:
        ax.axhline(
            float(drawable(evidence.task.floor)), color=GREY, linewidth=1, linestyle=":", label="floor"
        )
    unit = "step" if evidence.task.source == "track" else "point of the run's curve"
    finish(ax, "Validation curves (median and seeds)", unit, f"validation {evidence.task.metric}", seen)


def _logged(evidence: Evidence, name: str, ax: Axes) -> None:
    """The median and the range of the seeds that are finite at each step."""
    seen: list[float] = []
    for arm in evidence.arms:
        if (series := series_of(arm.details).get(name)) is None:
            continue
        values = np.ma.masked_invalid(drawable(series.values))
        masked = np.ma.median(values, 0), values.min(0), values.max(0)
        band = Curve(series.steps, *(statistic.filled(np.nan) for statistic in masked))
        seen += _band(ax, band, _name(evidence, arm), ARM_COLOURS[arm.role], is_dashed=arm is evidence.idea)
    for arm in evidence.arms:
        runs = divergence.of_runs(evidence.runs, arm, diverged=True)
        diverged(ax, [run.step for run in runs if run.step is not None], ARM_COLOURS[arm.role])
    unit = "step" if evidence.task.source == "track" else "point of the run's curve"
    quantity = f"validation {evidence.task.metric}" if name == VALIDATION else name
    finish(ax, f"{name} (median and range)", unit, quantity, seen)


def _curves(bands: Sequence[tuple[str, str, Curve]], ax: Axes) -> None:
    seen = []
    for index, (name, colour, band) in enumerate(bands):
        shown = name if len(bands) <= len(COLOURS) else None
        seen += _band(ax, band, shown, colour, is_dashed=index % 2 == 1)
    finish(ax, "Learning curves (median and range)", "epoch", "training loss, each arm's own", seen)


def _band(ax: Axes, band: Curve, name: str | None, colour: str, is_dashed: bool) -> list[float]:
    """Draws a median with its range, and gives the values that the axes must span."""
    xs, median, low, high = map(drawable, band)
    marker = "o" if np.isfinite(median).sum() == 1 else ""
    ax.plot(xs, median, "--" if is_dashed else "-", marker=marker, color=colour, label=name)
    ax.fill_between(xs, low, high, color=colour, alpha=0.2, linewidth=0)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    return [*low, *high]


def _scores(trials: Sequence[ConfigScores], metric: str, ax: Axes) -> None:
    for x, trial in enumerate(trials):
        spread = x + np.linspace(-0.25, 0.25, len(trial.scores))
        alpha = 0.6 if len(spread) < 100 else 0.25
        ax.plot(spread, drawable(trial.scores), "o", color=COLOURS[0], markersize=3, alpha=alpha)
        diverged(ax, spread[~np.isfinite(trial.scores)])
    if len(trials) <= 4:
        names = [label(sentences.config(trial.config), 13, 3) for trial in trials]
        ax.set_xticks(range(len(trials)), names, fontsize=8)
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True))
    finish(ax, "Every seed", "configuration", f"test {metric}", [trial.scores for trial in trials])


def _picture(evidence: Evidence, name: str, drawing: Drawing, ax: Axes) -> None:
    names = {arm.role: evidence.label(arm) for arm in evidence.arms}
    for index, (text, arm, xs, ys) in enumerate(drawing.series):
        colour = ARM_COLOURS.get(arm or "", COLOURS[(index + 1) % len(COLOURS)])
        shown = label(f"{names.get(arm or '', '')} {text}".strip().lstrip("_"), 22, 1)
        lines = list(zip(xs, ys, strict=False))
        for row, (x, y) in enumerate(line for line in lines if len(line[0]) == len(line[1])):
            width = 1.6 if len(lines) == 1 else 0.9
            style = "--" if index % 2 and not arm else "-"
            legend = None if row else shown
            ax.plot(drawable(x), drawable(y), style, color=colour, linewidth=width, label=legend)
    if drawing.log:
        for scale, axis, side in ((ax.set_xscale, ax.xaxis, 0), (ax.set_yscale, ax.yaxis, 1)):
            if any((np.asarray(line.get_data()[side]) > 0).any() for line in ax.lines):
                scale("log")
                plain_ticks(axis)
    finish(ax, name, drawing.xlabel, drawing.ylabel)
