"""How small a gain each general track shows, and how strong its baseline is: the tables in its docs.

    python benchmarks/tracks.py [gains] [units] [controls] [tricks] [lrs] [contract] [--tracks TRACK ...]

Every arm is tuned as any idea is. The seeds start at 100, so none of them was used to design a track.
The trick is the one that `challenge=True` would choose on pilot seeds.
"""

import argparse
import statistics
from collections.abc import Callable

import classical
import numpy as np
import ordinary
from common import effect, machine, table
from controls import CONTROLS

import jbench
from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.protocol import Arm, Trial
from jbench._evidence.evidence import Evidence, assemble
from jbench._plan.challenges import best_trick
from jbench._plan.comparison import Comparison
from jbench._plan.plan import Plan
from jbench._plan.seeds import choose_seeds
from jbench._runs.table import RunTable
from jbench._stats.paired import BETTER, rank

FIRST_SEED, LONGER = 100, 1.25


def compared(backend: JaxBackend, baseline: Arm, n_seeds: int, *ideas: Arm) -> list[Evidence]:
    ideas = tuple(idea.replace(name=f"idea {number}") for number, idea in enumerate(ideas))
    seeds = choose_seeds(range(FIRST_SEED, FIRST_SEED + n_seeds))
    found = Comparison(backend, [baseline, *ideas], Plan({}, seeds)).run()
    return [assemble(RunTable(paired)) for paired in found.values()]


def longer(baseline: TrackArm) -> TrackArm:
    return baseline.variant(None, round(LONGER * baseline.steps))


def gains(backend: JaxBackend, baseline: TrackArm) -> list[str]:
    """On 64 seeds: more training, and a placebo that multiplies the rate by 0.6."""
    slower = baseline.variant(lambda base: base.replace(optimizer=lambda lr: base.optimizer(0.6 * lr)))
    trained, placebo = compared(backend, baseline, 64, longer(baseline), slower)
    found = np.mean(ordinary.verdicts_of_eight(trained, 2000) == BETTER)
    score = f"`{trained.task.metric}` {trained.baseline.mean:.4g}"
    return [score, f"{trained.task.floor:.4g}", effect(trained), f"{found:.1%}", effect(placebo)]


def units(backend: JaxBackend, baseline: TrackArm) -> list[str]:
    """On 64 seeds: Lion against itself with its rate written 5 times larger."""
    lion, placebo = (baseline.variant(ordinary.rescaled("Lion", rate)) for rate in (1, 5))
    return [effect(*compared(backend, lion, 64, placebo))]


def controls(backend: JaxBackend, baseline: TrackArm) -> list[str]:
    control = CONTROLS[backend.track.name]
    [found] = compared(backend, baseline, 16, baseline.variant(control))
    model, scores = classical.best(backend.track, list(found.protocol.seeds[:2]))
    against = f"{found.baseline.scores[:2].mean():.4g}", f"{scores.mean():.4g}, {model}"
    return [f"`{control.__name__}`", effect(found), *against]


def tricks(backend: JaxBackend, baseline: TrackArm) -> list[str]:
    """The worth takes a gain to be in proportion to the logarithm of the training."""
    rivals = backend.rivals("tricks", [Trial(baseline, 0, baseline.space.configs[0])] * 2, [])
    trick = best_trick(backend, rivals, choose_seeds(8))
    if trick == "no trick":
        return ["none helps", "", ""]
    tricked = rivals.baseline.with_settings([rivals.tricks[trick]])
    trained, found = compared(backend, baseline, 16, longer(baseline), tricked)
    return [trick, effect(found), f"{LONGER ** (found.test.delta_mean / trained.test.delta_mean):.2f}"]


def lrs(backend: JaxBackend, baseline: TrackArm) -> list[str]:
    """For `jbench.tracks.BEST_LRS`: the best of eight that are a factor of 2 apart, on two seeds."""
    tried = [float(f"{statistics.geometric_mean(backend.lrs) * 2**step:.2g}") for step in range(-3, 5)]
    arm = backend.arm("baseline", None, {"lr": tried}, metric_only=True)
    scores = backend.sweep(arm, [FIRST_SEED, FIRST_SEED + 1]).scores
    ranks = [rank(row, backend.task.direction) for row in scores]
    best = [lr for lr, place in zip(tried, ranks, strict=True) if place == min(ranks)]
    return [str(statistics.median_low(best)), f"{tried[0]} to {tried[-1]}"]


def contract(backend: JaxBackend, baseline: TrackArm) -> list[str]:
    """With the whole training, so it shows that the baseline learns."""
    outcome = jbench.check_track(backend.track)
    return ["yes" if outcome.ok else "**no**", outcome.items[-1][2]]


PARTS = {
    gains: [
        "baseline",
        "floor",
        f"{LONGER} times the training",
        "8 seeds find that",
        "the learning rate × 0.6",
    ],
    units: ["Lion with its learning rate × 5"],
    controls: ["control", "its effect", "baseline", "classical model"],
    tricks: ["best trick", "its effect", "its worth"],
    lrs: ["best learning rate", "of those from"],
    contract: ["passes `check_track`", "the baseline"],
}


def row(part: Callable[..., list[str]], name: str) -> list[str]:
    with JaxBackend(name) as backend:
        return [f"`{backend.task.label}`", *part(backend, backend.arm("baseline", None, metric_only=True))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[part.__name__ for part in PARTS])
    parser.add_argument("--tracks", nargs="*", default=jbench.tracks.GENERAL)
    options = parser.parse_args()
    print(machine("scikit-learn"))
    for part, header in PARTS.items():
        if part.__name__ in options.parts:
            table(["track", *header], (row(part, name) for name in options.tracks))
