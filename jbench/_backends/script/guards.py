"""Faults of a script that its scores give away. They use the trials that were made anyway where they can."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Tested, Trial
from jbench._backends.script.agreement import Result, agree, is_finite
from jbench._backends.script.runs import Runs
from jbench._runs.table import Doubt
from jbench._spec.signature import identity_of, without_lr

_OTHER_RATE = 2  # a factor between two rates that should show in the scores
_WHOLE_RANGE = 100  # and one over which even a rate that is far too low starts to matter


class Guards:
    """Sees every trial that a comparison asks for."""

    def __init__(self, runs: Runs, sign: int) -> None:
        self._runs, self._sign = runs, sign
        self.seen: dict[Arm, dict[str, tuple[Trial, Result]]] = collections.defaultdict(dict)
        self._first_round: list[tuple[Trial, Result]] = []
        self._ignores_seed: bool | None = None

    def see(self, trials: Sequence[Trial], results: Sequence[Result]) -> None:
        pairs = list(zip(trials, results, strict=True))
        for trial, result in pairs:
            self.seen[trial.arm][self._runs.key(trial)] = trial, result
        self._first_round = self._first_round or [pair for pair in pairs if is_finite(pair[1])]

    def ends_search(self, arm: Arm) -> bool:
        return self._flat_range(arm) >= _WHOLE_RANGE

    def doubts(self, baseline: Tested, idea: Tested) -> Iterator[Doubt]:
        arms = baseline.typical.arm, idea.typical.arm
        yield from self._rate_doubts(baseline, idea)
        if self._ignores_seed is None:
            self._ignores_seed = self._seeds_agree(arms[0])
        if self._ignores_seed or any(self._agree_across_seeds(arm) for arm in arms):
            message = "Other seeds gave the same scores, so the script seems to ignore seed."
            yield Doubt("ignores_seed", message, True)
        if self._arms_agree(*arms):
            yield Doubt(
                "no_change",
                "The idea gave the baseline's scores wherever both had the same seed and rate, so the script "
                "seems to ignore the idea's arguments. Check how it reads them: argparse's type=bool, for "
                "one, takes 'False' as true.",
                True,
            )

    def _rate_doubts(self, *tested: Tested) -> Iterator[Doubt]:
        """An arm that ignores its rate is not tuned. That undermines its loss, but not its win."""
        flat = [own for own in tested if self._flat_range(own.typical.arm) >= _OTHER_RATE]
        if len(flat) == 2:
            yield Doubt(
                "ignores_lr", "Every rate gave the same scores, so the script seems to ignore lr.", True
            )
        elif flat:
            [other] = [own for own in tested if own is not flat[0]]
            role = "baseline" if flat[0] is tested[0] else "idea"
            message = f"Every rate gave the {role} the same scores, so the script seems to ignore its lr."
            yield Doubt("ignores_lr", message, not self._mean_error(flat[0]) < self._mean_error(other))

    def _mean_error(self, tested: Tested) -> float:
        return self._sign * float(np.mean([own["val"] for own in self._runs.results(tested.trials)]))

    def _flat_range(self, arm: Arm) -> float:
        """The widest factor between rates on one seed, if no rate changed the scores. Otherwise 0."""
        widest = 0.0
        for group in self._groups(arm, lambda trial: (trial.seed, identity_of(without_lr(trial.config)))):
            if not all(agree(group[0][1], result) for _, result in group):
                return 0.0
            rates = [trial.config["lr"] for trial, _ in group]
            widest = max(widest, max(rates) / min(rates))
        return widest

    def _agree_across_seeds(self, arm: Arm) -> bool:
        groups = self._finite_by_config(arm)
        is_enough = sum(len(group) - 1 for group in groups) > 1  # two accuracies may tie by chance
        return is_enough and _each_agrees(groups)

    def _finite_by_config(self, arm: Arm) -> list[list[Result]]:
        groups = self._groups(arm, lambda trial: identity_of(trial.config))
        finite = ([result for _, result in group if is_finite(result)] for group in groups)
        return [group for group in finite if len(group) > 1]

    def _seeds_agree(self, baseline: Arm) -> bool:
        """Where no two seeds shared a configuration, this takes a further run."""
        if groups := [group for arm in self.seen for group in self._finite_by_config(arm)]:
            return _each_agrees(groups)
        if not self._first_round:
            return False
        # The baseline's first round is the same for every idea, so this run is made once for all of them.
        own = [pair for pair in self._first_round if pair[0].arm is baseline] or self._first_round
        trial, result = min(own, key=lambda pair: self._sign * pair[1]["val"])
        others = (trial._replace(seed=trial.seed + step) for step in itertools.count(1))
        while self._runs.spare:  # a second run is for two accuracies that tie by chance
            if not agree(result, self._runs.spare_result(next(others))):
                return False
        return True

    def _arms_agree(self, baseline: Arm, idea: Arm) -> bool:
        """Runs that the arms share, because their arguments are the same, show nothing."""
        by_place = collections.defaultdict(list)
        for trial, result in self.seen[baseline].values():
            by_place[trial.seed, trial.config["lr"]].append((trial, result))
        matches = []
        for key, (trial, result) in self.seen[idea].items():
            others = by_place[trial.seed, trial.config["lr"]]
            same_setting = [
                pair for pair in others if identity_of(pair[0].config) == identity_of(trial.config)
            ]
            if others and key not in self.seen[baseline] and is_finite(result):
                matches += [agree(result, other) for _, other in same_setting or others]
        return len(matches) > 1 and all(matches)

    def _groups(self, arm: Arm, name_of: Any) -> list[list[tuple[Trial, Result]]]:
        """The arm's trials that have the same name, where there are several."""
        groups = collections.defaultdict(list)
        for trial, result in self.seen[arm].values():
            groups[name_of(trial)].append((trial, result))
        return [group for group in groups.values() if len(group) > 1]


def _each_agrees(groups: Sequence[Sequence[Result]]) -> bool:
    return all(agree(group[0], result) for group in groups for result in group)
