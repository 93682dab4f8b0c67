"""One comparison, from tracing both arms to the evidence for its report."""

import hashlib
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jbench._check import Check
from jbench._engine import hosts
from jbench._engine.arm import Arm
from jbench._engine.stages import Part, Run, Stage
from jbench._errors import InputError, blame
from jbench._protocol import describe
from jbench._protocol.bench import Bench, Outputs, Request, Weights, model_stages, without_initial_weights
from jbench._protocol.grid import Plan
from jbench._protocol.seeds import Seeds
from jbench._protocol.tuning import Search, tune
from jbench._registry import get_idea
from jbench._report import build
from jbench._report.result import Result
from jbench._signature import Config
from jbench._stats.mechanism import Claim, judge_check
from jbench._stats.paired import MIN_EFFECT, PairedTest, check_thresholds
from jbench._stats.sequential import run_looks


class Comparison:
    """Both arms, traced and checked on construction, so that bad input fails before anything trains."""

    def __init__(
        self,
        bench: Bench,
        idea: Any,
        baseline: Any,
        grid: Any,
        baseline_grid: Any,
        seeds: Seeds,
        margin: float | None = None,
        min_effect: float = MIN_EFFECT,
    ) -> None:
        check_thresholds(margin, min_effect)
        self.started = time.perf_counter()
        self.bench, self.seeds, self.margin, self.min_effect = bench, seeds, margin, min_effect
        self.references = baseline, idea
        self.grids = baseline_grid, grid
        self.idea, idea_plan = bench.arm("idea", get_idea(idea), grid, "grid", ("secondary", "checks"))
        self.baseline, baseline_plan = bench.arm(
            "baseline", baseline, baseline_grid, "baseline_grid", ("secondary",)
        )
        self.arms, self.plans = (self.baseline, self.idea), (baseline_plan, idea_plan)
        self.idea.recipe(idea_plan.configs[0])  # an idea that cannot fit says so before any compilation
        bench.runner.warm([bench.data.part("train").stage], Run(seeds.tuning[0]), len(seeds.tuning))
        firsts = [plan.configs[0] for plan in self.plans]
        # The idea is seldom in the cache, so it goes first and compiles while the baseline is traced.
        try:
            idea_is_new = self._start(self.idea, idea_plan)
        except Exception:
            self.baseline.prepare(baseline_plan.configs)  # a fault that both have is the baseline's
            raise
        uncached = self._start(self.baseline, baseline_plan), idea_is_new
        self._check_predictions()
        self._claims(firsts[1])
        self.constant = bench.data.constant_score(bench.metric, self._prediction(0))
        self._rivals: dict[Any, Stage | None] = {}
        for request, first, is_new in zip(self._confirmation(firsts), firsts, uncached, strict=True):
            if is_new:
                stages = [stage for stage in request.wanted(request.arm.variant(first)).values() if stage]
                bench.runner.warm(stages, Run(seeds.test[0], first), min(seeds.looks))

    def fingerprint(self) -> str:
        """A hash of everything the result depends on. It is new each time if a program calls the host."""
        keys: list[Any] = [self.seeds, self.margin, self.min_effect, self.bench.track.name]
        keys += [[(m.name, m.direction) for m in (self.bench.metric, *self.bench.track.metrics)]]
        for arm, plan in zip(self.arms, self.plans, strict=True):
            keys += [plan.given, sorted(plan.given_lrs), plan.weight_decay]
            for config in plan.configs:
                variant = arm.variant(config)
                stages = [variant.val, variant.test, variant.secondary, self.constant]
                if arm is self.idea:
                    stages.append(variant.checks)
                    keys += [[(c.name, c.by_construction, claim) for c, claim in self._claims(config)]]
                keys += [describe.config(config), [stage.key(Run(0, config)) for stage in stages if stage]]
        return hashlib.sha256(repr(keys).encode()).hexdigest()

    def run(self, name: str | None = None) -> Result:
        """Tune, confirm and report, calling the idea `name` if that is given."""
        bench, seeds = self.bench, self.seeds
        bench.progress.expect(2 * min(seeds.looks))
        searches = tune(*self.plans, bench.metric.direction, self._validate)
        bench.progress.expect(-2 * min(seeds.looks))
        chosen = [search.best for search in searches]
        requests = self._confirmation(chosen)
        outputs: tuple[list[Outputs], ...] = ([], [])

        def scores(n: int) -> tuple[np.ndarray, np.ndarray]:
            new = seeds.test[len(outputs[0]) : n]
            bench.progress.stage("confirming", 2 * len(new))
            for kept, [found] in zip(outputs, bench.run(requests, new), strict=True):
                kept.extend(found)
            return _column(outputs[0], "test", "score"), _column(outputs[1], "test", "score")

        test = run_looks(scores, seeds.looks, bench.metric.direction, self.margin, self.min_effect)
        evidence = self._evidence(searches, outputs, test)
        evidence.arms[1].name = name or evidence.arms[1].name
        report = hosts.first_copy(build.report(evidence))
        models = {
            arm.name: Weights(
                bench.track,
                arm.blueprint(config),
                bench.tracing.precision,
                dict(zip(seeds.test, runs, strict=False)),
            )
            for arm, config, runs in zip(self.arms, chosen, outputs, strict=True)
        }
        return Result(report, models)

    def _start(self, arm: Arm, plan: Plan) -> bool:
        """Trace an arm, and start compiling what its tuning needs. True if the cache lacks any of it."""
        arm.prepare(plan.configs)
        first, tuning = plan.configs[0], self.seeds.tuning
        n_runs = len(plan.configs) * len(tuning)
        return self.bench.runner.warm([arm.variant(first).val], Run(tuning[0], first), n_runs)

    def _validate(self, wanted: Sequence[Sequence[Config]]) -> list[list[np.ndarray]]:
        self.bench.progress.stage("tuning", sum(map(len, wanted)) * len(self.seeds.tuning))
        requests = [
            Request(arm, configs, lambda v: {"val": v.val})
            for arm, configs in zip(self.arms, wanted, strict=True)
        ]
        return [
            [_column(row, "val", "score") for row in arm]
            for arm in self.bench.run(requests, self.seeds.tuning)
        ]

    def _confirmation(self, chosen: Sequence[Config]) -> list[Request]:
        extras = (
            {"checks": self._rival(*chosen), "constant": self.constant},
            {"checks": self.idea.variant(chosen[1]).checks},
        )
        return [
            Request(
                arm,
                [config],
                lambda v, extra=extra: {**model_stages(v), "test": v.test, "secondary": v.secondary, **extra},  # type: ignore[misc]
                without_initial_weights,
            )
            for arm, config, extra in zip(self.arms, chosen, extras, strict=True)
        ]

    def _rival(self, baseline: Config, idea: Config) -> Stage | None:
        """The idea's `vs_baseline` checks, on the baseline's model."""
        variant, fitted = self.baseline.variant(baseline), self.idea.variant(idea).fitted
        key = variant, self.idea.without_lr(idea)
        if key not in self._rivals:
            checks = [check for check in self.idea.recipe(idea).checks if check.vs_baseline]
            part = Part(fitted.stage, fitted.name, idea)
            self._rivals[key] = variant.rival_checks(checks, part) if checks else None
        return self._rivals[key]

    def _claims(self, config: Config) -> list[tuple[Check, Claim]]:
        claims = []
        for check in self.idea.recipe(config).checks:
            with blame(f"the idea's check {check.name!r}"):
                numbers = [
                    None if v is None else float(v)
                    for v in (check.near, check.tol, check.at_most, check.at_least)
                ]
            claims.append((check, Claim(*numbers, vs_baseline=check.vs_baseline)))  # type: ignore[misc,arg-type]
        return claims

    def _prediction(self, side: int, index: int = 0) -> Any:
        return self.arms[side].variant(self.plans[side].configs[index]).traces.prediction

    def _check_predictions(self) -> None:
        """A metric written for the baseline's output could silently misread one of another shape."""
        wanted = jax.tree.map(lambda a: a.shape, self._prediction(0))
        for index in range(len(self.plans[1].configs)):
            if (found := jax.tree.map(lambda a: a.shape, self._prediction(1, index))) != wanted:
                raise InputError(
                    f"The idea's prediction has shape {found} and the baseline's {wanted}. Give its model "
                    "base.n_outputs outputs; anything more goes in a pair (prediction, aux)."
                )

    def _evidence(
        self, searches: Sequence[Search], outputs: Sequence[list[Outputs]], test: PairedTest
    ) -> build.Evidence:
        bench, chosen = self.bench, [search.best for search in searches]
        variants = [arm.variant(config) for arm, config in zip(self.arms, chosen, strict=True)]
        secondary = {
            metric.name: build.Secondary(
                metric.direction,
                next(
                    (
                        v.traces.unavailable[metric.name]
                        for v in variants
                        if metric.name in v.traces.unavailable
                    ),
                    None,
                )
                or tuple(_column(runs, "secondary", "scores", metric.name) for runs in outputs),
            )
            for metric in variants[0].traces.secondary_metrics
        }
        probe = Run(0, chosen[0])
        same = {**chosen[1], **{k: v for k, v in chosen[0].items() if k == "lr"}}
        return build.Evidence(
            arms=[self._arm_evidence(*parts) for parts in zip(self.arms, searches, outputs, strict=True)],
            test=test,
            metric=bench.metric.name,
            direction=bench.metric.direction,
            secondary=secondary,
            checks=self._checks(chosen[1], outputs, test),
            constant=_column(outputs[0], "constant", "score") if self.constant else None,
            same_program=variants[0].test.key(probe) == variants[1].test.key(Run(0, same)),
            test_seeds=self.seeds.test[: test.n_pairs],
            tuning_seeds=self.seeds.tuning,
            looks=self.seeds.looks,
            context=describe.context(
                bench, self.references, self.grids, self.seeds, self.margin, self.min_effect
            ),
            timings={
                "total_s": round(time.perf_counter() - self.started, 3),
                "data": bench.data.clock.totals(),
            },
        )

    def _arm_evidence(self, arm: Arm, search: Search, runs: list[Outputs]) -> build.ArmEvidence:
        return build.ArmEvidence(
            name=describe.idea(arm.idea),
            model=describe.model(arm.recipe(search.best).model),
            defaults=describe.config(arm.signature.defaults),
            configs=list(map(describe.config, search.configs)),
            validation=search.scores,
            best=search.best_index,
            scores=_column(runs, "test", "score"),
            curves=_column(runs, "trained", "curve"),
            n_params=arm.variant(search.best).n_params,
            timings=arm.clock.totals(),
        )

    def _checks(
        self, config: Config, outputs: Sequence[list[Outputs]], test: PairedTest
    ) -> list[dict[str, Any]]:
        entries, rival = [], 0
        for index, (check, claim) in enumerate(self._claims(config)):
            places = {"baseline": (outputs[0], rival)} if check.vs_baseline else {}
            places["idea"] = outputs[1], index
            rival += bool(check.vs_baseline)
            values = {arm: _column(runs, "checks", "checks", i, "value") for arm, (runs, i) in places.items()}
            entry = {"name": check.name, "by_construction": bool(check.by_construction)}
            entry |= judge_check(claim, values["idea"], values.get("baseline"), test.alpha_share)
            if check.picture:
                lines = {arm: runs[0]["checks"]["checks"][i]["lines"] for arm, (runs, i) in places.items()}
                entry["picture"] = describe.picture(check.picture, lines)
            entries.append(entry)
        return entries


def _column(runs: Sequence[Outputs], *path: Any) -> np.ndarray:
    """One value of every run, in float64."""
    values: Sequence[Any] = runs
    for key in path:
        values = [value[key] for value in values]
    return np.array(values, np.float64)
