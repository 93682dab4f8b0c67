"""Tuning `lr` for each seed on that seed's validation set. It never sees a test score.

One rate for all seeds misses each arm's best by an error that every seed shares, so a paired test takes
it for an effect. Here each seed has a grid of rates of its own, shifted by a random factor that is alike
in every arm. The error then differs from seed to seed, and is part of the noise that the test allows for.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jbench._backends.protocol import Arm, Trial, Validation
from jbench._search.rounds import Search
from jbench._spec.signature import Config
from jbench._stats.plateau import FLAT, safest
from jbench._support.seeding import words

FACTOR = 3.0  # between neighbouring rates
_REACH = 10  # rates past either end of the track's
_REACH_IF_FLAT = 5
_LEARNED, _RUINED = 0.05, 0.15  # better or worse than a constant, as fractions of its score


class RelativeDecay(float):
    """A weight decay as `lr` × decay × steps. Unlike the decay itself, it is free of the units of `lr`."""


class RateGrid(NamedTuple):
    """The rates `centre` · 3^index, and the indices to start from."""

    centre: float
    start: range

    @staticmethod
    def over(lrs: Sequence[float]) -> "RateGrid":
        """A grid that spans a track's rates. The lowest, at index -1, is left for a search that needs it."""
        count = max(3, 1 + round(math.log(max(lrs) / min(lrs), FACTOR)))
        centre = math.sqrt(min(lrs) * max(lrs)) / FACTOR ** ((count - 1) / 2 - 1)
        return RateGrid(centre, range(count - 1))

    def rate(self, index: int, seed: int | None = None) -> float:
        """A seed's rate, or without a seed the middle of the seeds' rates. They are exactly 3 times apart."""
        shift = 0 if seed is None else _shift(seed)
        return float(f"{float(f'{self.centre * FACTOR**shift:.3g}') * FACTOR**index:.12g}")


@dataclasses.dataclass
class RateSearch:
    """The search for one arm's rate on one seed.

    Attributes:
        setting: The other hyperparameters.
        sign: 1 if lower scores are better, else -1.
        tried: The validation at each index of the grid that was tried.
    """

    grid: RateGrid
    arm: Arm
    setting: Config
    seed: int
    sign: int
    tried: dict[int, Validation] = dataclasses.field(default_factory=dict)

    def run(self, start: Sequence[int]) -> Search["RateSearch"]:
        indices = start
        while indices:
            found = yield [Trial(self.arm, self.seed, self.config(index)) for index in indices]
            self.tried.update(zip(indices, found, strict=True))
            indices = [] if found[0].ends_search else self._next_indices()
        return self

    def config(self, index: int) -> Config:
        return self.config_at(self.grid.rate(index, self.seed))

    def config_at(self, lr: float) -> Config:
        config = {"lr": lr, **self.setting}
        if isinstance(decay := config.get("weight_decay"), RelativeDecay):
            config["weight_decay"] = decay / (lr * self.arm.steps)
        return config

    def score(self, index: int) -> float:
        return self.tried[index].score if index in self.tried else math.nan

    @property
    def best(self) -> int:
        """The best index. A tie goes to the most central, and if all diverged it is the lowest."""
        finite = [index for index in self.tried if math.isfinite(self.score(index))]
        middle = (min(self.tried) + max(self.tried)) / 2
        return min(
            finite, key=lambda i: (self.sign * self.score(i), abs(i - middle), i), default=min(self.tried)
        )

    @functools.cached_property
    def chosen(self) -> int:
        """The index that the finished search keeps."""
        order = sorted(self.tried)
        return order[safest(self.sign * np.array(list(map(self.score, order))))]

    @property
    def around_chosen(self) -> range:
        return range(self.chosen - 1, self.chosen + 2)

    def _are_all_too_high(self) -> bool:
        """Whether no rate beats a constant, and some rate does far worse.

        A network that is dead scores better than one that has exploded, so such rates show no slope.
        """
        constant = self.tried[self.best].constant
        excess = [self.sign * (self.score(index) - constant) for index in self.tried]
        has_learned = any(own < -_LEARNED * abs(constant) for own in excess)
        return not has_learned and any(own > _RUINED * abs(constant) for own in excess)

    def _next_indices(self) -> list[int]:
        """One further while the best is at an edge, or while that edge is still flat.

        Rates that are too low to leave a plateau all score alike, and noise can put their best in the middle.
        So do rates that are so high that they kill the network. That is rarer, so it takes more evidence.
        A slope down to the lowest rate is followed wherever the best is: that may be a fluke among rates that
        learn the noise by heart.
        """
        best, bottom, top = self.best, min(self.tried), max(self.tried)

        def is_flat(index: int, within: float) -> bool:
            return abs(self.score(index) - self.score(best)) <= within * abs(self.score(best)) < math.inf

        is_dead = all(is_flat(index, FLAT / 2) for index in range(bottom, bottom + 3))
        slopes_down = self.sign * (self.score(bottom) - self.score(bottom + 1)) < 0
        down = bottom - 1 if is_dead or slopes_down or self._are_all_too_high() else best - 1
        up = top + 1 if is_flat(top, FLAT) else best + 1
        is_improving = best in (bottom, top) and math.isfinite(self.score(best))
        reach = _REACH if is_improving else _REACH_IF_FLAT
        allowed = range(self.grid.start.start - 1 - reach, self.grid.start.stop + reach)
        return [index for index in (down, up) if index not in self.tried and index in allowed]


@functools.lru_cache(maxsize=4096)
def _shift(seed: int) -> float:
    return int(words(seed, "ladder")[0]) / 2**32 - 0.5
