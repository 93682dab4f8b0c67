"""The backend for a `Script`: its arms, its scores, and what its guards found."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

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
from jbench._backends.script import validation_only
from jbench._backends.script.agreement import RunScores, is_finite
from jbench._backends.script.guards import Guards
from jbench._backends.script.runs import GUARD_RUNS, Runs
from jbench._backends.script.state import StateGuard
from jbench._runs.details import Controls, Details, ValidationCurves
from jbench._runs.table import ResultWarning
from jbench._runs.task import Environment, Task
from jbench._spec import describe
from jbench._spec.grid import MAX_CONFIGS, search_space
from jbench._spec.script import Arguments, Script
from jbench._spec.signature import without_lr
from jbench._support.errors import InputError, whole_number
from jbench._support.names import plural
from jbench._support.progress import Progress
from jbench._support.snapshots import Snapshot
from jbench._support.text import plain

_LINE_EVERY_S = 60


class ScriptBackend(Backend):
    """Runs arms by a script. See `compare` for the arguments."""

    has_pilots = False  # a script may split one data set by its seed, and pilots would double the cost
    guard_runs: int = GUARD_RUNS  # a stored run that is made again counts as a trial, not as one of these

    def __init__(
        self, script: Script, *, trials: int | None = None, progress: bool = True, cache: bool = True
    ) -> None:
        super().__init__()
        self.script, self.arguments, self.lrs = script, Arguments(script), script.lrs
        self.default_lr = self.arguments.defaults.get("lr")
        self.trials = None if trials is None else whole_number("trials", trials, high=MAX_CONFIGS)
        self.task = Task(script.direction or "lower", script.name, script.metric, "script")
        self.named = Named(script.name, {"trials": trials}, describe.file_of(script.train))
        self.directions = {script.metric: self.task.direction}
        shown = Progress(progress, "runs of the script", _LINE_EVERY_S)
        shown.stage("training")
        self._runs = Runs(script, cache, shown)
        self.parallel_runs = self._runs.runner.scheduler.parallel_runs
        self._chosen_by_outdated: set[str] = set()  # tested runs whose search has yet to be made again
        self._is_to_be_repeated = False
        self.push(self._close)
        self.enter_context(shown)
        self._guards = Guards(self._runs, self.task.sign)
        self._state = StateGuard(self._runs, script.train, self.task.sign)

    def arm(self, name: str, idea: Any, grid: Any = None, metric_only: bool = False) -> Arm:
        """The `idea` is a dict of arguments, or a snapshot to run in."""
        if isinstance(idea, Snapshot):
            self._runs.runner.snapshots[name], idea = idea, None
        else:
            Arguments(self.script, needs_lr=True)
        self.arguments.require(f"the {name}" if name in ("baseline", "idea") else repr(name), idea or {})
        changes, argument = dict(idea or {}), "baseline_grid" if name == "baseline" else "grid"
        listed_lr = {"lr": changes["lr"]} if "lr" in changes else {}
        space = search_space(argument, grid, lambda: listed_lr, self.arguments, self.lrs, self.trials)
        for config in space.configs:
            if grid is not None and (twice := changes.keys() & config.keys()):
                raise InputError(
                    f"The {name} sets {min(twice)!r}, and so does {argument}. Leave it out of one."
                )
            if unset := set(self.arguments.names) - {*self.arguments.defaults, *changes, *config}:
                key = min(unset)
                raise InputError(
                    f"The {name} has no value for {key!r}. Give the Script defaults={{{key!r}: ...}}."
                )
        return Arm(name, space, idea, grid)

    def prepare(self, arms: Sequence[Arm], first: Sequence[Trial]) -> Extras:
        self._runs.prepare(arms, self.guard_runs, self.counts_runs)
        return {}

    def validate(self, trials: Sequence[Trial]) -> list[Validation]:
        results = self._results(trials)
        ends = {arm: self._guards.ends_search(arm) for arm in {trial.arm for trial in trials}}
        self._chosen_by_outdated -= set(map(self._runs.key, trials))
        return [Validation(run["val"], ends[trial.arm]) for trial, run in zip(trials, results, strict=True)]

    def test(self, trials: Sequence[Trial]) -> list[Scores]:
        results, metric = self._results(trials), self.script.metric
        typical = next(filter(is_finite, results), results[0])
        further = [name for name in typical if name not in ("val", "test", "curve", metric)]
        directions = {name: self.script.directions.get(name, "neither") for name in further}
        self.directions = {**self.directions, **directions}
        if "test" not in typical:
            self.task = self.task._replace(scored_on="validation")
        deciding = "test" if "test" in typical else "val"
        return [Scores({**result, metric: result.get(deciding, math.nan)}) for result in results]

    def refresh(self, trials: Sequence[Trial]) -> bool:
        """If stored runs were out of date, a verdict is trusted only once the search is made again."""
        were_stored = self._runs.refresh(trials)
        if were_stored and self._runs.was_tuned_on_outdated(trials):
            self._chosen_by_outdated = set(map(self._runs.key, trials))
        return were_stored

    def shared_rows(self, metric: str, seeds: Sequence[int]) -> None:
        return None

    def estimate(self, arms: Sequence[Arm], trials: Sequence[Trial]) -> CostEstimate:
        """Stored runs cost nothing, except those that are repeated as a check."""
        counts = collections.Counter(trial.arm for trial in self._runs.to_make(trials))
        return CostEstimate(self.script.name, {arm.name: {"runs": counts[arm]} for arm in arms})

    def measure(self, baseline: Tested, idea: Tested) -> Measured:
        firsts = baseline.trials[0], idea.trials[0]
        keys = {self._runs.key(trial._replace(config={**trial.config, "lr": 1})) for trial in firsts}
        seen = [self._guards.seen(arm.typical.arm).values() for arm in (baseline, idea)]
        was_tuned = any(len(runs) > len({trial.seed for trial, _ in runs}) for runs in seen)
        noticed = [
            *self._state.warnings(baseline, idea, was_tuned),
            *self._guards.warnings(baseline, idea),
            *self._score_warnings(baseline, idea),
            *self._raised_warnings(baseline, idea),
            *self._code_warnings(baseline, idea),
        ]
        has_no_change = any(warning.code == "no_change" for warning in noticed)
        return Measured(
            self._details(baseline.trials),
            self._details(idea.trials),
            Controls(same_program=len(keys) == 1 and not has_no_change),
            noticed=noticed,
        )

    def models(self, tested: Tested) -> Models:
        return {}

    def environment(self) -> Environment:
        return Environment(describe.versions(), script_runs=self._runs.summary())

    def _close(self, kind: Any, error: BaseException | None, frames: Any) -> None:
        """After an error the user will change something, so only an interrupted call is resumed."""
        has_failed = isinstance(error, Exception)
        may_resume = not has_failed and bool(error or self._is_to_be_repeated)
        self._runs.close(may_resume, has_failed)

    def _results(self, trials: Sequence[Trial]) -> list[RunScores]:
        results = self._runs.results(trials)
        self._guards.see(trials, results)
        self._state.look()
        return results

    def _score_warnings(self, *arms: Tested) -> Iterator[ResultWarning]:
        tested = [list(zip(arm.trials, self._runs.results(arm.trials), strict=True)) for arm in arms]
        if self.task.scored_on == "validation":
            tried = [list(self._guards.seen(arm.typical.arm).values()) for arm in arms]
            yield validation_only.warning(tested, tried, self.task.direction)
        elif all(result["val"] == result.get("test") for arm in tested for _, result in arm):
            yield ResultWarning(
                "test_is_validation",
                "Each test score equals its validation score, which chose the run. If the script has no test "
                "set, report only 'val'.",
                True,
            )

    def _raised_warnings(self, *arms: Tested) -> Iterator[ResultWarning]:
        for role, tested in zip(("baseline", "idea"), arms, strict=True):
            seen = self._guards.seen(tested.typical.arm).items()
            causes = [(trial.config["lr"], self._runs.used[key].raised) for key, (trial, _) in seen]
            if raised := [(lr, cause) for lr, cause in causes if cause]:
                lr, cause = min(raised)
                yield ResultWarning(
                    "raised_at_high_lr",
                    f"The {role} failed in {plural(len(raised), 'run')} at lr={lr:.3g} or above, and "
                    f"works at lower learning rates, so that counted as divergence. It {plain(cause)}.",
                )

    def _code_warnings(self, *arms: Tested) -> Iterator[ResultWarning]:
        if any(self._runs.key(trial) in self._chosen_by_outdated for arm in arms for trial in arm.trials):
            self._is_to_be_repeated = True
            yield ResultWarning(
                "outdated_tuning",
                "The learning rates were tuned on stored runs, which gave other scores when they were made "
                "again. Make the same call again: it keeps the new runs, and tunes without the old ones.",
                True,
            )
        if edited := self._runs.code.older_in_memory():
            yield ResultWarning(
                "old_code",
                f"{edited} changed after this process loaded it, and was not loaded again, so the runs did "
                "not use the edit. Restart Python, or the notebook's kernel.",
                True,
            )
        if reason := self._runs.store.failure:
            yield ResultWarning(
                "not_stored", f"The runs could not be stored: {reason}. Set JBENCH_CACHE_DIR."
            )

    def _details(self, trials: Sequence[Trial]) -> Details:
        curves, progress = [result.get("curve", []) for result in self._runs.results(trials)], None
        if len(curves[0]) > 1 and len(set(map(len, curves))) == 1:
            progress = ValidationCurves(np.arange(1, len(curves[0]) + 1), list(np.array(curves, float)))
        defaults = without_lr(self.arguments.defaults | dict(trials[0].arm.idea or {}))
        return Details(progress=progress, defaults=describe.config(defaults))
