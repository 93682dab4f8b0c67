"""The scores of trials, from stored runs or new ones.

No record of a run's inputs is complete, so a stored run may be out of date. Stored runs may steer the search,
and show that there is no win. Before a verdict makes a claim, `refresh` makes its runs again.
"""

import collections
import math
import os
import statistics
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jbench._backends.cache import SCRIPT_RUNS
from jbench._backends.protocol import Arm, Trial
from jbench._backends.script import inputs, source
from jbench._backends.script.agreement import ROUNDING, RunScores, agree, gap, is_finite
from jbench._backends.script.log_folder import LogFolder
from jbench._backends.script.runner import ScriptRunner
from jbench._backends.script.store import RunStore, Stored
from jbench._runs.task import ScriptRuns
from jbench._spec.script import Script
from jbench._spec.signature import identity_of
from jbench._support.errors import InputError
from jbench._support.files import cache_folder, digest
from jbench._support.names import name_of
from jbench._support.progress import Progress

GUARD_RUNS = 2  # one on another seed, and one repeat
_NOISE_MULTIPLE = 10  # of the difference between two new runs: a stored run that is this close is the same
_NOISY_SHARE = 0.02  # of a score. If a script is noisy at all, a stored run this close may steer the search.
_OUTDATED = "a repeat gave other scores"


