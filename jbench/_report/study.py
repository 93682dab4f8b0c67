"""One typed reading of a version 1 report, whichever of the recorded spellings it uses.

Everything that shows or doubts a report reads it through `Study`. What a verdict needs must be there;
any other field of the wrong type counts as absent.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from jbench._errors import InputError, is_number
from jbench._stats.paired import MAX_SEEDS, MIN_EFFECT, PairedTest, judge, mean_and_std

BENCH_VERSION = 1
_CONFIG_NAMES = ("best_cfg", "best_config", "selected_cfg", "cfg")
_PROTOCOL_NAMES = ("stage2_protocol", "stage2_config", "config", "protocol")
_STATISTICS = {"mean", "std", "per_seed", "n", "diverged"}


def number(value: Any) -> float | None:
    return float(value) if is_number(value) and abs(value) <= 1.7976931348623157e308 else None


def table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any, default: str = "") -> str:
    return value if isinstance(value, str) and value else default


def series(value: Any) -> np.ndarray:
    """A list of numbers, with NaN for anything else in it."""
    return np.array([number(item) for item in items(value)], dtype=float)


def flag(value: Any) -> bool | None:
    return bool(value) if isinstance(value, int | float) and value in (0, 1) else None


@dataclasses.dataclass(frozen=True)
class Trial:
    """One configuration of a sweep."""

    config: dict[str, Any]
    mean: float | None
    scores: np.ndarray

    @property
    def lr(self) -> float | None:
        return _lr(self.config)


class ArmRecord:
    """One arm of a report.

    Attributes:
        stated: The object that holds its test scores and their stated summary.
        tried: Its configurations, or None if the report does not list them.
    """

    def __init__(self, role: str, bench: dict[str, Any], protocol: dict[str, Any]) -> None:
        raw = table(bench.get(role))
        self.role, self.name = role, text(raw.get("name"), role)
        self.stated = raw["full"] if "per_seed" in table(raw.get("full")) else raw
        self.scores = _scores(role, self.stated.get("per_seed"))
        if raw.get("per_seed", self.stated["per_seed"]) != self.stated["per_seed"]:
            raise InputError(f"it is ambiguous: the {role} has two different per_seed lists.")
        self.mean, self.std = mean_and_std(self.scores)
        self.config = _chosen(role, raw)
        self.n_params = number(raw.get("n_params"))
        self.curve = {
            name: series(table(raw.get("curve")).get(name)) for name in ("epoch", "median", "low", "high")
        }
        if len({len(values) for values in self.curve.values()}) > 1 or not len(self.curve["epoch"]):
            self.curve = {}
        rows = (
            items(raw.get("sweep"))
            or items(bench.get(f"{role}_sweep"))
            or items(protocol.get(f"{role}_sweep"))
        )
        self.sweep = [_trial(row) for row in rows if isinstance(row, dict)]
        grid = items(protocol.get(f"{role}_grid")) or items(bench.get(f"{role}_grid"))
        listed = [
            row if isinstance(row, dict) else {"lr": row} for row in grid or items(protocol.get("lr_union"))
        ]
        swept = [trial.config for trial in self.sweep]
        self.tried = (listed if grid and len(listed) > len(swept) else swept or listed) or None

    @property
    def lr(self) -> float | None:
        return _lr(self.config)

    @property
    def lrs(self) -> list[float]:
        return sorted({lr for config in self.tried or () if (lr := _lr(config))})

    @property
    def chosen(self) -> Trial | None:
        """The sweep's entry for the chosen configuration, which an older report may describe more fully."""
        near = [
            t for t in self.sweep if t.config and all(self.config.get(k) == v for k, v in t.config.items())
        ]
        return max(near, key=lambda trial: len(trial.config), default=None)

    @property
    def diverged(self) -> int:
        return int(np.isnan(self.scores).sum())


