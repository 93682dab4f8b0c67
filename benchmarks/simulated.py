"""A backend that looks its runs up, so that the plan, the search and the evidence can be measured quickly."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jbench._backends.protocol import (
    Arm,
    Backend,
    CostEstimate,
    Extras,
    Measured,
    Models,
    Named,
    Scores,
    Tested,
    Trial,
    Validation,
)
from jbench._evidence.evidence import Evidence, assemble
from jbench._plan.experiment import Experiment
from jbench._plan.plan import Plan
from jbench._plan.seeds import choose_seeds
from jbench._runs.details import Controls, Details
from jbench._runs.task import Environment, Task
from jbench._spec.grid import search_space
from jbench._spec.signature import Signature, identity_of
from jbench._stats.paired import BETTER, WORSE
from jbench._stats.rows import SharedRows

Config = Mapping[str, Any]
Train = Callable[[int, Config], Sequence[float]]  # from a seed and a configuration to (validation, test)
LRS = (0.001, 0.003, 0.009)
STEPS = 192
ACCELERATOR = 1024  # runs at once


class Simulated(Backend):
    """Each idea is a `Train`, and so is the baseline.

    Args:
        open_to_tuning: The extra hyperparameters that an arm may be given.
        constant: The validation score of a constant prediction.

    Attributes:
        runs: The scores of each run so far, by the arm's name, the seed and the configuration's identity.
        rounds: The trials of each call of `validate`.
    """

    def __init__(
        self,
        *,
        parallel_runs: int = 1,
        lrs: Sequence[float] = LRS,
        best_lr: float | None = None,
        direction: str = "lower",
        has_pilots: bool = True,
        shared: SharedRows | None = None,
        open_to_tuning: Sequence[str] = (),
        constant: float = math.nan,
    ) -> None:
        super().__init__()
        self.task, self.named = Task(direction, "simulated", "error", "script"), Named("simulated", {}, None)
        self.directions, self.trials = {"error": direction}, None
        self.parallel_runs, self.lrs, self.best_lr, self.has_pilots = parallel_runs, lrs, best_lr, has_pilots
        self._shared, self._open_to_tuning, self._constant = shared, open_to_tuning, constant
        self.runs: dict[tuple[str, int, Any], Sequence[float]] = {}
        self.rounds: list[Sequence[Trial]] = []

    def arm(self, name: str, idea: Any, grid: Any = None, metric_only: bool = False) -> Arm:
        space = search_space("grid", grid, lambda: None, Signature(lambda base, k=0: base), self.lrs)
        return Arm(name, space, idea, grid, STEPS)

    def validate(self, trials: Sequence[Trial]) -> list[Validation]:
        self.rounds.append(trials)
        return [Validation(self._run(trial)[0], constant=self._constant) for trial in trials]

    def test(self, trials: Sequence[Trial]) -> list[Scores]:
        return [Scores({"error": self._run(trial)[1]}) for trial in trials]

    def shared_rows(self, metric: str, seeds: Sequence[int]) -> SharedRows | None:
        return self._shared

    def measure(self, baseline: Tested, idea: Tested) -> Measured:
        return Measured(Details(), Details(), Controls())

    def prepare(self, arms: Sequence[Any], first: Sequence[Trial]) -> Extras:
        return {
            arm: [key for key in self._open_to_tuning if key not in arm.space.settings[0]] for arm in arms
        }

    def estimate(self, arms: Sequence[Any], trials: Sequence[Trial]) -> CostEstimate:
        return CostEstimate("simulated", {})

    def models(self, tested: Tested) -> Models:
        return {}

    def environment(self) -> Environment:
        return Environment()

    def compare(self, baseline: Train, idea: Train, seeds: Any = 8, **options: Any) -> Evidence:
        """`options` are the fields of a `Plan`."""
        plan = Plan({"idea": idea}, choose_seeds(seeds), baseline, **options)
        return assemble(Experiment(self, plan).run()["idea"])

    def _run(self, trial: Trial) -> Sequence[float]:
        key = trial.arm.name, trial.seed, identity_of(trial.config)
        if key not in self.runs:
            self.runs[key] = trial.arm.idea(trial.seed, trial.config)
        return self.runs[key]


class Outcome(NamedTuple):
    """Of one comparison. A win and a loss count only if they are trusted."""

    won: bool
    lost: bool
    is_untrusted: bool
    runs: int
    rounds: int


def outcome(arms: Sequence[Train], parallel_runs: int = 1, seeds: Any = 8, **options: Any) -> Outcome:
    backend = Simulated(parallel_runs=parallel_runs)
    found = backend.compare(*arms, seeds, **options)
    verdict = found.verdict if found.conclusion.trusted else None
    is_untrusted = verdict is None and found.verdict in (BETTER, WORSE)
    return Outcome(verdict == BETTER, verdict == WORSE, is_untrusted, len(backend.runs), len(backend.rounds))