class Runs:
    """Each run is stored as it ends, since runs are expensive.

    Attributes:
        used: The run that stands for each trial, by its key.
        repeat: The two results of a trial that was executed twice, if one was.
        repeats_exactly: Whether a check has shown that the script does.
        guard_runs_left: How many more runs the guards may make beyond the trials.
    """

    def __init__(self, script: Script, cache: bool, progress: Progress) -> None:
        self._script = script
        folder = cache_folder() / SCRIPT_RUNS
        self.store = RunStore(folder if cache else None)
        self._logs = LogFolder(folder / "logs" if cache else None)
        self.runner = ScriptRunner(script, self._logs, progress)
        self.code = self.runner.code
        what = name_of(script.train) if callable(script.train) else script.train
        reading = dict(script.patterns), str(script.score_file)
        self._identity = source.of_value([what, os.getcwd(), reading, script.gpus, script.version])
        self.used: dict[str, Stored] = {}
        self.repeat: tuple[RunScores, RunScores] | None = None
        self.repeats_exactly = False
        self.guard_runs_left = GUARD_RUNS
        self._keys: dict[Any, tuple[str, Trial]] = {}
        self._taken: dict[str, Trial] = {}  # all that were ever taken from the store
        self._may_claim: dict[str, bool] = {}  # for those still used, whether a claim may rest on them
        self._discarded: set[str] = set()  # those that turned out to be out of date
        self._checks: dict[str, Stored] = {}  # the new runs that checked some of them
        self._series: dict[Arm, str] = {}  # to which an arm's new runs belong
        self._checked: dict[str, bool] = {}  # by series, whether its check was the same within the noise
        self._not_reused = collections.Counter[str]()

    def prepare(self, arms: Sequence[Arm], guard_runs: int, counts_runs: bool) -> None:
        self.guard_runs_left = guard_runs
        self.runner.prepare(arms, may_repeat=not counts_runs)
        asked = source.of_value([[arm.idea, arm.space.configs, *self._tree(arm)] for arm in arms])
        self.store.begin(digest([self._identity, self.code.function, asked]))

    def close(self, may_resume: bool, has_failed: bool) -> None:
        if has_failed:  # what ended the comparison may have been the cause of those errors too
            self.store.drop(key for key, run in self.used.items() if run.raised and key not in self._taken)
        if self.runner.n_executed and not may_resume:
            self.store.finish()
        self.code.close()
        self._logs.close()

    def key(self, trial: Trial) -> str:
        """It is worked out once for a trial, since a run may change an argument in place."""
        identity = trial.arm, trial.seed, identity_of(trial.config)
        if identity not in self._keys:
            arguments = source.of_value(self.runner.arguments(trial))
            self._keys[identity] = digest([self._identity, arguments, *self._tree(trial.arm)]), trial
        return self._keys[identity][0]

    def to_make(self, trials: Sequence[Trial]) -> list[Trial]:
        """Those that would be executed, if the checks of stored runs pass and the verdict is a tie."""
        missing = self._missing(trials)
        stored = {key: run for key, run in self._stored(missing).items() if not self.code.change_since(run)}
        checks = self._to_check(stored)
        return [trial for key, trial in missing.items() if key not in stored or key in checks]

    def results(self, trials: Sequence[Trial]) -> list[RunScores]:
        self._reuse(self._missing(trials))
        self.runner.run(self._missing(trials), self._keep)
        return [self.used[self.key(trial)].scores for trial in trials]

    def refresh(self, tested: Sequence[Trial]) -> bool:
        """Make again the stored runs among and beside these. True if there were any.

        If one gives other scores, every stored run of its series is dropped from `used`.
        """
        trials = {self.key(trial): trial for trial in (*tested, *self._neighbours(tested))}
        stored = {key: self.used[key] for key in trials if not self._may_claim.get(key, True)}

        def replace(key: str, trial: Trial, run: Stored) -> None:
            old = stored[key]
            if not agree(old.scores, run.scores) and (is_finite(old.scores) or is_finite(run.scores)):
                self._discard(old.series)
            elif key in self._may_claim and key not in self._checks:
                self._not_reused["the verdict would rest on them"] += 1
            self._keep(key, trial, run)

        for key in stored.keys() & self._checks.keys():
            replace(key, trials[key], self._checks[key])
        self.runner.run({key: trials[key] for key in stored if key not in self._checks}, replace)
        return bool(stored)

    def was_tuned_on_outdated(self, tested: Sequence[Trial]) -> bool:
        """Whether stored runs other than these were used, and have been shown to be out of date."""
        return bool(self._discarded - set(map(self.key, tested)))

    def run_again(self, trial: Trial, first: RunScores) -> None:
        """Set `repeat`. The trial keeps its first result."""

        def note(key: str, trial: Trial, run: Stored) -> None:
            self.repeat = first, run.scores

        self.guard_runs_left -= 1
        self.runner.run({self.key(trial): trial}, note)

    def guard_result(self, trial: Trial) -> RunScores:
        """That of a trial that only a guard asks for."""
        self.guard_runs_left -= 1
        return self.results([trial])[0]

    def forget(self) -> None:
        """Remove the runs of this comparison from the store, and store no more."""
        self.store.drop(self.used)
        self.store.finish()
        self.store = RunStore(None)

    def summary(self) -> ScriptRuns:
        return ScriptRuns(
            made=self.runner.n_executed,
            reused=len(self._may_claim.keys() - self._checks.keys()),
            not_reused=dict(+self._not_reused),
            logs=inputs.shown(self._logs.folder) if self._logs.has_output else None,
            commit=self.code.commit,
            has_changes=self.code.has_changes,
            packages=self.code.packages(),
        )

    def _tree(self, arm: Arm) -> list[str]:
        return [self.runner.snapshots[arm.name].tree] if self.runner.snapshots else []

    def _missing(self, trials: Sequence[Trial]) -> dict[str, Trial]:
        """Seed by seed, so that a machine that grows slower or faster favours no arm."""
        missing: dict[str, Trial] = {}
        for trial in sorted(trials, key=lambda trial: trial.seed):
            if self.key(trial) not in self.used:
                missing.setdefault(self.key(trial), trial)
        return missing

    def _stored(self, trials: Mapping[str, Trial]) -> dict[str, Stored]:
        """For each trial that has any, the newest run whose inputs are unchanged, or else the newest."""
        found = {}
        for key, trial in trials.items():
            if runs := [run for run in self.store.get(key) if not run.raised or self.runner.may_raise(trial)]:
                found[key] = min(runs, key=lambda run: bool(self.code.change_since(run)))
        return found

    def _reuse(self, trials: Mapping[str, Trial]) -> None:
        unchanged = {}
        for key, run in self._stored(trials).items():
            if change := self.code.change_since(run):
                self._not_reused[f"{change} changed"] += 1
            else:
                unchanged[key] = run
        to_check = {key: trials[key] for key in self._to_check(unchanged)}
        self.runner.run(to_check, lambda key, trial, run: self._checks.update({key: run}))
        for key, trial in to_check.items():
            self._check(key, trial, unchanged[key])
        for key, run in unchanged.items():
            if run.series in self._checked or self._script.trust_stored:
                self._take(key, trials[key], run)
            elif key not in self.used:
                was_checked = any(unchanged[check].series == run.series for check in to_check)
                self._not_reused[_OUTDATED if was_checked else "a run that diverged cannot be checked"] += 1

    def _to_check(self, stored: Mapping[str, Stored]) -> list[str]:
        """The run to repeat from each series. It is the best, since one that learns nothing shows nothing."""
        if self._script.trust_stored:
            return []
        finite = [key for key, run in stored.items() if is_finite(run.scores)]
        finite.sort(key=lambda key: stored[key].scores["val"], reverse=self._script.direction == "lower")
        best = {stored[key].series: key for key in finite}
        return [key for series, key in best.items() if series not in self._checked]

    def _check(self, key: str, trial: Trial, stored: Stored) -> None:
        """Without it, a tie could be shown long after the change that ended it."""
        new = self._checks[key]
        difference = gap(stored.scores, new.scores)
        self.repeats_exactly |= difference == 0
        if difference > ROUNDING and self.guard_runs_left and not self.repeat:
            self.run_again(trial, new.scores)
        noise = gap(*self.repeat) if self.repeat else 0
        is_same = difference <= max(ROUNDING, _NOISE_MULTIPLE * noise) < math.inf
        if is_same or (noise > 0 and difference <= _NOISY_SHARE):
            self._checked[stored.series] = is_same
            self._series.setdefault(trial.arm, stored.series)
        else:
            self._discard(stored.series)
            self._keep(key, trial, new)

    def _take(self, key: str, trial: Trial, run: Stored) -> None:
        """A run that was repeated as a check keeps its stored scores, so that the search goes as it went."""
        self.code.use(run.inputs)
        self._use(key, trial, run)
        self._taken[key] = trial
        is_resumed = run.made_by == self.store.call_id and self._checked.get(run.series)
        self._may_claim[key] = bool(is_resumed or self._script.trust_stored)

    def _neighbours(self, tested: Sequence[Trial]) -> Iterator[Trial]:
        """Each arm's stored runs that are nearest to half and to twice its learning rate.

        A change such as a longer limit on the epochs leaves the best run as it was, and makes another better.
        """
        keys = set(map(self.key, tested))
        for arm in dict.fromkeys(trial.arm for trial in tested):
            chosen = statistics.median(trial.config["lr"] for trial in tested if trial.arm is arm)
            others = [trial for key, trial in self._taken.items() if trial.arm is arm and key not in keys]
            for lr in (chosen / 2, chosen * 2) if others else ():
                distances = [abs(math.log(trial.config["lr"] / lr)) for trial in others]
                yield others[distances.index(min(distances))]

    def _discard(self, series: str) -> None:
        """Use none of its stored runs again. The new runs that have joined it get a series of their own."""
        self.store.mark_outdated(series)
        self._checked.pop(series, None)
        successor = uuid.uuid4().hex
        self._series = {arm: successor if name == series else name for arm, name in self._series.items()}
        for key in [key for key, run in self.used.items() if run.series == series]:
            if key in self._may_claim:
                del self.used[key], self._may_claim[key]
                self._discarded.add(key)
                self._not_reused[_OUTDATED] += key not in self._checks
            else:
                self.used[key] = self.used[key]._replace(series=successor)
                self.store.put(key, self.used[key])

    def _keep(self, key: str, trial: Trial, run: Stored) -> None:
        series = self._series.setdefault(trial.arm, uuid.uuid4().hex)
        self._use(key, trial, run._replace(series=series))
        self._may_claim.pop(key, None)
        self.store.put(key, self.used[key])

    def _use(self, key: str, trial: Trial, run: Stored) -> None:
        """Either all runs have a test score or none has. One that diverged may have ended before its test."""
        other = next((other.scores for other in self.used.values() if is_finite(other.scores)), None)
        if other and is_finite(run.scores) and ("test" in other) != ("test" in run.scores):
            raise InputError(
                f"Only some runs of the script give a 'test' score, as the {trial.arm.name}'s on seed "
                f"{trial.seed} shows. Make its last result the same in every run."
            )
        self.used[key] = run
