"""What an arm's search tried and chose."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jbench._stats.paired import BETTER, WORSE, PairedTest, mean_and_std
from jbench._stats.tuning_curve import TuningCurve
from jbench._support.errors import is_number

Config = Mapping[str, Any]
COARSE_STEP = 4  # the factor between the learning rates of a coarse search


def rounded(lr: float) -> float:
    return float(f"{lr:.3g}")


def between(first: float, second: float, count: int) -> list[float]:
    """Learning rates that divide a gap evenly on a logarithmic scale. Rounding may leave fewer."""
    lrs = map(rounded, np.geomspace(first, second, count + 2)[1:-1])
    return [lr for lr in dict.fromkeys(lrs) if lr not in (first, second)]


def lr_of(config: Config) -> float | None:
    lr: Any = config.get("lr")
    return float(lr) if is_number(lr) and 0 < lr < 1e308 else None


class ConfigScores(NamedTuple):
    """One configuration's scores in tuning, or in a sweep."""

    config: Config
    mean: float | None
    scores: np.ndarray

    @staticmethod
    def of(config: Config, scores: np.ndarray) -> "ConfigScores":
        return ConfigScores(config, mean_and_std(scores)[0], scores)

    @property
    def lr(self) -> float | None:
        return lr_of(self.config)


class RateScores(NamedTuple):
    """The rates that one seed tried, in rising order, their validation scores, and its tested one."""

    lrs: np.ndarray
    scores: np.ndarray
    chosen: float

    @property
    def at_edge(self) -> bool:
        return not self.lrs[0] < self.chosen < self.lrs[-1]

    def change_at(self, factor: float) -> float | None:
        """The relative change in score at `factor` times the kept rate: infinite if it diverged there."""
        logs, at = np.log(self.lrs), math.log(self.chosen * factor)
        best = float(np.interp(math.log(self.chosen), logs, self.scores))
        if not (logs[0] - 0.05 < at < logs[-1] + 0.05 and math.isfinite(best) and best):
            return None
        near = np.abs(logs - at) < 0.05  # rates are rounded
        score = float(self.scores[near][0] if near.any() else np.interp(at, logs, self.scores))
        return (score - best) / abs(best) if math.isfinite(score) else math.inf


class Effort(NamedTuple):
    """How many settings, or configurations if rates are listed, an arm `tried` and its grid `listed`."""

    tried: int
    listed: int
    grid_is_given: bool


class PossibleGain(NamedTuple):
    """What further tuning of the learning rate could gain for an arm.

    Attributes:
        gain: In the metric's units. It is 0 if it is within the noise, and None if it has no bound, since a
            far better learning rate may be untried.
        next_lrs: The learning rates to try next.
        by_neighbours: Whether the runs beside the best gave it. In reports of jbench 0.4 a fitted curve did.
    """

    gain: float | None = None
    next_lrs: Sequence[float] = ()
    by_neighbours: bool = False

    @staticmethod
    def of(curve: TuningCurve) -> "PossibleGain":
        lrs = curve.lrs.tolist()
        if sides := curve.open_sides():
            further = {-1: lrs[0] / COARSE_STEP, 1: lrs[-1] * COARSE_STEP}
            return PossibleGain(None, [rounded(further[side]) for side in sides], by_neighbours=True)
        neighbours = [lr for lr in lrs[max(0, curve.best - 1) : curve.best + 2] if lr != curve.best_lr]
        finer = [lr for neighbour in neighbours for lr in between(curve.best_lr, neighbour, 1)]
        return PossibleGain(curve.beyond_noise(curve.likely_gain()), finer, by_neighbours=True)

    @staticmethod
    def of_other_setting(curve: TuningCurve, deficit: float) -> "PossibleGain":
        """What a setting could gain over the chosen one, which is now ahead of it by `deficit`."""
        found = PossibleGain.of(curve)
        gain = curve.gain_past_end(COARSE_STEP) if found.gain is None else found.gain
        return found._replace(gain=max(0.0, gain - max(0.0, deficit)) if deficit < math.inf else 0.0)

    @property
    def bound(self) -> float:
        return math.inf if self.gain is None else self.gain

    def exceeds(self, room: float) -> bool:
        return self.bound > 0 and self.bound >= room


