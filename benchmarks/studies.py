"""The five recorded studies, under their recorded grids and under the defaults, and their follow-ups.

python benchmarks/studies.py [--out FOLDER]
"""

import argparse
from pathlib import Path
from typing import Any

from common import effect, machine, table

import jbench
from jbench._evidence.challenges import sentence
from jbench._prose import sentences

POISSON, RADIAL = "symmetric_periodic_poisson", "binary_symmetric_power_regression"
LRS = {"lr": [0.001, 0.003, 0.01]}
OT_LRS = {"lr": [0.001, 0.003, 0.009]}
KOOPMAN = [{"lr": lr, "strength": s} for lr, s in ((0.001, 0.02), (0.003, 0.05), (0.01, 0.1))]
RECORDED = {
    "fractional_memory": (
        "dynamics",
        {"grid": {**LRS, "p": [0.5], "min_rate": [1 / 128]}, "baseline_grid": LRS},
    ),
    "koopman_trust_region": (
        "dynamics",
        {"grid": KOOPMAN, "baseline_grid": {**LRS, "weight_decay": [0.0]}},
    ),
    "symmetric_power": (RADIAL, {"grid": LRS, "baseline_grid": LRS}),
    "fft_poisson": (POISSON, {"grid": LRS, "baseline_grid": LRS}),
    "ot_pairing": ("potential_transport", {"grid": OT_LRS, "baseline_grid": OT_LRS}),
}
CHALLENGED = {"challenge": True}
RUNS: list[tuple[str, str, str, dict[str, Any]]] = [
    *((idea, "recorded grids", track, recorded) for idea, (track, recorded) in RECORDED.items()),
    *((idea, "defaults", track, {}) for idea, (track, _) in RECORDED.items()),
    ("fractional_memory", "long memory", "sequence", {}),
    ("ot_pairing", "on w2_4", "potential_transport", {"metric": "w2_4"}),
    ("fft_poisson", "unprojected baseline", POISSON, {"baseline": "unprojected_dense_poisson"}),
    ("gated_symmetric_power", "challenged", RADIAL, CHALLENGED),
    ("equivariant_poisson", "defaults", POISSON, {}),
]


def outcome(result: jbench.Result) -> list[str]:
    study, test = result._evidence, result.comparison
    verdict = result.verdict.removeprefix("idea ").removesuffix(" (significant)")
    if not result.trusted:
        verdict += ", untrusted"
    if result.challenges:
        verdict += f"; {'robust' if result.robust else sentence(result.challenges)}"
    return [
        " / ".join(f"{arm.mean:.3g}" for arm in study.arms),
        effect(study),
        f"{test.idea_wins}/{test.n_pairs}, {test.p_value:.2g}",
        verdict,
        sentences.mechanism(study).removesuffix(", by construction only"),
        ", ".join(dict.fromkeys(f"`{warning.code}`" for warning in result.warnings)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="a folder for each study's report and picture")
    out = parser.parse_args().out
    print(machine())
    results = {}
    for idea, label, track, options in RUNS:
        result = jbench.compare(idea, track, **options)
        results[idea, label] = result
        print(f"\n# {label}\n{result}", flush=True)
    header = [
        "idea",
        "run",
        "error, baseline / idea",
        "effect (95% interval)",
        "wins, p",
        "verdict",
        "mechanism",
        "warnings",
    ]
    table(header, ([f"`{idea}`", label, *outcome(result)] for (idea, label), result in results.items()))
    for (idea, label), result in results.items():
        if out:
            out.mkdir(parents=True, exist_ok=True)
            for ending in ("json", "png"):
                result.save(out / f"{idea}-{label.replace(' ', '-')}.{ending}")
