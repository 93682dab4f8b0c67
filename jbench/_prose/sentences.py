"""The evidence as sentences, for a report's prose fields and for every view."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._evidence import challenges
from jbench._evidence.evidence import Evidence
from jbench._evidence.figures import figure, operations
from jbench._prose import worth
from jbench._runs.details import Pretrained
from jbench._runs.table import ArmRuns, ResultWarning
from jbench._stats.paired import BETTER, NO_WIN, WORSE
from jbench._stats.power import MIN_SEEDS, unseen_failure_rate
from jbench._support.names import listed, plural

_NOTABLE = 0.05  # a smaller saving is none
_WIDEST_TIE = 10  # percent
_SMALL_ON_LANGUAGE = 1  # percent; see docs/reference/scoreboard.md
_FAR_APART = 10  # times the seeds that were run


def config(values: Mapping[str, Any]) -> str:
    pairs = [f"{k}={v:g}" if type(v) is float else f"{k}={v}" for k, v in values.items()]
    return ", ".join(pairs) or "not recorded"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def training(arm: ArmRuns) -> str:
    """How an arm was trained, with all that jbench added."""
    if not (record := arm.details.training):
        return arm.details.described
    words = [record.optimizer or "a custom training step", record.schedule]
    if record.clip is not None:
        scale = np.median(record.clip_scale or [1])
        rescaled = f"the baseline's {record.clip:g}, rescaled to the size of this loss"
        limit = f"{record.clip:g}" if f"{scale:.2g}" == "1" else f"{record.clip * scale:.2g} ({rescaled})"
        words.append(f"gradients clipped at {limit}")
    if record.weight_decay:
        kind = "tuned weight decay" if record.weight_decay_source in ("grid", "tuning") else "weight decay"
        words.append(f"a {kind} of {record.weight_decay:.3g}")
    if record.batch_size:
        words.append(f"batches of {record.batch_size:,}")
    if record.dtype != "float32":
        words.append(f"mixed precision in {record.dtype}")
    if record.scale_targets:
        words.append("standardised targets")
    if count := record.settling_batches:
        batches = f"{count} training {'batch' if count == 1 else 'batches'}"
        words.append(f"BatchNorm statistics recomputed on {batches} before scoring")
    stages = f", after {listed(list(map(_stage, record.pretraining)))}" if record.pretraining else ""
    return listed(list(filter(None, words))) + stages


def _stage(stage: Pretrained) -> str:
    data = "another task" if stage.has_own_data else "the seed's training rows"
    cost = f"{plural(stage.steps, 'step')} on {data}, {operations(stage.work)}FLOP"
    return f"{stage.name} ({cost})" if stage.name == "pretraining" else f"the stage {stage.name!r} ({cost})"


def statements(arm: ArmRuns) -> list[str]:
    """What the user has declared about an arm, each to follow its name."""
    record, found = arm.details.training, []
    if record and record.outside_data:
        found.append(f"uses data from outside its training: {record.outside_data.rstrip('.')}")
    if record and record.transductive:
        found.append("is transductive: its prediction for a row may use the other test rows' inputs")
    return found


def title(evidence: Evidence) -> str:
    against = "" if evidence.baseline.name == "baseline" else f" against {evidence.baseline.name}"
    return f"{evidence.idea.name}{against} on {evidence.task.label}"


def effect(evidence: Evidence) -> str:
    test = evidence.test
    if diverged := test.baseline_diverged + test.idea_diverged:
        return f"undefined, because {plural(diverged, 'test run')} diverged"
    return str(evidence.effect)


def seeds(evidence: Evidence) -> str:
    """How the seeds came out, with the p-value."""
    test, looks = evidence.test, evidence.protocol.looks
    p = f"p = {evidence.conclusion.p_value:.3g}"
    if evidence.conclusion.p_value != test.p_value:
        p += " as recorded"
    if not test.is_paired:
        return f"{len(evidence.baseline.scores)} baseline seeds against {evidence.n} others, unpaired; {p}"
    method = " by a paired t-test" if test.test.startswith("t,") and evidence.n < MIN_SEEDS else ""
    tied = f" and tied on {test.ties}" if test.ties else ""
    stopped = ", corrected for stopping when the answer was clear" if len(looks) > 1 else ""
    return f"the idea won on {test.idea_wins} of {plural(test.n_pairs, 'seed')}{tied}; {p}{method}{stopped}"


def power(evidence: Evidence) -> str | None:
    """What a result that is not significant leaves open."""
    test = evidence.test
    if evidence.verdict != NO_WIN or not (test.mde_80 and test.ci95):
        return None
    if test.is_rounding:
        return f"a mean difference below {100 * test.min_effect:g}% counts as rounding"
    if test.is_underpowered:
        return None
    size = evidence.effect.written(_in_unit(evidence, test.mde_80))
    return f"these seeds can usually detect a gain of {size.lstrip('+')} or more, and may miss a smaller one"


def tuning(evidence: Evidence) -> str | None:
    """How far the verdict rests on the tuning."""
    if evidence.idea.tuning.is_by_user:
        return "none by jbench: the verdict rests on your own tuning of both arms"
    loser = evidence.runs.loser
    possible_gain = loser and loser.tuning.possible_gain
    if not (loser and possible_gain) or possible_gain.gain is None or evidence.test.delta_mean is None:
        return None
    if not possible_gain.gain:
        return f"no learning rate near the {loser.role}'s did better, beyond noise"
    gain = float(f"{_in_unit(evidence, possible_gain.gain):.2g}")  # so that 120 is shown without an exponent
    unit = " points" if evidence.effect.unit == "points" else evidence.effect.unit
    return f"a better learning rate could improve the {loser.role} by at most {gain:g}{unit}"


def _in_unit(evidence: Evidence, difference: float) -> float:
    """A difference of scores, in the unit in which the effect is shown."""
    if evidence.effect.unit == "%" and evidence.baseline.mean:
        return 100 * difference / evidence.baseline.mean
    are_shares = evidence.effect.unit == "points" and max(arm.scores.max() for arm in evidence.arms) <= 1
    return 100 * difference if are_shares else difference


def rare_failures(evidence: Evidence) -> str | None:
    if evidence.verdict != BETTER:
        return None
    rate = unseen_failure_rate(evidence.n)
    return (
        f"{plural(evidence.n, 'seed')} cannot rule out that the idea fails in up to {100 * rate:.2g}% of runs"
    )


def coverage(evidence: Evidence) -> str | None:
    """What the interval allows for, where that is not simply new data and new weights."""
    shared = evidence.test.shared_rows
    if evidence.test.ci95 is None or (shared is None and evidence.task.source == "track"):
        return None
    if shared is None:
        return "the interval covers other seeds, not another test set"
    used = f"all seeds are tested on the same {shared.rows:,} rows"
    if shared.folds:
        used = f"the seeds are tested on {len(set(shared.folds))} folds of {shared.test_rows:,} rows"
    if evidence.test.narrows_with_seeds:
        return f"{used}; more seeds would narrow the interval"
    return f"{used}, so more seeds will not narrow the interval much. More data would"


def equivalence(evidence: Evidence) -> str | None:
    """The stored test uses the interval of the difference, and a view that of the ratio. Both must agree."""
    test, shown = evidence.test, evidence.effect
    if not test.equivalence:
        return None
    margin = 100 * test.equivalence["margin"]
    words = f"{margin:g}%" if shown.unit == "%" else f"{margin:g}% of the baseline's {evidence.task.metric}"
    if not (ends := shown.ends if shown.unit == "%" else test.ci95_rel_pct):
        return f"a difference of {words} is not ruled out"
    if test.equivalent != (max(map(abs, ends)) <= margin):
        return f"borderline: the interval ends at about the margin of {words}"
    if test.equivalent:
        return f"no difference larger than {words}"
    is_beyond = ends[0] > margin or ends[1] < -margin
    return f"the difference is over {words}" if is_beyond else f"a difference of {words} is not ruled out"


def savings(evidence: Evidence) -> str | None:
    """With a margin: what a cheaper idea saves, and the most that this may cost."""
    test, (baseline, idea), shown = evidence.test, evidence.arms, evidence.effect
    if not test.equivalence or test.non_inferior is None or not shown.ends:
        return None
    sizes = {
        "parameters": (baseline.details.n_params, idea.details.n_params),
        "work": (baseline.details.whole_work, idea.details.whole_work),
    }
    if idea.details.n_trainable:
        sizes["trainable parameters"] = (
            baseline.details.n_trainable or baseline.details.n_params,
            idea.details.n_trainable,
        )
    shares = {name: 1 - of_idea / other for name, (other, of_idea) in sizes.items() if other and of_idea}
    saved = [
        f"{min(share, 0.99):.0%} of the {name}" for name, share in shares.items() if _NOTABLE < share < 1
    ]
    if not saved:
        return None
    least, most = sorted(evidence.task.sign * end for end in shown.ends)
    if shown.unit == "%" and least > 100 * test.equivalence["margin"] and not test.non_inferior:
        cost = f"at least {least:.3g}% in {evidence.task.metric}"
        return f"{listed(saved)}, at a cost of {cost}, beyond the margin"
    cost = f"a cost of at most {shown.written(most).lstrip('+')}" if most > 0 else "no cost"
    outcome = "as good within the margin" if test.non_inferior else "not shown to be within the margin"
    return f"{listed(saved)}, at {cost} in {evidence.task.metric}, so it is {outcome}"


def trust(trusted: bool | None, warnings: Sequence[ResultWarning]) -> str:
    if trusted is None:
        return "not checked yet: run jbench audit on this report"
    if grave := list(dict.fromkeys(warning.code for warning in warnings if warning.breaks_trust)):
        return f"no, because of {listed(grave)} below"
    if not trusted:
        return "no"
    return "yes, but read the warnings below" if warnings else "yes"


def next_step(evidence: Evidence) -> str | None:
    test = evidence.test
    if evidence.conclusion.trusted is False:
        return "do what the warnings say, and run it again"
    if _is_small_on_language(evidence):
        return (
            f"effects under {_SMALL_ON_LANGUAGE:g}% on this track have had the other sign on large models, "
            'so see whether this one lasts with jbench.scale(idea, "language")'
        )
    if evidence.verdict == BETTER and evidence.task.source == "track" and evidence.protocol.by_validation:
        if not evidence.challenges:
            return "pass challenge=True, to see whether size, work or a standard trick explains the win"
        is_open = any(
            played.outcome == challenges.UNDECIDED and played.rematch for played in evidence.challenges
        )
        if is_open and test.narrows_with_seeds:
            return f"use {2 * evidence.n} seeds or more, to settle the challenges that are undecided"
        if challenges.robust(evidence.challenges):
            return "try it on other tracks with jbench.suite, and at larger sizes with jbench.scale"
    if evidence.verdict == WORSE and not test.non_inferior and evidence.task.source != "table":
        is_tuned = evidence.idea.tuning.n_tried > 1
        return None if is_tuned else "if the idea has hyperparameters besides lr, tune them with grid="
    is_open = evidence.verdict == NO_WIN and not (test.equivalent or test.is_rounding or test.is_underpowered)
    if not is_open or (savings(evidence) and test.non_inferior):
        return None
    needed = test.seeds_needed or 0
    if test.narrows_with_seeds and evidence.n < needed <= _FAR_APART * evidence.n:
        return f"use about {needed} seeds, which would usually show an effect of the size seen here"
    reach = max(map(abs, test.ci95_rel_pct or [math.inf]))
    if test.equivalence or reach > _WIDEST_TIE:
        return None
    margin = math.ceil(reach) / 100
    return f"if arms within {margin:.0%} count as equal for you, test for a tie with margin={margin:g}"


def _is_small_on_language(evidence: Evidence) -> bool:
    task, effect = evidence.task, evidence.test.delta_rel_pct
    is_language = (task.name, task.metric) == ("language", "cross_entropy") and task.version is not None
    return is_language and evidence.verdict != NO_WIN and abs(effect or math.inf) < _SMALL_ON_LANGUAGE


def mechanism(evidence: Evidence) -> str:
    if evidence.conclusion.mechanism_ok is None:
        return "undecided" if evidence.checks or evidence.recorded_mechanism else "not checked"
    if not evidence.conclusion.mechanism_ok:
        return "not confirmed"
    by_construction = evidence.checks and all(checked.check.by_construction for checked in evidence.checks)
    return "confirmed, by construction only" if by_construction else "confirmed"


def verdict(evidence: Evidence) -> str:
    sentences = [
        f"{title(evidence)}: {evidence.verdict}",
        f"The change in {evidence.task.metric} ({evidence.task.direction} is better) was {effect(evidence)}",
        capital(seeds(evidence)),
        (found := equivalence(evidence)) and f"Equivalence: {found}",
        evidence.challenges and f"Challenged, it is {challenges.sentence(evidence.challenges)}",
        f"Mechanism: {mechanism(evidence)}",
        evidence.conclusion.trusted is False and "This result is not trusted; see its warnings",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def arm(evidence: Evidence, record: ArmRuns) -> str:
    mean = figure(record.mean, (other.mean for other in evidence.arms))
    scores = f"Mean {evidence.task.scored_on} {evidence.task.metric} {mean}, std {figure(record.std)}"
    if not record.tuning.rates:
        among = f"the best of {plural(max(1, len(record.tuning.sweep)), 'configuration')} by validation"
        return f"{scores}, at {config(record.tuning.config)}, {among}."
    told = f"{scores}, typically at {config(record.tuning.config)}; lr was tuned by validation."
    if record.tuning.settings:
        told += f" The other values were the best of {record.tuning.n_tried} by validation."
    return told


def limitations(evidence: Evidence) -> str:
    """For the report: the limits of any result, and then this one's notes."""
    limits = [f"Only {evidence.task.label} was tested, on {plural(evidence.n, 'seed')}."]
    if evidence.verdict == BETTER:
        rate = unseen_failure_rate(evidence.n)
        limits.append(f"They cannot rule out a failure of the idea on up to {100 * rate:.2g}% of seeds.")
    return " ".join([*limits, *notes(evidence)])


def notes(evidence: Evidence) -> list[str]:
    """Limits of the result that are no fault in it."""
    found = list(worth.notes(evidence))
    lr, tried = evidence.baseline.tuning.lr, evidence.idea.tuning.lrs
    has_listed_rates = evidence.task.source != "table" and tried and not evidence.idea.tuning.rates
    if evidence.verdict == WORSE and has_listed_rates and lr and lr not in tried:
        found.append(
            f"The idea never tried the baseline's chosen lr, {lr:g}, which alone can decide a close result. "
            "Add it to grid."
        )
    shared = evidence.test.shared_rows
    if shared and shared.folds and evidence.protocol.tuning_seeds:
        found.append("The pilot seeds saw rows that are tested on other seeds, which flatters a large grid.")
    if (rows := evidence.task.data_set_rows) and not shared:
        found.append(
            f"All seeds share one finite data set of {rows:,.0f} rows, so the verdict is about that data set."
        )
    for record in evidence.arms:
        trials = record.tuning.settings if record.tuning.rates else record.tuning.sweep
        if failed := sum(not np.isfinite(trial.scores).all() for trial in trials):
            found.append(
                f"In tuning, {failed} of the {record.role}'s {len(trials)} configurations "
                "diverged and ranked last."
            )
    return found
