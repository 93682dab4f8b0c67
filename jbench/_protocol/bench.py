"""What `compare` and `sweep` share: a track made ready, and arms run on it."""

import contextlib
import dataclasses
import importlib.metadata
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from jbench._check import Trained
from jbench._engine import seeds
from jbench._engine.arm import Arm
from jbench._engine.backend import Backend
from jbench._engine.blueprint import Blueprint
from jbench._engine.cache import DiskCache
from jbench._engine.data import Data
from jbench._engine.runner import Runner, Task
from jbench._engine.stages import Run, Stage, Store
from jbench._engine.tracing import Tracing, thaw
from jbench._engine.variant import Variant
from jbench._errors import InputError, one_of
from jbench._protocol.grid import Plan, make_plan
from jbench._recipe import PyTree, Recipe
from jbench._registry import get_idea, get_track
from jbench._signature import Config
from jbench._track import Metric, Track
from jbench._version import VERSION
from jbench._views.progress import Progress

Outputs = dict[str, PyTree]


def unchanged(base: Recipe) -> Recipe:
    return base


@dataclasses.dataclass(frozen=True)
class Request:
    """Configurations of an arm, and a function that picks the stages wanted of each."""

    arm: Arm
    configs: Sequence[Config]
    wanted: Callable[[Variant], Mapping[str, Stage | None]]
    keep: Callable[[str, PyTree], PyTree] = lambda name, value: value


class Bench(contextlib.ExitStack):
    """A context in which arms are run on one track. See `compare` for the arguments."""

    def __init__(
        self,
        track: str | Track,
        *,
        metric: str | Metric | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        precision: str = "highest",
        vectorize: str = "auto",
        progress: bool = True,
        cache: bool | DiskCache = True,
    ) -> None:
        super().__init__()
        self.original, self.reference = get_track(track), track if isinstance(track, str) else None
        changes: dict[str, Any] = {"epochs": epochs, "batch_size": batch_size}
        if isinstance(metric, Metric):
            changes["metrics"] = (metric, *(m for m in self.original.metrics if m.name != metric.name))
        self.track = self.original.replace(**{k: v for k, v in changes.items() if v is not None})
        named = {m.name: m for m in self.track.metrics}
        chosen = metric is not None and not isinstance(metric, Metric)
        self.metric = named[one_of("metric", metric, named)] if chosen else self.track.metrics[0]
        self.tracing = Tracing(one_of("precision", precision, ("highest", "high", "default")))
        self.backend = Backend.detect(vectorize)
        if not isinstance(cache, bool | DiskCache):
            raise InputError(f"cache must be True or False; got {cache!r}. JBENCH_CACHE_DIR sets its folder.")
        self.store = Store(DiskCache() if cache is True else cache or None)
        self.progress = Progress(progress and jax.process_index() == 0)

    def __enter__(self) -> "Bench":
        super().__enter__()
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.progress)
            self.runner = stack.enter_context(Runner(self.backend, self.progress.advance))
            self.progress.stage("compiling")
            self.data = Data(self.track, self.backend, self.tracing, self.store)
            self.push(stack.pop_all())
        return self

    def arm(
        self, name: str, idea: Any, grid: Any, grid_name: str, reported: Sequence[str] = ()
    ) -> tuple[Arm, Plan]:
        """An arm and its checked grid. Nothing is traced yet."""
        arm = Arm(name, unchanged if idea is None else get_idea(idea), self.data, self.metric, reported)
        return arm, make_plan(grid_name, grid, lambda: arm.recipe({}).grid, arm.signature, self.track.lrs)

    def run(self, requests: Sequence[Request], run_seeds: Sequence[int]) -> list[list[list[Outputs]]]:
        """The wanted outputs, by request, configuration and seed."""
        tasks, places = [], []
        for r, request in enumerate(requests):
            request.arm.prepare(request.configs)
            groups: dict[Variant, list[int]] = {}
            for c, config in enumerate(request.configs):
                groups.setdefault(request.arm.variant(config), []).append(c)
            for variant, members in groups.items():
                blocks = [range(len(run_seeds))[s : s + 8] for s in range(0, len(run_seeds), 8)]
                cells = [(c, s) for block in blocks for c in members for s in block]
                runs = [Run(run_seeds[s], request.configs[c]) for c, s in cells]
                wanted = {name: stage for name, stage in request.wanted(variant).items() if stage is not None}
                self.runner.warm(list(wanted.values()), runs[0], len(runs))
                tasks.append(Task(variant.training, runs, wanted, request.keep))
                places.append((r, cells))
        found: list[list[list[Outputs]]] = [[[{}] * len(run_seeds) for _ in r.configs] for r in requests]
        for (r, cells), outputs in zip(places, self.runner.run(tasks), strict=True):
            for (c, s), output in zip(cells, outputs, strict=True):
                found[r][c][s] = output
        return found

    def environment(self) -> dict[str, Any]:
        """Where and how the runs were made, for the report."""
        libraries = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy")
        return {
            "versions": {"jbench": VERSION, "python": platform.python_version()}
            | {name: importlib.metadata.version(name) for name in libraries},
            "device": {
                "platform": self.backend.platform,
                "kind": self.backend.devices[0].device_kind,
                "count": len(self.backend.devices),
                "processes": jax.process_count(),
                "vectorize": "vmap" if self.backend.vmap else "map",
            },
            "precision": {"matmul": self.tracing.precision, "x64": self.backend.x64},
        }


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """One configuration's trained models by seed. It holds arrays, and no compiled program."""

    track: Track
    blueprint: Blueprint
    precision: str
    by_seed: Mapping[int, Outputs]

    def __call__(self, seed: int) -> Trained:
        if seed not in self.by_seed:
            raise InputError(f"Seed {seed!r} was not trained here. Choose from: {list(self.by_seed)[:32]}.")
        kept = thaw(jax.device_put(self.by_seed[seed]))
        model, fitted = kept["trained"]["model"], kept.get("setup", {}).get("fitted", {})
        trained = self.blueprint.trained({}, thaw(seeds.keys(seed)), model, fitted, self.track.data(seed)[2])
        precise = jax.default_matmul_precision(self.precision)
        predict, apply = precise(trained.predict), precise(trained.apply)
        return dataclasses.replace(trained, predict=lambda x: predict(jax.device_put(x)), apply=apply)


def model_stages(variant: Variant) -> dict[str, Stage | None]:
    """The stages from which `Weights` rebuilds a model."""
    return {"trained": variant.training, "setup": variant.setup if variant.fitted.shapes else None}


def without_initial_weights(name: str, value: PyTree) -> PyTree:
    return {"fitted": value["fitted"]} if name == "setup" else value
