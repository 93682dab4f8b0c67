"""What jbench adds to each run of a PyTorch script: recording its inputs, hashing them and storing the run.

    python benchmarks/script_bookkeeping.py [--rounds 3]

Each round makes the four runs of a small comparison through jbench, and then the same four bare. A round is a
new process with an empty cache, so the first hashing of PyTorch's files counts.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from common import HERE, machine, python, table

import jbench

TRAIN = [sys.executable, str(HERE.parent / "examples/pytorch_project/train.py")]
SEEDS, LR = 2, 0.01
RUNS = 2 * SEEDS


def seconds_a_run(work: Callable[[], object]) -> list[float]:
    """On the clock, and of the processor with all children."""

    def now() -> list[float]:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return [time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime]

    before = now()
    work()
    return [(end - start) / RUNS for start, end in zip(before, now(), strict=True)]


def bare() -> None:
    for seed in range(SEEDS):
        for flags in ([], ["--residual"]):
            subprocess.run([*TRAIN, f"--seed={seed}", f"--lr={LR}", *flags], check=True, capture_output=True)


def one_round() -> dict[str, list[float]]:
    patterns = {"val": r"val loss (\S+)", "test": r"test loss (\S+)"}
    script = jbench.Script(
        [*TRAIN, "--seed={seed}", "--lr={lr}", "{--residual}"], patterns=patterns, workers=1
    )
    compare, rates = jbench.compare, {"lr": [LR]}  # imported before the clock starts

    def through_jbench() -> None:
        result = compare({"residual": True}, script, seeds=SEEDS, grid=rates, baseline_grid=rates)
        assert result.to_dict()["bench_report"]["script_runs"]["made"] == RUNS

    return {"jbench": seconds_a_run(through_jbench), "bare": seconds_a_run(bare)}


def main(count: int) -> None:
    subprocess.run(TRAIN, check=True, capture_output=True)  # so that neither side compiles bytecode
    rounds = []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append(json.loads(python(__file__, "--one-round", JBENCH_CACHE_DIR=cache).stdout))
    print(machine("torch"))
    rows = []
    for index, name in enumerate(("clock", "processor")):
        plain, ours = (
            statistics.median(times[side][index] for times in rounds) for side in ("bare", "jbench")
        )
        rows.append([name, f"{plain:.2f}", f"{ours:.2f}", f"{ours - plain:+.2f}", f"{ours / plain:.2f}"])
    table(["seconds a run", "bare", "through jbench", "added", "ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one-round", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_round:
        print(json.dumps(one_round()))
    else:
        main(arguments.rounds)
