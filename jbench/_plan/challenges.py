"""A later stage: a win against the cheap explanations. Each is one more tuned comparison, on fresh seeds."""

from collections.abc import Sequence

from jbench._backends.protocol import Rivals, TrackBackend, Trial
from jbench._plan.comparison import Comparison
from jbench._plan.plan import Plan
from jbench._plan.seeds import MIN_TUNING, Seeds, fresh_seeds
from jbench._runs.table import ChallengeRuns, PairedRuns
from jbench._search.tuner import Request, Tuner
from jbench._support.errors import InputError, NotApplicable, UserCodeError

_CHALLENGES = ("tricks", "size", "work", "longer", "wider")
_ROUND = 3  # of seeds; a campaign's second round has 2


def challenges(
    backend: TrackBackend, plan: Plan, win: PairedRuns, typical: Sequence[Trial]
) -> list[ChallengeRuns]:
    """`typical` has the baseline's and the idea's typical trial."""
    seeds = fresh_seeds(plan.seeds, _ROUND, max(MIN_TUNING, win.n), MIN_TUNING)
    rematch, played = Plan(plan.ideas, seeds, min_effect=plan.min_effect), []
    for name in _CHALLENGES:
        try:
            rivals = backend.rivals(name, typical, [arm.details for arm in win.arms])
            detail, baseline = rivals.detail, rivals.baseline
            if rivals.tricks and backend.has_pilots:  # otherwise each seed chooses its own
                trick = best_trick(backend, rivals, seeds)
                detail, baseline = (
                    f"the baseline with {trick}",
                    baseline.with_settings([rivals.tricks[trick]]),
                )
            [runs] = Comparison(backend, [baseline, rivals.idea], rematch).run().values()
        except (NotApplicable, InputError, UserCodeError) as error:  # the win itself must not be lost
            reason = str(error).partition("\n")[0]
            played.append(ChallengeRuns(name, reason, applies=not isinstance(error, NotApplicable)))
        else:
            played.append(ChallengeRuns(name, detail, runs, is_partial=rivals.is_partial))
    return played


def best_trick(backend: TrackBackend, rivals: Rivals, seeds: Seeds) -> str:
    """The standard trick that helps the baseline most on the pilot seeds."""
    best = Tuner(backend, [rivals.baseline], {}, Request([0], seeds.tuning)).best_setting()
    return next(name for name, setting in rivals.tricks.items() if setting == best)