def room_for_tuning(
    test: PairedTest,
    role: str,
    baseline_mean: float | None,
    to_interval: bool = False,
    whole_margin: bool = False,
) -> float | None:
    """How much the arm in this role could gain before the test's finding is gone. None if none rests on it.

    For the loser that is the gap between the arms' means, or with `to_interval` the interval's nearer end.
    For a tie it is what the gap leaves of the margin. In jbench 0.4 it was the `whole_margin`.
    """
    rooms = []
    if test.verdict == (BETTER if role == "baseline" else WORSE):
        gap = math.inf if test.delta_mean is None else abs(test.delta_mean)
        rooms.append(min(map(abs, test.ci95)) if to_interval and test.ci95 else gap)
    margin = test.equivalence["margin"] * abs(baseline_mean or 0) if test.equivalence else 0
    if test.equivalent:
        rooms.append(margin if whole_margin else margin - abs(test.delta_mean or 0))
    elif test.non_inferior and role == "baseline" and (whole_margin or test.verdict != BETTER):
        rooms.append(margin)
    return min(rooms, default=None)


class Tuning(NamedTuple):
    """One arm's search. What a report does not record is None, or empty.

    Attributes:
        config: The configuration that is typical of its seeds, whose own are `configs`.
        sweep: Validation scores by listed configuration, or by rate over the seeds that tried it.
        tried: Its configurations; a report may list more of them than its `sweep` has.
        rates, pilot_rates: By test seed and by pilot seed, unless rates were listed.
        settings: Then, the validation scores of each setting at each seed's rate.
        is_by_user: Whether the user has said that the arm was tuned already.
    """

    config: Mapping[str, Any] = {}
    configs: Sequence[Config] = ()
    sweep: Sequence[ConfigScores] = ()
    tried: Sequence[Config] = ()
    rates: Sequence[RateScores] = ()
    settings: Sequence[ConfigScores] = ()
    effort: Effort | None = None
    pilot_rates: Sequence[RateScores] = ()
    possible_gain: PossibleGain | None = None
    is_by_user: bool = False

    @property
    def lr(self) -> float | None:
        return lr_of(self.config)

    @property
    def searches(self) -> list[RateScores]:
        return [*self.pilot_rates, *self.rates]

    @property
    def lrs(self) -> list[float]:
        if self.rates:
            return sorted({lr for rates in self.searches for lr in rates.lrs.tolist()})
        return sorted({lr for config in self.tried if (lr := lr_of(config))})

    @property
    def n_tried(self) -> int:
        """The configurations it chose among, apart from the learning rates of a search."""
        if self.effort:
            return self.effort.tried
        return max(1, len(self.settings)) if self.rates else len(self.tried)

    @property
    def chosen(self) -> ConfigScores | None:
        """The trial of the chosen configuration, which a report may describe more fully."""
        near = [
            t for t in self.sweep if t.config and all(self.config.get(k) == v for k, v in t.config.items())
        ]
        return max(near, key=lambda trial: len(trial.config), default=None)

    def sensitivity(self, factor: float) -> float | None:
        """The typical relative change in validation score when `lr` is off by this factor."""
        changes = [rates.change_at(factor) for rates in self.searches or self._listed_rates()]
        known = [change for change in changes if change is not None]
        return statistics.median_low(known) if known else None

    def _listed_rates(self) -> list[RateScores]:
        """The rates at which the chosen setting was tried, as one search."""
        chosen = self.chosen
        if not (chosen and chosen.lr):
            return []
        alike = [trial for trial in self.sweep if {**trial.config, "lr": chosen.lr} == chosen.config]
        means = {trial.lr: trial.mean for trial in alike if trial.lr}
        lrs = sorted(means)
        return [RateScores(np.array(lrs), np.array([means[lr] for lr in lrs], float), chosen.lr)]
