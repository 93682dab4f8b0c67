"""Reasons to doubt a verdict, each with its remedy. `compare` and `audit` find them the same way."""

from collections.abc import Iterator, Sequence

import numpy as np

from jbench._evidence import divergence, leaks, rates
from jbench._evidence.challenges import Challenge, robust
from jbench._evidence.figures import operations
from jbench._runs.table import ArmRuns, PairedRuns, ResultWarning
from jbench._stats.paired import BETTER, NO_WIN, WORSE, judge, outliers
from jbench._stats.power import MIN_SEEDS, t_factor, unseen_failure_rate
from jbench._support.names import plural

_MORE_WORK = 3  # times the other arm's
_HIDDEN_WORK = 0.25  # of the other arm's whole work
_OTHER_UNITS = 2  # a factor between the arms' rates, or between their gradients
_OTHER_SIZE = 1.5  # a factor between the arms' parameters
_FEWEST_UNPAIRED = 4  # seeds of each arm that can give p < 0.05
_LEARNED = 1e-3  # of the untrained score: a smaller gain is no training
_CLEARLY_LEARNED = 0.25  # of a constant's error
_NEAR_CHANCE = 0.1  # of the score by chance: a smaller lead has to be significant


def find(runs: PairedRuns, played: Sequence[Challenge] = ()) -> list[ResultWarning]:
    """The warnings that the runs call for. A win that survived the challenges `played` calls for fewer."""
    return [
        *runs.noticed,
        *_diverged(runs),
        *_broken_baseline(runs),
        *_unmoved(runs),
        *_implausible_gap(runs, played),
        *rates.find(runs),
        *_unequal_tuning(runs),
        *_work(runs),
        *leaks.find(runs),
        *_decay_units(runs),
        *_loss_units(runs),
        *_training(runs),
        *_minor(runs),
        *_skewed(runs),
    ]


def schedule_in_steps(owner: str) -> str:
    return (
        f"The {owner}'s schedule seems to be written in steps, so it hardly starts. A schedule gets the "
        "progress, from 0 to 1: give its lengths as fractions, as in decay_steps=1."
    )


def _diverged(runs: PairedRuns) -> Iterator[ResultWarning]:
    if counts := [f"the {arm.role} on {arm.diverged}" for arm in runs.arms if arm.diverged]:
        explanations = [divergence.explanation(runs, arm) for arm in runs.arms if arm.diverged]
        yield ResultWarning(
            "diverged",
            f"Training diverged: {' and '.join(counts)} of {runs.n} test seeds. Each loses its pair, and "
            f"there is no mean effect. {' '.join(explanations)}".rstrip(),
            True,
        )


def _broken_baseline(runs: PairedRuns) -> Iterator[ResultWarning]:
    mean, sign = runs.baseline.mean, runs.task.sign
    rivals = {
        "a constant prediction": (runs.controls.constant_score, 0),
        "before training": (runs.controls.untrained_score, _LEARNED),
    }
    for name, (score, least) in rivals.items():
        if mean is not None and score is not None and sign * (score - mean) <= least * abs(score):
            yield ResultWarning(
                "baseline_broken",
                f"The baseline ({mean:.3g}) is no better than {name} ({score:.3g}), so beating it shows "
                "little. Fix it, or train for more epochs.",
                True,
            )
            return
    if mean is not None and (chance := _chance_within_noise(runs)) is not None:
        yield ResultWarning(
            "baseline_broken",
            f"The baseline ({mean:.3g}) is within the noise of a model that has learned nothing "
            f"({chance:.3g}), so beating it shows little. Fix it, or train for more epochs.",
            True,
        )


def _chance_within_noise(runs: PairedRuns) -> float | None:
    """The mean score by chance, if the baseline's lead over it is small and could be luck."""
    scores = runs.controls.chance_scores
    if scores is None or not 1 < len(scores) == len(runs.baseline.scores) or not np.isfinite(scores).all():
        return None
    leads, chance = runs.task.sign * (scores - runs.baseline.scores), float(scores.mean())
    noise = t_factor(len(leads)) * leads.std(ddof=1) / np.sqrt(len(leads))
    # An accuracy or an R² may be near 0 by chance, and is then measured by its distance from 1.
    size = max(abs(chance), 1 - chance) if runs.task.direction == "higher" and chance > -0.1 else abs(chance)
    return chance if leads.mean() <= min(noise, _NEAR_CHANCE * size) else None


