"""Reports made without training: the five recorded ones (their figures only), and new ones from scores."""

import json
from pathlib import Path

import numpy as np

import jbench

NAMES = ["fft_poisson", "fractional_memory", "koopman_trust_region", "ot_pairing", "symmetric_power"]


def recorded(name):
    return json.loads(Path(__file__).with_name("recorded.json").read_text())[name]


def from_scores(baseline, idea, direction="lower", **extra):
    """A bare bench_report."""
    return {
        "bench_version": 1,
        "track": "made up",
        "metric_direction": f"{direction} is better",
        "baseline": {"full": {"per_seed": np.asarray(baseline, float).tolist()}},
        "idea": {"per_seed": np.asarray(idea, float).tolist()},
        "comparison": jbench.paired_test(baseline, idea, direction=direction).to_dict(),
        **extra,
    }


def write(folder, report, name="report.json"):
    (folder / name).write_text(json.dumps(report))
    return folder / name


def own():
    """A report as jbench 0.1 wrote it. Never regenerate it: it stands for the files users have kept."""
    return json.loads(Path(__file__).parent.joinpath("released/f6072fc/report.json").read_text())
