"""One stage of a plan: tune some arms, and test them on the same seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Backend, Scores, Tested, Trial, Validation
from jbench._plan.plan import Plan
from jbench._runs.details import Details
from jbench._runs.table import ArmRuns, MetricRuns, PairedRuns, Protocol, Rule
from jbench._runs.tuning import room_for_tuning
from jbench._search.rounds import Validate
from jbench._search.tuner import Request, Tuner, first_trials
from jbench._spec import describe
from jbench._spec.signature import identity_of
from jbench._stats.paired import NO_WIN, PairedTest, mean_and_std
from jbench._stats.rows import row_sd


class Comparison:
    """Arms, of which the first is the baseline. Only a comparison of two may have several looks.

    All are checked on construction, so that bad input fails before anything trains.
    """

    def __init__(self, backend: Backend, arms: Sequence[Arm], plan: Plan) -> None:
        self._backend, self.arms, self._plan, self._seeds = backend, arms, plan, plan.seeds
        is_pooled = plan.study in ("suite", "scale")
        looks, pilots = list(plan.seeds.looks), plan.seeds.tuning
        self._request = Request(looks, pilots, plan.max_runs, is_pooled, plan.earlier_best)
        extras = backend.prepare(arms, first_trials(backend, arms, self._request, self._first_seeds))
        self._extras = {} if plan.tuned else extras
        self._tuner = self._new_tuner()
        self._scores: dict[Arm, list[Scores]] = {arm: [] for arm in arms}

    def run(self) -> dict[Arm, PairedRuns]:
        """Each idea's runs, paired with the baseline's. It stops at the first look with a clear answer."""
        for n_seeds, alpha_share in self._seeds.looks.items():
            rule = Rule(self._plan.margin, self._plan.min_effect, alpha_share)
            tests = self._look(self._seeds.test[:n_seeds], rule)
            is_decided = all(test.verdict != NO_WIN or test.equivalent for test in tests.values())
            if is_decided and not self._is_coarsely_tuned(tests):
                break
        return {idea: self._paired(idea, rule) for idea in tests}

    def expected_trials(self) -> list[Trial]:
        """The runs up to the first look, if each arm's best rate is in the middle of the usual ones."""
        middle = self._backend.best_lr or statistics.geometric_mean(self._backend.lrs)
        asked: dict[Any, Trial] = {}
        sign = self._backend.task.sign

        def validate(trials: Sequence[Trial]) -> list[Validation]:
            asked.update({(t.arm, t.seed, identity_of(t.config)): t for t in trials})
            return [Validation(sign * (1 + math.log(trial.config["lr"] / middle) ** 2)) for trial in trials]

        self._new_tuner(validate).choose(self._first_seeds)
        return list(asked.values())

    def range_of_runs(self) -> tuple[int, int]:
        return self._tuner.budget.fewest, self._tuner.budget.most

    def tested(self, arm: Arm) -> Tested:
        """After `run`, what an arm trained."""
        return self._tuner.tested(arm)

    @property
    def _first_seeds(self) -> list[int]:
        return self._seeds.test[: min(self._seeds.looks)]

    def _new_tuner(self, validate: Validate | None = None) -> Tuner:
        return Tuner(self._backend, self.arms, self._extras, self._request, validate)

    def _look(self, seeds: Sequence[int], rule: Rule) -> dict[Arm, PairedTest]:
        """Each idea's test. A finding rests neither on unfinished tuning nor on a run that may be stale."""
        self._tuner.choose(seeds)
        while True:
            tests = self._test(rule)
            if self._tuner.settle(self._room(tests, to_interval=True)):
                continue
            # A study's pooled verdict, trend or difference of two arms may be significant when no row is.
            is_relied_on = self._plan.study or any(test.makes_a_claim for test in tests.values())
            if not (is_relied_on and self._backend.refresh(self._tested_trials())):
                return tests
            if self._plan.max_runs is None:  # the stored runs that steered the search may be gone
                self._tuner = self._new_tuner()
                self._tuner.choose(seeds)

    def _room(self, tests: Mapping[Arm, PairedTest], to_interval: bool = False) -> dict[Arm, float]:
        """For each arm on whose tuning a finding rests, how much it could gain before that changed."""
        baseline = self.arms[0]
        found: dict[Arm, float] = {}
        for idea, test in tests.items():
            baseline_mean = mean_and_std(self._metric(idea, self._backend.task.metric).scores[0])[0]
            for role, arm in (("baseline", baseline), ("idea", idea)):
                if (room := room_for_tuning(test, role, baseline_mean, to_interval)) is not None:
                    found[arm] = min(room, found.get(arm, math.inf))
        return {} if self._plan.tuned else found

    def _is_coarsely_tuned(self, tests: Mapping[Arm, PairedTest]) -> bool:
        """Whether finer tuning could change a finding. More seeds may settle that."""
        possible_gains = [(self._tuner.possible_gain(arm), room) for arm, room in self._room(tests).items()]
        return any(found.gain is not None and found.exceeds(room) for found, room in possible_gains)

    def _tested_trials(self) -> list[Trial]:
        return [trial for arm in self.arms for trial in self.tested(arm).trials]

    def _test(self, rule: Rule) -> dict[Arm, PairedTest]:
        trials = self._tested_trials()
        self._scores = {arm: [] for arm in self.arms}
        for trial, found in zip(trials, self._backend.test(trials), strict=True):
            self._scores[trial.arm].append(found)
        metrics = {idea: self._metric(idea, self._backend.task.metric) for idea in self.arms[1:]}
        return {
            idea: rule.judge(runs.scores, runs.direction, runs.shared_rows) for idea, runs in metrics.items()
        }

    def _metric(self, idea: Arm, name: str) -> MetricRuns:
        direction = self._backend.directions[name]
        pair = self._scores[self.arms[0]], self._scores[idea]
        if lacking := [run for arm in pair for run in arm if name not in run.by_metric]:
            reason = lacking[-1].unavailable.get(name, "It is undefined on some seeds.")
            return MetricRuns(name, direction, unavailable=reason)
        shared = self._backend.shared_rows(name, self._seeds.test[: len(pair[1])])
        if shared and shared.blocks and shared.rows > 1:
            first, second = (np.array([run.left_out[name] for run in arm], float) for arm in pair)
            with np.errstate(all="ignore"):
                shared = shared._replace(row_sd=row_sd(second - first, shared.rows))
        scores = [np.array([run.by_metric[name] for run in arm], float) for arm in pair]
        return MetricRuns(name, direction, scores, shared)

    def _paired(self, idea: Arm, rule: Rule) -> PairedRuns:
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
                rounds=self._tuner.rounds,
            ),
            rule=rule,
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
            tuning = tuning._replace(possible_gain=None, is_by_user=True)
        return ArmRuns(role, self._plan.labels.get(arm.name, name), scores, tuning, details)
