"""Choosing one configuration for each arm on some seeds, where the user has listed rates."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from jbench._backends.protocol import Arm, Trial
from jbench._search.rounds import Search, together
from jbench._spec.signature import ALWAYS_VALID, Config, distinct, identity_of
from jbench._stats.paired import rank

MAX_EXTENSIONS = 2
_FAR = 10.5  # a neighbouring lr further off than this factor leaves the best one on an edge


@dataclasses.dataclass
class ListSearch:
    """What one arm has tried."""

    arm: Arm
    seeds: Sequence[int]
    direction: str
    configs: list[Config] = dataclasses.field(default_factory=list)
    scores: list[np.ndarray] = dataclasses.field(default_factory=list)
    _ranks: list[tuple[int, float]] = dataclasses.field(default_factory=list)

    @property
    def lrs(self) -> list[float]:
        return sorted({config["lr"] for config in self.configs})

    @property
    def best_index(self) -> int:
        """Fewest diverged seeds, then the best mean, then the most central lr."""
        top, lrs = min(self._ranks), self.lrs
        tied = [i for i, rank in enumerate(self._ranks) if rank == top]
        centre = 0 if top[0] == len(self.scores[0]) else (len(lrs) - 1) / 2  # all diverged: try lower
        return min(tied, key=lambda i: abs(lrs.index(self.configs[i]["lr"]) - centre))

    @property
    def best(self) -> Config:
        return self.configs[self.best_index]

    def best_of_last(self, count: int) -> Config:
        return self.configs[min(range(len(self.configs))[-count:], key=self._ranks.__getitem__)]

    def attempt(self, configs: Iterable[Config]) -> Search[None]:
        """Try those of `configs` that are new."""
        tried = set(map(identity_of, self.configs))
        if not (new := [config for config in distinct(configs) if identity_of(config) not in tried]):
            return
        found = yield [Trial(self.arm, seed, config) for config in new for seed in self.seeds]
        scores = np.reshape([validation.score for validation in found], (len(new), -1))
        self.configs += new
        self.scores += list(scores)
        self._ranks += [rank(row, self.direction) for row in scores]

    def end(self, up: bool) -> float:
        """The last lr on one side of the best, before the grid ends or leaves a wide gap."""
        lr = self.best["lr"]
        for other in sorted(self.lrs, reverse=not up):
            if 1 < (other / lr if up else lr / other) <= _FAR:
                lr = other
        return lr


def choose(searches: Sequence[ListSearch]) -> Search[None]:
    """Try every grid, extend them at their edges, and give the baseline, which is the first, as many."""
    baseline, *ideas = searches
    given_lrs = {lr for search in searches for lr in search.arm.space.given_lrs}
    free = [search for search in searches if not search.arm.space.given_lrs]

    def match_ideas() -> Search[None]:
        return baseline.attempt([config for idea in ideas for config in _matching(baseline, idea)])

    def extend(search: ListSearch, sides: Iterable[bool]) -> Search[None]:
        ends = [(search.end(up), up) for up in sides if search.end(up) not in given_lrs]
        return search.attempt([{**search.best, "lr": next_lr(*end)} for end in ends])

    yield from together([search.attempt(search.arm.space.configs) for search in searches])
    yield from match_ideas()
    for _ in range(MAX_EXTENSIONS):
        open_ended = [search for search in free if search.best["lr"] not in given_lrs]
        sides = [up for up in (False, True) if any(s.end(up) == s.best["lr"] for s in open_ended)]
        yield from together([extend(search, sides) for search in free])
        yield from match_ideas()
    if baseline.arm.space.is_given or all(len(idea.configs) <= len(baseline.configs) for idea in ideas):
        return
    # Finer rates are a real advantage: alone they make an idea that changes nothing look worse. So the
    # ideas try the best of them, and the baseline has one more to stay level.
    behind = max(len(idea.configs) + (not idea.arm.space.given_lrs) for idea in ideas) - len(baseline.configs)
    yield from baseline.attempt(_finer(baseline, behind))
    lr = baseline.best_of_last(behind)["lr"]
    yield from together(
        [idea.attempt([{**idea.best, "lr": lr}]) for idea in ideas if not idea.arm.space.given_lrs]
    )


def next_lr(lr: float, up: bool) -> float:
    """About three times more or less, staying on the 1, 3, 10 ladder if `lr` is on it."""
    mantissa = float(f"{lr:e}".partition("e")[0])
    factor = 10 / 3 if mantissa == (3 if up else 1) else 3
    return float(f"{lr * factor if up else lr / factor:.3g}")


def _matching(baseline: ListSearch, idea: ListSearch) -> list[Config]:
    """The baseline's best at each lr that only the idea has tried, and if it may at each listed decay."""
    if baseline.arm.space.is_given:
        return []
    if baseline.arm.decay_is_open and idea.arm.space.decays and baseline.arm.has_optimizer_of(idea.arm):
        own = {name: value for name, value in baseline.best.items() if name not in ALWAYS_VALID}
        return [
            own | {name: config[name] for name in ALWAYS_VALID if name in config} for config in idea.configs
        ]
    return [{**baseline.best, "lr": lr} for lr in idea.lrs if lr not in baseline.lrs]


def _finer(search: ListSearch, count: int) -> list[Config]:
    """`count` more learning rates, each halving the gap that is widest for its distance from the best."""
    best, logs = math.log(search.best["lr"]), [math.log(lr) for lr in search.lrs]
    if len(logs) == 1:
        logs = [best - math.log(3), best, best + math.log(3)]
    added = []
    for _ in range(count):
        low, high = max(itertools.pairwise(logs), key=lambda g: (g[1] - g[0]) / (1 + abs(sum(g) / 2 - best)))
        added.append((low + high) / 2)
        logs = sorted([*logs, added[-1]])
    digits = 3 if count < 50 else 6
    return [{**search.best, "lr": float(f"{math.exp(log):.{digits}g}")} for log in added]