def _unmoved(runs: PairedRuns) -> Iterator[ResultWarning]:
    for arm in runs.arms:
        if arm.details.unmoved:
            yield ResultWarning(
                "not_trained",
                f"The {arm.role}'s weights never moved, weight decay aside, on {arm.details.unmoved} of "
                f"{runs.n} seeds. {_why_unmoved(arm)}",
                True,
            )


def _why_unmoved(arm: ArmRuns) -> str:
    norms = arm.details.logs.values.get("grad_norm", ()) if arm.details.logs else ()
    if any(not np.isfinite(run).any() for run in norms):
        return (
            "Its gradient was NaN or infinite at every logged step, so its optimizer skipped them all. Look "
            "for an overflow, a root or a norm of 0, or a NaN in the unused branch of a where."
        )
    if any(not run.any() for run in norms):
        return "Its gradient was 0. Look for a stop_gradient, or a loss that does not use the weights."
    return (
        "Its updates were 0, or too small for the weights' type. Look at lr and the schedule, and for an "
        "optimizer or a step that skips updates."
    )


def _implausible_gap(runs: PairedRuns, played: Sequence[Challenge]) -> Iterator[ResultWarning]:
    means = sorted(arm.mean for arm in runs.arms if arm.mean is not None and arm.scores.min() >= 0)
    if runs.task.direction == "lower" and len(means) == 2 and means[1] >= 100 * means[0] and means[1] > 0:
        start = runs.controls.constant_score or runs.controls.untrained_score or 0
        is_shown = robust(played) and means[1] <= (1 - _CLEARLY_LEARNED) * start
        remedy = (
            "The baseline did learn and the win survived its challenges, so only a leak is left to rule out."
            if is_shown
            else "That is more often a fault in one arm, or a leak, than a finding. Check that both solve "
            "the same problem; a win is trusted once it survives challenge=True."
        )
        yield ResultWarning(
            "implausible_gap",
            f"The means, {means[0]:.3g} and {means[1]:.3g}, differ by 100 times or more. {remedy}",
            runs.test.verdict == BETTER and not is_shown,
        )


def _unequal_tuning(runs: PairedRuns) -> Iterator[ResultWarning]:
    fewer, more = sorted(runs.arms, key=lambda arm: arm.tuning.n_tried)
    if fewer.tuning.effort and more.tuning.effort:
        # What jbench added to an arm's own grid is no advantage of that arm.
        is_unequal = fewer.tuning.effort.tried < more.tuning.effort.listed
        grid_is_given = fewer.tuning.effort.grid_is_given
    else:
        can_matter = fewer is runs.baseline or bool(fewer.tuning.rates)
        is_unequal = can_matter and 0 < fewer.tuning.n_tried < more.tuning.n_tried
        grid_is_given = True
    if not is_unequal:
        return
    grid = "grid" if fewer is runs.idea else "baseline_grid"
    remedy = f"Leave out {grid}, or make it as large."
    if runs.task.source == "table":
        remedy = "Tune both with as many runs."
    if not grid_is_given:
        remedy = (
            f"The {fewer.role} has left nothing but lr open to tuning. If it has more, list that in a grid."
        )
    yield ResultWarning(
        "unequal_tuning",
        f"The {more.role} tried {more.tuning.n_tried} configurations and the {fewer.role} "
        f"{fewer.tuning.n_tried}. {remedy}",
        grid_is_given and fewer is runs.loser,
    )


