"""A campaign of 100 small ideas on one track, beside the same ideas as separate uncached commands.

    python benchmarks/campaign.py [--ideas 100] [--every 10] [--track tabular] [--out FOLDER]

No two ideas are the same program. The separate commands are timed on every tenth idea (`--every 1`
times them all). They do the work of the campaign's screening round alone.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import machine, python, table

KINDS = (
    "base.swap(activation=lambda h: jax.nn.leaky_relu(h, {x} / 20))",
    "base.replace(loss=lambda s: base.loss(s) + {x} * 1e-5 * optax.tree.norm(s.params, squared=True))",
    "base.replace(optimizer=lambda lr: optax.adam(lr, b2=1 - {x} / 100))",
    "base.replace(schedule=lambda t: 1 + {x} / 10 * t)",
    "base.replace(transform=lambda k, b, f: b._replace(x=b.x + {x} / 20 * jax.random.normal(k, b.x.shape)))",
    "base.replace(loss=lambda s: optax.huber_loss(s.prediction, s.batch.y, delta={x}).mean())",
    "base.replace(init=lambda key, params, train: optax.tree.scale(0.5 + {x}, params))",
)


def memory_mb(process: psutil.Process) -> float:
    with contextlib.suppress(psutil.Error):
        return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]) / 2**20
    return 0.0


def main(scratch: Path, count: int, every: int, track: str, out: Path) -> None:
    file = scratch / "ideas.py"
    bodies = (KINDS[i % len(KINDS)].format(x=round(0.101 + 0.9 * i / count, 4)) for i in range(count))
    file.write_text(
        "import jax, optax\n"
        + "".join(f"def idea_{i}(base):\n    return {b}\n" for i, b in enumerate(bodies))
    )
    command = [sys.executable, "-m", "jbench", "campaign", file, "--tracks", track, "--out", out]

    def alone(indices: range) -> list[float]:
        arguments = (("compare", f"{file}:idea_{i}", track, "--no-cache") for i in indices)
        return [python("-m", "jbench", *a).seconds for a in arguments]

    before = alone(range(0, count, 2 * every))  # half before and half after, against the machine's drift
    start, peaks, screening = time.perf_counter(), {10: 0.0, count: 0.0}, 0.0
    with (scratch / "board.txt").open("w") as board:
        process = subprocess.Popen(
            command, stdout=board, env=os.environ | {"JBENCH_CACHE_DIR": str(scratch / "cache")}
        )
        watched, done = psutil.Process(process.pid), 0
        while process.poll() is None and done < count:
            size = memory_mb(watched)
            peaks = {n: max(peak, size) if done < n else peak for n, peak in peaks.items()}
            time.sleep(0.2)
            done, screening = len(list(out.glob("reports/*.json"))), time.perf_counter() - start
        assert process.wait() == 0 and done == count
    total = time.perf_counter() - start
    separate = statistics.mean(before + alone(range(every, count, 2 * every)))
    print((scratch / "board.txt").read_text().partition("\n")[0])
    rows = [
        ["ideas per hour, screening", f"{3600 * count / screening:,.0f}"],
        ["ideas per hour, with the second round", f"{3600 * count / total:,.0f}"],
        ["ideas per hour, as separate uncached commands", f"{3600 / separate:,.0f}"],
        ["the whole campaign against separate commands", f"{separate * count / total:.2f}×"],
        *(
            [f"peak memory of all its processes after {n} ideas", f"{peak:.0f} MB"]
            for n, peak in peaks.items()
        ),
    ]
    table([f"{count} ideas on `{track}`", "measured"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ideas", type=int, default=100)
    parser.add_argument("--every", type=int, default=10)
    parser.add_argument("--track", default="tabular")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the campaign")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), options.ideas, options.every, options.track, options.out or Path(folder, "out"))
