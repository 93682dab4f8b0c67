"""What is known of an arm's runs that stopped being finite: where that began, and whether `lr` had a part."""

import collections
from collections.abc import Sequence

import numpy as np

from jbench._runs.details import Divergence
from jbench._runs.table import ArmRuns, PairedRuns
from jbench._runs.tuning import Tuning
from jbench._support.names import listed, plural

_NEXT_RATE = 5.5  # times a learning rate: a little more than a step of any release's coarse search
_MOST_NAMES, _MOST_CAUSES = 3, 3
_SUBJECTS = {
    "initial weight": "the initial weight {}",
    "gradient": "the gradient of {}",
    "weight": "the weight {}",
    "state": "the state {}",
}
_HINTS = {
    "initial weight": "Look at init, and at any pretraining.",
    "loss": "Look in the model and the loss for an overflow, or a log or a root of a negative number.",
    "gradient": "The loss was still finite, so look for an overflow, a root or a norm of 0, or a NaN in the "
    "unused branch of a where.",
    "weight": "The gradients were still finite, so look at the optimizer and the schedule.",
    "state": "Look at how that state is updated.",
    "score": "Look at the weights that are scored, and at the model in evaluation mode.",
}


def explanation(runs: PairedRuns, arm: ArmRuns) -> str:
    """For an arm that diverged on some test seeds."""
    found = of_runs(runs, arm, diverged=True)
    has_helped, rates = _lower_rates(arm)
    sentences = [origin(arm, found), rates]
    if found and not has_helped:
        sentences.append(_HINTS.get(_by_cause(found)[0][0].first, ""))
    return " ".join(filter(None, sentences))


def of_runs(runs: PairedRuns, arm: ArmRuns, diverged: bool) -> list[Divergence]:
    """Those of the runs that diverged, or of those that went on to a finite score."""
    is_diverged = dict(zip(runs.protocol.seeds, ~np.isfinite(arm.scores), strict=False))
    return [run for run in arm.details.divergences if is_diverged.get(run.seed) == diverged]


def origin(arm: ArmRuns, found: Sequence[Divergence]) -> str:
    """A sentence for each of the commonest causes."""
    return " ".join(_cause(arm.role, alike) for alike in _by_cause(found)[:_MOST_CAUSES])


def _by_cause(found: Sequence[Divergence]) -> list[list[Divergence]]:
    groups = collections.defaultdict(list)
    for divergence in found:
        groups[divergence.first, tuple(divergence.names)].append(divergence)
    return sorted(groups.values(), key=len, reverse=True)


def _cause(role: str, alike: Sequence[Divergence]) -> str:
    seeds = f"seed {alike[0].seed}" if len(alike) == 1 else plural(len(alike), "seed")
    steps = sorted(run.step for run in alike if run.step is not None)
    if not steps:
        return f"On {seeds} the {role}'s loss, gradients and weights stayed finite, and its score was not."
    when = f"step {steps[0]:,}" if steps[0] == steps[-1] else f"steps {steps[0]:,} to {steps[-1]:,}"
    return f"On {seeds} the {role}'s first NaN or infinity was at {when}, in {_subject(alike[0])}."


def _subject(found: Divergence) -> str:
    names = list(found.names[:_MOST_NAMES])
    if more := len(found.names) - len(names):
        names.append(f"{more} more")
    if found.first == "loss" and names:
        return f"the loss and the logged {listed(names)}"
    if not names or found.first not in _SUBJECTS:
        return f"the {found.first}"
    return _SUBJECTS[found.first].format(listed(names))


def _lower_rates(arm: ArmRuns) -> tuple[bool, str]:
    """Whether a lower rate helped, by the validation runs of all the arm's seeds, and that in words.

    It did if no run below the diverged runs' rates diverged, and one seed that was finite there diverged
    near those rates. Without the latter, the lower rates may only have been tried on easier seeds.
    """
    failed = [
        lr for lr, score in zip(arm.seed_lrs, arm.scores, strict=False) if lr and not np.isfinite(score)
    ]
    searches = _searches(arm.tuning)
    if not (failed and searches):
        return False, ""
    low, high = min(failed), max(failed)
    lower = [is_finite for search in searches for lr, is_finite in search.items() if lr < low]
    for search in searches:
        finite = [lr for lr, is_finite in search.items() if is_finite and lr < low]
        diverges_nearby = any(not is_finite and lr < _NEXT_RATE * high for lr, is_finite in search.items())
        if finite and diverges_nearby and all(lower):
            return (
                True,
                f"A lower lr helped: in tuning it was finite at {max(finite):.2g}. Try that, or clipping.",
            )
    rates = sorted({lr for search in searches for lr in search})
    if len(rates) == 1:
        return False, f"Its lr, {low:.2g}, was the only one tried."
    if not any(is_finite for search in searches for is_finite in search.values()):
        return False, f"It diverged at every lr tried, from {rates[0]:.2g} to {rates[-1]:.2g}."
    return False, "Tuning did not show that a lower lr helps."


def _searches(tuning: Tuning) -> list[dict[float, bool]]:
    """By rate, whether validation was finite: for each seed, or for all at once if the rates were listed."""
    if tuning.rates:
        return [
            dict(zip(search.lrs.tolist(), np.isfinite(search.scores).tolist(), strict=True))
            for search in tuning.rates
        ]
    chosen = tuning.chosen
    alike = [tried for tried in tuning.sweep if chosen and {**tried.config, "lr": chosen.lr} == chosen.config]
    search = {tried.lr: bool(np.isfinite(tried.scores).all()) for tried in alike if tried.lr}
    return [search] if search else []
