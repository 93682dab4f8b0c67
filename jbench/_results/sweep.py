"""`Sweep`: one arm's scores over a grid."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jbench._evidence.figures import figure
from jbench._prose import sentences
from jbench._report.fields import number
from jbench._results.result import Models, model_of
from jbench._runs.details import Curve
from jbench._runs.tuning import ConfigScores
from jbench._stats.paired import mean_and_std
from jbench._support.errors import InputError, whole_number
from jbench._views import html, terminal
from jbench._views.summary import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jbench._spec.check import Trained


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """What `jbench.sweep` returns.

    Attributes:
        scores: The test metric, configurations × seeds. A diverged run is NaN.
        curves: With `curves=True`, the training loss, configurations × seeds × epochs.
        params: With `params=True`, the trained parameters, as `params[configuration][seed's position]`.
        timings: Seconds spent tracing, compiling and running, and counts of compilations and runs.

    Example:
        >>> found = jbench.sweep(None, "tabular", seeds=100)
        >>> found.configs, found.scores.mean(axis=1)
    """

    name: str
    track: str
    metric: str
    direction: str
    configs: list[dict[str, Any]]
    seeds: list[int]
    scores: np.ndarray
    curves: np.ndarray | None
    params: list[list[Any]] | None
    timings: dict[str, float]
    _models: Sequence[Models] = ()

    def model(self, config: int = 0, seed: int | None = None) -> Trained:
        """The trained model of the configuration at this position, on a seed, by default the first."""
        if not self._models:
            raise InputError("This sweep kept no weights. Run it with params=True.")
        return model_of(self._models[whole_number("config", config, 0, len(self.configs) - 1)], seed)

    def to_records(self) -> list[dict[str, Any]]:
        """One record for each configuration and seed, for `pandas.DataFrame`."""
        return [
            {**config, "seed": seed, "metric": self.metric, "score": number(score)}
            for config, row in zip(self.configs, self.scores.tolist(), strict=True)
            for seed, score in zip(self.seeds, row, strict=True)
        ]

    def plot(self, panel: str | None = None, *, ax: Axes | None = None) -> Figure:
        """The panels `"scores"`, `"lr"` and, if curves were kept, `"curves"`; see `Result.plot`."""
        from jbench._views import figures, panels

        trials = list(map(ConfigScores.of, self.configs, self.scores))
        bands = [] if self.curves is None else list(map(Curve.of, self.curves))
        return figures.draw(panels.of_sweep(trials, bands, self.metric), panel, ax, self._table().title)

    def _table(self) -> Table:
        means, stds = zip(*map(mean_and_std, self.scores), strict=True)
        rows = [
            [
                sentences.config(config),
                figure(mean, means),
                figure(std),
                str(int((~np.isfinite(row)).sum())),
            ]
            for config, row, mean, std in zip(self.configs, self.scores, means, stds, strict=True)
        ]
        title = f"{self.name} on {self.track}: test {self.metric} over {len(self.seeds)} seeds"
        return Table(title, ["configuration", "mean", "std", "diverged"], rows)

    def __str__(self) -> str:
        return terminal.titled(self._table())

    def __repr__(self) -> str:
        return terminal.plain(f"<Sweep {self._table().title}, {len(self.configs)} configurations>")

    def _repr_html_(self) -> str:
        return html.card(html.table(self._table()))
