"""The error rates of jbench's own verdicts and warnings.

    python benchmarks/calibration.py [PART ...]

Comparisons go through the product's own plan, search and evidence, on a backend that looks its runs up
(simulated.py). The parts `curves`, `placebos` and `listed` replay recorded runs (recorded_curves.py) and
formulas (made_up_curves.py). `trends` has formulas too (made_up_ladders.py). `units` runs whole
comparisons. `rows`, `grids`, `nested` and `rare` fit
least-squares models (table_trials.py), and `runs` gives made-up tables to `from_runs` (run_tables.py). The
other parts draw from pools of real runs (pools.py), which are trained once and kept in `--pools`.
"""

import argparse
import functools
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import made_up_curves
import made_up_ladders
import numpy as np
import pools
import recorded_curves
import run_tables
import simulated
import table_trials
import trials
from common import effect, machine, table
from pools import Pool
from recorded_curves import Pair
from trials import EFFECTS, REAL_GAINS, WARNINGS, Idea

import jbench
from jbench._stats import power
from jbench._stats.paired import BETTER, WORSE
from jbench._support.machine import cores

PARTS = (
    "curves",
    "placebos",
    "units",
    "listed",
    "warnings",
    "rows",
    "grids",
    "nested",
    "rare",
    "intervals",
    "skew",
    "studies",
    "trends",
    "campaign",
    "loop",
    "runs",
)
WIDTHS = {"on a CPU": 1, "in wide rounds": simulated.ACCELERATOR}


def on_curves(rng: np.random.Generator, pair: Pair, options: dict[str, Any]) -> simulated.Outcome:
    curves = made_up_curves if pair.baseline in made_up_curves.CURVES else recorded_curves
    return simulated.outcome(curves.arms(rng, pair), **options)


def without_gain(pairs: Sequence[Pair]) -> list[Pair]:
    return [pair._replace(ratio=1.0) for pair in pairs]