def _decay_units(runs: PairedRuns) -> Iterator[ResultWarning]:
    """Decay is multiplied by `lr`, so its strength differs between optimizers whose best rates do."""
    first, second = (arm.details.training for arm in runs.arms)
    for arm in runs.arms:
        if arm.details.training and arm.details.training.optimizer_keeps_weights:
            yield ResultWarning(
                "decay_after_optimizer",
                f"The {arm.role}'s optimizer keeps a copy of the weights, which the weight decay of "
                f"{arm.details.training.weight_decay:g} does not reach. Set weight_decay=0, and use the "
                "optimizer's own.",
                True,
            )
    if not (first and second and first.weight_decay) or runs.controls.same_optimizer:
        return
    sources = {first.weight_decay_source, second.weight_decay_source}
    if first.weight_decay != second.weight_decay or sources & {"grid", "tuning"}:
        return
    lrs = [arm.tuning.lr or 1 for arm in runs.arms]
    if sources == {"track"} or max(lrs) > _OTHER_UNITS * min(lrs):
        yield ResultWarning(
            "decay_units",
            f"Both arms have a weight decay of {first.weight_decay:g}, but their optimizers differ. The "
            "decay is multiplied by lr, so it may be far stronger in one arm, and decide the result. Set the "
            "weight_decay that suits each optimizer, or tune it in a grid.",
            len(sources) == 1,
        )


def _loss_units(runs: PairedRuns) -> Iterator[ResultWarning]:
    """Tuning `lr` undoes a larger loss only if nothing else in the update has the gradient's units."""
    for arm, other in (runs.arms, runs.arms[::-1]):
        first, second = arm.details.training, other.details.training
        if not (first and second and first.loss_scale > 0 and second.loss_scale > 0) or first.loss_scale == 1:
            continue
        has_fixed_decay = first.weight_decay > 0 and first.weight_decay_source != "tuning"
        has_same_limit = first.clip and not first.clip_scale and first.clip == second.clip
        causes = {
            "its optimizer has constants that do not follow the loss": first.loss_response == "other",
            "its weight decay is multiplied by a learning rate that has to follow the loss": (
                first.loss_response == "linear" and has_fixed_decay
            ),
            "it has set the same clipping limit": has_same_limit,
        }
        factor, cause = first.loss_scale / second.loss_scale, next(filter(causes.get, causes), None)
        if cause and max(factor, 1 / factor) > _OTHER_UNITS:
            yield ResultWarning(
                "loss_units",
                f"The {arm.role}'s gradients start at {factor:.2g} times the {other.role}'s, and {cause}. So "
                f"the size of the loss alone may decide the result. Divide the loss by {factor:.2g} to rule "
                "that out.",
                True,
            )
            return


def _work(runs: PairedRuns) -> Iterator[ResultWarning]:
    for arm, other in (runs.arms, runs.arms[::-1]):
        work, theirs = arm.details.work, other.details.work
        if not (work and theirs and theirs.steps > 0):
            continue
        if work.is_partial and not theirs.is_partial:
            yield ResultWarning(
                "uncounted_work",
                f"The {arm.role}'s steps call code outside JAX, whose work cannot be counted. It may do far "
                f"more than the {other.role}, so compare their times as well.",
            )
        if arm is runs.idea and work.predicts_with_more_than(theirs):
            yield ResultWarning(
                "test_time_work",
                f"The idea does {work.prediction / theirs.prediction:.3g} times the baseline's work for each "
                "prediction. If that cost matters, give the baseline as much, such as a larger model.",
            )
        # A larger model costs more to set up, in step with its training.
        growth = max(1, work.steps / theirs.steps)
        hidden = (work.outside - work.prediction) - growth * (theirs.outside - theirs.prediction)
        counted = arm.details.counted_work - work.prediction
        usual = other.details.counted_work - theirs.prediction
        if hidden > _HIDDEN_WORK * theirs.total or work.on_host > theirs.on_host:
            amount = "Python callbacks" if work.on_host else f"{operations(hidden)} more operations"
            yield ResultWarning(
                "hidden_work",
                f"The {arm.role} spends {amount} outside its training steps, as in prepare or init; a "
                f"whole run of the {other.role} is {operations(theirs.total)} operations. Move "
                "that work into the steps, or give both arms the same start.",
                other is runs.loser,
            )
        elif counted > _MORE_WORK * usual and arm is runs.idea:
            stages = ", with its pretraining" if arm.details.stages else ""
            yield ResultWarning(
                "more_work",
                f"The idea does {counted / usual:.3g} times the baseline's work{stages}. The baseline might "
                "gain as much from that; challenge=True tries it.",
            )


def _may_decide(runs: PairedRuns, arm: ArmRuns) -> bool:
    """Whether a handicap of this arm could be the cause of what the result claims."""
    claims_tie = runs.test.equivalent or runs.test.non_inferior
    return arm is runs.loser or bool(claims_tie and runs.winner is None)


