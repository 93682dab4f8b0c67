"""The options that `compare`, `check`, `sweep`, the studies and campaigns have in common."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jbench._backends.choice import BACKEND_OPTIONS, open_backend
from jbench._backends.protocol import Backend
from jbench._plan.plan import Plan
from jbench._plan.seeds import USUAL, choose_seeds, family_seeds
from jbench._runs.on_run import OnRun
from jbench._stats.paired import MIN_EFFECT
from jbench._support.errors import InputError, suggest


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword arguments of `compare`, whose docstring explains them."""

    baseline: Any = None
    grid: Any = None
    baseline_grid: Any = None
    trials: int | None = None
    seeds: Any = USUAL
    max_seeds: int = 32
    max_runs: int | None = None
    tuned: bool = False
    worth: bool = False
    challenge: bool = False
    match: str | None = None
    margin: float | None = None
    min_effect: float = MIN_EFFECT
    metric: Any = None
    epochs: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    precision: str = "highest"
    vectorize: str = "auto"
    progress: bool = True
    cache: Any = True
    workers: int | None = None
    executor: Any = None
    on_run: OnRun | None = None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        for name in given:
            if name not in NAMES:
                raise InputError(f"There is no option {name!r}. {suggest(name, NAMES)}")
        return Options(**given)

    @staticmethod
    def among(arguments: Mapping[str, Any]) -> "Options":
        """From a function's own arguments, of which only some are options."""
        return Options(**{name: value for name, value in arguments.items() if name in NAMES})

    def replace(self, **changes: Any) -> "Options":
        return dataclasses.replace(self, **changes)

    def plan(
        self,
        ideas: Mapping[str, Any],
        study: str | None = None,
        n_rows: int = 1,
        grids: Mapping[str, Any] | None = None,
    ) -> Plan:
        """A study's default seeds depend on its number of rows. Its arms may have `grids` of their own."""
        if study:
            seeds = family_seeds(None if self.seeds is USUAL else self.seeds, n_rows)
        else:
            seeds = choose_seeds(self.seeds, self.max_seeds, self.tuned)
        return Plan(
            ideas=ideas,
            seeds=seeds,
            baseline=self.baseline,
            grids={"baseline": self.baseline_grid, **dict.fromkeys(ideas, self.grid), **(grids or {})},
            match=self.match,
            margin=self.margin,
            min_effect=self.min_effect,
            challenge=self.challenge,
            max_runs=self.max_runs,
            tuned=self.tuned,
            worth=self.worth,
            study=study,
        )

    def open(self, track: Any, trains: bool = True) -> Backend:
        return open_backend(track, {name: getattr(self, name) for name in BACKEND_OPTIONS}, trains)


NAMES = [field.name for field in dataclasses.fields(Options)]
