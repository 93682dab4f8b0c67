"""The arms of each challenge.

Both keep the setting that they chose. Nothing that the baseline does here depends on the idea but its size
and its length, so the cache serves those runs to later ideas.
"""

import math
from collections.abc import Sequence

from jbench._backends.jax import matching
from jbench._backends.jax.training import tricks
from jbench._backends.protocol import Rivals, Trial
from jbench._runs.details import Details
from jbench._spec.idea import apply_idea
from jbench._spec.recipe import Recipe
from jbench._spec.signature import without_lr
from jbench._spec.sizes import resized
from jbench._support.errors import InputError, NotApplicable

_LONGER, _WIDER = 4, 2
_MORE_PARAMS, _MORE_WORK = 1.02, 1.1  # an idea with less than this has no advantage to remove
_MOST_WORK = 16  # times its own, for the baseline


class Challenger:
    """Each challenge is a method that gives its arms, or raises `NotApplicable`."""

    def __init__(self, typical: Sequence[Trial], details: Sequence[Details], has_pilots: bool) -> None:
        self.configs, self.details = [trial.config for trial in typical], details
        # A setting that some seeds chose has seen the other folds' test rows, so there each chooses again.
        self.baseline, self.idea = (
            arm.variant(arm.function).with_settings(
                [without_lr(config)] if has_pilots else arm.space.settings
            )
            for arm, _, config in typical
        )

    def tricks(self) -> Rivals:
        arm, config = self.baseline, self.configs[0]
        if not isinstance(recipe := arm.method(config).written, Recipe):
            raise NotApplicable("the baseline is a Learner")
        named = tricks.trick_grid(float(recipe.weight_decay))
        idea = tricks.with_tricks(lambda base: apply_idea(arm.function, base, config), arm.steps)
        tricked = arm.variant(idea).with_settings(list(named.values()))
        tricked.prepare(tricked.space.configs)
        return Rivals("the baseline with each seed's best trick", tricked, self.idea, tricks=named)

    def size(self) -> Rivals:
        n_params, target = (arm.n_params or 0 for arm in self.details)
        if target <= _MORE_PARAMS * n_params:
            raise NotApplicable("the idea is no larger")
        if not (grown := matching.with_params(self.baseline, self.configs[0], target)):
            raise InputError("The baseline has no part named width that makes it as large.")
        idea, n_grown = grown
        return Rivals(f"the baseline with {n_grown:,} parameters", self.baseline.variant(idea), self.idea)

    def work(self) -> Rivals:
        work, other = (arm.work for arm in self.details)
        if other and other.is_partial:
            raise InputError("The idea's work cannot be counted.")
        usual, wanted = (arm.counted_work for arm in self.details)
        if not (work and work.steps and wanted > _MORE_WORK * usual):
            raise NotApplicable("the idea does no more work")
        ratio = 1 + (wanted - usual) / work.steps
        steps = math.ceil(self.baseline.steps * min(ratio, _MOST_WORK))
        baseline = self.baseline.variant(self.baseline.function, steps)
        return Rivals(f"the baseline for {steps:,} steps", baseline, self.idea, ratio > _MOST_WORK)

    def longer(self) -> Rivals:
        baseline = self.baseline.variant(self.baseline.function, _LONGER * self.baseline.steps)
        idea = self.idea.variant(self.idea.function, _LONGER * self.idea.steps)
        return Rivals(f"both for {idea.steps:,} steps", baseline, idea)

    def wider(self) -> Rivals:
        arms, counts = [], []
        for arm, config, usual in zip((self.baseline, self.idea), self.configs, self.details, strict=True):
            arms.append(arm.variant(resized(arm.function, "width", _WIDER)))
            counts.append(arms[-1].n_params(config))
            if counts[-1] <= (usual.n_params or 0):
                raise NotApplicable(f"the {arm.name} has no part named width")
        return Rivals("{:,} and {:,} parameters".format(*counts), arms[0], arms[1])