def repeat(trial: Callable[..., Any], arguments: tuple, count: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.array([trial(rng, *arguments) for _ in range(count)], float)


def rate(outcomes: np.ndarray) -> str:
    low, high = power.proportion_interval(outcomes.sum(), len(outcomes) - outcomes.sum())
    return f"{100 * outcomes.mean():.1f} ({100 * low:.1f}–{100 * high:.1f})"


def share(outcomes: np.ndarray) -> str:
    return f"{100 * outcomes.mean():.1f}"


class Calibration:
    def __init__(self, folder: Path, workers: Any, count: int, seeds: list[int]) -> None:
        self.folder, self.workers, self.count, self.seeds = folder, workers, count, seeds
        self.names = [f"`{track}`" for track in pools.TRACKS]

    @property
    def widths(self) -> list[Pool]:
        return pools.at_widths(self.folder)

    @property
    def tabular(self) -> Pool:
        return pools.pool("tabular", self.folder)

    @functools.cached_property
    def best(self) -> dict[str, Any]:
        return {track: trials.at_best_rate(pool) for track, pool in self.pools.items()}

    @property
    def pools(self) -> dict[str, Pool]:
        return {name: pools.pool(name, self.folder) for name in pools.TRACKS}

    def cell(self, trial: Callable[..., Any], *arguments: Any, count: int = 0) -> np.ndarray:
        """One row for each of the trial's outcomes."""
        jobs = [(trial, arguments, (count or self.count) // 10, seed) for seed in range(10)]
        return np.concatenate(self.workers.starmap(repeat, jobs, 1)).T

    def curves(self) -> None:
        recorded = recorded_curves.PAIRS
        groups = {
            "recorded, a real gain": recorded,
            "recorded, no gain": without_gain(recorded),
            "one curve in both arms, a real gain": recorded_curves.SELF_PAIRS,
            "unseen, a real gain": recorded_curves.UNSEEN_PAIRS,
            "unseen, no gain": without_gain(recorded_curves.UNSEEN_PAIRS),
            "made up, a real gain": made_up_curves.GAINS,
            "made up, no gain": made_up_curves.NO_GAIN,
        }
        for title, pairs in groups.items():
            self.pairs(title, pairs, {name: {"parallel_runs": width} for name, width in WIDTHS.items()})

    def placebos(self) -> None:
        """The same curve in both arms, so the idea only multiplies the learning rate."""
        names = dict.fromkeys(pair.baseline for pair in [*recorded_curves.PAIRS, *recorded_curves.SELF_PAIRS])
        pairs = [Pair(name, name, 1.0) for name in names]
        with_grid = {"grids": {"idea": {"k": [1, 2, 3]}}}
        few = {"3 seeds": {"seeds": 3}, "8 seeds": {}}
        self.pairs("placebo", pairs, few)
        many = {"32 seeds": {"seeds": 32}, "8 seeds, an ignored grid": with_grid}
        self.pairs("placebo", [pair for pair in pairs if pair.baseline != "language_adam"], many)

    def listed(self) -> None:
        def among(factor: float, steps: int) -> dict[str, Any]:
            grid = {"lr": [simulated.LRS[1] * factor**step for step in range(-steps, steps + 1)]}
            return {"grids": {"baseline": grid, "idea": grid}}

        lists = {
            "5 learning rates, 3 times apart": among(3, 2),
            "7 learning rates, 2 times apart": among(2, 3),
        }
        self.pairs("recorded, a real gain", recorded_curves.PAIRS, lists)
        self.pairs("recorded, no gain", without_gain(recorded_curves.PAIRS), lists)
        self.pairs("made up, no gain", made_up_curves.NO_GAIN, lists)

    def pairs(self, title: str, pairs: Sequence[Pair], columns: dict[str, dict[str, Any]]) -> None:
        """A table of trusted wins, with a column for each set of options."""
        cells = [[self.cell(on_curves, pair, options) for options in columns.values()] for pair in pairs]

        def shown(outcomes: np.ndarray) -> str:
            won, _, untrusted, runs, rounds = outcomes
            return f"{share(won)}; {share(untrusted)}; {runs.mean():.1f}; {rounds.max():.0f}"

        rows = [
            [f"{pair.baseline}, {pair.idea} × {pair.ratio:g}", *map(shown, row)]
            for pair, row in zip(pairs, cells, strict=True)
        ]
        rows.append(["all", *(shown(np.hstack(column)) for column in zip(*cells, strict=True))])
        table([f"{title}: trusted wins, %; untrusted verdicts, %; runs; most rounds", *columns], rows)

    def units(self) -> None:
        import ordinary

        def cell(optimizer: str, **factors: float) -> str:
            idea, baseline = ordinary.rescaled(optimizer, **factors), ordinary.rescaled(optimizer)
            found = jbench.compare(idea, "tabular", baseline=baseline, steps=200, seeds=64)._evidence
            verdicts = ordinary.verdicts_of_eight(found, self.count)
            rates = f"{share(verdicts == BETTER)} / {share(verdicts == WORSE)}"
            return f"{effect(found)}; {rates}" + ("" if found.conclusion.trusted else ", not trusted")

        table(
            ["effect; false wins / false losses, %", "`lr` × 9", "`lr` × 5", "loss × 100"],
            (
                [name, cell(name, rate=9), cell(name, rate=5), cell(name, loss=100)]
                for name in ordinary.OPTIMIZERS
            ),
        )

    def rates(self, name: str, trial: Callable[..., Any], *arguments: Any) -> list[str]:
        return [name, *map(rate, self.cell(trial, *arguments))]

    def runs(self) -> None:
        rows = (self.rates(design, run_tables.trial, design) for design in run_tables.DESIGNS)
        table(["a table of runs", "false wins, %", "false losses, %"], rows)

    def grids(self) -> None:
        kinds = ("independent", "groups", "time")
        rows = (self.rates(kind, table_trials.equal_settings, kind, 8) for kind in kinds)
        table(["32 equally good settings", "false wins, %", "false losses, %"], rows)

    def nested(self) -> None:
        nested = (
            self.rates(f"extra columns: {extra}, {n} seeds", table_trials.nested, n, extra)
            for extra in (1, 10, 40)
            for n in (8, 32)
        )
        table(["nested models", "the larger wins, %", "the smaller wins, %"], nested)

    def rare(self) -> None:
        rare = [self.rates("8 seeds", table_trials.rare_class, 8)]
        table(["equal classifiers differ, with 3% positives", "`auroc`, %", "`average_precision`, %"], rare)

    def warnings(self) -> None:
        honest = Idea(3**-0.5), Idea(reinit=True), Idea(reinit=True, gain=0.15), Idea(reinit=True, gain=0.7)

        def raised(pool: Pool, n: int) -> np.ndarray:
            return np.hstack([self.cell(trials.warnings, pool, idea, n) for idea in honest])

        found = {n: [raised(pool, n) for pool in self.pools.values()] for n in self.seeds}
        table(
            ["raised, %", *(f"{track}, {n} seeds" for n in found for track in self.names)],
            (
                [f"`{code}`", *(share(c[i]) for n in found for c in found[n])]
                for i, code in enumerate(WARNINGS)
            ),
        )

    def rows(self) -> None:
        splits = {"folds of 75": (75, False), "folds of 150": (150, False), "90 fixed": (90, True)}

        def row(task: str, split: str, n: int) -> list[object]:
            equal, real = (
                self.cell(table_trials.one_data_set, n, *splits[split], task, lead) for lead in (0, 0.25)
            )
            return [task, split, n, rate(equal[0]), share(equal[1]), share(real[0])]

        cases = [(task, split) for task in ("MSE", "error rate", "20 columns") for split in splits]
        table(
            [
                "task",
                "test rows",
                "seeds",
                "equal methods differ, %",
                "if rows were ignored",
                "a real gain found",
            ],
            (
                row(task, split, n)
                for task, split in cases
                if task == "MSE" or "150" not in split
                for n in (8, 32)
            ),
        )

    def intervals(self) -> None:
        sds = [float(np.sqrt(np.mean(np.diff(scores, axis=0) ** 2))) for scores in self.best.values()]

        def cells(n: int, effect: float, auto: bool = False) -> list[np.ndarray]:
            pairs = zip(self.best.values(), sds, strict=True)
            return [self.cell(trials.shifted, scores, n, effect * sd, auto) for scores, sd in pairs]

        rows = [
            [f"`ci95` holds the true difference, {n} seeds", *(rate(c[2]) for c in cells(n, 0))]
            for n in (8, 32)
        ]
        rows += [
            [
                "a shift of `mde_80` is found, 8 seeds",
                *(rate(c[1]) for c in cells(8, power.power_factor(8) / 8**0.5)),
            ]
        ]
        for n in (8, 32):
            found = [self.cell(trials.scaled, scores, n, 0.05) for scores in self.best.values()]
            rows += [[f"`ratio_ci95` holds the true ratio, {n} seeds", *(rate(c[0]) for c in found)]]
            rows += [[f"an idea at the margin is `non_inferior`, {n} seeds", *(rate(c[1]) for c in found)]]
        equal, real = cells(32, 0, True), cells(32, 1.5, True)
        rows += [['`seeds="auto"`, no effect: significant', *(rate(cell[0]) for cell in equal)]]
        rows += [['`seeds="auto"`, 1.5 sd: found', *(rate(cell[1]) for cell in real)]]
        rows += [['`seeds="auto"`, 1.5 sd: mean seeds', *(f"{cell[3].mean():.1f}" for cell in real)]]
        table(["with the learning rate fixed, %", *self.names], rows)

    def skew(self) -> None:
        steady, wild = (
            self.best["tabular"][0],
            self.tabular["reinit", 0][1, pools.nearest_lr(0.3)],
        )
        noise = np.random.default_rng(0).normal(size=(2, 10_000)) / 100
        blow_up = np.where(np.arange(10_000) % 10, -0.1, 0.9)
        cases = {
            "`tabular`: lr 0.3, shifted to the best lr's mean": (
                steady,
                wild - wild.mean() + steady.mean(),
            ),
            "synthetic: 10% better, but blows up on 1 seed in 10": (1 + noise[0], 1 + noise[1] + blow_up),
        }
        table(
            ["equal means", "seeds", "false wins, %", "`skewed` raised, %", "false wins without it, %"],
            (
                [name, n, *map(rate, self.cell(trials.skew, *arms, n))]
                for name, arms in cases.items()
                for n in (8, 32)
            ),
        )

    def studies(self) -> None:
        def rows() -> Iterator[list[str]]:
            for name, pool in zip(self.names, self.pools.values(), strict=True):
                corrected, alone = self.cell(trials.ablation, pool, 12)
                yield [
                    f"`ablate`: any of ten useless arms wins on {name} ({share(alone)} uncorrected)",
                    "5",
                    rate(corrected),
                ]
            for name, idea in (("`lr` × 0.58", Idea(3**-0.5)), ("another initialisation", Idea(reinit=True))):
                won = self.cell(trials.across, list(self.pools.values()), idea, 8)[0]
                yield [f"`suite`: {name} wins over both tracks", "2.5", rate(won)]
                differ = self.cell(trials.across, self.widths, idea._replace(gain=0.15), 8)[1]
                yield [
                    f"`scale`: {name}, 15% better at widths 4, 16 and 64, grows or fades",
                    "5",
                    rate(differ),
                ]

        table(["study", "nominal, %", "measured, %"], rows())

    def trends(self) -> None:
        rows = (
            [name, *map(share, self.cell(made_up_ladders.trial, multipliers))]
            for name, multipliers in made_up_ladders.MULTIPLIERS.items()
        )
        table(["the true multipliers", *(f"`{word}`, %" for word in made_up_ladders.WORDS)], rows)

    def loop(self) -> None:
        [useless], (mixed, *real) = (
            self.cell(trials.loop, self.tabular, gains, count=self.count // 5) for gains in ({}, REAL_GAINS)
        )
        rows = [
            ["any of 200 useless ideas", rate(useless)],
            ["the same, with three real ones among them", rate(mixed)],
        ]
        rows += [
            [f"{gain:.0%} better", rate(kept)] for gain, kept in zip(REAL_GAINS.values(), real, strict=True)
        ]
        table([f"idea, in {len(useless)} loops", "promoted, %"], rows)

    def campaign(self) -> None:
        lucky, false, *real = self.cell(trials.campaign, self.tabular, count=self.count // 5)
        print(
            f"\n{len(lucky)} campaigns; useless ideas passing the screen: "
            f"mean {lucky.mean():.1f}, most {lucky.max():.0f}"
        )
        rows = [["any of 500 useless ideas", rate(lucky > 0), rate(false)]]
        rows += [[f"{e:.0%} better", rate(real[2 * i]), rate(real[2 * i + 1])] for i, e in enumerate(EFFECTS)]
        table(["idea", "passes the screen, %", "confirmed, %"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--comparisons", type=int, default=1000, help="in each cell")
    parser.add_argument("--seeds", type=int, nargs="*", default=[8, 32], help="of the part `warnings`")
    parser.add_argument("--pools", type=Path, default=Path(tempfile.gettempdir(), "jbench-pools"))
    options = parser.parse_args()
    print(machine(), flush=True)
    options.pools.mkdir(exist_ok=True)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(cores()) as processes:
        for part in options.parts:
            getattr(Calibration(options.pools, processes, options.comparisons, options.seeds), part)()
