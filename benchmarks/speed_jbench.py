"""jbench's side of `speed.py`: each measurement is a function, run in a process of its own."""

import json
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jbench
from jbench._engine import jaxprs
from jbench._engine.stages import Job, Run
from jbench._protocol.bench import Bench, Request

PENALTY = 1e-6


def weight_penalty(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(
        loss=lambda step: base.loss(step) + PENALTY * optax.tree.norm(step.params, squared=True)
    )


def huber(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(loss=lambda step: optax.huber_loss(step.prediction, step.batch.y, delta=0.5).mean())


def export(track: str, path: str) -> str:
    """Save eight seeds' data for PyTorch, and name the device."""
    splits = [jbench.get_track(track).data(seed) for seed in range(8)]
    parts = {"x": (0, 0), "y": (0, 1), "x_test": (2, 0), "y_test": (2, 1)}
    np.savez(path, **{name: np.stack([split[i][j] for split in splits]) for name, (i, j) in parts.items()})
    return f"{jax.default_backend()}: {jax.devices()[0].device_kind}"


def warm(track: str, vectorize: str) -> dict[str, Any]:
    """Initialise, train and score 24 runs with compiled programs. As for PyTorch, the data is ready."""
    with Bench(track, vectorize=vectorize, cache=False, progress=False) as bench:
        arm, plan = bench.arm("baseline", None, None, "grid")
        for seeds in (range(8, 16), range(8)):
            bench.data.part("train").get([Run(seed) for seed in seeds], Job())
            start = time.perf_counter()
            [outputs] = bench.run([Request(arm, plan.configs, lambda v: {"test": v.test})], seeds)
        seconds, variant = time.perf_counter() - start, arm.variant(plan.configs[0])
    return {
        "seconds": seconds,
        "scores": [float(np.mean([run["test"]["score"] for run in row])) for row in outputs],
        "gflop": 24 * variant.training.total * jaxprs.work(variant.traces.step.jaxpr, elementwise=0) / 1e9,
    }


def matmul_peak() -> float:
    """GFLOP/s of a large float32 matrix product."""
    a = jnp.ones((2048, 2048))
    product = jax.jit(lambda a: jnp.matmul(a, a, precision="highest"))
    times = []
    for _ in range(8):
        start = time.perf_counter()
        product(a).block_until_ready()
        times.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(times) / 1e9


def two_ideas(track: str) -> list[float]:
    """Two comparisons in one process, as in a notebook."""
    return [
        jbench.compare(idea, track).to_dict()["bench_report"]["timings"]["total_s"]
        for idea in (weight_penalty, huber)
    ]


def scaled(track: str, seeds: str, epochs: str) -> dict[str, Any]:
    """A sweep's compilations, and its time when repeated with its programs compiled."""
    options = {"seeds": int(seeds), "epochs": int(epochs), "cache": False}
    compilations = jbench.sweep(None, track, **options).timings["compilations"]
    start = time.perf_counter()
    jbench.sweep(None, track, **options)
    return {"seconds": time.perf_counter() - start, "compilations": compilations}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
