"""Where each search for a learning rate starts, and how wide its rounds are."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence

from jbench._backends.protocol import Arm, Backend
from jbench._runs.tuning import rounded
from jbench._search.listed import ListedSearch
from jbench._search.rates import FreeSearch, around, on_coarse_grid, usual_range
from jbench._search.runs import RateSearch
from jbench._spec.signature import Config, identity_of, without_lr


def listed_rates(arm: Arm, arms: Sequence[Arm], usual: Sequence[float]) -> list[float]:
    """An arm that lists no learning rates, beside one that does, tries those and the usual ones."""
    listing = [arm] if arm.space.lists_rates else [other for other in arms if other.space.lists_rates]
    lrs = {config["lr"] for other in listing for config in other.space.configs}
    return sorted(lrs if arm.space.lists_rates or not lrs else {*lrs, *usual})


@dataclasses.dataclass(frozen=True)
class Starts:
    """Makes the searches of some arms, of which the first is the baseline.

    Attributes:
        earlier_best: By the arm's name, its best learning rate at a smaller size, if one has been run.
    """

    backend: Backend
    arms: Sequence[Arm]
    earlier_best: Mapping[str, float]
    runs_left: int
    is_wide: bool

    @property
    def known_best(self) -> float | None:
        """The baseline's best learning rate, if it has been measured."""
        baseline = self.arms[0]
        measured = self.backend.best_lr if baseline.idea is None else None
        return measured or self.earlier_best.get(baseline.name)

    def first(self, arm: Arm, baselines_best: float | None) -> RateSearch:
        """At an arm's first setting. With the baseline's optimizer, it starts near the baseline's best."""
        setting, baseline = arm.space.settings[0], self.arms[0]
        if lrs := listed_rates(arm, self.arms, self.backend.lrs):
            return self._listed(arm, setting, lrs)
        centre = self.backend.best_lr or rounded(statistics.geometric_mean(self.backend.lrs))
        full_range = usual_range(centre, self.backend.lrs)
        if arm is not baseline and arm.name in self.earlier_best:
            return self._free(arm, setting, around(self.earlier_best[arm.name]), full_range)
        if baselines_best is None or not (arm is baseline or arm.has_optimizer_of(baseline)):
            return self._free(arm, setting, full_range, full_range)
        nearby = [on_coarse_grid(lr, centre) for lr in around(baselines_best)]
        return self._free(arm, setting, nearby, nearby if arm is baseline else full_range)

    def later(self, setting: Config, earlier: RateSearch) -> RateSearch:
        """At another setting of the same arm."""
        if isinstance(earlier, ListedSearch):
            return self._listed(earlier.arm, setting, earlier.lrs)
        nearby = around(earlier.best)
        return self._free(earlier.arm, setting, nearby, nearby)

    def _free(
        self, arm: Arm, setting: Config, start: Sequence[float], full_range: Sequence[float]
    ) -> FreeSearch:
        sign = self.backend.task.sign
        return FreeSearch(arm, setting, sign, self.runs_left, start, full_range, self.is_wide)

    def _listed(self, arm: Arm, setting: Config, otherwise: Sequence[float]) -> ListedSearch:
        configs = arm.space.configs if arm.space.lists_rates else ()
        lrs = [config["lr"] for config in configs if identity_of(without_lr(config)) == identity_of(setting)]
        sign, is_fixed = self.backend.task.sign, bool(arm.space.given_lrs)
        return ListedSearch(arm, setting, sign, self.runs_left, lrs or otherwise, is_fixed)
