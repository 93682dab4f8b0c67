"""From a stored report to its `Evidence`.

What a verdict needs must be there; any other field of the wrong type counts as absent.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jbench._evidence.challenges import NOT_APPLICABLE, UNDECIDED, Challenge, Rematch
from jbench._evidence.evidence import Checked, Conclusion, Evidence
from jbench._report import spellings
from jbench._report.fields import count, flag, items, number, series, table, tables, text
from jbench._report.mapping import record, whole_record
from jbench._runs.details import CheckRuns, Controls, Curve, Details, Drawing
from jbench._runs.table import (
    ArmRuns,
    MetricRuns,
    OtherLengths,
    PairedRuns,
    Protocol,
    Provenance,
    ResultWarning,
    Rule,
    TableRead,
)
from jbench._runs.task import Environment, Task
from jbench._runs.tuning import Tuning, lr_of
from jbench._stats import unpaired
from jbench._stats.mechanism import CheckOutcome, Claim
from jbench._stats.paired import MAX_SEEDS, MIN_EFFECT, judge
from jbench._stats.power import MIN_SEEDS, MIN_SEEDS_OF_T_TEST
from jbench._stats.rows import SharedRows, n_folds
from jbench._support.errors import InputError, is_number

BENCH_VERSION = 1
ROLES = ("baseline", "idea")
Report = dict[str, Any]


def evidence(report: Report) -> Evidence:
    """It keeps the conclusion that the report states. Its other statistics follow from its scores."""
    bench, mechanism = _bench(report), spellings.signature(report)
    checks = list(map(_checked, tables(mechanism.get("checks"))))
    runs = _runs(bench, [checked.check for checked in checks])
    stated = {} if "audit" in bench else table(bench.get("comparison"))
    p_value = number(stated.get("p_value"))
    conclusion = Conclusion(
        verdict=text(stated.get("verdict"), runs.test.verdict),
        p_value=runs.test.p_value if p_value is None else p_value,
        mechanism_ok=flag(report.get("mechanism_ok", mechanism.get("confirmed"))),
        warnings=list(map(warning, items(bench.get("warnings")))),
        trusted=flag(bench.get("trusted")),
    )
    environment = whole_record(Environment, bench)
    recorded = {key: value for key, value in mechanism.items() if key not in ("confirmed", "checks")}
    return Evidence(
        runs,
        conclusion,
        checks,
        challenges=[_challenge(entry, runs) for entry in tables(bench.get("challenges"))],
        other_lengths=record(OtherLengths, bench.get("other_lengths")),
        provenance=Provenance(text(report.get("how_to_run")), items(report.get("files")), environment),
        recorded_mechanism=list(_flattened(recorded)),
    )


def stamp(report: Report, name: str) -> str | None:
    """A campaign's mark on a report: its `fingerprint`, or that of the one it `confirms`."""
    return text(report["bench_report"].get(name)) or None


def has_shared_rows(report: Report) -> bool:
    return "shared_rows" in table(table(report.get("bench_report")).get("comparison"))


def warning(stored: Any) -> ResultWarning:
    entry = table(stored)
    message = text(stored) or text(entry.get("message"))
    return ResultWarning(text(entry.get("code"), "note"), message, bool(entry.get("breaks_trust")))


def _bench(report: Report) -> dict[str, Any]:
    bench = report["bench_report"]
    if not isinstance(bench, dict):
        raise InputError("its bench_report is not an object, so it holds no scores.")
    version = bench.get("bench_version")
    if (number(version) or 0) > BENCH_VERSION:
        raise InputError(
            f"it is of a later version, {version}; this jbench reads {BENCH_VERSION}. Upgrade jbench."
        )
    if number(version) != BENCH_VERSION:
        raise InputError(f"its bench_version is {version!r:.40}; expected {BENCH_VERSION}.")
    return bench


def _direction(value: Any) -> str:
    word = text(value).lower().strip().replace("_", " ").removesuffix(" is better")
    if word not in ("lower", "higher"):
        raise InputError(
            f"its metric_direction is {value!r:.40}; expected 'lower is better' or 'higher is better'."
        )
    return word


