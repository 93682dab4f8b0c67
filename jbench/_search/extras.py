"""The extra hyperparameters that an arm with the smaller grid tunes: those that nobody has set."""

import itertools
from collections.abc import Collection, Iterator

from jbench._spec.signature import OF_TRAINING, Config

_GOLDEN = 0.618034  # steps of this size cover a range evenly, wherever they stop


class RelativeDecay(float):
    """A weight decay as `lr` × decay × steps. Unlike the decay itself, it is free of the units of `lr`."""


def changes(names: Collection[str]) -> Iterator[list[Config]]:
    """Endless rounds, each with one new value for each of these names."""
    for index in itertools.count():
        values = {
            "adam_b1": round(1 - _between(0.02, 0.4, 0.3, index), 6),
            "adam_b2": round(1 - _between(0.001, 0.2, 0.43, index), 6),
            "warm_up": _between(0.01, 0.4, 0.8, index),
            "weight_decay": RelativeDecay(_between(0.03, 10, 0.27, index)),
        }
        yield [{name: value} for name, value in values.items() if name in names]


def part_of(setting: Config) -> Config:
    """Those of a setting's values that any arm's training may have."""
    return {name: value for name, value in setting.items() if name in OF_TRAINING}


def _between(low: float, high: float, first: float, index: int) -> float:
    value = low * (high / low) ** ((first + _GOLDEN * index) % 1)
    return float(f"{value:.{2 if index < 12 else 4}g}")
