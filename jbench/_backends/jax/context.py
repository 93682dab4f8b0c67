"""A track and the machine that ran it, as a report describes them."""

from typing import Any

import jax

from jbench._backends.jax.engine import hosts
from jbench._backends.jax.engine.data import Data
from jbench._backends.protocol import Named
from jbench._runs.task import Budget, Environment, Task
from jbench._spec import describe
from jbench._spec.metrics import Metric
from jbench._spec.registry import is_built_in
from jbench._spec.track import Track
from jbench.tracks import BEST_LRS


def task(data: Data, metric: Metric) -> Task:
    track = data.track
    sizes = track.n_train, track.n_val, track.n_test
    return Task(
        direction=metric.direction,
        name=track.name,
        metric=metric.name,
        version=track.version,
        arguments=describe.config(track.arguments),
        floor=track.floors.get(metric.name),
        data_set_rows=data.rows.n_rows if data.rows else None,
        budget=Budget(track.epochs, track._total_steps, data.batch_size, *sizes, track.fresh_data),
    )


def named(given: str | Track, original: Track, data: Data, metric: Metric, trials: int | None) -> Named:
    """`original` is the track that was `given`, before the call's options changed it."""
    track = data.track
    options = {
        "trials": trials,
        "metric": None if metric is original.metrics[0] else metric.name,
        "epochs": None if track.steps or track._total_steps == original._total_steps else track.epochs,
        "steps": None if track.steps == original.steps else track.steps,
        "batch_size": None if track.batch_size == original.batch_size else track.batch_size,
        "precision": None if data.precision == "highest" else data.precision,
    }
    reference = given if isinstance(given, str) else track.name
    if is_built_in(track):
        reference = track._reference
    return Named(reference, options, describe.file_of(track.generate))


def best_lr(original: Track, named: Named) -> float | None:
    """That of a built-in track's baseline, unless the user has changed the track or its training."""
    origin = original._origin
    is_unchanged = origin is not None and not (origin.options or origin.changes)
    is_as_measured = not any(named.options[name] for name in ("metric", "epochs", "steps", "batch_size"))
    return BEST_LRS.get(original.name) if is_built_in(original) and is_unchanged and is_as_measured else None


def environment(data: Data, seconds: float) -> Environment:
    track, hardware = data.track, data.hardware
    file = describe.file_of(track.generate)
    custom: dict[str, Any] = {"name": track.name, "file": file, "domain": track.domain}
    if track.columns:
        custom["columns"] = track.columns
    device = {
        "platform": hardware.platform,
        "kind": hardware.devices[0].device_kind,
        "count": len(hardware.devices),
        "processes": jax.process_count(),
        "vectorize": "vmap" if hardware.vmap else "map",
    }
    return Environment(
        versions=hosts.first_copy(describe.versions("jax", "jaxlib", "flax", "optax")),
        custom_track=None if is_built_in(track) else custom,
        timings=hosts.first_copy({"total_s": round(seconds, 3), "data": data.cost.totals()}),
        device=hosts.first_copy(device),
        precision={"matmul": data.precision, "x64": hardware.x64},
    )