class Study:
    """A report's outer object, read."""

    def __init__(self, outer: dict[str, Any]) -> None:
        self.outer, self.bench = outer, outer["bench_report"]
        bench = self.bench
        if not isinstance(bench, dict):
            raise InputError("its bench_report is not an object, so it holds no scores.")
        version = bench.get("bench_version")
        if (number(version) or 0) > BENCH_VERSION:
            raise InputError(
                f"it is of a later version, {version}; this jbench reads {BENCH_VERSION}. Upgrade jbench."
            )
        if number(version) != BENCH_VERSION:
            raise InputError(f"its bench_version is {version!r:.40}; expected {BENCH_VERSION}.")
        self.direction = _direction(bench.get("metric_direction"))
        self.protocol = {
            k: v for name in reversed(_PROTOCOL_NAMES) for k, v in table(bench.get(name)).items()
        }
        self.baseline, self.idea = self.arms = tuple(
            ArmRecord(r, bench, self.protocol) for r in ("baseline", "idea")
        )
        self.n = len(self.idea.scores)
        if len(self.baseline.scores) != self.n:
            raise InputError(
                f"its scores are not paired: the baseline has {len(self.baseline.scores)}, the idea {self.n}."
            )
        self.track, self.metric = (
            text(bench.get("track"), "an unnamed track"),
            text(bench.get("metric"), "score"),
        )
        self.stated = table(bench.get("comparison"))
        self.audited = "audit" in bench
        self.signature = table(bench.get("mechanism_signature")) or table(
            table(outer.get("metrics")).get("mechanism_signature")
        )
        self.checks = [check for check in items(self.signature.get("checks")) if isinstance(check, dict)]
        self.secondary = [entry for entry in items(bench.get("secondary_metrics")) if isinstance(entry, dict)]
        seeds = items(self.protocol.get("paired_seeds")) or items(self.protocol.get("seeds"))
        self.seeds = (
            seeds if len(seeds) == self.n and all(type(s) is int for s in seeds) else list(range(self.n))
        )

    @functools.cached_property
    def test(self) -> PairedTest:
        """The statistics that the report's own scores give, under its own thresholds."""
        margin = number(table(self.stated.get("equivalence")).get("margin"))
        min_effect, share = number(self.stated.get("min_effect")), number(self.stated.get("alpha_share"))
        return judge(
            self.baseline.scores,
            self.idea.scores,
            self.direction,
            margin,
            MIN_EFFECT if min_effect is None else min_effect,
            share if share and 1e-6 < share <= 1 else 1.0,
        )

    @property
    def verdict(self) -> str:
        """The stated verdict, or after an audit the one its scores give."""
        return (not self.audited and text(self.stated.get("verdict"))) or self.test.verdict

    @property
    def p_value(self) -> float:
        stated = number(self.stated.get("p_value"))
        return self.test.p_value if self.audited or stated is None else stated

    @property
    def mechanism_ok(self) -> bool | None:
        return flag(self.outer.get("mechanism_ok", self.signature.get("confirmed")))

    @property
    def trusted(self) -> bool | None:
        return flag(self.bench.get("trusted"))


def _direction(value: Any) -> str:
    word = text(value).lower().strip().replace("_", " ").removesuffix(" is better")
    if word not in ("lower", "higher"):
        raise InputError(
            f"its metric_direction is {value!r:.40}; expected 'lower is better' or 'higher is better'."
        )
    return word


def _scores(role: str, value: Any) -> np.ndarray:
    if not items(value):
        raise InputError(f"the {role} has no per_seed scores.")
    if len(value) > MAX_SEEDS:
        raise InputError(f"the {role} has {len(value):,} scores, past the limit of {MAX_SEEDS:,}.")
    for item in (item for item in value if item is not None and not is_number(item)):
        raise InputError(f"the {role}'s per_seed holds {item!r:.40}, which is not a number.")
    return series(value)


def _chosen(role: str, raw: dict[str, Any]) -> dict[str, Any]:
    found = [raw[name] for name in _CONFIG_NAMES if isinstance(raw.get(name), dict)]
    for other in found[1:]:
        if any(other[key] != value for key, value in found[0].items() if key in other):
            raise InputError(f"it is ambiguous: the {role} has two different chosen configurations.")
    return found[0] if found else {"lr": raw["lr"]} if "lr" in raw else {}


def _trial(row: dict[str, Any]) -> Trial:
    config = table(row.get("cfg")) or table(row.get("config"))
    config = config or {key: value for key, value in row.items() if key not in _STATISTICS}
    return Trial(config, number(row.get("mean")), series(row.get("per_seed")))


def _lr(config: dict[str, Any]) -> float | None:
    lr = number(config.get("lr"))
    return lr if lr and 0 < lr < math.inf else None