def _runs(bench: dict[str, Any], checks: list[CheckRuns]) -> PairedRuns:
    setup, stated = spellings.protocol(bench), table(bench.get("comparison"))
    direction = _direction(bench.get("metric_direction"))
    baseline, idea = (_arm(role, bench) for role in ROLES)
    n = len(idea.scores)
    says_unpaired = text(stated.get("test")).startswith(unpaired.TEST)
    is_paired = not says_unpaired or baseline.diverged + idea.diverged > 0
    if is_paired and len(baseline.scores) != n:
        raise InputError(f"its scores are not paired: the baseline has {len(baseline.scores)}, the idea {n}.")
    return PairedRuns(
        task=whole_record(Task, bench | {"direction": direction, "budget": setup}),
        baseline=baseline,
        idea=idea,
        protocol=_protocol(setup, n),
        rule=_rule(stated, is_paired),
        shared_rows=_shared(stated, n) if is_paired else None,
        secondary=[_secondary(entry, n) for entry in tables(bench.get("secondary_metrics"))],
        checks=checks,
        controls=whole_record(Controls, bench),
        table=record(TableRead, bench.get("table")),
    )


def _rule(stated: dict[str, Any], is_paired: bool) -> Rule:
    min_effect, share = number(stated.get("min_effect")), number(stated.get("alpha_share"))
    return Rule(
        margin=number(table(stated.get("equivalence")).get("margin")),
        min_effect=MIN_EFFECT if min_effect is None else min_effect,
        alpha_share=share if share and 1e-6 < share <= 1 else 1.0,
        is_paired=is_paired,
        min_seeds=MIN_SEEDS_OF_T_TEST if stated.get("min_seeds") == MIN_SEEDS_OF_T_TEST else MIN_SEEDS,
    )


def _protocol(setup: dict[str, Any], n: int) -> Protocol:
    seeds = setup["paired_seeds"]
    if len(seeds) != n or not all(type(seed) is int for seed in seeds):
        seeds = list(range(n))
    derived = {"paired_seeds": seeds, "by_validation": setup.get("tuned_by") == "validation"}
    return whole_record(Protocol, setup | derived)


def _arm(role: str, bench: dict[str, Any]) -> ArmRuns:
    arm, per_seed = table(bench.get(role)), spellings.test_scores(bench, role).get("per_seed")
    scores = _scores(role, per_seed)
    if arm.get("per_seed", per_seed) != per_seed:
        raise InputError(f"it is ambiguous: the {role} has two different per_seed lists.")
    n = len(scores)
    configs = tables(arm.get("per_seed_cfg"))
    # What does not fit the arm's seeds counts as absent.
    fitting = {
        "per_seed_cfg": configs if len(configs) == n else [],
        "per_seed_sweep": _rates(tables(arm.get("per_seed_sweep")), configs, n),
        "curve": _curve(table(arm.get("curve"))),
        "validation_curve": _progress(table(arm.get("validation_curve")), n),
        "logs": _logs(table(arm.get("logs")), n),
        "timings": table(bench.get("timings")).get(role),
    }
    arm = arm | spellings.search(bench, role) | fitting
    return ArmRuns(
        role, text(arm.get("name"), role), scores, whole_record(Tuning, arm), whole_record(Details, arm)
    )


def _curve(stored: dict[str, Any]) -> dict[str, Any] | None:
    lengths = {len(items(stored.get(name))) for name in Curve._fields}
    return stored if len(lengths) == 1 and 0 not in lengths else None


def _progress(stored: dict[str, Any], n: int) -> dict[str, Any] | None:
    steps, rows = series(stored.get("step")), list(map(series, items(stored.get("per_seed"))))
    fits = len(rows) == n and {len(row) for row in rows} == {len(steps)}
    return stored if fits and len(steps) > 1 and _rises(steps, least=1) else None


def _logs(stored: dict[str, Any], n: int) -> dict[str, Any] | None:
    """Without the names whose values do not fit their steps and the arm's `n` seeds."""
    steps = series(stored.get("step"))
    values = {
        name: rows
        for name, rows in table(stored.get("per_seed")).items()
        if len(items(rows)) <= n and {len(items(row)) for row in items(rows)} == {len(steps)}
    }
    return stored | {"per_seed": values} if values and _rises(steps, least=0) else None


def _rises(steps: np.ndarray, least: int) -> bool:
    return bool(len(steps) and steps[0] >= least and steps[-1] < 2**53 and (np.diff(steps) > 0).all())


