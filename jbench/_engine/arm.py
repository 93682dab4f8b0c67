"""One side of a comparison: an idea, and the fewest programs that cover its configurations."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import optax

from jbench._engine.blueprint import Blueprint
from jbench._engine.data import Data
from jbench._engine.program import Clock
from jbench._engine.variant import Traces, Variant
from jbench._recipe import Recipe
from jbench._signature import Config, Signature, identity_of
from jbench._track import Metric


class Arm:
    """An idea on a track.

    `lr`, and the floats that vary over the grid, are traced, so they share one compilation. A value
    stays concrete if tracing it raises, or changes what the idea computes.

    Args:
        name: "baseline" or "idea".
        idea: The idea function.
        data: The track's data.
        metric: The deciding metric.
        reported: The programs wanted besides training and scoring, of "secondary" and "checks".
    """

    def __init__(
        self, name: str, idea: Callable[..., Any], data: Data, metric: Metric, reported: Sequence[str] = ()
    ) -> None:
        self.name, self.idea, self.data, self.metric = name, idea, data, metric
        self.signature, self.clock = Signature(idea), Clock()
        self._programs = (*Traces.TRAINING, "val", "test", *reported)
        self._traced: dict[Any, tuple[str, ...]] = {}
        self._variants: dict[Any, Variant] = {}

    def blueprint(self, fixed: Config) -> Blueprint:
        return Blueprint(self.name, self.idea, self.signature.takes, self.data.base, fixed)

    def recipe(self, config: Config) -> Recipe:
        """The recipe at a configuration, with concrete values."""
        with self.data.tracing():
            return self.blueprint(config).recipe({})

    def prepare(self, configs: Sequence[Config]) -> None:
        """Trace whatever these configurations need, so that any fault in the idea shows now."""
        start, charged = time.perf_counter(), self.clock.trace_s
        families: dict[Any, list[Config]] = {}
        for config in configs:
            families.setdefault(self._family(config), []).append(self._own(config))
        for family, members in families.items():
            if family not in self._traced:
                self._choose_traced(family, members)
        for config in configs:
            self.variant(config)
        self.clock.add(trace_s=time.perf_counter() - start - (self.clock.trace_s - charged))

    def variant(self, config: Config) -> Variant:
        """The programs for a configuration that was prepared."""
        names = self._traced[self._family(config)]
        if (key := self._key(config, names)) not in self._variants:
            self._variants[key] = Variant(self._traces(config, names), self.clock)
        return self._variants[key]

    def without_lr(self, config: Config) -> Any:
        """Equal for configurations at which the idea returns the same recipe."""
        return identity_of({name: value for name, value in config.items() if self.signature.takes(name)})

    def _choose_traced(self, family: Any, members: list[Config]) -> None:
        first = members[0]
        varying = [k for k, v in first.items() if k != "lr" and type(v) is float]
        varying = [k for k in varying if len({config[k] for config in members}) > 1]
        all_but_one = [[k for k in varying if k != dropped] for dropped in varying]
        attempts = dict.fromkeys(("lr", *names) for names in [varying, *all_but_one, []])
        for names in attempts:
            probe = {name: max((config[name] for config in members), key=abs) for name in names}
            with contextlib.suppress(Exception):  # if it is a real fault, the concrete trace reports it
                needed = {self._key(config, names): config for config in members}
                traces = {key: self._traces(config, names) for key, config in needed.items()}
                if all(
                    t.agrees_with_concrete(self._doubtful(needed[k], names), probe) for k, t in traces.items()
                ):
                    break
        else:
            names, traces = (), {}
        self._traced[family] = names
        self._variants |= {key: Variant(found, self.clock) for key, found in traces.items()}

    def _doubtful(self, config: Config, names: Sequence[str]) -> Sequence[str]:
        """The programs in which the user's own code is handed a traced value."""
        if any(map(self.signature.takes, names)):
            return self._programs
        optimizer = self.recipe(config).optimizer
        return (
            () if getattr(optax, getattr(optimizer, "__name__", ""), None) is optimizer else ("begin", "step")
        )

    def _traces(self, config: Config, names: Sequence[str]) -> Traces:
        fixed = {name: value for name, value in self._own(config).items() if name not in names}
        traces = Traces(self.blueprint(fixed), names, self.data, self.metric)
        for program in self._programs:
            getattr(traces, program)
        traces.require_repeatable()
        return traces

    def _own(self, config: Config) -> Config:
        """The configuration without a weight decay that the engine applies."""
        return {k: v for k, v in config.items() if k != "weight_decay" or self.signature.takes(k)}

    def _family(self, config: Config) -> Any:
        return identity_of({k: float if type(v) is float else v for k, v in self._own(config).items()})

    def _key(self, config: Config, names: Sequence[str]) -> Any:
        return identity_of({k: float if k in names else v for k, v in self._own(config).items()})
