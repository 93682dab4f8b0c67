"""One stage of a plan: tune some arms, and test them on the same seeds."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Backend, Scores, Tested, Trial, Validation
from jbench._plan.plan import Plan
from jbench._runs.details import Details
from jbench._runs.table import ArmRuns, MetricRuns, PairedRuns, Protocol, Rule
from jbench._search.tuner import Tuner
from jbench._spec import describe
from jbench._spec.signature import identity_of
from jbench._stats.paired import NO_WIN, PairedTest, judge
from jbench._stats.rows import row_sd
from jbench._stats.sequential import run_looks


class Comparison:
    """Arms, of which the first is the baseline. Only a comparison of two may have several looks.

    All are checked on construction, so that bad input fails before anything trains.
    """

    def __init__(self, backend: Backend, arms: Sequence[Arm], plan: Plan) -> None:
        self._backend, self.arms, self._plan, self._seeds = backend, arms, plan, plan.seeds
        self._tuner = self._new_tuner()
        self._scores: dict[Arm, list[Scores]] = {arm: [] for arm in arms}
        backend.prepare(arms, self._tuner.first_trials(self._first_seeds))
        if plan.tuned:
            for arm in arms:
                arm.open_to_tuning = ()
        self._tuner = self._new_tuner()  # now that it is known what each arm leaves open

    def run(self) -> dict[Arm, PairedRuns]:
        """Each idea's runs, paired with the baseline's."""
        ideas = self.arms[1:]
        last_looks = [run_looks(functools.partial(self._look, idea), self._seeds.looks) for idea in ideas]
        return {
            idea: self._paired(idea, look.alpha_share) for idea, look in zip(ideas, last_looks, strict=True)
        }

    def expected_trials(self) -> list[Trial]:
        """The runs up to the first look, if each arm's best rate is in the middle of the usual ones."""
        middle = statistics.geometric_mean(self._backend.lrs)
        asked: dict[Any, Trial] = {}
        sign = 1 if next(iter(self._backend.directions.values())) == "lower" else -1

        def validate(trials: Sequence[Trial]) -> list[Validation]:
            asked.update({(t.arm, t.seed, identity_of(t.config)): t for t in trials})
            return [Validation(sign * (1 + math.log(trial.config["lr"] / middle) ** 2)) for trial in trials]

        self._new_tuner().choose(self._first_seeds, validate)
        return list(asked.values())

    def range_of_runs(self) -> tuple[int, int]:
        return self._tuner.fewest_runs(self._first_seeds), self._tuner.budget.most

    def tested(self, arm: Arm) -> Tested:
        """After `run`, what an arm trained."""
        return self._tuner.tested(arm)

    @property
    def _first_seeds(self) -> list[int]:
        return self._seeds.test[: min(self._seeds.looks)]

    def _new_tuner(self) -> Tuner:
        seeds, plan = self._seeds, self._plan
        tests_for_tie = plan.margin is not None
        return Tuner(self._backend, self.arms, len(seeds.test), seeds.tuning, plan.max_runs, tests_for_tie)

    def _look(self, idea: Arm, n: int, share: float) -> PairedTest:
        """The test on the first `n` seeds. The tuner never sees a test score."""
        if len(self._scores[idea]) < n:
            self._tuner.choose(self._seeds.test[:n], self._backend.validate)
            self._score()
        test = self._judge(idea, share)
        makes_a_claim = test.verdict != NO_WIN or test.equivalent or test.non_inferior
        if makes_a_claim and self._backend.refresh(self._tested_trials()):
            self._score()
            test = self._judge(idea, share)
        return test

    def _tested_trials(self) -> list[Trial]:
        return [trial for arm in self.arms for trial in self.tested(arm).trials]

    def _score(self) -> None:
        trials = self._tested_trials()
        self._scores = {arm: [] for arm in self.arms}
        for trial, found in zip(trials, self._backend.test(trials), strict=True):
            self._scores[trial.arm].append(found)

    def _judge(self, idea: Arm, share: float) -> PairedTest:
        _, direction, scores, shared, _ = self._metric(idea, self._backend.task.metric)
        return judge(scores[0], scores[1], direction, self._plan.margin, self._plan.min_effect, share, shared)

    def _metric(self, idea: Arm, name: str) -> MetricRuns:
        direction = self._backend.directions[name]
        pair = self._scores[self.arms[0]], self._scores[idea]
        if lacking := [own for arm in pair for own in arm if name not in own.by_metric]:
            reason = lacking[-1].unavailable.get(name, "It is undefined on some seeds.")
            return MetricRuns(name, direction, unavailable=reason)
        shared = self._backend.shared_rows(name, self._seeds.test[: len(pair[1])])
        if shared and shared.blocks and shared.rows > 1:
            first, second = (np.array([own.left_out[name] for own in arm], float) for arm in pair)
            with np.errstate(all="ignore"):
                shared = shared._replace(row_sd=row_sd(second - first, shared.rows))
        scores = [np.array([own.by_metric[name] for own in arm], float) for arm in pair]
        return MetricRuns(name, direction, scores, shared)

    def _paired(self, idea: Arm, alpha_share: float) -> PairedRuns:
        baseline, plan = self.arms[0], self._plan
        main, *secondary = (self._metric(idea, name) for name in self._backend.directions)
        measured = self._backend.measure(self.tested(baseline), self.tested(idea))
        return PairedRuns(
            task=self._backend.task,
            baseline=self._arm("baseline", baseline, main.scores[0], measured.baseline),
            idea=self._arm("idea", idea, main.scores[1], measured.idea),
            protocol=Protocol(
                seeds=plan.seeds.test[: len(main.scores[1])],
                tuning_seeds=self._tuner.pilot_seeds,
                looks=list(plan.seeds.looks),
                by_validation=True,
                match=plan.match,
            ),
            rule=Rule(plan.margin, plan.min_effect, alpha_share),
            shared_rows=main.shared_rows,
            secondary=secondary,
            checks=measured.checks,
            controls=measured.controls,
            noticed=measured.noticed,
        )

    def _arm(self, role: str, arm: Arm, scores: np.ndarray, details: Details) -> ArmRuns:
        name = describe.idea_name(arm.idea) if arm.name == role else arm.name
        tuning = self._tuner.record(arm)
        if self._plan.tuned:
            tuning = tuning._replace(allowance=None, is_by_user=True)
        return ArmRuns(role, self._plan.labels.get(arm.name, name), scores, tuning, details)
