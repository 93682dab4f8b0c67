"""`jbench audit` on folders of 500 and 5,000 reports: time and peak memory.

python benchmarks/audit.py
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import machine, python, table

import jbench


def write_reports(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for index in range(count):
        baseline, idea = rng.lognormal(sigma=0.1, size=(2, 8))
        arms = {
            role: {
                "per_seed": scores.tolist(),
                "best_cfg": {"lr": 0.01},
                "sweep": [{"lr": 0.01, "mean": scores[:4].mean()}],
            }
            for role, scores in (("baseline", baseline), ("idea", idea))
        }
        report = {"bench_version": 1, "metric_direction": "lower is better", **arms}
        report["comparison"] = jbench.paired_test(baseline, idea).to_dict()
        (folder / f"{index}.txt").write_text(f"# Report {index}\n\n{json.dumps({'bench_report': report})}")


def row(count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_reports(Path(folder), count)
        done = python("-m", "jbench", "audit", folder)
    assert done.stdout.startswith(f"Reports: {count}.")
    return [f"{count:,}", f"{done.seconds:.1f}", f"{done.peak_mb:.0f}"]


if __name__ == "__main__":
    print(machine())
    table(["reports", "seconds", "peak MB"], map(row, (500, 5000)))