def _training(runs: PairedRuns) -> Iterator[ResultWarning]:
    for arm, other in (runs.arms, runs.arms[::-1]):
        if arm.details.schedule_in_steps:
            yield ResultWarning("schedule_in_steps", schedule_in_steps(arm.role), True)
        if arm.details.scores_at_random:
            yield ResultWarning(
                "random_scoring",
                f"The {arm.role}'s model draws random numbers when it is scored, as a dropout does that is "
                "left on. If that is not meant, give the model a `train` argument, and draw only when it is "
                "true.",
                _may_decide(runs, arm) and not other.details.scores_at_random,
            )
        if arm.details.nan_losses:
            origin = divergence.origin(arm, divergence.of_runs(runs, arm, diverged=False))
            yield ResultWarning(
                "nan_loss",
                f"The {arm.role}'s loss was NaN or infinite on {arm.details.nan_losses} of {runs.n} seeds "
                "while its weights stayed finite, so a term of it may do nothing. Look for a log or a root "
                f"of a negative number, or a division by 0. {origin}".rstrip(),
                _may_decide(runs, arm),
            )


def _minor(runs: PairedRuns) -> Iterator[ResultWarning]:
    if runs.controls.same_program:
        yield ResultWarning(
            "no_change", "The idea is the same program as the baseline. Check that it returns its changes."
        )
    baseline, idea = (arm.details.n_params or 0 for arm in runs.arms)
    is_known = None not in (runs.baseline.details.n_params, runs.idea.details.n_params)
    is_a_saving = (runs.test.equivalence or runs.has_equal_work) and idea < baseline
    if is_known and max(baseline, idea) > _OTHER_SIZE * min(baseline, idea) and not is_a_saving:
        remedy = "Pass match='params'"
        if idea < baseline:
            remedy += ", or margin= if being smaller is the point"
        yield ResultWarning(
            "size_mismatch",
            f"The idea has {idea:,} parameters and the baseline {baseline:,}, so size may explain the "
            f"result. {remedy}.",
        )
    if runs.test.is_underpowered and (runs.n < MIN_SEEDS or not runs.test.is_rounding):
        seeds, remedy = plural(runs.n, "seed"), "Use 8 seeds or more."
        if runs.test.ties:
            seeds += f", {runs.test.ties} of them tied,"
            remedy = "Use a finer metric or more seeds."
        elif runs.task.source == "table":
            fewest = MIN_SEEDS if runs.test.is_paired else _FEWEST_UNPAIRED
            more = fewest - min(len(arm.scores) for arm in runs.arms)
            remedy = f"Run at least {plural(more, 'more seed')}; 8 in all are better."
        yield ResultWarning("underpowered", f"With {seeds} no outcome could reach p < 0.05. {remedy}")


def _skewed(runs: PairedRuns) -> Iterator[ResultWarning]:
    """A far outlier that matters: it is large enough to undo the verdict, or it alone hides one."""
    test, (baseline, idea) = runs.test, (arm.scores for arm in runs.arms)
    if test.is_rounding or test.delta_mean is None or not test.is_paired:
        return
    with np.errstate(all="ignore"):
        far = outliers(baseline - idea if runs.task.direction == "lower" else idea - baseline)
    for side, arm in ((-1, runs.idea), (1, runs.baseline)):
        if not (failed := side * far > 0).any():
            continue
        favoured = BETTER if arm is runs.idea else WORSE
        if test.verdict == NO_WIN:
            others = judge(baseline[~failed], idea[~failed], runs.task.direction)
            matters = others.verdict == favoured or bool(test.equivalent)
        else:
            could_cost = np.abs(far[failed]).max() * unseen_failure_rate(runs.n)
            matters = test.verdict == favoured and could_cost > abs(test.delta_mean) / 2
        if matters:
            yield ResultWarning(
                "skewed",
                f"The {arm.role} did far worse than usual on {failed.sum()} of {runs.n} seeds. The "
                "verdict on the mean turns on how often that happens, which so few failures cannot show. "
                f"Use {max(32, 4 * runs.n)} seeds, or find the cause.",
                test.verdict != NO_WIN or bool(test.equivalent),
            )
