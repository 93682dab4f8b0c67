"""The objects of a comparison as plain data for its report."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jbench._arrays import Rows
from jbench._check import Picture
from jbench._protocol.bench import Bench, unchanged
from jbench._protocol.seeds import Seeds
from jbench._recipe import name_of
from jbench._registry import IDEAS, TRACKS, split_reference
from jbench._signature import Config
from jbench._stats.paired import MIN_EFFECT

_PICTURE_LINES, _PICTURE_POINTS = 64, 256


def config(values: Config) -> dict[str, Any]:
    return {name: _value(value) for name, value in values.items()}


def idea(fn: Any) -> str:
    return "baseline" if fn is unchanged else name_of(fn)


def model(value: Any) -> str:
    name = name_of(value)
    return "nnx" if name == "lambda" else name


def picture(spec: Picture, lines: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A check's picture, thinned so that the report stays small."""

    def thinned(values: np.ndarray) -> list[list[float]]:
        rows = values.reshape(-1, values.shape[-1])[
            :_PICTURE_LINES, :: -(-values.shape[-1] // _PICTURE_POINTS)
        ]
        return [[float(f"{value:.5g}") for value in row] for row in rows.tolist()]

    series = [
        {"label": label, "arm": arm if len(lines) > 1 else None, "x": thinned(x), "y": thinned(y)}
        for arm, labelled in lines.items()
        for label, (x, y) in labelled.items()
    ]
    return {"xlabel": spec.xlabel, "ylabel": spec.ylabel, "log": spec.log, "series": series}


def context(
    bench: Bench,
    references: Sequence[Any],
    grids: Sequence[Any],
    seeds: Seeds,
    margin: float | None,
    min_effect: float,
) -> dict[str, Any]:
    """The track, the environment and how to run the comparison again."""
    track, source = bench.track, bench.track.generate
    built_in = track.name in TRACKS.built_in and TRACKS.get(track.name).generate is source
    custom = None if built_in else {"name": track.name, "file": _file(source), "domain": track.domain}
    files = [_file(ref) for ref in references if ref is not None] + [custom and custom["file"]]
    arguments = {
        "baseline": references[0] and _reference(references[0]),
        "grid": _value(grids[1]),
        "baseline_grid": _value(grids[0]),
        "seeds": "auto" if len(seeds.looks) > 1 else _seeds(seeds.test),
        "max_seeds": len(seeds.test) if len(seeds.looks) > 1 else None,
        "margin": margin,
        "min_effect": None if min_effect == MIN_EFFECT else min_effect,
        "metric": None if bench.metric is bench.original.metrics[0] else bench.metric.name,
        "epochs": None if track.epochs == bench.original.epochs else track.epochs,
        "batch_size": None if track.batch_size == bench.original.batch_size else track.batch_size,
        "precision": None if bench.tracing.precision == "highest" else bench.tracing.precision,
    }
    listed = "".join(f", {name}={value!r}" for name, value in arguments.items() if value is not None)
    call = f"jbench.compare({_reference(references[1])!r}, {bench.reference or track.name!r}{listed})"
    return {
        "track": track.name,
        "custom_track": custom,
        "data_set_rows": source.n_rows if isinstance(source, Rows) else None,
        "budget": {"epochs": track.epochs, "batch": bench.data.batch_size}
        | {name: getattr(track, name) for name in ("n_train", "n_val", "n_test")},
        "files": list(dict.fromkeys(filter(None, files))),
        "how_to_run": call,
        "environment": bench.environment(),
    }


class _Name:
    """Prints as a bare name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


def _reference(fn: Any) -> str | _Name:
    """What names an idea in a call: the text it was given as, its built-in name, or its own name."""
    if isinstance(fn, str):
        return fn
    name = name_of(fn)
    return name if name in IDEAS.built_in and IDEAS.get(name) is fn else _Name(name)


def _seeds(seeds: list[int]) -> int | list[int] | None:
    return seeds if seeds != list(range(len(seeds))) else None if len(seeds) == 8 else len(seeds)


def _file(fn: Any) -> str | None:
    """The name of the user's file that defines `fn`, without the folders of this machine."""
    if isinstance(fn, str):
        place = split_reference(fn)
        return place[0].name if place else _file(IDEAS.get(fn))
    while isinstance(fn, functools.partial):
        fn = fn.func
    if (getattr(fn, "__module__", None) or "").startswith("jbench."):
        return None
    code = getattr(inspect.unwrap(fn), "__code__", None)
    return Path(code.co_filename).name if code and code.co_filename.endswith(".py") else None


def _value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_value(item) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return _value(value.tolist()) if np.size(value) <= 1000 else f"array of shape {value.shape}"
    if isinstance(value, str | int | float | None):
        return value
    return name_of(value) if callable(value) or " at 0x" in repr(value) else repr(value)
