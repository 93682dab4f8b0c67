"""How sharp each track is, and how strong its baseline: the tables in docs/reference/tracks.md.

    python benchmarks/tracks.py [TRACK ...] [--seeds 32]

Every arm is tuned as any idea is. The seeds start at 100, so none of them was used to design a track. Each
seed is tuned alone, so any 8 of them are a default comparison, and a rate is over 2,000 such draws. The trick
is the one that `challenge=True` would choose on pilot seeds.
"""

import argparse
import sys
from collections.abc import Callable, Sequence

import classical
import numpy as np
import ordinary
import pools
from common import effect, machine, table

import jbench
from jbench._backends.jax.backend import JaxBackend
from jbench._backends.protocol import Arm, Trial
from jbench._evidence.evidence import Evidence, assemble
from jbench._plan.challenges import best_trick
from jbench._plan.comparison import Comparison
from jbench._plan.plan import Plan
from jbench._plan.seeds import Seeds, choose_seeds
from jbench._runs.table import RunTable
from jbench._stats import equivalent, power
from jbench._stats.paired import BETTER

FIRST_SEED, LONGER, TWICE = 100, 1.25, 2
PLACEBO_SEEDS = 4  # times as many: draws from a few seeds mostly repeat those seeds' own luck


def compared(runs: JaxBackend, arms: Sequence[Arm], seeds: Seeds) -> dict[str, Evidence]:
    found = Comparison(runs, arms, Plan({}, seeds)).run()
    return {arm.name: assemble(RunTable(paired)) for arm, paired in found.items()}


class Measured:
    """A track's baseline against itself trained for longer and, on a general track, against other arms."""

    def __init__(self, name: str, n_seeds: int) -> None:
        self.name, self.seeds = name, choose_seeds(range(FIRST_SEED, FIRST_SEED + n_seeds))
        with JaxBackend(name) as runs:
            self.track = runs.track
            baseline = runs.arm("baseline", None, metric_only=True)
            arms = {"twice": baseline.variant(None, TWICE * baseline.steps)}
            if not self.track.baseline.pretraining:
                arms["reinitialised"] = baseline.variant(pools.reinit)
            if name in jbench.tracks.GENERAL:
                arms["longer"] = baseline.variant(None, round(LONGER * baseline.steps))
                rivals = runs.rivals("tricks", [Trial(baseline, 0, baseline.space.configs[0])] * 2, [])
                self.trick = best_trick(runs, rivals, choose_seeds(8))
                arms["trick"] = rivals.baseline.with_settings([rivals.tricks[self.trick]])
            for label, arm in arms.items():
                arm.name = label
            self.found = compared(runs, [baseline, *arms.values()], self.seeds)
        self.twice = self.found["twice"]

    def percent(self, difference: float) -> str:
        return f"{abs(difference / self.twice.baseline.mean):.1%}"

    def sharpness(self) -> list[str]:
        """The visible gain is what 8 seeds find 80% of the time, with the noise of another initialisation.

        A pretrained baseline has no other initialisation, so its noise is that of twice the training.
        """
        twice = self.twice
        noise = self.found.get("reinitialised", twice).test.sd_diff
        visible = power.power_factor(8) * noise / 8**0.5
        gain = -twice.task.sign * twice.test.delta_mean
        return [
            f"`{self.name}@{self.track.version}`",
            f"`{twice.task.metric}` {twice.baseline.mean:.4g}",
            "unknown" if twice.task.floor is None else self.percent(twice.baseline.mean - twice.task.floor),
            self.percent(visible),
            f"{gain / abs(twice.baseline.mean):.1%}",
            f"{gain / visible:.1f}",
        ]

    def strength(self) -> list[str]:
        model, scores = classical.best(self.track, self.seeds.test[:4])
        return [
            f"`{self.name}`",
            found_in(self.found["longer"]),
            f"{self.trick}: {effect(self.found['trick'])}",
            self.worth_of_trick(),
            f"{self.twice.baseline.scores[:4].mean():.4g} against {scores.mean():.4g}, {model}",
        ]

    def worth_of_trick(self) -> str:
        arms = self.twice.baseline, self.found["longer"].idea, self.twice.idea
        errors = self.twice.task.sign * np.array([arm.scores for arm in arms])
        trick = self.twice.task.sign * self.found["trick"].idea.scores
        if trick.mean() >= errors[0].mean():
            return "under 1"
        ratio = equivalent.training(np.array([1, LONGER, TWICE]), errors, trick, 1.0).ratio
        return f"over {TWICE}" if ratio is None else f"{ratio:.2f}"


def placebo(name: str, n_seeds: int) -> list[str]:
    """The baseline with its rate multiplied by 0.6, which lies halfway between two rates that are tried."""
    with JaxBackend(name) as runs:
        baseline = runs.arm("baseline", None, metric_only=True)
        idea = baseline.variant(lambda base: base.replace(optimizer=lambda lr: base.optimizer(0.6 * lr)))
        idea.name = "idea"
        seeds = choose_seeds(range(FIRST_SEED, FIRST_SEED + PLACEBO_SEEDS * n_seeds))
        found = compared(runs, [baseline, idea], seeds)["idea"]
    return [f"`{name}`", effect(found), found_in(found)]


def found_in(evidence: Evidence) -> str:
    return f"{np.mean(ordinary.verdicts_of_eight(evidence, 2000) == BETTER):.1%}"


def logged(row: Callable[[], list[str]]) -> list[str]:
    print(cells := row(), file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tracks", nargs="*", default=jbench.tracks.__all__)
    parser.add_argument("--seeds", type=int, default=32)
    options = parser.parse_args()
    print(machine("scikit-learn"))
    sharpness, strength = [], []
    for name in options.tracks:
        measured = Measured(name, options.seeds)
        sharpness.append(logged(measured.sharpness))
        if name in jbench.tracks.GENERAL:
            strength.append(logged(measured.strength))
    table(["track", "baseline", "gap to the floor", "visible gain", "twice the training", "ratio"], sharpness)
    header = ["track", f"{LONGER} times the training is found", "best trick", "its worth"]
    table([*header, "baseline against classical, 4 seeds"], strength)
    general = [name for name in options.tracks if name in jbench.tracks.GENERAL]
    table(["track", "effect of the placebo", "it wins"], (placebo(name, options.seeds) for name in general))
