"""The other ways in which the harness before jbench spelled a version 1 report."""

from typing import Any

from jbench._report.fields import items, number, table, tables
from jbench._support.errors import InputError

_CONFIG_NAMES = ("best_cfg", "best_config", "selected_cfg", "cfg")
_PROTOCOL_NAMES = ("stage2_protocol", "stage2_config", "config", "protocol")
_STATISTICS = {"mean", "std", "per_seed", "n", "diverged"}


def protocol(bench: dict[str, Any]) -> dict[str, Any]:
    """Its `stage2_protocol`, as jbench spells it."""
    merged = {
        key: value for name in reversed(_PROTOCOL_NAMES) for key, value in table(bench.get(name)).items()
    }
    return merged | {"paired_seeds": items(merged.get("paired_seeds")) or items(merged.get("seeds"))}


def search(bench: dict[str, Any], role: str) -> dict[str, Any]:
    """An arm's `best_cfg` and `sweep`, as jbench spells them, and the configurations that it `tried`."""
    arm, setup = table(bench.get(role)), protocol(bench)
    rows = items(arm.get("sweep")) or items(bench.get(f"{role}_sweep")) or items(setup.get(f"{role}_sweep"))
    sweep = list(map(_trial, tables(rows)))
    swept = [trial["cfg"] for trial in sweep]
    grid = items(setup.get(f"{role}_grid")) or items(bench.get(f"{role}_grid"))
    listed = [row if isinstance(row, dict) else {"lr": row} for row in grid or items(setup.get("lr_union"))]
    tried = listed if grid and len(listed) > len(swept) else swept or listed
    return {"best_cfg": _chosen(role, arm), "sweep": sweep, "tried": tried}


def signature(report: dict[str, Any]) -> dict[str, Any]:
    """The object that holds the mechanism."""
    places = report["bench_report"], table(report.get("metrics"))
    return next(filter(None, (table(place.get("mechanism_signature")) for place in places)), {})


def test_scores(bench: dict[str, Any], role: str) -> dict[str, Any]:
    """The object that holds an arm's test scores and their stated summary."""
    arm = table(bench.get(role))
    return arm["full"] if "per_seed" in table(arm.get("full")) else arm


def _chosen(role: str, raw: dict[str, Any]) -> dict[str, Any]:
    found = [raw[name] for name in _CONFIG_NAMES if isinstance(raw.get(name), dict)]
    for other in found[1:]:
        if any(other[key] != value for key, value in found[0].items() if key in other):
            raise InputError(f"it is ambiguous: the {role} has two different chosen configurations.")
    return found[0] if found else {"lr": raw["lr"]} if "lr" in raw else {}


def _trial(row: dict[str, Any]) -> dict[str, Any]:
    config = table(row.get("cfg")) or table(row.get("config"))
    config = config or {key: value for key, value in row.items() if key not in _STATISTICS}
    return {"cfg": config, "mean": number(row.get("mean")), "per_seed": row.get("per_seed")}
