"""Published changes on the ladder of `language`: the last table of docs/reference/scoreboard.md.

    python benchmarks/ladders.py [NAME ...] [--out FOLDER]

With an empty cache, the first row's seconds are those of a first idea, and the next row's those of a second.
"""

import argparse
import time
from pathlib import Path

import held_out_changes
import known_changes
from common import machine, table

import jbench
from jbench._stats.paired import BETTER, WORSE

CHANGES = {  # an idea, and the baseline that it had at scale
    "muon": ("muon", None),
    "soap": (held_out_changes.soap, None),
    "gated_convolution": (known_changes.gated_convolution, None),
    "sigmoid": (known_changes.sigmoid, known_changes.relu),
    "gelu": (held_out_changes.gelu, known_changes.relu),
}
VERDICTS = {BETTER: "better", WORSE: "worse"}


def row(name: str, folder: Path) -> list[str]:
    idea, baseline = CHANGES[name]
    started = time.perf_counter()
    ladder = jbench.scale(idea, "language", baseline=baseline, stop_early=False)
    seconds = time.perf_counter() - started
    for ending in ("json", "png"):
        ladder.save(folder / f"{name}.{ending}")
    rungs = []
    for found in ladder.rows:
        nats = ladder.results[found["label"]].comparison.delta_mean
        verdict = VERDICTS.get(found["verdict"], "unclear") + ("" if found["trusted"] else ", not trusted")
        multiplier = ladder.multipliers.get(found["label"])
        worth = (
            "; × {:.2f} ({:.2f} to {:.2f})".format(multiplier.value, *multiplier.ci95) if multiplier else ""
        )
        rungs.append(f"{nats:+.3f}, {verdict}{worth}")
    return [f"`{name}`", *rungs, f"`{ladder.trend}`", f"{seconds:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CHANGES))
    parser.add_argument("--out", type=Path, default=Path("scoreboard"), help="for each report and picture")
    options = parser.parse_args()
    options.out.mkdir(exist_ok=True)
    print(machine())
    header = ["change", "lowest rung", "middle rung", "top rung", "trend", "seconds"]
    table(header, (row(name, options.out) for name in options.names))
