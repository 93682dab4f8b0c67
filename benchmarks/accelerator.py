"""jbench on one GPU: checks, a whole comparison, and 8 to 1,000 seeds beside PyTorch. It needs no network.

    python benchmarks/accelerator.py [--out accelerator.json] [--small]

Each result is saved as it comes, and no measurement starts after `--minutes`. It ends with a table of them
all. On a CPU it takes the accelerator's path all the same; `--small` then keeps it short.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs the card too

import jax
import numpy as np
import speed_jbench
import stock
from common import HOMES, machine, python, table

import jbench

Measurement = tuple[str, Callable[[], dict[str, Any]]]
GENTLE = {"grid": {"lr": [0.001]}, "steps": 20, "cache": False}  # rounding has no time to grow
PINNED = {"grid": {"lr": 0.003}, "baseline_grid": {"lr": 0.003}, "tuned": True, "seeds": 8}


def agrees_with_the_cpu(model: str) -> dict[str, Any]:
    here = jbench.sweep(None, stock.track(model), curves=True, **GENTLE).curves
    os.environ["JBENCH_AS_ACCELERATOR"] = "0"
    with jax.default_device(jax.devices("cpu")[0]):
        there = jbench.sweep(None, stock.track(model), curves=True, **GENTLE).curves
    os.environ["JBENCH_AS_ACCELERATOR"] = "1"
    difference = float(np.abs(here / there - 1).max())
    return {"ok": difference < 1e-3, "largest relative difference in loss": difference}


def identity_ties() -> dict[str, Any]:
    ties = jbench.compare(lambda base: base, stock.track("MLP"), cache=False, **PINNED).comparison.ties
    return {"ok": ties == 8, "ties": ties}


def repeats_exactly(model: str) -> dict[str, Any]:
    """Train the same runs in two processes, each of which compiles them."""
    first, second = (python("speed_jbench.py", "bits", model).stdout for _ in range(2))
    return {"ok": first == second}


def comparison(small: bool) -> dict[str, Any]:
    """A default comparison, with its tuning and its compilation. Muon wins on `language`."""
    tiny = jbench.get_track("tabular").replace(steps=16, n_train=256, n_val=64, n_test=64, batch_size=16)
    track = tiny if small else "language"
    start = time.perf_counter()
    result = jbench.compare("muon", track, cache=False, progress=False)
    seconds, timings = time.perf_counter() - start, result.to_dict()["bench_report"]["timings"]
    totals = {
        name: sum(timings[arm][name] for arm in ("baseline", "idea"))
        for name in ("runs_trained", "training_calls", "training_compilations", "compile_s")
    }
    is_right = small or (result.verdict == "idea better (significant)" and bool(result.trusted))
    outcome = {"verdict": result.verdict, "effect in %": result.comparison.delta_rel_pct}
    return {"ok": is_right, **outcome, "seconds": seconds, **totals}


def idea_runs(idea: str) -> dict[str, Any]:
    track = jbench.get_track(HOMES[idea]).replace(n_train=256, n_val=64, n_test=64)
    return {"ok": bool(np.isfinite(jbench.sweep(idea, track, **GENTLE | {"steps": 4}).scores).all())}


def pytorch(model: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        speed_jbench.export(model, data := f"{folder}/data.npz")
        device = "cuda" if jax.default_backend() == "gpu" else "cpu"
        found = json.loads(python("peer_torch.py", model, data, "loop", 1, device, "0/8").stdout)
    return {"seconds for one run": found["seconds"] / len(stock.LRS)}


def seeds(model: str, count: int, saved: dict[str, Any]) -> dict[str, Any]:
    seconds = []
    for first in (count, 0):
        start = time.perf_counter()
        jbench.sweep(
            None, stock.track(model), grid={"lr": [0.003]}, seeds=range(first, first + count), cache=False
        )
        seconds.append(time.perf_counter() - start)
    one = saved.get(f"{model}, PyTorch", {}).get("seconds for one run")
    return {"cold seconds": seconds[0], "seconds": seconds[1], "in PyTorch runs": one and seconds[1] / one}


def measurements(small: bool, saved: dict[str, Any]) -> Iterator[Measurement]:
    models = ["MLP"] if small else list(stock.MODELS)
    yield from ((f"{model} agrees with the CPU", lambda m=model: agrees_with_the_cpu(m)) for model in models)
    yield "the identity idea ties", identity_ties
    yield "a whole comparison", lambda: comparison(small)
    yield from ((f"{model}, trained twice", lambda m=model: repeats_exactly(m)) for model in models)
    ideas, counts = (["ot_pairing"], (8, 24)) if small else (list(HOMES), (8, 64, 1000))
    yield from ((f"{idea} runs", lambda i=idea: idea_runs(i)) for idea in ideas)
    for model in models:
        if importlib.util.find_spec("torch"):
            yield f"{model}, PyTorch", lambda m=model: pytorch(m)
        for count in counts:
            yield f"{model}, {count} seeds", lambda m=model, n=count: seeds(m, n, saved)


def row(name: str, found: dict[str, Any]) -> list[str]:
    figures = (
        f"{key}: {f'{value:.3g}' if isinstance(value, float) else value}"
        for key, value in found.items()
        if key != "ok"
    )
    outcome = {True: "ok", False: "FAILED", None: ""}[found.get("ok")]
    return [name, outcome, " ".join("; ".join(figures).replace("|", "/").split())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("accelerator.json"))
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--minutes", type=float, default=9)
    options, began = parser.parse_args(), time.perf_counter()
    os.environ["JBENCH_AS_ACCELERATOR"] = "1"
    results: dict[str, Any] = {"machine": {"host": machine(), "device": jax.devices()[0].device_kind}}
    results["machine"] |= {"devices": jax.device_count(), "jbench": jbench.__version__}
    print(results["machine"])
    for name, measure in measurements(options.small, results):
        try:
            is_late = time.perf_counter() - began > 60 * options.minutes
            results[name] = {"skipped": "out of time"} if is_late else measure()
        except Exception as error:  # the other checks may still tell something
            results[name] = {"ok": False, "error": f"{type(error).__name__}: {error}"}
        print(f"{name}: {results[name]}", flush=True)
        options.out.write_text(json.dumps(results, indent=1))
    table(["measurement", "check", "figures"], (row(*item) for item in results.items()))
    sys.exit(not all(result.get("ok", True) for result in results.values()))
