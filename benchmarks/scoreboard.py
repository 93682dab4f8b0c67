"""Published findings, each held against one comparison: the tables in docs/reference/scoreboard.md.

    python benchmarks/scoreboard.py [design] [held-out] [others] [--out FOLDER]

Each finished row is kept in the folder, and each finished run in the cache, so it resumes when interrupted.
"""

import argparse
import functools
from pathlib import Path

from at_scale import DESIGN, HELD_OUT
from common import effect, machine, table
from predictions import BETTER, CONTESTED, PREDICTIONS, WORSE, Prediction

import jbench
from jbench._prose import sentences

TABLES = {"design": DESIGN, "held-out": HELD_OUT, "others": PREDICTIONS}
VERDICTS = {BETTER: "better", WORSE: "worse"}


def name(prediction: Prediction) -> str:
    return getattr(prediction.idea, "__name__", prediction.idea)


def run(prediction: Prediction, report: Path) -> jbench.Result:
    if not report.exists():
        compare = functools.partial(jbench.compare, prediction.idea, prediction.track(), **prediction.options)
        result = compare(max_runs=10_000)  # with a limit, no run is spent on what a win is worth
        # A gap of 100 times is trusted only once it has survived its challenges.
        is_large = any(warning.code == "implausible_gap" for warning in result.warnings)
        (compare(challenge=True) if is_large else result).save(report)
    return jbench.load(report)


def agrees(prediction: Prediction, result: jbench.Result) -> bool:
    return bool(result.trusted) and prediction.holds(result)


def outcome(prediction: Prediction, result: jbench.Result) -> list[str]:
    verdict = VERDICTS.get(result.verdict, "unclear") + ("" if result.trusted else ", not trusted")
    score = "yes" if agrees(prediction, result) else "**no**"
    seeds = str(result.comparison.n_pairs)
    return [effect(result._evidence), seeds, verdict, "" if prediction.criterion == CONTESTED else score]


def at_scale(prediction: Prediction, result: jbench.Result) -> list[str]:
    return [f"`{name(prediction)}`", prediction.setting, prediction.finding, *outcome(prediction, result)]


def elsewhere(prediction: Prediction, result: jbench.Result) -> list[str]:
    stated = [f"`{name(prediction)}`", prediction.finding, prediction.setting, prediction.criterion]
    return [*stated, *outcome(prediction, result), sentences.mechanism(result._evidence)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--out", type=Path, default=Path("scoreboard"), help="where finished rows are kept")
    options = parser.parse_args()
    options.out.mkdir(exist_ok=True)
    print(machine())
    ours = ["our effect (95% interval)", "seeds", "our verdict", "agrees"]
    for title in options.tables:
        rows = [
            (prediction, run(prediction, options.out / f"{title}-{number}-{name(prediction)}.json"))
            for number, prediction in enumerate(TABLES[title])
        ]
        if title == "others":
            header = ["idea", "published finding", "setting", "agrees if", *ours, "mechanism"]
            table(header, (elsewhere(*row) for row in rows))
        else:
            table(["change", "against", "at scale", *ours], (at_scale(*row) for row in rows))
        scored = [row for row in rows if row[0].criterion != CONTESTED]
        print(f"\n{sum(agrees(*row) for row in scored)} of {len(scored)} agree.")
