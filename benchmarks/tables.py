"""The default baseline on public tables, and how a table's cost grows with its size.

    python benchmarks/tables.py [public] [imbalanced] [rows] [columns]

The linear model is tuned on the same validation rows, and gets the same encoded inputs. It needs statsmodels.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import machine, python, table
from sklearn import datasets, ensemble, linear_model, metrics

import jbench

RUN = """
import sys, jbench
track = jbench.Track.from_table(sys.argv[1], target="y", groups="subject", epochs=1)
jbench.sweep(None, track, grid={"lr": [0.01]}, cache=False)
"""


def linear(track: jbench.Track, seed: int) -> float:
    train, val, test = track.data(seed)
    is_labelled = track.metrics[0].name == "accuracy"

    def score(model: linear_model.Ridge, part: jbench.Batch) -> float:
        found = model.predict(part.x).reshape(part.y.shape)
        return float(np.mean(found == part.y if is_labelled else (found - part.y) ** 2))

    models = [
        linear_model.LogisticRegression(C=1 / alpha, max_iter=1000)
        if is_labelled
        else linear_model.Ridge(alpha)
        for alpha in (0.01, 0.1, 1, 10, 100)
    ]
    return score((max if is_labelled else min)(models, key=lambda model: score(model.fit(*train), val)), test)


def public() -> None:
    from statsmodels.datasets import anes96, fair

    warnings.filterwarnings("ignore", "'C' was deprecated")  # its successor is not in older scikit-learn

    def row(name: str, frame: pd.DataFrame, target: str) -> list[str]:
        track = jbench.Track.from_table(frame, target)
        ours = jbench.compare(lambda base: base, track).to_dict()["bench_report"]["baseline"]["full"]["mean"]
        theirs = np.mean([linear(track, seed) for seed in range(8)])
        return [
            name,
            f"{len(frame):,}",
            track.metrics[0].name,
            f"{theirs:.4g}",
            f"{ours:.4g}",
            f"{ours / theirs - 1:+.1%}",
        ]

    loaders = {
        "diabetes": datasets.load_diabetes,
        "breast cancer": datasets.load_breast_cancer,
        "wine": datasets.load_wine,
    }
    tables = [(name, load(as_frame=True).frame, "target") for name, load in loaders.items()]
    tables += [("anes96", anes96.load_pandas().data, "vote"), ("fair", fair.load_pandas().data, "affairs")]
    table(
        ["table", "rows", "metric", "ridge or logistic", "baseline", "difference"],
        (row(*entry) for entry in tables),
    )


def imbalanced() -> None:
    """Of the women in Fair's survey, the 5% with the most time in affairs, against the others."""
    from statsmodels.datasets import fair

    frame = fair.load_pandas().data
    frame["affairs"] = (frame["affairs"] > frame["affairs"].quantile(0.95)).astype(int)
    track = jbench.Track.from_table(frame, "affairs")
    ours = jbench.compare(lambda base: base, track, metric="auroc")._evidence.baseline.mean
    rivals = {
        "logistic regression": [linear_model.LogisticRegression(C=c, max_iter=1000) for c in (0.01, 1, 100)],
        "gradient-boosted trees": [
            ensemble.HistGradientBoostingClassifier(max_depth=depth, learning_rate=rate, random_state=0)
            for depth in (2, 4)
            for rate in (0.03, 0.1)
        ],
    }

    def tuned(models: list[Any], seed: int) -> float:
        def auroc(model: Any, part: jbench.Batch) -> float:
            return metrics.roc_auc_score(part.y, model.predict_proba(part.x)[:, 1])

        train, val, test = track.data(seed)
        return auroc(max(models, key=lambda model: auroc(model.fit(*train), val)), test)

    scores = {name: np.mean([tuned(models, seed) for seed in range(8)]) for name, models in rivals.items()}
    header = f"fair, {len(frame):,} rows, {frame['affairs'].mean():.1%} positive"
    table(
        [header, "`auroc`"], ([name, f"{score:.3f}"] for name, score in ({"baseline": ours} | scores).items())
    )


def columns() -> None:
    rng = np.random.default_rng(0)
    values = {
        "numbers": rng.normal(size=(500, 2000)).round(3),
        "text": rng.choice(["red", "blue"], (500, 2000)),
    }
    read = "import sys, jbench; jbench.Track.from_table(sys.argv[1], target='y').data(0)"
    with tempfile.TemporaryDirectory() as folder:
        for kind, cells in values.items():
            frame = pd.DataFrame(cells).add_prefix("c").assign(y=rng.normal(size=500))
            frame.to_csv(Path(folder, f"{kind}.csv"), index=False)
        rounds = [
            [python("-c", read, Path(folder, f"{kind}.csv")).seconds for kind in values] for _ in range(3)
        ]
    numbers, text = np.median(rounds, axis=0)
    header = ["500 rows × 2,000 columns, read and encoded", "numbers, s", "text, s", "ratio"]
    table(header, [["a new process", f"{numbers:.1f}", f"{text:.1f}", f"{text / numbers:.1f}×"]])


def rows() -> None:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for n in (100_000, 1_000_000):
            rng, file = np.random.default_rng(0), Path(folder, f"{n}.csv")
            frame = pd.DataFrame(rng.normal(size=(n, 8)).round(4), columns=list("abcdefgh"))
            frame["kind"], frame["subject"] = rng.choice(list("uvwxyz"), n), rng.integers(n // 10, size=n)
            frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=n), "D")
            frame.assign(y=frame["a"] * frame["b"]).to_csv(file, index=False)
            found[n] = python("-c", RUN, file)
    small, large = found.values()
    lines = [[f"{n:,}", f"{cost.seconds:.1f}", f"{cost.peak_mb:,.0f}"] for n, cost in found.items()]
    ratios = ["ratio", f"{large.seconds / small.seconds:.1f}", f"{large.peak_mb / small.peak_mb:.1f}"]
    table(["rows of a CSV file, 8 seeds for one epoch", "seconds", "peak MB"], [*lines, ratios])


if __name__ == "__main__":
    print(machine("scikit-learn", "duckdb"))
    parts = {part.__name__: part for part in (public, imbalanced, rows, columns)}
    for name in sys.argv[1:] or parts:
        parts[name]()
