"""The runs that one arm has made at one setting of its other hyperparameters."""

import abc
import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np

from jbench._backends.protocol import Arm, Trial
from jbench._runs.tuning import PossibleGain
from jbench._search.extras import RelativeDecay
from jbench._search.rounds import Search
from jbench._spec.signature import Config
from jbench._stats.paired import rank
from jbench._stats.tuning_curve import TuningCurve


@dataclasses.dataclass(eq=False)
class RateSearch(abc.ABC):
    """A search for the one learning rate at which all seeds are to be tested.

    Attributes:
        sign: 1 if lower scores are better, else -1.
        runs_left: How many more runs it may make, besides each seed's first.
        errors: The validation scores times `sign`, by learning rate and seed. Infinite if a run diverged.
        best: The best learning rate so far.
        constant_error: The first seed's error for a constant prediction, if that is known.
        ignores_lr: Whether the arm is known to do so.
    """

    arm: Arm
    setting: Config
    sign: int
    runs_left: int
    errors: dict[float, dict[int, float]] = dataclasses.field(default_factory=dict, init=False)
    best: float = dataclasses.field(default=math.nan, init=False)
    constant_error: float = dataclasses.field(default=math.nan, init=False)
    ignores_lr: bool = dataclasses.field(default=False, init=False)

    @abc.abstractmethod
    def cover(self, seeds: Sequence[int]) -> Search[None]:
        """Find a good learning rate, if none is known yet, and run these seeds at it."""

    @abc.abstractmethod
    def refine(self) -> Search[None]:
        """Take one step towards a better learning rate. It makes no run if there is none to take."""

    @abc.abstractmethod
    def curve(self) -> TuningCurve: ...

    def widen_before_losing(self) -> None:  # noqa: B027
        """From now on, a verdict against the arm rests on this search."""

    def possible_gain(self) -> PossibleGain:
        return PossibleGain.of(self.curve())

    def config(self, lr: float) -> Config:
        config = {"lr": lr, **self.setting}
        if isinstance(decay := config.get("weight_decay"), RelativeDecay):
            config["weight_decay"] = decay / (lr * self.arm.steps)
        return config

    def trial(self, seed: int) -> Trial:
        return Trial(self.arm, seed, self.config(self.best))

    def error_of(self, seed: int) -> float:
        return self.errors[self.best][seed]

    def errors_at(self, lr: float, seeds: Iterable[int]) -> np.ndarray:
        return np.array([self.errors[lr][seed] for seed in seeds])

    def _best_on(self, seeds: Sequence[int]) -> float:
        """Of those that were run on all these seeds: fewest diverged, then the best mean."""
        lrs = [lr for lr in sorted(self.errors) if self.errors[lr].keys() >= set(seeds)]
        ranks = {lr: rank(self.errors_at(lr, seeds), "lower") for lr in lrs}
        best_rank = min(ranks.values())
        tied = [lr for lr in lrs if ranks[lr] == best_rank]
        have_all_diverged = best_rank[0] == len(seeds)
        return tied[0] if have_all_diverged else tied[(len(tied) - 1) // 2]

    def _missing(self, lrs: Iterable[float], seeds: Sequence[int]) -> list[tuple[float, int]]:
        return [
            (lr, seed) for lr in dict.fromkeys(lrs) for seed in seeds if seed not in self.errors.get(lr, ())
        ]

    def _run(self, runs: Sequence[tuple[float, int]]) -> Search[None]:
        """One round of runs, each a learning rate and a seed."""
        if not runs:
            return
        validations = yield [Trial(self.arm, seed, self.config(lr)) for lr, seed in runs]
        if not self.errors:
            self.constant_error = self.sign * validations[0].constant
        new_seeds = {seed for _, seed in runs}.difference(*self.errors.values())
        self.runs_left -= len(runs) - len(new_seeds)
        for (lr, seed), validation in zip(runs, validations, strict=True):
            error = self.sign * validation.score
            self.errors.setdefault(lr, {})[seed] = error if math.isfinite(error) else math.inf
            self.ignores_lr |= validation.ends_search