def _challenge(entry: dict[str, Any], win: PairedRuns) -> Challenge:
    """Its outcome is worked out from its scores. Without them it cannot have been decided."""
    name, detail = text(entry.get("name"), "challenge"), text(entry.get("detail"))
    baseline, idea = scores = [series(table(entry.get(role)).get("per_seed")) for role in ROLES]
    if not 0 < len(baseline) == len(idea) <= MAX_SEEDS:
        outcome = NOT_APPLICABLE if entry.get("outcome") == NOT_APPLICABLE else UNDECIDED
        return Challenge(name, outcome, detail)
    shared = _shared(table(entry.get("comparison")), len(idea))
    test = judge(baseline, idea, win.task.direction, None, win.rule.min_effect, shared=shared)
    faults = list(map(text, items(entry.get("doubts"))))
    return Challenge.of(name, detail, win.test, Rematch(items(entry.get("seeds")), scores, test, faults))


def _rates(searches: list[dict[str, Any]], configs: list[dict[str, Any]], n: int) -> list[dict[str, Any]]:
    """Each seed's search, with the rate that it chose."""
    found = []
    for search, config in zip(searches, configs, strict=False):
        lrs, chosen = series(search.get("lr")), lr_of(config)
        if chosen and 0 < len(lrs) == len(items(search.get("score"))) and (lrs > 0).all():
            found.append(search | {"chosen": chosen})
    return found if len(found) == n else []


def _shared(comparison: dict[str, Any], n: int) -> SharedRows | None:
    """It decides the verdict, so damage to it is refused."""
    if (stored := comparison.get("shared_rows")) is None:
        return None
    rows, test_rows, blocks = (count(table(stored).get(key)) for key in ("rows", "test_rows", "blocks"))
    if rows and test_rows and 0 < test_rows <= rows < 2**53:
        folds, limit = items(stored.get("folds")), n_folds(rows, test_rows)
        if len(folds) == n and all(type(fold) is int and 0 <= fold < limit for fold in folds):
            return SharedRows(rows, test_rows, folds)
        if blocks and blocks <= rows and not folds:
            return SharedRows(rows, test_rows, None, blocks, number(stored.get("row_sd")))
    raise InputError("its shared_rows does not describe its seeds, so its p-value cannot be worked out.")


def _scores(role: str, value: Any) -> np.ndarray:
    if not items(value):
        raise InputError(f"the {role} has no per_seed scores.")
    if len(value) > MAX_SEEDS:
        raise InputError(f"the {role} has {len(value):,} scores, past the limit of {MAX_SEEDS:,}.")
    for item in value:
        if item is not None and not is_number(item):
            raise InputError(f"the {role}'s per_seed holds {item!r:.40}, which is not a number.")
    return series(value)


def _checked(entry: dict[str, Any]) -> Checked:
    near, tol, at_most, at_least = (number(entry.get(key)) for key in ("near", "tol", "at_most", "at_least"))
    side = text(entry.get("vs_baseline")) or None
    span = series(entry.get("range"))
    check = CheckRuns(
        name=text(entry.get("name"), "check"),
        claim=Claim(None if tol is None else near, tol, at_most, at_least, side),
        by_construction=bool(entry.get("by_construction")),
        values=series(entry.get("per_seed")),
        rival=series(entry["baseline_per_seed"]) if "baseline_per_seed" in entry else None,
        drawing=record(Drawing, entry["picture"]) if table(entry.get("picture")) else None,
    )
    outcome = CheckOutcome(
        flag(entry.get("confirmed")),
        number(entry.get("observed")),
        (span[0], span[1]) if len(span) == 2 else None,
        number(entry.get("baseline_observed")),
        number(entry.get("p_value")),
    )
    return Checked(check, outcome)


def _secondary(entry: dict[str, Any], n: int) -> MetricRuns:
    name = text(entry.get("name"))
    direction = text(entry.get("metric_direction"), "lower").partition(" ")[0]
    scores = [series(table(entry.get(role)).get("per_seed")) for role in ROLES]
    if any(len(column) != n for column in scores):
        return MetricRuns(name, direction, unavailable=text(entry.get("unavailable"), "It has no scores."))
    return MetricRuns(name, direction, scores, _shared(table(entry.get("comparison")), n))


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key} ")
        else:
            yield f"{prefix}{key}".replace("_", " "), value
