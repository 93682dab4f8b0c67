"""`jbench list`: the tracks and ideas that have names."""

import inspect
from collections.abc import Callable
from typing import Any

import jbench
from jbench._data.batch import described_shapes, written_shapes
from jbench._models.model import parts_of
from jbench._report.find import strict
from jbench._spec import describe
from jbench._spec.registry import TRACKS, is_built_in
from jbench._spec.signature import Signature
from jbench._support.errors import Failure
from jbench._support.names import name_of
from jbench._views import terminal

_SIZES = ("epochs", "batch_size", "n_train", "n_val", "n_test", "lrs")


def described() -> dict[str, dict[str, dict[str, Any]]]:
    return {
        "tracks": {name: _tried(_track, name) for name in jbench.all_track_names()},
        "ideas": {name: _tried(_idea, name) for name in jbench.all_idea_names()},
    }


def text(found: dict[str, dict[str, dict[str, Any]]]) -> str:
    def rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
        shown = facts | {name: _assignments(facts.get(name, {})) for name in ("parts", "arguments")}
        return [(name, value) for name, value in shown.items() if value and isinstance(value, str)]

    return "\n\n".join(
        f"{kind[:-1]} {terminal.plain(name)}\n{terminal.columns(rows(facts))}"
        for kind, entries in found.items()
        for name, facts in entries.items()
    )


def _tried(describe: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
    try:
        return strict(describe(name))
    except Failure as error:
        return {"unavailable": str(error)}


def _track(name: str) -> dict[str, Any]:
    track, make = jbench.get_track(name), TRACKS.get(name)
    base, takes = track.baseline, inspect.signature(make).parameters.values() if callable(make) else ()
    model = getattr(base, "model", base)
    x, y = map(described_shapes, base.spec)
    kind = ""
    if is_built_in(track):
        kind = "general" if name in jbench.tracks.GENERAL else "probe"
    return {
        "kind": kind,
        "domain": track.domain,
        "structure": track.structure,
        "shapes": f"{written_shapes(x)} -> {written_shapes(y)}",
        "metrics": ", ".join(f"{metric.name} ({metric.direction})" for metric in track.metrics),
        "baseline": f"{name_of(model)}, {track._total_steps:,} steps on {track.n_train:,} examples",
        "version": track.version,
        "x": x,
        "y": y,
        "n_outputs": base.n_outputs,
        "directions": {metric.name: metric.direction for metric in track.metrics},
        "floors": dict(track.floors),
        "parts": describe.config(parts_of(model)),
        "arguments": describe.config({p.name: None if p.default is p.empty else p.default for p in takes}),
        "budget": {"steps": track._total_steps} | {size: getattr(track, size) for size in _SIZES},
    }


def _idea(name: str) -> dict[str, Any]:
    idea = jbench.get_idea(name)
    defaults = Signature(idea).defaults
    return {
        "does": (inspect.getdoc(idea) or "").partition("\n")[0],
        "takes": ", ".join(f"{key}={value!r}" for key, value in defaults.items()),
        "defaults": describe.config(defaults),
    }


def _assignments(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
