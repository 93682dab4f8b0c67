"""An edit against its baseline: a cheap screening, and then a confirmation on seeds of its own."""

import dataclasses
import random

from jbench._backends.protocol import Backend
from jbench._plan.comparison import Comparison
from jbench._plan.plan import Plan
from jbench._plan.seeds import FIRST_TUNING_SEED, Seeds
from jbench._runs.table import PairedRuns, Rule
from jbench._stats.paired import outcomes

_SCREENINGS = ([0, 1], [0, 1, 2])  # always the same, so that the baseline's runs are stored
_CONFIRMING_SEEDS = 5
_NO_CLAIM = 1e-9  # a screening's share of the 5%. With more, it might have stored runs made again.


def confirming_seeds(versions: str) -> Seeds:
    """They follow from both sides' code. So another edit gets others, and asking again gains nothing."""
    first = random.Random(versions).randrange(FIRST_TUNING_SEED, 10**9, _CONFIRMING_SEEDS)
    return Seeds(list(range(first, first + _CONFIRMING_SEEDS)), {_CONFIRMING_SEEDS: 1.0}, [])


def run(backend: Backend, plan: Plan) -> PairedRuns:
    """The runs of the screening that the edit failed, or else those on the plan's seeds."""
    grid = {"lr": [1.0]} if plan.tuned else None  # the command has no place for it
    arms = [backend.arm("baseline", plan.baseline, grid), backend.arm("edit", plan.ideas["edit"], grid)]

    def compare(stage: Plan) -> PairedRuns:
        [runs] = Comparison(backend, arms, stage).run().values()
        noticed = [warning for warning in runs.noticed if warning.code != "no_change"]  # an edit may be so
        return dataclasses.replace(runs, rule=Rule(plan.margin), noticed=noticed)

    for seeds in (*_SCREENINGS, plan.seeds.test[:2]):  # the last cuts the cost of an unlucky baseline
        runs = compare(
            dataclasses.replace(plan, seeds=Seeds(seeds, {len(seeds): _NO_CLAIM}, []), margin=None)
        )
        to_beat = runs.baseline.scores + runs.task.sign * (plan.margin or 0) * abs(runs.baseline.scores)
        wins_every_seed = (outcomes(to_beat, runs.idea.scores, runs.task.direction) > 0).all()
        if not wins_every_seed or any(warning.breaks_trust for warning in runs.noticed):
            return runs
    return compare(plan)
