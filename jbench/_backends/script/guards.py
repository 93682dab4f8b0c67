"""Faults of a script that its scores give away. They use the trials that were made anyway where they can."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Tested, Trial
from jbench._backends.script.agreement import RunScores, agree, is_finite, is_precise
from jbench._backends.script.runs import Runs
from jbench._runs.table import ResultWarning
from jbench._spec.signature import identity_of, without_lr

_OTHER_LR = 2  # a factor between two learning rates that should show in the scores
_WHOLE_RANGE = 100  # and one over which even a learning rate that is far too low starts to matter
_MANY_MATCHES = 8  # of scores with few digits, which may match by chance
_FEWEST_SEEDS = 3  # that can give a verdict

Seen = tuple[Trial, RunScores]


class Guards:
    """Sees every trial that a comparison asks for."""

    def __init__(self, runs: Runs, sign: int) -> None:
        self._runs, self._sign = runs, sign
        self._trials: dict[Arm, dict[str, Trial]] = collections.defaultdict(dict)
        self._first_round: list[Seen] = []
        self._ignores_seed: bool | None = None

    def see(self, trials: Sequence[Trial], results: Sequence[RunScores]) -> None:
        for trial in trials:
            self._trials[trial.arm][self._runs.key(trial)] = trial
        pairs = zip(trials, results, strict=True)
        self._first_round = self._first_round or [pair for pair in pairs if is_finite(pair[1])]

    def seen(self, arm: Arm) -> dict[str, Seen]:
        """An arm's runs by their keys, less those that turned out to be out of date."""
        used = self._runs.used
        return {key: (trial, used[key].scores) for key, trial in self._trials[arm].items() if key in used}

    def ends_search(self, arm: Arm) -> bool:
        return self._flat_range(arm) >= _WHOLE_RANGE

    def warnings(self, baseline: Tested, idea: Tested) -> Iterator[ResultWarning]:
        yield from self._lr_warnings(baseline, idea)
        yield from self._seed_warnings(baseline, idea)
        if self._arms_agree(baseline.typical.arm, idea.typical.arm):
            yield ResultWarning(
                "no_change",
                "The idea gave the baseline's scores wherever both had the same seed and learning rate, so "
                "the script seems to ignore the idea's arguments. Check how it reads them: argparse's "
                "type=bool, for one, takes 'False' as true.",
                True,
            )

    def _lr_warnings(self, *tested: Tested) -> Iterator[ResultWarning]:
        """An arm that ignores its learning rate is not tuned. That undermines its loss, but not its win."""
        flat = [arm for arm in tested if self._flat_range(arm.typical.arm) >= _OTHER_LR]
        if len(flat) == 2:
            message = "Every learning rate gave the same scores, so the script seems to ignore lr."
            yield ResultWarning("ignores_lr", message, True)
        elif flat:
            [other] = [arm for arm in tested if arm is not flat[0]]
            role = "baseline" if flat[0] is tested[0] else "idea"
            message = (
                f"Every learning rate gave the {role} the same scores, so the script seems to ignore its lr."
            )
            yield ResultWarning(
                "ignores_lr", message, not self._mean_error(flat[0]) < self._mean_error(other)
            )

    def _seed_warnings(self, *tested: Tested) -> Iterator[ResultWarning]:
        arms = [arm.typical.arm for arm in tested]
        if self._ignores_seed is None:
            self._ignores_seed = self._seeds_agree(arms[0])
        if self._ignores_seed or any(map(self._agree_across_seeds, arms)):
            message = "Other seeds gave the same scores, so the script seems to ignore seed."
            yield ResultWarning("ignores_seed", message, True)
        elif len(tested[0].trials) >= _FEWEST_SEEDS:
            groups = [group for arm in arms for group in self._finite_by_config(arm)]
            if _each_agrees([*groups, *(self._runs.results(arm.trials) for arm in tested)]):
                message = (
                    "The scores have so few digits that every seed gave the same ones, so the noise between "
                    "seeds cannot be measured. Report more digits."
                )
                yield ResultWarning("coarse_scores", message, True)

    def _mean_error(self, tested: Tested) -> float:
        return self._sign * float(np.mean([result["val"] for result in self._runs.results(tested.trials)]))

    def _flat_range(self, arm: Arm) -> float:
        """The widest factor between learning rates on one seed, if none changed the scores. Otherwise 0."""
        widest = 0.0
        for group in self._groups(arm, lambda trial: (trial.seed, identity_of(without_lr(trial.config)))):
            if not all(agree(group[0][1], result) for _, result in group):
                return 0.0
            lrs = [trial.config["lr"] for trial, _ in group]
            widest = max(widest, max(lrs) / min(lrs))
        return widest

    def _agree_across_seeds(self, arm: Arm) -> bool:
        groups = self._finite_by_config(arm)
        n_matches = sum(len(group) - 1 for group in groups if any(map(is_precise, group)))
        return n_matches > 1 and _each_agrees(groups)  # two accuracies may tie by chance

    def _finite_by_config(self, arm: Arm) -> list[list[RunScores]]:
        groups = self._groups(arm, lambda trial: identity_of(trial.config))
        finite = ([result for _, result in group if is_finite(result)] for group in groups)
        return [group for group in finite if len(group) > 1]

    def _seeds_agree(self, baseline: Arm) -> bool:
        """Where no two seeds shared a configuration, this takes a further run."""
        if groups := [group for arm in list(self._trials) for group in self._finite_by_config(arm)]:
            return _each_agrees(groups) and any(is_precise(group[0]) for group in groups)
        # The baseline's first round is the same for every idea, so this run is made once for all of them.
        first = [pair for pair in self._first_round if pair[0].arm is baseline] or self._first_round
        if not (first and self._runs.guard_runs_left):
            return False
        trial, result = min(first, key=lambda pair: self._sign * pair[1]["val"])
        others = (trial._replace(seed=trial.seed + step) for step in itertools.count(1))
        while is_precise(result) and self._runs.guard_runs_left:  # two accuracies may tie by chance
            if not agree(result, self._runs.guard_result(next(others))):
                return False
        return is_precise(result)

    def _arms_agree(self, baseline: Arm, idea: Arm) -> bool:
        """Runs that the arms share, because their arguments are the same, show nothing."""
        of_baseline, by_place = self.seen(baseline), collections.defaultdict(list)
        for trial, result in of_baseline.values():
            by_place[trial.seed, trial.config["lr"]].append((trial, result))
        pairs = []
        for key, (trial, result) in self.seen(idea).items():
            others = by_place[trial.seed, trial.config["lr"]]
            same_setting = [
                pair for pair in others if identity_of(pair[0].config) == identity_of(trial.config)
            ]
            if key not in of_baseline and is_finite(result):
                pairs += [(result, other) for _, other in same_setting or others]
        is_enough = len(pairs) >= _MANY_MATCHES or sum(is_precise(result) for result, _ in pairs) > 1
        return is_enough and _each_agrees(pairs)

    def _groups(self, arm: Arm, name_of: Any) -> list[list[Seen]]:
        """The arm's trials that have the same name, where there are several."""
        groups = collections.defaultdict(list)
        for trial, result in self.seen(arm).values():
            groups[name_of(trial)].append((trial, result))
        return [group for group in groups.values() if len(group) > 1]


def _each_agrees(groups: Sequence[Sequence[RunScores]]) -> bool:
    return all(agree(group[0], result) for group in groups for result in group)
