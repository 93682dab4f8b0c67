"""What the guards against unearned wins catch, how often they cry wolf, and what they cost.

python benchmarks/guards.py [caught] [alarms] [cost] [frozen]
"""

import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np
import ordinary
from common import HOMES, compare, machine, python, table

import jbench
from jbench._stats.paired import BETTER

LEAKS = {"sees_future", "mixes_rows", "outside_numbers", "beyond_floor", "hidden_work"}
ONE_RATE = {"grid": {"lr": [0.003]}, "baseline_grid": {"lr": [0.003]}}
UNGUARDED = """
import runpy
from jbench._backends.jax.engine.pipeline import Pipeline
Pipeline.leaks, Pipeline.require_causal = None, lambda self, config: None
runpy.run_module("jbench", run_name="__main__")
"""


def caught() -> None:
    warnings.filterwarnings("ignore", ".* rows are copies")
    import unearned

    def row(case: Callable[[], jbench.Result]) -> list[str]:
        try:
            result = case()
        except jbench.InputError as error:
            return [case.__doc__, "refused", str(error)[:90]]
        outcome = "no win" if result.verdict != BETTER else "**trusted**" if result.trusted else "not trusted"
        return [case.__doc__, outcome, ", ".join(dict.fromkeys(f"`{w.code}`" for w in result.warnings))]

    table(["the idea", "outcome", "warnings"], map(row, unearned.CASES))


def alarms() -> None:
    """Two seeds cannot win, so numbers from outside count here whatever the verdict."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 8))
    finite = jbench.Track.from_arrays(x, np.sin(x[:, 0]) * x[:, 1] + rng.normal(size=600) / 3)
    finite = finite.replace(baseline=finite.baseline.replace(model=jbench.models.MLP(1)))

    def flagged(idea: Any, track: Any, **options: Any) -> set[str]:
        result = jbench.compare(idea, track, seeds=2, **ONE_RATE, **options)
        outside = {"outside_numbers"} if result._evidence.idea.details.leaks.outside_numbers else set()
        return {warning.code for warning in result.warnings} & LEAKS | outside

    def rows() -> Iterator[list[object]]:
        built_in = {name: flagged(name, track) for name, track in HOMES.items()}
        everyday = {name: flagged(idea, finite) for name, idea in ordinary.IDEAS.items()}
        for label, found in (("built in, on their own tracks", built_in), ("on a table", everyday)):
            yield [label, len(found), {name: codes for name, codes in found.items() if codes} or "none"]

    table(["honest ideas", "number", "flagged"], rows())


def cost() -> None:
    command = [*compare("weight_penalty", "language"), "--no-cache"]
    ratios = [python(*command).seconds / python("-c", UNGUARDED, *command[2:]).seconds for _ in range(3)]
    print(f"\nThe guards add {statistics.median(ratios) - 1:.1%} to a first verdict on `language`: {ratios}")


def frozen() -> None:
    """LoRA at two ranks, on a pretrained model of 90 MB."""
    rng = np.random.default_rng(0)
    model = nn.Sequential([nn.Dense(4700), nn.relu, nn.Dense(4700), nn.relu, nn.Dense(1)])
    shapes = {"layers_0": (64, 4700), "layers_2": (4700, 4700), "layers_4": (4700, 1)}
    weights = {
        name: {
            "kernel": rng.normal(size=shape).astype("f4") / shape[0] ** 0.5,
            "bias": np.zeros(shape[1], "f4"),
        }
        for name, shape in shapes.items()
    }
    x = rng.normal(size=(160, 64))
    track = jbench.Track.from_arrays(x, x[:, 0], model=model, steps=3, batch_size=8)
    pretrained = track.baseline.replace(init=lambda key, params, train: weights, outside_data="random")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JBENCH_CACHE_DIR"] = folder
        narrow = lambda base: jbench.ideas.lora(base, rank=2)  # noqa: E731
        jbench.compare("lora", track.replace(baseline=pretrained), baseline=narrow)
        written = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    size = sum(array.nbytes for layer in weights.values() for array in layer.values())
    print(
        f"\nWith {size / 1e6:.0f} MB of frozen weights, a comparison wrote {written / 1e6:.0f} MB of cache."
    )


if __name__ == "__main__":
    print(machine())
    parts = {part.__name__: part for part in (caught, alarms, cost, frozen)}
    for name in sys.argv[1:] or parts:
        parts[name]()
