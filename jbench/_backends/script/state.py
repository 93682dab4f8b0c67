"""State that one run leaves to the next, in memory or in a file. It favours whichever arm runs later."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from jbench._backends.protocol import Tested
from jbench._backends.script import inputs, source
from jbench._backends.script.agreement import agree, gap, is_finite
from jbench._backends.script.runs import Runs
from jbench._runs.table import ResultWarning

_BEYOND_NOISE = 5  # standard deviations of the paired differences, which hold the noise of two runs
_FEWEST_SEEDS = 5  # that give such a deviation


class StateGuard:
    """Repeats an early run at the end, after tuning or if there is a sign that runs are not independent."""

    def __init__(self, runs: Runs, train: Any, sign: int) -> None:
        self._runs, self._made, self._sign = runs, runs.runner.made, sign
        self._train = train if runs.runner.scheduler.is_in_process else None
        self._held: dict[str, Any] = source.numbers_held(self._train)
        self._has_looked = False

    def look(self) -> None:
        """Call it after each round. A function may have built its model in the first, and kept it."""
        if self._made and not self._has_looked:
            self._has_looked = True
            self._held = source.numbers_held(self._train) | self._held

    def warnings(self, baseline: Tested, idea: Tested, was_tuned: bool) -> Iterator[ResultWarning]:
        yield from self._shared_files()
        runs, state = self._runs, self._changed_state()
        if not (state or was_tuned):  # without tuning the user has counted the runs
            return
        early = [made for made in self._made if is_finite(made.scores)]
        if runs.guard_runs_left and not runs.repeat and len({made.trial.seed for made in early}) > 1:
            first = min(early, key=lambda made: (made.batch, self._sign * made.scores["val"]))
            runs.run_again(first.trial, first.scores)
        if not runs.repeat or agree(*runs.repeat):
            return
        repeat = f"A repeated run gave scores that differ by {gap(*runs.repeat):.2%}"
        if state:
            message = (
                f"{repeat}, and {state} changes from run to run. So a run seems to go on from an earlier "
                "one. Give each run its own model and files. With workers=1, each has its own process."
            )
        elif runs.repeats_exactly or self._is_beyond_noise(baseline, idea):
            message = (
                f"{repeat}, which is far more than its noise. Either a run goes on from an "
                "earlier one, or an input that jbench cannot see changed during the runs."
            )
        else:
            return
        runs.forget()
        yield ResultWarning("carries_state", message, True)

    def _changed_state(self) -> str:
        """A file or a variable that runs have changed. A count of the runs, or a longer list, is no state."""
        for made in self._made:
            if made.record.rewritten:
                return f"the file {inputs.shown(made.record.rewritten[0])}"
        now = source.numbers_held(self._train)
        for path, before in self._held.items():
            after = now.get(path, before)
            is_count = (
                type(before) is type(after) is int and 0 <= after - before <= self._runs.runner.n_executed
            )
            if repr(after) != repr(before) and not is_count:
                name = path.split("/")[1]
                return "a value that the function holds" if name.isdigit() else name
        return ""

    def _is_beyond_noise(self, *tested: Tested) -> bool:
        baseline, idea = (np.array([run["val"] for run in self._runs.results(arm.trials)]) for arm in tested)
        differences = (idea - baseline)[np.isfinite(idea - baseline)]
        if len(differences) < _FEWEST_SEEDS or not self._runs.repeat:
            return False
        first, second = self._runs.repeat
        # The pair that ran first may be the only one from before a change, so the most unusual is left out.
        usual = np.delete(differences, np.abs(differences - np.median(differences)).argmax())
        return not abs(first["val"] - second["val"]) <= _BEYOND_NOISE * usual.std(ddof=1)

    def _shared_files(self) -> Iterator[ResultWarning]:
        """The first runs may all fill one cache. A file that later ones write too is a run's own result."""
        workers = self._runs.runner.scheduler.parallel_runs
        contents = {version for made in self._made for version in made.record.read_back.items()}
        counts = collections.Counter(path for path, _ in contents)
        if workers > 1 and (shared := [path for path, count in counts.items() if count > 2 * workers]):
            self._runs.forget()
            yield ResultWarning(
                "carries_state",
                f"Runs that went at once all wrote and then read {inputs.shown(shared[0])}, so one may have "
                "read another's. Give each run a file of its own, or pass workers=1.",
                True,
            )
