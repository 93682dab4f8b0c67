"""Tuning on made-up curves, with no training: an arm's score is a function of its run."""

import math
import random

from made_up_curves import CURVES
from simulated import Simulated

import jbench
from jbench._plan.seeds import Seeds
from jbench._spec.grid import search_space
from jbench._spec.signature import Signature

LRS = (0.001, 0.003, 0.01)
PILOTS = list(range(100, 108))


def space(grid=None, idea=lambda base, k=0, rate=0.5: base, trials=None, default=None):
    return search_space("grid", grid, lambda: default, Signature(idea), LRS, trials)


def bowl(best):
    return lambda seed, config: 1 + math.log(config["lr"] / best) ** 2


def compared(baseline, idea=None, grids=(None, None), n=8, plan=(), **of_backend):
    """The evidence and the backend, for arms whose validation and test scores are equal."""
    backend = Simulated(**{"lrs": LRS} | of_backend)
    arms = [lambda *run, score=score: [score(*run)] * 2 for score in (baseline, idea or baseline)]
    seeds = n if n == "auto" else Seeds(list(range(n)), {n: 1.0}, PILOTS)
    grids = dict(zip(("baseline", "idea"), grids, strict=True))
    return backend.compare(*arms, seeds, grids=grids, **dict(plan)), backend


def tuned(*scores, **options):
    """What the baseline and the idea chose and tried."""
    return [arm.tuning for arm in compared(*scores, **options)[0].arms]


def script(baseline, idea, level=1.0, luck=0, offset=0.0):
    """A `Script` with these shapes, and the list of its runs. Seeds differ by 3%, and runs by 1%."""
    rng, runs = random.Random(luck), []
    arms = {"old": (baseline, 1, rng.uniform(-0.5, 0.5)), "new": (idea, level, rng.uniform(-0.5, 0.5))}

    def train(seed, lr=0.003, arm="old"):
        runs.append((arm, seed, lr))
        shape, best, shift = arms[arm]
        loss = offset + best * CURVES[shape](math.log(lr / 0.003) - shift)
        loss += random.Random(f"{luck} {seed}").gauss(0, 0.03)
        noise = random.Random(f"{luck} {seed} {lr} {arm}")
        return {"val": loss + noise.gauss(0, 0.01), "test": loss + noise.gauss(0, 0.01)}

    return jbench.Script(train), runs


def compare(on, **options):
    return jbench.compare({"arm": "new"}, on, cache=False, progress=False, **options)
