"""Executing a script's trials, and deciding what a run that failed means."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jbench._backends.protocol import Arm, Trial
from jbench._backends.script import inputs, log_folder
from jbench._backends.script.agreement import RunScores, is_finite
from jbench._backends.script.code import Code
from jbench._backends.script.execution import RunOutcome
from jbench._backends.script.inputs import Record
from jbench._backends.script.log_folder import LogFolder
from jbench._backends.script.scheduler import Scheduler
from jbench._backends.script.store import Stored
from jbench._spec import describe
from jbench._spec.script import Arguments, Script
from jbench._spec.signature import identity_of, without_lr
from jbench._support import secrets
from jbench._support.errors import Failure, UserCodeError
from jbench._support.progress import Progress
from jbench._support.snapshots import Snapshot
from jbench._support.text import plain

OnRun = Callable[[str, Trial, Stored], object]  # it is told each run's key, trial and result as the run ends


class Made(NamedTuple):
    """One execution that gave scores, in the `batch` of those that were started together."""

    trial: Trial
    scores: RunScores
    record: Record
    batch: int


class _Raised(NamedTuple):
    """A run that raised at a high learning rate: its result if it diverged, and its error if it did not."""

    trial: Trial
    run: Stored
    error: UserCodeError


class ScriptRunner:
    """A run that fails ends the comparison, since no score can stand in for it.

    The exception is one that raises at a learning rate above the script's own, which the search has chosen.
    That run has diverged, if it raises again and a lower learning rate works.

    Attributes:
        snapshots: By the name of the arm, if the arms are versions of the code.
        n_executed: With the runs that raised.
        may_repeat: False if the user limits the runs, so that an error is believed the first time.
    """

    def __init__(self, script: Script, logs: LogFolder, progress: Progress) -> None:
        self._script, self._defaults = script, Arguments(script).defaults
        self._takes_lr = Arguments(script).takes("lr")
        self._logs, self._progress = logs, progress
        if not callable(script.train):
            logs.secrets.update(secrets.in_command(list(map(str, script.train))))
        self.snapshots: dict[str, Snapshot] = {}
        self.scheduler = Scheduler(script, logs, self.snapshots)
        self.code = Code(script)
        self.made: list[Made] = []
        self.n_executed = 0
        self.may_repeat = True
        self._listed_lrs: set[float] = set()
        self._lowest_raising: dict[Any, float] = {}  # by arm and setting
        self._batch = 0

    def prepare(self, arms: Sequence[Arm], may_repeat: bool) -> None:
        self.may_repeat = may_repeat
        self._listed_lrs = {c["lr"] for arm in arms if arm.space.lists_rates for c in arm.space.configs}

    def arguments(self, trial: Trial) -> dict[str, Any]:
        config = trial.config if self._takes_lr else {}
        return {"seed": trial.seed, **self._defaults, **(trial.arm.idea or {}), **config}

    def may_raise(self, trial: Trial) -> bool:
        lr = trial.config["lr"]
        return lr > max(self._script.lrs) and lr not in self._listed_lrs

    def run(self, trials: Mapping[str, Trial], on_run: OnRun) -> None:
        first = len(self.made) if self.may_repeat else 0  # an older run cannot show that the machine is well
        raised = self._run_batch(trials, on_run)
        for key in sorted(raised, key=lambda key: trials[key].config["lr"]):
            trial, run, error = raised[key]
            if trial.config["lr"] < self._lowest_raising.get(_setting_of(trial), math.inf):
                if not self._works_below(trial, since=first):
                    raise error
                if self.may_repeat and not self._run_batch({key: trial}, on_run):
                    continue  # it was chance, such as a card that was full
                self._lowest_raising[_setting_of(trial)] = trial.config["lr"]
            on_run(key, trial, run)

    def _works_below(self, trial: Trial, since: int) -> bool:
        """If no such run has been made, it makes one."""

        def has_worked() -> bool:
            alike = [made for made in self.made[since:] if _setting_of(made.trial) == _setting_of(trial)]
            return any(
                made.trial.config["lr"] < trial.config["lr"] and is_finite(made.scores) for made in alike
            )

        if not has_worked():
            lower = trial._replace(config={**trial.config, "lr": min(self._script.lrs)})
            self._run_batch({"lower": lower}, lambda *_: None)
        return has_worked()

    def _run_batch(self, trials: Mapping[str, Trial], on_run: OnRun) -> dict[str, _Raised]:
        """Gives the runs that may have diverged."""
        if not trials:
            return {}
        raised: dict[str, _Raised] = {}
        failures: list[Failure] = []
        self._batch += 1

        def finished(key: str, outcome: RunOutcome, log: Path) -> bool:
            self.n_executed += 1
            self._progress.advance(1)
            try:
                if result := self._conclude(key, trials[key], outcome, log, on_run):
                    raised[key] = result
            except Failure as error:
                failures.append(error)
            return not failures

        for trial in trials.values():
            self._logs.secrets.update(secrets.in_arguments(self.arguments(trial)))
        self._show_start(len(trials))
        self.scheduler.run({key: (t.arm.name, self.arguments(t)) for key, t in trials.items()}, finished)
        if failures:  # if the baseline fails too, the fault is not the idea's
            raise min(failures, key=lambda failure: failure.arm != "baseline")
        return raised

    def _conclude(
        self, key: str, trial: Trial, outcome: RunOutcome, log: Path, on_run: OnRun
    ) -> _Raised | None:
        if outcome.disk_error:
            raise log_folder.unwritable(log, outcome.disk_error)
        hidden = self._logs.secrets
        failed = secrets.removed(hidden, outcome.failed.encode(errors="replace")).decode()
        outcome = outcome._replace(failed=failed, output=secrets.removed(hidden, outcome.output))
        self._logs.keep(log, outcome.output)
        if snapshot := self.snapshots.get(trial.arm.name):
            inputs.refuse_working_tree(outcome.record, snapshot)
        if failed and not (outcome.has_raised and self.may_raise(trial)):
            raise self._error(trial, outcome, log)
        run = Stored(outcome.scores, self.code.use_new(outcome.record), self.code.function)
        if snapshot:
            run = run._replace(inputs=inputs.outside(snapshot, run.inputs))
        if failed:
            cause = f"{failed}; see {inputs.shown(log)}" if outcome.output else f"{failed}, with no output"
            diverged = run._replace(scores={"val": math.nan}, raised=cause)
            return _Raised(trial, diverged, self._error(trial, outcome, log))
        self.made.append(Made(trial, outcome.scores, outcome.record, self._batch))
        on_run(key, trial, run)
        return None

    def _show_start(self, count: int) -> None:
        self._progress.expect(count)
        if not self.n_executed:
            self._progress.note(plain(f"The runs' logs are in {inputs.shown(self._logs.folder)}"))
            self._progress.advance(0)  # the time left is estimated from here

    def _error(self, trial: Trial, outcome: RunOutcome, log: Path) -> UserCodeError:
        arguments = describe.config(self.arguments(trial))
        listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        message = plain(
            f"The {trial.arm.name}'s run with {listed} {outcome.failed}. Finished runs are kept, and the "
            "same call tries this one again. If it diverged, give NaN as its scores."
        )
        if outcome.output:
            message += f"\nIts output is in {plain(str(log))}, and ends:\n{log_folder.tail(outcome.output)}"
        error = UserCodeError(message)
        error.arm, error.part = trial.arm.name, "script"
        return error


def _setting_of(trial: Trial) -> tuple[Arm, Any]:
    return trial.arm, identity_of(without_lr(trial.config))
